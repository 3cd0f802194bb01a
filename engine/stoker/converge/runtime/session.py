"""Holds what the host gives a run: plugins, clients, settings and limits."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import anyio

from stoker.catalog.catalog import Catalog
from stoker.converge.runtime.fairness import TimeSlicer
from stoker.converge.runtime.isolation import PluginCalls
from stoker.converge.runtime.locks import KeyedSemaphore
from stoker.errors import Rejected
from stoker.ledger.records import Row
from stoker.plugin import Client, Json, LastingClient, Refused, Session
from stoker.template import Limits

C = TypeVar("C")

_OPEN_SECONDS, _CLOSE_SECONDS = 120, 5
_NO_CREDENTIALS = (
    "a tenant acts only with its own clients, settings or Keystone token, unless the host shares "
    "its credentials (share_credentials in Engine.tenant, or --own-credentials in stoker serve)"
)


class Caller(NamedTuple):
    """The namespace, stack and actor that a run or a plan is for."""

    namespace: str
    stack: str
    actor: str


Clients: TypeAlias = (
    Iterable[object] | Callable[[Caller], AbstractAsyncContextManager[Iterable[object]]]
)
"""The host's clients: one list for every run, or a context manager that gives each run its own."""


class LateAnswer(NamedTuple):
    """What an abandoned call has saved, or has ended with."""

    stack_id: str
    row: Row
    """The row as it was when the call was abandoned, with what the call has saved since."""
    saved: Mapping[str, Json] = {}
    physical_id: str = ""
    """The ID that a create has returned."""


class EngineConfig(NamedTuple):
    """The plugins, clients and limits with which an engine works for one tenant."""

    catalog: Catalog
    limits: Limits
    clock: Callable[[], float]
    locks: KeyedSemaphore
    slicer: TimeSlicer
    calls: PluginCalls
    namespace: str = "default"
    actor: str = ""
    clients: Clients = ()
    settings: Mapping[str, Mapping[str, str]] = {}
    concurrency: int = 64
    resource_timeout: float = 3600.0
    drain_timeout: float = 30.0
    works: bool = True
    """False if this engine only posts requests, and leaves them for another engine to run."""
    signal_url: Callable[[str, str], str | None] = lambda stack_id, key: None
    """Makes a resource's signal URL from its root stack's ID and its row's signal key."""
    shares_credentials: bool = True
    """Whether plugins may use the credentials of this process."""
    record_late: Callable[[LateAnswer], anyio.Event] | None = None
    """Starts to store a late answer, and returns the event that is set once that is done."""
    message: str = ""
    commit: str = ""
    """These two are recorded with each request, as the actor is."""
    lasting: dict[tuple[str, type], LastingClient] | None = None
    """The engine's lasting clients, by namespace and class. With None, they last for one run."""

    def __repr__(self) -> str:
        return f"<EngineConfig of {self.namespace!r}>"  # its settings and clients hold credentials


