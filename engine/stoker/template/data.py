"""Helpers for plain data: measuring it, making it safe to store, and quoting it in messages."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from stoker.plugin.values import UNKNOWN, Json, did_you_mean
from stoker.template.limits import Limits

ITEM_SIZE = 16
"""The bytes that each item of a list or map counts for, beside its text."""

NUMBER_BITS = 4096
"""Python refuses to print much longer integers, so they could not be stored."""

_CONTAINERS = (list, dict)
# Nobody who writes `true` is surprised to get a boolean, and templates rely on its "True".
_PLAIN_BOOLEANS = ("true", "false", "TRUE", "FALSE")


def text_size(text: str) -> int:
    return len(text) if text.isascii() else 4 * len(text)


def measure(value: Json, most: int) -> tuple[int, int]:
    """Return a value's size and depth, counting a shared part each time. It stops past `most`."""
    if not isinstance(value, list | dict):
        return (text_size(value) if isinstance(value, str) else 0), 0
    # Level by level. A part that a level holds several times is visited once, and multiplied.
    size, depth, level, times = 0, 0, [value], {id(value): 1}
    while level:
        depth += 1
        below: list[Json] = []
        times_below: dict[int, int] = {}
        for container in level:
            copies, own = times[id(container)], ITEM_SIZE * len(container)
            if isinstance(container, dict):
                own += sum(map(len, container))
            for item in container.values() if isinstance(container, dict) else container:
                if isinstance(item, str):
                    own += len(item) if item.isascii() else 4 * len(item)
                elif isinstance(item, _CONTAINERS):
                    if (earlier := times_below.get(id(item), 0)) == 0:
                        below.append(item)
                    times_below[id(item)] = earlier + copies
            size += copies * own
            if size > most:
                return size, depth
        level, times = below, times_below
    return size, depth


def depth_of(tree: Json) -> int:
    """The levels of lists and maps in a value that shares no part."""
    depth, level = 0, [tree]
    while level:
        depth += 1
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) in _CONTAINERS
        ]
    return depth


def key_text(key: Json) -> str:
    """A map's key as JSON writes it."""
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, int | float):
        return json.dumps(key)
    raise ValueError(f"has {kind_of(key)} as a key")


def to_plain(value: object, limits: Limits) -> Json:
    """A copy that JSON in UTF-8 can hold. The `ValueError` says why not, and quotes nothing."""
    bytes_left = limits.value_size

    def copy(item: object, depth: int) -> Json:
        nonlocal bytes_left
        bytes_left -= text_size(item) + ITEM_SIZE if isinstance(item, str) else ITEM_SIZE
        if bytes_left < 0:
            raise ValueError(f"is {limits.past('value_size')}")
        if depth > limits.depth:
            raise ValueError(f"is nested {limits.past('depth')}")
        if isinstance(item, str | int | float) or item is None or item is UNKNOWN:
            return checked_scalar(item)
        if isinstance(item, Mapping):
            return {copy(key_text(k), depth): copy(v, depth + 1) for k, v in item.items()}
        if isinstance(item, list | tuple):
            return [copy(each, depth + 1) for each in item]
        if isinstance(item, set | frozenset):
            return sorted((copy(each, depth + 1) for each in item), key=repr)
        if hasattr(item, "isoformat"):
            return item.isoformat()
        raise ValueError(f"holds a {item.__class__.__name__}, which JSON cannot")

    return copy(value, 0)


def checked_scalar(value: Json) -> Json:
    """The value itself, if it can be stored."""
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise ValueError("holds text that is not valid Unicode") from None
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("holds a number that is not finite")
    elif isinstance(value, int) and value.bit_length() > NUMBER_BITS:
        raise ValueError(f"holds a number of more than {NUMBER_BITS} bits")
    return value


def from_json_text(text: str, limits: Limits) -> Json:
    """Read JSON that arrives as a value. The `ValueError` says why not, and quotes nothing."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"must be JSON ({error.msg.lower()} at character {error.pos + 1})"
        ) from None
    except RecursionError:
        raise ValueError(f"is nested {limits.past('depth')}") from None
    except ValueError:
        raise ValueError(f"holds a number of more than {NUMBER_BITS} bits") from None
    return to_plain(value, limits)


def kind_of(value: object) -> str:
    """What a value is, for a message that must not quote it."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    return "a list" if isinstance(value, list | tuple) else "a map"


def quote(value: Json) -> str:
    """A short form of a value, on one line, with no control character."""
    if isinstance(value, list | dict):
        return kind_of(value)
    if isinstance(value, str) and len(value) > 200:
        value = value[:200] + "..."
    return json.dumps(value, ensure_ascii=False, default=repr).encode(errors="replace").decode()


def suggest(word: Json, choices: Iterable[str]) -> str:
    """A "did you mean", at a cost that does not grow with the template."""
    if not isinstance(word, str) or len(word) > 200:
        return ""
    return did_you_mean(word, islice(choices, 1000))


def one_of(word: Json, choices: Collection[str]) -> str:
    """A hint for a word that must come from a short list."""
    return suggest(word, choices) or f"use one of: {', '.join(choices)}"


def is_lossy(text: str, value: Json) -> bool:
    """Return whether a scalar was read as a number or boolean that prints as different text."""
    return isinstance(value, int | float) and text not in (str(value), *_PLAIN_BOOLEANS)
