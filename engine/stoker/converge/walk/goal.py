"""A revision, parsed: its templates, and what each type name in them means."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from stoker.catalog.catalog import Unavailable
from stoker.catalog.registry import Unknown
from stoker.converge.runtime.fairness import RunShare, off_loop
from stoker.converge.runtime.session import EngineConfig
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
    """Each template is parsed once, on first use, for a plan and the run that follows it."""

    def __init__(
        self, revision: Revision, config: EngineConfig, source: Source | None = None
    ) -> None:
        self.revision, self.config = revision, config
        self.files = Files(revision.files, source.missing if source else {})
        self.environment = Environment.from_json(revision.environment)
        self.lenient = False
        """Let pass the faults in nested parameters that Heat's `validate` does."""
        self.strict = source is not None and not source.from_heat_api
        """Refuse the mistakes that `last` does not have. A goal from the ledger has no source."""
        self.last: Revision | None = None
        """The goal that this one follows."""
        self.report = Report()
        """The faults that do not depend on any value, and the templates' mistakes."""
        self.templates: dict[str, Template | None] = {}
        self._documents = dict(source.documents) if source else {}
        self.share = RunShare(config.slicer)
        self._parsing = asyncio.Lock()
        self._types: dict[Target, ResolvedType] = {}

    def is_type(self, name: str) -> bool:
        """Even one that is forbidden or broken, so that a mapping to it is not passed over."""
        try:
            self.config.catalog.find(name)
        except Unavailable as error:
            return not isinstance(error, Unknown)
        return True

    def is_slow(self, name: str) -> bool:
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

    async def resolve_type(self, target: Target) -> ResolvedType:
        if target not in self._types:
            self._types[target] = await self._find(target)
        return self._types[target]

    async def _find(self, target: Target) -> ResolvedType:
        if not target.is_file:
            try:
                identity, cls, provider, deprecated = self.config.catalog.find(target.name)
            except Unavailable as error:
                via = f', which "{target.via[0]}" is mapped to' if target.via else ""
                raise EvaluationError(f"{error}{via}", hint=error.hint) from None
            nested, immutable = issubclass(cls, Nested), schema_of(cls).immutable
            return ResolvedType(cls, identity, target, nested, immutable, provider, deprecated)
        template = await self.template(target.name)
        if target.via:
            self._check_mapped_template(target.via[0], template)
        immutable = frozenset(name for name, each in template.parameters.items() if each.immutable)
        return ResolvedType(TemplateResource, TEMPLATE, target, True, immutable, template=template)

    def _check_mapped_template(self, type_name: str, template: Template) -> None:
        """Templates written for a plugin must work with the template that it is mapped to."""
        try:
            cls = self.config.catalog.find(type_name).cls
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
        """Among those that have been met so far."""
        return any(resolved.nested for resolved in self._types.values())

    @property
    def given(self) -> Mapping[str, Json]:
        """The root template's parameters, from the environment and then the request."""
        requested = {k: v for k, v in self.revision.parameters.items() if v is not None}
        return {**self.environment.parameters, **requested}
