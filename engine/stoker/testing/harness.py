"""Runs each step on a new engine over one ledger, as the command does."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import anyio

from stoker import Clients, Plan, Step
from stoker.catalog.catalog import Catalog
from stoker.engine.engine import Engine
from stoker.engine.run import Run
from stoker.ledger.records import Row
from stoker.plugin import Json, Resource
from stoker.plugin.struct import dump_given
from stoker.testing.interceptor import (
    Call,
    FaultPoint,
    InterceptedCatalog,
    InterceptedStore,
    Interceptor,
    Trace,
)
from stoker.testing.internals import Internals
from stoker.testing.rules import Rule, Violation

T = TypeVar("T")

Start = Callable[[Engine], Awaitable[Run]]
OnWait = Callable[[Engine, Call], Awaitable[object]]


class EngineStopped(Exception):
    """An injected fault stopped the engine."""


class Harness:
    def __init__(
        self,
        catalog: Catalog,
        clients: Clients,
        settings: Mapping[str, Mapping[str, str]],
        clock: Callable[[], float],
        timeout: float,
        on_wait: OnWait | None,
    ) -> None:
        self.interceptor = Interceptor()
        self.store = InterceptedStore(self.interceptor)
        self.catalog = InterceptedCatalog(catalog, self.interceptor)
        self.on_wait = on_wait
        self._engine_options: dict[str, Any] = {
            "catalog": self.catalog,
            "clients": clients if callable(clients) else tuple(clients),
            "settings": settings,
            "clock": clock,
            "resource_timeout": timeout,
        }
        self.internals = Internals(self.store, self.interceptor, **self._engine_options)
        self._numbers = itertools.count(1)

    def new_stack(self) -> str:
        return f"kit{next(self._numbers)}"

    def define(self, resource: Resource | Mapping[str, Json]) -> dict[str, Json]:
        """Return a sample as the definition of a resource in a template."""
        if not isinstance(resource, Resource):
            return dict(resource)
        return {"type": self.catalog.name_of(type(resource)), "properties": dump_given(resource)}

    # Through the engine

    def begin_step(
        self, stack: str, fault: FaultPoint | None = None, *, is_outage: bool = False
    ) -> Trace:
        self.interceptor.trace = Trace(stack, fault, is_outage)
        return self.interceptor.trace

    async def with_engine(self, work: Callable[[Engine], Awaitable[T]]) -> T:
        """Run the work on a new engine. Raises `EngineStopped`, or whatever the work raises."""
        interceptor, on_wait = self.interceptor, self.on_wait
        engine = Engine(self.store, resume=False, **self._engine_options)
        interceptor.on_wait = on_wait and (lambda call: on_wait(engine, call))
        token = interceptor.active.set(True)
        try:
            with anyio.CancelScope() as interceptor.engine_scope:
                async with engine:
                    return await work(engine)
            raise EngineStopped
        finally:
            interceptor.active.reset(token)
            interceptor.engine_scope = None

    async def run(self, start: Start) -> tuple[Run, dict[str, Json]]:
        """Start a run, wait for it, and return it with the outputs. Raises `StackFailed`."""

        async def work(engine: Engine) -> tuple[Run, dict[str, Json]]:
            run = await start(engine)
            return run, await run.outputs()

        return await self.with_engine(work)

    async def replan(self, stack: str) -> Plan:
        """Plan the stack's current goal again, with a refresh."""
        return await self.with_engine(
            lambda it: it.plan(stack, existing=True, refresh=True, save=False)
        )

    async def remaining_changes(self, stack: str) -> str:
        """Describe what a new plan would still change, or return empty text if nothing."""
        rows = await self.rows(stack)
        if any(self.class_of(row).traits.replace_always for row in rows if not row.nested):
            return ""
        steps = "; ".join(map(_described, (await self.replan(stack)).steps))
        return steps and f"the next plan would {steps}"

    def violation_of(self, rule: Rule, what: object, when: str = "") -> Violation:
        trace = self.interceptor.trace
        where = (when, trace.injected or str(trace.failed or trace.last or ""))
        return Violation(rule, " ".join(str(what).split("\n")), ": ".join(filter(None, where)))

    # Without the engine

    async def rows(self, stack: str, path: str = "") -> list[Row]:
        """Return the rows that have an object, at a path and within it."""
        state = await self.internals.state(stack)
        return [
            row
            for row in state.within(state.stack.id)
            if not row.has_no_object and (not path or f"{state.path(row)}/".startswith(f"{path}/"))
        ]

    def class_of(self, row: Row) -> type[Resource]:
        return self.catalog.find(row.plugin).cls


def _described(step: Step) -> str:
    changes = ", ".join(f"{d.name} is {d.old!r}, not {d.new!r}" for d in step.differences)
    return f"{step.op} {step.path} ({changes or step.reason or 'it is missing'})"