class RunSession:
    """The `Session` of one run. It makes each client that the host did not provide on first use."""

    def __init__(self, config: EngineConfig, provided: Iterable[object]) -> None:
        self._config, self._provided = config, list(provided)
        self._clients: dict[type, object] = {}
        self.made: list[Any] = []
        self._credentials_given = 0
        """How often it has given out settings, or a client that holds credentials."""
        self._derived: dict[Hashable, RunSession] = {}

    def derive(self, key: Hashable, clients: Callable[[Session], Iterable[object]]) -> "RunSession":
        """Return the one session for this key, in which other clients come before the host's."""
        if key not in self._derived:
            self._derived[key] = _DerivedSession(self, clients)
        return self._derived[key]

    def provided(self) -> list[object]:
        """Return the clients that need not be made."""
        return self._provided

    @property
    def may_use_host_credentials(self) -> bool:
        caller = self._config.settings.get("caller", {})
        return self._config.shares_credentials and "refusal" not in caller

    def client(self, kind: type[C]) -> C:
        if kind not in self._clients:
            provided = next((each for each in self.provided() if isinstance(each, kind)), None)
            self._clients[kind] = self._make(kind) if provided is None else provided
        self._credentials_given += _needs_credentials(kind)
        return cast(C, self._clients[kind])

    def _make(self, kind: type) -> object:
        if (lasting := self._config.lasting) is not None and issubclass(kind, LastingClient):
            if (key := (self._config.namespace, kind)) not in lasting:
                lasting[key] = kind()
            return lasting[key]
        factory = self._config.catalog.client_factory(kind)
        if factory is None and issubclass(kind, Client):
            factory = kind.create
        if factory is None:
            raise Refused(f"the engine has no {kind.__name__}; pass one in its `clients`")
        if self.may_use_host_credentials or not _needs_credentials(kind):
            self.made.append(factory(self))
            return self.made[-1]
        return self._make_for_tenant(kind, factory)

    def _make_for_tenant(self, kind: type, factory: Callable[[Session], object]) -> object:
        """Make a client, and refuse it unless it was made from something that the tenant brought.

        Any other client can have found its credentials only in this process. A client connects on
        first use, so one that is refused here has done nothing.
        """
        before = self._credentials_given
        try:
            self.made.append(factory(self))
        except Exception:
            # With nothing given, the plugin's error would advise a variable that has no effect.
            if self._credentials_given > before:
                raise
        if self._credentials_given == before:
            raise Refused(f"this run has no credentials for {kind.__name__}: {_NO_CREDENTIALS}")
        return self.made[-1]

    def settings(self, section: str) -> Mapping[str, str]:
        found = self._config.settings.get(section, {})
        if section == "caller" and "token" not in found and not self.may_use_host_credentials:
            return {"refusal": found.get("refusal", _NO_CREDENTIALS)}
        self._credentials_given += bool(found)
        return found

    def lock(self, key: Hashable) -> AbstractAsyncContextManager[object]:
        return self._config.locks.enter(("lock", key))

    def limit(self, key: Hashable, calls: int) -> AbstractAsyncContextManager[object]:
        return self._config.locks.enter(("limit", key), calls)

    def now(self) -> float:
        return self._config.clock()


class _DerivedSession(RunSession):
    """The session of a nested stack whose members have their own clients."""

    def __init__(self, outer: RunSession, clients: Callable[[Session], Iterable[object]]) -> None:
        super().__init__(outer._config, ())
        self._outer, self._own_clients, self.made = outer, clients, outer.made

    def provided(self) -> list[object]:
        if not self._provided:
            own = [*self._own_clients(self._outer)]
            self.made += own
            self._provided = [*own, *self._outer.provided()]
        return self._provided


def _needs_credentials(kind: type) -> bool:
    return not issubclass(kind, Client) or kind.needs_credentials


@contextlib.asynccontextmanager
async def open_session(config: EngineConfig, stack: str) -> AsyncIterator[RunSession]:
    """Open a run's session, and afterwards close the clients that it made."""
    # The host's context may open a task group, so one scope bounds both its start and its end.
    is_open = False
    with anyio.CancelScope() as scope:
        async with contextlib.AsyncExitStack() as exits:
            provided = config.clients
            if callable(provided):
                scope.deadline = anyio.current_time() + min(_OPEN_SECONDS, config.resource_timeout)
                caller = Caller(config.namespace, stack, config.actor)
                provided = await exits.enter_async_context(provided(caller))
                scope.deadline = math.inf
            if not scope.cancel_called:
                session, is_open = RunSession(config, provided), True
                try:
                    yield session
                finally:
                    await close_clients(config, session.made)
                    if callable(config.clients):
                        scope.deadline = anyio.current_time() + _OPEN_SECONDS
    if not is_open:
        raise Rejected("the host did not give its clients in time")


async def close_clients(config: EngineConfig, clients: Sequence[object]) -> None:
    for client in reversed(clients):
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            try:
                if close := getattr(client, "aclose", None):
                    await config.calls.run("aclose", close)
            except Exception as error:  # this must not change the run's result
                name, kind = type(client).__name__, type(error).__name__
                logging.getLogger("stoker").warning("closing %s raised %s", name, kind)
