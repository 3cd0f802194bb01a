"""Finds the parameters and environments that a stack was given before and an update leaves out."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from stoker.advice import few, words
from stoker.converge.planner.parameters import converted, given_values
from stoker.engine.revisions import UNNAMED, environment_names
from stoker.errors import Fault
from stoker.ledger.records import Revision
from stoker.plugin import Json, did_you_mean
from stoker.plugin.values import same
from stoker.template import Template


def omissions(
    last: Revision,
    new: Revision,
    template: Template,
    cleared_parameters: Collection[str],
    cleared_environments: Collection[str],
) -> Iterator[Fault]:
    """Yield one fault for each parameter or environment whose absence would change a value."""
    now = given_values(new)
    for name, declared in template.parameters.items():
        old = last.parameters.get(name)
        if old is None or new.parameters.get(name) is not None or name in cleared_parameters:
            continue
        values = (
            converted(template, name, each) for each in (old, now.get(name, declared.default))
        )
        if not same(*values):
            yield Fault(
                f'this update leaves out the parameter "{name}", which the stack was given before',
                declared.location,
                "give it again, keep it with --existing, or let it go with "
                + words("--clear-parameter", name),
            )
    names = environment_names(last)
    others = [name for name in new.environments if name not in names]
    absent = [
        name
        for name in names
        if name not in new.environments and not any(is_same_file(name, each) for each in others)
    ]
    for name in cleared_environments:
        if not any(is_same_file(name, each) for each in absent):
            message = f'there is no environment "{name}" that this update leaves out'
            yield Fault(message, hint=did_you_mean(name, absent))
    # With no name to compare, a new value is taken for an edit, unless a secret is at stake.
    changes = _changes(last, new, template, only_missing=absent == [UNNAMED])
    lost = [key for key in changes if key not in cleared_parameters]
    for name in absent if lost else ():
        if not any(is_same_file(name, each) for each in cleared_environments):
            yield Fault(
                f'this update leaves out the environment "{name}", which the stack was given '
                f"before, and changes {few(lost)}",
                hint="give it again with -e, keep it with --existing, let single values go with "
                "--clear-parameter NAME, or let all of it go with "
                + words("--clear-environment", name),
            )


def is_same_file(one: str, other: str) -> bool:
    """Whether two relative names could lead to one file, each from a folder of its own."""
    one, other = (re.sub(r"^(\.*/)*", "/", name) for name in (one, other))
    return one.endswith(other) or other.endswith(one)


def _changes(
    last: Revision, new: Revision, template: Template, only_missing: bool
) -> Iterator[str]:
    """Yield the keys of the last environment that the new request changes or leaves out."""
    before, now = _values(last), _values(new)
    for (section, key), value in before.items():
        if section != "resource_registry" and new.parameters.get(key) is not None:
            continue
        if section == "parameters" and key not in template.parameters:
            continue
        if section == "resource_registry" and value == {}:  # Heat adds an empty "resources"
            continue
        is_edit = only_missing and not (
            key in template.parameters and template.parameters[key].hidden
        )
        if (section, key) not in now or not (is_edit or same(value, now[section, key])):
            yield key


def _values(revision: Revision) -> dict[tuple[str, str], Json]:
    sections = revision.environment.items()
    return {(section, key): value for section, each in sections for key, value in each.items()}
