"""Finds the values of hidden parameters where Heat shows them all the same."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Final

from stoker.plugin import Json
from stoker_openstack.apis.heat import Heat
from stoker_openstack.heat import reading

_MASK: Final = "******"
_ID: Final = re.compile(r"[0-9a-f-]{32,36}")


async def recover(heat: Heat, export: dict[str, Json]) -> None:
    """Put each value that can be found in place of its mask, in the export's environment."""
    for section in ("parameters", "parameter_defaults"):
        values = export["environment"].get(section) or {}
        for name in [name for name, value in values.items() if value == _MASK]:
            # A default counts only where nothing else gives the parameter a value.
            for stack in [export] if section == "parameters" else _left_to_defaults(export, name):
                if (found := await _value(heat, stack, name)) is not None:
                    values[name] = found
                    break


async def _value(heat: Heat, stack: Json, name: str) -> Json:
    async with aclosing(_values_of(heat, stack, name)) as found:
        async for each in found:
            if each not in (_MASK, None):
                return each
    return None


def _definitions(stack: Json) -> Iterator[tuple[str, Json, Json]]:
    """Yield each resource's name, the properties that it was written with, and the resource."""
    for name, definition in (stack["template"].get("resources") or {}).items():
        if name in stack["resources"] and isinstance(definition.get("properties", {}), dict):
            yield name, definition.get("properties", {}), stack["resources"][name]


def _left_to_defaults(stack: Json, name: str, *, is_root: bool = True) -> Iterator[Json]:
    if not is_root or name not in (stack["environment"].get("parameters") or {}):
        yield stack
    for _, properties, resource in _definitions(stack):
        if "resources" in resource:
            found = _left_to_defaults(resource, name, is_root=False)
            yield from (each for each in found if each is not resource or name not in properties)


async def _values_of(heat: Heat, stack: Json, name: str) -> AsyncGenerator[Json]:
    """Yield what Heat shows in each place to which a stack passes a parameter unchanged."""
    read = {"get_param": name}
    yield stack["parameters"].get(name)
    for key, output in (stack["template"].get("outputs") or {}).items():
        if isinstance(output, dict) and output.get("value") == read and "condition" not in output:
            yield stack["outputs"].get(key)
    for own, properties, resource in _definitions(stack):
        if str(read) not in str(properties):
            continue
        found = _within(properties, await reading.last_properties(heat, stack, own), read)
        if "resources" in resource:
            yield found
            for key in (key for key, written in properties.items() if written == read):
                yield await _value(heat, resource, key)
        else:
            # Heat may have put an ID in place of a name, or have converted a value's type.
            yield found if isinstance(found, str) and not _ID.fullmatch(found) else None
            for key in properties.keys() & {"value", "config"}:  # these are attributes too
                yield _within(properties[key], resource["attributes"].get(key), read)


def _within(written: Json, shown: Json, read: Json) -> Json:
    """Return the part of an evaluated value that a call gave, if it can be told for certain."""
    if written == read:
        return shown
    if not isinstance(written, dict):
        return None
    if written.keys() == {"str_replace"}:
        return _within_text(written["str_replace"], shown, read)
    if isinstance(shown, dict) and written.keys() <= shown.keys():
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
