"""Sees each call that the engine makes to a plugin, and can stop the engine at any of them."""

from __future__ import annotations

import asyncio
import copy
import enum
import functools
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import anyio

from stoker.catalog.catalog import Catalog, TypeInfo
from stoker.ledger.records import Row
from stoker.ledger.sqlite import MemoryStore
from stoker.ledger.store import Lease, Writes
from stoker.plugin import (
    Action,
    Client,
    Context,
    Json,
    Nested,
    NotYetKnown,
    Proposal,
    Resource,
    Verdict,
)
from stoker.testing.awaits import watch_awaits
from stoker.testing.samples import SUBJECT
from stoker.testing.stand_ins import StandIns

_CANCEL_SECONDS = 0.2
"""The engine's cancellation reaches a handler that is not shielded within this time."""
_CHANGES = Action.CREATE, Action.UPDATE
_WATCHED = (
    "handle_create",
    "handle_update",
    "handle_delete",
    "handle_import",
    "handle_release",
    "handle_reclaim",
    "handle_snapshot",
    "handle_suspend",
    "handle_resume",
    "check_complete",
    "find_created",
    "read",
    "get_attributes",
    "observe",
)


class Call(NamedTuple):
    """One call from the engine to a type's method."""

    stack: str
    """The root stack's name."""
    path: str
    action: Action
    type: str
    method: str

    def __str__(self) -> str:
        return f"{self.type}.{self.method}"


class Preflight(NamedTuple):
    """One call of a type's `preflight`, and how it ended."""

    cls: type[Resource]
    proposal: Proposal | None
    """It is None for the short form."""
    verdict: Verdict | None = None
    error: Exception | None = None


class FaultKind(enum.StrEnum):
    STOP_BEFORE = "the engine stopped before"
    STOP_AFTER = "the engine stopped after"
    UNREACHABLE = "the connection was refused for"
    UNAVAILABLE = "a 503 was the answer to"
    LOST = "the reply was lost to"
    BROKEN = "a 500 was the answer to"
    CONFLICT = "a 409 was the answer to"
    RAISED = "the client's own error was the answer to"


STOPS = FaultKind.STOP_BEFORE, FaultKind.STOP_AFTER


class _Stopped(BaseException):
    """Ends a blocking call's thread, whose engine has stopped."""


class FaultPoint(NamedTuple):
    """A place in a step at which a fault can be injected. It is the same in each repetition."""

    kind: FaultKind
    operation: str
    """The call or request that is being made, without any ID."""
    number: int
    """How many times the step has made that call or request, including this one."""
    changes: bool
    """Whether the operation may change a real object or the ledger."""


class Trace:
    """What happened in one step."""

    def __init__(
        self, stack: str = "", fault: FaultPoint | None = None, is_outage: bool = False
    ) -> None:
        """In an outage, the fault lasts: every later call fails in the same way."""
        self.stack, self.fault, self.is_outage = stack, fault, is_outage
        self.last_read: Json = None
        """What `read` last gave for the subject, since its last create or update handler."""
        self.on_created: Callable[[str], Awaitable[None]] | None = None
        self.points: list[FaultPoint] = []
        self.injected = ""
        """A description of the fault, once it has been injected."""
        self.last: Call | None = None
        self.failed: Call | None = None
        self.requests: list[tuple[bool, str]] = []
        """For each HTTP request, whether it may change something, and the text that it carried."""
        self.preflights: list[Preflight] = []
        self._seen: Counter[tuple[FaultKind, str]] = Counter()

    def is_fault_due(self, kind: FaultKind, operation: str, changes: bool, shown: str = "") -> bool:
        """Record that the step has reached a point, and return whether the fault is due there."""
        self._seen[kind, operation] += 1
        point = FaultPoint(kind, operation, self._seen[kind, operation], changes)
        self.points.append(point)
        if self.injected:
            return self.is_outage and self.fault is not None and kind is self.fault.kind
        if point != self.fault:
            return False
        self.injected = f"{kind} {shown or operation}" + (
            f" (#{point.number})" * (point.number > 1)
        )
        return True


