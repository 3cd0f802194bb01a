"""Tells objects apart, and services too. No schema says how, so this goes by the fields' names."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Final

from stoker.plugin import Json
from stoker_terraform.pool import Setup
from stoker_terraform.schema import Schema
from stoker_terraform.schema_cache import Provider

_STATE_ONLY: Final = ("null", "random", "time", "tls")
_NAME: Final = re.compile(r"(^|_)(name|filename|bucket|key|path|identifier)$")
_DIGEST: Final = re.compile(r"(^|_)(md5|sha[0-9]+|hash)$")
_ADDRESS: Final = re.compile(
    r"(^|_)(host|hostname|hosts|port|ur[il]|endpoints?|address|server|socket|cloud|instance)($|_)"
)
_PLACE: Final = re.compile(
    r"(^|_)(arn|self_link|region|project|profile|account|tenant|subscription|context)(_id|_name)?$"
)
_LOGIN: Final = re.compile(r"//[^/@\"]*@")


def is_state_only(provider: Provider) -> bool:
    """Whether a provider's objects are nothing but their state, so that no two are in conflict."""
    return provider.binary.name in _STATE_ONLY


def address_of(setup: Setup) -> str:
    """Return the settings that say where a service is, without any login in a URL."""
    return _LOGIN.sub("//", json.dumps(_matching(_ADDRESS, setup.config), sort_keys=True))


def names_in(schema: Schema, values: Mapping[str, Json]) -> dict[str, Json]:
    """Return the properties that name an object, or else the texts that it must be given."""
    fields = schema.type.fields
    texts = (name for name, each in fields.items() if each.type.kind == "string")
    given = {n: values[n] for n in texts if values.get(n) is not None and not fields[n].is_secret}
    return _matching(_NAME, given) or {n: each for n, each in given.items() if fields[n].required}


def object_id(setup: Setup, schema: Schema, state: Json, secrets: Sequence[Json]) -> str | None:
    """Return an ID that an object has in every stack, if one can be made that gives away no secret.

    The provider's own `id` would not do: two services may both have it, and so may two files.
    """
    fields = schema.type.fields
    parts = {name: each for name, each in _matching(_NAME, state).items() if fields[name].required}
    if state.get("id") and state["id"] not in _matching(_DIGEST, state).values():
        parts["id"] = state["id"]
    is_secret = any(fields[name].is_secret for name in parts) or any(
        each and str(each) in str(part) for each in secrets for part in parts.values()
    )
    if is_secret or not parts or is_state_only(setup.provider):
        return None
    place = _matching(_PLACE, setup.config), _matching(_PLACE, state)
    folder = setup.folder if "filename" in parts else ""
    text = json.dumps([address_of(setup), folder, place, parts], sort_keys=True)
    return str(uuid.uuid5(uuid.NAMESPACE_OID, text))


def _matching(pattern: re.Pattern[str], values: Mapping[str, Json]) -> dict[str, Json]:
    return {name: each for name, each in values.items() if each and pattern.search(name)}
