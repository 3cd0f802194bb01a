"""Checks and converts the inputs and outputs of a config that is made through the API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from stoker.api.errors import Refusal
from stoker.api.inputs import Fields, check_names
from stoker.ledger.software import SoftwareRecord
from stoker.plugin import Invalid, Json
from stoker.plugin.coercion import coerce
from stoker.plugin.schema import ValueKind

_COMMON: Mapping[str, ValueKind] = {"name": "string", "description": "string", "type": "string"}
_DEFAULTS: Mapping[str, ValueKind] = {
    "String": "string",
    "Number": "number",
    "Boolean": "boolean",
    "CommaDelimitedList": "any",
    "Json": "any",
}


def inputs(body: Fields) -> list[SoftwareRecord]:
    found = []
    keys: Mapping[str, ValueKind] = {
        "default": "any",
        "value": "any",
        "replace_on_change": "boolean",
    }
    for given, converted in _read(body, "inputs", keys):
        # An empty default fits every type. If no type is given, any default fits.
        if given.get("type") and converted.get("default", "") != "":
            converted["default"] = _converted(given, "default", _DEFAULTS[converted["type"]])
        if not converted.get("replace_on_change"):
            converted.pop("replace_on_change", None)
        if "value" in given:  # keep even a null: a server's hook reads it from every input
            converted["value"] = given["value"]
        found.append(converted)
    return found


def outputs(body: Fields) -> list[SoftwareRecord]:
    read = _read(body, "outputs", {"error_output": "boolean"})
    return [{"error_output": False} | converted for _, converted in read]


def _read(
    body: Fields, section: str, own: Mapping[str, ValueKind]
) -> Iterator[tuple[SoftwareRecord, SoftwareRecord]]:
    """Yield each input or output as it was given, and as it is after conversion."""
    kinds = {**_COMMON, **own}
    for given in body.get(section, list, []):
        if not isinstance(given, dict) or not isinstance(given.get("name"), str):
            raise Refusal(400, f"each of the {section} must be a map with a name")
        check_names(given, kinds, f"key of {section}")
        converted = {key: _converted(given, key, kinds[key]) for key in Fields(given).values}
        if converted.setdefault("type", "String") not in _DEFAULTS:
            raise Refusal(400, f"the type of {given['name']} must be one of {', '.join(_DEFAULTS)}")
        yield given, converted


def _converted(given: SoftwareRecord, key: str, kind: ValueKind) -> Json:
    try:
        return coerce(kind, given[key])
    except Invalid as error:
        raise Refusal(400, f"the {key} of {given['name']} {error}") from None
