"""One ledger, and a new engine on it for each step, as under the command."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeVar

import anyio

from stoker.catalog.catalog import Catalog
from stoker.converge.plan import Plan, Step
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.fairness import TimeSlicer
from stoker.converge.runtime.session import Clients, EngineConfig, KeyedSemaphore, open_session
from stoker.engine.engine import Engine
from stoker.engine.run import Run
from stoker.ledger.records import Row, Stack, new_id
from stoker.ledger.state import StackState
from stoker.ledger.store import Writes
from stoker.plugin import Json, Resource
from stoker.plugin.struct import dump_given
from stoker.template import Limits
from stoker.testing.probe import Call, Point, Probe, ProbedCatalog, ProbedStore, Trace
from stoker.testing.rules import Rule, Violation

T = TypeVar("T")

Start = Callable[[Engine], Awaitable[Run]]
OnWait = Callable[[Engine, Call], Awaitable[object]]


class Stopped(Exception):
    """The probe stopped the engine."""


class Bench:
    def __init__(
        self,
        catalog: Catalog,
        clients: Clients,
        settings: Mapping[str, Mapping[str, str]],
        clock: Callable[[], float],
        timeout: float,
        on_wait: OnWait | None,
    ) -> None:
        self.probe = Probe()
        self.store, self.catalog = ProbedStore(self.probe), ProbedCatalog(catalog, self.probe)
        self.on_wait = on_wait
        self._config = EngineConfig(
            self.catalog,
            Limits(),
            clock,
            KeyedSemaphore(),
            TimeSlicer(),
            clients=clients if callable(clients) else tuple(clients),
            settings=settings,
            resource_timeout=timeout,
        )
        self._numbers = itertools.count(1)

    def new_stack(self) -> str:
        return f"kit{next(self._numbers)}"

    def define(self, resource: Resource | Mapping[str, Json]) -> dict[str, Json]:
        """A definition for a template."""
        if not isinstance(resource, Resource):
            return dict(resource)
        return {"type": self.catalog.name_of(type(resource)), "properties": dump_given(resource)}

    # Through the engine

    def begin(self, stack: str, fault: Point | None = None) -> Trace:
        self.probe.trace = Trace(stack, fault)
        return self.probe.trace

    async def drive(self, work: Callable[[Engine], Awaitable[T]]) -> T:
        """Raises `Stopped`, or whatever the work does."""
        probe, config, on_wait = self.probe, self._config, self.on_wait
        engine = Engine(
            self.store,
            catalog=self.catalog,
            clients=config.clients,
            settings=config.settings,
            resource_timeout=config.resource_timeout,
            resume=False,
            clock=config.clock,
        )
        probe.on_wait = on_wait and (lambda call: on_wait(engine, call))
        token = probe.active.set(True)
        try:
            with anyio.CancelScope() as probe.stopper:
                async with engine:
                    return await work(engine)
            raise Stopped
        finally:
            probe.active.reset(token)
            probe.stopper = None

    async def run(self, start: Start) -> tuple[Run, dict[str, Json]]:
        """See a run to its end, and give the stack's outputs. Raises `StackFailed`."""

        async def work(engine: Engine) -> tuple[Run, dict[str, Json]]:
            run = await start(engine)
            return run, await run.outputs()

        return await self.drive(work)

    async def replan(self, stack: str) -> Plan:
        """What the stack's own goal would do now, having read the world."""
        return await self.drive(lambda it: it.plan(stack, existing=True, refresh=True, save=False))

    async def unsettled(self, stack: str) -> str:
        """What is left to do, in words; empty if nothing is."""
        rows = await self.rows(stack)
        if any(self.class_of(row).traits.replace_always for row in rows if not row.nested):
            return ""
        steps = "; ".join(map(_described, (await self.replan(stack)).steps))
        return steps and f"the next plan would {steps}"

    def blame(self, rule: Rule, what: object, when: str = "") -> Violation:
        trace = self.probe.trace
        place = (when, trace.injected or str(trace.failed or trace.last or ""))
        return Violation(rule, " ".join(str(what).split("\n")), ": ".join(filter(None, place)))

    # Behind the engine's back

    async def state(self, stack: str) -> StackState:
        found = await self.store.find(self._config.namespace, stack)
        loaded = found and await self.store.load(found.id)
        return (
            StackState(*loaded)
            if loaded
            else StackState(Stack(id=new_id(), namespace="", name=stack))
        )

    async def rows(self, stack: str, path: str = "") -> list[Row]:
        """Those that stand for something, at a path and within it."""
        state = await self.state(stack)
        return [
            row
            for row in state.within(state.stack.id)
            if not row.has_no_object and (not path or f"{state.path(row)}/".startswith(f"{path}/"))
        ]

    def class_of(self, row: Row) -> type[Resource]:
        return self.catalog.find(row.plugin).cls

    @contextlib.asynccontextmanager
    async def aside(self, stack: str) -> AsyncIterator[RunContext]:
        """A place to call handlers from, where nothing reaches the ledger or meets a fault."""
        state = await self.state(stack)
        token = self.probe.aside.set(True)
        try:
            async with open_session(self._config, stack) as session:
                yield RunContext(state, self._config, session)
        finally:
            self.probe.aside.reset(token)

    async def rewrite(self, stack: str, row: Row) -> None:
        record = (await self.state(stack)).stack
        lease = await self.store.claim(record.id)
        assert lease
        try:
            await self.store.commit(lease, Writes(record.last_event, rows=[row.copy()]))
        finally:
            await self.store.release(lease)


def _described(step: Step) -> str:
    changes = ", ".join(f"{d.name} is {d.old!r}, not {d.new!r}" for d in step.differences)
    return f"{step.op} {step.path} ({changes or step.reason or 'it is missing'})"
