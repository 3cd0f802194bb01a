"""Constraints on a value. Properties list them in `Annotated`, and parameters use them too."""

from __future__ import annotations

import json
from typing import ClassVar

from stoker.plugin.values import UNKNOWN, Json


class Constraint:
    """The base class of checks that need no I/O. Its `str` is the text after "it must be"."""

    # These are not tuples, because `Annotated` caches by equality and would then confuse
    # Range(1, 2) with Length(1, 2).
    kinds: ClassVar[tuple[str, ...]]
    """The kinds of value that the constraint can be applied to."""
    description: str | None

    def accepts(self, value: Json) -> bool:
        """Return whether a value, which is of one of the `kinds`, meets the constraint."""
        raise NotImplementedError

    def problem(self, value: Json) -> str | None:
        """Return an error message that does not quote the value, or None if the value is valid."""
        return None if self.accepts(value) else self.description or f"must be {self}"


class _Bounds(Constraint):
    """A constraint with a minimum and a maximum, both optional."""

    def __init__(
        self, min: float | None = None, max: float | None = None, description: str | None = None
    ) -> None:
        self.min, self.max, self.description = min, max, description

    def _within(self, number: float) -> bool:
        return (self.min is None or number >= self.min) and (self.max is None or number <= self.max)

    def _span(self) -> str:
        if self.min is None:
            return "any number" if self.max is None else f"at most {self.max}"
        if self.max is None:
            return f"at least {self.min}"
        return f"exactly {self.min}" if self.min == self.max else f"from {self.min} to {self.max}"


class Range(_Bounds):
    """Requires a number to be between `min` and `max`, inclusive."""

    kinds = ("integer", "number")

    def accepts(self, value: Json) -> bool:
        return self._within(value)

    def __str__(self) -> str:
        return self._span()


class Length(_Bounds):
    """Requires the length of a text, a list or a map to be between `min` and `max`, inclusive."""

    kinds = ("string", "list", "map")

    def accepts(self, value: Json) -> bool:
        return self._within(len(value))

    def __str__(self) -> str:
        return f"{self._span()} in length"


class Modulo(Constraint):
    """Requires a number to leave the remainder `offset` when it is divided by `step`."""

    kinds = ("integer", "number")

    def __init__(self, step: float, offset: float, description: str | None = None) -> None:
        self.step, self.offset, self.description = step, offset, description

    def accepts(self, value: Json) -> bool:
        return bool(value % self.step == self.offset)

    def __str__(self) -> str:
        multiple = f"a multiple of {self.step}"
        return f"{multiple}, plus {self.offset}" if self.offset else multiple


class AllowedValues(Constraint):
    """Requires a value, or every item of a list, to be one of the given values."""

    kinds = ("string", "integer", "number", "boolean", "list", "any")

    def __init__(self, *values: Json, description: str | None = None) -> None:
        self.values, self.description = values, description

    def accepts(self, value: Json) -> bool:
        if isinstance(value, list):
            return all(item is UNKNOWN or item in self.values for item in value)
        return value in self.values

    def __str__(self) -> str:
        return "one of " + ", ".join(json.dumps(each, ensure_ascii=False) for each in self.values)


class AllowedPattern(Constraint):
    """Requires a whole text to match a regular expression. A match has a time limit."""

    kinds = ("string",)

    def __init__(self, pattern: str, description: str | None = None) -> None:
        from stoker.plugin.patterns import Pattern  # `regex` is slow to import

        self.pattern, self.description = pattern, description
        self._compiled = Pattern(pattern)

    def accepts(self, value: Json) -> bool:
        return self.problem(value) is None

    def problem(self, value: Json) -> str | None:
        try:
            return None if self._compiled.matches(value) else self.description or f"must be {self}"
        except TimeoutError:
            return (
                f"takes too long to check against {self.pattern}; "
                "write the pattern so that a text can match it in only one way"
            )

    def __str__(self) -> str:
        return f"a match for {self.pattern}"


class Custom:
    """Refers by name to a constraint that a plugin provides, such as `ip_addr` or `nova.flavor`."""

    def __init__(self, name: str, description: str | None = None) -> None:
        self.name, self.description = name, description

    def __str__(self) -> str:
        return f"a valid {self.name}"
