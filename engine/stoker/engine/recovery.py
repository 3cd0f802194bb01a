"""The body of `recover`, which goes on with an interrupted request or repeats a failed one."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stoker.converge.control import requests
from stoker.converge.control.requests import VERBS, GoalVerb, Verb, verb_of
from stoker.converge.plan import Edits, Op, Plan, Step
from stoker.converge.planner.build import build_plan
from stoker.converge.planner.cache import PlanCache
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.guard import NO_DESTRUCTION, Allowance
from stoker.engine import planning, submit
from stoker.engine.arguments import check_options
from stoker.engine.namespace import Namespace
from stoker.engine.run import Run, post
from stoker.errors import Conflict, StalePlan
from stoker.ledger.records import ActionState, Phase, Request, Row, Stack
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json

Agree = Callable[[Plan], bool]

_NOTHING_AGREED = Allowance.of(Plan(stack="", namespace="", action=""))


async def recover(
    space: Namespace,
    name: str,
    found: Mapping[str, str],
    absent: Sequence[str],
    agree: Agree | None,
) -> Run:
    check_options({"found": found, "absent": absent})
    stack = await space.find(name)
    if found or absent:
        await post(space, stack, requests.Settle(found=dict(found), absent=list(absent)))
    while True:
        taken_over = await submit.take_over(space, stack, is_asked=True)
        if run := await submit.last_run(space, taken_over):
            return run
        with contextlib.suppress(StalePlan):  # another request has come first
            return await _retry(space, await space.state_of(stack.id), agree)


async def _retry(space: Namespace, state: StackState, agree: Agree | None) -> Run:
    stack = state.stack
    history = [each for each in await space.store.requests(stack.id) if each.phase != Phase.REFUSED]
    has_failed = stack.action_state == ActionState.FAILED
    goal = _last_goal(stack, history)
    is_unfinished = goal and goal.phase != Phase.SUCCEEDED and goal.status != "ROLLBACK_COMPLETE"
    if has_failed and stack.action in (Action.DELETE, Action.SUSPEND, Action.RESUME):
        return await _repeat(space, stack, history)
    if goal and is_unfinished and goal.verb != requests.Delete.name and not stack.deleted:
        return await _retry_goal(space, state, goal, history, agree)
    if has_failed and stack.action == Action.CHECK and stack.reached:
        return await _repeat(space, stack, history)
    if stack.goal and (has_failed or not stack.reached):  # as after a `forget`
        return await _retry_goal(space, state, None, history, agree)
    raise Conflict(f'the stack "{stack.name}" is {stack.status}; there is nothing to recover')


async def _repeat(space: Namespace, stack: Stack, history: Sequence[Request]) -> Run:
    """Ask again for the stack's last action, which needs no plan."""
    name = stack.action.lower()
    last = next((each for each in reversed(history) if each.verb == name), None)
    verb = verb_of(last) if last else VERBS[name]()
    if isinstance(verb, GoalVerb):
        verb = replace(verb, cursor=None, if_revision=None)
    return await post(space, stack, verb)


def _last_goal(stack: Stack, history: Sequence[Request]) -> Request | None:
    """Return the request that gave the stack its goal, by asking for it or by rolling back."""
    for request in reversed(history):
        if issubclass(VERBS.get(request.verb, Verb), GoalVerb):
            verb = verb_of(request)
            only_stops = isinstance(verb, requests.Cancel) and not verb.rollback
            if not only_stops and (request.revision == stack.goal or _was_rolling_back(request)):
                return request
    return None


def _was_rolling_back(request: Request) -> bool:
    return request.status.startswith(Action.ROLLBACK)


async def _retry_goal(
    space: Namespace,
    state: StackState,
    failed: Request | None,
    history: Sequence[Request],
    agree: Agree | None,
) -> Run:
    """Plan the stack's goal again, and ask for it on the terms of the request that failed."""
    stack = state.stack
    await planning.check_takes_update(space, stack)
    verb, action = _verb_again(state, failed)
    if not stack.goal:  # it rolls a create back
        return await post(space, stack, replace(verb, cursor=stack.last_event))
    marked = _marked_since(state, failed, history)
    _, revision = await space.revision(stack, stack.goal)
    goal = Goal(revision, space.config)
    plan = await build_plan(space.store, state, goal, verb.edits, action)
    plan = replace(plan, edits=plan.edits._replace(adopt=None))  # the data holds secrets
    agreed = _Agreed(state, verb, failed.id if failed else "", marked)
    allowed = _allowance(plan, verb.allowed, agreed, agree)
    verb = replace(verb, allowed=allowed, cursor=plan.cursor)
    run = await post(space, stack, verb, stack.goal, PlanCache(goal))
    run.plan = plan
    return run