class Interceptor:
    def __init__(self) -> None:
        self.trace = Trace()
        self.active = ContextVar("active", default=False)
        """True in the tasks and threads of the kit's engines."""
        self.in_direct_call = ContextVar("in_direct_call", default=False)
        """True where the kit calls a plugin with no engine."""
        self.call: ContextVar[Call | None] = ContextVar("call", default=None)
        self.engine_scope: anyio.CancelScope | None = None
        self.on_return: Callable[[Resource, Context, Call, Json], None] = lambda *_: None
        self.on_wait: Callable[[Call], Awaitable[object]] | None = None
        self.on_client: Callable[[object], None] = lambda client: None
        self.uses_httpx = self.uses_service = False
        """Whether the subject has sent an httpx request, and whether it has used any client."""
        self._stopped_scope: anyio.CancelScope | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def stopped(self) -> bool:
        scope = self.engine_scope
        return scope is not None and (scope.cancel_called or scope is self._stopped_scope)

    def stop_here(self, operation: str, changes: bool) -> None:
        """As `stop_point`, after a blocking call, which may be on any thread."""
        is_due = self.trace.is_fault_due(FaultKind.STOP_AFTER, operation, changes)
        if is_due and self.engine_scope and self._loop:
            self._stopped_scope = self.engine_scope
            self._loop.call_soon_threadsafe(self.engine_scope.cancel)
            raise _Stopped

    def is_under_test(self) -> bool:
        """Return whether faults may be injected here: only in the subject or in a look-up."""
        call = self.call.get()
        return self.active.get() and (call is None or call.path == SUBJECT)

    async def stop_point(
        self, kind: FaultKind, operation: str, changes: bool, shown: str = ""
    ) -> None:
        """Stop the engine if that fault is due here. Once it has stopped, this never returns."""
        due = self.is_under_test() and self.trace.is_fault_due(kind, operation, changes, shown)
        if due and self.engine_scope:
            self.engine_scope.cancel()
        if self.stopped:
            await anyio.sleep_forever()

    def watched(self, cls: type[Resource]) -> type[Resource]:
        """Return a subclass that passes the engine's calls through this interceptor."""
        if issubclass(cls, Nested):
            return cls

        def watch(method: str) -> Callable[..., Awaitable[Any]]:
            async def watching(resource: Resource, ctx: Context, *args: Any, **more: Any) -> Any:
                if self.call.get() or not self.active.get():  # the plugin calls itself
                    answer = await getattr(cls, method)(resource, ctx, *args, **more)
                    if method == "read" and ctx.path == SUBJECT and ctx.action in _CHANGES:
                        self.trace.last_read = copy.copy(answer)
                    return answer
                call = Call(self.trace.stack, ctx.path, ctx.action, cls.__name__, method)
                answer = await self._call_through(call, getattr(cls, method), resource, ctx, *args)
                if answer is False and self.on_wait:
                    await self.on_wait(call)
                return answer

            return watching

        @functools.wraps(cls.preflight)  # the engine tells its two forms apart by the signature
        async def preflight(resource: Resource, ctx: Any, *args: Any) -> Verdict | None:
            calls, call = self.trace.preflights, Preflight(cls, args[0] if args else None)
            try:
                verdict = await cls.preflight(resource, ctx, *args)
            except (Exception, NotYetKnown) as error:
                calls.append(call._replace(error=error if isinstance(error, Exception) else None))
                raise
            calls.append(call._replace(verdict=verdict if isinstance(verdict, Verdict) else None))
            return verdict

        body = {method: watch(method) for method in _WATCHED} | {"preflight": preflight}
        own = {"implements": cls.implements, "__module__": cls.__module__, "__doc__": cls.__doc__}
        return type(cls.__name__, (cls,), body | own)

    async def _call_through(
        self, call: Call, method: Callable[..., Any], resource: Resource, ctx: Context, *args: Any
    ) -> Any:
        changes = call.method.startswith("handle_")
        self._loop = asyncio.get_running_loop()
        self._watch_context(ctx)
        token = self.call.set(call)
        try:
            await self.stop_point(FaultKind.STOP_BEFORE, str(call), changes)
            self.trace.last = call
            try:
                handler = method(resource, ctx, *args)
                answer = await (watch_awaits(handler, self._after_await) if changes else handler)
            except Exception:
                self.trace.failed = call
                raise
            self.on_return(resource, ctx, call, answer)
            if changes and call.path == SUBJECT and call.action in _CHANGES:
                self.trace.last_read = None
                if call.method == "handle_create" and self.trace.on_created:
                    await self.trace.on_created(answer)
            await self.stop_point(FaultKind.STOP_AFTER, str(call), changes)
            return answer
        finally:
            self.call.reset(token)

    async def _after_await(self, place: str) -> None:
        """Unlike `stop_point`, let a shielded clean-up go on, as a kill closes connections too."""
        operation, scope = f"{place} in {self.call.get()}", self.engine_scope
        may_stop = self.is_under_test() and not self.stopped
        if scope and may_stop and self.trace.is_fault_due(FaultKind.STOP_AFTER, operation, True):
            scope.cancel()
            await anyio.sleep(_CANCEL_SECONDS)

    def _watch_context(self, ctx: Context) -> None:
        # Patch the context and do not wrap it: a plugin may tell actions apart by its identity.
        if "save" in vars(ctx):
            return
        save, client = ctx.save, ctx.client

        def watched_client(kind: type[Any]) -> Any:
            given = client(kind)
            if self.is_under_test() and (not issubclass(kind, Client) or kind.needs_credentials):
                self.uses_service = True
                self.on_client(given)
            return given

        async def watched_save(**values: Json) -> None:
            operation = f"ctx.save in {self.call.get()}"
            await self.stop_point(FaultKind.STOP_BEFORE, operation, True)
            await save(**values)
            await self.stop_point(FaultKind.STOP_AFTER, operation, True)

        vars(ctx).update(save=watched_save, client=watched_client)


