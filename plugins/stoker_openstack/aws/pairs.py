"""CloudFormation's way of writing a map."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from stoker.plugin import Json, Struct, dump, prop


class Pair(Struct):
    """One entry."""

    key: str = prop("Its name.", name="Key")
    value: str = prop("Its value.", name="Value")


def idle_tags() -> Any:
    """Declare `Tags` for a type on which they do nothing."""
    return prop(
        "Have no effect, as in Heat.",
        name="Tags",
        default=None,
        update_allowed=True,
        deprecated="they have no effect on this type",
    )


def as_map(pairs: Sequence[Pair] | None) -> dict[str, str]:
    """Of entries with one key, the last counts."""
    return {each.key: each.value for each in pairs or ()}


def pairs_seen(own: Sequence[Pair] | None, live: Mapping[str, str]) -> Json:
    """What an object holds, as the template wrote it if they agree."""
    if as_map(own) == live:
        return None if own is None else [dump(each) for each in own]
    return [{"Key": key, "Value": value} for key, value in live.items()]
