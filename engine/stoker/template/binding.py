"""Gives each parameter of a template its value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker import secrecy
from stoker.errors import Location
from stoker.plugin.constraints import Custom
from stoker.plugin.values import MASK, UNKNOWN, Json, is_known
from stoker.secrecy import Secrecy
from stoker.template.data import quote, to_plain
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.parameters import JSON, LIST, STRING, Parameter, convert, from_property
from stoker.template.pattern_budget import PatternBudget
from stoker.template.report import Report
from stoker.template.template import Template


@dataclass(slots=True, eq=False, repr=False)
class Values:
    """The parameters of one stack, converted and checked."""

    values: dict[str, Json] = field(default_factory=dict)
    secret: dict[str, Secrecy] = field(default_factory=dict)
    defaulted: frozenset[str] = frozenset()
    """Those that were not given, and so took `parameter_defaults` or their own default."""
    custom: list[tuple[Parameter, Custom]] = field(default_factory=list)
    """The custom constraints, which the caller must check because plugins implement them."""
    pseudo: dict[str, str] = field(default_factory=dict)
    """Pseudo-parameters that `parameter_defaults` sets, such as `AWS::Region`."""
    spans: dict[str, Sequence[Span]] = field(default_factory=dict)
    """Where each JSON value was written, in case a function converts a part of it to text."""


def bind_parameters(
    template: Template,
    given: Mapping[str, Json],
    defaults: Mapping[str, Json],
    report: Report,
    *,
    locate: Callable[[str], Location],
    nested: bool,
    secret: Mapping[str, Secrecy] = {},
    spans: Callable[[str, bool], Sequence[Span]] = lambda name, is_given: (),
) -> Values:
    """Take each value from `given`, or else `defaults`, or else the template.

    With `nested`, `given` holds the properties of a template resource. A value that is missing or
    at fault is reported and becomes `UNKNOWN`. `spans` says where a value of `given`, or else of
    `defaults`, was written.
    """
    declared = template.parameters
    for name in given:
        if name not in declared:
            where = locate(name)
            report.error(
                f"{template.file} has no parameter {quote(name)}",
                where if where.file else Location(template.file),
                template.origin.suggest(name, declared),
            )
    bound = Values(
        secret={name: True for name in declared if declared[name].hidden or name in secret},
        pseudo={n: str(defaults[n]) for n in template.pseudo if defaults.get(n) is not None},
    )
    defaulted, pattern_budget = [], PatternBudget()
    for name, parameter in declared.items():
        bound.values[name] = UNKNOWN
        if parameter.faulty:
            continue
        value = given.get(name)
        is_property = nested and name in given
        is_own = False
        if value is None and not is_property:
            is_own = (value := defaults.get(name)) is None
            if is_own and (value := parameter.default) is None:
                hint = "give it as a property" if nested else "give it a value, or a default"
                where = locate(name)
                message = f"the parameter {quote(name)} has no value"
                if nested:
                    message = f"{template.file} needs a value for its parameter {quote(name)}"
                report.error(message, where if where.file else parameter.location, hint)
                continue
            defaulted.append(name)
        converted, problems = _checked(
            parameter, value, is_property, template.limits, pattern_budget
        )
        if not problems and not isinstance(value, str):
            is_given = given.get(name) is not None
            if parameter.type == JSON:
                bound.spans[name] = [parameter.default_span] if is_own else spans(name, is_given)
            elif parameter.type in (STRING, LIST) and not is_own:
                hide = is_given and nested and name in bound.secret
                check_text(value, spans(name, is_given), template.report, secret=hide)
        if parameter.hidden and value == MASK and not is_own:
            problems = ["it is the mask that stands for a hidden value, not the value itself"]
        for problem in problems:
            shown = "" if name in bound.secret or isinstance(value, list | dict) else quote(value)
            subject = f"the {'default' if is_own else 'value'} {shown}".rstrip()
            where = Location() if is_own else locate(name)
            message = f"{subject} of the parameter {quote(name)} is not valid: {problem}"
            report.error(message, where if where.file else parameter.location)
        if not problems:
            bound.values[name] = converted
            if name in secret and not parameter.hidden:
                bound.secret[name] = secrecy.converted(secret[name], value, converted)
            if parameter.constraints and is_known(converted):
                checks = parameter.constraints
                bound.custom += [(parameter, each) for each in checks if isinstance(each, Custom)]
    bound.defaulted = frozenset(defaulted)
    return bound


def _checked(
    parameter: Parameter,
    value: Json,
    is_property: bool,
    limits: Limits,
    pattern_budget: PatternBudget,
) -> tuple[Json, list[str]]:
    try:
        if not is_property:  # a property is the result of an evaluation, and so is plain already
            value = to_plain(value, limits)
        if not is_known(value):
            # The unknown items of a list may hold commas, so even its length is unknown.
            return (value if parameter.type == JSON else UNKNOWN), []
        if is_property:
            value = from_property(parameter.type, value)
        value = convert(parameter.type, value, limits)
        return value, list(parameter.problems(value, pattern_budget))
    except ValueError as error:
        return UNKNOWN, [str(error)]
