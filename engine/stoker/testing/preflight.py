"""Checks rules 21 to 23, which are about `preflight`."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence

from stoker import Op, Rejected, Step
from stoker.plugin import Action, Attribute, Context, Json, Resource, Verdict, is_known, prop
from stoker.plugin.struct import schema_of
from stoker.plugin.values import same
from stoker.testing.interceptor import Preflight, Trace
from stoker.testing.internals import error_text, takes_proposal
from stoker.testing.rules import Rule, Violation
from stoker.testing.samples import SUBJECT, get_attr
from stoker.testing.scenario import ContractSetup, Properties, Scenario

_LATER = "kit_later"


class Later(Resource, effect_free=True):
    """Passes a value on, which no plan can know before this has been created."""

    value: Json = prop("The value.")

    attributes = {"value": Attribute("The same value.")}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {"value": self.value}


class PreflightChecks:
    """The checks of one type's `preflight`. Those of its verdicts apply only to the full form."""

    def __init__(self, setup: ContractSetup, cls: type[Resource]) -> None:
        self._setup, self._harness, self._cls = setup, setup.harness, cls
        self._where = f"{cls.__name__}.preflight"

    def _applies(self, rule: Rule) -> bool:
        return takes_proposal(self._cls) and self._setup.applies(rule)

    def _calls(self, trace: Trace) -> list[Preflight]:
        return [each for each in trace.preflights if issubclass(self._cls, each.cls)]

    # Rule 21

    async def check_changes_nothing(self, sample: Properties, then: Sequence[Properties]) -> None:
        if not (self._cls.implements("preflight") and self._setup.applies(Rule.LOOKS_ONLY)):
            return
        async with self._setup.scenario() as scenario:
            await self._expect_no_change(scenario, sample, "a create")
            await scenario.run_step(Rule.LIFE_CYCLE, "create", scenario.apply(sample))
            await self._expect_no_change(scenario, sample, "a refresh")
            for goal in then:
                await self._expect_no_change(scenario, goal, "an update")
            await self._expect_no_change(scenario, None, "a delete")

    async def _expect_no_change(
        self, scenario: Scenario, properties: Properties | None, what: str
    ) -> None:
        async def world() -> tuple[object, Properties]:
            seen = (
                {} if what == "a create" else await scenario.observe(await scenario.subject_row())
            )
            return await scenario.tracker.inventory(), seen

        before, trace = await world(), self._harness.begin_step(scenario.stack)
        with contextlib.suppress(Rejected):
            await scenario.plan(properties, refresh=what == "a refresh")
        if self._calls(trace) and (after := await world()) != before:
            changed = "the inventory" if after[0] != before[0] else "the object"
            where = f"the plan of {what}: {self._where}"
            raise Violation(Rule.LOOKS_ONLY, f"{changed} has changed", where)

    # Rules 22 and 23

    async def check_unknown(
        self, scenario: Scenario, goal: Properties, names: Collection[str], when: str
    ) -> None:
        """Plan a step that has yet to be taken, with each of the named properties unknown."""
        if not self._applies(Rule.UNKNOWN):
            return
        known, calls = await self._plan(scenario, goal, {})
        if known is None or any(each.error for each in calls):
            return  # the step itself shows what is wrong
        for what, properties, value in _with_unknowns(goal, names, schema_of(self._cls).immutable):
            later = {"type": self._harness.catalog.name_of(Later), "properties": {"value": value}}
            step, calls = await self._plan(scenario, properties, {_LATER: later})
            where = f"the plan of {when}, with {what} unknown: {self._where}"
            if error := next((each.error for each in calls if each.error), None):
                raise Violation(Rule.UNKNOWN, f"it raised {error_text(error)}", where)
            is_covered = step is None or step.op is Op.REPLACE or step.harm == known.harm
            if known.harm in ("replace", "erase") and not is_covered and self._applies(Rule.AGREES):
                what = (
                    f"the run would {known.harm} the object, and the plan does not say that it may"
                )
                raise Violation(Rule.AGREES, what, where)

    async def _plan(
        self, scenario: Scenario, properties: Properties, more: Mapping[str, Json]
    ) -> tuple[Step | None, list[Preflight]]:
        """Return the subject's step, unless the plan is refused, and the calls that it made."""
        trace, step = self._harness.begin_step(scenario.stack), None
        with contextlib.suppress(Rejected):
            steps = (await scenario.plan(properties, more)).steps
            step = next((each for each in steps if each.path == SUBJECT), Step("", "", Op.KEEP))
        return step, self._calls(trace)

    def expect_agreement(self, trace: Trace, when: str) -> None:
        """Check that a step's plan and its run were told the same of each action."""
        for action in (Action.UPDATE, Action.CREATE) if self._applies(Rule.AGREES) else ():
            if calls := self._known_calls(trace, action):
                planned, done = _gist(calls[0]), _gist(calls[-1])
                if planned != done and (calls[0].verdict or Verdict()).certain:
                    what = f"the plan was told {planned}, and the run {done}"
                    raise Violation(Rule.AGREES, what, f"{when}: {self._where}")

    def expect_attributes(
        self, trace: Trace, action: Action, attributes: Mapping[str, Json], when: str
    ) -> None:
        """Check the attributes that a verdict foretold against those that the action gave."""
        for call in self._known_calls(trace, action)[:1] if self._applies(Rule.AGREES) else ():
            for name, value in (call.verdict or Verdict()).attributes.items():
                if name in attributes and not same(value, attributes[name]):
                    what = f"the attribute {name} is not what its verdict said it would be"
                    raise Violation(Rule.AGREES, what, f"{when}: {self._where}")

    def _known_calls(self, trace: Trace, action: Action) -> list[Preflight]:
        """Return the calls that were asked the same question as the first about an action."""
        asked = [(each, each.proposal) for each in self._calls(trace) if each.proposal]
        alike = [(call, one.values) for call, one in asked if one.action is action]
        return [call for call, values in alike if is_known(values) and same(values, alike[0][1])]


