"""Keeps the values that an earlier release of a plugin stored from looking like a change."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from stoker.plugin.declarations import old_spellings
from stoker.plugin.rules import Replace
from stoker.plugin.schema import Schema, Shape
from stoker.plugin.struct import plain
from stoker.plugin.values import Json, same
from stoker.properties.checking import checked_defaults
from stoker.properties.translation import put_at, take_at

IsEarlierDefault = Callable[[str, Json], bool]
"""Says whether a stored value was once the default of the property with that dotted path."""


def _schemas(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema]]:
    """Yield a schema and those inside it, each with the dotted path that leads to its keys."""
    yield prefix, schema
    for name, each in schema.properties.items():
        if inner := each.shape.inner:
            yield from _schemas(inner, f"{prefix}{name}.")


def _renames(schema: Schema) -> list[Replace]:
    rules = (rule for rule in schema.rules if isinstance(rule, Replace))
    return [rule for rule in rules if rule.old.partition(".")[0] not in schema.properties]


@cache
def former_paths(schema: Schema) -> Sequence[tuple[str, str]]:
    """Return the old and the new dotted path of each renamed property, outermost first."""
    return [(at + r.old, at + r.new) for at, each in _schemas(schema) for r in _renames(each)]


def spellings(schema: Schema, path: str) -> set[str]:
    """Return the keys, of today or earlier, without one of which a template cannot set a path."""
    moved = (
        old.partition(".")[0]
        for at, each in _schemas(schema)
        for old, new in old_spellings(each, each.rules).items()
        if new and (path.startswith(at + new) or (at + new).startswith(path))
    )
    return {path.rpartition(".")[2], *moved}


def renamed(schema: Schema, stored: Mapping[str, Json]) -> dict[str, Json]:
    """Return stored values under today's names, at every depth."""
    values: dict[str, Json] = plain(dict(stored))
    for rule in _renames(schema):
        if rule.old.partition(".")[0] in stored:
            value = take_at(values, rule.old.split("."))
            if value is not None:
                put_at(values, rule.new.split("."), rule.convert(value) if rule.convert else value)
            elif "." not in rule.new:
                values.setdefault(rule.new, None)
    for name in values.keys() & schema.properties.keys():
        values[name] = _renamed_within(schema.properties[name].shape, values[name])
    return {name: value for name, value in values.items() if name in schema.properties}


def _renamed_within(shape: Shape, value: Json) -> Json:
    if shape.schema and isinstance(value, dict):
        return renamed(shape.schema, value)
    if shape.item and isinstance(value, dict):
        return {key: _renamed_within(shape.item, item) for key, item in value.items()}
    if shape.item and isinstance(value, list):
        return [_renamed_within(shape.item, item) for item in value]
    return value


@cache
def defaults_of(schema: Schema) -> Mapping[str, Json]:
    """Return the default of every optional property at every depth, by dotted path."""
    return {
        at + name: default
        for at, each in _schemas(schema)
        for name, default in checked_defaults(each).items()
        if not each.properties[name].required
    }


class Reconciler:
    """Compares one object's stored values with what its template now gives.

    Where the template is silent, the object keeps the default that it was made with, and a
    property that the plugin has gained counts as having had its default.
    """

    def __init__(self, is_earlier_default: IsEarlierDefault) -> None:
        self._is_earlier_default = is_earlier_default
        self.kept: dict[str, Json] = {}
        """By dotted path, the earlier defaults that were kept."""

    def reconcile(
        self, schema: Schema, written: Json, wanted: Json, stored: Json, at: str = ""
    ) -> tuple[Json, Json]:
        """Return the wanted and the stored values, changed so that only real changes differ."""
        written = written if isinstance(written, dict) else {}
        defaults, new, old = checked_defaults(schema), dict(wanted), {}
        for name, each in schema.properties.items():
            given = (written.get(spelling) for spelling in (name, *each.formerly))
            value, path = next((one for one in given if one is not None), None), at + name
            is_default = value is None and (each.shape.resolve or same(new[name], defaults[name]))
            if not is_default:
                earlier = stored.get(name, defaults[name])
                new[name], old[name] = self._within(each.shape, value, new[name], earlier, path)
            elif name not in stored or (stored[name] is None and not each.shape.nullable):
                old[name] = new[name] if defaults[name] is not None else None
            else:
                old[name] = stored[name]
                if not same(old[name], new[name]) and self._is_earlier_default(path, old[name]):
                    self.kept[path] = new[name] = old[name]
        return new, old

    def _within(
        self, shape: Shape, written: Json, wanted: Json, stored: Json, path: str
    ) -> tuple[Json, Json]:
        if not shape.inner or type(wanted) is not type(stored) or same(wanted, stored):
            return wanted, stored
        if shape.schema and isinstance(wanted, dict):
            return self.reconcile(shape.schema, written, wanted, stored, f"{path}.")
        if not (shape.item and isinstance(wanted, list | dict)):
            return wanted, stored
        wanted, stored = wanted.copy(), stored.copy()
        for key in _keys(wanted) & _keys(stored):
            given = (
                written[key] if type(written) is type(wanted) and key in _keys(written) else None
            )
            wanted[key], stored[key] = self._within(
                shape.item, given, wanted[key], stored[key], path
            )
        return wanted, stored


def _keys(value: Json) -> Json:
    return value.keys() if isinstance(value, dict) else dict.fromkeys(range(len(value))).keys()


def lookup_key(path: str, value: Json) -> str:
    """Return the key under which a row remembers what a property's value was resolved to."""
    return f"{path}={json.dumps(value, sort_keys=True)}"