class InterceptedStore(MemoryStore):
    """A store that accepts no write from an engine that has stopped, as after a power cut."""

    def __init__(self, interceptor: Interceptor) -> None:
        super().__init__()
        self._interceptor = interceptor
        self.stops_at_commits = False
        """Whether commits are fault points. A nested stack needs that, as it has no handlers."""
        self.rows_seen: dict[str, dict[str, Row]] = {}
        """By root stack and by ID, the last copy of each row that has had an object."""

    async def commit(self, lease: Lease, writes: Writes) -> None:
        if self.stops_at_commits and writes.rows:
            await self._interceptor.stop_point(FaultKind.STOP_BEFORE, "a write to the ledger", True)
        if self._interceptor.stopped:
            await anyio.sleep_forever()
        await super().commit(lease, writes)
        seen = self.rows_seen.setdefault(lease.stack_id, {})
        seen.update((row.id, row) for row in writes.rows if row.physical_id)


class InterceptedCatalog(Catalog):
    """A view of a catalog that adds the samples' classes, and intercepts calls to every type."""

    def __init__(self, catalog: Catalog, interceptor: Interceptor) -> None:
        vars(self).update(vars(catalog))
        self._interceptor = interceptor
        self._samples = Catalog(installed=False, host_access=True)
        self._names: dict[type[Resource], str] = {}
        self._watched: dict[type[Resource], type[Resource]] = {}
        self._identities: dict[type[Resource], str] = {}
        self.stand_ins = StandIns()

    def name_of(self, cls: type[Resource]) -> str:
        """Return a type name that templates can use for the class, even if no plugin offers it."""
        if cls not in self._names:
            name = f"Kit::{cls.__name__}"
            self._names[cls] = f"{name}{len(self._names)}" if name in self._names.values() else name
            self._samples.add_type(self._names[cls], cls)
        return self._names[cls]

    def find(self, name: str, provider: str = "") -> TypeInfo:
        is_sample = name in self._names.values()
        info = self._samples.find(name) if is_sample else super().find(name, provider)
        if self.stand_ins and (
            cls := self.stand_ins.find(info.cls, [info.identity, *self.aliases(name)])
        ):
            return info._replace(cls=cls)
        if info.cls not in self._watched:
            watched = self._watched[info.cls] = self._interceptor.watched(info.cls)
            self._identities[watched] = info.identity
        return info._replace(cls=self._watched[info.cls])

    def constraint(self, name: str) -> Callable[..., Any]:
        check = super().constraint(name)
        needs_service = inspect.iscoroutinefunction(check)
        return (lambda value: None) if self.stand_ins and needs_service else check

    def identity_of(self, watched: type[Resource]) -> str:
        return self._identities[watched]
