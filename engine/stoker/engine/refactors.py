"""Picks out, from the refactors that come with every request, those that are yet to be made.

A stack records the ones that it has made. That record, and not the rows, says that one is done,
since two resources may have traded names, or a name may be in use again.
"""

from __future__ import annotations

import json
from collections.abc import Container

from stoker.advice import command
from stoker.converge.plan import Edits, is_elsewhere, split_path
from stoker.converge.walk.edits import MOVE_KEY, live_row
from stoker.engine.namespace import Namespace
from stoker.engine.options import Refactors
from stoker.errors import Conflict, Fault, InvalidInput
from stoker.ledger.state import StackState
from stoker.plugin import did_you_mean

_HINTS = 2_000


class Picker:
    """Sorts one request's refactors into those to make, those done and those that match nothing.

    `defined` has the names of the root template's resources.
    """

    def __init__(self, space: Namespace, state: StackState, defined: Container[str]) -> None:
        self._space, self._state, self._stack, self._defined = space, state, state.stack, defined
        self._keys: list[str] = []
        self.unmatched: list[Fault] = []

    async def add_to(self, edits: Edits, refactors: Refactors) -> Edits:
        """Return a request's own edits, with the refactors that are to be made."""
        moves = {}
        for old, new in refactors.get("moves", {}).items():
            if is_elsewhere(new):
                await self._check_taken(old, new)
            elif await self._must_move(old, new) and new not in edits.moves.values():
                moves[old] = new
        imports = {k: v for k, v in refactors.get("imports", {}).items() if self._must_import(k, v)}
        retain = list(filter(self._must_retain, refactors.get("retain", ())))
        return edits._replace(
            moves={**moves, **edits.moves},
            imports={**imports, **edits.imports},
            retain=(*edits.retain, *retain),
            refactors=tuple(key for key in self._keys if key not in self._stack.refactors),
        )

    async def check_none_kept(self, refactors: Refactors) -> None:
        """Refuse to delete the stack while it has a resource that is to outlive it."""
        for old, new in refactors.get("moves", {}).items():
            if is_elsewhere(new):
                await self._check_taken(old, new)
        for path in filter(self._must_retain, refactors.get("retain", ())):
            first = command("apply", self._stack.name)
            raise Conflict(f"{path} is to be retained; {first} comes first")

    async def _must_move(self, old: str, new: str) -> bool:
        key, (name, path) = _key(MOVE_KEY, old, new), split_path(old)
        origin = await self._other(name) if name else self._state
        is_there = origin is not None and live_row(origin, path) is not None
        if key in self._stack.refactors or key in self._stack.pending_refactors:
            # It may have been reversed since, as by going back to an earlier template.
            is_wanted = self._may_define(new) and (bool(name) or not self._defines(old))
            return is_there and is_wanted and not live_row(self._state, new)
        if is_there or (name and origin and self._has_taken(origin, path, self._stack.name)):
            self._keys.append(key)
        elif name and origin:  # or an empty one would be made here, and the real one deleted there
            raise InvalidInput([_unmatched(origin, old, "move")])
        else:
            self._note_absent(key, origin, old, "move")
        return is_there

    async def _check_taken(self, old: str, new: str) -> None:
        """Refuse a plan that would delete what another stack is yet to take."""
        key, (name, path) = _key("give", old, new), split_path(new)
        is_done = key in self._stack.refactors or self._has_taken(self._state, old, name)
        if live_row(self._state, old):
            receiver = await self._other(name)
            if not (is_done and (self._defines(old) or (receiver and live_row(receiver, path)))):
                first = command("apply", name)
                raise Conflict(f'{old} is to move to the stack "{name}"; {first} comes first')
        if is_done:
            self._keys.append(key)
        else:
            self._note_absent(key, self._state, old, "move")

    def _must_import(self, path: str, physical_id: str) -> bool:
        self._keys.append(key := _key("import", path, physical_id))
        row = live_row(self._state, path)
        has_it = row and not row.external and physical_id in (row.physical_id, row.reference)
        return not (has_it or key in self._stack.refactors)

    def _must_retain(self, path: str) -> bool:
        if (key := _key("retain", path)) in self._stack.refactors:
            return False
        is_there = live_row(self._state, path) is not None
        if is_there or key in self._stack.pending_refactors:
            self._keys.append(key)
        else:
            self._note_absent(key, self._state, path, "retain")
        return is_there

    def _note_absent(self, key: str, origin: StackState | None, path: str, verb: str) -> None:
        """A new stack never had the resource. For any other, the path may be misspelt."""
        if not (self._stack.good or self._state.rows) or key in self._stack.pending_refactors:
            self._keys.append(key)
        else:
            self.unmatched.append(_unmatched(origin, path, verb))

    async def _other(self, name: str) -> StackState | None:
        stack = await self._space.look_up(name)
        return await self._space.load(stack) if stack else None

    def _defines(self, path: str) -> bool:
        return "/" not in path and path in self._defined

    def _may_define(self, path: str) -> bool:
        return path.partition("/")[0] in self._defined

    @staticmethod
    def _has_taken(giver: StackState, path: str, receiver: str) -> bool:
        return path in giver.stack.moved_out and giver.stack.moved_out[path][0] == receiver


def _key(kind: str, *words: str) -> str:
    import hashlib  # it loads OpenSSL, which most commands can do without

    return f"{kind}:{hashlib.sha256(json.dumps(words).encode()).hexdigest()[:16]}"


def _unmatched(state: StackState | None, path: str, verb: str) -> Fault:
    paths = map(state.path, state.within(state.stack.id)[:_HINTS]) if state else ()
    hint = did_you_mean(split_path(path)[1], paths) or "correct that refactor, or remove it"
    return Fault(f'there is no resource "{path}" to {verb}', hint=hint)
