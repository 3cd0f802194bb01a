"""Named limits that all the runs of an engine share."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager

import anyio


class KeyedSemaphore:
    """A semaphore for each key, which exists only while it is in use."""

    def __init__(self) -> None:
        self._in_use: dict[Hashable, _Slots] = {}

    def enter(self, key: Hashable, width: int = 1) -> AbstractAsyncContextManager[None]:
        """Return a context that at most `width` tasks are in at once, for one key."""
        return _Claim(self._in_use, key, width)


class _Slots:
    """The use of one key. Most keys never have a waiter, and then need no semaphore."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.users = 0
        """The tasks that hold a slot or wait for one."""
        self.semaphore: anyio.Semaphore | None = None


class _Claim:
    """One task's claim on a slot."""

    def __init__(self, in_use: dict[Hashable, _Slots], key: Hashable, width: int) -> None:
        self._in_use, self._key, self._width = in_use, key, width

    async def __aenter__(self) -> None:
        slots = self._in_use.setdefault(self._key, _Slots(self._width))
        slots.users += 1
        if slots.users > slots.width and slots.semaphore is None:
            slots.semaphore = anyio.Semaphore(0, fast_acquire=True)  # every slot is taken
        if slots.semaphore:
            try:
                await slots.semaphore.acquire()
            except BaseException:
                self._leave(slots)
                raise

    async def __aexit__(self, *exception: object) -> None:
        slots = self._in_use[self._key]
        if slots.semaphore:
            slots.semaphore.release()
        self._leave(slots)

    def _leave(self, slots: _Slots) -> None:
        slots.users -= 1
        if not slots.users:
            del self._in_use[self._key]
