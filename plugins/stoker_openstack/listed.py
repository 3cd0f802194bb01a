"""`Listed`, which lets a check or a refresh read many objects with one request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import anyio

from stoker.plugin import Json, Peer, Refused, ResourceError, Session
from stoker_openstack.collection import Collection
from stoker_openstack.rest import RestResource


class Listed(RestResource):
    """A type whose service lists each object just as it shows it."""

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        ids: defaultdict[Collection, list[str]] = defaultdict(list)
        for peer in peers:
            assert isinstance(peer.resource, Listed)
            ids[peer.resource.own_collection()].append(peer.id)
        found: dict[str, Json] = {}
        errors: list[ResourceError] = []

        async def read(kind: Collection) -> None:
            try:
                found.update(await kind.show_many(ctx, ids[kind]))
            except Refused:
                pass  # such as a parent that is gone; each of these objects is then read alone
            except ResourceError as error:
                errors.append(error)

        async with anyio.create_task_group() as tasks:
            for kind in ids:
                tasks.start_soon(read, kind)
        if errors:  # not as a group, so that the engine sees whether to try again
            raise errors[0]
        return {id: cls.mark.strip(live) for id, live in found.items()}
