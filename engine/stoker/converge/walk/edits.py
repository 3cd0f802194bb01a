"""Edits the ledger as a request asks, before it converges. A plan does the same to a copy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from stoker.converge.plan import Edits, is_elsewhere, split_path
from stoker.converge.resource import maintenance
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk import export_format
from stoker.converge.walk.other_stacks import OtherStack
from stoker.converge.walk.row_fields import physical_name
from stoker.errors import Conflict, Missing
from stoker.ledger.records import ActionState, Row, new_id
from stoker.ledger.state import StackState
from stoker.plugin import Action, did_you_mean

MOVE_KEY = "move"
"""The start of the key of a refactor that is a move."""
_REFACTORS_KEPT = 10_000


async def make_edits(run: RunContext, edits: Edits, others: Mapping[str, OtherStack]) -> None:
    """Make the edits. All but the refresh share one commit, so a crash cannot split them."""
    if edits.refresh:
        await maintenance.refresh(run)
    if run.status.failures or run.stopper.is_stopping:
        return
    if edits.adopt:
        export_format.add_adopted_rows(run, run.stack.id, edits.adopt)
    if edits.undo:
        _undo(run, others)
    if edits.moves:
        move(run, edits.moves, others)
    if edits.refactors:
        run.stack.pending_refactors = sorted({*run.stack.pending_refactors, *edits.refactors})
        run.state.put_stack()
    for path in edits.retain:
        (row := row_at(run.state, path)).deletion_policy = "Retain"
        run.state.put(row)
    for path in edits.replace:
        if not (row := row_at(run.state, path)).unhealthy:
            run.stack.to_replace = [*run.stack.to_replace, row.token]
            run.state.put_stack()
        mark_unhealthy(run, path, "it is to be replaced")


def row_at(state: StackState, path: str) -> Row:
    """Return the row that users see at a path, or raise `Missing`."""
    rows = state.at(path)
    if not rows:
        hint = did_you_mean(path, map(state.path, state.within(state.stack.id)[:2000]))
        message = f'the stack "{state.stack.name}" has no resource "{path}"'
        raise Missing(f"{message}; {hint}" if hint else message)
    return next((row for row in rows if not row.retired), rows[-1])


def mark_unhealthy(run: RunContext, path: str, reason: str) -> None:
    """Mark a resource so that the next converge replaces it."""
    row = row_at(run.state, path)
    if row.external:
        raise Conflict(f"{path} is external, so stoker cannot replace it")
    if row.has_no_object:
        run.status.note(row, "it needs no mark: it has no object, and the next apply makes one")
    else:
        row.unhealthy = True
        run.status.mark(row, Action.CHECK, ActionState.FAILED, reason)


def move(run: RunContext, moves: Mapping[str, str], others: Mapping[str, OtherStack]) -> None:
    """Move rows all at once, so that two may trade names. A move already made is skipped."""
    state = run.state

    def origin(old: str) -> tuple[StackState, str]:
        stack, path = split_path(old)
        return others[stack].state if stack else state, path

    def has_moved(old: str, new: str) -> bool:
        arrived = [row for row in state.at(new) if not row.has_no_object]
        was_there = any(state.stack.moved.get(row.token) == old for row in arrived)
        return was_there or bool(arrived and not live_row(*origin(old)))

    todo = {old: new for old, new in moves.items() if not has_moved(old, new)}
    moving = {old: row_at(*origin(old)) for old in todo}
    for old, new in todo.items():
        if is_elsewhere(new):
            raise Conflict(f"{old} moves to {new} by an apply of the stack that receives it")
        if is_elsewhere(old) and not live_row(*origin(old)):
            raise Conflict(f"{old} has no object to move")
        if is_elsewhere(old) and any(f"{each}/".startswith(f"{old}/") for each in {*todo} - {old}):
            raise Conflict(f"{old} moves as a whole, so its members cannot move too")
        if not all(new.split("/")) or f"{new}/".startswith(f"{old}/"):
            raise Conflict(f'{old} cannot move to "{new}"')
        if (other := live_row(state, new)) and other not in moving.values():
            raise Conflict(f"{old} cannot move to {new}, where there is a resource already")
        for parent in _parent_paths(new):
            if (
                (other := live_row(state, parent))
                and not other.nested
                and other not in moving.values()
            ):
                raise Conflict(f"{old} cannot move into {parent}, which is not a nested stack")
    if len(set(todo.values())) < len(todo):
        raise Conflict("two resources cannot move to one path")
    run.stack.moved = {row.token: old for old, row in moving.items()} | {**run.stack.moved}
    origins = {}
    for old in filter(is_elsewhere, todo):
        moving[old] = others[split_path(old)[0]].give(moving[old], run)
        origins[moving[old]] = old
    _relocate(run, {moving[old]: new for old, new in todo.items()}, origins)
    for each in others.values():
        each.commit_with(run)


def _relocate(
    run: RunContext, destinations: Mapping[Row, str], origins: Mapping[Row, str] = {}
) -> None:
    """Put each row at its destination, and retire the row that was there."""
    state = run.state
    origins = {row: origins.get(row) or state.path(row) for row in destinations}
    for row in destinations:  # temporary names keep the moving rows from colliding
        protected = row.protected or any(each.protected for each in state.ancestors(row))
        state.amend(row, name=row.id, protected=protected)
    for row, path in sorted(destinations.items(), key=lambda each: each[1].count("/")):
        stack_id, name = _make_parents(run, path), path.rpartition("/")[2]
        _retire_current(state, stack_id, name)
        state.amend(row, stack_id=stack_id, name=name, retired=False)
        run.status.note(row, f"moved from {origins[row]}")
    state.put_stack()


def _retire_current(state: StackState, stack_id: str, name: str) -> None:
    if row := state.current(stack_id, name):
        row.retired = True
        state.put(row)
        if row.has_no_object:
            state.forget(row)


def _undo(run: RunContext, others: Mapping[str, OtherStack]) -> None:
    """Undo the ledger's moves, marks and data changes, so that a rollback finds the originals."""
    state, stack = run.state, run.stack
    rows = [row for row in state.within(stack.id) if row.nested or row.pending != Action.DELETE]
    moved = {row: stack.moved[row.token] for row in rows if row.token in stack.moved}
    returning = {row: split_path(old) for row, old in moved.items() if is_elsewhere(old)}
    for name, path in returning.values():
        others[name].check_takes_back(path)
    for row in rows:
        if row.earlier_data is not None:
            row.data = row.earlier_data
        if row.token in stack.to_replace:
            row.unhealthy = False
            run.status.mark(row, Action.CHECK, ActionState.COMPLETE)
            successor = state.current(row.stack_id, row.name)
            if successor and successor is not row and not row.released:
                successor.unhealthy = True
                state.put(successor)
    _relocate(run, {row: old for row, old in moved.items() if row not in returning})
    for row, (name, path) in returning.items():
        other, origin = others[name], f"/{stack.name}/{state.path(row)}"
        row = other.take_back(row, run, path)
        _relocate(other.run, {row: path}, {row: origin})
        other.restore_edges(row)
    for each in others.values():
        each.commit_with(run)
    clear_undo_records(state)


