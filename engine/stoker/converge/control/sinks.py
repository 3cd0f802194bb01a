"""Reads the ledger's feed of events, for a host and for the plugins' event sinks."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import partial

import anyio
from anyio.abc import TaskGroup

from stoker.converge.runtime.retry import backoff
from stoker.converge.runtime.session import EngineConfig
from stoker.errors import StoreError
from stoker.ledger.feed import FeedEvent
from stoker.ledger.records import new_id
from stoker.ledger.store import Store
from stoker.ledger.watch import Notifier

_log = logging.getLogger("stoker")

Sink = Callable[[FeedEvent], Awaitable[object]]

_PAGE = 200
_CALL_SECONDS = 20
"""A sink that takes longer over one event has failed."""
_TURN_SECONDS = 30
"""An engine that is silent for this long loses its turn at a sink to the others."""
_SAVE_SECONDS = 5
_IDLE_POLLS = 5
"""An idle reader looks for other engines' events once in this many of the store's intervals."""


class FeedReaders:
    """The readers of the feed in one engine. Each sink has a task, and goes at its own pace."""

    def __init__(self, store: Store, tasks: TaskGroup) -> None:
        self._store, self._tasks, self._id = store, tasks, new_id()
        self._notifiers: set[Notifier] = set()
        self._ended: dict[str, anyio.Event] = {}
        """By the name of each sink that has a task, the event of that task's end."""
        self._is_closing = False

    def notify(self) -> None:
        """Wake the readers, because this engine has committed events."""
        for each in self._notifiers:
            each.notify()

    @contextlib.contextmanager
    def _notifier(self) -> Iterator[Notifier]:
        self._notifiers.add(notifier := Notifier())
        try:
            yield notifier
        finally:
            self._notifiers.remove(notifier)

    async def _rest(self, notifier: Notifier) -> None:
        interval = self._store.poll_interval
        if await notifier.wait(_IDLE_POLLS * interval) and not self._is_closing:
            await anyio.sleep(self._store.linger)  # more events are likely to follow

    async def events(self, after: int, follow: bool) -> AsyncGenerator[FeedEvent, None]:
        """Yield the events after a position. With `follow`, go on until the engine closes."""
        with self._notifier() as notifier:
            while True:
                for event in (page := await self._store.feed.page(after, _PAGE)):
                    after = event.position
                    yield event
                if not page and follow:
                    await self._rest(notifier)
                if self._is_closing or not (page or follow):
                    return

    async def start_sinks(self, config: EngineConfig) -> None:
        """Begin to feed any sink that has no task yet. A new one gets the events from now on."""
        for name, sink in config.catalog.sinks().items():
            if name not in self._ended:
                await self._store.feed.add_reader(name, config.clock())
            if name not in self._ended:  # another caller may have been quicker
                if name.endswith("+"):
                    _log.warning(
                        "two event sinks are named %s, so they may trade positions and miss "
                        "events; give each a `name` in add_sink",
                        name.rstrip("+"),
                    )
                self._ended[name] = anyio.Event()
                self._tasks.start_soon(self._feed, name, sink, config)

    def close(self) -> None:
        self._is_closing = True
        self.notify()

    async def drain(self) -> None:
        """Wait until each sink is up to date, has failed, or is another engine's to feed."""
        self.close()
        for ended in list(self._ended.values()):
            await ended.wait()

    async def _feed(self, name: str, sink: Sink, config: EngineConfig) -> None:
        with self._notifier() as notifier:
            while True:
                is_last_turn = self._is_closing
                with contextlib.suppress(StoreError):  # those who wait for a run are told
                    if await self._store.feed.page(await self._store.feed.position(name), 1):
                        await self._take_turn(name, sink, config, notifier)
                if is_last_turn:
                    break
                await self._rest(notifier)
        self._ended[name].set()

    async def _take_turn(
        self, name: str, sink: Sink, config: EngineConfig, notifier: Notifier
    ) -> None:
        """Give a sink the events that it lacks, unless another engine is doing that."""
        feed, saved_at = self._store.feed, anyio.current_time()
        if (reached := await feed.hold(name, self._id, config.clock(), _TURN_SECONDS)) is None:
            return
        try:
            while page := await feed.page(reached, _PAGE):
                for event in page:
                    for tries in itertools.count():
                        if anyio.current_time() > saved_at + _SAVE_SECONDS:
                            saved_at, now = anyio.current_time(), config.clock()
                            if await feed.hold(name, self._id, now, _TURN_SECONDS, reached) is None:
                                return
                        if await _deliver(name, sink, event, config, is_first=not tries):
                            break
                        if self._is_closing and tries:
                            return
                        await self._pause(notifier, backoff(tries, 0.25, 20.0))
                    reached = event.position
        finally:
            with anyio.move_on_after(1, shield=True):
                await feed.let_go(name, self._id, reached)

    async def _pause(self, notifier: Notifier, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while not self._is_closing:
                await notifier.wait()


async def _deliver(
    name: str, sink: Sink, event: FeedEvent, config: EngineConfig, is_first: bool
) -> bool:
    try:
        with anyio.fail_after(_CALL_SECONDS):
            await config.calls.run("an event sink", partial(sink, event))
    except Exception:
        if is_first:
            _log.exception("the event sink %s failed, and will be given that event again", name)
        return False
    return True
