"""Describes the types that a caller may use. Finding one may import it, so a thread does that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

import anyio

from stoker.api.call import Call, Endpoint
from stoker.api.errors import Refusal, not_found, unsupported
from stoker.api.routes.validation import cfn_constraints
from stoker.catalog.catalog import TypeInfo, Unavailable
from stoker.plugin import AllowedPattern, AllowedValues, Json, Length, Modulo, Range
from stoker.plugin.schema import Property, Schema, Shape
from stoker.plugin.struct import plain, schema_of
from stoker.plugin.values import MASK

_STATUSES = ("SUPPORTED", "DEPRECATED", "HIDDEN", "UNSUPPORTED")
_FLAGS = ("required", "update_allowed", "immutable")
_PARAMETER_TYPES = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}


def _status(found: TypeInfo) -> str:
    return (
        "HIDDEN" if found.cls.traits.hidden else "DEPRECATED" if found.deprecated else "SUPPORTED"
    )


def _as_glob(pattern: str) -> str:
    """Turn a simple regular expression into a glob, because an arbitrary one could run for ever."""
    if not (parts := re.fullmatch(r"\^?((?:[\w:-]|\.\*?){0,200})(\$?)", pattern)):
        raise unsupported("that pattern in name", "use letters, colons, ^, $, . and .*")
    return parts[1].replace(".*", "*").replace(".", "?") + ("" if parts[2] else "*")


async def _index(call: Call) -> Json:
    catalog, query = call.tenant.catalog, call.query
    glob, status = _as_glob(query.get("name", str, "")), query.get("support_status", str)
    if status not in (None, *_STATUSES):
        raise Refusal(400, f"support_status must be one of {', '.join(_STATUSES)}")
    wanted = (status,) if status else ("SUPPORTED", "DEPRECATED")
    with_description = query.flag("with_description")

    def listed() -> list[Json]:
        return [
            {"resource_type": name, "description": catalog.manual(name)["description"]}
            if with_description
            else name
            for name, found in catalog.usable().items()
            if _status(found) in wanted and fnmatchcase(name, glob)
        ]

    return {"resource_types": await anyio.to_thread.run_sync(listed)}


async def _find(call: Call) -> TypeInfo:
    try:
        return await anyio.to_thread.run_sync(call.tenant.catalog.find, call.params["type"])
    except Unavailable as error:
        hint = error.hint and f" ({error.hint})"
        raise not_found(f"{error}{hint}", "EntityNotFound") from None


async def _show(call: Call) -> Json:
    found, name = await _find(call), call.params["type"]
    attributes = found.cls.attributes.items()
    described = {
        "resource_type": name,
        "properties": _properties(schema_of(found.cls)),
        "attributes": {key: {"description": each.description} for key, each in attributes},
        "support_status": {
            "status": _status(found),
            "message": found.deprecated,
            "version": None,
            "previous_status": None,
        },
    }
    if call.query.flag("with_description"):
        described["description"] = call.tenant.catalog.manual(name)["description"]
    return described


def _visible_properties(schema: Schema) -> dict[str, Property]:
    return {
        n: each for n, each in schema.properties.items() if not (each.hidden or each.unsupported)
    }


def _default(each: Property) -> Json:
    return MASK if each.secret and each.default else plain(each.default)


def _properties(schema: Schema) -> Json:
    return {
        name: _shape(each.shape)
        | {"description": each.description}
        | {flag: getattr(each, flag) for flag in _FLAGS}
        | ({} if each.required or each.default is None else {"default": _default(each)})
        for name, each in _visible_properties(schema).items()
    }


def _shape(shape: Shape) -> dict[str, Json]:
    described: dict[str, Json] = {"type": shape.kind}
    if shape.schema:
        described["schema"] = _properties(shape.schema)
    elif shape.item:
        described["schema"] = {"*": _shape(shape.item) | dict.fromkeys(_FLAGS, False)}
    if constraints := list(_constraints(shape)):
        described["constraints"] = constraints
    return described


def _constraints(shape: Shape) -> Iterator[Json]:
    for each in shape.constraints:
        match each:
            case Range() | Length():
                bounds = {k: v for k, v in (("min", each.min), ("max", each.max)) if v is not None}
                yield {"range" if isinstance(each, Range) else "length": bounds}
            case Modulo():
                yield {"modulo": {"step": each.step, "offset": each.offset}}
            case AllowedValues():
                yield {"allowed_values": list(each.values)}
            case AllowedPattern():
                yield {"allowed_pattern": each.pattern}
    for custom in shape.custom:
        yield {"custom_constraint": custom.name}


def _parameter_type(shape: Shape) -> str:
    if shape.kind == "list" and shape.item and shape.item.kind == "string":
        return "comma_delimited_list"
    return _PARAMETER_TYPES.get(shape.kind, "json")


async def _template(call: Call) -> Json:
    """Return a template of one resource, which exposes each property and each attribute."""
    found, name = await _find(call), call.params["type"]
    style = call.query.get("template_type", str, "cfn").lower()
    if style not in ("hot", "cfn"):
        raise unsupported(f'the template_type "{style}"', "use hot or cfn")
    hot, resource = style == "hot", name.rpartition("::")[2]
    read, read_attribute = ("get_param", "get_attr") if hot else ("Ref", "Fn::GetAtt")

    def spelt(**keys: Json) -> Json:
        given = ((key, value) for key, value in keys.items() if value is not None)
        return {key if hot else key.title(): value for key, value in given}

    parameters = {}
    for key, each in _visible_properties(schema_of(found.cls)).items():
        kind = _parameter_type(each.shape)
        default = None if each.required or each.secret else _default(each)
        parameters[key] = spelt(
            type=kind if hot else kind.title().replace("_", ""),
            description=each.description,
            default=default,
        ) | ({"hidden" if hot else "NoEcho": True} if each.secret else {})
        if not hot:
            parameters[key] |= cfn_constraints(each.shape.constraints)
        elif constraints := list(_constraints(each.shape)):
            parameters[key]["constraints"] = constraints
    version = (
        {"heat_template_version": "2021-04-16"}
        if hot
        else {"HeatTemplateFormatVersion": "2012-12-12"}
    )
    return version | spelt(
        description=f"One {name}.",
        parameters=parameters,
        resources={resource: spelt(type=name, properties={key: {read: key} for key in parameters})},
        outputs={
            key: spelt(description=each.description, value={read_attribute: [resource, key]})
            for key, each in found.cls.attributes.items()
        }
        # With this output the template can stand in for the type: get_resource gives the object.
        | {"OS::stack_id": spelt(value={"get_resource" if hot else "Ref": resource})},
    )


ENDPOINTS = (
    Endpoint("GET", "/resource_types", _index, ("name", "support_status", "with_description")),
    Endpoint("GET", "/resource_types/{type}", _show, ("with_description",)),
    Endpoint("GET", "/resource_types/{type}/template", _template, ("template_type",)),
)
