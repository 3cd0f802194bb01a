"""Checks a template, and describes its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from stoker import Source
from stoker.api import goal
from stoker.api.call import Call, Endpoint, off_loop_if_many
from stoker.api.errors import unsupported
from stoker.api.inputs import Fields
from stoker.api.routes.stacks import describe_environment
from stoker.engine.validation import Inspection, inspect
from stoker.plugin import (
    AllowedPattern,
    AllowedValues,
    Custom,
    Json,
    Length,
    Modulo,
    Range,
    is_known,
)
from stoker.plugin.values import MASK
from stoker.template import Parameter, Template, Values
from stoker.template.parameters import LIST
from stoker.template.source import TEMPLATE_SUFFIXES

_SERVICE_IS_MISSING = "99001"
"""The one error that Heat can be told to ignore. Validation asks no service, so it never arises."""


async def validated(
    call: Call, source: Source, body: Fields, *, lenient: bool = False
) -> Inspection:
    tenant, parameters = call.tenant, body.get("parameters", dict, {})
    return await inspect(source, parameters, tenant.catalog, tenant.limits, lenient=lenient)


async def _validate(call: Call) -> Json:
    for code in call.query.get("ignore_errors", str, _SERVICE_IS_MISSING).split(","):
        if code != _SERVICE_IS_MISSING:
            raise unsupported(f'ignore_errors with the code "{code}"')
    body, nested = await call.body(goal.SOURCE), call.query.flag("show_nested")
    # Clients validate in order to learn which parameters nested templates still need.
    found = await validated(call, goal.source(body), body, lenient=True)

    def answer() -> Json:
        environment = _environment(found, body.get("parameters", dict, {}))
        described = _describe(*found.stacks[""], environment["parameter_defaults"])
        for name, written in environment["parameters"].items():
            if "Value" in described["Parameters"].get(name, ()) and written is not None:
                described["Parameters"][name]["Value"] = written
        if nested:
            _add_nested(described, found, environment["parameter_defaults"])
        return described | {"Environment": environment}

    return await off_loop_if_many(found.validation.resources, answer)


def _add_nested(root: dict[str, Json], found: Inspection, defaults: Mapping[str, Json]) -> None:
    """Describe each nested stack under its resource. A group shows only its first member."""
    stacks = {"": root}
    groups: set[str] = set()
    for each in found.validation.resources:
        parent_stack = each.path.rpartition("/")[0]
        if not each.nested or parent_stack not in stacks:
            continue
        if parent_stack in groups and "NestedParameters" in stacks[parent_stack]:
            continue
        if each.path in found.stacks:
            stacks[each.path] = _describe(*found.stacks[each.path], defaults)
        else:
            groups.add(each.path)
            stacks[each.path] = {"Description": "No description", "Parameters": {}}
        stacks[each.path]["Type"] = each.type
        stacks[parent_stack].setdefault("NestedParameters", {})[each.name] = stacks[each.path]


def _describe(template: Template, values: Values, defaults: Mapping[str, Json]) -> dict[str, Json]:
    groups = [dict(each) for each in template.parameter_groups]
    return {
        "Description": template.description or "No description",
        "Parameters": {
            name: _parameter(p, values, defaults.get(name))
            for name, p in template.parameters.items()
        },
    } | ({"ParameterGroups": groups} if groups else {})


def _parameter(parameter: Parameter, values: Values, default: Json) -> Json:
    """Describe a parameter. `default` is from the environment, and overrides the template's."""
    name = parameter.name
    value = None if name in values.defaulted else values.values[name]
    if not is_known(value):
        value = None
    elif parameter.type == LIST and value is not None:
        value = ",".join(value)
    notes = " ".join(each.description for each in parameter.constraints if each.description)
    described = {
        "Type": parameter.type.title().replace("_", ""),
        "Label": parameter.label or name,
        "Description": parameter.description,
        "NoEcho": str(parameter.hidden).lower(),
        # Even a hidden default is shown, because it is in the template that was just sent.
        "Default": parameter.default if default is None else default,
        "Value": MASK if value is not None and name in values.secret else value,
        "Tags": list(parameter.tags) or None,
        "ConstraintDescription": notes or None,
        **cfn_constraints(parameter.constraints),
    }
    return {key: each for key, each in described.items() if each is not None}


def cfn_constraints(constraints: Iterable[object]) -> dict[str, Json]:
    return {key: value for key, value in _bounds(constraints) if value is not None}


def _bounds(constraints: Iterable[object]) -> Iterator[tuple[str, Json]]:
    for each in constraints:
        match each:
            case Length():
                yield from (("MinLength", each.min), ("MaxLength", each.max))
            case Range():
                yield from (("MinValue", each.min), ("MaxValue", each.max))
            case Modulo():
                yield from (("Step", each.step), ("Offset", each.offset))
            case AllowedValues():
                yield "AllowedValues", list(each.values)
            case AllowedPattern():
                yield "AllowedPattern", each.pattern
            case Custom():
                yield "CustomConstraint", each.name


def _environment(found: Inspection, parameters: Mapping[str, Json]) -> Json:
    environment = describe_environment(found.environment.to_json())
    environment["parameters"] |= parameters
    hidden = {name for _, values in found.stacks.values() for name in values.secret}
    for section in (environment["parameters"], environment["parameter_defaults"]):
        section |= dict.fromkeys(hidden & section.keys(), MASK)
    # Heat registers each file that the root template uses as a type.
    types = {each.type for each in found.validation.resources if "/" not in each.path}
    files = {name: name for name in types if name.endswith(TEMPLATE_SUFFIXES)}
    environment["resource_registry"] = files | environment["resource_registry"]
    return environment


ENDPOINTS = (
    Endpoint("POST", "/validate", _validate, ("show_nested", "ignore_errors"), for_readers=True),
)
