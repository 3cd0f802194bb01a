"""Checks a template, and describes its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from stoker import Source
from stoker.api import goal
from stoker.api.call import Call, Endpoint, sized
from stoker.api.faults import unsupported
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
        described = _with_nested(found) if nested else _describe(*found.stacks[""])
        return described | {"Environment": _environment(found, body.get("parameters", dict, {}))}

    return await sized(found.validation.resources, answer)


def _with_nested(found: Inspection) -> dict[str, Json]:
    """Each nested stack under the resource that holds it. A group shows its first member's."""
    stacks = {"": _describe(*found.stacks[""])}
    groups: set[str] = set()
    for each in found.validation.resources:
        holder = each.path.rpartition("/")[0]
        if not each.nested or holder not in stacks:
            continue
        if holder in groups and "NestedParameters" in stacks[holder]:
            continue
        if each.path in found.stacks:
            stacks[each.path] = _describe(*found.stacks[each.path])
        else:
            groups.add(each.path)
            stacks[each.path] = {"Description": "No description", "Parameters": {}}
        stacks[each.path]["Type"] = each.type
        stacks[holder].setdefault("NestedParameters", {})[each.name] = stacks[each.path]
    return stacks[""]


def _describe(template: Template, values: Values) -> dict[str, Json]:
    groups = [dict(each) for each in template.parameter_groups]
    return {
        "Description": template.description or "No description",
        "Parameters": {name: _parameter(p, values) for name, p in template.parameters.items()},
    } | ({"ParameterGroups": groups} if groups else {})


def _parameter(parameter: Parameter, values: Values) -> Json:
    name = parameter.name
    value = None if name in values.defaulted else values.values[name]
    if not is_known(value):
        value = None
    notes = " ".join(each.description for each in parameter.constraints if each.description)
    described = {
        "Type": parameter.type.title().replace("_", ""),
        "Label": parameter.label or name,
        "Description": parameter.description,
        "NoEcho": str(parameter.hidden).lower(),
        "Default": parameter.default,  # even a hidden one: it is in the template that was just sent
        "Value": MASK if value is not None and name in values.secret else value,
        "Tags": list(parameter.tags) or None,
        "ConstraintDescription": notes or None,
        **dict(_bounds(parameter)),
    }
    return {key: each for key, each in described.items() if each is not None}


def _bounds(parameter: Parameter) -> Iterator[tuple[str, Json]]:
    for each in parameter.constraints:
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
