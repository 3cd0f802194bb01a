"""Makes a stoker type from one of Heat's classes: its properties, attributes and manual."""

from __future__ import annotations

import inspect
import re
import types
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final

from heat.engine import attributes, constraints, properties, resource
from heat.engine.resources import signal_responder, stack_resource, stack_user
from stoker.plugin import (
    AllowedPattern,
    AllowedValues,
    Attribute,
    Json,
    Length,
    Modulo,
    Range,
    Refused,
    Resource,
    Struct,
    prop,
)

from stoker_heat_compat.adapter import REFERENCE, HeatResource, Signalled
from stoker_heat_compat.instances import without_engine

_SCALARS: Final[Mapping[str, Any]] = {
    properties.Schema.STRING: str,
    properties.Schema.INTEGER: int,
    properties.Schema.NUMBER: float,
    properties.Schema.BOOLEAN: bool,
}
_SECRET: Final = re.compile("pass(word|phrase)|admin_pass|secret|private_?key|payload|psk", re.I)
"""Heat's schemas do not say what is secret, so a name must."""
_LIMITS: Final = """
This type was written for Heat, so these guarantees do not hold for it:

- A create that gets no answer cannot be found again. It stays in doubt until `stoker recover`.
- A plan may not foresee that an update erases data, or is bound to fail.
- A replacement is made before the old object is deleted, and fails if the two cannot both exist.
- A create that is interrupted while it is being polled may have to be replaced.
"""


def stoker_type(name: str, heat_class: Any) -> type[Resource]:
    """Return the stoker type for a class, or refuse one that only Heat's engine can run."""
    if issubclass(heat_class, stack_resource.StackResource):
        raise Refused(f"{name} makes a nested stack through Heat's engine, which is not there")
    takes_signals = issubclass(heat_class, signal_responder.SignalResponder)
    if issubclass(heat_class, stack_user.StackUser) and not takes_signals:
        raise Refused(f"{name} needs a user in Heat's own Keystone domain, which is not there")
    updates = heat_class.handle_update is not resource.Resource.handle_update
    updatable = {
        key
        for key, each in _schemas(heat_class.properties_schema)
        if updates and (each.update_allowed or key in heat_class.update_allowed_properties)
    }
    # A rule may fill a required property from an older one, so Heat's own check must judge that.
    is_translated = heat_class.translation_rules is not resource.Resource.translation_rules
    members = _properties(heat_class.properties_schema, is_translated, updatable) | {
        "__doc__": f"{inspect.getdoc(heat_class)}\n{_LIMITS}",
        "heat_name": name,
        "heat_class": without_engine(heat_class),
        "attributes": dict(_attributes(heat_class)),
    }
    base = Signalled if callable(getattr(heat_class, "handle_signal", None)) else HeatResource
    return types.new_class(heat_class.__name__, (base,), {}, lambda body: body.update(members))


def _schemas(schemas: Any) -> Iterator[tuple[str, Any]]:
    return ((key, properties.Schema.from_legacy(schemas[key])) for key in schemas)


def _properties(schemas: Any, is_translated: bool, updatable: set[str] | None) -> dict[str, Any]:
    """Return a class's body. Heat applies the defaults, after its rules of translation."""
    members: dict[str, Any] = {"__annotations__": {}, "__module__": __name__}
    for number, (key, each) in enumerate(_schemas(schemas)):
        is_required = each.required and each.default is None and not is_translated
        default = "" if each.default is None else f" By default {each.default!r}."
        kind = _annotation(each, is_translated)
        members["__annotations__"][f"property_{number}"] = kind if is_required else kind | None
        members[f"property_{number}"] = prop(
            f"{each.description or key}{default}",
            name=key,
            default=... if is_required else None,
            update_allowed=key in (updatable or ()),
            immutable=updatable is not None and bool(each.immutable),
            secret=_SECRET.search(key) is not None,
            hidden=each.support_status.status == "HIDDEN",
            unsupported=None if each.implemented else "its plugin does not implement it",
        )
    return members


def _annotation(schema: Any, is_translated: bool) -> Any:
    inner, generic = schema.schema, types.GenericAlias
    if schema.type == properties.Schema.LIST:
        item = inner and properties.Schema.from_legacy(inner[0])
        kind: Any = generic(list, _annotation(item, is_translated) if item else Json)
    elif schema.type == properties.Schema.MAP and inner:
        kind = type("Map", (Struct,), _properties(inner, is_translated, None))
    elif schema.type == properties.Schema.MAP:
        kind = generic(dict, (str, Json))
    else:
        kind = _SCALARS.get(schema.type, Json)
    checks = [*filter(None, map(_constraint, schema.constraints))] if kind is not Json else []
    is_struct = isinstance(kind, type) and issubclass(kind, Struct)
    return Annotated[kind, *checks] if checks and not is_struct else kind


def _constraint(each: Any) -> object | None:
    """Return stoker's form of a constraint. Heat checks the others, when a plan asks it to."""
    if isinstance(each, constraints.Length):
        return Length(each.min, each.max)
    if isinstance(each, constraints.Range):
        return Range(each.min, each.max)
    if isinstance(each, constraints.Modulo):
        return Modulo(each.step, each.offset)
    if isinstance(each, constraints.AllowedPattern):
        return AllowedPattern(each.pattern)
    return AllowedValues(*each.allowed) if isinstance(each, constraints.AllowedValues) else None


def _attributes(heat_class: Any) -> Iterator[tuple[str, Attribute]]:
    yield REFERENCE, Attribute("What get_resource gives.")
    for key, each in heat_class.attributes_schema.items():
        if key != "show":
            is_live = getattr(each, "cache_mode", None) == attributes.Schema.CACHE_NONE
            description = str(getattr(each, "description", each) or key)
            yield key, Attribute(description, secret=bool(_SECRET.search(key)), live=is_live)
