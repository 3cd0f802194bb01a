"""Says which parts of a value are secret, and follows that as values are made from others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from stoker.plugin.values import MASK, UNKNOWN, Json, same

Secrecy: TypeAlias = "bool | Mapping[str, Secrecy]"
"""True or false for a whole value, or else the secrecy of its secret parts, by key or index.

It is JSON, and it is false exactly when nothing is secret.
"""

Secrets: TypeAlias = Mapping[str, Secrecy]
"""The secrecy of each secret one among named values, such as a resource's properties."""

CHANGED_MASK = f"{MASK} (changed)"


def _parts(value: Json) -> dict[str, Json] | None:
    if isinstance(value, list):
        return {str(index): each for index, each in enumerate(value)}
    return {str(key): each for key, each in value.items()} if isinstance(value, Mapping) else None


def _rebuilt(value: Json, parts: Iterable[Json]) -> Json:
    return list(parts) if isinstance(value, list) else dict(zip(value, parts, strict=True))


def by_name(secrecy: Secrecy, values: Mapping[str, Json]) -> Secrets:
    """Return the secrecy of each item of a map, given that of the map."""
    if isinstance(secrecy, bool):
        return dict.fromkeys(values, True) if secrecy else {}
    return secrecy


def either(one: Secrecy, other: Secrecy) -> Secrecy:
    """Return the secrecy that covers both."""
    if isinstance(one, bool) or isinstance(other, bool):
        return one is True or other is True or one or other
    return {key: either(one.get(key, False), other.get(key, False)) for key in {**one, **other}}


def at(secrecy: Secrecy, value: Json, path: Iterable[Json]) -> Secrecy:
    """Return the secrecy of the part of a value that a path leads to."""
    for key in path:
        if isinstance(secrecy, bool):
            break
        if isinstance(value, list) and str(key).isdecimal() and int(key) < len(value):
            key = int(key)
        elif not (isinstance(value, dict) and isinstance(key, str | int)):
            return bool(secrecy)
        value = value.get(key) if isinstance(value, dict) else value[key]
        secrecy = secrecy.get(str(key), False)
    return secrecy


def secret_parts(value: Json, secrecy: Secrecy) -> list[Json]:
    if not secrecy:
        return []
    if isinstance(secrecy, bool) or (parts := _parts(value)) is None:
        return [value]
    return [
        each for key in secrecy if key in parts for each in secret_parts(parts[key], secrecy[key])
    ]


def mask(value: Json, secrecy: Secrecy) -> Json:
    """Return a value with the mask in place of each secret part."""
    if not secrecy:
        return value
    if isinstance(secrecy, bool) or (parts := _parts(value)) is None:
        return MASK
    return _rebuilt(value, (mask(each, secrecy.get(key, False)) for key, each in parts.items()))


def mask_change(old: Json, new: Json, secrecy: Secrecy) -> tuple[Json, Json]:
    """Mask two versions of a value. Within a map or a list, a secret that changed is marked."""

    def marked(before: Json, after: Json, secret: Secrecy) -> Json:
        earlier, parts = _parts(before), _parts(after)
        if isinstance(secret, bool) or earlier is None or parts is None:
            if secret is True and after is not UNKNOWN and not same(before, after):
                return CHANGED_MASK
            return mask(after, secret)
        return _rebuilt(
            after,
            (
                marked(earlier.get(key, each), each, secret.get(key, False))
                for key, each in parts.items()
            ),
        )

    shown = mask(new, secrecy) if secrecy is True else marked(old, new, secrecy)
    return None if old is None else mask(old, secrecy), None if new is None else shown


def _leaves(value: Json, with_keys: bool = False) -> Iterator[str]:
    if (parts := _parts(value)) is None:
        yield repr(value)
    else:
        yield from map(repr, value) if with_keys and not isinstance(value, list) else ()
        for each in parts.values():
            yield from _leaves(each, with_keys)


class Sources:
    """Values, each with its secrecy, whose parts have been put together into other values."""

    def __init__(self, sources: Sequence[tuple[Json, Secrecy]]) -> None:
        self.secrets = [each for source in sources for each in secret_parts(*source)]
        if self.secrets:
            self._secret = {*_leaves(self.secrets, with_keys=True)}
            self._public = {*_leaves([mask(*source) for source in sources], with_keys=True)}

    def secrecy_of(self, value: Json) -> Secrecy:
        """A part is public only if it is among their public parts, and not among their secrets."""
        if not self.secrets:
            return False
        if (parts := _parts(value)) is None:
            return repr(value) in self._secret or repr(value) not in self._public
        if isinstance(value, Mapping) and not self._secret.isdisjoint(map(repr, value)):
            return True
        found = {key: self.secrecy_of(each) for key, each in parts.items()}
        return {key: each for key, each in found.items() if each} or False


def converted(secrecy: Secrecy, before: Json, after: Json) -> Secrecy:
    """Return the secrecy of a value after a conversion, which may have moved or copied its parts.

    Unless each secret is as it was and only where it was, the whole value is secret.
    """
    if isinstance(secrecy, bool) or same(before, after):
        return secrecy
    secrets = secret_parts(before, secrecy)
    if not same(secrets, secret_parts(after, secrecy)):
        return True
    added = {*_leaves(mask(after, secrecy))} - {*_leaves(mask(before, secrecy))}
    return secrecy if added.isdisjoint(_leaves(secrets)) else True
