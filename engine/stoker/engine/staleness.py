"""Tells whether a plan still holds, and says what differs if it does not.

A plan relies on whatever made its steps come out as they did. So after any event on its stack, it
is made again, and it is stale only if the two differ.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Sequence

from stoker.advice import few
from stoker.catalog.catalog import Catalog
from stoker.converge.plan import Difference, Edits, Op, Plan, Step
from stoker.converge.planner.build import build_delete_plan, build_plan
from stoker.converge.planner.cache import PlanCache
from stoker.converge.planner.policies import policies_of
from stoker.converge.walk.goal import Goal
from stoker.engine.namespace import Namespace
from stoker.errors import Missing, Rejected, StalePlan
from stoker.ledger.records import ActionState, Stack, new_id
from stoker.plugin import Action, Json
from stoker.plugin.values import same

_LONGEST_VALUE = 60
_NOT_HERE = (
    "the plan was made on another state, or has expired; check which state this is, or plan again"
)


async def has_stack_changed(space: Namespace, plan: Plan) -> bool:
    """Whether a plan's stack has had an event since. Raises if the plan cannot hold any longer."""
    stack = await space.look_up(plan.stack)
    if (stack.id if stack else "") != plan.stack_id:
        if not (PlanCache.of(plan) or await _is_from_here(space, plan)):
            raise Missing(_NOT_HERE)
        fate = "made" if stack else "deleted"
        raise StalePlan(f'the stack "{plan.stack}" has been {fate} since the plan; plan again')
    if stack is None or stack.last_event == plan.cursor:
        return False
    if stack.action_state == ActionState.IN_PROGRESS and stack.action != Action.CHECK:
        raise StalePlan(f"{_changed(plan)}, and is {stack.status}; plan again")
    return True


async def _is_from_here(space: Namespace, plan: Plan) -> bool:
    if plan.stack_id:
        return await space.look_up(plan.stack_id) is not None
    return await space.store.draft(space.name, plan.revision) is not None


async def confirm(
    space: Namespace, plan: Plan, edits: Edits, exact: bool, has_changed: bool
) -> Plan:
    """Return a plan or, if anything may differ, the same one made again, with its cache.

    With `exact`, the two must have the same steps.
    """
    cache, is_delete = PlanCache.of(plan), plan.action == Action.DELETE
    if is_delete and not (has_changed or policies_of(space.config.catalog)):
        return plan
    is_in_doubt = has_changed or (exact and cache and cache.has_read_other_stack)
    if cache and cache.fits(space.config) and not is_in_doubt:
        return plan
    # The world, the plugins or the limits may have changed, even if the ledger has not.
    stack = Stack(id=plan.stack_id or new_id(), namespace=plan.namespace, name=plan.stack)
    goal, state = None if is_delete else await _goal(space, plan, cache), await space.load(stack)
    try:
        if goal is None:
            again = await build_delete_plan(state, space.config)
        else:
            if has_changed and plan.action == Action.UPDATE:
                goal.last = await space.last_revision(state.stack)
            again = await build_plan(space.store, state, goal, edits, Action(plan.action))
    except Rejected as error:
        if not (has_changed and exact):
            raise
        raise StalePlan(f"{_changed(plan)}, which is now refused:\n{error}") from None
    if exact and (found := list(_differences(space.config.catalog, plan, again))):
        why = _changed(plan) if has_changed else "the same goal now needs other steps"
        raise StalePlan(f"{why}; plan again. What differs:\n" + few(found, "\n"))
    return again


async def _goal(space: Namespace, plan: Plan, cache: PlanCache | None) -> Goal:
    revision = cache.goal.revision if cache else await space.store.draft(space.name, plan.revision)
    if revision is None:
        raise Missing(_NOT_HERE)
    return Goal(revision, space.config)


def _changed(plan: Plan) -> str:
    return f'the stack "{plan.stack}" has changed since the plan'


def _differences(catalog: Catalog, then: Plan, now: Plan) -> Iterator[str]:
    """Yield a line for each way in which two plans for one goal differ."""
    old, new, is_same = _by_path(catalog, then), _by_path(catalog, now), True
    for path in {**old, **new}:
        for line in _step_differences(old.get(path, []), new.get(path, [])):
            is_same = False
            yield f"{path}: {line}"
    # A live attribute may change at any time, so outputs count only after another's goal.
    if then.base_revision != now.base_revision:
        yield from (f"the output {line}" for line in _value_differences(then.outputs, now.outputs))
    if is_same and then.basis not in ("", now.basis):
        yield "a secret that it reads or sets has changed, or an object has been made again"


def _by_path(catalog: Catalog, plan: Plan) -> dict[str, list[Step]]:
    """Group the steps, without those that only pass on what the others show."""

    @functools.cache
    def reads_stack(name: str) -> bool:
        return catalog.is_claimed(name) and catalog.find(name).cls.traits.reads_stack

    steps: dict[str, list[Step]] = {}
    for step in plan.steps:
        if is_reader := step.after and "outputs" in step.after and reads_stack(step.resolved_type):
            own = tuple(each for each in step.differences if each.name != "outputs")
            step = step._replace(differences=own, before=None)
        only_passes_on = (is_reader or step.nested) and not (step.differences or step.open)
        if not (only_passes_on and step.op is Op.UPDATE):
            steps.setdefault(step.path, []).append(step)
    return {path: sorted(own, key=lambda s: (s.op, s.id)) for path, own in steps.items()}


def _step_differences(then: Sequence[Step], now: Sequence[Step]) -> Iterator[str]:
    if (was := _action(then)) != (would := _action(now)):
        reasons = [each.reason for each in now if each.reason]
        yield f"the plan was to {was}, and would now {would}" + "".join(f" ({e})" for e in reasons)
    for old, new in zip(then, now, strict=False):
        if old.id and old.id != new.id:
            yield f"its object was {old.id}, and is now {new.id or 'gone'}"
        yield from _value_differences(old.differences, new.differences)
        listed = {each.name for each in (*old.differences, *new.differences)}
        for name, value in (old.before or {}).items():
            if new.before and name not in listed and not same(value, found := new.before.get(name)):
                yield f"{name} was {_short(value)}, and is now {_short(found)}"


def _action(steps: Sequence[Step]) -> str:
    def words(step: Step) -> Iterator[str]:
        yield "move it" if step.op is Op.KEEP and step.moved_from else f"{step.op} it"
        if step.harm in ("erase", "release"):
            yield f"{step.harm} it"
        if step.nothing_lost:
            yield "lose nothing"

    return " and ".join(word for step in steps for word in words(step)) or "leave it alone"


def _value_differences(then: Sequence[Difference], now: Sequence[Difference]) -> Iterator[str]:
    old, new = ({each.name: [each.old, each.new] for each in some} for some in (then, now))
    for name in {**old, **new}:
        if not same(old.get(name), new.get(name)):
            yield f"{name} was to {_change(old.get(name))}, and would now {_change(new.get(name))}"


def _change(values: Sequence[Json] | None) -> str:
    if values is None:
        return "stay as it is"
    return f"go from {_short(values[0])} to {_short(values[1])}"


def _short(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
