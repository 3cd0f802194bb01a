"""Applies a class's `Replace`, `Add` and `Delete` rules to a map as it was written."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Final, TypeAlias

from stoker.plugin.declarations import old_spellings
from stoker.plugin.rules import Add, Delete, Replace
from stoker.plugin.schema import Path, Schema
from stoker.plugin.struct import plain
from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.properties.diagnostics import Diagnostics

Translate: TypeAlias = Callable[[Mapping[str, Json], Path, Diagnostics], Mapping[str, Json]]

_EMPTY: Final[tuple[Json, ...]] = (None, "", [], {})
"""The values that count as not given. Templates often pass both spellings, with one empty."""


def translator(schema: Schema) -> Translate:
    """A function that gives the map in today's spelling. It never changes its argument."""
    old = old_spellings(schema, schema.rules)
    steps: list[Callable[[dict[str, Json], Path, Diagnostics], None]] = []
    for rule in schema.rules:
        if isinstance(rule, Replace):
            steps.append(partial(_replace, rule))
        elif isinstance(rule, Add):
            steps.append(partial(_add, rule, rule.source in old))
        else:
            steps.append(partial(_delete, rule))
    adds = [rule for rule in schema.rules if isinstance(rule, Add)]
    always = any(rule.values for rule in adds)
    sources = {path.split(".")[0] for path in (*old, *(rule.source or "" for rule in adds))}
    obsolete_keys = sources - schema.properties.keys()

    def translate(
        value: Mapping[str, Json], at: Path, diagnostics: Diagnostics
    ) -> Mapping[str, Json]:
        if not always and sources.isdisjoint(value):
            return value
        result = dict(value)
        for step in steps:
            step(result, at, diagnostics)
        for name in obsolete_keys:
            if result.get(name) in (None, {}, UNKNOWN):
                result.pop(name, None)
        return result

    return translate


def _replace(rule: Replace, values: dict[str, Json], at: Path, diagnostics: Diagnostics) -> None:
    old, new = rule.old.split("."), rule.new.split(".")
    value = take_at(values, old)
    if value is None:
        return
    if old != new and value is not UNKNOWN:
        diagnostics.warn((*at, *old), f'"{rule.old}" is deprecated', f'use "{rule.new}"')
    present = _get(values, new)
    if present is not None and value in _EMPTY:
        return
    if present not in _EMPTY:
        if value is not UNKNOWN and present is not UNKNOWN:  # either may yet turn out empty
            other = ".".join(map(str, diagnostics.as_written((*at, *new))[len(at) :]))
            message = f'"{rule.old}" and "{other}" cannot both be given'
            diagnostics.fail((*at, *old), message, f'keep only "{rule.new}"')
        value = UNKNOWN
    diagnostics.moved((*at, *old), (*at, *new), reshaped=rule.convert is not None)
    if rule.convert is not None:
        try:
            value = rule.convert(plain(value)) if is_known(value) else UNKNOWN
        except Exception as error:
            value = diagnostics.fail_with_error((*at, *new), error, "its translation")
    put_at(values, new, value)


def _add(
    rule: Add, outdated: bool, values: dict[str, Json], at: Path, diagnostics: Diagnostics
) -> None:
    to, source = rule.to.split("."), rule.source.split(".") if rule.source else []
    value = (take_at if outdated else _get)(values, source) if source else None
    if outdated and value not in (None, UNKNOWN):
        diagnostics.warn((*at, *source), f'"{rule.source}" is deprecated', f'use "{rule.to}"')
    items = [] if value in _EMPTY else value if isinstance(value, list) else [value]
    present = _get(values, to)
    if present is None:
        present = []
    if not isinstance(present, list) or not (items or rule.values):
        return
    for index in range(len(items)):
        origin = (*at, *source, index) if items is value else (*at, *source)
        diagnostics.moved(origin, (*at, *to, len(present) + index))
    put_at(values, to, value if value is UNKNOWN else [*present, *items, *plain(list(rule.values))])


def _delete(rule: Delete, values: dict[str, Json], at: Path, diagnostics: Diagnostics) -> None:
    old = rule.old.split(".")
    if take_at(values, old) not in (None, UNKNOWN):
        diagnostics.warn((*at, *old), f'"{rule.old}" has no effect', rule.reason or "remove it")


def _get(value: Json, path: Sequence[str]) -> Json:
    for name in path:
        if not isinstance(value, dict):
            return UNKNOWN if value is UNKNOWN else None
        value = value.get(name)
    return value


def take_at(values: dict[str, Json], path: Sequence[str]) -> Json:
    value = _get(values, path)
    if isinstance(_get(values, path[:-1]), dict):
        _writable_map(values, path[:-1]).pop(path[-1], None)
    return value


def put_at(values: dict[str, Json], path: Sequence[str], value: Json) -> None:
    _writable_map(values, path[:-1])[path[-1]] = value


def _writable_map(values: dict[str, Json], path: Sequence[str]) -> dict[str, Json]:
    """The map at the path, made or copied so that it can be changed."""
    for name in path:
        inner = values.get(name)
        if inner is not None and not isinstance(inner, dict):
            return {}  # unknown, or a fault that coercion will report
        values[name] = dict(inner or {})
        values = values[name]
    return values
