"""What a class's annotations say, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from stoker.plugin.constraints import Constraint, Custom
from stoker.plugin.rules import Normalize, Resolve, Rule
from stoker.plugin.values import Json

ValueKind: TypeAlias = Literal["string", "integer", "number", "boolean", "list", "map", "any"]
Path: TypeAlias = tuple[str | int, ...]


class SchemaError(TypeError):
    """A class is declared wrongly."""

    def __init__(self, errors: Sequence[str]) -> None:
        self.errors = tuple(errors)
        super().__init__("; ".join(errors))


class Shape(NamedTuple):
    """What one value must be."""

    kind: ValueKind
    nullable: bool = False
    item: Shape | None = None
    """Of a list's items or a map's values, unless they may be anything."""
    schema: Schema | None = None
    """Of a map that has fixed keys."""
    steps: tuple[Constraint | Normalize, ...] = ()
    custom: tuple[Custom, ...] = ()
    resolve: Resolve | None = None

    def layers(self) -> Iterator[Shape]:
        """This shape, its item's, that one's item's, and so on."""
        shape: Shape | None = self
        while shape is not None:
            yield shape
            shape = shape.item

    @property
    def constraints(self) -> list[Constraint]:
        return [step for step in self.steps if isinstance(step, Constraint)]

    def parts(self) -> list[tuple[str | None, Shape]]:
        """What it holds directly, by property name; None stands for every item."""
        if self.schema is not None:
            return [(name, each.shape) for name, each in self.schema.properties.items()]
        return [] if self.item is None else [(None, self.item)]

    @property
    def resolves_within(self) -> bool:
        return any(part.resolve or part.resolves_within for _, part in self.parts())

    @property
    def inner(self) -> Schema | None:
        """The schema of the map that this is, or that its lists and maps hold."""
        return list(self.layers())[-1].schema


class Property(NamedTuple):
    """One key of a map with fixed keys. See `prop` for the fields."""

    name: str
    """As templates spell it."""
    attribute: str
    """As Python does."""
    description: str
    shape: Shape
    required: bool
    default: Json
    update_allowed: bool
    immutable: bool
    secret: bool
    """It is secret, or something within it is."""
    formerly: tuple[str, ...]
    deprecated: str | None
    hidden: bool
    unsupported: str | None
    partial: bool
    as_text: bool


class Schema:
    """The properties and rules of one `Struct`."""

    def __init__(
        self, cls: type[Any], properties: Sequence[Property], rules: Sequence[Rule]
    ) -> None:
        self.cls = cls
        self.properties: Mapping[str, Property] = {each.name: each for each in properties}
        self.rules = tuple(rules)
        """A `Replace` for each former name, then the class's own."""
        self.updatable = frozenset(each.name for each in properties if each.update_allowed)
        self.immutable = frozenset(each.name for each in properties if each.immutable)
        self.secret = frozenset(each.name for each in properties if each.secret)

        # Closures that `build` and `prepare` compile on first use.
        self.builder: Any = None
        self.pipeline: Any = None
