"""The property pipeline. `prepare` runs it on one resource's properties."""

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
from stoker.properties.diagnostics import Diagnostics, Problem

__all__ = ["Lookups", "Prepared", "Problem", "compile_pipeline", "prepare"]


class Lookups(Protocol):
    """Makes the look-ups for the pipeline. The engine's implementation caches and stores results.

    A `Refused` is reported as a problem in the template. Any other exception propagates.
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
    """The paths at which a number or a boolean may have been converted to text."""
    origins: Mapping[str, str]
    """For each property that a rule made from another, the name that was written."""
    moved: Collection[str] = ()
    """The secret properties that a rule has moved something into or out of."""

    def __repr__(self) -> str:
        return masked_repr(self, "values")


class _ShapeNode(NamedTuple):
    """A node in the tree of those shapes that a pass must visit, with their ancestors."""

    shape: Shape
    rule: Resolve | None
    children: list[tuple[str | None, _ShapeNode]]
    """The child nodes, by property name. None means every item."""
    validates: bool = False


class _Pipeline(NamedTuple):
    check: Check
    lookups: _ShapeNode | None
    validators: _ShapeNode | None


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
    check, lookup_tree, validator_tree = schema.pipeline or compile_pipeline(schema)
    hidden = schema.secret.union(secret) if secret else schema.secret
    diagnostics = Diagnostics(written, hidden, online=lookups is not None)
    values = diagnostics.values = check(written, (), diagnostics)
    if lookups is not None and lookup_tree is not None:
        values = diagnostics.values = await _look_up(
            lookup_tree, values, (), (), lookups, diagnostics
        )
    if validator_tree is not None:
        values = _validate(validator_tree, values, (), diagnostics)
    return Prepared(
        values,
        diagnostics.problems,
        diagnostics.secret,
        diagnostics.texts,
        diagnostics.origins,
        diagnostics.moved_secrets,
    )


def compile_pipeline(schema: Schema) -> _Pipeline:
    """Compile and cache the pipeline of one class. Raises `SchemaError`."""
    cls, whole = schema.cls, Shape("map", schema=schema)
    ignore_extra = issubclass(cls, Resource) and cls.traits.ignores_properties
    schema.pipeline = pipeline = _Pipeline(
        map_checker(schema, ignore_extra=ignore_extra),
        _lookup_tree(whole, "", {}),
        _validator_tree(whole),
    )
    return pipeline


def _children_of(node: _ShapeNode, value: Json) -> Iterator[tuple[str | int, _ShapeNode]]:
    for name, inner in node.children:
        every = value if isinstance(value, dict) else range(len(value))
        for key in every if name is None else (name,):
            if value[key] is not None and value[key] is not UNKNOWN:
                yield key, inner


# Look-ups


def _lookup_tree(shape: Shape, key: str, earlier: Mapping[str, Shape]) -> _ShapeNode | None:
    """Build the tree of look-ups. `earlier` has the properties that `within` may name here."""
    rule = shape.resolve and shape.resolve.at(key)
    for name in rule.within if rule else ():
        if name not in earlier:
            raise SchemaError([f'{key} is resolved within "{name}", which is no earlier property'])
    children = []
    # A property that may need its neighbours' IDs goes after those that do not.
    for part, inner in sorted(shape.parts(), key=lambda each: _needs_siblings(each[1])):
        if node := _lookup_tree(inner, ".".join(filter(None, (key, part))), earlier):
            children.append((part, node))
        if part is not None:
            earlier = {**earlier, part: inner}
    return _ShapeNode(shape, rule, children) if rule or shape.custom or children else None


def _needs_siblings(shape: Shape) -> bool:
    if shape.resolve is not None and shape.resolve.within:
        return True
    return any(_needs_siblings(inner) for _, inner in shape.parts())


async def _look_up(
    node: _ShapeNode,
    value: Json,
    at: Path,
    enclosing: tuple[Mapping[str, Json], ...],
    lookups: Lookups,
    diagnostics: Diagnostics,
) -> Json:
    shape, rule, children, _ = node
    if children:
        if shape.schema is not None:
            enclosing = (value, *enclosing)
        for key, inner in _children_of(node, value):
            value[key] = await _look_up(
                inner, value[key], (*at, key), enclosing, lookups, diagnostics
            )
        if shape.steps:
            value = apply_steps(late_steps(shape), value, at, diagnostics)
    if not is_known(value):
        return value if rule is None else UNKNOWN

    for custom in shape.custom:
        try:
            await lookups.check(custom.name, value)
        except Refused as error:
            if custom.description:
                return diagnostics.reject(at, value, custom.description)
            return diagnostics.fail_with_error(at, error, custom.name)
    if rule is None:
        return value
    if value in ("", [], {}):
        return None if value == "" and shape.nullable else value  # both mean no reference
    if rule.within:
        others = (next(each[name] for each in enclosing if name in each) for name in rule.within)
        if not is_known(value := [value, *others]):
            return UNKNOWN
    try:
        return await lookups.resolve(rule.key, rule, value)
    except Refused as error:
        return diagnostics.fail_with_error(at, error, "its look-up")


# The classes' own `validate` methods


def _validates(shape: Shape) -> bool:
    hook = getattr(shape.schema.cls, "validate", None) if shape.schema else None
    return callable(hook) and hook is not Resource.validate


def _validator_tree(shape: Shape) -> _ShapeNode | None:
    children = [(name, node) for name, inner in shape.parts() if (node := _validator_tree(inner))]
    validates = _validates(shape)
    return _ShapeNode(shape, None, children, validates) if children or validates else None


def _validate(node: _ShapeNode, value: Json, at: Path, diagnostics: Diagnostics) -> Json:
    if node.shape.resolve is not None and isinstance(value, str):
        return value  # an ID has taken the map's place
    for key, inner in _children_of(node, value) if node.children else ():
        value[key] = _validate(inner, value[key], (*at, key), diagnostics)
    schema = node.shape.schema
    if schema is None or not node.validates:
        return value
    try:
        build(schema.cls, value).validate()
    except NotYetKnown:
        pass
    except Exception as error:
        diagnostics.fail_with_error(at, error, f"{schema.cls.__name__}.validate")
        blamed = error.path if isinstance(error, Invalid) else ()
        if at:
            return UNKNOWN
        if blamed and blamed[0] in schema.properties:
            value[blamed[0]] = UNKNOWN
    return value
