"""Delivers a signal to a resource, and to any resource that the first passes it on to."""

from __future__ import annotations

from itertools import chain

from stoker.converge.applier import breakpoints
from stoker.converge.control.requests import Signal
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.context import peer_row
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.status import explain
from stoker.converge.walk.edits import row_at
from stoker.errors import Conflict, Missing, Rejected
from stoker.ledger.records import TEMPLATE, ActionState, Row
from stoker.ledger.state import StackState
from stoker.plugin import Action, Forward, Json

_SIGNAL_SECONDS = 60
_HOPS = 8


class NotYet(Exception):
    """The signal is for a nested stack that is being converged, so it stays in the inbox."""


async def deliver(run: RunContext, signal: Signal, is_running: bool) -> bool:
    """Returns whether there is now something to converge. Raises `Rejected` or `NotYet`."""
    path, data, stack = signal.path, signal.data, run.stack
    if isinstance(data, dict) and "unset_hook" in data:  # Heat's clients clear a hook in this way
        breakpoints.clear(run, path, data["unset_hook"])
        return False
    if stack.suspended:
        raise Conflict(f'the stack "{stack.name}" is suspended')
    row, changed = _addressee(run.state, signal), False
    for _ in range(_HOPS):
        before, attributes = row.data, row.attributes
        forward = await _handle(run, row, data)
        if row.data != before:
            changed |= row.nested or not (is_running or _is_unseen(run, row, attributes))
            run.stopper.wake(row.token)
            if row.nested:
                stack.rescale = {row.physical_id: before} | dict(stack.rescale)
        if forward is None:
            return changed
        if (target := peer_row(run, row.stack_id, forward.to)) is None:
            raise Missing(f"{path} passes its signals to {forward.to}, which is not in this stack")
        row, data = target, forward.data
    raise Rejected(f"the signal to {path} was passed on more than {_HOPS} times")


def _is_unseen(run: RunContext, row: Row, earlier_attributes: Json) -> bool:
    """Whether no output can show what a signal has changed, so that no walk need follow."""
    declared = class_of(run, row).attributes.values()
    is_live = any(each.live and not each.signal_url for each in declared)
    if is_live or row.attributes != earlier_attributes:
        return False
    # Another resource may read its data. One outside its stack requires that stack's exit.
    exits = (entry.exit for entry in run.state.ancestors(row))
    return not any(map(run.state.has_visible_user, (row.id, *exits)))


def _addressee(state: StackState, signal: Signal) -> Row:
    """The row that gets a signal. With no key, an old one whose delete waits comes first."""
    if signal.key:
        for row in chain(state.at(signal.path), state.rows.values()):
            if row.signal_key == signal.key and answers_its_url(state, row):
                return row
        raise Missing("no resource has that signal URL")
    row = row_at(state, signal.path)
    rows = (row, *state.at(signal.path))
    return next((each for each in rows if each.action_state == ActionState.IN_PROGRESS), row)


def answers_its_url(state: StackState, row: Row) -> bool:
    """An object that has been replaced takes signals only while its delete waits for one."""
    return not state.is_leaving(row) or row.action_state == ActionState.IN_PROGRESS


async def _handle(run: RunContext, row: Row, data: Json) -> Forward | None:
    path = run.state.path(row)
    if row.has_no_object or not row.physical_id:
        raise Conflict(f"{path} has not been created yet")
    if row in run.converging:
        raise NotYet
    try:
        has_plugin = row.plugin not in ("", TEMPLATE)
        caller = PluginCaller(run, row, Action(row.pending or row.action)) if has_plugin else None
        if caller is None or not caller.cls.implements("handle_signal"):
            raise Rejected(f"{path} takes no signals: its type is {row.type}")
        caller.ctx.handles_signal = True
        with run.deadline(_SIGNAL_SECONDS), only_exceptions():
            answer = await caller.call("handle_signal", data)
            run.status.note(row, "it was signalled")
            is_reported = any(each.reported for each in caller.cls.attributes.values())
            if (is_reported or not row.pending) and not row.nested:
                await caller.store_attributes()
    except Rejected:
        raise
    except Exception as error:
        reason = run.status.redact(explain(error), row)
        raise Rejected(f"{path} refused the signal: {reason}") from None
    return answer if isinstance(answer, Forward) else None
