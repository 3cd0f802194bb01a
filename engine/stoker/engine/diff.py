"""Compares two revisions, and masks their secrets."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from stoker.catalog.catalog import Unavailable
from stoker.converge.plan import Difference
from stoker.converge.planner.diff import difference
from stoker.converge.planner.parameters import given_values
from stoker.converge.runtime.secrets import IndexedSecrets, redact
from stoker.converge.runtime.session import EngineConfig
from stoker.engine.views import RevisionDiff
from stoker.ledger.records import Revision
from stoker.plugin import Json
from stoker.plugin.struct import schema_of
from stoker.plugin.values import MASK, same
from stoker.template import Report, Template, parse_template
from stoker.template.dialects import DIALECTS
from stoker.template.document import Document
from stoker.template.source import join

_REFERENCES = {"get_param", "get_attr", "get_resource", "Ref", "Fn::GetAtt"}
"""The functions whose arguments are names, and so are no part of a secret."""


def _templates(revision: Revision, config: EngineConfig) -> dict[str, Template]:
    """Parse the revision's files that are templates, whether or not the stack uses them now."""
    texts = revision.files.items()
    likely = ((name, text) for name, text in texts if any(key in text for key in DIALECTS))
    parsed = {name: parse_template(name, text, config.limits, Report()) for name, text in likely}
    return {name: template for name, template in parsed.items() if template}


def hidden_names(revision: Revision, config: EngineConfig) -> set[str]:
    templates = _templates(revision, config).values()
    hidden = (name for each in templates for name, one in each.parameters.items() if one.hidden)
    return {*hidden, *revision.secret}


def compare(
    old_id: str, old: Revision, new_id: str, new: Revision, config: EngineConfig
) -> RevisionDiff:
    """List the parameters, environment entries and files that differ, with secrets masked."""
    from stoker.line_diff import hunks

    hidden: set[str] = set()
    secrets: list[Json] = []
    secret_files: set[str] = set()
    values: list[dict[str, Json]] = [{}, {}]
    for revision, effective in zip((old, new), values, strict=True):
        given, templates = given_values(revision), _templates(revision, config)
        for file, template in templates.items():
            for name, each in template.parameters.items():
                default = each.default if each.has_default else None
                if each.hidden or name in revision.secret:
                    hidden.add(name)
                    secrets += (default, given.get(name))
                if file == revision.template:
                    effective[name] = given.get(name, default)
        for file, key, value in _written_secrets(revision, templates, hidden, config):
            if key == "get_file" and isinstance(value, str):
                secret_files.add(join(file, value))
            else:
                secrets.append(value)

    files, mask = {}, partial(redact, secrets=IndexedSecrets(secrets))
    for name in sorted({*old.files, *new.files}):
        before, after = (each.files.get(name, "").splitlines() for each in (old, new))
        if old.files.get(name) != new.files.get(name):
            lines = [MASK] if name in secret_files else list(hunks(before, after))
            names = [f"--- {old_id[:8]}/{name}", f"+++ {new_id[:8]}/{name}"] if lines else []
            files[name] = mask("\n".join([*names, *lines]))
    sections = [
        {
            f"{section}.{key}": value
            for section in ("parameter_defaults", "resource_registry")
            for key, value in each.environment.get(section, {}).items()
        }
        for each in (old, new)
    ]
    secret_keys = {f"parameter_defaults.{name}" for name in hidden}
    return RevisionDiff(
        old_id,
        new_id,
        _differences(values[0], values[1], hidden),
        _differences(sections[0], sections[1], secret_keys),
        files,
    )


def _differences(
    old: Mapping[str, Json], new: Mapping[str, Json], secret: Collection[str]
) -> tuple[Difference, ...]:
    return tuple(
        difference(name, old.get(name), new.get(name), name in secret)
        for name in {**old, **new}
        if not same(old.get(name), new.get(name))
    )


def _written_secrets(
    revision: Revision, templates: Collection[str], hidden: Collection[str], config: EngineConfig
) -> Iterator[tuple[str, str, Json]]:
    """Yield the file, key and value of each literal given to a hidden parameter or secret property.

    They are found by name alone, so that one in a resource whose condition is false counts too.
    """
    written = [
        (file, key, value)
        for file in templates
        for key, value in _entries(Document(file, revision.files[file], config.limits).data)
    ]
    types = [value for _, key, value in written if key in ("type", "Type")]
    types += (value for _, value in _entries(revision.environment.get("resource_registry")))
    names = set(hidden)
    for name in {each for each in types if isinstance(each, str)}:
        with contextlib.suppress(Unavailable):
            names |= schema_of(config.catalog.find(name).cls).secret
    for file, key, properties in written:
        if key in ("properties", "Properties"):
            for name, value in _entries(properties):
                if name in names:
                    yield from ((file, *each) for each in _scalars(value))


def _entries(data: Json) -> Iterator[tuple[str, Json]]:
    """Yield the entries of every map in the data, at any depth."""
    if isinstance(data, dict):
        yield from data.items()
        data = list(data.values())
    for item in data if isinstance(data, list) else ():
        yield from _entries(item)


def _scalars(data: Json, key: str = "") -> Iterator[tuple[str, Json]]:
    """Yield the scalars of an expression, each with the key of the map entry that holds it."""
    if isinstance(data, dict):
        for name in data.keys() - _REFERENCES:
            yield from _scalars(data[name], name)
    elif isinstance(data, list):
        for item in data:
            yield from _scalars(item, key)
    else:
        yield key, data
