"""A type's manual, as plain data and as Markdown."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypedDict

from stoker.plugin.constraints import Constraint, Custom
from stoker.plugin.declarations import old_spellings
from stoker.plugin.resource import Resource
from stoker.plugin.schema import Property, Schema, Shape
from stoker.plugin.struct import plain, schema_of
from stoker.plugin.values import MASK, Json

OnChange = Literal["in place", "replace", "refused", "as planned"]


class PropertyManual(TypedDict):
    name: str
    type: str
    """Such as `list of string`."""
    description: str
    required: bool
    default: Json
    constraints: list[str]
    """Each a sentence without its full stop."""
    resolved: bool
    """A name is accepted in place of an ID."""
    update: OnChange | None
    """What a change does. None within another property, where the outermost one decides."""
    secret: bool
    write_only: bool
    formerly: list[str]
    deprecated: str | None
    unsupported: str | None
    properties: list[PropertyManual]
    """Those of the map that it is, or of the maps that it holds."""


class AttributeManual(TypedDict):
    name: str
    description: str
    secret: bool
    live: bool
    deprecated: str | None


class TypeManual(TypedDict):
    name: str
    """The type's identity."""
    aliases: list[str]
    provider: str
    summary: str
    """The first paragraph of the description, on one line."""
    description: str
    deprecated: str | None
    hidden: bool
    touches_host: bool
    ignores_properties: bool
    reference: str | None
    """The attribute that `get_resource` gives, where that is not the ID."""
    properties: list[PropertyManual]
    attributes: list[AttributeManual]
    update_policy: list[PropertyManual]


def describe(cls: type[Resource], identity: str, aliases: list[str], provider: str) -> TypeManual:
    """Build the manual of a type from its class."""
    traits = cls.traits
    description = inspect.cleandoc(cls.__doc__ or "")
    policy = traits.update_policy
    return TypeManual(
        name=identity,
        aliases=aliases,
        provider=provider,
        summary=" ".join(description.split("\n\n")[0].split()),
        description=description,
        deprecated=traits.deprecated,
        hidden=traits.hidden,
        touches_host=traits.touches_host,
        ignores_properties=traits.ignores_properties,
        reference=traits.reference,
        properties=_properties(schema_of(cls), top=True),
        attributes=[
            AttributeManual(
                name=key,
                description=each.description,
                secret=each.secret,
                live=each.live,
                deprecated=each.deprecated,
            )
            for key, each in cls.attributes.items()
        ],
        update_policy=_properties(schema_of(policy)) if policy else [],
    )


def _properties(schema: Schema, *, top: bool = False) -> list[PropertyManual]:
    moved = old_spellings(schema, schema.rules)
    return [
        PropertyManual(
            name=name,
            type=" of ".join(layer.kind for layer in each.shape.layers()),
            description=each.description,
            required=each.required,
            default=MASK if each.secret and each.default else plain(each.default),
            constraints=list(_constraints(each.shape)),
            resolved=any(map(_looks_up, each.shape.layers())),
            update=_update(schema.cls, each) if top else None,
            secret=each.secret,
            write_only=each.write_only,
            formerly=[
                old for old, new in moved.items() if new and new != old and _starts(new, name)
            ],
            deprecated=each.deprecated,
            unsupported=each.unsupported,
            properties=_properties(each.shape.inner) if each.shape.inner else [],
        )
        for name, each in schema.properties.items()
        if not each.hidden
    ]


def _looks_up(shape: Shape) -> bool:
    """Return whether the value is a name. A lasting rule only fixes a value, such as a path."""
    return shape.resolve is not None and not shape.resolve.lasting


def _starts(path: str, name: str) -> bool:
    return path.split(".")[0] == name


def _update(cls: type[Resource], each: Property) -> OnChange:
    if each.update_allowed and cls.traits.plans_changes:
        return "as planned"
    return "in place" if each.update_allowed else "refused" if each.immutable else "replace"


def _constraints(shape: Shape) -> Iterator[str]:
    for depth, layer in enumerate(shape.layers()):
        constraints: list[Constraint | Custom] = [*layer.constraints, *layer.custom]
        for constraint in constraints:
            text = (constraint.description or f"must be {constraint}").rstrip(".")
            yield f"{'each' if depth else 'it'} {text}" if text.startswith("must ") else text


def markdown(manual: TypeManual, *, level: int = 1) -> str:
    """The manual as a page, or as a section whose heading has the given level."""
    heading = "#" * level
    facts = [
        manual["deprecated"] and f"**Deprecated:** {_sentence(manual['deprecated'])}",
        manual["aliases"] and f"Also named {_code(manual['aliases'])}.",
        manual["touches_host"] and "It acts on the machine that runs the engine.",
        manual["ignores_properties"] and "It accepts any properties, and has every attribute.",
        manual["reference"] and f"`get_resource` gives its attribute `{manual['reference']}`.",
    ]
    columns = ("Name", "Type", "Default", "On change", "Description")
    properties = list(_rows(manual["properties"]))
    policy = [(*row[:3], row[4]) for row in _rows(manual["update_policy"])]
    attributes = [(f"`{each['name']}`", _about_attribute(each)) for each in manual["attributes"]]
    blocks = [f"{heading} {manual['name']}", manual["description"], _join(facts)]
    for title, header, rows in (
        ("Properties", columns, properties),
        ("Attributes", ("Name", "Description"), attributes),
        ("Update policy", (*columns[:3], columns[4]), policy),
    ):
        if rows:
            blocks += f"{heading}# {title}", _table(header, rows)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _rows(properties: list[PropertyManual], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for each in properties:
        default = "" if each["default"] is None else f"`{json.dumps(each['default'])}`"
        yield (
            f"`{prefix}{each['name']}`",
            each["type"],
            "required" if each["required"] else default,
            "" if each["unsupported"] else each["update"] or "",
            _about_property(each),
        )
        containers = each["type"].split(" of ")[:-1]
        steps = "".join("[]" if kind == "list" else ".*" for kind in containers)
        yield from _rows(each["properties"], f"{prefix}{each['name']}{steps}.")


def _about_property(each: PropertyManual) -> str:
    return _join(
        [
            each["unsupported"] and f"**Not supported:** {_sentence(each['unsupported'])}",
            each["deprecated"] and f"**Deprecated:** {_sentence(each['deprecated'])}",
            each["description"],
            each["resolved"] and "It takes a name or an ID.",
            *(_constraint_sentence(text) for text in each["constraints"]),
            each["secret"] and "It is never printed.",
            each["write_only"] and "It is not stored.",
            each["formerly"] and f"Formerly {_code(each['formerly'])}.",
        ]
    )


def _constraint_sentence(text: str) -> str:
    start, marker, pattern = text.partition("a match for ")  # a pattern is no Markdown
    return f"{start[0].upper()}{start[1:]}{marker}{f'`{pattern}`' if marker else ''}."


def _about_attribute(each: AttributeManual) -> str:
    return _join(
        [
            each["deprecated"] and f"**Deprecated:** {_sentence(each['deprecated'])}",
            each["description"],
            each["live"] and "It is read again in each run that uses it.",
            each["secret"] and "It is secret.",
        ]
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )


def _join(sentences: Iterable[object]) -> str:
    return " ".join(str(each) for each in sentences if each)


def _sentence(text: str) -> str:
    return f"{text.rstrip('.')}."


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
