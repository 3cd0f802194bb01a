"""Users' metadata and ACLs, as Swift stores them in headers."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Final

from stoker.plugin import Invalid, Json, Refused

CONTAINER: Final = "x-container-meta-"
ACCOUNT: Final = "x-account-meta-"
READ: Final = "x-container-read"
WRITE: Final = "x-container-write"

_NAME: Final = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL: Final = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_REFERRER: Final = (".r", ".ref", ".referer", ".referrer")


def header_of(prefix: str, key: str) -> str:
    """A server drops a header that has an underscore, or turns that into a hyphen."""
    return prefix + key.lower().replace("_", "-")


def text_of(value: Json) -> str:
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)


def as_headers(prefix: str, metadata: Mapping[str, Json]) -> dict[str, str]:
    return {header_of(prefix, key): text_of(each) for key, each in metadata.items()}


def check_text(value: Json, *path: str | int) -> None:
    if _CONTROL.search(text_of(value)):
        raise Invalid("must be one line with no control characters, as it is a header", *path)


def check_metadata(metadata: Mapping[str, Json], name: str) -> None:
    for key, value in metadata.items():
        if not _NAME.fullmatch(key):
            hint = "use letters, digits and hyphens"
            raise Invalid(f'the key "{key}" cannot be part of a header\'s name', name, hint=hint)
        check_text(value, name)
    if len(as_headers("", metadata)) < len(metadata):
        raise Invalid("has two keys that differ only in case, or in - and _", name)


def check_limits(headers: Mapping[str, str], prefix: str, limits: Mapping[str, Json]) -> None:
    """Refuse more metadata than a cluster takes."""
    sizes = [
        (len(name) - len(prefix), len(value.encode()))
        for name, value in headers.items()
        if name.startswith(prefix) and value
    ]
    for limit, used, what in (
        ("name_length", max((each[0] for each in sizes), default=0), "bytes in a key"),
        ("value_length", max((each[1] for each in sizes), default=0), "bytes in a value"),
        ("count", len(sizes), "keys"),
        ("overall_size", sum(map(sum, sizes)), "bytes in all"),
    ):
        if used > (most := limits.get(f"max_meta_{limit}", used)):
            raise Refused(f"its metadata has {used} {what}, and Swift allows {most}")


def as_acl(text: str) -> str:
    """For `Normalize`: an ACL as Swift spells it."""
    check_text(text)
    return ",".join(_as_entry(each.strip()) for each in text.split(",") if each.strip())


def _as_entry(entry: str) -> str:
    kind, colon, host = (each.strip() for each in entry.partition(":"))
    if not (colon and kind.startswith(".")):
        return entry
    if kind not in _REFERRER:
        raise Invalid(f'has the unknown designator "{kind}"', hint='a referrer starts with ".r:"')
    sign, host = "-" * host.startswith("-"), host.removeprefix("-").strip()
    host = host if host == "*" else host.removeprefix("*").strip()
    if host in ("", "."):
        raise Invalid("has a referrer with no host", hint='".r:*" means anyone')
    return f".r:{sign}{host}"
