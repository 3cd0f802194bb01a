"""Checks rules 24 to 29, which are about what a type makes of its service's answers."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import anyio

from stoker import StackFailed, StokerError
from stoker.ledger.records import Row
from stoker.plugin import Action, Json, NotFound, Resource, ResourceError
from stoker.plugin.values import same
from stoker.testing.interceptor import STOPS, Trace
from stoker.testing.internals import error_text, reads_many
from stoker.testing.rules import Rule, Violation
from stoker.testing.scenario import ContractSetup, Properties, Scenario
from stoker.testing.tracker import TrackedObject, is_readable

_STATE_KEY = re.compile(r"status|state|phase", re.I)
_UNDER_WAY = re.compile(
    r"pending.*|.*in.?progress|build|new|init|queued|requested|accepted|submitted|scheduled"
    r"|(?!running|serving|listening|working|passing|failing|warning|firing|missing)[a-z_ -]+ing",
    re.I,
)
_READS_WHILE_WAITING = 10
_OUTAGES = 8
_SECOND = "second object"


class ReadingChecks:
    """Collects what the life cycle shows of a type, and runs the checks that need a fault."""

    def __init__(self, setup: ContractSetup, cls: type[Resource]) -> None:
        self._setup, self._cls, self._name = setup, cls, cls.__name__
        self._harness, self._unchecked = setup.harness, setup.report.unchecked
        self._has_object = is_readable(cls) and not cls.traits.effect_free
        self._null, self._absent = set(cls.attributes), set(cls.attributes)
        """The attributes that have so far had no value, and those that had not even a null."""

    async def _query(self, scenario: Scenario, row: Row, method: str) -> Json:
        return await self._harness.internals.query(scenario.stack, row, Action.CHECK, method)

    async def after_step(self, scenario: Scenario, trace: Trace, when: str) -> None:
        """Look at the object at once, when a create or an update has ended."""
        if not (self._has_object and self._cls.implements("read")):
            return
        row = await scenario.subject_row()
        with contextlib.suppress(ResourceError):  # the next plan reports that
            live = await self._query(scenario, row, "read")
            if self._setup.applies(Rule.READY):
                await self._expect_ready(scenario, row, [trace.last_read, live], when)
            values = await self._query(scenario, row, "get_attributes") if self._null else {}
            self._null -= {name for name, value in values.items() if value is not None}
            declared = self._cls.attributes.items()
            if self._cls.implements("get_attributes") or not isinstance(live, Mapping):
                self._absent -= values.keys()
            else:
                self._absent -= {name for name, each in declared if (each.key or name) in live}

    async def _expect_ready(
        self, scenario: Scenario, row: Row, seen: list[Json], when: str
    ) -> None:
        """A state that reads as work in progress is a fault only if it then changes by itself."""
        states = {key: value for live in seen[::-1] for key, value in _under_way(live)}
        for _ in range(_READS_WHILE_WAITING if states else 0):
            await anyio.sleep(self._setup.wait_seconds / _READS_WHILE_WAITING)
            later = dict(_under_way(await self._query(scenario, row, "read")))
            for key in states.keys() - later.keys():
                what = f"it ended while the object's {key} was still {states[key]!r}"
                raise Violation(Rule.READY, what, f"{when}: {self._name}.check_complete")

    async def check(
        self, sample: Properties, then: Sequence[Properties], fail: Callable[[str], object] | None
    ) -> None:
        if not self._has_object:
            return
        setup = self._setup
        if setup.applies(Rule.ATTRIBUTES) and self._cls.implements("read"):
            if absent := sorted(self._absent & self._null):
                what = f"nothing gives a value for {', '.join(absent)}"
                raise Violation(Rule.ATTRIBUTES, what, f"{self._name}.get_attributes")
            if self._null:
                names = ", ".join(sorted(self._null))
                self._unchecked[Rule.ATTRIBUTES] = f"every sample leaves {names} null"
        if fail and setup.applies(Rule.FAILED):
            await self._check_failure(sample, fail)
        elif self._cls.implements("check_complete") and setup.applies(Rule.FAILED):
            self._unchecked[Rule.FAILED] = "no `fail` was given"
        if reads_many(self._cls) and setup.applies(Rule.READ_MANY):
            await self._check_read_many(sample, then)

    async def check_scope(self, scenario: Scenario) -> None:
        if not (self._has_object and self._harness.interceptor.uses_service):
            return
        scope = (await scenario.subject_row()).scope
        if self._setup.applies(Rule.SCOPE) and scope in ("", "None", "True", "False"):
            what = "with other credentials, a delete would take a 404 for success"
            raise Violation(Rule.SCOPE, what, f"{self._name}.get_scope")

    async def _check_failure(self, sample: Properties, fail: Callable[[str], object]) -> None:
        async def on_created(id: str) -> None:
            if inspect.isawaitable(done := fail(id)):
                await done

        async with self._setup.scenario() as scenario:
            self._harness.begin_step(scenario.stack).on_created = on_created
            try:
                await scenario.try_step(scenario.apply(sample))
                what = "the create completed, though its object had failed"
            except StackFailed as error:
                what = "it polled until its time was up" if "timed out after" in str(error) else ""
            if what:
                raise Violation(Rule.FAILED, what, f"create: {self._name}.check_complete")
            when = "the delete of a failed object"
            await scenario.run_step(Rule.FAILED, when, scenario.remove())
            await scenario.expect_gone(when, Rule.FAILED)

    async def _check_read_many(self, sample: Properties, then: Sequence[Properties]) -> None:
        internals, where = self._harness.internals, f"{self._name}.read_many"
        async with self._setup.scenario() as scenario:
            await scenario.run_step(Rule.LIFE_CYCLE, "create", scenario.apply(sample))
            rows = [await scenario.subject_row(), *await self._add_second(scenario, sample, then)]
            try:
                before = [await self._query(scenario, row, "read") for row in rows]
                together = await internals.read_many(scenario.stack, rows)
                after = [await self._query(scenario, row, "read") for row in rows]
                await self._setup.tracker.destroy(TrackedObject(scenario.stack, rows[0]))
                left = await internals.read_many(scenario.stack, rows)
            except Exception as error:
                raise Violation(Rule.READ_MANY, error_text(error), where) from None
        for row, first, second in zip(rows, before, after, strict=True):
            if row.physical_id not in together:
                raise Violation(Rule.READ_MANY, "it left out an object that exists", where)
            if differing := _differing(first, together[row.physical_id], second):
                raise Violation(Rule.READ_MANY, f"it and `read` differ in {differing}", where)
        if rows[0].physical_id in left:
            raise Violation(Rule.READ_MANY, "it gave an object that is gone", where)

    async def _add_second(
        self, scenario: Scenario, sample: Properties, then: Sequence[Properties]
    ) -> list[Row]:
        """Make another object beside the subject, if the last sample can exist beside the first."""
        other = {**self._setup.definition, "properties": [sample, *then][-1]}
        template = scenario.template(sample, {_SECOND: other})
        self._harness.begin_step(scenario.stack)
        try:
            await scenario.try_step(lambda it: it.apply(scenario.stack, template, no_destroy=True))
        except StokerError:
            self._unchecked[Rule.READ_MANY] = "its first and last sample cannot exist together"
            return []
        state = await self._harness.internals.state(scenario.stack)
        return [*filter(None, [state.current(state.stack.id, _SECOND)])]

    async def check_outages(self, scenario: Scenario) -> None:
        """Have the service go down at each request of `read` and `find_created` in turn."""
        if not (self._has_object and self._setup.applies(Rule.OUTAGE)):
            return
        row, harness = await scenario.subject_row(), self._harness
        for method in filter(self._cls.implements, ("read", "observe", "find_created")):
            asked = row.copy(physical_id="") if method == "find_created" else row
            trace = harness.begin_step(scenario.stack, is_outage=True)
            if await self._is_absent(scenario, asked, method) is not False:
                continue
            points = [each for each in trace.points if each.kind not in STOPS and each.number == 1]
            if not points:
                self._unchecked[Rule.OUTAGE] = "it made no call that the kit can fail"
            for point in points[-_OUTAGES:]:
                trace = harness.begin_step(scenario.stack, point, is_outage=True)
                if await self._is_absent(scenario, asked, method):
                    what = "it said that an object is not there, though that exists"
                    raise Violation(Rule.OUTAGE, what, trace.injected)
        harness.begin_step(scenario.stack)
        if await self._is_absent(scenario, row, "observe") is None:
            await anyio.sleep(self._setup.wait_seconds)  # a client may remember a failure

    async def _is_absent(self, scenario: Scenario, row: Row, method: str) -> bool | None:
        """Call a method once, and return whether it finds no object. None stands for an error."""
        action = Action.CREATE if method == "find_created" else Action.CHECK
        try:
            with anyio.fail_after(self._setup.wait_seconds):
                answer = await self._harness.internals.call_once(
                    scenario.stack, row, action, method
                )
        except Exception as error:
            return True if isinstance(error, NotFound) else None
        return method == "find_created" and not answer


def _under_way(live: Json, depth: int = 2) -> Iterator[tuple[str, Json]]:
    """Yield the fields of an object which say that its service is at work on it."""
    for key, value in live.items() if isinstance(live, Mapping) and depth else ():
        is_state = isinstance(value, str) and _STATE_KEY.search(str(key))
        if (is_state and _UNDER_WAY.fullmatch(value)) or (key == "ready" and value is False):
            yield str(key), value
        yield from _under_way(value, depth - 1)


def _differing(before: Json, together: Json, after: Json) -> str:
    """Name the fields that differ, apart from those that differ between two single reads too."""
    if not all(isinstance(each, Mapping) for each in (before, together, after)):
        return "" if same(before, together) or not same(before, after) else "their answers"
    steady = (key for key in {**before, **together} if same(before.get(key), after.get(key)))
    return ", ".join(key for key in steady if not same(before.get(key), together.get(key)))
