"""The bodies of the verbs that ask something of a stack. `stacks.py` documents them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import cast

from stoker.advice import few
from stoker.converge.control import requests
from stoker.converge.control.attempts import is_exhausted
from stoker.converge.control.owner import Submission
from stoker.converge.control.requests import VERBS, GoalVerb, RunVerb, Verb
from stoker.converge.plan import Plan, Step
from stoker.converge.planner.cache import PlanCache
from stoker.converge.planner.policies import policies_of
from stoker.converge.walk.guard import NO_DESTRUCTION, Allowance
from stoker.engine import planning, showing, staleness
from stoker.engine.arguments import check_name, check_options
from stoker.engine.namespace import Namespace
from stoker.engine.options import ApplyOptions, PlanOptions, StartOptions
from stoker.engine.run import Run, post
from stoker.engine.validation import Document
from stoker.engine.views import ResourceInfo
from stoker.errors import Conflict, Rejected, StalePlan
from stoker.ledger.records import ActionState, Phase, Request, Stack, new_id
from stoker.plugin import Action, Json
from stoker.template import Source

_TRIES = 3
_VERB_OF_PLAN: Mapping[str, type[GoalVerb]] = {
    Action.CREATE: requests.Apply,
    Action.ADOPT: requests.Apply,
    Action.UPDATE: requests.Apply,
    Action.ROLLBACK: requests.Rollback,
    Action.DELETE: requests.Delete,
}


async def start(space: Namespace, plan: Plan, exact: bool, options: StartOptions) -> Run:
    if not isinstance(plan, Plan):
        raise TypeError("start takes a Plan; Plan.from_json reads a saved one")
    check_options(options, StartOptions)
    check_name(plan.revision, "a revision")
    check_options({"commit": plan.commit})
    if plan.namespace != space.name or plan.action not in _VERB_OF_PLAN:
        raise Rejected("the plan was not made here, but in another namespace")
    tries = 0
    while True:
        verb, cache = await _prepare(space, plan, exact, options)
        try:
            return await _post_plan(space, plan, verb, cache)
        except StalePlan:
            # An event since the plan was confirmed, such as a check's, may be just as harmless.
            stack, tries = await space.look_up(plan.stack), tries + 1
            has_moved_on = stack and stack.last_event != verb.cursor
            if not (exact and has_moved_on) or options.get("if_unchanged") or tries == _TRIES:
                raise


async def _prepare(
    space: Namespace, plan: Plan, exact: bool, options: StartOptions
) -> tuple[GoalVerb, PlanCache | None]:
    """Check that a plan holds, and return its request with what its run may reuse."""
    # A policy must see what is really to be done, and the run may then destroy nothing else.
    has_policies = plan.action != Action.DELETE and bool(policies_of(space.config.catalog))
    has_changed = exact and await staleness.has_stack_changed(space, plan)
    if has_policies and not exact and plan.stack_id:
        has_changed = (await space.find(plan.stack_id)).last_event != plan.cursor
    if PlanCache.of(plan) is None:  # it may have come through JSON, and name any stack at all
        if plan.stack_id:
            await space.find(plan.stack_id)
        else:
            space.new_state(plan.stack)
    if options.get("no_destroy"):
        check_no_destruction(plan.destroys)
    edits = await planning.edits_of(space, plan)
    now = await staleness.confirm(space, plan, edits, exact, has_changed)
    if options.get("no_destroy"):
        allowed = NO_DESTRUCTION
    elif exact or options.get("only_listed"):
        allowed = Allowance.of(plan)
    elif has_policies:
        allowed = Allowance.of(now)
    else:  # it holds only while the plan is up to date
        allowed = Allowance.of(plan)._replace(cursor=plan.cursor)
    cache = PlanCache.of(now)
    if cache and exact:
        cache.drop_readings()
    verb = _VERB_OF_PLAN[plan.action](
        edits=edits,
        allowed=allowed,
        outputs=(cache.other_outputs or None) if cache else None,
        cursor=plan.cursor if options.get("if_unchanged") else now.cursor if exact else None,
        if_revision=options.get("if_revision"),
        rollback=bool(options.get("rollback")),
        timeout=options.get("timeout"),
        tags=options.get("tags"),
    )
    return verb, cache if now is plan or not cache else PlanCache(cache.goal)


async def apply(
    space: Namespace, name: str, template: Source | Document | None, options: ApplyOptions
) -> Run:
    starting: Json = {k: v for k, v in options.items() if k in StartOptions.__annotations__}
    asked = cast(PlanOptions, {k: v for k, v in options.items() if k not in starting})
    while True:
        plan = await planning.plan(space, name, template, asked)
        if not options.get("existing") or options.get("if_revision") is not None:
            return await start(space, plan, False, starting)
        # What it keeps must be what the stack has, or another's change would be undone.
        with contextlib.suppress(StalePlan):
            starting["if_revision"] = plan.base_revision or None
            return await start(space, plan, False, starting)


async def delete(space: Namespace, name: str, verb: requests.Delete) -> Run:
    if policies_of(space.config.catalog):
        await planning.plan_delete(space, name)
    return await post_verb(space, name, verb)


async def post_verb(space: Namespace, name: str, verb: Verb) -> Run:
    """Post a request that needs no plan."""
    check_options(vars(verb))
    return await post(space, await space.find(name), verb)


async def forget(space: Namespace, name: str, verb: requests.Forget) -> tuple[ResourceInfo, ...]:
    check_options(vars(verb))
    state = await space.state_of(name)
    forgotten = tuple(showing.resource_infos(state, verb.rows(state)))
    await post(space, state.stack, verb)
    return forgotten


async def attend(space: Namespace, name: str) -> Run | None:
    taken_over = await take_over(space, await space.find(name))
    if not taken_over:
        return None
    return await last_run(space, taken_over) or Run(space, taken_over[-1])


async def take_over(space: Namespace, stack: Stack, *, is_asked: bool = False) -> list[Request]:
    """Attend to the requests that are open on a stack, and return them.

    If a person has asked, that includes a run that was stopped, and its attempts are not counted.
    """
    dispatcher, store = space.dispatcher, space.store
    unfinished = await store.requests(stack.id, only_open=True)
    if not is_asked:
        unfinished = [each for each in unfinished if not each.stopped]
    elif stopped := [each.id for each in unfinished if each.stopped]:
        await store.set_stopped(stopped, False)
    if not unfinished:
        return []
    await dispatcher.readers.start_sinks(space.config)
    lasts = [await is_exhausted(store, each, stack.last_event, more=1) for each in unfinished]
    for request in unfinished if space.config.works else ():
        space.on_request(request.id)
        submission = Submission(
            space.config._replace(actor=request.actor),
            is_resumed=not is_asked,
            is_last_attempt=not is_asked and any(lasts),
        )
        dispatcher.attend(request, submission)
    await dispatcher.wake(stack.id)
    return unfinished


async def last_run(space: Namespace, taken_over: Sequence[Request]) -> Run | None:
    """Return the run that will end last among some open requests, or None if none starts a run.

    Only the stack's owner knows whether a queued request is refused, so this waits for its answer.
    """
    for request in sorted(taken_over, key=lambda each: (_starts_run(each), each.number))[::-1]:
        run = Run(space, request)
        is_ours_to_take_up = request.phase == Phase.QUEUED and not space.config.works
        if is_ours_to_take_up:
            space.dispatcher.attend(request, Submission(space.config))
        try:
            request = await run._taken_up()
        finally:
            if is_ours_to_take_up:
                space.dispatcher.dismiss(request)
        if request.open or (_starts_run(request) and request.phase != Phase.REFUSED):
            return run
    return None


def _starts_run(request: Request) -> bool:
    return issubclass(VERBS.get(request.verb, Verb), RunVerb)


def check_no_destruction(steps: Sequence[Step]) -> None:
    if certain := [step for step in steps if step.certain]:
        raise Conflict(f"--no-destroy forbids this plan, which would {harms(certain)}")


def harms(steps: Sequence[Step]) -> str:
    return few([f"{step.harm} {step.path}" for step in steps])


# Posting


def new_stack(space: Namespace, stack_id: str, name: str) -> Stack:
    now = space.config.clock()
    return Stack(
        id=stack_id,
        namespace=space.name,
        name=name,
        action=Action.CREATE,
        action_state=ActionState.IN_PROGRESS,
        created=now,
        updated=now,
    )


async def _post_plan(space: Namespace, plan: Plan, verb: GoalVerb, cache: PlanCache | None) -> Run:
    stack, is_new = new_stack(space, plan.stack_id or new_id(), plan.stack), not plan.stack_id
    if is_new and verb.if_revision:
        # This is not left to the owner, whose refusal would leave the new stack's record behind.
        if (made_since := await space.look_up(plan.stack)) is None:
            raise StalePlan(f'there is no stack "{plan.stack}" to have that revision')
        stack, is_new = made_since, False
    run = await post(space, stack, verb, plan.revision, cache, is_new=is_new, commit=plan.commit)
    run.plan = plan
    return run
