"""The schema of a `Struct`: its properties and their types, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from stoker.plugin.constraints import Constraint, Custom
from stoker.plugin.rules import Normalize, Resolve, Rule
from stoker.plugin.values import Json

ValueKind: TypeAlias = Literal["string", "integer", "number", "boolean", "list", "map", "any"]
Path: TypeAlias = tuple[str | int, ...]


class SchemaError(TypeError):
    """A class has errors in its declarations. `errors` lists them."""

    def __init__(self, errors: Sequence[str]) -> None:
        self.errors = tuple(errors)
        super().__init__("; ".join(errors))


class Shape(NamedTuple):
    """The type of one value, with its constraints and its look-up."""

    kind: ValueKind
    nullable: bool = False
    item: Shape | None = None
    """The shape of a list's items or of a map's values. None if they may be anything."""
    schema: Schema | None = None
    """The schema, if the value is a map with fixed keys."""
    steps: tuple[Constraint | Normalize, ...] = ()
    custom: tuple[Custom, ...] = ()
    resolve: Resolve | None = None

    def layers(self) -> Iterator[Shape]:
        """Yield this shape, then the shape of its items, then that of their items, and so on."""
        shape: Shape | None = self
        while shape is not None:
            yield shape
            shape = shape.item

    @property
    def constraints(self) -> list[Constraint]:
        return [step for step in self.steps if isinstance(step, Constraint)]

    def parts(self) -> list[tuple[str | None, Shape]]:
        """Return the shapes directly inside this one, by property name. None means every item."""
        if self.schema is not None:
            return [(name, each.shape) for name, each in self.schema.properties.items()]
        return [] if self.item is None else [(None, self.item)]

    @property
    def resolves_within(self) -> bool:
        return any(part.resolve or part.resolves_within for _, part in self.parts())

    def to_store(self, value: Json) -> Json:
        """Return a value of this shape in which each write-only property is null."""
        if self.schema is not None and isinstance(value, dict):
            own = (self.schema.properties[name] for name in self.schema.write_only)
            return value | {
                each.name: None if each.write_only else each.shape.to_store(value[each.name])
                for each in own
            }
        if self.item is not None and isinstance(value, dict):
            return {key: self.item.to_store(each) for key, each in value.items()}
        if self.item is not None and isinstance(value, list):
            return [self.item.to_store(each) for each in value]
        return value

    @property
    def inner(self) -> Schema | None:
        """The schema of the innermost layer, if that is a map with fixed keys."""
        return list(self.layers())[-1].schema


class Property(NamedTuple):
    """One property of a `Struct`. `prop` describes most of the fields."""

    name: str
    """The property's name in templates."""
    attribute: str
    """The property's name in Python."""
    description: str
    shape: Shape
    required: bool
    default: Json
    update_allowed: bool
    immutable: bool
    secret: bool
    """Whether the property, or anything inside it, is secret."""
    formerly: tuple[str, ...]
    deprecated: str | None
    hidden: bool
    unsupported: str | None
    partial: bool
    as_text: bool
    write_only: bool


class Schema:
    """The properties and rules of one `Struct`."""

    def __init__(
        self, cls: type[Any], properties: Sequence[Property], rules: Sequence[Rule]
    ) -> None:
        self.cls = cls
        self.properties: Mapping[str, Property] = {each.name: each for each in properties}
        self.rules = tuple(rules)
        """A `Replace` for each former name, followed by the class's own rules."""
        self.updatable = frozenset(each.name for each in properties if each.update_allowed)
        self.immutable = frozenset(each.name for each in properties if each.immutable)
        self.secret = frozenset(each.name for each in properties if each.secret)
        self.write_only: frozenset[str] = frozenset(
            each.name
            for each in properties
            if each.write_only or (each.secret and (inner := each.shape.inner) and inner.write_only)
        )
        """The properties that are write-only, or that contain one."""

        # Caches for the closures that `build` and `prepare` compile on first use.
        self.builder: Any = None
        self.pipeline: Any = None
