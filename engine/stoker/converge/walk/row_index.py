"""Finds the rows that hold a key, and those that use a row, as they stood when a walk began."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from stoker.converge.resource.context import as_peer
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.scopes import can_mean
from stoker.converge.runtime.context import RunContext
from stoker.ledger.records import Row
from stoker.plugin import Json, NotYetKnown, Peer, Refused, Resource
from stoker.plugin.struct import build


def keys_of(cls: type[Resource], values: Mapping[str, Json], method: str = "holds") -> list[str]:
    """Return the keys that an object with these properties holds, up to the first unknown one."""
    if not cls.implements(method):
        return []
    keys: set[str] = set()
    with contextlib.suppress(NotYetKnown):
        for key in getattr(build(cls, values), method)():
            keys.add(str(key))
    return sorted(keys)


class RowIndex:
    """Indexes of rows, which are built on first use since most walks need none."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._state = run, run.state

    def holders(self, stack_id: str, key: str) -> list[Row]:
        """Return the rows that hold a key which a member of the given stack needs."""
        rows = filter(self._state.has, self._by_key.get(key, ()))
        return self._meant(stack_id, key, (row for row in rows if key in self._held_by(row)))

    def named(self, stack_id: str, name: str) -> list[Row]:
        """Return the rows that a verdict means by an object's ID, a key, or a create's token."""
        rows = self._meant(stack_id, name, filter(self.is_object, self._state.known_as(name)))
        made = filter(self._state.has, self._by_key.get(name, ()))
        return rows or self.holders(stack_id, name) or [row for row in made if row.token == name]

    def _meant(self, stack_id: str, name: str, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if can_mean(self._run, stack_id, name, row)]

    def managed(self, is_leaving: Callable[[Row], bool], stack_id: str, name: str) -> list[Peer]:
        """Return those of the named rows that the stack may change, for `Proposal.managed`."""
        rows = (row for row in self.named(stack_id, name) if not row.external)
        return [as_peer(self._run, row)._replace(leaving=is_leaving(row)) for row in rows]

    def objects_using(self, row: Row) -> list[Row]:
        """Return the objects that require a row, directly or through rows that have no object."""
        return self._nearest_objects(row, self._users_of)

    def objects_used_by(self, row: Row) -> list[Row]:
        """Return the objects that a row requires, likewise."""
        rows = self._state.rows
        return self._nearest_objects(row, lambda each: filter(None, map(rows.get, each.requires)))

    def namesakes(self, cls: type[Resource], values: Mapping[str, Json]) -> list[Row]:
        """Return the objects that share a key of `may_hold` with one that has these properties."""
        rows = (
            row for key in keys_of(cls, values, "may_hold") for row in self._by_name.get(key, ())
        )
        return [*filter(self._state.has, rows)]

    def _nearest_objects(self, row: Row, neighbours: Callable[[Row], Iterable[Row]]) -> list[Row]:
        seen, todo = {row}, [row]
        objects: list[Row] = []
        for each in todo:
            for other in neighbours(each):
                if other not in seen and not other.external:
                    seen.add(other)
                    (objects if self.is_object(other) else todo).append(other)
        return objects

    def _users_of(self, row: Row) -> list[Row]:
        """Return the rows that require a row."""
        rows = filter(None, map(self._state.rows.get, self._users.get(row.id, ())))
        return [user for user in rows if row.id in user.requires]

    def is_object(self, row: Row) -> bool:
        """Whether a row stands for an object, and does not only keep an order or pass values on."""
        if row.hidden or row.nested or row.has_no_object or row.adopted is not None:
            return False
        try:
            return not class_of(self._run, row).traits.effect_free
        except Refused:  # its plugin is missing, which its own visit or removal reports
            return True

    def _held_by(self, row: Row) -> set[str]:
        keys = set(row.holds)
        # A newer plugin may name keys that the row's did not.
        if self.is_object(row) and not (row.released or row.reclaimable):
            with contextlib.suppress(Refused):
                keys.update(keys_of(class_of(self._run, row), row.properties))
        return keys

    @cached_property
    def _by_key(self) -> Mapping[str, list[Row]]:
        index = defaultdict(list)
        for row in self._state.rows.values():
            for key in {*self._held_by(row), *([row.token] if self.is_object(row) else ())}:
                index[key].append(row)
        return index

    @cached_property
    def _by_name(self) -> Mapping[str, list[Row]]:
        index = defaultdict(list)
        for row in filter(self.is_object, self._state.rows.values()):
            with contextlib.suppress(Refused):
                for key in keys_of(class_of(self._run, row), row.properties, "may_hold"):
                    index[key].append(row)
        return index

    @cached_property
    def _users(self) -> Mapping[str, list[str]]:
        index = defaultdict(list)
        for row in self._state.rows.values():
            for each in row.requires:
                index[each].append(row.id)
        return index
