"""The values that templates and plugins exchange."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, Final, TypeAlias

Json: TypeAlias = Any
"""What JSON can hold: null, booleans, numbers, text, lists, and maps whose keys are text."""

MASK: Final = "******"
"""Printed in place of a secret."""


class Unknown(enum.Enum):
    """The type of `UNKNOWN`."""

    UNKNOWN = "(known after apply)"

    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final = Unknown.UNKNOWN
"""In a plan, a value that a resource has yet to produce. Handlers never see it."""


class NotYetKnown(BaseException):
    """Ends a pure hook that reads an `UNKNOWN` property; the plan then says "may".

    It is no `Exception`, so that a hook's own `except Exception` cannot turn it into an answer.
    """


class Action(enum.StrEnum):
    """What is being done to a resource or a stack: the first half of a status."""

    INIT = "INIT"
    CREATE = "CREATE"
    UPDATE = "UPDATE"
    DELETE = "DELETE"
    ROLLBACK = "ROLLBACK"
    SUSPEND = "SUSPEND"
    RESUME = "RESUME"
    CHECK = "CHECK"
    SNAPSHOT = "SNAPSHOT"
    ADOPT = "ADOPT"


def is_known(value: Json) -> bool:
    """Whether a value is free of `UNKNOWN` at every depth."""
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    if isinstance(value, list):
        return all(map(is_known, value))
    return value is not UNKNOWN


def dig(value: Json, path: Iterable[Json]) -> Json:
    """Follow the path of a `get_attr` into a value. A path that leads nowhere gives null."""
    for key in path:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if not isinstance(value, dict | list | str) or not isinstance(key, str | int):
            return None
        try:
            value = value[key]  # type: ignore[index]
        except (LookupError, TypeError):
            return None
    return value


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or nothing where none is close."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f'did you mean "{by_lower[close[0]]}"?' if close else ""


def masked_repr(record: Any, *secret: str) -> str:
    """The `repr` of a named tuple, with the fields that may hold a secret masked."""
    fields = record._asdict().items()
    shown = (f"{name}={MASK if name in secret else repr(value)}" for name, value in fields)
    return f"{type(record).__name__}({', '.join(shown)})"


def same(a: Json, b: Json) -> bool:
    """Equal as JSON: unlike in Python, true is not 1."""
    if a != b:
        return False
    if a is b or type(a) is str:
        return True
    if isinstance(a, dict):
        return all(map(same, a.values(), map(b.get, a)))
    if isinstance(a, list):
        return all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool)
