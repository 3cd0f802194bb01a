"""Wakes the tasks that wait for a stack to change. One query polls all of an engine's stacks."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Literal

from stoker.errors import StoreError
from stoker.ledger.store import ChangeCounters, Store

Topic = Literal["requests", "events"]


class Notifier:
    """Wakes one waiting task. A notification is remembered until that task waits for it.

    Thousands may be waiting at once, so it holds no more than a future and a timer.
    """

    __slots__ = ("_notified", "_waiter")

    def __init__(self) -> None:
        self._notified = False
        self._waiter: asyncio.Future[None] | None = None

    def notify(self) -> None:
        self._notified = True
        self._wake()

    def clear(self) -> None:
        self._notified = False

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, seconds: float | None = None) -> bool:
        """Wait for a notification, and return whether one came in time."""
        if self._notified:
            await asyncio.sleep(0)
        else:
            loop = asyncio.get_running_loop()
            timer = None if seconds is None else loop.call_later(seconds, Notifier._wake, self)
            self._waiter = loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        notified, self._notified = self._notified, False
        return notified


class Watch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._notifiers: dict[str, dict[Notifier, tuple[Topic, ...]]] = {}
        self._first_waiter = Notifier()

    @contextlib.contextmanager
    def notifier(self, stack_id: str, *topics: Topic) -> Iterator[Notifier]:
        notifier = Notifier()
        self._notifiers.setdefault(stack_id, {})[notifier] = topics
        self._first_waiter.notify()
        try:
            yield notifier
        finally:
            del self._notifiers[stack_id][notifier]
            if not self._notifiers[stack_id]:
                del self._notifiers[stack_id]

    def notify(self, stack_id: str, topic: Topic) -> None:
        """Wake a stack's waiters. This engine calls it for its own writes, which need no poll."""
        for notifier, topics in self._notifiers.get(stack_id, {}).items():
            if topic in topics:
                notifier.notify()

    def notify_all(self) -> None:
        for notifiers in self._notifiers.values():
            for notifier in notifiers:
                notifier.notify()

    async def run(self) -> None:
        """Poll for what other engines write, until cancelled."""
        seen: dict[str, ChangeCounters] = {}
        while True:
            while not self._notifiers:
                await self._first_waiter.wait()
            await asyncio.sleep(self._store.poll_interval)
            asked = list(self._notifiers)
            try:
                current = await self._store.counters(asked) if asked else {}
            except StoreError:  # each waiter then reads the store, and gets the error itself
                self.notify_all()
                continue
            for stack_id in asked - current.keys():  # the ledger has lost it
                self.notify(stack_id, "requests")
            for stack_id, counters in current.items():
                last = seen.get(stack_id, ChangeCounters(-1, -1))
                if counters.requests != last.requests:
                    self.notify(stack_id, "requests")
                if counters.events != last.events:
                    self.notify(stack_id, "events")
            seen = current
