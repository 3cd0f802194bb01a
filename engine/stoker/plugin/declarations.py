"""Builds a `Schema` from the annotations, `prop` declarations and `rules` of a class."""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Final, ForwardRef, Literal, TypeAlias, get_args, get_origin

from stoker.plugin.constraints import AllowedValues, Constraint, Custom
from stoker.plugin.rules import Add, Delete, Normalize, Replace, Resolve, Rule
from stoker.plugin.schema import Property, Schema, SchemaError, Shape, ValueKind
from stoker.plugin.values import NotYetKnown

_KINDS: Final[Mapping[object, ValueKind]] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "list",
    dict: "map",
    Sequence: "list",
    Mapping: "map",
}
_ANY: Final = Shape("any", nullable=True)

NestedSchema: TypeAlias = Callable[[type], Schema | None]
"""Returns the schema of a class in an annotation, or None if that class is not a `Struct`."""


class Field:
    """The class attribute that `prop` returns.

    An instance's own value hides it, so it is read only when that value is not yet known.
    """

    def __init__(self, default: Any, name: str | None, **options: Any) -> None:
        self.default, self.name, self.options = default, name, options

    def __get__(self, instance: object, owner: type | None = None) -> Field:
        if instance is None:
            return self
        raise NotYetKnown


def compile_schema(cls: type, nested_schema: NestedSchema) -> Schema:
    """Build the schema of a `Struct` class. Raises `SchemaError`, which lists every error."""
    annotations: dict[str, tuple[object, type]] = {}
    fields: dict[str, Field] = {}
    for base in reversed(cls.__mro__[:-1]):
        annotations |= {name: (each, base) for name, each in inspect.get_annotations(base).items()}
        fields |= {name: each for name, each in vars(base).items() if isinstance(each, Field)}

    errors = [
        f"{cls.__name__}.{name} must be declared with prop(), or as a ClassVar"
        for name, (annotation, _) in annotations.items()
        if name not in fields and "ClassVar" not in str(annotation)
    ]
    properties = []
    for attribute, field in fields.items():
        try:
            if getattr(cls, attribute) is not field:
                raise SchemaError(["an inherited property can be overridden only with prop()"])
            if attribute not in annotations:
                raise SchemaError(["it has no annotation"])
            shape = _shape(*annotations[attribute], nested_schema)
            properties.append(_property(attribute, field, shape))
        except SchemaError as error:
            errors += (f"{cls.__name__}.{attribute}: {each}" for each in error.errors)
    if errors:
        raise SchemaError(errors)

    names = [name for each in properties for name in (each.name, *each.formerly)]
    errors += (
        f'{cls.__name__} has two properties named "{name}"'
        for name in sorted(set(names))
        if names.count(name) > 1
    )
    own = () if "rules" in fields else getattr(cls, "rules", ())
    if not isinstance(own, list | tuple) or not all(isinstance(each, Rule) for each in own):
        raise SchemaError([f"{cls.__name__}.rules must be a tuple of Replace, Add and Delete"])
    renames = [Replace(old, each.name) for each in properties for old in each.formerly]
    schema = Schema(cls, properties, [*renames, *own])
    if errors := [*errors, *_invalid_rules(schema)]:
        raise SchemaError(errors)
    return schema


def _property(attribute: str, field: Field, shape: Shape) -> Property:
    options, inner = dict(field.options), shape.inner
    if options["update_allowed"] and options["immutable"]:
        raise SchemaError(["it cannot be both update_allowed and immutable"])
    if field.default is None and not shape.nullable:
        raise SchemaError(['its default is None, so its annotation needs "| None"'])
    if inner is not None:
        if options["partial"]:
            raise SchemaError(["partial is for plain JSON; put it on the Struct's own properties"])
        if flagged := inner.updatable | inner.immutable:
            where = f"{inner.cls.__name__}.{min(flagged)}"
            raise SchemaError(
                [f"update_allowed and immutable count only at the top, so not on {where}"]
            )
        options["secret"] = options["secret"] or bool(inner.secret)
    return Property(
        name=field.name or attribute,
        attribute=attribute,
        shape=shape,
        required=field.default is ... and options["unsupported"] is None,
        default=None if field.default is ... else field.default,
        **options,
    )


