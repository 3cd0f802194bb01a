"""The bodies of the verbs that plan. `stacks.py` documents them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace

import anyio

from stoker.converge.control.requests import being_deleted, check_deletable, check_updatable
from stoker.converge.plan import Edits, Plan
from stoker.converge.planner.build import build_delete_plan, build_plan
from stoker.converge.planner.cache import PlanCache
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.review import WOULD_FAIL
from stoker.converge.walk.stack_outputs import check_unread
from stoker.engine.arguments import check_name, check_options
from stoker.engine.namespace import Namespace
from stoker.engine.omissions import omissions
from stoker.engine.options import PlanOptions, Refactors
from stoker.engine.refactors import Picker
from stoker.engine.revisions import compose
from stoker.engine.validation import Document, as_source
from stoker.errors import Conflict, Fault, InvalidInput, Missing
from stoker.ledger.records import ActionState, Revision, Stack, new_id
from stoker.plugin import Action
from stoker.plugin.values import MASK
from stoker.template import Report, Source

_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)
"""The seconds in which a run that is under way can record what it has just done."""


async def plan(
    space: Namespace,
    name: str,
    template: Source | Document | None,
    options: PlanOptions,
    save: bool = False,
) -> Plan:
    """Plan again after a refusal that may rest on rows which another run has changed since."""
    for pause in _PAUSES:
        before = await space.look_up(name)
        try:
            return await _plan(space, name, template, options, save)
        except InvalidInput as error:
            if not (before and any(WOULD_FAIL in each.message for each in error.faults)):
                raise
            await anyio.sleep(pause if before.action_state == ActionState.IN_PROGRESS else 0)
            now = await space.look_up(name)
            if now and now.last_event == before.last_event:
                raise
    return await _plan(space, name, template, options, save)


async def _plan(
    space: Namespace,
    name: str,
    template: Source | Document | None,
    options: PlanOptions,
    save: bool,
) -> Plan:
    check_options(options, PlanOptions)
    existing, cleared = options.get("existing", False), options.get("clear_parameters", ())
    refuses_omitted = options.get("refuse_omitted") and not existing
    if (dropped := options.get("clear_environments", ())) and not refuses_omitted:
        raise TypeError("clear_environments goes with refuse_omitted, and not with existing")
    stack = await space.find(name) if existing else await space.look_up(name)
    if stack:
        await check_takes_update(space, stack)
    state = await space.load(stack) if stack else space.new_state(name)
    last = await space.last_revision(state.stack) if stack else None
    if existing and last is None and template is None:
        raise Conflict(f'the stack "{name}" has no template to keep; give one')
    source = as_source(template, options.get("environments", ()), options.get("files"))
    report, parameters = Report(), options.get("parameters", {})
    goal = await compose(source, parameters, space.config, report, last, existing, cleared)
    edits = Edits(
        dict(options.get("moves", {})),
        dict(options.get("imports", {})),
        tuple(options.get("replace", ())),
        options.get("refresh", False),
        retain=tuple(options.get("retain", ())),
    )
    if secret := options.get("secret_parameters"):
        goal.revision = goal.revision._replace(secret=sorted({*goal.revision.secret, *secret}))
    unmatched: list[Fault] = []
    if "refactors" in options:
        with contextlib.suppress(Unreadable):  # the plan says why
            root = await goal.template(goal.revision.template)
            picker = Picker(space, state, root.definitions)
            edits, unmatched = await picker.add_to(edits, options["refactors"]), picker.unmatched
    for fault in unmatched:
        report.add(fault._replace(warning=True))
    action = Action.UPDATE if stack else Action.CREATE
    made = await build_plan(space.store, state, goal, edits, action, report)
    if unmatched and any(step.harm == "delete" for step in made.steps):
        raise InvalidInput(unmatched)  # a misspelt path must not turn a move into a delete
    if last and (state.stack.goal or state.stack.fallback) and refuses_omitted:
        root = await goal.template(goal.revision.template)
        if faults := list(omissions(last, goal.revision, root, cleared, dropped)):
            raise InvalidInput(faults)
    return await saved(space, made, goal.revision) if save else made


async def plan_rollback(
    space: Namespace,
    name: str,
    to: str | None,
    save: bool = False,
    moves: Mapping[str, str] | None = None,
) -> Plan:
    check_options({"moves": moves or {}})
    state = await space.state_of(name)
    stack = state.stack
    await check_takes_update(space, stack)
    is_undoing = not stack.reached and bool(stack.good)
    to = to or (stack.good if is_undoing else await space.previous(stack, stack.goal, good=True))
    revision_id, revision = await space.revision(stack, to)
    edits = Edits(dict(moves or {}), undo=is_undoing and revision_id == stack.good)
    made = await build_plan(
        space.store, state, Goal(revision, space.config), edits, Action.ROLLBACK
    )
    return await saved(space, made, revision) if save else made


async def plan_delete(
    space: Namespace, name: str, save: bool = False, refactors: Refactors | None = None
) -> Plan:
    state = await space.state_of(name)
    if refactors:
        check_options({"refactors": refactors})
        await Picker(space, state, state.members(state.stack.id)).check_none_kept(refactors)
    check_deletable(state)
    await check_unread(space.store, state.stack)
    made = await build_delete_plan(state, space.config)
    return await saved(space, made, None) if save else made


async def saved(space: Namespace, made: Plan, revision: Revision | None) -> Plan:
    """Give a plan an ID, and keep it in the ledger."""
    plan, now = replace(made, id=new_id()), space.config.clock()
    if cache := PlanCache.of(made):
        cache.drop_readings()
        cache.attach(plan)
        if cache.secret_imports:
            await space.store.save_plan(space.name, f"imports/{plan.id}", cache.secret_imports, now)
    if revision:
        await space.store.save_draft(space.name, revision, now)
    await space.store.save_plan(space.name, plan.id, plan.to_json(), now)
    return plan


async def saved_plan(space: Namespace, plan_id: str) -> Plan:
    check_name(plan_id, "a plan's ID")
    if "/" in plan_id or (data := await space.store.plan(space.name, plan_id)) is None:
        raise Missing(f"there is no saved plan {plan_id}; it may have expired")
    return Plan.from_json(data)


async def edits_of(space: Namespace, plan: Plan) -> Edits:
    """Return a plan's edits, with the imported values that it masks."""
    if MASK not in plan.edits.imports.values():
        return plan.edits
    cache = PlanCache.of(plan)
    values = (
        cache.secret_imports if cache else await space.store.plan(space.name, f"imports/{plan.id}")
    )
    if not values:
        raise Missing(
            "the values that the plan imports were not saved, or have expired; plan again"
        )
    return plan.edits._replace(imports={**plan.edits.imports, **values})


async def check_takes_update(space: Namespace, stack: Stack) -> None:
    """Refuse to plan an update that the stack's owner would refuse."""
    check_updatable(stack)
    if stack.status == "DELETE_IN_PROGRESS" and await space.store.is_owned(stack.id):
        unfinished = await space.store.requests(stack.id, only_open=True)
        if any(each.id == stack.run and not each.stopped for each in unfinished):
            raise being_deleted(stack)
