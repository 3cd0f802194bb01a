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
"""A slice ends at whichever limit comes first. The count still works on a virtual clock."""
_STEPS_PER_POSITION = 256
_POLLS_PER_SLICE = 16
"""Polls are short, so they share a slice. Otherwise thousands would miss their deadlines."""
_BACKLOG = 8
"""The store counts as behind when more calls than this are waiting for it."""
_REST_SECONDS = 0.001
_REST_PER_WORK = 5
"""The longest rest, as a multiple of the slice before it, so that runs always make progress."""


class TimeSlicer:
    """Limits all of an engine's runs together to one short slice in each turn of the event loop.

    Other work waits in a queue, lowest position first. While the store is behind, the next slice is
    delayed briefly, because work that began then would only hold memory until its commit.
    """

    def __init__(self, backlog: Callable[[], int] = lambda: 0) -> None:
        self._backlog = backlog
        self.positions = itertools.count()
        self._queue: list[tuple[int, int, asyncio.Future[None], bool]] = []
        """A heap of positions, each with a tie-break, its waiter, and whether that only polls."""
        self._loop: asyncio.AbstractEventLoop | None = None
        """The loop in which a slice is open, if one is."""
        self._began, self._steps = 0.0, 0

    def admit(self) -> bool:
        """Count a step against the open slice, or open one. Return False if the step must wait."""
        if self._loop is None:
            if self._queue:
                return False
            self._open()
            return True
        self._steps += 1
        return self._steps < _SLICE_STEPS and self._loop.time() < self._began + _SLICE_SECONDS

    async def wait(self, position: int, polling: bool) -> None:
        """Wait in the queue for a later slice, after `admit` has returned False."""
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop):  # that loop ended before its slice did
            self._open()
        waiter = loop.create_future()
        heapq.heappush(self._queue, (position, next(self.positions), waiter, polling))
        try:
            await waiter
        finally:
            if self._loop is None:  # even if cancelled, since a slice's end wakes the next waiter
                self._open()

    def _open(self) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._began, self._steps = loop.time(), 0
        loop.call_soon(self._close, loop)

    def _close(self, loop: asyncio.AbstractEventLoop) -> None:
        worked = min(loop.time() - self._began, _SLICE_SECONDS)
        self._rest(loop, int(worked * _REST_PER_WORK / _REST_SECONDS))

    def _rest(self, loop: asyncio.AbstractEventLoop, rests: int) -> None:
        """Delay while the store is behind. Then end the slice, and wake the next waiters."""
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
    """One run's share of the event loop. It tells the run's jobs when to let others work.

    A run keeps its position in the queue for many steps, and then goes to the back. So small runs
    end one by one and do not all hold memory at once, and a huge run starves none of them.
    """

    def __init__(self, slicer: TimeSlicer) -> None:
        self._slicer, self._position, self._steps = slicer, next(slicer.positions), 0

    def follow(self, earlier: RunShare) -> None:
        """Take the position in the queue of an earlier part of the same request."""
        self._position = earlier._position

    def must_wait(self) -> bool:
        """Count a step that is about to be taken, and return whether to call `wait` first."""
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
    """Call `work` in a thread if it is slow, and otherwise directly."""
    return await anyio.to_thread.run_sync(work) if slow else work()


MANY_ROWS = 500
"""Work on more rows than this is done off the loop."""
