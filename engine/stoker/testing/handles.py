"""The handles through which a test takes a stack or a resource through further steps."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Unpack

from stoker import Op, Plan, Step
from stoker.engine.engine import Engine
from stoker.engine.options import ApplyOptions, PlanOptions
from stoker.engine.validation import Document
from stoker.engine.views import ResourceInfo
from stoker.ledger.records import Event, Row
from stoker.plugin import Json, Resource
from stoker.template import Source
from stoker.testing.harness import Harness, Start
from stoker.testing.rules import Rule
from stoker.testing.samples import SUBJECT, template_of
from stoker.testing.tracker import ObjectTracker, TrackedObject

_RETAINED = "it is retained"


class Change(enum.Enum):
    """What an update did to a resource."""

    NONE = enum.auto()
    IN_PLACE = enum.auto()
    REPLACED = enum.auto()


class StackHandle:
    """A stack, as its last step left it. A step that fails raises what the engine does."""

    def __init__(self, harness: Harness, tracker: ObjectTracker) -> None:
        self._harness, self._tracker = harness, tracker
        self.name = harness.new_stack()
        self.outputs: dict[str, Json] = {}
        self.resources: dict[str, ResourceInfo] = {}
        """The stack's resources at every depth, by path."""
        self.events: list[Event] = []

    async def update(
        self, template: Source | Document | None = None, **options: Unpack[ApplyOptions]
    ) -> Plan:
        """Update the stack as `Engine.apply` does, and return the plan that was carried out."""
        plan = await self._step(lambda it: it.apply(self.name, template, **options), settles=True)
        assert plan
        return plan

    async def plan(
        self, template: Source | Document | None = None, **options: Unpack[PlanOptions]
    ) -> Plan:
        return await self._harness.with_engine(lambda it: it.plan(self.name, template, **options))

    async def signal(self, path: str, data: Json = None) -> None:
        await self._step(lambda it: it.signal(self.name, path, data), settles=True)

    async def suspend(self) -> None:
        await self._step(lambda it: it.suspend(self.name))

    async def resume(self) -> None:
        await self._step(lambda it: it.resume(self.name), settles=True)

    async def delete(self) -> None:
        await self._step(lambda it: it.delete(self.name))

    def retained(self) -> list[str]:
        """Return the IDs of the objects that the stack's deletion policies have left behind."""
        return [each.physical_id for each in self.events if each.reason == _RETAINED]

    async def _step(self, start: Start, settles: bool = False) -> Plan | None:
        harness = self._harness
        harness.begin_step(self.name)

        async def refresh(engine: Engine) -> None:
            own = [each for each in await engine.stacks(deleted=True) if each.name == self.name]
            for stack in own[-1:]:
                self.events = [each async for each in engine.events(stack.id)]
                self.resources = {each.path: each for each in await engine.resources(stack.id)}

        try:
            async with self._tracker.step():
                run, self.outputs = await harness.run(start)
        finally:
            await harness.with_engine(refresh)
        if settles and (left := await harness.remaining_changes(self.name)):
            raise harness.violation_of(Rule.SETTLED, left)
        return run.plan


class ResourceHandle:
    """One resource, in a stack of its own."""

    def __init__(
        self, harness: Harness, tracker: ObjectTracker, beside: Mapping[str, Json]
    ) -> None:
        self._harness, self._tracker, self._beside = harness, tracker, beside
        self._row = Row(id="", stack_id="", name=SUBJECT)
        self.stack = StackHandle(harness, tracker)
        self.step: Step | None = None
        """The resource's step in the last plan that was carried out, if it had one."""

    @property
    def id(self) -> str:
        return self._row.physical_id

    @property
    def attributes(self) -> Mapping[str, Json]:
        """The attributes as the last step stored them, including secret ones."""
        return self._row.attributes

    @property
    def properties(self) -> Mapping[str, Json]:
        """The properties as handlers see them: coerced, with defaults, and with IDs for names."""
        return self._row.properties

    async def update(self, resource: Resource | Mapping[str, Json]) -> Change:
        return await self._changed(await self.stack.update(self._template(resource)))

    async def plan(self, resource: Resource | Mapping[str, Json]) -> Step | None:
        """Return the step that an update would take, if any, and change nothing."""
        return _own_step(await self.stack.plan(self._template(resource)))

    def _template(self, resource: Resource | Mapping[str, Json]) -> dict[str, Json]:
        return template_of({**self._beside, SUBJECT: self._harness.define(resource)})

    async def drift(self) -> dict[str, Json]:
        """Return the properties that differ on the real object, with the values found there."""
        steps = (await self._harness.replan(self.stack.name)).steps
        differences = (each for step in steps if step.path == SUBJECT for each in step.differences)
        return {each.name: each.old for each in differences if each.drifted}

    async def repair(self) -> Change:
        """Refresh the stack, which undoes drift and creates a vanished object again."""
        return await self._changed(await self.stack.update(existing=True, refresh=True))

    async def vanish(self) -> None:
        """Delete the object without the engine's knowledge."""
        await self._tracker.destroy(TrackedObject(self.stack.name, self._row))

    async def signal(self, data: Json = None) -> None:
        await self.stack.signal(SUBJECT, data)
        await self._reload()

    async def suspend(self) -> None:
        await self.stack.suspend()

    async def resume(self) -> None:
        await self.stack.resume()

    async def delete(self) -> None:
        await self.stack.delete()

    async def _reload(self) -> None:
        (self._row,) = (await self._harness.internals.state(self.stack.name)).at(SUBJECT)

    async def _changed(self, plan: Plan) -> Change:
        token, self.step = self._row.token, _own_step(plan)
        await self._reload()
        if self._row.token != token:
            return Change.REPLACED
        own = (step for step in plan.steps if step.path.partition("/")[0] == SUBJECT)
        return Change.IN_PLACE if any(step.op is not Op.KEEP for step in own) else Change.NONE


def _own_step(plan: Plan) -> Step | None:
    return next((step for step in plan.steps if step.path == SUBJECT), None)
