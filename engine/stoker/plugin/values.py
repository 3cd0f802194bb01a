"""The values that templates and plugins exchange, and helpers for them."""

from __future__ import annotations

import enum
from bisect import bisect
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Final, TypeAlias

Json: TypeAlias = Any
"""Any JSON value: null, a boolean, a number, text, a list, or a map whose keys are text."""

MASK: Final = "******"
"""The text that is printed in place of a secret."""

_LONGEST_WORD = 256
_ALL_COMPARED = 500
"""Among more choices than this, a word is compared only with those that start or end like it."""
_NEIGHBOURS = 20


class Unknown(enum.Enum):
    """The type of `UNKNOWN`."""

    UNKNOWN = "(known after apply)"

    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final = Unknown.UNKNOWN
"""Stands in a plan for a value that a resource has not yet produced. Handlers never see it."""


class NotYetKnown(BaseException):
    """Raised when a pure method reads an `UNKNOWN` property. The plan then says "may".

    It is not an `Exception`, so that the method's own `except Exception` cannot swallow it.
    """


class Action(enum.StrEnum):
    """The action on a resource or a stack. It is the first half of a status."""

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
    """Return whether a value has no `UNKNOWN` at any depth."""
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    if isinstance(value, list):
        return all(map(is_known, value))
    return value is not UNKNOWN


def dig(value: Json, path: Iterable[Json]) -> Json:
    """Return the part of a value at a `get_attr` path, or null if there is no such part."""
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
    """Return a hint that names the closest choice, or empty text if none is close."""
    close = _choices(tuple(choices)).closest(word[:_LONGEST_WORD].lower())
    return f'did you mean "{close}"?' if close else ""


class _Choices:
    """Remembers its answers, since a thousand resources may have the same mistake."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        self._by_lower = {choice.lower(): choice for choice in choices}
        self._by_start = sorted(self._by_lower)
        self._by_end = sorted(each[::-1] for each in self._by_lower)
        self.closest = lru_cache(maxsize=256)(self._search)

    def _search(self, word: str) -> str:
        import difflib

        near = self._by_start
        if len(near) > _ALL_COMPARED:
            near = [*_around(word, near), *(e[::-1] for e in _around(word[::-1], self._by_end))]
        close = difflib.get_close_matches(word, near, n=1)
        return self._by_lower[close[0]] if close else ""


_choices = lru_cache(maxsize=32)(_Choices)


def _around(word: str, in_order: list[str]) -> list[str]:
    position = bisect(in_order, word)
    return in_order[max(position - _NEIGHBOURS, 0) : position + _NEIGHBOURS]


def masked_repr(record: Any, *secret: str) -> str:
    """Return the `repr` of a named tuple, with the given fields masked."""
    fields = record._asdict().items()
    shown = (f"{name}={MASK if name in secret else repr(value)}" for name, value in fields)
    return f"{type(record).__name__}({', '.join(shown)})"


def same(a: Json, b: Json) -> bool:
    """Return whether two values are equal as JSON, in which true does not equal 1."""
    return bool(a == b) and (type(a) is str or _has_same_booleans(a, b))


def _has_same_booleans(a: Json, b: Json) -> bool:
    """Of two equal values, return whether each has a boolean just where the other has one."""
    if isinstance(a, dict):
        keys: Iterable[Json] = a
    elif isinstance(a, list):
        keys = range(len(a))
    else:
        return isinstance(a, bool) == isinstance(b, bool)
    for key in keys:
        item = a[key]
        if not (type(item) is str or item is b[key] or _has_same_booleans(item, b[key])):
            return False
    return True
