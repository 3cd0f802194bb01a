"""Finds what a plan would delete in one place and create in another, to suggest a move."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from stoker.plugin import Json, is_known


class Sighting(NamedTuple):
    """A resource that a plan would create or delete."""

    path: str
    plugin: str
    """Its plugin's identity, or its template's file."""
    values: Mapping[str, Json]


def suggest_moves(deleted: Sequence[Sighting], created: Sequence[Sighting]) -> dict[str, str]:
    """Old path to new path, for twins: of one plugin, and equal in all that is known."""
    moves: dict[str, str] = {}
    taken: set[str] = set()
    indexes: dict[tuple[str, tuple[str, ...]], dict[str, dict[str, Sighting]]] = {}
    for new in sorted(created, key=lambda each: each.path.count("/")) if deleted else ():
        if _lies_within(new.path, taken):
            continue
        known = tuple(sorted(name for name, value in new.values.items() if is_known(value)))
        if (new.plugin, known) not in indexes:
            indexes[new.plugin, known] = _index(deleted, new.plugin, known)
        twins = indexes[new.plugin, known].get(_key(new.values, known), {})
        name = _name(new.path)
        old = twins.pop(name if name in twins else next(iter(twins), ""), None)
        if old and old.path != new.path and not _lies_within(f"{old.path}/", moves):
            moves[old.path] = new.path
            taken.add(new.path)
    return moves


def _index(
    deleted: Iterable[Sighting], plugin: str, names: Sequence[str]
) -> dict[str, dict[str, Sighting]]:
    index: dict[str, dict[str, Sighting]] = {}
    for old in deleted:
        if old.plugin == plugin:
            twins = index.setdefault(_key(old.values, names), {})
            twins[old.path if _name(old.path) in twins else _name(old.path)] = old
    return index


def _key(values: Mapping[str, Json], names: Sequence[str]) -> str:
    return json.dumps([values.get(name) for name in names], sort_keys=True)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _lies_within(path: str, holders: Container[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in holders:
            return True
    return False