def _shape(annotation: Any, owner: type, nested_schema: NestedSchema) -> Shape:
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return _shape(_evaluate(annotation, owner), owner, nested_schema)
    if annotation is Any:
        return _ANY

    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _annotate(_shape(arguments[0], owner, nested_schema), arguments[1:])
    if origin in (typing.Union, types.UnionType):
        others = [each for each in arguments if each is not types.NoneType]
        if len(others) == 1:
            return _shape(others[0], owner, nested_schema)._replace(nullable=True)
    elif origin is Literal:
        values = [each for each in arguments if each is not None]
        if len({type(each) for each in values}) == 1 and type(values[0]) in _KINDS:
            kind = _KINDS[type(values[0])]
            return Shape(kind, nullable=None in arguments, steps=(AllowedValues(*values),))
    elif isinstance(origin, type) and (schema := nested_schema(origin)):
        return Shape("map", schema=schema)
    elif isinstance(origin, type) and origin in _KINDS:
        kind = _KINDS[origin]
        if arguments[:-1] == ((str,) if arguments and kind == "map" else ()):
            item = _shape(arguments[-1], owner, nested_schema) if arguments else _ANY
            return Shape(kind, item=None if item == _ANY else item)
    elif type(annotation).__name__ == "TypeAliasType":  # Python 3.12's `type` statement
        return _shape(annotation.__value__, owner, nested_schema)
    raise SchemaError(
        [
            f"{inspect.formatannotation(annotation)} is not a supported annotation; use str, int, "
            "float, bool, Json, Literal, a Struct, list[T], dict[str, T] or T | None"
        ]
    )


def _evaluate(annotation: str, owner: type) -> Any:
    # `get_type_hints` would stop at the first error, and would not name the property.
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    classes = {name: each for name, each in vars(owner).items() if isinstance(each, type)}
    try:
        return eval(annotation, module, classes)
    except Exception as error:
        raise SchemaError([f"its annotation cannot be evaluated: {error}"]) from error


def _annotate(shape: Shape, metadata: Sequence[object]) -> Shape:
    for item in metadata:
        if isinstance(item, Constraint) and shape.kind not in item.kinds:
            raise SchemaError([f"{type(item).__name__} does not apply to the type {shape.kind}"])
        if isinstance(item, Constraint | Normalize):
            shape = shape._replace(steps=(*shape.steps, item))
        elif isinstance(item, Custom):
            shape = shape._replace(custom=(*shape.custom, item))
        elif not isinstance(item, Resolve):
            raise SchemaError([f"{item!r} is not a constraint, a Resolve or a Normalize"])
        elif shape.resolve is not None:
            raise SchemaError(["a value can have only one Resolve"])
        else:
            shape = shape._replace(resolve=item)
    return shape


def _invalid_rules(schema: Schema) -> Iterator[str]:
    for index, rule in enumerate(schema.rules):
        if isinstance(rule, Delete):
            continue
        target = rule.to if isinstance(rule, Add) else rule.new
        if target in old_spellings(schema, schema.rules[index + 1 :]):
            continue
        shape = shape_at(schema, target)
        if shape is None:
            yield f'{schema.cls.__name__}.rules: "{target}" is not a property'
        elif isinstance(rule, Add) and shape.kind not in ("list", "any"):
            yield f'{schema.cls.__name__}.rules: "{target}" is not a list, so nothing can be added'


def shape_at(schema: Schema, path: str) -> Shape | None:
    """Return the shape at a rule's dotted path, or None if the schema has no such path."""
    shape = Shape("map", schema=schema)
    for name in path.split("."):
        if shape.schema is not None and name in shape.schema.properties:
            shape = shape.schema.properties[name].shape
        elif shape.schema is None and shape.kind in ("map", "any"):
            shape = shape.item or _ANY
        else:
            return None
    return shape


def old_spellings(schema: Schema, rules: Sequence[Rule]) -> dict[str, str | None]:
    """Map each path that the rules remove to the path that gets its value, or to None."""
    spellings: dict[str, str | None] = {}
    for rule in rules:
        if not isinstance(rule, Add):
            spellings[rule.old] = rule.new if isinstance(rule, Replace) else None
        elif rule.source is not None and shape_at(schema, rule.source) is None:
            spellings[rule.source] = rule.to
    return spellings
