"""Converts values between a template's form and an API's, and compares the two."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Normalize, Struct, dump

_EMPTY: Final[tuple[Json, ...]] = (None, "", [], {})

Zone = Annotated[str, Normalize(lambda zone: zone or None)]
"""An availability zone. The empty one, which a parameter's default often gives, is none."""


def to_api(value: Json, names: Mapping[str, str | None]) -> Json:
    """Plain JSON under the API's names, without what is unset. Users' own maps stay as they are."""
    if isinstance(value, list):
        return [to_api(item, names) for item in value]
    if not isinstance(value, Struct):
        return value
    held = vars(value)
    return {
        key: to_api(held.get(name, plain), names)
        for name, plain in dump(value).items()
        # An empty reference, which a parameter's default often gives, is no reference.
        if (key := names.get(name, name)) and plain is not None
        if plain != "" or key == name
    }


def from_api(live: Json, like: Json, names: Mapping[str, str | None]) -> Json:
    """What the API holds, in the form of a template's value."""
    if isinstance(live, list) and isinstance(like, list) and like:
        return [from_api(item, like[0], names) for item in live]
    if isinstance(live, dict) and isinstance(like, dict):
        own = {name: names.get(name) or name for name in like}
        return {name: from_api(live.get(key), like[name], names) for name, key in own.items()}
    return live


def is_empty(value: Json) -> bool:
    return value in _EMPTY


def agrees(sent: Json, live: Json, *, ordered: bool = False) -> bool:
    """Return whether a service holds what was sent, ignoring its defaults and its own spellings."""
    if sent == live or (is_empty(sent) and is_empty(live)):
        return True
    if isinstance(sent, dict):
        return isinstance(live, dict) and all(agrees(sent[key], live.get(key)) for key in sent)
    if not isinstance(sent, list):
        return canonical(sent) == canonical(live)
    if not isinstance(live, list) or len(sent) != len(live):
        return False
    if ordered:
        return all(map(agrees, sent, live))
    return _agree_in_any_order(sent, live)


def _agree_in_any_order(sent: Sequence[Json], live: Sequence[Json]) -> bool:
    """Return whether each sent item can be paired with a different live item that agrees."""
    assigned: dict[int, Json] = {}

    def assign(item: Json, tried: set[int]) -> bool:
        for at in sorted(range(len(live)), key=assigned.__contains__):
            if at not in tried and agrees(item, live[at]):
                tried.add(at)
                if at not in assigned or assign(assigned[at], tried):
                    assigned[at] = item
                    return True
        return False

    return all(assign(item, set()) for item in sent)


def as_address(text: str) -> str:
    """For `Normalize`: an address or a prefix. Anything else is left for a constraint to refuse."""
    try:
        return str(
            ipaddress.ip_network(text, strict=False) if "/" in text else ipaddress.ip_address(text)
        )
    except ValueError:
        return text


def plain_name(name: str, longest: int) -> str:
    """A generated name for a strict service: a letter, and then letters, digits and hyphens.

    What is too long loses its start, since it is the end that makes it unique.
    """
    plain = re.sub(r"[^A-Za-z0-9]", "-", name)[-longest:]
    return plain if plain[0].isalpha() else f"s{plain[1:]}"


def word_name(name: str, longest: int) -> str:
    """As `plain_name`, for a service that takes dots and underscores too, and any start."""
    return re.sub(r"[^\w.-]", "-", name, flags=re.ASCII)[-longest:]


def canonical(value: Json) -> str:
    """One spelling for numbers that come back as text, and for addresses and prefixes."""
    text = str(value)
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        return text.lower() if text.count(":") == 5 and len(text) == 17 else text
