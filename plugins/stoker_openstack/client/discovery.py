"""Finds the root URL of an API from the catalog's URL and a version document. It does no I/O."""

from __future__ import annotations

import re
from typing import Final, NamedTuple

from stoker.plugin import Json

_VERSIONED: Final = re.compile(r"(?P<root>.+://.+)/(?P<version>v\d+(\.\d+)?)(?P<project>/[^/]+)?")


class Api(NamedTuple):
    """One major version of a service."""

    url: str
    newest: tuple[int, ...]
    """Its latest microversion, or else its version."""


def version_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def is_versioned(url: str, major: int) -> bool:
    """Whether the URL leads into that version already."""
    match = _VERSIONED.fullmatch(url)
    return match is not None and version_of(match["version"])[0] == major


def document_url(url: str, major: int) -> str:
    """Where the service describes that version."""
    if match := _VERSIONED.fullmatch(url):
        return f"{match['root']}/{match['version']}/" if is_versioned(url, major) else match["root"]
    return f"{url}/"


def root_url(url: str) -> str:
    """Where the service lists all its versions."""
    match = _VERSIONED.fullmatch(url)
    return f"{match['root'] if match else url}/"


def choose(url: str, major: int, document: Json) -> Api | None:
    """The newest stable form of that version. None if the document has none, or is no such."""
    try:
        listed = document.get("versions") or [document["version"]]
        best = max(
            (
                each
                for each in (listed["values"] if isinstance(listed, dict) else listed)
                if version_of(each["id"])[0] == major and each.get("status") != "EXPERIMENTAL"
            ),
            key=lambda each: version_of(each["id"]),
        )
        newest = version_of(best.get("max_version") or best.get("version") or best["id"])
        if is_versioned(url, major):
            return Api(url, newest)
        link = next(each["href"] for each in best["links"] if each["rel"] == "self")
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
        return None
    # Only the link's last step is used: behind a proxy, a service often misstates its own host.
    step = link.rstrip("/").rpartition("/")[2]
    match = _VERSIONED.fullmatch(url)
    return Api(
        f"{match['root']}/{step}{match['project'] or ''}" if match else f"{url}/{step}", newest
    )
