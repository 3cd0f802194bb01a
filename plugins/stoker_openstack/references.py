"""Finds the names that a resource's properties look up, so that it can depend on their owners."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, get_args, get_type_hints

from stoker.plugin import Resolve, Session, Struct
from stoker_openstack.collection import Collection


class Within(Resolve):
    """A look-up of a name that need be unique only in a parent, which another property gives."""

    def __init__(self, collection: Collection, parent: str, filter: str) -> None:
        async def find(session: Session, value: str, parent_id: str | None) -> str:
            return await collection.find(session, value, **{filter: parent_id or None})

        super().__init__(find, within=parent)
        self.collection = collection


def name_key(collection: Collection, name: str) -> str:
    return f"{collection.service.__name__}:{collection.noun}:{name}"


def names_used(value: Struct) -> Iterator[str]:
    """A key for each text, at any depth, that some collection will be asked to find."""
    cls: type = type(value)
    for attribute, held in vars(value).items():
        collection = _looked_up_in(cls).get(attribute)
        for item in held if isinstance(held, list) else [held]:
            if isinstance(item, Struct):
                yield from names_used(item)
            elif collection and isinstance(item, str):
                yield name_key(collection, item)


@functools.cache
def _looked_up_in(cls: type) -> dict[str, Collection]:
    hints = get_type_hints(cls, include_extras=True)
    return {name: found for name, hint in hints.items() for found in _collections(hint)}


def _collections(hint: Any) -> Iterator[Collection]:
    for part in get_args(hint):
        if isinstance(part, Within):
            yield part.collection
        elif isinstance(part, Resolve):
            if isinstance(owner := getattr(part.find, "__self__", None), Collection):
                yield owner
        else:
            yield from _collections(part)
