"""Tells waiters when a stack has news, with one query for all the stacks of an engine."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Literal

from stoker.errors import StoreError
from stoker.ledger.store import Pulse, Store

Topic = Literal["mail", "events"]


class Bell:
    """For one waiter. A ring is remembered until it is waited for, so none is missed.

    Thousands may be waiting at once, so it holds no more than a future and a timer.
    """

    __slots__ = ("_rung", "_waiter")

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        self._wake()

    def clear(self) -> None:
        self._rung = False

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it rang in time."""
        if self._rung:
            await asyncio.sleep(0)
        else:
            loop = asyncio.get_running_loop()
            timer = None if seconds is None else loop.call_later(seconds, Bell._wake, self)
            self._waiter = loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        rung, self._rung = self._rung, False
        return rung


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
            await asyncio.sleep(self._store.poll_interval)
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
