"""Checks rules 17 to 20, which are about an object that gets out of another's way."""

from __future__ import annotations

import json

import anyio

from stoker import Op, Rejected, StackFailed
from stoker.ledger.records import Row
from stoker.plugin import Context, Peer, Refused, Resource
from stoker.plugin.struct import build
from stoker.plugin.values import same
from stoker.testing.faults import ScenarioStep, applicable_faults
from stoker.testing.harness import EngineStopped, Start
from stoker.testing.interceptor import FaultPoint, Trace
from stoker.testing.internals import error_text
from stoker.testing.rules import Rule, Violation
from stoker.testing.samples import SUBJECT
from stoker.testing.scenario import ContractSetup, Properties, Scenario

_REPLACEMENT, _ROLLBACK = "a replacement with the same keys", "the rollback of a replacement"
_RETRIES = 2


class Failure(Resource, effect_free=True):
    """A resource that always fails, so that the run is rolled back."""

    async def handle_create(self, ctx: Context) -> None:
        raise Refused("the kit fails this resource, to have the run rolled back")


async def check_making_way(
    setup: ContractSetup, cls: type[Resource], sample: Properties, faults: int | None
) -> None:
    lets_go = cls.implements("without") and setup.applies(Rule.LET_GO)
    replaces = cls.implements("holds") and setup.applies(Rule.SAME_KEYS)
    if not (lets_go or replaces):
        return
    async with setup.scenario() as scenario:
        await scenario.run_step(Rule.LIFE_CYCLE, "create", scenario.apply(sample))
        if lets_go:
            await _check_letting_go(scenario, cls, sample)
        if replaces:
            await _SameKeys(scenario, cls, sample).check(faults)
        when = "the delete after it has made way"
        await scenario.run_step(Rule.LIFE_CYCLE, when, scenario.remove())
        await scenario.expect_gone(when)


class _SameKeys:
    """Replaces the sample by an equal one, which needs every key that the first holds."""

    def __init__(self, scenario: Scenario, cls: type[Resource], sample: Properties) -> None:
        self._scenario, self._cls, self._sample = scenario, cls, sample
        self._setup, self._harness = scenario.setup, scenario.harness

    async def check(self, faults: int | None) -> None:
        setup, unchecked = self._setup, self._setup.report.unchecked
        if reason := await self._why_not():
            unchecked[Rule.SAME_KEYS] = reason
            return
        objects = await self._scenario.new_objects()
        for when, rule, handler in (
            (_REPLACEMENT, Rule.RELEASE, "handle_release"),
            (_ROLLBACK, Rule.RECLAIM, "handle_reclaim"),
        ):
            if self._cls.implements(handler) and not setup.applies(rule):
                return
            trace = await self._step(when, objects)
            points = [each for each in trace.points if each.operation.endswith(handler)]
            chosen = applicable_faults(setup, ScenarioStep("replacement", self._sample), points)
            if self._cls.implements(handler) and not points:
                unchecked[rule] = f"the engine does not call `{handler}` for the first sample"
            elif faults is not None and chosen[faults:]:
                unchecked[rule] = f"only {faults} of the faults in `{handler}`"
            for fault in chosen[:faults]:
                await self._step(when, objects, fault)

    async def _why_not(self) -> str:
        scenario = self._scenario
        if not (await scenario.subject_row()).holds:
            return "the first sample holds no key"
        try:
            await scenario.plan(self._sample, replace=[SUBJECT])
        except Rejected as error:
            return f"the plan refuses that replacement: {error}"
        return ""

    def _start(self, when: str) -> Start:
        scenario, rollback = self._scenario, when == _ROLLBACK
        failure = {"type": self._harness.catalog.name_of(Failure), "depends_on": SUBJECT}
        template = scenario.template(self._sample, {"kit_failure": failure} if rollback else {})
        return lambda it: it.apply(scenario.stack, template, replace=[SUBJECT], rollback=rollback)

    async def _step(self, when: str, objects: int, fault: FaultPoint | None = None) -> Trace:
        scenario, harness = self._scenario, self._harness
        before = await scenario.subject_row()
        seen = await scenario.observe(before)
        trace = harness.begin_step(scenario.stack, fault)
        error = await self._try(when, self._start(when))
        for _ in range(_RETRIES if fault else 0):
            if error:
                await anyio.sleep(
                    0 if isinstance(error, EngineStopped) else scenario.setup.wait_seconds
                )
                error = await self._try(when, lambda it: it.recover(scenario.stack))
        rule = _rule_at_stake(trace)
        if error:
            raise harness.violation_of(rule, error_text(error), when)
        if trace.injected:
            self._setup.report.faults.append(f"{when}: {trace.injected}")
        after = await scenario.subject_row()
        if after.token == before.token and (what := _changed(seen, await scenario.observe(after))):
            raise Violation(rule, what, f"{when}: {self._cls.__name__}.handle_reclaim")
        await scenario.expect_cleared(when, rule, objects)
        await scenario.expect_settled(rule, when)
        return trace

    async def _try(self, when: str, start: Start) -> Exception | None:
        """Run a step, and return the error that kept it from ending as it should."""
        try:
            await self._scenario.try_step(start)
        except StackFailed as error:
            is_expected = error.status == "ROLLBACK_COMPLETE" and len(error.failures) == 1
            return None if is_expected and error.failures[0].path != SUBJECT else error
        except Exception as error:
            return error
        return None


