"""Measures values as the ledger stores them, and bounds what a stack's resources store."""

from __future__ import annotations

from json.encoder import encode_basestring_ascii

from stoker.ledger.records import Row
from stoker.ledger.state import StackState
from stoker.plugin import Json, ResourceError
from stoker.template import Limits
from stoker.template.data import ITEM_SIZE

FREE = 1024
"""The bytes of each resource that `stack_size` does not count, since `resources` bounds them."""

_CONTAINERS, _CONTAINER_SIZE = (dict, list, tuple), 64


def stored_size(value: object, most: int) -> int:
    """Return a value's size, counting a shared part each time. It stops soon after `most`."""
    size, pending = 0, [value]
    while pending and size <= most:
        item = pending.pop()
        if isinstance(item, str):
            size += len(encode_basestring_ascii(item))
        elif isinstance(item, _CONTAINERS):
            size += _CONTAINER_SIZE + ITEM_SIZE * len(item)
            pending += item
            if isinstance(item, dict):
                pending += item.values()
        elif isinstance(item, int):
            size += item.bit_length() // 3
    return size


class StoredValues:
    """The total size of the attributes and private data of one root stack's rows."""

    def __init__(self, state: StackState, limits: Limits) -> None:
        self._state, self._limits = state, limits
        self._total: int | None = None
        """It is measured on first need, and may be too high after rows have shrunk or gone."""
        self._is_exact = False

    def growth(self, old: Json, new: Json) -> int:
        size = stored_size(old, self._limits.stack_size) if old else 0
        return stored_size(new, size + self._limits.stack_size + FREE) - size

    def make_room(self, growth: int) -> None:
        """Count what a row is about to gain, or raise `ResourceError`. A small gain always fits."""
        if growth <= FREE:
            return
        room = self._limits.stack_size - growth + FREE
        if self._total is None or (self._total > room and not self._is_exact):
            rows = (row for row in self._state.rows.values() if not self._state.is_leaving(row))
            self._total, self._is_exact = sum(map(self._size_of, rows)), True
        if self._total > room:
            past = self._limits.past("stack_size")
            raise ResourceError(f"what the stack's resources store would go {past} bytes")
        self._total, self._is_exact = self._total + growth, False

    def _size_of(self, row: Row) -> int:
        held: list[Json] = [row.data, row.attributes, row.borrowed]
        return max(stored_size(held, self._limits.stack_size) - FREE, 0) if any(held) else 0
