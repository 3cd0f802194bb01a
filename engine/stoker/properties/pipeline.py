"""The one way from properties as they were written to properties as handlers see them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Protocol

from stoker.plugin.errors import Invalid, Refused
from stoker.plugin.resource import Resource
from stoker.plugin.rules import Resolve
from stoker.plugin.schema import Path, Schema, SchemaError, Shape
from stoker.plugin.struct import Struct, build, schema_of
from stoker.plugin.values import UNKNOWN, Json, NotYetKnown, is_known, masked_repr
from stoker.properties.checking import Check, apply_steps, late_steps, map_checker
from stoker.properties.findings import Findings, Problem

__all__ = ["Lookups", "Prepared", "Problem", "compile_pipeline", "prepare"]


class Lookups(Protocol):
    """The engine's side of what needs the outside: caching, stored answers, working offline.

    A `Refused` becomes a problem. Any other error is no fault of the template, and propagates.
    """

    async def resolve(self, key: str, rule: Resolve, value: Json) -> Json:
        """What `rule.find(session, value)` gives, or `UNKNOWN`.

        The key is the property's path without indexes, so it is unique only within one type.
        """

    async def check(self, constraint: str, value: Json) -> None:
        """Apply a custom constraint."""


class Prepared(NamedTuple):
    """The pipeline's result."""

    values: dict[str, Json]
    """Every property, by template name. `UNKNOWN` stands in for what is faulty."""
    problems: list[Problem]
    secret: frozenset[str]
    """The names of secret properties, in both their written and their present spelling."""
    texts: list[Path]
    """Where text is wanted, and a number or a boolean may have been written."""
    origins: Mapping[str, str]
    """For each property that a rule made from another, the name that was written."""

    def __repr__(self) -> str:
        return masked_repr(self, "values")


class _Site(NamedTuple):
    """A place that a pass must visit, for its own sake or for what lies within."""

    shape: Shape
    rule: Resolve | None
    within: list[tuple[str | None, _Site]]
    """By property name; None stands for every item."""
    validates: bool = False


class _Pipeline(NamedTuple):
    check: Check
    lookups: _Site | None
    hooks: _Site | None


async def prepare(
    cls: type[Struct],
    written: Mapping[str, Json],
    lookups: Lookups | None,
    secret: Collection[str] = (),
) -> Prepared:
    """Translate, coerce, fill defaults, look up and validate, noting every problem.

    `UNKNOWN` passes unchecked at any depth. With no `lookups`, names stay as they are, and custom
    constraints are left out. `secret` names the properties whose expressions read a secret.
    """
    schema = schema_of(cls)
    check, lookup_sites, hook_sites = schema.pipeline or compile_pipeline(schema)
    hidden = schema.secret.union(secret) if secret else schema.secret
    found = Findings(written, hidden, online=lookups is not None)
    values = found.values = check(written, (), found)
    if lookups is not None and lookup_sites is not None:
        values = found.values = await _look_up(lookup_sites, values, (), (), lookups, found)
    if hook_sites is not None:
        values = _validate(hook_sites, values, (), found)
    return Prepared(values, found.problems, found.secret, found.texts, found.origins)


def compile_pipeline(schema: Schema) -> _Pipeline:
    """Done once for each class. Raises `SchemaError` for the mistakes that it meets."""
    cls, whole = schema.cls, Shape("map", schema=schema)
    ignore_extra = issubclass(cls, Resource) and cls.traits.ignores_properties
    schema.pipeline = pipeline = _Pipeline(
        map_checker(schema, ignore_extra=ignore_extra),
        _lookup_sites(whole, "", {}),
        _hook_sites(whole),
    )
    return pipeline


def _visits(site: _Site, value: Json) -> Iterator[tuple[str | int, _Site]]:
    for name, inner in site.within:
        every = value if isinstance(value, dict) else range(len(value))
        for key in every if name is None else (name,):
            if value[key] is not None and value[key] is not UNKNOWN:
                yield key, inner


# Look-ups


def _lookup_sites(shape: Shape, key: str, nearby: Mapping[str, Shape]) -> _Site | None:
    """`nearby` holds the properties that a rule here may be `within`."""
    rule = shape.resolve and shape.resolve.at(key)
    for name in rule.within if rule else ():
        if name not in nearby:
            raise SchemaError([f'{key} is resolved within "{name}", which is no earlier property'])
    within = []
    # A property that may need its neighbours' IDs goes after those that do not.
    for part, inner in sorted(shape.parts(), key=lambda each: _needs_neighbours(each[1])):
        if site := _lookup_sites(inner, ".".join(filter(None, (key, part))), nearby):
            within.append((part, site))
        if part is not None:
            nearby = {**nearby, part: inner}
    return _Site(shape, rule, within) if rule or shape.custom or within else None


def _needs_neighbours(shape: Shape) -> bool:
    if shape.resolve is not None and shape.resolve.within:
        return True
    return any(_needs_neighbours(inner) for _, inner in shape.parts())


async def _look_up(
    site: _Site,
    value: Json,
    at: Path,
    around: tuple[Mapping[str, Json], ...],
    lookups: Lookups,
    found: Findings,
) -> Json:
    shape, rule, within, _ = site
    if within:
        if shape.schema is not None:
            around = (value, *around)
        for key, inner in _visits(site, value):
            value[key] = await _look_up(inner, value[key], (*at, key), around, lookups, found)
        if shape.steps:
            value = apply_steps(late_steps(shape), value, at, found)
    if not is_known(value):
        return value if rule is None else UNKNOWN

    for custom in shape.custom:
        try:
            await lookups.check(custom.name, value)
        except Refused as error:
            if custom.description:
                return found.reject(at, value, custom.description)
            return found.caught(at, error, custom.name)
    if rule is None:
        return value
    if value in ("", [], {}):
        return None if value == "" and shape.nullable else value  # both mean no reference
    if rule.within:
        others = (next(each[name] for each in around if name in each) for name in rule.within)
        if not is_known(value := [value, *others]):
            return UNKNOWN
    try:
        return await lookups.resolve(rule.key, rule, value)
    except Refused as error:
        return found.caught(at, error, "its look-up")


# The classes' own `validate` methods


def _validates(shape: Shape) -> bool:
    hook = getattr(shape.schema.cls, "validate", None) if shape.schema else None
    return callable(hook) and hook is not Resource.validate


def _hook_sites(shape: Shape) -> _Site | None:
    within = [(name, site) for name, inner in shape.parts() if (site := _hook_sites(inner))]
    validates = _validates(shape)
    return _Site(shape, None, within, validates) if within or validates else None


def _validate(site: _Site, value: Json, at: Path, found: Findings) -> Json:
    if site.shape.resolve is not None and isinstance(value, str):
        return value  # an ID has taken the map's place
    for key, inner in _visits(site, value) if site.within else ():
        value[key] = _validate(inner, value[key], (*at, key), found)
    schema = site.shape.schema
    if schema is None or not site.validates:
        return value
    try:
        build(schema.cls, value).validate()  # type: ignore[attr-defined]
    except NotYetKnown:
        pass
    except Exception as error:
        found.caught(at, error, f"{schema.cls.__name__}.validate")
        blamed = error.path if isinstance(error, Invalid) else ()
        if at:
            return UNKNOWN
        if blamed and blamed[0] in schema.properties:
            value[blamed[0]] = UNKNOWN
    return value
