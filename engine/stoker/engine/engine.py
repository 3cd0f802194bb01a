"""The engine, and its view for one tenant."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Mapping
from types import TracebackType
from typing import Self, TypeVar

import anyio

from stoker.catalog.catalog import Catalog
from stoker.converge.control.dispatcher import Dispatcher
from stoker.converge.runtime.fairness import TimeSlicer
from stoker.converge.runtime.isolation import PluginCalls
from stoker.converge.runtime.locks import KeyedSemaphore
from stoker.converge.runtime.session import (
    Clients,
    EngineConfig,
    close_clients,
    open_session,
)
from stoker.engine import definitions
from stoker.engine.arguments import as_cursor, check_name, check_options
from stoker.engine.stacks import Stacks
from stoker.engine.takeover import Takeover
from stoker.engine.views import IndexedResource
from stoker.errors import Missing
from stoker.ledger.feed import FeedEvent
from stoker.ledger.server import ServerRecords
from stoker.ledger.software import SoftwareRecords
from stoker.ledger.store import Retention, Store
from stoker.plugin import LastingClient
from stoker.template import Limits

C = TypeVar("C")


class Tenant(Stacks):
    """An engine's verbs, on the stacks of one namespace and on its terms. See `Engine.tenant`."""

    def __init__(self, engine: Engine, config: EngineConfig) -> None:
        self._engine, self._config = engine, config

    @property
    def _dispatcher(self) -> Dispatcher:
        return self._engine._dispatcher


