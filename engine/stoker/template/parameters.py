"""A parameter, and how a value is converted to its type and checked."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from stoker.errors import Location
from stoker.plugin.constraints import AllowedPattern, Constraint, Custom
from stoker.plugin.values import MASK, UNKNOWN, Json, is_known
from stoker.template.data import checked_scalar, from_json_text, kind_of
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span
from stoker.template.origin import Origin
from stoker.template.paths import Path
from stoker.template.pattern_budget import PatternBudget

STRING, NUMBER, BOOLEAN, LIST, JSON = "string", "number", "boolean", "comma_delimited_list", "json"

_TRUE = ("true", "t", "yes", "y", "on", "1")
_FALSE = ("false", "f", "no", "n", "off", "0")


@dataclass(slots=True, eq=False, repr=False)
class Parameter:
    """A parameter's declaration. The types have HOT's names in every dialect."""

    name: str
    type: str
    origin: Origin
    path: Path
    default: Json = None
    """As it is written."""
    hidden: bool = False
    immutable: bool = False
    description: str = ""
    label: str = ""
    tags: tuple[Json, ...] = ()
    constraints: tuple[Constraint | Custom, ...] = ()
    faulty: bool = False
    """Whether an error in the declaration was reported. No further errors are reported for it."""

    @property
    def has_default(self) -> bool:
        return self.default is not None

    @property
    def location(self) -> Location:
        return self.origin.locate(self.path)

    @property
    def default_span(self) -> Span:
        key = "default" if self.path[0] == "parameters" else "Default"
        return Span(self.origin, (*self.path, key))

    def show(self, value: Json) -> str:
        """A converted value as a stack lists it."""
        if self.hidden:
            return MASK
        if not is_known(value):
            return str(UNKNOWN.value)
        if self.type == JSON:
            return json.dumps(value)
        return ",".join(value) if isinstance(value, list) else str(value)

    def problems(self, value: Json, pattern_budget: PatternBudget) -> Iterator[str]:
        """Yield a message for each constraint, except custom ones, that a converted value breaks.

        Raises `ValueError` if the pattern budget is used up.
        """
        for constraint in self.constraints:
            if isinstance(constraint, Constraint):
                try:
                    if isinstance(constraint, AllowedPattern):
                        problem = pattern_budget.spend(constraint.problem, value)
                    else:
                        problem = constraint.problem(value)
                except (TypeError, OverflowError):  # such as the length of the JSON `5`
                    problem = f"must be {constraint}"
                if problem:
                    yield problem


def convert(kind: str, value: Json, limits: Limits) -> Json:
    """A known value as one of a type. The `ValueError` says why not, and quotes nothing."""
    if kind == STRING:
        return str(value)
    if kind == NUMBER:
        return to_number(value)
    if kind == BOOLEAN:
        word = str(value).strip().lower()
        if word not in _TRUE + _FALSE:
            raise ValueError("must be true or false")
        return word in _TRUE
    if kind == JSON:
        return from_json_text(value, limits) if value and isinstance(value, str) else value
    if isinstance(value, list):
        return [str(item) for item in value]
    if not isinstance(value, str):
        raise ValueError(f"must be a list or comma-separated text, not {kind_of(value)}")
    return value.split(",") if value else []


def to_number(value: Json) -> Json:
    if isinstance(value, int | float):
        return value
    for kind in (int, float):
        try:
            return checked_scalar(kind(value))
        except (TypeError, ValueError):
            continue
    raise ValueError("must be a number")


def from_property(kind: str, value: Json) -> Json:
    """What a template resource's property passes to its parameter. Raises as `convert` does."""
    if value is None:
        return {STRING: "", NUMBER: 0, BOOLEAN: False, LIST: [], JSON: {}}[kind]
    if kind == STRING and not isinstance(value, str | int):
        raise ValueError(
            f"must be text, not {'a fraction' if isinstance(value, float) else kind_of(value)}"
        )
    if kind == BOOLEAN and str(value).lower() not in ("true", "false"):
        raise ValueError("must be true or false")
    if kind == JSON and isinstance(value, int | float):
        raise ValueError(f"must be a map, a list or JSON text, not {kind_of(value)}")
    if kind != LIST or not isinstance(value, list):
        return value
    # A list travels as one text, so an item that holds a comma arrives as two.
    if value and all(isinstance(item, dict) for item in value):
        value = [f".member.{n}.{k}={v}" for n, item in enumerate(value) for k, v in item.items()]
    if any(isinstance(item, list | dict) for item in value):
        raise ValueError("must be a list of text")
    return ",".join("" if item is None else str(item) for item in value)
