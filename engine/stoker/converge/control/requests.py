"""Which requests a stack takes in which state, and what taking one up does to its record."""

from __future__ import annotations

from stoker.converge.applier import breakpoints
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.guard import protection
from stoker.errors import Conflict, StalePlan
from stoker.ledger.records import ActionState, Request, Stack
from stoker.ledger.state import StackState
from stoker.plugin import Action

GOALS = frozenset(("apply", "rollback", "delete", "cancel", "suspend", "resume", "check"))
"""The verbs that start a run, in place of any that is under way. The rest are messages."""


def check_updatable(stack: Stack) -> None:
    if stack.deleted or stack.status == "DELETE_IN_PROGRESS":
        raise Conflict(f'the stack "{stack.name}" is being deleted')
    # After a resume that failed, an update is the way to mend what would not resume.
    if stack.suspended and stack.status != "RESUME_FAILED":
        raise Conflict(f'the stack "{stack.name}" is suspended; resume it first')


def check(state: StackState, request: Request) -> None:
    """Raises `Conflict`."""
    stack, verb, options = state.stack, request.verb, request.options
    running = stack.action_state == ActionState.IN_PROGRESS
    if verb in ("apply", "rollback"):
        check_updatable(stack)
    elif stack.deleted:
        raise Conflict(f'the stack "{stack.name}" has been deleted')
    if options.get("cursor", stack.last_event) != stack.last_event:
        raise StalePlan(f'the stack "{stack.name}" has changed since the plan was made; plan again')
    if options.get("if_revision") == "" and stack.run:
        raise StalePlan(f'there is a stack "{stack.name}" already')
    if options.get("if_revision", stack.goal) != stack.goal:
        raise StalePlan(
            f'the goal of the stack "{stack.name}" is now {stack.goal or "empty"}, '
            f"not {options['if_revision'] or 'empty'}"
        )
    if verb == "delete":
        check_deletable(state)
    elif verb == "cancel":
        if not running:
            raise Conflict(f'the stack "{stack.name}" is {stack.status}; nothing is in progress')
        if options.get("rollback") and (
            stack.reached or stack.action not in (Action.CREATE, Action.UPDATE)
        ):
            raise Conflict(f"this {stack.action.lower()} can only be cancelled without rollback")
    elif verb in ("suspend", "resume", "check"):
        if stack.signals:
            raise Conflict(f'the stack "{stack.name}" is scaling; wait for that to end')
        if (
            running
            and stack.action != verb.upper()
            and (verb, stack.action) != ("resume", Action.SUSPEND)
        ):
            raise Conflict(
                f'the stack "{stack.name}" is {stack.status}; wait, or cancel that first'
            )
        if verb == "resume" and not (stack.suspended or stack.status == "RESUME_COMPLETE"):
            raise Conflict(f'the stack "{stack.name}" is not suspended')


def check_deletable(state: StackState) -> None:
    name = state.stack.name
    if state.stack.protected:
        raise Conflict(
            f'the stack "{name}" is protected; lift that with `stoker protect {name} --lift`'
        )
    for row in state.rows.values():
        if row.protected and (reason := protection(state, row)):
            raise Conflict(f"{state.path(row)} would be deleted, but {reason}")


def take_up(run: RunContext, request: Request) -> None:
    """Commit a request's goal. Nothing is done toward it before this is on disk."""
    stack, verb = run.stack, request.verb
    action = verb.upper()
    if verb == "apply":
        again = stack.status == "CREATE_IN_PROGRESS" and stack.goal in ("", request.revision)
        action = Action.CREATE if again else Action.UPDATE
        action = (
            Action.ADOPT if request.options.get("edits", {}).get("adopt") is not None else action
        )
        if action == Action.UPDATE and (stack.goal != request.revision or not stack.fallback):
            stack.fallback = stack.goal
        stack.actor, stack.timeout = request.actor, request.options.get("timeout")
        stack.rollback = bool(request.options.get("rollback"))
        stack.tags = request.options.get("tags", stack.tags)
    if verb in ("apply", "rollback", "delete"):
        stack.goal, stack.reached, stack.suspended = request.revision, False, False
    elif verb == "cancel" and request.options.get("rollback"):
        action, stack.goal = Action.ROLLBACK, stack.good or stack.fallback
    elif verb == "cancel":
        action = stack.action
    elif verb == "suspend":
        stack.suspended = True
    stack.run, stack.cleared = request.id, ()
    stack.waiting = breakpoints.lasting(stack.waiting)
    run.mark_stack(action, ActionState.IN_PROGRESS)
