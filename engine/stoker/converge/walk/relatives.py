"""Implements the `Relatives` that a type's `preflight` is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from stoker.converge.resource.context import as_peer
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import secrets_of
from stoker.converge.walk.desired import Node
from stoker.converge.walk.row_index import RowIndex
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import ObjectValue
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Peer, Refused, Relatives, Resource
from stoker.plugin.struct import build
from stoker.secrecy import secret_parts


@dataclass(repr=False)
class WalkRelatives(Relatives):
    """The relatives of one node. The node takes on their secrets, since its type may quote them."""

    _run: RunContext
    _index: RowIndex
    _is_leaving: Callable[[Row], bool]
    _node: Node
    _row: Row | None

    def users(self) -> list[Peer]:
        rows = self._index.objects_using(self._row) if self._row else ()
        return self._peers(row for row in rows if not (row.vanished or row.stale))

    def used(self) -> list[Peer]:
        return self._peers(self._index.objects_used_by(self._row) if self._row else ())

    def replaced(self) -> list[Peer]:
        row = self._row
        if row is None or row.external or self._node.spec.deletion_policy == "Retain":
            return []
        try:
            return self._peers(filter(self._index.is_object, [row]))
        except Refused:  # its plugin is missing, which its removal reports
            return []

    def earlier(self, kind: type[Resource]) -> list[Peer]:
        stack: StackContext | None = self._node.stack
        levels = [self._node.after]
        while stack:
            levels.append([*stack.after])
            stack = stack.parent
        for level in levels:
            objects = (each for each in level if isinstance(each, ObjectValue))
            if found := [each for each in objects if issubclass(each.cls, kind)]:
                return [*map(self._planned, found)]
        return []

    def _planned(self, value: ObjectValue) -> Peer:
        self._node.secrets.append(secret_parts(*value.inputs))
        resource = build(value.cls, value.inputs[0])
        return Peer("" if value.id is UNKNOWN else value.id, resource, {}, {})

    def _peers(self, rows: Iterable[Row]) -> list[Peer]:
        made = [row for row in rows if row.physical_id]
        self._node.secrets += filter(None, map(secrets_of, made))
        return [as_peer(self._run, row)._replace(leaving=self._is_leaving(row)) for row in made]
