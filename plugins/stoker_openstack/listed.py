"""The base classes that let a check or a refresh read many objects with one request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import anyio

from stoker.plugin import Context, Json, NotFound, Peer, Refused, ResourceError, Session
from stoker_openstack.collection import Collection
from stoker_openstack.resource import CustomResource
from stoker_openstack.rest import RestResource

K = TypeVar("K")
T = TypeVar("T")

Place = tuple[Collection, str]
"""A collection, and the ID of an object in it."""


async def read_each(keys: Iterable[K], read: Callable[[K], Awaitable[T]]) -> dict[K, T]:
    """Return what `read` gives for each key, side by side. A key that is refused is left out."""
    found: dict[K, T] = {}
    errors: list[ResourceError] = []

    async def read_one(key: K) -> None:
        try:
            found[key] = await read(key)
        except Refused:
            pass  # as by the cloud's policy, or for a parent that is gone
        except ResourceError as error:
            errors.append(error)

    async with anyio.create_task_group() as tasks:
        for key in keys:
            tasks.start_soon(read_one, key)
    if errors:  # not as a group, so that the engine sees whether to try again
        raise errors[0]
    return found


async def show_all(session: Session, places: Mapping[str, Place]) -> dict[str, Json]:
    """Return the object at each place, under the place's key, with one list for each collection.

    An object is left out if its list lacks it or is refused. That does not mean that it is gone.
    """
    ids: defaultdict[Collection, set[str]] = defaultdict(set)
    for kind, id in places.values():
        ids[kind].add(id)
    found = await read_each(ids, lambda kind: kind.show_many(session, sorted(ids[kind])))
    return {key: found[kind][id] for key, (kind, id) in places.items() if id in found.get(kind, ())}


class Listed(RestResource):
    """A type whose service lists each object just as it shows it."""

    def listed_in(self) -> Collection:
        """Return the collection whose list has this object, and as few others as can be."""
        return self.own_collection()

    @classmethod
    async def list_marked(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        """Return those of the peers' objects that a list has, by ID, with their marks still on."""
        own = of_type(cls, peers)
        return await show_all(ctx, {id: (each.listed_in(), id) for id, each in own.items()})

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        listed = await cls.list_marked(ctx, peers)
        return {id: cls.mark.strip(live) for id, live in listed.items()}


class Part(CustomResource):
    """A type that is read from an object which can be listed, as a route is from its router."""

    def place(self) -> Place:
        """Return where that object is."""
        raise NotImplementedError

    def part_of(self, whole: Json) -> Json:
        """Return what `read` gives, from that object. Raise `NotFound` if it lacks this part."""
        raise NotImplementedError

    async def show(self, session: Session) -> Json:
        """As `read`, for a plan too."""
        kind, id = self.place()
        return self.part_of(await kind.show(session, id))

    async def read(self, ctx: Context) -> Json:
        return await self.show(ctx)

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own, found = of_type(cls, peers), {}
        wholes = await show_all(ctx, {id: each.place() for id, each in own.items()})
        for id, whole in wholes.items():
            with suppress(NotFound):
                found[id] = own[id].part_of(whole)
        return found


def of_type(cls: type[T], peers: Sequence[Peer]) -> dict[str, T]:
    """Return the resources of the peers that `read_many` is given, by ID."""
    return {peer.id: peer.resource for peer in peers if isinstance(peer.resource, cls)}