def record_edits_done(state: StackState, edits: Edits) -> None:
    """Note the refactors that a reached goal has completed, and the paths that it uses again."""
    stack = state.stack
    # A move is made at once, so it is done even if its own run failed.
    moves = (key for key in stack.pending_refactors if key.startswith(MOVE_KEY))
    if done := [*edits.refactors, *moves]:
        stack.refactors = [*dict.fromkeys([*stack.refactors, *done])][-_REFACTORS_KEPT:]
    if stack.moved_out:
        stack.moved_out = {k: v for k, v in stack.moved_out.items() if not live_row(state, k)}


def clear_undo_records(state: StackState) -> None:
    if state.stack.pending_refactors:
        state.stack.pending_refactors = ()
    state.stack.moved, state.stack.to_replace = {}, ()
    state.put_stack()
    for row in state.rows.values():
        if row.earlier_data is not None:
            row.earlier_data = None
            state.put(row)


def live_row(state: StackState, path: str) -> Row | None:
    """Return the row at a path that has a usable object, preferring the current one."""
    rows = (row for row in state.at(path) if not row.has_no_object)
    return min(
        (r for r in rows if r.nested or r.pending != Action.DELETE),
        key=lambda r: r.retired,
        default=None,
    )


def _parent_paths(path: str) -> Iterable[str]:
    parts = path.split("/")
    return ("/".join(parts[:depth]) for depth in range(1, len(parts)))


def _make_parents(run: RunContext, path: str) -> str:
    """Return the ID of the stack that is to hold a path, adding any entry that is missing."""
    state, stack_id = run.state, run.stack.id
    for name in path.split("/")[:-1]:
        entry = state.visible_row(stack_id, name)
        if entry and entry.nested:
            # It may require the row that moves into it, and neither could then be deleted first.
            state.leave_shadow(entry)
        else:
            _retire_current(state, stack_id, name)
            token = new_id()
            entry = state.add(
                Row(
                    id=new_id(),
                    stack_id=stack_id,
                    name=name,
                    nested=True,
                    physical_id=new_id(),
                    physical_name=physical_name(state.stack_name(stack_id), name, token),
                    token=token,
                    run=run.id,
                    created=run.now(),
                )
            )
            entry.begin(Action.CREATE)
        stack_id = entry.physical_id
    return stack_id
