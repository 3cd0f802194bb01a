"""Pauses a resource at an environment's hook until someone clears it, and checks restrictions."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.advice import command
from stoker.converge.plan import Op
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.decide import Choice
from stoker.converge.walk.desired import Node
from stoker.converge.walk.guard import restriction
from stoker.converge.walk.row_fields import row_of
from stoker.errors import Conflict
from stoker.ledger.records import Row
from stoker.plugin import Refused

_POST_HOOKS = ("post-create", "post-update")
"""A pause at these hooks outlasts a new goal, since the action before it is not repeated."""


def lasting(waiting: Mapping[str, str]) -> dict[str, str]:
    """Return the pauses that are kept when the goal changes or its run fails."""
    return {path: hook for path, hook in waiting.items() if hook in _POST_HOOKS}


async def hold(run: RunContext, row: Row, hook: str) -> None:
    """Pause at a hook until it is cleared, unless this run has already passed it."""
    stack, path = run.stack, run.state.path(row)
    if f"{hook}:{path}" in stack.cleared:
        return
    stack.waiting = {**stack.waiting, path: hook}
    run.state.put_stack()
    run.status.note(row, f"waiting at {hook}; go on with {command('clear-hook', stack.name, path)}")
    with run.stopper.sleeper([f"hook:{path}"]) as sleeper:
        while stack.waiting.get(path) == hook:
            await sleeper.sleep(None)
    if run.stopper.is_stopping:
        await run.stopper.sleep(0)


def clear(run: RunContext, path: str, hook: str | None) -> None:
    """Let a paused resource continue, or raise `Conflict` if it is not waiting at that hook."""
    stack = run.stack
    if path not in stack.waiting or hook not in (None, stack.waiting[path]):
        raise Conflict(f"{path} is not waiting at {hook or 'a hook'}")
    waiting = dict(stack.waiting)
    hook = waiting.pop(path)
    stack.waiting, stack.cleared = waiting, [*stack.cleared, f"{hook}:{path}"]
    run.state.put_stack()
    for row in run.state.at(path)[:1]:
        run.status.note(row, f"{hook} was cleared")
    run.stopper.wake(f"hook:{path}")


async def check_allowed(run: RunContext, node: Node, op: Op, choice: Choice) -> None:
    """Refuse a change that a restriction forbids, and pause at its hooks."""
    if reason := restriction(node.stack.address.registry, [node.name], op):
        raise Refused(reason)
    run.status.mark_parents_in_progress(node.stack.entry)
    if declared := node.stack.address.registry.hooks(node.name):
        row = row_of(run, node)
        if "pre-update" in declared and op in (Op.UPDATE, Op.REPLACE):
            await hold(run, row, "pre-update")
        if "pre-create" in declared and choice.is_new:
            await hold(run, row, "pre-create")


async def before_keep(run: RunContext, row: Row) -> None:
    """Pause at `pre-update` during an update even if the resource is unchanged, as Heat does."""
    if "pre-update" in row.hooks and run.stack.status == "UPDATE_IN_PROGRESS" and row.run != run.id:
        await hold(run, row, "pre-update")


async def after_change(run: RunContext, node: Node, row: Row, op: Op) -> None:
    """Pause at `post-create` or `post-update`, if the resource has that hook."""
    if op in (Op.CREATE, Op.REPLACE):
        hook = "post-create"
    elif op is Op.UPDATE or row in run.status.in_progress:
        hook = "post-update"
    else:
        hook = run.stack.waiting.get(node.path, "")  # where an earlier run had paused
    if hook in _POST_HOOKS and hook in row.hooks:
        await hold(run, row, hook)
