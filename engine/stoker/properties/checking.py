"""The steps of the property pipeline that need no I/O: translate, coerce, fill defaults, check.

Each schema is compiled once into closures that take these steps.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from itertools import dropwhile
from typing import Final, TypeAlias

from stoker.plugin.coercion import CONVERTERS
from stoker.plugin.constraints import AllowedValues, Constraint
from stoker.plugin.errors import Invalid
from stoker.plugin.rules import Normalize
from stoker.plugin.schema import Path, Property, Schema, SchemaError, Shape, ValueKind
from stoker.plugin.struct import plain
from stoker.plugin.values import UNKNOWN, Json, did_you_mean, is_known
from stoker.properties.diagnostics import Diagnostics
from stoker.properties.translation import translator

Check: TypeAlias = Callable[[Json, Path, Diagnostics], Json]
"""Returns the value as handlers see it, or `UNKNOWN`. It never changes its argument."""

_TYPES: Final[Mapping[ValueKind, type]] = {
    "string": str,
    "integer": int,
    "number": int,
    "boolean": bool,
    "list": list,
    "map": dict,
    "any": object,
}
"""A value of exactly this type needs no conversion. Called, each gives its kind's empty value."""

_MOST_GUESSES: Final = 20
"""No names are suggested after this many errors, because finding a suggestion is slow."""


def map_checker(schema: Schema, *, ignore_extra: bool = False) -> Check:
    """The check of a map with fixed keys. Raises `SchemaError` for a default that is not valid."""
    properties = schema.properties
    translate = translator(schema) if schema.rules else None
    checks = {name: _property_checker(each) for name, each in properties.items()}
    defaults = dict(checked_defaults(schema))
    containers = [name for name, value in defaults.items() if isinstance(value, list | dict)]
    required = [name for name, each in properties.items() if each.required]
    visible = [name for name, each in properties.items() if not (each.hidden or each.unsupported)]

    def check(written: Json, at: Path, diagnostics: Diagnostics) -> Json:
        if translate is not None:
            written = translate(written, at, diagnostics)
        values = defaults.copy()
        for name in containers:
            values[name] = plain(values[name])
        hints: tuple[str, ...] = ()
        for name, value in written.items():
            if name in checks:
                if value is not None or name in required:
                    values[name] = checks[name](value, (*at, name), diagnostics)
            elif not ignore_extra:
                hints += _unknown(name, visible, at, diagnostics)
        for name in required:
            if name not in written:
                values[name] = UNKNOWN
                if not any(f'"{name}"' in hint for hint in hints):  # one typo is one fault
                    diagnostics.fail(at, f'the property "{name}" is required')
        return values

    return check


def _unknown(name: Json, visible: list[str], at: Path, diagnostics: Diagnostics) -> tuple[str, ...]:
    guess = did_you_mean(str(name), visible) if len(diagnostics.problems) < _MOST_GUESSES else ""
    listing = f"it takes {', '.join(visible) or 'none'}" if len(visible) <= 8 else ""
    diagnostics.fail((*at, name), f'unknown property "{name}"', guess or listing)
    return (guess,) if guess else ()


@cache
def checked_defaults(schema: Schema) -> Mapping[str, Json]:
    """Return each property's default as the pipeline would coerce it."""
    diagnostics = Diagnostics({}, schema.secret)
    defaults = {
        name: None
        if each.default is None
        else _checker(each.shape)(each.default, (name,), diagnostics)
        for name, each in schema.properties.items()
    }
    if errors := [
        f"{schema.cls.__name__}.{'.'.join(map(str, each.path))}: bad default: {each.message}"
        for each in diagnostics.problems
        if not each.warning
    ]:
        raise SchemaError(errors)
    return defaults


def _property_checker(each: Property) -> Check:
    check = _checker(each.shape)
    if each.unsupported is None and each.deprecated is None and not each.as_text:
        return check

    def check_status(value: Json, at: Path, diagnostics: Diagnostics) -> Json:
        if each.unsupported is not None:
            return diagnostics.fail(
                at, f'the property "{each.name}" is not supported', each.unsupported
            )
        if each.deprecated is not None:
            diagnostics.warn(at, f'"{each.name}" is deprecated', each.deprecated)
        if each.as_text and isinstance(value, list | dict):
            keys = value if isinstance(value, dict) else range(len(value))
            diagnostics.texts += (diagnostics.as_written((*at, key)) for key in keys)
        return check(value, at, diagnostics)

    return check_status


def _checker(shape: Shape) -> Check:
    kind, nullable, steps = shape.kind, shape.nullable, shape.steps
    exact, convert, contents = _TYPES[kind], CONVERTERS[kind], _contents_checker(shape)
    early = steps[: len(steps) - len(late_steps(shape))]

    def check(value: Json, at: Path, diagnostics: Diagnostics) -> Json:
        if type(value) is not exact:
            if value is UNKNOWN or (value is None and nullable):
                return value
            if value is None:
                value = exact()  # as in Heat, whose templates pass nulls from absent resources
                if contents is None and kind not in ("list", "map"):
                    diagnostics.warn(at, f"null is taken as {value!r}", "give it a value")
            elif kind == "string" and isinstance(value, int | float):
                diagnostics.texts.append(diagnostics.as_written(at))
            try:
                value = convert(value)
            except Invalid as error:
                return diagnostics.reject(at, value, str(error), error.hint)
        if contents is not None:
            value = contents(value, at, diagnostics)
        if not steps:
            return value
        return apply_steps(early if diagnostics.online else steps, value, at, diagnostics)

    return check


def late_steps(shape: Shape) -> tuple[Constraint | Normalize, ...]:
    """Return the steps that must follow the look-ups inside a value, such as a sort by ID."""
    if not shape.resolves_within:
        return ()
    return tuple(dropwhile(lambda step: isinstance(step, Constraint), shape.steps))


def _contents_checker(shape: Shape) -> Check | None:
    if shape.schema is not None:
        return map_checker(shape.schema)
    if shape.item is None:
        return None
    check = _checker(shape.item)
    if shape.kind == "list":
        return lambda items, at, diagnostics: [
            check(item, (*at, index), diagnostics) for index, item in enumerate(items)
        ]
    return lambda items, at, diagnostics: {
        key: check(item, (*at, key), diagnostics) for key, item in items.items()
    }


def apply_steps(
    steps: tuple[Constraint | Normalize, ...], value: Json, at: Path, diagnostics: Diagnostics
) -> Json:
    """Check and normalise a coerced value, in the order of its annotation."""
    faulty = False
    for step in steps:
        if isinstance(step, Constraint):
            if not step.accepts(value):
                faulty = True
                _report(step, value, at, diagnostics)
        elif faulty or not is_known(value):
            break  # the constraints that follow are for the normal form
        else:
            try:
                value = step.function(plain(value))
            except Exception as error:
                return diagnostics.fail_with_error(at, error, "its normalisation")
    return UNKNOWN if faulty else value


def _report(broken: Constraint, value: Json, at: Path, diagnostics: Diagnostics) -> None:
    hint = ""
    if isinstance(broken, AllowedValues):
        if isinstance(value, list):
            index = next(index for index, item in enumerate(value) if not broken.accepts([item]))
            value, at = value[index], (*at, index)
        if isinstance(value, str) and not diagnostics.is_secret(at):
            hint = did_you_mean(value[:200], map(str, broken.values))
    diagnostics.reject(at, value, broken.description or f"must be {broken}", hint)
