"""Group commit: the writes of concurrent resources share one transaction."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, Store, Writes
from stoker.ledger.watch import Notifier


class GroupCommitter:
    """Writes an owner's changes from its `StackState` to the store, in the order they were made."""

    def __init__(
        self, store: Store, lease: Lease, state: StackState, on_commit: Callable[[Writes], None]
    ) -> None:
        self._store, self._lease, self._state, self._on_commit = store, lease, state, on_commit
        self._dirty = self._closed = False
        self._changed, self._commit_wanted = Notifier(), Notifier()
        self._next_commit = asyncio.Event()
        self._last_commit: asyncio.Event | None = None
        state.on_change = self._note_change

    def close(self) -> None:
        """Stop, after a last `flush`. This breaks the reference cycle, so the state is freed."""
        self._state.on_change = lambda: None
        self._closed = True
        self._changed.notify()

    def _note_change(self) -> None:
        if not self._dirty:
            self._dirty = True
            self._changed.notify()

    def commit_soon(self) -> None:
        """Start to write the pending changes now, and do not wait for the commit."""
        if self._dirty:
            self._commit_wanted.notify()

    async def flush(self) -> None:
        """Return once every change so far is on disk.

        If the store fails this never returns: `run` raises, and its task group ends the caller.
        """
        while True:
            self.commit_soon()
            if commit := self._next_commit if self._dirty else self._last_commit:
                await commit.wait()
            if self._store.is_fresh(self._lease):
                return
            self._note_change()  # the process was paused; a commit renews the lease, or is refused

    async def confirm(self) -> None:
        """Return once the lease is known to be held. Unless it is in doubt, this never yields."""
        if not self._store.is_fresh(self._lease):
            await self.flush()

    async def run(self) -> None:
        """Write until closed."""
        while await self._changed.wait() and not self._closed:
            if self._store.linger:
                await self._commit_wanted.wait(self._store.linger)
            writes, self._dirty = self._state.take_writes(), False
            self._commit_wanted.clear()
            commit = self._last_commit = self._next_commit
            self._next_commit = asyncio.Event()
            await self._store.commit(self._lease, writes)
            self._last_commit = None
            commit.set()
            self._on_commit(writes)
