"""Environments: reading them, and merging several into one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stoker.errors import Fault, Location
from stoker.plugin.values import Json
from stoker.template.data import kind_of, one_of, quote
from stoker.template.declarations import CFN_TYPES, HOT_TYPES
from stoker.template.dialects import DIALECTS
from stoker.template.document import Checker, Document
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.merging import STRATEGIES, merge_registries, merge_value
from stoker.template.origin import Origin
from stoker.template.parameters import LIST, STRING
from stoker.template.paths import Path
from stoker.template.registry import ACTIONS, HOOKS, Registry
from stoker.template.report import EvaluationError, Mistake, Report
from stoker.template.source import TEMPLATE_SUFFIXES, Files, Source, is_remote, join, rebase
from stoker.template.template import Template

_VALUES = ("parameters", "parameter_defaults")
_MAPS = (*_VALUES, "resource_registry", "parameter_merge_strategies")
_CONTROLS = {"hooks": HOOKS, "restricted_actions": ACTIONS}


@dataclass(frozen=True, slots=True)
class Environment:
    """The merged environments of a request."""

    parameters: Mapping[str, Json] = field(default_factory=dict, repr=False)
    parameter_defaults: Mapping[str, Json] = field(default_factory=dict, repr=False)
    resource_registry: Mapping[str, Json] = field(default_factory=dict, repr=False)
    """As it is written, but each template is given by its name in the request's files."""
    origins: Mapping[tuple[str, str], Origin] = field(
        default_factory=dict, compare=False, repr=False
    )
    spans: Mapping[tuple[str, str], Sequence[Span]] = field(
        default_factory=dict, compare=False, repr=False
    )
    """Where each value was written, by section and name. A merged one has several spans."""
    fetched: Sequence[tuple[Location, str]] = field(default=(), compare=False, repr=False)
    """The mappings that this request's fetched environments make: where, and to what."""

    def to_json(self) -> Json:
        return {
            "parameters": dict(self.parameters),
            "parameter_defaults": dict(self.parameter_defaults),
            "resource_registry": dict(self.resource_registry),
        }

    @classmethod
    def from_json(cls, data: Json) -> Environment:
        return cls(*(data.get(section, {}) for section in (*_VALUES, "resource_registry")))

    def registry(self, known: Callable[[str], bool] | None = None) -> Registry:
        """The root stack's registry.

        `known` says whether a plugin gives a type. Of several mappings that fit a name, one that
        leads to no such type is passed over.
        """
        types = {key: value for key, value in self.resource_registry.items() if key != "resources"}
        return Registry(types, self.resource_registry.get("resources", {}), known)

    def locate(self, section: str, key: str) -> Location:
        """Where a key was written, if its file came with this request."""
        origin = self.origins.get((section, key))
        return origin.locate((section, key)) if origin else Location()


def read_environments(
    source: Source,
    limits: Limits,
    report: Report,
    *,
    template: Template | None,
    base: Environment | None = None,
) -> Environment:
    """Merge a source's environments in order, and lay the result over a stored one.

    A stored parameter that the template no longer declares is dropped.
    """
    merger = _Merger(source, limits, template)
    files = Files(source.files, source.missing)
    for name in source.environments:
        try:
            document = _document(source, files.locate(name, ""), limits)
        except EvaluationError as error:
            report.add(error.fault)
        else:
            merger.add(document.data, Checker(document.origin, report))
    base = base or Environment()
    kept = {k: v for k, v in base.parameters.items() if not template or k in template.parameters}
    parameters, defaults = (merger.values[section] for section in _VALUES)
    return Environment(
        kept | parameters,
        {**base.parameter_defaults, **defaults},
        merge_registries(base.resource_registry, merger.registry),
        merger.origins,
        merger.spans,
        merger.fetched,
    )


def _document(source: Source, name: str, limits: Limits) -> Document:
    document = source.documents.get(name)
    if document is None or document.text != source.files[name]:
        document = Document(name, source.files[name], limits)
    return document


