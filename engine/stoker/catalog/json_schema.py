"""JSON Schemas for HOT templates and environments, from which editors complete and mark mistakes.

It errs towards accepting: what the engine would coerce, and whatever a function might give.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Final

from stoker.plugin.constraints import AllowedValues, Constraint, Length, Range
from stoker.plugin.declarations import old_spellings
from stoker.plugin.resource import Resource
from stoker.plugin.schema import Schema, Shape, ValueKind
from stoker.plugin.struct import plain, schema_of
from stoker.plugin.values import Json

_FUNCTIONS: Final = (
    "Ref and contains digest equals filter get_attr get_file get_param get_resource if list_concat "
    "list_concat_unique list_join make_url map_merge map_replace not or repeat resource_facade "
    "str_replace str_replace_strict str_replace_vstrict str_split yaql"
)
_HOOKS: Final = "pre-create post-create pre-update post-update pre-delete post-delete"
_CALL: Final = {"$ref": "#/definitions/call"}
_TEXT: Final = {"type": "string"}
_ACCEPTED: Final[Mapping[ValueKind, Json]] = {
    "string": {"type": ["string", "integer", "boolean"]},
    "integer": {"type": ["number", "string", "boolean"], "pattern": r"^\s*[-+]?[\d_]+\s*$"},
    "number": {
        "type": ["number", "string", "boolean"],
        "pattern": r"^\s*[-+]?[\d.][-+\d._eE]*\s*$",
    },
    "boolean": {
        "type": ["boolean", "string"],
        "pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$",
    },
    "list": {"type": "array"},
    "map": {"type": "object"},
    "any": {},
}
_LENGTHS: Final = {"string": "Length", "list": "Items", "map": "Properties"}


def template_schema(
    by_name: Mapping[str, type[Resource]],
    by_all_names: Mapping[tuple[str, ...], type[Resource]],
    functions: Iterable[str],
) -> dict[str, Json]:
    """Build the schema (draft 7) of a template that may use the given types and functions.

    `by_name` has an entry for each usable name, and `by_all_names` has one for each type. Any
    other type name is accepted too, because a file or an environment may define it.
    """
    visible = [name for name, cls in by_name.items() if not cls.traits.hidden]
    resource = _object(
        type={"anyOf": [*({"const": name} | _about(by_name[name]) for name in visible), _TEXT]},
        description={},
        properties={"type": ["object", "null"]},
        metadata={"type": ["object", "null"]},
        depends_on={"type": ["string", "array", "null"], "items": _TEXT},
        condition={},
        deletion_policy=_or_call(
            {"enum": ["Delete", "Retain", "Snapshot", "delete", "retain", "snapshot"]}
        ),
        update_policy={"type": ["object", "null"]},
        external_id=_or_call(_TEXT),
    )
    resource["required"] = ["type"]
    resource["allOf"] = [
        {
            "if": {
                "properties": {"type": {"enum": list(names)}},
                "required": ["type"],
            },
            "then": _definition(cls),
        }
        for names, cls in by_all_names.items()
    ]
    if not by_name:
        del resource["allOf"]  # which may not be empty
    template = _object(
        heat_template_version={"description": "A date or a release's name, such as wallaby."},
        description={},
        parameter_groups={
            "type": ["array", "null"],
            "items": {"properties": {"label": {}, "description": {}, "parameters": {}}},
        },
        parameters=_section(_parameter()),
        conditions=_section({}),
        resources=_section(resource),
        outputs=_section(_object(description={}, value={}, condition={})),
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Heat template",
        **template,
        "required": ["heat_template_version"],
        "definitions": {"call": _call([*_FUNCTIONS.split(), *functions])},
    }


def environment_schema(by_name: Mapping[str, type[Resource]]) -> dict[str, Json]:
    """Build the schema (draft 7) of an environment that may map to or from the given types."""
    visible = [name for name, cls in by_name.items() if not cls.traits.hidden]
    mapped = {"$ref": "#/definitions/type"}

    def some_of(names: str) -> Json:
        one = {"enum": names.split()}
        return {"anyOf": [one, {"type": "array", "items": one}, {"type": "null"}]}

    resource = {
        "type": ["object", "null"],
        "properties": {"hooks": some_of(_HOOKS), "restricted_actions": some_of("update replace")},
        "additionalProperties": {"anyOf": [mapped, {"$ref": "#/definitions/resource"}]},
    }
    registry = {
        "type": "object",
        "properties": dict.fromkeys(visible, mapped)
        | {"base_url": _TEXT, "resources": _section({"$ref": "#/definitions/resource"})},
        "additionalProperties": mapped,
    }
    strategies = {"enum": ["overwrite", "merge", "deep_merge"]}
    environment = _object(
        parameters={"type": "object", "description": "Values for the root template."},
        parameter_defaults={"type": "object", "description": "Values for every template."},
        parameter_merge_strategies={"type": "object", "additionalProperties": strategies},
        resource_registry=registry,
        encrypted_param_names={"maxItems": 0, "doNotSuggest": True},
        event_sinks={"maxItems": 0, "doNotSuggest": True},
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Heat environment",
        **environment,
        "type": ["object", "null"],
        "definitions": {
            "type": {"type": ["string", "null"], "examples": visible},
            "resource": resource,
        },
    }


def _object(**properties: Json) -> dict[str, Json]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _section(entry: Json) -> Json:
    return {"type": ["object", "null"], "additionalProperties": entry}


def _or_call(schema: Json) -> dict[str, Json]:
    return {"anyOf": [schema, _CALL, {"type": "null"}]}


def _call(names: Iterable[str]) -> Json:
    return _object(**{name: {} for name in names}) | {
        "patternProperties": {"^Fn::": {}},
        "minProperties": 1,
        "maxProperties": 1,
    }


def _parameter() -> Json:
    kinds = ("range", "length", "modulo", "allowed_values", "allowed_pattern", "custom_constraint")
    constraint = _object(description={}, **{kind: {} for kind in kinds})
    return _object(
        type={"enum": ["string", "number", "boolean", "json", "comma_delimited_list"]},
        label={},
        description={},
        default={},
        hidden={"examples": [True]},
        immutable={"examples": [True]},
        tags={"type": "array"},
        constraints={"type": ["array", "null"], "items": constraint},
    ) | {"required": ["type"]}


def _about(cls: type[Resource]) -> dict[str, Json]:
    return {"description": inspect.cleandoc(cls.__doc__ or "")}


def _definition(cls: type[Resource]) -> Json:
    properties = _keys(schema_of(cls))
    properties["additionalProperties"] = cls.traits.ignores_properties
    parts = {"properties": _or_call({"type": "object", **properties})}
    if cls.traits.update_policy is not None:
        policy = _keys(schema_of(cls.traits.update_policy))
        parts["update_policy"] = _or_call({"type": "object", **policy})
    return {"properties": parts, "required": ["properties"] if properties["required"] else []}


def _keys(schema: Schema) -> dict[str, Json]:
    keys = {}
    for name, each in schema.properties.items():
        key: dict[str, Json] = {"description": each.description}
        key |= {"type": "null"} if each.unsupported else _value(each.shape)
        if each.default is not None and not each.secret:
            key["default"] = plain(each.default)
        keys[name] = key | _status(each.unsupported or each.deprecated, hidden=each.hidden)
    moved = old_spellings(schema, schema.rules)
    for old, new in moved.items():
        name = old.split(".")[0]
        if name in keys:
            # A rule reshapes it, so the schema does not say what may be written.
            keys[name] = {"description": keys[name].get("description", "")}
        else:
            keys[name] = _status(f'use "{new}"' if new else "it has no effect", hidden=True)
    filled = {path.split(".")[0] for path in map(_target, schema.rules)}
    needed = [name for name, each in schema.properties.items() if each.required]
    return {
        "properties": keys,
        "additionalProperties": False,
        "required": [name for name in needed if name not in filled],
    }


def _target(rule: object) -> str:
    return str(getattr(rule, "new", None) or getattr(rule, "to", ""))


def _status(advice: str | None, *, hidden: bool) -> dict[str, Json]:
    """In the keywords of the YAML language server, which most editors use."""
    status: dict[str, Json] = {"deprecationMessage": advice} if advice else {}
    return status | {"doNotSuggest": True} if hidden else status


def _value(shape: Shape) -> dict[str, Json]:
    schema = dict(_ACCEPTED[shape.kind])
    if shape.schema is not None:
        schema |= _keys(shape.schema)
    elif shape.item is not None:
        schema["items" if shape.kind == "list" else "additionalProperties"] = _value(shape.item)
    for step in shape.steps:
        if not isinstance(step, Constraint):
            break  # what follows holds for the normal form, not for what is written
        schema |= _keywords(step, shape.kind)
    return _or_call(schema) if schema else {}


def _keywords(constraint: Constraint, kind: ValueKind) -> dict[str, Json]:
    """Patterns are left to the engine: Python's dialect is not that of JSON Schema."""
    keywords: dict[str, Json] = {}
    if isinstance(constraint, Range):
        keywords = {"minimum": constraint.min, "maximum": constraint.max}
    elif isinstance(constraint, Length):
        keywords = {f"min{_LENGTHS[kind]}": constraint.min, f"max{_LENGTHS[kind]}": constraint.max}
    elif isinstance(constraint, AllowedValues) and kind not in ("list", "any"):
        # A value of another JSON type may yet be coerced to one of these.
        other = {"not": _TEXT} if kind == "string" else _TEXT
        keywords = {"anyOf": [{"enum": list(constraint.values)}, other]}
    return {key: value for key, value in keywords.items() if value is not None}
