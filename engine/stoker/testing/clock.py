"""Virtual time, so that no test sleeps."""

from __future__ import annotations

import asyncio
import selectors
import time
from collections.abc import Callable
from typing import Any, Self

import anyio.to_thread

_EPOCH = 1_800_000_000.0


class VirtualClock:
    """Within `with`, the running loop jumps to its next timer whenever every task is waiting.

    While a call is on one of the loop's or anyio's default threads, time passes at its real pace.
    An answer that comes over a real socket is not waited for.
    """

    def __init__(self) -> None:
        self.elapsed = 0.0
        self._on_threads = 0

    def __call__(self) -> float:
        """Seconds since the epoch, for an engine's `clock`."""
        return _EPOCH + self.elapsed

    @classmethod
    def running(cls) -> VirtualClock | None:
        """Return the virtual clock that the running loop is on, if any."""
        clock = getattr(asyncio.get_running_loop().run_in_executor, "__self__", None)
        return clock if isinstance(clock, cls) else None

    def __enter__(self) -> Self:
        # asyncio has no public way to change its time, so three methods are shadowed on this loop.
        loop: Any = asyncio.get_running_loop()
        self._selector = _selector_of(loop)
        self._loop, self._select, self._offload = loop, self._selector.select, loop.run_in_executor
        self._threads = anyio.to_thread.current_default_thread_limiter()
        origin = loop.time()
        loop.time = lambda: origin + self.elapsed
        self._selector.select, loop.run_in_executor = self._wait, self._run_in_executor
        return self

    def __exit__(self, *exception: object) -> None:
        del self._loop.time, self._selector.select, self._loop.run_in_executor

    def _wait(self, timeout: float | None) -> Any:
        if not timeout:
            return self._select(timeout)
        if self._on_threads or self._threads.borrowed_tokens:
            began = time.monotonic()
            events = self._select(timeout)
            self.elapsed += time.monotonic() - began
        elif not (events := self._select(0)):
            self.elapsed += timeout + 1e-6  # just past the timer, whatever the rounding
        return events

    def _run_in_executor(self, executor: object, function: Callable[..., Any], *args: Any) -> Any:
        def done(_: object) -> None:
            self._on_threads -= 1

        future = self._offload(executor, function, *args)
        self._on_threads += 1
        future.add_done_callback(done)
        return future


def _selector_of(loop: asyncio.AbstractEventLoop) -> Any:
    for each in getattr(loop, "__dict__", {}).values():
        if isinstance(each, selectors.BaseSelector):
            return each
    raise RuntimeError(f"a virtual clock needs asyncio's own loop, and not {type(loop).__name__}")
