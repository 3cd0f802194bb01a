"""Picks out, from the refactors that come with every request, those that are yet to be made.

A stack records which ones came with its last goal. That record, and not the rows, says that one is
done, since two resources may have traded names, or a name may be in use again.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

from stoker.advice import command
from stoker.converge.plan import Edits, is_elsewhere, split_path
from stoker.converge.walk.edits import live_row
from stoker.engine.namespace import Namespace
from stoker.engine.options import Refactors
from stoker.errors import Conflict, Fault
from stoker.ledger.state import StackState
from stoker.plugin import did_you_mean

_HINTS = 2_000


async def with_refactors(
    space: Namespace, state: StackState, edits: Edits, refactors: Refactors
) -> tuple[Edits, list[Fault]]:
    """Add the refactors to a request's own edits, and report those that match no resource."""
    stack, keys, unmatched = state.stack, [], []
    moves: dict[str, str] = {}

    def is_new(*refactor: str) -> bool:
        keys.append(_key(*refactor))
        return keys[-1] not in stack.refactors

    for old, new in refactors.get("moves", {}).items():
        if is_elsewhere(new):
            await _check_taken(space, state, old, new)
        elif is_new("move", old, new):
            name, path = split_path(old)
            other = await space.look_up(name) if name else None
            origin = await space.load(other) if other else None if name else state
            if origin and live_row(origin, path):
                moves[old] = new
            elif not live_row(state, new) and (name or stack.reached):
                unmatched.append(_unmatched(origin, old, "move"))
    imports = {
        path: physical_id
        for path, physical_id in refactors.get("imports", {}).items()
        if is_new("import", path, physical_id) and not _has(state, path, physical_id)
    }
    retain = [path for path in refactors.get("retain", ()) if is_new("retain", path)]
    if stack.reached:
        unmatched += [_unmatched(state, e, "retain") for e in retain if not live_row(state, e)]
    return edits._replace(
        moves={**_without(moves, edits.moves), **edits.moves},
        imports={**imports, **edits.imports},
        retain=(*edits.retain, *(path for path in retain if live_row(state, path))),
        refactors=None if {*keys} == {*stack.refactors} else tuple(keys),
    ), unmatched


def _key(*refactor: str) -> str:
    import hashlib  # it loads OpenSSL, which most commands can do without

    return hashlib.sha256(json.dumps(refactor).encode()).hexdigest()[:16]


def _without(moves: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    return {old: new for old, new in moves.items() if new not in given.values()}


def _has(state: StackState, path: str, physical_id: str) -> bool:
    row = live_row(state, path)
    return row is not None and not row.external and physical_id in (row.physical_id, row.reference)


def _unmatched(state: StackState | None, path: str, verb: str) -> Fault:
    paths = map(state.path, state.within(state.stack.id)[:_HINTS]) if state else ()
    hint = did_you_mean(split_path(path)[1], paths) or "correct that refactor, or remove it"
    return Fault(f'there is no resource "{path}" to {verb}', hint=hint)


async def _check_taken(space: Namespace, state: StackState, old: str, new: str) -> None:
    """Refuse a plan that would delete what another stack is yet to take."""
    if live_row(state, old):
        name, path = split_path(new)
        receiver = await space.look_up(name)
        if not (
            receiver and _key("move", f"/{state.stack.name}/{old}", path) in receiver.refactors
        ):
            raise Conflict(
                f'{old} is to move to the stack "{name}"; {command("apply", name)} comes first'
            )
