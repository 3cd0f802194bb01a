"""The base class of the types whose ID is a name, which a later object can have too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

from stoker.plugin import (
    Action,
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
)
from stoker_openstack.listed import Listed, of_type

_KEY: Final = "fingerprint"


class NameAsId(Listed):
    """Records a `fingerprint` of its object, and takes a namesake with another for someone else's.

    A row that has no record, such as an external one, goes by the name alone.
    """

    def fingerprint(self, live: Json) -> str:
        """Return what no update changes, and a later object of the same name would not share."""
        raise NotImplementedError

    async def _show_own(self, session: Session, id: str, data: Mapping[str, Json]) -> Json:
        live = await self.collection.show(session, id)
        if self._is_namesake(live, data):
            noun = self.collection.noun
            raise NotFound(f'the {noun} "{id}" is no longer the one that this stack had')
        return live

    def _is_namesake(self, live: Json, data: Mapping[str, Json]) -> bool:
        return _KEY in data and self.fingerprint(live) != data[_KEY]

    async def _record(self, ctx: Context) -> None:
        await ctx.save(**{_KEY: self.fingerprint(await self.collection.show(ctx, ctx.id))})

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if current := proposal.current:
            if proposal.action is Action.CREATE:
                await self._refuse_lost_name(ctx, current)
            elif _KEY in current.data:
                await self._show_own(ctx, current.id, current.data)
        return await super().preflight(ctx, proposal)

    async def _refuse_lost_name(self, ctx: Session, current: Peer) -> None:
        """The delete of the old object would free its name only if the name were still its own."""
        kind = self.collection
        with suppress(NotFound, NotYetKnown):
            is_wanted = self.fields().get(kind.id_key) == current.id
            if is_wanted and self._is_namesake(await kind.show(ctx, current.id), current.data):
                raise Refused(
                    f'another {kind.noun} "{current.id}" exists already, in place of the '
                    "stack's; choose another name, or remove the resource"
                )

    async def handle_import(self, ctx: Context) -> None:
        await self._record(ctx)

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await self._show_own(ctx, ctx.id, ctx.data)
        await super().handle_update(ctx, old)

    async def handle_delete(self, ctx: Context) -> None:
        await self._show_own(ctx, ctx.id, ctx.data)
        await super().handle_delete(ctx)

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE and _KEY not in ctx.data:
            await self._record(ctx)
        return await super().check_complete(ctx)

    async def read(self, ctx: Context) -> Json:
        return self.mark.strip(await self._show_own(ctx, ctx.id, ctx.data))

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        listed, own = await cls.list_marked(ctx, peers), of_type(cls, peers)
        return {
            peer.id: cls.mark.strip(live)
            for peer in peers
            if (live := listed.get(peer.id)) and not own[peer.id]._is_namesake(live, peer.data)
        }
