"""Finds the take-downs that a plan's actions and deletes would need, and refuses what must fail."""

from __future__ import annotations

from functools import partial

from stoker.converge.planner.draft import Draft
from stoker.converge.resource.preflight import takes_proposal
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.status import explain
from stoker.converge.walk import conflicts
from stoker.converge.walk.conflicts import Means, TakeDown
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.guard import has_nothing_to_lose
from stoker.converge.walk.progress import DecideAgain
from stoker.converge.walk.review import Review
from stoker.converge.walk.row_index import keys_of
from stoker.converge.walk.walker import Walk
from stoker.errors import Fault
from stoker.ledger.records import Row
from stoker.plugin import Action, Refused


async def for_action(
    walk: Walk, draft: Draft, node: Node, desired: Desired, choice: Choice
) -> None:
    """Note what would be taken down for an action, and refuse one that could not go ahead."""
    cls, take_downs = desired.type.cls, draft.take_downs
    keys = keys_of(cls, desired.values)
    for earlier in take_downs.of(choice.current):
        if not {*keys}.isdisjoint(earlier.keys) and earlier.cause != node.path:
            walk.refuse(node, f"{earlier.cause} needs something that it has too", True)
        if earlier.means is Means.DELETE and node.spec.deletion_policy != "Delete":
            _check_policy(walk, node, earlier)
    try:
        steps = await conflicts.before_action(walk, node, desired, choice)
    except Refused as error:
        walk.refuse(node, draft.redact(explain(error)), choice.decision.certain)
        return
    take_downs.add_found(steps)
    if steps and not choice.is_new and any(step.row is choice.row for step in steps):
        raise DecideAgain
    # The short form cannot know that what is in the way is the stack's own, and is going.
    is_short = cls.implements("preflight") and not takes_proposal(cls)
    if is_short and choice.is_new and desired.external_id is None:
        stack_id = node.stack.address.stack_id
        holders = [row for key in keys for row in walk.index.holders(stack_id, key)]
        is_going = any(take_downs.of(e) or walk.planned_values(e) is not None for e in holders)
        if not is_going and walk.asks(node, Action.CREATE):
            await Review(walk, node, desired).check_create(choice)


def _check_policy(walk: Walk, node: Node, step: TakeDown) -> None:
    """Refuse to delete a row before its new policy is recorded, which its nested stack does."""
    if step.row.deletion_policy != node.spec.deletion_policy and node.stack.parent:
        message = f"it would be deleted for {step.cause} before its deletion_policy is in force"
        walk.refuse(node, f"{message}; set that in an apply of its own", step.certain)


async def finish(walk: Walk, draft: Draft) -> None:
    """Ask about each delete, and add to the steps what is done to their objects first."""
    if walk.lookup_cache.online:
        rows = (row for row in draft.leaving if row in draft.step_of)
        rows = (row for row in rows if walk.index.is_object(row) and not walk.is_deleted(row))
        deleted = [row for row in rows if walk.removal_of(row).destroys]
        await run_graph(dict.fromkeys(deleted, ()), partial(_for_delete, walk, draft), walk.run)
    for row, position in draft.step_of.items():
        if draft.take_downs.of(row) and not has_nothing_to_lose(row):
            draft.steps[position] = draft.take_downs.mark(draft.steps[position], row)
            if release := draft.take_downs.release_of(row):
                draft.check_protection(row, "released", release.certain)


async def _for_delete(walk: Walk, draft: Draft, row: Row) -> bool:
    """Note what would still stand on a leaving row when the walk has ended."""
    step = draft.steps[draft.step_of[row]]
    try:
        found = await conflicts.before_removal(walk, row, certain=step.certain, only_staying=True)
        draft.take_downs.add_found(found)
    except Refused as error:
        message = draft.redact(f"{step.path} could not be deleted: {explain(error)}")
        # What an earlier run left behind must not hold up every later goal.
        draft.refuse(Fault(message), step.certain and not walk.state.is_leaving(row))
    return True
