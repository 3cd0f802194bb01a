"""A volume's attachment to a server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, Final, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import server_states, steps
from stoker_openstack.apis.cinder import VOLUMES, VolumeId
from stoker_openstack.apis.nova import SERVERS, VOLUME_ATTACHMENTS, ServerId
from stoker_openstack.cinder import attaching
from stoker_openstack.listed import of_type, show_all
from stoker_openstack.resource import CustomResource
from stoker_openstack.verdicts import is_leaving

_CHANGE: Final = "change the volumes of"


class VolumeAttachment(CustomResource, reference="volume_id"):
    """Attaches a volume to a server. A change detaches it, and then attaches anew."""

    server: ServerId = prop("The server.", name="instance_uuid", update_allowed=True)
    volume: VolumeId = prop("The volume.", name="volume_id", update_allowed=True)
    device: str | None = prop(
        "The device to ask for, such as /dev/vdb. Most hypervisors choose their own.",
        name="mountpoint",
        default=None,
        update_allowed=True,
    )

    attributes = {"volume_id": Attribute("The volume's ID, which `get_resource` gives too.")}

    server_property: ClassVar[str] = "instance_uuid"
    device_property: ClassVar[str] = "mountpoint"

    def predict(self) -> Mapping[str, Json]:
        return {"volume_id": self.volume}

    def holds(self) -> Iterator[str]:
        if dump(self)[self.server_property]:  # it has none while it is out of the way
            with suppress(NotYetKnown):
                yield attaching.attachment_key(self.volume)
            if self.device:
                yield f"nova:device:{self.server}:{self.device}"

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        return {self.server_property: None}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        with suppress(NotYetKnown):
            if self.server:
                proposal.peer(self.server)  # an update that comes first may mend the server
                server_states.require(proposal, await SERVERS.show(ctx, self.server), _CHANGE)
        with suppress(NotYetKnown):
            if proposal.values[self.server_property]:
                attaching.require_free(proposal, await VOLUMES.show(ctx, self.volume))
        return Verdict()

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        old = self.stored(proposal)
        if proposal.changed == {self.device_property}:
            with suppress(NotYetKnown):
                live = await attaching.attachment(ctx, self.server, self.volume)
                if live and self.device in (None, "", live["device"]):
                    return Verdict(changed=())
        await self.review_create(ctx, proposal)
        return Verdict(conflicts=await old._stuck_server(ctx, proposal))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=await self._stuck_server(ctx, proposal))

    async def _stuck_server(self, ctx: Session, proposal: Proposal) -> list[str]:
        """Name its server if only deleting that frees the volume. Refuse if the server stays."""
        if not (self.server and await attaching.attachment(ctx, self.server, self.volume)):
            return []
        server = await SERVERS.show(ctx, self.server)
        if is_leaving(proposal, self.server):
            return [] if server_states.allows(proposal, server, _CHANGE) else [self.server]
        server_states.require(proposal, server, _CHANGE)
        return []

    async def handle_create(self, ctx: Context) -> str:
        await attaching.request_attach(ctx, self.server, self.volume, self.device)
        return ctx.token  # Nova's ID for it is the volume's, which is not unique

    async def find_created(self, ctx: Context) -> str | None:
        return ctx.token if await attaching.attachment(ctx, self.server, self.volume) else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            # If this fails half-way, the next action has to know of both pairs.
            tried = {tuple(each) for each in ctx.data.get("tried", ())}
            former = sorted({*tried, *old._pairs()})
            pairs = sorted({*former, *self._pairs()})
            await steps.begin(ctx, former=[*map(list, former)], tried=[*map(list, pairs)])

    async def handle_delete(self, ctx: Context) -> None:
        await steps.begin(ctx, former=[*ctx.data.get("tried", ()), *map(list, self._pairs())])

    def _pairs(self) -> list[tuple[str, str]]:
        return [(self.server, self.volume)] if self.server else []

    async def check_complete(self, ctx: Context) -> bool:
        steps.align_next_poll(ctx)
        while former := ctx.data.get("former"):
            if not await attaching.detach(ctx, *former[0]):
                return False
            await ctx.save(former=[each for each in former if each != former[0]] or None)
        if ctx.action is Action.DELETE:
            return True
        requested = ctx.action is Action.CREATE
        done = not self.server or await attaching.attach(
            ctx, self.server, self.volume, self.device, requested=requested
        )
        if done and "tried" in ctx.data:
            await ctx.save(tried=None)
        return done

    async def read(self, ctx: Context) -> Json:
        if not self.server:
            return {}
        if live := await attaching.attachment(ctx, self.server, self.volume):
            return live
        raise NotFound(f"the volume {self.volume} is not attached to the server {self.server}")

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        places = {
            id: (VOLUME_ATTACHMENTS.under(each.server), each.volume)
            for id, each in of_type(cls, peers).items()
            if each.server
        }
        return await show_all(ctx, places)

    async def handle_import(self, ctx: Context) -> None:
        await self.read(ctx)
