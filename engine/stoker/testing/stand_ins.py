"""Stand-ins for installed types, with which a template is tested without its services."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from stoker.plugin import Attribute, Context, Json, Nested, Resource, did_you_mean, dump
from stoker.plugin.schema import Schema, Shape
from stoker.plugin.struct import schema_of

_SKIPPED = [
    name for name in vars(Resource) if inspect.iscoroutinefunction(getattr(Resource, name, None))
] + ["awaits_signal", "deploys_to", "uses_mailboxes", "time_limit"]
"""The methods that reach a service or wait. A stand-in has the base class's."""
_ALLOWED_IF_PRESENT = "handle_snapshot", "handle_release", "handle_reclaim"
"""A plan depends on whether a type has these, so a stand-in has them too, and they do nothing."""


class StandIns:
    """The types that a kit stands in for, and the attributes that a test has given them."""

    def __init__(self) -> None:
        self._patterns: list[str] = []
        self._given: dict[type[Resource], dict[str, Json]] = {}
        self._made: dict[type[Resource], type[Resource]] = {}

    def __bool__(self) -> bool:
        return bool(self._patterns or self._given)

    def add_pattern(self, pattern: str) -> None:
        self._patterns.append(pattern)

    def add_type(self, name: str, cls: type[Resource], attributes: Mapping[str, Json]) -> None:
        if issubclass(cls, Nested):
            raise ValueError(f"{name} only holds other resources; stand in for their types")
        for each in attributes.keys() - cls.attributes.keys():
            if not (cls.traits.open_attributes or cls.traits.reads_stack):
                hint = did_you_mean(each, cls.attributes) or f"it has {', '.join(cls.attributes)}"
                raise ValueError(f'{name} has no attribute "{each}" ({hint})')
        self._given.setdefault(cls, {}).update(attributes)
        self._made.pop(cls, None)

    def find(self, cls: type[Resource], names: Iterable[str]) -> type[Resource] | None:
        """Return the stand-in for the type that has some names, if it is to have one."""
        is_matched = any(fnmatchcase(name, each) for name in names for each in self._patterns)
        if cls not in self._given and not (is_matched and _needs_the_world(cls)):
            return None
        if cls not in self._made:
            self._made[cls] = _stand_in(cls, self._given.get(cls, {}))
        return self._made[cls]


def _needs_the_world(cls: type[Resource]) -> bool:
    """Whether a type has an effect or waits. One that only works values out can stay as it is."""
    waits = cls.implements("check_complete") or cls.implements("handle_signal")
    is_pure = cls.traits.effect_free and not (waits or cls.traits.reads_stack)
    return not (is_pure or issubclass(cls, Nested))


def _stand_in(cls: type[Resource], given: Mapping[str, Json]) -> type[Resource]:
    async def do_nothing(self: Resource, ctx: Context) -> None:
        pass

    def predict(self: Resource) -> Mapping[str, Json]:
        return {name: each for name, each in cls.predict(self).items() if name not in given}

    async def get_attributes(self: Resource, ctx: Context) -> Mapping[str, Json]:
        made_up = {name: _made_up(self, ctx, name, each) for name, each in cls.attributes.items()}
        chosen = {name: each(ctx.path) if callable(each) else each for name, each in given.items()}
        return {**made_up, **predict(self), **chosen}

    body: dict[str, Any] = {name: vars(Resource)[name] for name in _SKIPPED}
    body |= dict.fromkeys(filter(cls.implements, _ALLOWED_IF_PRESENT), do_nothing)
    body |= {"predict": predict, "get_attributes": get_attributes}
    body |= {"attributes": {**dict.fromkeys(given, Attribute("It is given.")), **cls.attributes}}
    body |= {"__module__": cls.__module__, "__doc__": cls.__doc__}
    made: type[Resource] = type(cls.__name__, (cls,), body, polls=False, reads_stack=False)
    made._schema = _without_lookups(schema_of(cls), made)
    return made


def _made_up(resource: Resource, ctx: Context, name: str, attribute: Attribute) -> Json:
    example: Json | Callable[[Resource], Json] = attribute.example
    own = dump(resource).get(name)
    if example is None:
        return f"{ctx.path}.{name}" if own is None else own
    if isinstance(own, str):
        return own
    return example(resource) if callable(example) else example


def _without_lookups(schema: Schema, cls: type[Any]) -> Schema:
    """Return a schema in which names stay as they are written."""

    def offline(shape: Shape) -> Shape:
        return shape._replace(
            item=shape.item and offline(shape.item),
            schema=shape.schema and _without_lookups(shape.schema, shape.schema.cls),
            resolve=shape.resolve if shape.resolve and shape.resolve.lasting else None,
        )

    properties = [each._replace(shape=offline(each.shape)) for each in schema.properties.values()]
    return Schema(cls, properties, schema.rules)
