"""Helpers for writing samples, and for putting them into a template."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from stoker.plugin import Json

SUBJECT = "subject"
"""The name, in its template, of the resource under test."""


class Stored(NamedTuple):
    """The first sample, as an older version of its type would have stored it."""

    version: int
    properties: Mapping[str, Json]
    data: Mapping[str, Json] | None = None
    """The private data; by default what today's create saves."""
    written: Mapping[str, Json] | None = None
    """For `released`, the properties as that release's users wrote them; by default the sample."""


def get_resource(name: str) -> Any:
    """In a sample: the reference of a resource that stands `beside` it."""
    return {"get_resource": name}


def get_attr(name: str, attribute: str, *path: str | int) -> Any:
    """In a sample: an attribute of a resource that stands `beside` it."""
    return {"get_attr": [name, attribute, *path]}


def template_of(definitions: Mapping[str, Json]) -> dict[str, Json]:
    return {"heat_template_version": "2021-04-16", "resources": dict(definitions)}
