"""Converts a value between its three forms: a template's, a state's, and the protocol's.

A state's form is the JSON that Terraform stores, and any part of it may be `UNKNOWN`. It has every
field of each object, and a dynamic value is a map of its `type` and its `value`. Its sets are in
one order, so that equal values compare as equal.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Final

import msgpack

from stoker.plugin import UNKNOWN, Json, is_known
from stoker_terraform.schema import Field, Type, decode_type

_UNKNOWN: Final = msgpack.ExtType(0, b"\0")


def from_template(type: Type, value: Json) -> Json:
    if value is None or value is UNKNOWN:
        return value
    if type.kind == "dynamic":
        written = _type_of(value)
        return {"type": written, "value": from_template(decode_type(written), value)}
    return _tidied(type, _converted(type, value, from_template))


def to_template(type: Type, value: Json) -> Json:
    if value is None or value is UNKNOWN:
        return value
    if type.kind == "dynamic":
        return to_template(decode_type(value["type"]), value["value"])
    return _converted(type, value, to_template)


def attributes_of(type: Type, state: Json) -> dict[str, Json]:
    """Return the fields of an object that are wholly known, as a template reads them."""
    fields = to_template(type, state).items()
    return {
        name: each for name, each in fields if not type.fields[name].write_only if is_known(each)
    }


def pack(type: Type, value: Json) -> bytes:
    return bytes(msgpack.packb(_packable(type, value)))


def unpack(type: Type, data: bytes, unknown: Json = UNKNOWN) -> Json:
    """Return a value from its packed form, with `unknown` for each part that is not known."""

    def read(type: Type, value: Json) -> Json:
        if value is None or value is UNKNOWN:
            return value
        if type.kind == "dynamic":
            written = json.loads(value[0])
            return {"type": written, "value": read(decode_type(written), value[1])}
        return _tidied(type, _converted(type, value, read))

    return read(type, msgpack.unpackb(data, ext_hook=lambda code, data: unknown))


def absent(field: Field) -> Json:
    """Return the value of a field that is left out. A provider takes no null list of blocks."""
    if field.is_group:
        return from_template(field.type, {})
    if not field.is_block or field.type.kind == "object":
        return None
    return {} if field.type.kind == "map" else []


def in_order(items: list[Json]) -> list[Json]:
    """Return a set's items in their one order, each once. Unknown ones may yet differ."""
    keys = [json.dumps(each, sort_keys=True, default=repr) for each in items]
    unique = {(key, 0 if is_known(items[at]) else at): items[at] for at, key in enumerate(keys)}
    return [unique[key] for key in sorted(unique)]


def _converted(type: Type, value: Json, convert: Callable[[Type, Json], Json]) -> Json:
    """Return a value whose direct parts have been through a function."""
    if type.kind == "object":
        return {name: convert(each.type, value.get(name)) for name, each in type.fields.items()}
    if type.kind == "tuple":
        return [convert(*each) for each in zip(type.items, value, strict=True)]
    if type.kind == "map":
        return {key: convert(type.items[0], each) for key, each in value.items()}
    return [convert(type.items[0], each) for each in value] if type.items else value


def _tidied(type: Type, value: Json) -> Json:
    if type.kind == "object":
        blocks = (name for name, each in type.fields.items() if each.is_block)
        return value | {name: absent(type.fields[name]) for name in blocks if value[name] is None}
    if type.kind == "number" and not isinstance(value, int):
        if isinstance(value, str) and value.lstrip("-").isdigit():
            return int(value)
        return int(number) if (number := float(value)).is_integer() else number
    return in_order(value) if type.kind == "set" else value


def _packable(type: Type, value: Json) -> Json:
    if value is None or value is UNKNOWN:
        return value and _UNKNOWN
    if type.kind == "dynamic":
        written = json.dumps(value["type"], separators=(",", ":"), sort_keys=True)
        return [written.encode(), _packable(decode_type(value["type"]), value["value"])]
    if type.kind == "number" and not (isinstance(value, int) and abs(value) < 2**63):
        return repr(value)  # as a float, 0.1 would arrive as 0.1000000000000000055
    return _converted(type, value, _packable)


def _type_of(value: Json) -> Json:
    """Return the type, in its JSON form, that Terraform would give a value that is written so."""
    if isinstance(value, dict):
        return ["object", {key: _type_of(each) for key, each in value.items()}]
    if isinstance(value, list):
        return ["tuple", [_type_of(each) for each in value]]
    return {str: "string", bool: "bool", int: "number", float: "number"}.get(type(value), "dynamic")
