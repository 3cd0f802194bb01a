"""The `resource_registry`, which maps a type's name to another type or to a template."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from stoker.plugin.values import Json
from stoker.template.data import quote
from stoker.template.report import EvaluationError
from stoker.template.source import TEMPLATE_SUFFIXES, Files

HOOKS = ("pre-create", "post-create", "pre-update", "post-update", "pre-delete", "post-delete")
ACTIONS = ("update", "replace")

_MOST_STEPS = 200  # wildcards can make ever longer names, which no set of seen ones would catch


class Target(NamedTuple):
    """The type or the template that a type's name resolves to."""

    name: str
    """A plugin's type, or a name in the request's files."""
    is_file: bool
    via: tuple[str, ...] = ()
    """The types that were mapped on the way, in order."""


class Registry:
    """The immutable set of mappings that applies to one stack."""

    def __init__(
        self,
        types: Mapping[str, str] = {},
        resources: Mapping[str, Json] = {},
        known: Callable[[str], bool] | None = None,
        removed: frozenset[str] = frozenset(),
    ) -> None:
        self._types = types
        self._known = known
        self._removed = removed
        self._wildcards = [
            key
            for key, value in types.items()
            if key.endswith("*") and not value.endswith(TEMPLATE_SUFFIXES)
        ]
        self._bases: dict[str | None, Registry] = {}
        """What nested stacks start from, by the mapping that is left out of them."""
        self._set_resources(resources)

    def _set_resources(self, resources: Mapping[str, Json]) -> None:
        self._resources = resources
        self._patterns: dict[str, list[tuple[int, str]]] = {}
        """The keys that are patterns, with their positions, by the text before any wildcard."""
        for position, key in enumerate(resources):
            if wildcard := re.search(r"[*?[]", key):
                self._patterns.setdefault(key[: wildcard.start()], []).append((position, key))
        self._starts = {len(start) for start in self._patterns}
        self._targets: dict[tuple[str, str | None], Target] = {}
        self._files: dict[tuple[str, str], tuple[Files, str]] = {}
        self._children: dict[tuple[str | None, tuple[str, ...]], Registry] = {}

    def resolve(self, type_name: str, resource: str, from_file: str, files: Files) -> Target:
        """Raises `EvaluationError` for a loop, and for a file that is not there."""
        key = (type_name, resource if resource in self._resources else None)
        if (target := self._targets.get(key)) is None:
            target = self._targets[key] = self._follow(type_name, self._own(resource))
        if not target.is_file:
            return target
        # A mapping's file was located when its environment was read.
        mapped = target.via and self._direct_mapping(target.via[-1], resource) == target.name
        place = (target.name, "" if mapped else from_file)
        if (found := self._files.get(place)) is None or found[0] is not files:
            found = self._files[place] = (files, files.locate(*place))
        return target if found[1] == target.name else Target(found[1], True, target.via)

    def descend(self, resource: str, target: Target) -> Registry:
        """The registry of a resource's nested stack."""
        used = None
        if target.is_file and target.via and target.via[-1] not in self._own(resource):
            used = target.via[-1]
        if used is None and not self._resources:
            return self
        key = (used, self._matching(resource))
        if key not in self._children:
            resources = {
                name: entry
                for pattern in key[1]
                for name, entry in self._resources[pattern].items()
                if isinstance(entry, dict)
            }
            child = self._children[key] = copy.copy(self._without(used))
            if resources:
                child._set_resources(resources)
        return self._children[key]

    def _without(self, used: str | None) -> Registry:
        if used not in self._bases:
            types = {name: value for name, value in self._types.items() if name != used}
            removed = self._removed if used is None else self._removed | {used}
            self._bases[used] = Registry(types, {}, self._known, removed)
        return self._bases[used]

    def hooks(self, resource: str) -> frozenset[str]:
        return self._controls(resource, "hooks")

    def restricted(self, resource: str, *within: str) -> frozenset[str]:
        """The actions that are forbidden to a resource, or to one in its nested stacks."""
        if within:
            return self.descend(resource, Target(resource, is_file=False)).restricted(*within)
        return self._controls(resource, "restricted_actions")

    def _controls(self, resource: str, key: str) -> frozenset[str]:
        if not self._resources:
            return frozenset()
        entries = (self._resources[pattern] for pattern in self._matching(resource))
        return frozenset(control for entry in entries for control in entry.get(key, ()))

    def _matching(self, resource: str) -> tuple[str, ...]:
        starts = {resource[:length] for length in self._starts}
        possible = sorted(each for start in starts for each in self._patterns.get(start, ()))
        patterns = tuple(each for _, each in possible if fnmatchcase(resource, each))
        return (*patterns, resource) if resource in self._resources else patterns

    def _own(self, resource: str) -> Mapping[str, Json]:
        return self._resources.get(resource) or {}

    def _direct_mapping(self, name: str, resource: str) -> Json:
        return self._own(resource).get(name) or self._types.get(name)

    def _follow(self, type_name: str, own: Mapping[str, Json]) -> Target:
        """Return the first candidate that exists, or else the first, for the caller to report."""
        first = None
        for target in self._candidates(type_name, own, (), iter(range(_MOST_STEPS))):
            if target.is_file:
                return target
            if target.name.lower().endswith((".yml", ".json", *TEMPLATE_SUFFIXES)):
                message = f"{quote(target.name)} is neither a type nor a template"
                raise EvaluationError(message, hint="a template's name ends in .yaml or .template")
            if self._known(target.name) if self._known else target.name not in self._removed:
                return target
            first = first or target
        assert first is not None
        return first

    def _candidates(
        self, name: str, own: Mapping[str, Json], via: tuple[str, ...], steps: Iterator[int]
    ) -> Iterator[Target]:
        """Where a name can lead, in Heat's order: the resource's own mapping, then by key."""
        if name in via or next(steps, None) is None:
            loop = " -> ".join((*via, name)[:20])
            raise EvaluationError(f"the resource_registry maps a type in a circle: {loop}")
        is_file = name.endswith(TEMPLATE_SUFFIXES)
        options: list[tuple[str, str | None]] = []
        if is_file or name in self._types:
            options.append((name, None if is_file else self._types[name]))
        for key in self._wildcards:
            value = self._types[key]
            if name.startswith(key[:-1]) and name not in (key, value):
                rest = name[len(key) - 1 :]
                options.append((key, value[:-1] + rest if value.endswith("*") else value))
        options.sort()
        if isinstance(own.get(name), str) and not is_file:
            options.insert(0, (name, own[name]))
        for _, mapped in options:
            if mapped is None:
                break
            yield from self._candidates(mapped, own, (*via, name), steps)
        yield Target(name, is_file, via)
