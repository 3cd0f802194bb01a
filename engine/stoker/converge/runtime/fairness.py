"""Shares the event loop between an engine's runs, and between them and the host."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections.abc import Callable
from typing import TypeVar

import anyio

_SLICE_SECONDS = 0.004
_SLICE_STEPS = 64
"""A slice ends at whichever comes first. The count holds where time is virtual."""
_STEPS_PER_POSITION = 256
_POLLS_PER_SLICE = 16
"""A poll is one short step. With a slice each, thousands would outwait their deadlines."""
_BACKLOG = 8
"""Calls waiting for the store, past which it is behind."""
_REST_SECONDS = 0.001
_REST_PER_WORK = 5
"""The longest rest as a multiple of the slice before it, so that runs always get on."""


class TimeSlicer:
    """An engine works for one short slice in each turn of the loop, however many runs it has.

    The rest wait in line, lowest ticket first. While the store is behind, the next slice is put
    off for a moment: work that began now would only wait for a commit, and hold memory meanwhile.
    """

    def __init__(self, backlog: Callable[[], int] = lambda: 0) -> None:
        self._backlog = backlog
        self.positions = itertools.count()
        self._queue: list[tuple[int, int, asyncio.Future[None], bool]] = []
        """A heap of tickets, each with a tie-break, its waiter, and whether that only polls."""
        self._loop: asyncio.AbstractEventLoop | None = None
        """The loop in which a slice is open, if one is."""
        self._began, self._steps = 0.0, 0

    def admit(self) -> bool:
        """Count a step against the open slice, or open one. False if there is no room for it."""
        if self._loop is None:
            if self._queue:
                return False
            self._open()
            return True
        self._steps += 1
        return self._steps < _SLICE_STEPS and self._loop.time() < self._began + _SLICE_SECONDS

    async def wait(self, position: int, polling: bool) -> None:
        """For a caller that has just found no room."""
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop):  # that loop ended before its slice did
            self._open()
        waiter = loop.create_future()
        heapq.heappush(self._queue, (position, next(self.positions), waiter, polling))
        try:
            await waiter
        finally:
            if self._loop is None:  # even if cancelled: the end of a slice calls the next in line
                self._open()

    def _open(self) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._began, self._steps = loop.time(), 0
        loop.call_soon(self._close, loop)

    def _close(self, loop: asyncio.AbstractEventLoop) -> None:
        worked = min(loop.time() - self._began, _SLICE_SECONDS)
        self._rest(loop, int(worked * _REST_PER_WORK / _REST_SECONDS))

    def _rest(self, loop: asyncio.AbstractEventLoop, rests: int) -> None:
        if rests and self._backlog() > _BACKLOG:
            self._steps = _SLICE_STEPS
            loop.call_later(_REST_SECONDS, self._rest, loop, rests - 1)
            return
        self._loop = None
        polls_left = _POLLS_PER_SLICE
        while self._queue and polls_left:
            *_, waiter, polling = heapq.heappop(self._queue)
            if not waiter.done():
                waiter.set_result(None)
                polls_left = polls_left - 1 if polling else 0


class RunShare:
    """One run's share of the loop. It tells the run's jobs when to let others work.

    A run keeps its place in the line for many steps, and then goes to the back. So small runs end
    one by one, and do not all hold their memory at once; and a huge run starves none of them.
    """

    def __init__(self, slicer: TimeSlicer) -> None:
        self._slicer, self._position, self._steps = slicer, next(slicer.positions), 0

    def follow(self, earlier: RunShare) -> None:
        """Take the place in line of an earlier part of the same request."""
        self._position = earlier._position

    def must_wait(self) -> bool:
        """Counts a step that is about to be taken. If true, `wait` comes first."""
        self._steps += 1
        if not self._steps % _STEPS_PER_POSITION:
            self._position = next(self._slicer.positions)
        return not self._slicer.admit()

    async def wait(self, *, polling: bool = False) -> None:
        await self._slicer.wait(self._position, polling)

    async def step(self) -> None:
        if self.must_wait():
            await self.wait()


T = TypeVar("T")


async def off_loop(slow: bool, work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work) if slow else work()


MANY_ROWS = 500
"""Work on more rows than this is done off the loop."""
