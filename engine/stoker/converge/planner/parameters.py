"""Compares the root template's parameters with those of the stack's last goal."""

from __future__ import annotations

from collections.abc import Iterator

from stoker.converge.plan import Difference
from stoker.converge.planner.diff import difference
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.stacks import TemplateStack
from stoker.errors import Fault
from stoker.ledger.records import Revision
from stoker.plugin import Json
from stoker.plugin.values import same
from stoker.template import Environment, Template
from stoker.template.parameters import convert


async def immutable_changes(goal: Goal, root: TemplateStack, last: Revision) -> list[Fault]:
    """A fault for each changed parameter that either template calls immutable."""
    declared = root.template.parameters
    if "immutable" not in last.files[last.template] and not any(
        each.immutable for each in declared.values()
    ):
        return []
    former = await Goal(last, goal.config).template(last.template)
    given, faults = given_values(last), []
    for name, old in former.parameters.items():
        new = declared.get(name)
        if new and (old.immutable or new.immutable):
            before = converted(former, name, given.get(name, old.default))
            if not same(before, root.values.values[name]):
                message = f'the parameter "{name}" is immutable, so its value cannot change'
                faults.append(Fault(message, new.location, "give the value that it has"))
    return faults


def reverted(root: TemplateStack, last: Revision, new: Revision) -> Iterator[Difference]:
    """The parameters that had a value, and that the new revision leaves to a default."""
    before, now = given_values(last), given_values(new)
    dropped = {*last.parameters, *last.environment.get("parameters", {})}
    dropped -= {*new.parameters, *new.environment.get("parameters", {})}
    for name in root.template.parameters:
        if name in before and (name not in now or name in dropped):
            old, value = converted(root.template, name, before[name]), root.values.values[name]
            if not same(old, value):
                yield difference(name, old, value, name in root.values.secret)


def converted(template: Template, name: str, value: Json) -> Json:
    """A value as the template's parameter takes it, or as it is if it does not fit."""
    try:
        return convert(template.parameters[name].type, value, template.limits)
    except (TypeError, ValueError):
        return value


def given_values(revision: Revision) -> dict[str, Json]:
    """The root template's parameters that have a value from outside it."""
    environment = Environment.from_json(revision.environment)
    layers = (environment.parameter_defaults, environment.parameters, revision.parameters)
    return {name: value for layer in layers for name, value in layer.items() if value is not None}