class _Merger:
    """Checks environments one by one, and merges each into those before it."""

    def __init__(self, source: Source, limits: Limits, template: Template | None) -> None:
        self._source, self._limits, self._template = source, limits, template
        self._strategies: dict[str, str] = {}
        self.values: dict[str, dict[str, Json]] = {section: {} for section in _VALUES}
        self.registry: dict[str, Json] = {}
        self.origins: dict[tuple[str, str], Origin] = {}
        self.spans: dict[tuple[str, str], list[Span]] = {}
        self.fetched: list[tuple[Location, str]] = []

    def add(self, data: Json, check: Checker) -> None:
        check.keys()
        if data is None or not check.is_map((), data, "an environment"):
            return
        known = (*_MAPS, "encrypted_param_names", "event_sinks")
        check.known_keys((), data, known, "a section of an environment")
        sections: dict[str, Json] = {name: {} for name in _MAPS}
        for name, section in data.items():
            if section is None and name in known:
                check.error(
                    (name,), f"the section {quote(name)} is empty", "remove it, or write {}"
                )
            elif name in _MAPS and section and check.is_map((name,), section, name):
                sections[name] = section
        if data.get("event_sinks"):
            check.error(
                ("event_sinks",), "event_sinks is not supported", "follow the stack's events"
            )
        if data.get("encrypted_param_names"):
            message = "encrypted_param_names has no effect: values are stored as they are given"
            hint = "remove it; declare the parameters as hidden, and give the state a key"
            _unstored_mistake(check, ("encrypted_param_names",), message, hint)
        strategies = self._valid_strategies(sections["parameter_merge_strategies"], check)
        for section in _VALUES:
            for name, value in sections[section].items():
                self._add_value((section, name), value, strategies, check)
        self._add_registry(sections["resource_registry"], check)

    def _valid_strategies(self, written: Mapping[str, Json], check: Checker) -> dict[str, str]:
        for name, strategy in written.items():
            if strategy not in STRATEGIES:
                message = f"{quote(strategy)} is not a merge strategy, and has no effect"
                path = ("parameter_merge_strategies", name)
                _unstored_mistake(check, path, message, one_of(strategy, STRATEGIES))
        return {name: strategy for name, strategy in written.items() if strategy in STRATEGIES}

    def _add_value(
        self, path: tuple[str, str], value: Json, strategies: Mapping[str, str], check: Checker
    ) -> None:
        section, name = path
        values = self.values[section]
        if value is None:
            values.setdefault(name, None)
            return
        first = self._strategies.setdefault(
            name, strategies.get(name, strategies.get("default", "overwrite"))
        )
        if strategies.get(name, first) != first:
            check.error(
                ("parameter_merge_strategies", name),
                f"an earlier environment gave {quote(name)} with the merge strategy {first}",
                "state the strategy in the first environment that gives the parameter",
            )
        spans = [Span(check.origin, path)]
        if first != "overwrite" and values.get(name) is not None:
            kind = self._declared(name)
            if kind in (STRING, LIST):
                check_text(values[name], self.spans[path], check.report)
                check_text(value, spans, check.report)
            spans += self.spans[path]
            try:
                value = merge_value(kind, values[name], value, first == "deep_merge", self._limits)
            except ValueError as error:
                check.error(path, f"the parameter {quote(name)} cannot be merged: {error}")
        values[name], self.spans[path] = value, spans
        self.origins[path] = check.origin

    def _declared(self, name: str) -> str | None:
        """A parameter's type, in the root template or else any other."""
        if self._template and (parameter := self._template.parameters.get(name)):
            return parameter.type
        return self._nested_types.get(name)

    @cached_property
    def _nested_types(self) -> dict[str, str | None]:
        types = HOT_TYPES | CFN_TYPES
        return {
            name: types.get(str(declared.get("type", declared.get("Type"))))
            for name, declared in self._nested_declarations()
        }

    def _nested_declarations(self) -> Iterator[tuple[str, Json]]:
        for name, text in self._source.files.items():
            if name == self._source.template or not any(key in text for key in DIALECTS):
                continue
            try:
                data = _document(self._source, name, self._limits).data
            except EvaluationError:
                continue  # reported if it is ever used as a template
            section = isinstance(data, dict) and data.get("parameters", data.get("Parameters"))
            if isinstance(section, dict):
                yield from ((k, v) for k, v in section.items() if isinstance(v, dict))

    def _add_registry(self, written: Mapping[str, Json], check: Checker) -> None:
        path = ("resource_registry",)
        entries = self._entries(written, path, check.origin.name, check)
        lost = self.registry.get("resources") or {}
        if (later := entries.get("resources")) is not None and merge_registries(
            lost, later
        ) != later:
            message = "this takes the place of all that earlier environments have under resources"
            _unstored_mistake(check, (*path, "resources"), message, "put it all in one environment")
        for key in entries:
            self.registry.pop(key, None)  # a null wildcard removes only what comes before it
            self.origins[path[0], key] = check.origin
        self.registry |= entries
        wildcards = [k for k, v in self.registry.items() if v and k.endswith("*")]
        for wildcard in wildcards:
            for key in entries:
                value = self.registry[wildcard]
                if (
                    key > wildcard
                    and key.startswith(wildcard[:-1])
                    and entries[key] not in (None, value)
                ):
                    message = f"the wildcard {quote(wildcard)} is tried before this mapping"
                    check.warn((*path, key), message, "narrow the wildcard")

    def _entries(self, written: Json, path: Path, base: str, check: Checker) -> dict[str, Json]:
        """One level of a registry, checked, with its files located."""
        base = rebase(base, written.get("base_url"))
        at_top = len(path) == 1
        names_only = len(path) == 2
        entries: dict[str, Json] = {}
        # Each is tried on every resource, at a cost of its length times the name's.
        patterns = [key for key in written if not set(key).isdisjoint("*?[")]
        if len(patterns) > 1_000 or any(len(key) > 255 for key in patterns):
            check.error(path, "a map takes at most 1,000 wildcards, of 255 characters each")
        for key, value in written.items():
            where = (*path, key)
            holds_map = names_only or (at_top and key == "resources")
            if value is None:
                entries[key] = None
            elif key == "base_url" and isinstance(value, str):
                continue
            elif isinstance(value, dict) and (holds_map or not at_top) and key not in _CONTROLS:
                entries[key] = self._entries(value, where, base, check)
            elif holds_map:
                check.is_map(where, value, quote(key))
            elif key in _CONTROLS:
                controls = _controls(key, value, where, check)
                if at_top:
                    hint = "put it under resources.NAME"
                    _unstored_mistake(check, where, f"{key} has no effect here", hint)
                else:
                    entries[key] = controls
            elif not isinstance(value, str):
                check.error(where, f"a type maps to a type or a file, not to {kind_of(value)}")
            else:
                entries[key] = self._located(value, base)
                if is_remote(check.origin.name):
                    self.fetched.append((check.origin.locate(where), entries[key]))
                if value in (*HOOKS, *ACTIONS):
                    meant = "hooks" if value in HOOKS else "restricted_actions"
                    message = f"{quote(key)} is taken for the name of a type, and has no effect"
                    check.mistake(where, message, f"did you mean {quote(meant)}?")
                if reason := _why_unused(where, value):
                    check.warn(where, f"this mapping has no effect: {reason}")
        return entries

    def _located(self, value: str, base: str) -> str:
        if not value.endswith(TEMPLATE_SUFFIXES):
            return value
        joined, source = join(base, value), self._source
        looked_for = joined in source.files or joined in source.missing
        return value if not looked_for and value in source.files else joined


def _unstored_mistake(check: Checker, path: Path, message: str, hint: str) -> None:
    """Report a mistake that leaves no trace in the merged environment that is stored."""
    check.report.mistake(Mistake(Fault(message, check.origin.locate(path), hint), ()))


def _controls(key: str, value: Json, path: Path, check: Checker) -> list[str]:
    controls = value if isinstance(value, list) else [value]
    for index, control in enumerate(controls):
        if control not in _CONTROLS[key]:
            message = f"{quote(control)} is not one of the {key}"
            check.error((*path, index), message, one_of(control, _CONTROLS[key]))
    return [control for control in controls if control in _CONTROLS[key]]


def _why_unused(path: Path, value: str) -> str:
    key, for_one_resource = str(path[-1]), len(path) > 2
    if key.endswith(TEMPLATE_SUFFIXES):
        return "a file's name cannot be mapped"
    if key.endswith("*") and (for_one_resource or value.endswith(TEMPLATE_SUFFIXES)):
        return "a wildcard maps to types only, and for all resources"
    if for_one_resource and "*" in str(path[-2]):
        return "only hooks and restricted_actions apply to a name with a wildcard"
    return ""
