"""Reads a template, and reports every fault that does not depend on its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from stoker.plugin.values import UNKNOWN, Json
from stoker.template.compiler import Compiler
from stoker.template.data import kind_of, one_of, quote, suggest
from stoker.template.declarations import read_groups, read_parameter
from stoker.template.definitions import DeferredParts, Definition, Output, deletion_policy
from stoker.template.dialects import (
    AWS,
    CONDITIONS_SINCE,
    DIALECTS,
    HEAT_CFN,
    HOT,
    OUTPUT_KEYS,
    RESOURCE_KEYS,
    SECTIONS,
    Dialect,
)
from stoker.template.document import Checker, Document
from stoker.template.expressions import Expr, is_call
from stoker.template.limits import Limits
from stoker.template.origin import Origin
from stoker.template.parameters import Parameter
from stoker.template.paths import Path
from stoker.template.report import EvaluationError, FunctionError, Report
from stoker.template.typos import TypoMatcher

HOT_PSEUDO = ("OS::stack_name", "OS::stack_id", "OS::project_id")
CFN_PSEUDO = ("AWS::StackName", "AWS::StackId", "AWS::Region")

_HIDING_WORDS = ("hidden", "noecho", "secret", "sensitive")

# What each key of a resource may hold, and whether a function may give it.
_FIELDS: Mapping[str, tuple[type | tuple[type, ...], str, bool]] = {
    "type": (str, "text", False),
    "properties": (dict, "a map", True),
    "metadata": (dict, "a map", True),
    "update_policy": (dict, "a map", True),
    "depends_on": ((str, list), "a name or a list of names", False),
    "deletion_policy": (str, "text", True),
    "description": (str, "text", False),
    "external_id": (str, "text", True),
    "condition": ((str, bool), "a condition's name, a boolean or a function", True),
}


@dataclass(slots=True, eq=False, repr=False)
class Template:
    """A compiled template, from which any number of stacks can be made."""

    file: str
    version: str
    origin: Origin
    dialect: Dialect
    limits: Limits
    report: Report
    """Receives the mistakes that are found only when a stack is made from the template."""
    description: str = ""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    parameter_groups: tuple[Mapping[str, Json], ...] = ()
    mappings: Json = None
    conditions: Mapping[str, Expr] = field(default_factory=dict)
    definitions: dict[str, Definition] = field(default_factory=dict)
    """Every resource that could be read, whatever its condition."""
    unusable: frozenset[str] = frozenset()
    """The resources that could not."""
    outputs: dict[str, Output] = field(default_factory=dict)
    unknown_output_keys: list[Path] = field(default_factory=list)
    """Heat ignores these in a root template, and refuses them in a nested one."""
    is_static: bool = False
    """Set once a stack has shown that `definitions` is valid and independent of parameters."""

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.outputs)

    @property
    def pseudo(self) -> tuple[str, ...]:
        """The parameters that it has without declaring them."""
        return HOT_PSEUDO if self.dialect.is_hot else CFN_PSEUDO


def parse_template(
    name: str,
    text: str,
    limits: Limits,
    report: Report,
    functions: Mapping[str, Callable[[Json], Json]] = {},
    *,
    document: Document | None = None,
) -> Template | None:
    """Whatever could be read of a template, or None if nothing could.

    `functions` are those that plugins add. `document` is `source.documents.get(name)`, which
    saves parsing the text again.
    """
    try:
        if document is None or document.text != text:
            document = Document(name, text, limits)
    except EvaluationError as error:
        report.add(error.fault)
        return None
    check, data = Checker(document.origin, report), document.data
    check.keys()
    if data is None:
        check.error((), "the template is empty", f'start it with "{HOT}: 2021-04-16"')
        return None
    if not check.is_map((), data, "a template") or (key := _version_key(data, check)) is None:
        return None
    template = Template(name, data[key], document.origin, DIALECTS[key][data[key]], limits, report)
    _Reader(template, data, functions, check).read()
    return template


def _version_key(data: Mapping[str, Json], check: Checker) -> str | None:
    stated = [key for key in DIALECTS if key in data]
    keys = [key for key in stated if isinstance(data[key], str)] or stated[:1]
    if not keys:
        hint = f'add "{HOT}: 2021-04-16"'
        if "Resources" in data:
            hint = f'add "{AWS}": "2010-09-09"'
        elif "resource_registry" in data or "parameter_defaults" in data:
            hint = "this looks like an environment"
        check.error((), "the template does not state its version", hint)
    elif len(keys) > 1:
        check.error((keys[1],), f"the template has both {keys[0]} and {keys[1]}", "remove one")
    elif not isinstance(version := data[keys[0]], str) or version not in DIALECTS[keys[0]]:
        message = f"there is no version {quote(version)}"
        check.error((keys[0],), message, one_of(None, DIALECTS[keys[0]]))
    else:
        return keys[0]
    return None


class _Reader:
    """Fills in a `Template` from its parsed document, section by section."""

    def __init__(
        self,
        template: Template,
        data: Mapping[str, Json],
        functions: Mapping[str, Callable[[Json], Json]],
        check: Checker,
    ) -> None:
        self.template, self.data, self.check = template, data, check
        self.dialect = dialect = template.dialect
        self.keywords = dialect.keywords
        self.resources = self._section("resources")
        self.compiler = Compiler(dialect, self.resources, functions, check)
        self.fields = {self.keywords[key]: key for key in RESOURCE_KEYS if key in self.keywords}

    @cached_property
    def typo_matcher(self) -> TypoMatcher:
        return TypoMatcher(self.fields)

    def read(self) -> None:
        template, data, keywords, check = self.template, self.data, self.keywords, self.check
        versions = [HOT] if self.dialect.is_hot else [AWS, HEAT_CFN]
        known = versions + self.dialect.spell(*SECTIONS)
        for key in data:
            if key not in known:
                check.error((key,), f"{quote(key)} is not a section", self._hint(key, known))
        template.description = str(data.get(keywords["description"]) or "")
        template.mappings = data.get("Mappings") or {}
        template.parameters = {
            name: read_parameter(name, each, self.dialect, template.limits, check)
            for name, each in self._section("parameters").items()
        }
        if self.dialect.is_hot and (groups := data.get("parameter_groups")):
            names = {*template.parameters, *template.pseudo}
            template.parameter_groups = read_groups(groups, names, check)
        key = keywords.get("conditions", "")
        if key and key in data and check.is_map((key,), data[key], key):
            template.conditions = {n: self._condition(n, c) for n, c in data[key].items()}
        for name, each in self.resources.items():
            if (definition := self._resource(name, each)) is not None:
                template.definitions[name] = definition
        if len(template.definitions) < len(self.resources):
            template.unusable = frozenset(self.resources.keys() - template.definitions)
        for name, each in self._section("outputs").items():
            template.outputs[name] = self._output(name, each)

    def _section(self, word: str) -> Mapping[str, Json]:
        key = self.keywords[word]
        section = self.data.get(key) or {}
        return section if self.check.is_map((key,), section, key) else {}

    def _hint(self, key: str, known: list[str]) -> str:
        too_early = self.dialect.is_hot and self.dialect.date < CONDITIONS_SINCE
        if too_early and key in ("conditions", "condition", "external_id"):
            return f"it needs version {CONDITIONS_SINCE} or later"
        return one_of(key, known)

    def _condition(self, name: str, data: Json) -> Expr:
        path = (self.keywords["conditions"], name)
        self.compiler.begin()
        expr = self.compiler.condition(data, path)
        if isinstance(expr, bool) or is_call(expr):
            return expr
        functions = self.dialect.condition_functions
        hint = one_of(next(iter(data), None) if isinstance(data, dict) else None, functions)
        message = f"the condition {quote(name)} must be a boolean or a function"
        self.check.error(path, message, hint)
        return UNKNOWN

    def _resource(self, name: str, data: Json) -> Definition | None:
        check, compiler = self.check, self.compiler
        path = (self.keywords["resources"], name)
        if not check.is_map(path, data, "a resource"):
            return None
        compiler.begin()
        found = self._fields(path, data)
        if not found.get("type"):
            if data.get(self.keywords["type"], "") == "":
                check.error(path, f"the resource {quote(name)} has no {self.keywords['type']}")
            return None
        definition = Definition(
            name,
            found["type"],
            check.origin,
            self.dialect,
            found.get("properties"),
            found.get("metadata"),
            found.get("update_policy"),
            description=found.get("description", ""),
            heavy=compiler.heavy,
        )
        if "depends_on" in found:
            definition.depends_on = self._names(definition, found["depends_on"])
        definition.requires = tuple(dict.fromkeys((*definition.depends_on, *compiler.reads)))
        policy = found.get("deletion_policy")
        if isinstance(policy, str):
            try:
                definition.deletion_policy = deletion_policy(policy, self.dialect)
            except FunctionError as error:
                check.error(definition.path("deletion_policy"), error.message, error.hint)
            policy = None
        condition, external_id = found.get("condition"), found.get("external_id")
        waits = condition is not None or policy is not None or external_id is not None
        if waits or compiler.depends_on_parameters or definition.update_policy:
            definition.deferred = DeferredParts(condition, policy, external_id)
        return definition

    def _fields(self, path: Path, data: Mapping[str, Json]) -> dict[str, Expr]:
        found: dict[str, Expr] = {}
        for key, value in data.items():
            if (word := self.fields.get(key)) is None:
                self._unknown_key((*path, key), key, value)
                continue
            kinds, wanted, computed = _FIELDS[word]
            if word == "condition":
                value = self.compiler.condition(value, (*path, key))
            elif computed:
                value = self.compiler.value(value, (*path, key))
            if isinstance(value, kinds) or is_call(value):
                found[word] = value
                continue
            hint = "remove the key, or give it a value" if value is None else ""
            self.check.error((*path, key), f"{key} must be {wanted}, not {kind_of(value)}", hint)
            self.compiler.depends_on_parameters = (
                True  # what the value read must not count as a dependency
            )
            if word in ("properties", "condition"):
                found[word] = UNKNOWN
        return found

    def _unknown_key(self, path: Path, key: str, value: Json) -> None:
        message = f"{quote(key)} is not a key of a resource"
        if self.dialect.is_hot:
            self.check.error(path, message, self._hint(key, list(self.fields)))
            return
        message += ", and has no effect"
        if key == "UpdateReplacePolicy" and value != "Delete":
            hint = "remove it; DeletionPolicy also covers an object that is replaced"
            self.check.mistake(path, message, hint, value)
        elif key in ("CreationPolicy", "UpdateReplacePolicy"):  # CloudFormation's own keys
            self.check.warn(path, message)
        elif str(value).title() in ("Retain", "Snapshot"):
            self.check.mistake(path, message, 'did you mean "DeletionPolicy"?', value)
        elif meant := self.typo_matcher.intended_name(key):
            self.check.mistake(path, message, f"did you mean {quote(meant)}?")
        else:
            self.check.warn(path, message, suggest(key, self.fields))

    def _names(self, definition: Definition, names: Json) -> tuple[str, ...]:
        if isinstance(names, str):
            return (names,)
        for index, name in enumerate(names):
            if not isinstance(name, str):
                message = f"a resource's name must be text, not {kind_of(name)}"
                hint = "write the name alone" if isinstance(name, dict) else "put it in quotes"
                self.check.error(definition.path("depends_on", index), message, hint)
        return tuple(name for name in names if isinstance(name, str))

    def _output(self, name: str, data: Json) -> Output:
        check, compiler, keywords = self.check, self.compiler, self.keywords
        path, key = (keywords["outputs"], name), keywords["value"]
        output = Output(name, check.origin, path, UNKNOWN)
        if not isinstance(data, dict) or key not in data:
            message = f"the output {quote(name)} must be a map that has the key {quote(key)}"
            check.error(path, message, f"write {{{key}: ...}}")
            return output
        known = self.dialect.spell(*OUTPUT_KEYS)
        for given_key in data:
            if given_key.lower() in _HIDING_WORDS and data[given_key]:
                message = f"{quote(given_key)} is not a key of an output, and does not hide it"
                hint = "remove it; an output is masked when it is made from a hidden parameter"
                check.mistake((*path, given_key), message, hint)
            if given_key not in known:
                self.template.unknown_output_keys.append((*path, given_key))
        compiler.begin()
        if "condition" in keywords:
            condition = keywords["condition"]
            output.condition = compiler.condition(data.get(condition), (*path, condition))
        compiler.begin(guarded=output.condition is not None)
        output.value = compiler.value(data[key], (*path, key))
        output.description = str(data.get(keywords["description"]) or "")
        output.heavy = compiler.heavy
        return output
