"""Parses a revision's templates, and resolves the type names in them."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

from stoker.catalog.catalog import TypeInfo, Unavailable
from stoker.converge.runtime.fairness import RunShare, off_loop
from stoker.converge.runtime.session import EngineConfig
from stoker.converge.walk.budget import ValueBudget
from stoker.ledger import stored
from stoker.ledger.records import TEMPLATE, Revision
from stoker.plugin import After, Json, Nested, Resource
from stoker.plugin.struct import schema_of
from stoker.template import (
    Environment,
    EvaluationError,
    Files,
    Report,
    Source,
    Target,
    Template,
    parse_template,
)

_SHORT_TEXT = 8_192
"""Text up to this length is parsed in less time than it takes to hand it to a thread."""


class TemplateResource(Nested):
    """A template used as a type. Its parameters are its properties."""

    def get_reference(self, stack: After) -> Json:
        return stack.outputs.get("OS::stack_id", stack.arn)

    def attribute_names(self, stack: After) -> Iterable[str]:
        return stack.outputs


NOTHING = Revision("", {}, {}, {})
"""The revision of a stack that is to be deleted."""


class ResolvedType(NamedTuple):
    """What a type name resolves to."""

    cls: type[Resource]
    identity: str
    target: Target
    nested: bool
    immutable: frozenset[str]
    provider: str = ""
    deprecated: str | None = None
    template: Template | None = None


class Unreadable(Exception):
    """A template could not be parsed. The goal's report says why."""