def _gist(call: Preflight) -> str:
    if call.error:
        return "that it would fail"
    verdict = call.verdict or Verdict()
    if verdict.replace or verdict.forcing:
        return "that it takes a new object"
    if verdict.erases:
        return "that it erases data"
    changed = (
        verdict.changed if verdict.changed is not None else call.proposal and call.proposal.changed
    )
    return f"that it changes {', '.join(sorted(changed or ())) or 'nothing'} in place"


def _with_unknowns(
    goal: Properties, names: Collection[str], fixed: Collection[str]
) -> Iterator[tuple[str, Properties, Json]]:
    """Yield what is unknown, the properties that read it from a `Later`, and its value.

    The `fixed` properties stay known, since a type may rightly refuse a possible change of one.
    """
    for name in names:
        if name not in fixed and (value := goal.get(name)) is not None:
            yield name, {**goal, name: get_attr(_LATER, "value")}, value
            inner, part = _replace_first_leaf(value)
            if part is not value and part is not None:
                yield f"a part of {name}", {**goal, name: inner}, part
    unknown = {name: get_attr(_LATER, "value", name) for name in goal if name not in fixed}
    if len(unknown) > 1:
        yield "every property", {**goal, **unknown}, goal


def _replace_first_leaf(value: Json) -> tuple[Json, Json]:
    """Return a value whose first leaf is read from a `Later`, and that leaf."""
    is_call = isinstance(value, dict) and value.keys() & {"get_resource", "get_attr"}
    if not value or is_call or not isinstance(value, dict | list):
        return get_attr(_LATER, "value"), value
    key, copy = next(iter(value)) if isinstance(value, dict) else 0, value.copy()
    copy[key], leaf = _replace_first_leaf(value[key])
    return copy, leaf