class Engine(Stacks):
    """Runs stacks in the caller's event loop, for as long as its `async with` block lasts.

    Leaving the block lets handlers in flight finish, and leaves the rest for the next engine.

    Args:
        store: The ledger. The engine closes it on leaving.
        catalog: The plugins. By default all installed ones, but no type that touches the host.
        clients: What `ctx.client` gives, in place of the clients that plugins would make. A
            function is asked for tenants' runs too, and decides by its `Caller` what each gets.
        settings: For plugins that make their own clients, by section. Tenants do not get them.
        concurrency: Handler calls in flight in one run. A resource that waits is not counted.
        resource_timeout: Seconds for one action, where its type sets no limit.
        drain_timeout: Seconds that leaving waits for handlers. Then it counts as a crash.
        resume: Take up interrupted runs, on entering and from time to time: those of this
            namespace or, given a function from a namespace to its `tenant`, of every one. The
            function may be async.
        work: If false, goals are committed but not run. Another engine must `attend` to them.
        wake: With `work` off, is awaited with a stack's ID when that has a request to attend to.
        signal_url: Makes a URL from a root stack's ID and a resource's key. See `addressee`.
        actor: Who is recorded as having asked.
        message: Why they asked, which is recorded too.
        commit: The version of their files, such as a git commit, which is recorded too.
        clock: Seconds since the epoch.
    """

    _starts_sinks = True
    """The command turns this off, so that one which only reads does not wait for a sink."""

    def __init__(
        self,
        store: Store,
        *,
        catalog: Catalog | None = None,
        clients: Clients = (),
        settings: Mapping[str, Mapping[str, str]] | None = None,
        limits: Limits | None = None,
        retention: Retention | None = None,
        concurrency: int = 64,
        resource_timeout: float = 3600.0,
        drain_timeout: float = 30.0,
        resume: bool | Callable[[str], Tenant | Awaitable[Tenant | None] | None] = True,
        work: bool = True,
        wake: Callable[[str], Awaitable[object]] | None = None,
        namespace: str = "default",
        actor: str = "",
        message: str = "",
        commit: str = "",
        clock: Callable[[], float] = time.time,
        signal_url: Callable[[str, str], str] | None = None,
    ) -> None:
        if isinstance(store, str | os.PathLike):
            raise TypeError("store is a SQLiteStore, a PostgresStore or a MemoryStore")
        _check_terms(
            namespace, actor=actor, message=message, commit=commit, limits=limits, settings=settings
        )
        # With none kept, a run would be pruned before its own caller had seen it end.
        if retention and (min(retention.goals, retention.requests) < 1 or min(retention) < 0):
            raise ValueError("retention keeps at least 1 goal and 1 request, and nothing below 0")
        if not concurrency >= 1:  # written so that NaN is refused too
            raise ValueError("concurrency must be at least 1")
        if not (resource_timeout > 0 and drain_timeout >= 0):
            raise ValueError("resource_timeout must be above 0, and drain_timeout at least 0")
        if wake and work:
            raise ValueError("wake is for an engine with work=False")
        self._store, self._retention, self._resume = store, retention or Retention(), resume
        self._lasting_clients: dict[tuple[str, type], LastingClient] = {}
        self._config = EngineConfig(
            (catalog or Catalog()).with_settings(settings) if settings else catalog or Catalog(),
            limits or Limits(),
            clock,
            KeyedSemaphore(),
            TimeSlicer(lambda: store.backlog),
            PluginCalls(),
            namespace,
            actor,
            _lasting(clients),
            settings or {},
            concurrency,
            resource_timeout,
            drain_timeout,
            work,
            lambda stack_id, key: self._signal_url(stack_id, key) if self._signal_url else None,
            record_late=lambda answer: self._dispatcher.record_late(answer, self._config),
            message=message,
            commit=commit,
            lasting=self._lasting_clients,
        )
        self._signal_url, self._wake = signal_url, wake
        self._open: Dispatcher | None = None

    @property
    def _dispatcher(self) -> Dispatcher:
        if self._open is None:
            raise RuntimeError("an Engine is used inside `async with`")
        return self._open

    def tenant(
        self,
        namespace: str,
        *,
        actor: str = "",
        message: str = "",
        commit: str = "",
        limits: Limits | None = None,
        allow: Collection[str] | None = None,
        clients: Clients | None = None,
        settings: Mapping[str, Mapping[str, str]] | None = None,
        share_credentials: bool = False,
    ) -> Tenant:
        """The same verbs on another namespace, with none of the host's credentials.

        Args:
            allow: Patterns of the types that it may use.
            clients: Its own. They take the place of the engine's.
            settings: Its own. Each section takes the place of the engine's.
            share_credentials: Let it use the engine's clients and settings, and whatever plugins
                find in this process's variables and files.
        """
        _check_terms(
            namespace, actor=actor, message=message, commit=commit, limits=limits, settings=settings
        )
        if not isinstance(share_credentials, bool):  # the text "false" must not share them
            raise TypeError("share_credentials is true or false")
        config = self._config
        if clients is None:
            # A function is told whom each run is for, so the host decides there what to lend.
            clients = config.clients if share_credentials or callable(config.clients) else ()
        return Tenant(
            self,
            config._replace(
                namespace=namespace,
                actor=actor,
                message=message,
                commit=commit,
                limits=limits or config.limits,
                catalog=config.catalog if allow is None else config.catalog.restricted(allow),
                settings={**(config.settings if share_credentials else {}), **(settings or {})},
                clients=_lasting(clients),
                shares_credentials=share_credentials,
            ),
        )

    def settings(self, section: str) -> Mapping[str, str]:
        """One section of the engine's settings, from which a host may give a tenant a part."""
        return self._config.settings.get(section, {})

    @contextlib.asynccontextmanager
    async def client(self, kind: type[C]) -> AsyncIterator[C]:
        """A plugin's client, made from the engine's own settings and this process's credentials."""
        async with open_session(self._config._replace(clients=()), "") as session:
            yield session.client(kind)

    @property
    def software(self) -> SoftwareRecords:
        """The software configs and deployments that `stoker.api` keeps outside any stack."""
        return self._dispatcher.store.software

    @property
    def server_records(self) -> ServerRecords:
        """What `stoker.api` keeps of its own address and of its users' trusts."""
        return self._dispatcher.store.server

    async def namespaces(self) -> list[str]:
        """Those that have a stack."""
        return sorted({stack.namespace for stack in await self._store.stacks(None)})

    def feed(
        self, *, after: int | None = None, follow: bool = False
    ) -> AsyncGenerator[FeedEvent, None]:
        """The events of every stack in every namespace, after a `FeedEvent.position`.

        With `follow`, it waits for more until the engine closes.
        """
        return self._dispatcher.readers.events(as_cursor(after), follow)

    async def namespace_of(self, stack_id: str) -> str:
        """That of a root stack, live or deleted. Raises `Missing`."""
        check_name(stack_id)
        if (stack := await self._store.stack(stack_id)) is None:
            raise Missing(f"there is no stack {stack_id}")
        return stack.namespace

    async def unfinished(self) -> list[str]:
        """The IDs of the root stacks, in every namespace, that have a request still open."""
        return [stack.id for stack in await self._store.unfinished(None)]

    def set_signal_url(self, signal_url: Callable[[str, str], str] | None) -> None:
        """For a server that learns its own address only after the engine has started."""
        self._signal_url = signal_url

    async def addressee(self, stack_id: str, key: str) -> tuple[str, str]:
        """The namespace and the path of the resource that a signal URL is for."""
        if not (found := await self.addressed(stack_id, key)).takes_signals:
            raise Missing("no resource has that signal URL")
        return found.namespace, found.resource.path

    async def addressed(self, stack_id: str, key: str) -> IndexedResource:
        """The resource that has a signal URL, read without its stack. Raises `Missing`."""
        return await definitions.addressed(self._space, stack_id, key)

    async def indexed(self, key: str, namespace: str | None = None) -> list[IndexedResource]:
        """The resources that gave a key to `ctx.index`, in one namespace or in all."""
        return await definitions.indexed(self._space, key, namespace)

    async def __aenter__(self) -> Self:
        self._tasks = await anyio.create_task_group().__aenter__()
        self._open = Dispatcher(self._store, self._tasks, self._retention, self._wake)
        try:
            if self._starts_sinks and self._config.works:
                await self._open.readers.start_sinks(self._config)
            if self._resume and self._config.works:
                resume = self._resume if callable(self._resume) else None
                takeover = Takeover(self._space, resume, self._tasks)
                await takeover.at_start()
                if interval := self._store.sweep_interval:
                    self._tasks.start_soon(takeover.sweep, interval)
        except BaseException:
            await self.__aexit__(None, None, None)
            raise
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            await self._dispatcher.close(self._config.drain_timeout, self._config.calls)
        finally:
            self._tasks.cancel_scope.cancel()
            try:
                # Not told of the block's error, which would come out wrapped in a group.
                await self._tasks.__aexit__(None, None, None)
            finally:
                self._config.calls.drop_abandoned()
                with anyio.CancelScope(shield=True):
                    await close_clients(self._config, [*self._lasting_clients.values()])
                    self._lasting_clients.clear()
                    await self._store.aclose()


def _check_terms(namespace: str, **terms: object) -> None:
    check_name(namespace, "a namespace")  # to the store, None means every namespace
    check_options(terms)


def _lasting(clients: Clients) -> Clients:
    """An iterator would be spent by the plan, and leave the run with the process's own login."""
    return clients if callable(clients) else tuple(clients)