class Goal:
    """A parsed revision. Each template is parsed on first use, once for a plan and its run."""

    def __init__(
        self, revision: Revision, config: EngineConfig, source: Source | None = None
    ) -> None:
        self.revision, self.config = revision, config
        self.files = Files(revision.files, *((source.missing, source.in_base64) if source else ()))
        self.environment = Environment.from_json(revision.environment)
        self.lenient = False
        """Whether to accept the faults in nested parameters that Heat's `validate` accepts."""
        self.strict = source is not None and not source.from_heat_api
        """Whether to refuse the mistakes that `last` does not have. A stored goal never does."""
        self._is_stored = source is None
        self.last: Revision | None = None
        """The revision of the goal before this one."""
        self.report = Report()
        """The faults that do not depend on any value, and the templates' mistakes."""
        self.budget = ValueBudget(config.limits)
        self.templates: dict[str, Template | None] = {}
        self._documents = dict(source.documents) if source else {}
        self.share = RunShare(config.slicer)
        self._parsing = asyncio.Lock()
        self.kept_defaults: dict[str, dict[str, list[Json]]] = {}
        """By plugin and property, the earlier defaults that objects have and their stack lacks."""
        self.changed_defaults: dict[str, list[str]] = {}
        """By plugin, the properties that have had another default in this stack."""
        self.earlier_text: str | None = None
        """If the stack has no record of its defaults, the text that its rows were made from."""
        self._types: dict[tuple[Target, str], ResolvedType] = {}
        self._unavailable: dict[tuple[str, str], tuple[str, str]] = {}

    @cached_property
    def id(self) -> str:
        return stored.revision_id(self.revision)

    @property
    def resolved_types(self) -> Iterable[ResolvedType]:
        return self._types.values()

    def is_type(self, name: str) -> bool:
        """Whether a plugin has this name, even a forbidden or broken one whose error must show."""
        return self.config.catalog.is_claimed(name)

    def file_with(self, text: str, outer: str, resource: str) -> str:
        """Return the name of the file that has this text, or else make one up beside `outer`."""
        texts = self.files.texts
        alike = [name for name, each in texts.items() if each == text]
        # Copies in two folders refer to different files. `get_file` gives a file's very text.
        own = [name for name in alike if texts[name] is text]
        near = [name for name in alike if name.startswith(f"{outer}#")]
        if found := own or near or [name for name in alike if name in self.revision.files]:
            return found[0]
        names = (f"{outer}#{resource}{f'-{number}' * bool(number)}" for number in count())
        name = next(each for each in names if each not in texts)
        self.files.texts = {**texts, name: text}
        return name

    def is_slow(self, name: str) -> bool:
        """Whether work on this file should be done off the event loop."""
        text = self.files.texts[name]
        return len(text) > _SHORT_TEXT or "yaql" in text

    async def template(self, name: str) -> Template:
        if name not in self.templates:
            async with self._parsing:
                if name not in self.templates:
                    await self.share.step()
                    parse = partial(self._parse, name)
                    self.templates[name] = await off_loop(self.is_slow(name), parse)
        if (template := self.templates[name]) is None:
            raise Unreadable(f"{name} is not a usable template")
        return template

    def _parse(self, name: str) -> Template | None:
        limits, functions = self.config.limits, self.config.catalog.functions
        text, document = self.files.texts[name], self._documents.pop(name, None)
        return parse_template(name, text, limits, self.report, functions, document=document)

    async def resolve_type(self, target: Target, provider: str = "") -> ResolvedType:
        """Resolve a type's name. An object that exists stays with the `provider` that made it."""
        if (key := (target, provider)) not in self._types:
            self._types[key] = await self._find(target, provider)
        return self._types[key]

    async def _load(self, name: str, provider: str) -> TypeInfo:
        catalog = self.config.catalog
        key = name, provider if provider and catalog.is_claimed(name, provider) else ""
        if key not in self._unavailable:  # a hint is slow to work out, and many may need the same
            try:
                return await catalog.load(*key)
            except Unavailable as error:
                self._unavailable[key] = str(error), error.hint
        raise Unavailable(*self._unavailable[key])

    async def _find(self, target: Target, provider: str) -> ResolvedType:
        if not target.is_file:
            try:
                identity, cls, provider, deprecated = await self._load(target.name, provider)
            except Unavailable as error:
                via = f', which "{target.via[0]}" is mapped to' if target.via else ""
                raise EvaluationError(f"{error}{via}", hint=error.hint) from None
            nested, immutable = issubclass(cls, Nested), schema_of(cls).immutable
            return ResolvedType(cls, identity, target, nested, immutable, provider, deprecated)
        template = await self.template(target.name)
        if target.via:
            await self._check_mapped_template(target.via[0], template)
        immutable = frozenset(name for name, each in template.parameters.items() if each.immutable)
        return ResolvedType(TemplateResource, TEMPLATE, target, True, immutable, template=template)

    async def _check_mapped_template(self, type_name: str, template: Template) -> None:
        """Refuse a template that lacks what the plugin type that is mapped to it offers.

        What a stack has stored already is let be, since the plugin may be newer than that.
        """
        last, file = self.last or NOTHING, template.file
        was_mapped = json.dumps(type_name) in json.dumps(last.environment.get("resource_registry"))
        if self._is_stored or (was_mapped and last.files.get(file) == self.files.texts[file]):
            return
        try:
            cls = (await self._load(type_name, "")).cls
        except Unavailable:
            return
        required = (name for name, each in schema_of(cls).properties.items() if each.required)
        lacks = [f'the parameter "{name}"' for name in required if name not in template.parameters]
        lacks += [f'the output "{n}"' for n in cls.attributes if n not in template.output_names]
        if lacks:
            raise EvaluationError(
                f"{template.file} stands in for {type_name}, but lacks {', '.join(lacks)}"
            )

    @property
    def has_nested_types(self) -> bool:
        """Whether any type that has been resolved so far is a nested stack."""
        return any(resolved.nested for resolved in self._types.values())

    @property
    def given(self) -> Mapping[str, Json]:
        """The root template's given parameters. The request overrides the environment."""
        requested = {k: v for k, v in self.revision.parameters.items() if v is not None}
        return {**self.environment.parameters, **requested}
