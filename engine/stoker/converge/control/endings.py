"""How a request ends: what its record keeps, and what its stack then shows."""

from __future__ import annotations

from stoker.converge.control.requests import RecordLate, Signal
from stoker.converge.runtime.context import RunContext
from stoker.errors import Failure
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Phase, Request
from stoker.plugin import Action


def close(run: RunContext, request: Request, phase: Phase, reason: str = "") -> None:
    request.phase, request.reason, request.ended = phase, reason, run.now()
    request.status, request.last_event = run.stack.status, run.stack.last_event
    if request.verb in (Signal.name, RecordLate.name):  # the history has no use for their data
        request.options = {}
    elif "outputs" in (options := stored.OPTIONS.load(request.options)):  # they may hold secrets
        request.options = stored.OPTIONS.dump({k: v for k, v in options.items() if k != "outputs"})
    run.state.put_request(request)


def fail_stack(run: RunContext, request: Request, reason: str) -> None:
    """Show the stack's action as failed. A check that could not look puts the last status back."""
    stack = run.stack
    if stack.action != Action.CHECK or run.has_found_drift or not stack.before_check:
        run.status.mark_stack(stack.action, ActionState.FAILED, reason)
        return
    # Heat's client waits for an event of the stack that has this status.
    stack.action_state, request.inconclusive = ActionState.FAILED, True
    run.status.note_stack(f"the check has no answer: {reason}", "warning")
    action, state, earlier_reason, stack.run, updated = stack.before_check
    run.status.mark_stack(action, state, earlier_reason)
    stack.updated = updated


def abort(run: RunContext, request: Request, reason: str) -> None:
    """Close a request that cannot be carried out, and fail the stack if it is the stack's run."""
    stack = run.stack
    request.failures = [*request.failures, Failure("", stack.action, reason)]
    if request.id == stack.run:
        fail_stack(run, request, reason)
    stack.signals = [each for each in stack.signals if each != request.id]
    run.state.put_stack()
    close(run, request, Phase.REFUSED if request.phase == Phase.QUEUED else Phase.FAILED, reason)
