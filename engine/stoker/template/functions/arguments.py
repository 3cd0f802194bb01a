"""Checks of arguments that several functions share."""

from __future__ import annotations

from collections.abc import Callable

from stoker.plugin.values import UNKNOWN, Json
from stoker.template.data import kind_of
from stoker.template.expressions import Expr
from stoker.template.report import FunctionError
from stoker.template.scope import FunctionContext


def list_of(least: int, most: float | None = None) -> Callable[[Expr], bool]:
    """A test for a list of `least` items, or of `least` to `most`."""
    longest = most or least
    return lambda args: isinstance(args, list) and least <= len(args) <= longest


def expect(value: Json, kind: type, what: str) -> None:
    """Refuse a value that is known not to be text, a list or a map."""
    if value is not UNKNOWN and not isinstance(value, kind):
        raise FunctionError(f"{what} must be {kind_of(kind())}, not {kind_of(value)}")


def compare(context: FunctionContext, value: Json, others: list[Json]) -> None:
    """Record which values are compared with text, which a lossy scalar would fail to match."""
    if isinstance(value, str):
        context.as_text(*others)
    elif any(isinstance(each, str) for each in others):
        context.as_text(value)


def whole_number(value: Json, what: str) -> int:
    try:
        return int(value)
    except (TypeError, ValueError):
        raise FunctionError(f"{what} must be a whole number") from None
