"""Finds the values of hidden parameters where Heat shows them all the same."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from stoker.plugin import Json

_MASK: Final = "******"


def recover(export: dict[str, Json]) -> None:
    """Put each value that can be found in place of its mask, in the export's environment."""
    for section in ("parameters", "parameter_defaults"):
        values = export["environment"].get(section) or {}
        for name in [name for name, value in values.items() if value == _MASK]:
            # A default counts only where nothing else gives the parameter a value.
            stacks = [export] if section == "parameters" else _left_to_defaults(export, name)
            found = (each for stack in stacks for each in _values_of(stack, name))
            values[name] = next((each for each in found if each not in (_MASK, None)), _MASK)


def _definitions(stack: Json) -> Iterator[tuple[Json, Json]]:
    """Yield the properties that each resource was written with, and the resource."""
    for name, definition in (stack["template"].get("resources") or {}).items():
        if name in stack["resources"] and isinstance(definition.get("properties", {}), dict):
            yield definition.get("properties", {}), stack["resources"][name]


def _left_to_defaults(stack: Json, name: str, *, is_root: bool = True) -> Iterator[Json]:
    if not is_root or name not in (stack["environment"].get("parameters") or {}):
        yield stack
    for properties, resource in _definitions(stack):
        if "resources" in resource:
            found = _left_to_defaults(resource, name, is_root=False)
            yield from (each for each in found if each is not resource or name not in properties)


def _values_of(stack: Json, name: str) -> Iterator[Json]:
    """Yield what Heat shows in each place to which a stack passes a parameter unchanged."""
    read = {"get_param": name}
    yield stack["parameters"].get(name)
    for key, output in (stack["template"].get("outputs") or {}).items():
        if isinstance(output, dict) and output.get("value") == read and "condition" not in output:
            yield stack["outputs"].get(key)
    for properties, resource in _definitions(stack):
        for key, written in properties.items():
            if "resources" in resource:
                yield from _values_of(resource, key) if written == read else ()
            elif key in ("value", "config"):  # an attribute of that name is the property itself
                yield _within(written, resource["attributes"].get(key), read)


def _within(written: Json, shown: Json, read: Json) -> Json:
    """Return the part of an evaluated value that a call gave, if it can be told for certain."""
    if written == read:
        return shown
    if not isinstance(written, dict):
        return None
    if written.keys() == {"str_replace"}:
        return _within_text(written["str_replace"], shown, read)
    if isinstance(shown, dict) and written.keys() == shown.keys():
        found = (_within(each, shown[key], read) for key, each in written.items())
        return next((each for each in found if each is not None), None)
    return None


def _within_text(call: Json, shown: Json, read: Json) -> str | None:
    """A value is certain if it is the only substitution, and is made once."""
    if not (isinstance(call, dict) and isinstance(params := call.get("params"), dict)):
        return None
    text = call.get("template")
    if not (isinstance(text, str) and isinstance(shown, str) and [*params.values()] == [read]):
        return None
    before, *rest = text.split(next(iter(params)))
    match = len(rest) == 1 and re.fullmatch(
        f"{re.escape(before)}(.*){re.escape(rest[0])}", shown, re.S
    )
    return match[1] if match else None
