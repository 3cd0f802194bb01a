"""Rewrites Heat's templates so that an update changes nothing, and a delete keeps every object."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Mapping
from contextlib import suppress

import yaml

from stoker.plugin import Json
from stoker_openstack.heat import reading

# Each update takes a scaling group back to this property's value. Its type may have any alias, so
# a group is known by the properties that it requires.
_SIZES = {"desired_capacity": {"min_size", "max_size"}, "DesiredCapacity": {"MinSize", "MaxSize"}}


def _keys(template: Json) -> tuple[str, str, str]:
    if "heat_template_version" in template:
        return "resources", "properties", "deletion_policy"
    return "Resources", "Properties", "DeletionPolicy"


def lacking(stack: Json, disposable: Collection[str]) -> list[str]:
    """Return the names of a stack's own objects that its template does not retain."""
    resources, _, policy = _keys(stack["template"])
    written = stack["template"].get(resources) or {}
    return [
        name
        for name, each in stack["resources"].items()
        if "resources" not in each and each["resource_id"] not in disposable
        if written[name].get(policy) != "Retain" and "external_id" not in written[name]
    ]


def retained(template: Json, stack: Json, names: Collection[str]) -> Json:
    resources, properties, policy = _keys(template := copy.deepcopy(template))
    for name in names:
        template[resources][name][policy] = "Retain"
        if reading.is_deployment(stack["resources"][name]):  # any update would run it again
            template[resources][name][properties]["actions"] = []
    return template


def with_sizes_kept(template: Json) -> Json:
    resources, properties, _ = _keys(template := copy.deepcopy(template))
    for definition in (template.get(resources) or {}).values():
        given = definition.get(properties)
        for name, required in _SIZES.items():
            if isinstance(given, dict) and given.keys() >= required:
                given.pop(name, None)
    return template


def files_with_sizes_kept(files: Mapping[str, str]) -> dict[str, str]:
    """Return the nested templates that had to be changed."""
    changed = {}
    for name, text in files.items():
        if any(each in text for each in _SIZES):
            with suppress(yaml.YAMLError, AttributeError, TypeError):  # it is not a template
                if (kept := with_sizes_kept(template := yaml.safe_load(text))) != template:
                    changed[name] = json.dumps(kept, default=str)
    return changed
