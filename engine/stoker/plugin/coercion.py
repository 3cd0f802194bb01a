"""Converts a value to a property's type, by HOT's rules. Parameters have more lenient rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Final

from stoker.plugin.errors import Invalid
from stoker.plugin.schema import ValueKind
from stoker.plugin.values import UNKNOWN, Json


def coerce(kind: ValueKind, value: Json) -> Json:
    """Convert a value to the given kind. Null and `UNKNOWN` are returned unchanged.

    The kinds are string, integer, number, boolean, list, map and any. A value that cannot be
    converted raises `Invalid`, with a message that does not quote the value.
    """
    return value if value is None or value is UNKNOWN else CONVERTERS[kind](value)


def _string(value: Json) -> str:
    if isinstance(value, str | int):
        try:
            return str(value)
        except ValueError:  # more digits than Python will print
            pass
    raise Invalid("must be text", hint="put it in quotes" if isinstance(value, float) else "")


def _integer(value: Json) -> int:
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        raise Invalid("must be an integer") from None


def _number(value: Json) -> float:
    if not isinstance(value, float):
        try:
            return int(value)
        except (TypeError, ValueError):
            pass
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise Invalid("must be a number")


def _boolean(value: Json) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise Invalid("must be true or false")


def _list(value: Json) -> Json:
    if isinstance(value, list):
        return value
    raise Invalid("must be a list", hint="even a single item goes in [brackets]")


def _map(value: Json) -> Json:
    if isinstance(value, dict):
        return value
    raise Invalid("must be a map")


CONVERTERS: Final[Mapping[ValueKind, Callable[[Json], Json]]] = {
    "string": _string,
    "integer": _integer,
    "number": _number,
    "boolean": _boolean,
    "list": _list,
    "map": _map,
    "any": lambda value: value,
}
