"""Checks rules 5 to 7 by repeating one scenario, each time with a different fault in each step."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import anyio

from stoker.testing.harness import EngineStopped, Start
from stoker.testing.interceptor import STOPS, FaultKind, FaultPoint
from stoker.testing.internals import error_text
from stoker.testing.rules import Rule
from stoker.testing.scenario import ContractSetup, Properties, Scenario

_RETRIES = 2
"""How often a failed run is tried again. A client may cache a failure, so once is not enough."""


class ScenarioStep(NamedTuple):
    name: str
    properties: Properties | None
    """The properties to apply, or None for the delete."""

    def start(self, scenario: Scenario) -> Start:
        return scenario.remove() if self.properties is None else scenario.apply(self.properties)


class _Outcome(NamedTuple):
    """What a step gives with no fault, and so must give with one."""

    new_objects: int
    attributes: set[str]
    """The names of those that have a value."""


async def _outcome(scenario: Scenario, step: ScenarioStep) -> _Outcome:
    values = {} if step.properties is None else (await scenario.subject_row()).attributes
    named = {name for name, value in values.items() if value is not None}
    return _Outcome(await scenario.new_objects(), named)


async def check_faults(
    setup: ContractSetup, steps: Sequence[ScenarioStep], most: int | None
) -> None:
    points: list[list[FaultPoint]] = []
    outcomes: list[_Outcome] = []
    async with setup.scenario() as scenario:
        for step in steps:
            rule = Rule.UPDATE if step.name in ("update", "replacement") else Rule.LIFE_CYCLE
            trace = await scenario.run_step(rule, step.name, step.start(scenario))
            points.append(applicable_faults(setup, step, trace.points))
            outcomes.append(await _outcome(scenario, step))
        await scenario.expect_gone("delete")

    for step, found in zip(steps, points, strict=True):
        for point in () if most is None else found[most:]:
            setup.report.unchecked[_rule(step, point)] = f"only {most} of the faults in each step"
    if not any(each.kind not in STOPS for found in points for each in found):
        setup.report.unchecked.setdefault(Rule.REQUESTS, "it made no call that the kit can fail")

    for faults in itertools.islice(itertools.zip_longest(*points), most):
        last = max(index for index, fault in enumerate(faults) if fault)
        async with setup.scenario() as scenario:
            for index, (step, fault) in enumerate(zip(steps, faults, strict=True)):
                if fault:
                    await _run_with_fault(scenario, step, fault, outcomes[index])
                elif index < last or step.properties is None:
                    await scenario.run_step(Rule.LIFE_CYCLE, step.name, step.start(scenario))
            if not faults[-1]:  # the delete may not know of what a fault left behind
                when = (
                    f"the delete after a fault in the {steps[last].name} ({faults[last].operation})"
                )
                await scenario.expect_gone(when, _rule(steps[last], faults[last]))


def applicable_faults(
    setup: ContractSetup, step: ScenarioStep, points: Sequence[FaultPoint]
) -> list[FaultPoint]:
    return [each for each in _prioritized(step, points) if _applies(setup, step, each)]


def _rule(step: ScenarioStep, point: FaultPoint) -> Rule:
    if point.kind not in STOPS:
        return Rule.REQUESTS
    return Rule.CREATE_ONCE if _creates(step, point) else Rule.REPEATABLE


def _creates(step: ScenarioStep, point: FaultPoint) -> bool:
    return step.name == "create" or "handle_create" in point.operation


def _applies(setup: ContractSetup, step: ScenarioStep, point: FaultPoint) -> bool:
    # A type that cannot find what it made is in doubt after any fault in `handle_create`.
    is_exempt = "handle_create" in point.operation and not setup.applies(Rule.CREATE_ONCE)
    return setup.applies(_rule(step, point)) and not is_exempt


def _prioritized(step: ScenarioStep, points: Sequence[FaultPoint]) -> list[FaultPoint]:
    """Return the faults that are worth trying, with those most likely to find a bug first.

    Every fault is tried on a call that may change something. A repeated read, such as a poll, is
    tried only once. The reads of a replacement are left out, since the create and the delete have
    them.
    """
    last = {(each.kind, each.operation): each.number for each in points}

    def is_worth_trying(point: FaultPoint) -> bool:
        if point.operation.startswith("the await"):  # one await may give way many times
            return point.number in (1, last[point.kind, point.operation])
        if point.changes or step.name == "replacement":
            return point.changes
        if point.kind is FaultKind.STOP_AFTER:
            return point.number == last[point.kind, point.operation]
        return point.number == 1 and point.kind is not FaultKind.UNREACHABLE

    def rank(point: FaultPoint) -> tuple[bool, ...]:
        after_handler = point.kind is FaultKind.STOP_AFTER and " in " not in point.operation
        took_effect = point.kind in (FaultKind.STOP_AFTER, FaultKind.LOST)
        is_await = point.operation.startswith("the await")
        return not point.changes, not after_handler, is_await, not took_effect

    return sorted(filter(is_worth_trying, points), key=rank)


async def _run_with_fault(
    scenario: Scenario, step: ScenarioStep, fault: FaultPoint, expected: _Outcome
) -> None:
    harness, rule = scenario.harness, _rule(step, fault)
    trace = harness.begin_step(scenario.stack, fault)
    try:
        await scenario.try_step(step.start(scenario))
    except EngineStopped:
        try:
            await scenario.try_step(lambda engine: engine.recover(scenario.stack))
        except Exception as error:
            raise harness.violation_of(
                rule, f"on restart: {error_text(error)}", step.name
            ) from None
    except Exception as error:
        if "handle_delete" in fault.operation and "timed out after" in str(error):
            what = "the delete went on as if that had worked, and waited until its time was up"
            raise harness.violation_of(rule, what, step.name) from None
        await _try_again(scenario, step, rule)
    if trace.injected:
        scenario.setup.report.faults.append(f"{step.name}: {trace.injected}")
    if step.properties is None:
        await scenario.expect_gone(step.name, rule)
    else:
        await scenario.expect_cleared(step.name, rule, expected.new_objects)
        null = expected.attributes - (await _outcome(scenario, step)).attributes
        if null and scenario.setup.applies(Rule.ATTRIBUTES):
            what = f"{', '.join(sorted(null))} is null, which it is not without the fault"
            raise harness.violation_of(Rule.ATTRIBUTES, what, step.name)
        await scenario.expect_settled(rule, step.name)


async def _try_again(scenario: Scenario, step: ScenarioStep, rule: Rule) -> None:
    """Repeat a run that a fault has failed. That is allowed, so long as the repeat succeeds."""
    for left in reversed(range(_RETRIES)):
        try:
            await scenario.try_step(step.start(scenario))
            return
        except Exception as error:
            if not left:
                what = f"the run failed, and so did the next: {error_text(error)}"
                raise scenario.harness.violation_of(rule, what, step.name) from None
        await anyio.sleep(scenario.setup.wait_seconds)