def _rule_at_stake(trace: Trace) -> Rule:
    for rule, handler in ((Rule.RECLAIM, "handle_reclaim"), (Rule.RELEASE, "handle_release")):
        if any(each.operation.endswith(handler) for each in trace.points):
            return rule
    return Rule.SAME_KEYS


def _changed(before: Properties, after: Properties) -> str:
    """Say which observed properties are not as they were, or return empty text."""
    names = [name for name in {**before, **after} if not same(before.get(name), after.get(name))]
    return f"the object's {', '.join(names)} did not come back as it was" if names else ""


async def _check_letting_go(scenario: Scenario, cls: type[Resource], sample: Properties) -> None:
    harness, has_let_go = scenario.harness, False
    for about, other in await _others(scenario, cls):
        when, before = f"letting go for {about}", await scenario.subject_row()
        seen = await scenario.observe(before)
        harness.begin_step(scenario.stack)
        try:
            if not await harness.internals.let_go(scenario.stack, before.id, other):
                continue
        except Exception as error:
            raise Violation(Rule.LET_GO, error_text(error), f"{when}: {cls.__name__}") from None
        has_let_go, where = True, f"{when}: {cls.__name__}.handle_update"
        row = await scenario.subject_row()
        if what := _unreached(before, row, await scenario.observe(row)):
            raise Violation(Rule.LET_GO, what, where)
        await scenario.expect_observed(Rule.LET_GO, before, when)
        when = f"the update back after {when}"
        try:
            steps = [each for each in (await scenario.plan(sample)).steps if each.path == SUBJECT]
        except Rejected as error:
            raise Violation(Rule.LET_GO, f"the plan is refused: {error}", when) from None
        for step in steps:
            if step.op is not Op.UPDATE or step.erases:
                raise Violation(Rule.LET_GO, f"the plan would {step.harm} it: {step.reason}", when)
        await scenario.run_step(Rule.LET_GO, when, scenario.apply(sample))
        await scenario.expect_settled(Rule.LET_GO, when)
        if what := _changed(seen, await scenario.observe(await scenario.subject_row())):
            raise Violation(Rule.LET_GO, what, when)
    if not has_let_go:
        reason = "`without` gives no change for the first sample"
        scenario.setup.report.unchecked[Rule.LET_GO] = reason


def _unreached(before: Row, row: Row, seen: Properties) -> str:
    changed = (
        n for n, value in row.properties.items() if not same(before.properties.get(n), value)
    )
    wrong = [
        name for name in changed if name in seen and not same(seen[name], row.properties[name])
    ]
    return f"the change of {', '.join(wrong)} did not reach the object" if wrong else ""


async def _others(scenario: Scenario, cls: type[Resource]) -> list[tuple[str, Peer]]:
    """Describe and return the objects for which the engine may ask the subject to let go."""
    harness, subject = scenario.harness, await scenario.subject_row()
    successor = Peer("", build(cls, subject.properties), {}, {})
    found = [("a successor", successor)] if subject.holds else []
    written = json.dumps(subject.properties)
    for stack in dict.fromkeys([scenario.stack, *scenario.tracker.stacks()]):
        for row in await harness.rows(stack):
            is_named = any(
                json.dumps(each) in written for each in {row.physical_id, row.reference} - {""}
            )
            if is_named and not row.nested and row.id != subject.id:
                resource = build(harness.class_of(row), row.properties)
                peer = Peer(row.physical_id, resource, row.data, row.attributes)
                found.append((f"the {type(resource).__name__} that it names", peer))
    return found
