"""Works out the state that is proposed to a provider, from which that makes its plan.

It is the configuration, in which each computed attribute that is not set keeps its prior value.
"""

from __future__ import annotations

from stoker.plugin import UNKNOWN, Json
from stoker_terraform.schema import Field, Type
from stoker_terraform.values import in_order


def proposed_state(type: Type, prior: Json, config: Json) -> Json:
    if config is None or config is UNKNOWN:
        return config
    if type.kind == "object":
        return {
            name: _proposed_field(each, (prior or {}).get(name), config[name])
            for name, each in type.fields.items()
        }
    if not _holds_objects(type):
        return config
    item = type.items[0]
    if type.kind == "map":
        return {key: proposed_state(item, (prior or {}).get(key), config[key]) for key in config}
    unmatched, items = [*(prior or ())], []
    for wanted in config:
        # A list's items pair off by position. A set's item takes a prior one that it may have made.
        fitting = (e for e in unmatched if type.kind == "list" or _may_have_made(item, wanted, e))
        if (before := next(fitting, UNKNOWN)) is not UNKNOWN:
            unmatched.remove(before)
        items.append(proposed_state(item, None if before is UNKNOWN else before, wanted))
    return in_order(items) if type.kind == "set" else items


def _proposed_field(field: Field, prior: Json, config: Json) -> Json:
    if field.write_only:
        return None
    if field.computed and config is None:
        return None if field.optional and _was_set(field.type, prior) else prior
    return proposed_state(field.type, prior, config)


def _may_have_made(type: Type, config: Json, prior: Json) -> bool:
    return bool(proposed_state(type, prior, config) == prior)


def _was_set(type: Type, value: Json) -> bool:
    """Whether a nested attribute holds a value that only a configuration can have given it."""
    if value is None:
        return False
    if _holds_objects(type):
        items = value.values() if type.kind == "map" else value
        return any(_was_set(type.items[0], each) for each in items)
    return type.is_nested and any(
        _was_set(each.type, value[name]) if each.computed else value[name] is not None
        for name, each in type.fields.items()
    )


def _holds_objects(type: Type) -> bool:
    return type.kind != "tuple" and bool(type.items) and type.items[0].is_nested
