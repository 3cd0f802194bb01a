"""Tells waiters when a stack has news, with one query for all the stacks of an engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Literal

import anyio

from stoker.errors import StoreError
from stoker.ledger.store import Pulse, Store

Topic = Literal["mail", "events"]


class Bell:
    """A ring is remembered until it has been waited for, so none is missed between two waits."""

    def __init__(self) -> None:
        self._rung = anyio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self) -> None:
        await self._rung.wait()
        self._rung = anyio.Event()


class Watch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bells: dict[str, dict[Bell, tuple[Topic, ...]]] = {}
        self._wanted = Bell()

    @contextlib.contextmanager
    def bell(self, stack_id: str, *topics: Topic) -> Iterator[Bell]:
        bell = Bell()
        self._bells.setdefault(stack_id, {})[bell] = topics
        self._wanted.ring()
        try:
            yield bell
        finally:
            del self._bells[stack_id][bell]
            if not self._bells[stack_id]:
                del self._bells[stack_id]

    def ring(self, stack_id: str, topic: Topic) -> None:
        """For what this engine wrote itself, which need not wait for the next look."""
        for bell, topics in self._bells.get(stack_id, {}).items():
            if topic in topics:
                bell.ring()

    def ring_all(self) -> None:
        for bells in self._bells.values():
            for bell in bells:
                bell.ring()

    async def run(self) -> None:
        """Look for what other engines write, until cancelled."""
        seen: dict[str, Pulse] = {}
        while True:
            while not self._bells:
                await self._wanted.wait()
            await anyio.sleep(self._store.poll_interval)
            try:
                pulses = await self._store.pulse(self._bells) if self._bells else {}
            except StoreError:  # each waiter meets the error for itself
                self.ring_all()
                continue
            for stack_id, pulse in pulses.items():
                last = seen.get(stack_id, Pulse(-1, -1))
                if pulse.mail != last.mail:
                    self.ring(stack_id, "mail")
                if pulse.events != last.events:
                    self.ring(stack_id, "events")
            seen = pulses