def _verb_again(state: StackState, failed: Request | None) -> tuple[GoalVerb, Action]:
    """Return what is left of a request, and the action that carries it out."""
    stack = state.stack
    if failed is None:
        verb = requests.Apply(
            allowed=_NOTHING_AGREED, rollback=stack.rollback, timeout=stack.timeout
        )
        return verb, Action.UPDATE
    last = verb_of(failed)
    assert isinstance(last, GoalVerb)
    last = replace(last, if_revision=None)
    if isinstance(last, requests.Rollback):
        return last, Action.ROLLBACK
    if _was_rolling_back(failed):
        rest = requests.Rollback(
            undoing=True, edits=Edits(undo=True), allowed=last.allowed, timeout=last.timeout
        )
        return rest, Action.ROLLBACK
    is_adoption, edits = failed.status.startswith(Action.ADOPT), last.edits
    if failed.prepared:  # its moves, marks and adopted rows are in the ledger
        left = {path: each for path, each in edits.imports.items() if not _owns(state, path)}
        adopt: Json = {} if is_adoption else None
        edits = edits._replace(moves={}, imports=left, replace=(), retain=(), adopt=adopt)
        due = {p: each for p, each in edits.restore.items() if not _has_restored(state, p, failed)}
        edits = edits._replace(restore=due)
    return replace(last, edits=edits), Action.ADOPT if is_adoption else Action.UPDATE


def _owns(state: StackState, path: str) -> bool:
    return any(not (row.retired or row.has_no_object or row.external) for row in state.at(path))


def _has_restored(state: StackState, path: str, request: Request) -> bool:
    """Whether a request has put a copy back. Doing that again would erase what came since."""
    whole = (r for r in state.at(path) if not (r.retired or r.pending or r.vanished or r.unhealthy))
    return any(request.id in (row.run, row.restored_by) for row in whole)


def _marked_since(
    state: StackState, failed: Request | None, history: Sequence[Request]
) -> list[Row]:
    """Return the rows that were marked unhealthy after a request, whose consent is not for them."""
    later = (each for each in history if failed and each.number > failed.number)
    marks = (verb_of(each) for each in later if each.verb == requests.Mark.name)
    paths = {each.path for each in marks if isinstance(each, requests.Mark)}
    return [row for path in paths for row in state.at(path) if row.unhealthy and not row.retired]


class _Agreed:
    """Tells the steps of a retry's plan that the failed request had consent for."""

    def __init__(self, state: StackState, verb: GoalVerb, failed: str, marked: list[Row]) -> None:
        self._state, self._failed, self._marked = state, failed, {*map(state.path, marked)}
        self._paths = verb.allowed and verb.allowed.paths()
        self._is_held = verb.allowed is not None and verb.allowed.cursor is None
        self._is_undoing = isinstance(verb, requests.Rollback) and verb.undoing

    def __call__(self, step: Step) -> bool:
        if step.op is Op.REPLACE and step.path in self._marked:
            return False
        if self._paths is None or step.path in self._paths[step.harm]:
            return True
        rows = self._state.at(step.path)
        if self._is_undoing:  # as the guard of the failed rollback had it
            current = [each for each in rows if not each.retired]
            is_own = any(each.run == self._failed for each in current)
            is_spoilt = not self._is_held and any(each.failed for each in current)
            is_leaving = step.harm in ("delete", "release") or step.op is Op.RESTORE
            return is_leaving or is_own or is_spoilt
        is_own = bool(rows and self._failed) and all(each.run == self._failed for each in rows)
        return step.op is Op.DELETE and is_own  # such as the spare of a rollout


def _allowance(
    plan: Plan, earlier: Allowance | None, is_agreed: _Agreed, agree: Agree | None
) -> Allowance | None:
    """Return what a retry may destroy. Raise `Conflict` if its plan needs more than is agreed."""
    beyond = [step for step in plan.destroys if not is_agreed(step)]
    if earlier and earlier.why == NO_DESTRUCTION.why:
        submit.check_no_destruction(beyond)
        plan = replace(plan, steps=tuple(filter(is_agreed, plan.destroys)))
    elif beyond and not (agree and agree(plan)):
        raise Conflict(
            f"trying again would {submit.harms(beyond)}, which the failed run was not to do; "
            "agree to that, or apply the stack"
        )
    if earlier is None:
        return None
    wider = earlier.union(Allowance.of(plan))
    return wider if earlier.cursor is None else wider._replace(cursor=plan.cursor)
