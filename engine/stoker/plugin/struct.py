"""`Struct`, the base of every class that has properties, and its conversion to and from JSON."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, TypeVar, dataclass_transform

from stoker.plugin.declarations import Field, compile_schema
from stoker.plugin.schema import Property, Schema, SchemaError, Shape
from stoker.plugin.values import MASK, UNKNOWN, Json, NotYetKnown

S = TypeVar("S", bound="Struct")


def prop(
    description: str,
    *,
    default: Any = ...,
    update_allowed: bool = False,
    immutable: bool = False,
    secret: bool = False,
    name: str | None = None,
    formerly: str | Sequence[str] | None = None,
    deprecated: str | None = None,
    hidden: bool = False,
    unsupported: str | None = None,
    partial: bool = False,
    as_text: bool = False,
    write_only: bool = False,
) -> Any:
    """Declare a property. By default, a change to it replaces the resource.

    Args:
        default: Used if the value is absent or null. A property with no default is required.
        update_allowed: A change is made in place, by `handle_update`. Only a resource's top-level
            properties take this, and it covers all that is inside them. `needs_replacement` can
            make exceptions.
        immutable: A change is refused. Only top-level properties take this.
        secret: The value is never printed, and nor is a property that contains it.
        name: The name in templates, if it must differ from the name in Python.
        formerly: Old names that still work, with a warning.
        deprecated: Advice on what to use instead. Setting the property gives it as a warning.
        hidden: The property works, but is left out of manuals.
        unsupported: The reason why the property cannot be set. Setting it is an error.
        partial: In a plan, the value can be read even if a part of it is `UNKNOWN`.
        as_text: The values in this map or list may have any type, but the service stores them as
            text. A scalar that YAML changes, such as `1.10`, is then refused as in a string.
        write_only: The value is secret, and is not stored with the resource. Only a create, an
            update and their `preflight` get it, and a new value alone is no change.
    """
    return Field(
        plain(default, dump_given),
        name,
        description=description,
        update_allowed=update_allowed,
        immutable=immutable,
        secret=secret or write_only,
        formerly=(formerly,) if isinstance(formerly, str) else tuple(formerly or ()),
        deprecated=deprecated,
        hidden=hidden,
        unsupported=unsupported,
        partial=partial,
        as_text=as_text,
        write_only=write_only,
    )


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(prop,))
class Struct:
    """A frozen map with fixed keys, each declared as `name: type = prop(...)`.

    A subclass may have `rules`, which `stoker.plugin.rules` describes. It may also have a pure
    `validate` method, which raises `Invalid` if the properties are not consistent.
    """

    __slots__ = ("__dict__", "_given", "_secret")
    _schema: ClassVar[Schema | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._schema = None

    def __init__(self, **values: Any) -> None:
        """Store the values unchanged. Only the engine coerces and checks values."""
        cls = type(self)
        fields = {each.attribute: each for each in schema_of(cls).properties.values()}
        if unknown := values.keys() - fields.keys():
            raise TypeError(f"{cls.__name__} has no property {', '.join(sorted(unknown))}")
        if missing := [
            name for name, each in fields.items() if each.required and name not in values
        ]:
            raise TypeError(f"{cls.__name__} needs {', '.join(missing)}")
        vars(self).update(vars(build(cls, {})), **values)
        object.__setattr__(self, "_secret", ())
        object.__setattr__(self, "_given", frozenset(values))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen; keep what must last with ctx.save")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __copy__(self: S) -> S:
        return self

    def __deepcopy__(self: S, memo: object) -> S:
        return build(type(self), dump(self), getattr(self, "_secret", None))

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        if min(len(vars(self)), len(vars(other))) < len(schema_of(type(self)).properties):
            raise NotYetKnown
        return vars(self) == vars(other)

    def __repr__(self) -> str:
        # A template can put a secret in any property, so mask all unless the engine said which.
        properties = schema_of(type(self)).properties
        secret = getattr(self, "_secret", properties)
        shown = (
            f"{each.attribute}="
            + (MASK if each.secret or name in secret else repr(_value(self, each)))
            for name, each in properties.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def schema_of(cls: type[Struct]) -> Schema:
    """Return the class's schema, which is compiled on first use. Raises `SchemaError`."""
    return cls._schema or _compile(cls, ())


def _compile(cls: type[Struct], enclosing: tuple[type, ...]) -> Schema:
    """Compile and cache a class's schema. `enclosing` lists the classes that contain it."""

    def nested_schema(inner: type) -> Schema | None:
        if not issubclass(inner, Struct):
            return None
        if inner in (*enclosing, cls):
            raise SchemaError([f"{inner.__name__} cannot hold itself; use Json"])
        return inner._schema or _compile(inner, (*enclosing, cls))

    cls._schema = compile_schema(cls, nested_schema)
    return cls._schema


def dump(instance: Struct) -> dict[str, Json]:
    """Return every property as plain JSON, by template name."""
    properties = schema_of(type(instance)).properties
    return {name: plain(_value(instance, each)) for name, each in properties.items()}


def dump_given(instance: Struct) -> dict[str, Json]:
    """Return only the properties that were passed to the constructor, by template name."""
    given = getattr(instance, "_given", vars(instance))
    return {
        name: plain(_value(instance, each), dump_given)
        for name, each in schema_of(type(instance)).properties.items()
        if each.attribute in given
    }


def plain(value: Any, unpack: Callable[[Struct], Json] = dump) -> Json:
    """Return a deep copy of a value, in which each `Struct` is replaced by a map."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return {key: plain(item, unpack) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, unpack) for item in value]
    return unpack(value) if isinstance(value, Struct) else value


def build(cls: type[S], values: Mapping[str, Json], secret: Collection[str] | None = None) -> S:
    """Build an instance from prepared or stored values, which are copied and are not checked.

    A property that is not wholly known is left unset, so that reading it raises `NotYetKnown`.
    `secret` names the properties that `repr` masks. By default it masks them all.
    """
    schema = cls._schema or schema_of(cls)
    if schema.builder is None:
        schema.builder = [
            (name, each.attribute, each.default, plain if each.partial else _builder(each.shape))
            for name, each in schema.properties.items()
        ]
    instance = object.__new__(cls)
    if secret is not None:
        object.__setattr__(instance, "_secret", secret)
    attributes = instance.__dict__
    for name, attribute, default, make in schema.builder:
        value = values.get(name, default)
        if value is None or type(value) is str:
            attributes[attribute] = value
        elif value is not UNKNOWN:
            try:
                attributes[attribute] = make(value)
            except NotYetKnown:
                continue
    return instance


def _value(instance: Struct, each: Property) -> Any:
    return vars(instance).get(each.attribute, UNKNOWN)


def _known_copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _known_copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_known_copy(item) for item in value]
    if value is UNKNOWN:
        raise NotYetKnown
    return value


def _builder(shape: Shape) -> Callable[[Json], Any]:
    if shape.schema is not None:
        cls = shape.schema.cls
        return lambda value: build(cls, value) if isinstance(value, dict) else _known_copy(value)
    if shape.item is None or shape.inner is None:
        return _known_copy
    make = _builder(shape.item)

    def build_items(value: Json) -> Any:
        if isinstance(value, list):
            return [make(item) for item in value]
        if isinstance(value, dict):
            return {key: make(item) for key, item in value.items()}
        return _known_copy(value)

    return build_items
