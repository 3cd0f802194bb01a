"""Requests that change the ledger without setting a goal: signals, marks, protection, repairs."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import anyio

from stoker.converge.applier import breakpoints
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.context import peer_row
from stoker.converge.runtime.context import RunContext, explain
from stoker.converge.walk.edits import mark_unhealthy, row_at
from stoker.converge.walk.row_fields import is_standing_in
from stoker.errors import Conflict, Missing, Rejected
from stoker.ledger.records import TEMPLATE, ActionState, Request, Row
from stoker.ledger.state import StackState
from stoker.plugin import Action, Forward, Json

_SIGNAL_SECONDS = 60
_HOPS = 8


class NotYet(Exception):
    """The message must wait until a nested stack is at rest."""


async def deliver(run: RunContext, request: Request, working: bool) -> bool:
    """Returns whether there is now something to converge. Raises `Rejected` or `NotYet`.

    `working` says that a run is under way.
    """
    if run.stack.deleted:
        raise Missing(f'the stack "{run.stack.name}" has been deleted')
    if request.verb == "signal":
        return await _signal(run, request.options, working)
    if working and request.verb in ("forget", "settle"):
        raise Conflict(
            f'the stack "{run.stack.name}" is being worked on; wait, or cancel that first'
        )
    if request.verb not in _EDITS:
        raise Rejected(f'this stoker does not know the request "{request.verb}"')
    _EDITS[request.verb](run, **request.options)
    return False


async def _signal(run: RunContext, options: Mapping[str, Json], working: bool) -> bool:
    path, data, stack = options["path"], options["data"], run.stack
    if isinstance(data, dict) and "unset_hook" in data:  # as Heat's clients clear one
        breakpoints.clear(run, path, data["unset_hook"])
        return False
    if stack.suspended:
        raise Conflict(f'the stack "{stack.name}" is suspended')
    row, changed = addressee(run.state, path), False
    for _ in range(_HOPS):
        before = row.data
        forward = await _handle(run, row, data)
        if row.data != before:
            changed |= row.nested or not working
            run.wake(row.token)
            if row.nested:
                stack.rescale = {row.physical_id: before} | dict(stack.rescale)
        if forward is None:
            return changed
        if (target := peer_row(run, forward.to)) is None:
            raise Missing(f"{path} passes its signals to {forward.to}, which is not in this stack")
        row, data = target, forward.data
    raise Rejected(f"the signal to {path} was passed on more than {_HOPS} times")


def addressee(state: StackState, path: str) -> Row:
    """An old object whose delete waits for a signal comes before its finished successor."""
    row = row_at(state, path)
    waiting = (each for each in state.at(path) if each.action_state == ActionState.IN_PROGRESS)
    return row if row.action_state == ActionState.IN_PROGRESS else next(waiting, row)


async def _handle(run: RunContext, row: Row, data: Json) -> Forward | None:
    path = run.state.path(row)
    if row.has_no_object or not row.physical_id:
        raise Conflict(f"{path} has not been created yet")
    if row in run.converging:
        raise NotYet
    try:
        caller = (
            None
            if row.plugin in ("", TEMPLATE)
            else PluginCaller(run, row, Action(row.pending or row.action))
        )
        if caller is None or not caller.cls.implements("handle_signal"):
            raise Rejected(f"{path} takes no signals: it is a {row.type}")
        with anyio.fail_after(_SIGNAL_SECONDS):
            answer = await caller.call("handle_signal", data)
            run.note(row, "it was signalled")
            if not row.pending and not row.nested:
                await caller.store_attributes()
    except Rejected:
        raise
    except Exception as error:
        raise Rejected(f"{path} refused the signal: {run.redact(explain(error), row)}") from None
    return answer if isinstance(answer, Forward) else None


def _mark(run: RunContext, path: str, unhealthy: bool, reason: str) -> None:
    row = row_at(run.state, path)
    if row.action_state == ActionState.IN_PROGRESS:
        raise Conflict(f"{path} is {row.status}; mark it when that has ended")
    if unhealthy:
        mark_unhealthy(run, path, reason or "it is marked unhealthy")
    elif row.unhealthy:
        row.unhealthy = False
        run.mark(row, Action.CHECK, ActionState.COMPLETE, reason)


def _protect(run: RunContext, path: str, protected: bool) -> None:
    words = "it is protected" if protected else "its protection is lifted"
    if not path:
        run.stack.protected = protected
        run.state.put_stack()
        run.note_stack(words)
        return
    row = row_at(run.state, path)
    for each in run.state.at(path):
        if not (protected and each.retired) or is_standing_in(run.state, each):
            each.protected = protected
            run.state.put(each)
    run.note(row, words)


def _settle(run: RunContext, found: Mapping[str, str], absent: list[str]) -> None:
    """A person's answer to whether a create that got no answer made anything."""
    rows = {}
    for path in (*found, *absent):
        row_at(run.state, path)
        rows[path] = next((row for row in _all_at(run.state, path) if row.in_doubt), None)
        if rows[path] is None:
            raise Conflict(f"{path} is not in doubt")
    for path, row in rows.items():
        assert row
        physical_id = found.get(path, "")
        row.settle(found=path in found)
        run.state.amend(row, physical_id=physical_id)
        run.note(row, "its object was found" if physical_id else "its create made nothing")


def _all_at(state: StackState, path: str) -> list[Row]:
    """Unlike `StackState.at`, also within nested stacks that have been replaced."""
    return [
        row
        for row in state.within(state.stack.id)
        if row.name == path.rpartition("/")[2] and state.path(row) == path
    ]


def to_forget(state: StackState, path: str, physical_id: str | None) -> list[Row]:
    """The rows that `forget` drops, each holder before its members."""
    if not path:
        return state.within(state.stack.id)
    rows = _all_at(state, path) or [row_at(state, path)]
    if physical_id is not None:
        rows = [row for row in rows if row.physical_id == physical_id]
    elif len(rows) > 1:
        rows = [row for row in rows if row.in_doubt or row.status == "DELETE_FAILED"] or rows
    if len(rows) != 1:
        ids = ", ".join(row.physical_id or "(none)" for row in _all_at(state, path))
        raise Conflict(f"choose one of the objects at {path} with --id: {ids}")
    return [*rows, *(state.within(rows[0].physical_id) if rows[0].nested else ())]


def _forget(run: RunContext, path: str, physical_id: str | None, cursor: int | None = None) -> None:
    state, stack = run.state, run.stack
    if cursor not in (None, stack.last_event):
        raise Conflict(f'the stack "{stack.name}" changed while it was being exported; try again')
    for row in reversed(to_forget(state, path, physical_id)):
        run.note(row, "it is forgotten, and its object is left as it is")
        if exit_row := state.rows.get(row.exit):
            exit_row.retired = True
            state.put(exit_row)
        state.forget(row)
    stack.reached = False
    state.put_stack()
    if not path:
        for row in list(state.rows.values()):
            state.drop(row)
        stack.deleted, stack.secrets, stack.parameters, stack.outputs = True, (), {}, {}
        run.mark_stack(Action.DELETE, ActionState.COMPLETE, "it is forgotten; nothing was deleted")


_EDITS: Mapping[str, Callable[..., None]] = {
    "clear_hook": breakpoints.clear,
    "mark": _mark,
    "protect": _protect,
    "settle": _settle,
    "forget": _forget,
}
