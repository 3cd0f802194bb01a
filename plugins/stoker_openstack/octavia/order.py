"""Works out the order of a listener's L7 policies. It does no I/O.

`stated` has each policy that is to stay, with the position that its template gives it or None.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Move(NamedTuple):
    """One update of a policy's position, which Octavia counts from 1."""

    id: str
    position: int


def _by_position(present: Sequence[str], stated: Mapping[str, int | None]) -> list[str]:
    return sorted((id for id in present if stated.get(id)), key=lambda id: stated[id] or 0)


def wanted(present: Sequence[str], stated: Mapping[str, int | None]) -> list[str]:
    """Return the order in which each has its position, as far as there are enough policies."""
    order, last = [id for id in present if id in stated and not stated[id]], -1
    for id in _by_position(present, stated):
        last = min(max((stated[id] or 0) - 1, last + 1), len(order))
        order.insert(last, id)
    return order


def next_move(present: Sequence[str], stated: Mapping[str, int | None]) -> Move | None:
    """Return the next step towards the wanted order. Only a policy with a position is moved."""
    order = wanted(present, stated)
    placed = {id for id in order if not stated[id]}
    for id in _by_position(present, stated):
        placed.add(id)
        if [each for each in present if each in placed] != [
            each for each in order if each in placed
        ]:
            others, at = [each for each in present if each != id], order.index(id)
            return Move(id, others.index(order[at - 1]) + 2 if at else 1)
    return None
