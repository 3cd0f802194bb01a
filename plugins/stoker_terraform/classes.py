"""Makes a type's class from its schema, with a `Struct` for each of its blocks."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Final, TypeVar

from stoker.plugin import Attribute, Json, Length, Struct, prop
from stoker_terraform.base import Configured, ProviderType
from stoker_terraform.schema import Field, Schema, Type
from stoker_terraform.schema_cache import Provider

T = TypeVar("T", bound=ProviderType)

_SCALARS: Final[Mapping[str, Any]] = {"string": str, "number": float, "bool": bool}
_CREDENTIAL: Final = re.compile(
    r"(^|_)(password|passphrase|secret|token|credentials?|headers|key|key_string)$"
)


def make_class(base: type[T], provider: Provider, schema: Schema, what: str) -> type[T]:
    binary, fields = provider.binary, schema.type.fields
    is_configured = issubclass(base, Configured)
    body = _declarations(schema.type, top=True, is_configuration=not is_configured)
    origin = f"It is the {what} of the provider {binary.name} {binary.version}."
    if base.traits.plans_changes:
        origin += " That provider's plan says whether a change replaces it."
    body |= {"provider": provider, "schema": schema}
    body["__doc__"] = f"{schema.description.strip()}\n\n{origin}".strip()
    traits: dict[str, Json] = {"deprecated": schema.deprecated}
    if is_configured:
        # Left unconfigured, a provider that has settings would guess where its service is.
        has_settings = any(
            not each.is_block for each in provider.configuration.type.fields.values()
        )
        body["__annotations__"]["configuration"] = str if has_settings else str | None
        body["configuration"] = prop(
            f"Its TF::Provider::{binary.name}, by `get_resource`.",
            name="provider",
            default=... if has_settings else None,
            update_allowed=True,
        )
        body["attributes"] = {
            name: Attribute(each.description, secret=each.is_secret, live=base.traits.effect_free)
            for name, each in fields.items()
            if not each.write_only
        }
        traits["reference"] = "id" if "id" in fields else None
    return type(schema.name, (base,), body, **traits)


def is_secret_setting(name: str, field: Field) -> bool:
    """Terraform never prints a provider's settings, so many leave their credentials unmarked."""
    return field.is_secret or _CREDENTIAL.search(name) is not None


def _declarations(object: Type, *, top: bool, is_configuration: bool) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    body: dict[str, Any] = {"__annotations__": annotations}
    for name, each in object.fields.items():
        if each.is_settable:
            annotation = _annotation(each.type, is_configuration)
            if (each.fewest or each.most) and each.type.kind != "object":
                annotation = Annotated[annotation, Length(each.fewest or None, each.most or None)]
            # The prefix keeps it from hiding a method, such as `read`.
            annotations[f"tf_{name}"] = annotation | None
            body[f"tf_{name}"] = prop(
                each.description,
                name=name,
                default=... if each.required else None,
                update_allowed=top,
                secret=is_secret_setting(name, each) if is_configuration else each.sensitive,
                write_only=each.write_only,
                deprecated=each.deprecated,
            )
    return body


def _annotation(type: Type, is_configuration: bool) -> Any:
    if type.kind == "object":
        return _struct(type, is_configuration)
    if type.kind in ("list", "set", "map"):
        item = _annotation(type.items[0], is_configuration) | None
        return dict[str, item] if type.kind == "map" else list[item]  # type: ignore[valid-type]
    return _SCALARS.get(type.kind, Json)


@functools.lru_cache(maxsize=8192)
def _struct(object: Type, is_configuration: bool) -> type[Struct]:
    body = _declarations(object, top=False, is_configuration=is_configuration)
    return type("Block", (Struct,), body)
