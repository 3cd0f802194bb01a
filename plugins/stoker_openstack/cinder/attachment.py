"""A volume's attachment to a server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Self

from stoker.plugin import Action, Attribute, Context, Json, NotFound, prop
from stoker_openstack import steps
from stoker_openstack.apis.cinder import VolumeId
from stoker_openstack.apis.nova import ServerId
from stoker_openstack.cinder import attaching
from stoker_openstack.rest import CloudResource


class VolumeAttachment(CloudResource, reference="volume_id"):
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

    def predict(self) -> Mapping[str, Json]:
        return {"volume_id": self.volume}

    def holds(self) -> Iterator[str]:
        yield attaching.attachment_key(self.volume)
        if self.device:
            yield f"nova:device:{self.server}:{self.device}"

    async def handle_create(self, ctx: Context) -> str:
        await attaching.request_attach(ctx, self.server, self.volume, self.device)
        return ctx.token  # Nova's ID for it is the volume's, which is not unique

    async def find_created(self, ctx: Context) -> str | None:
        return ctx.token if await attaching.attachment(ctx, self.server, self.volume) else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            # If this fails half-way, the next action has to know of both pairs.
            tried = {tuple(each) for each in ctx.data.get("tried", ())}
            former = sorted({*tried, (old.server, old.volume)})
            pairs = sorted({*former, (self.server, self.volume)})
            await steps.begin(ctx, former=[*map(list, former)], tried=[*map(list, pairs)])

    async def handle_delete(self, ctx: Context) -> None:
        await steps.begin(ctx, former=[*ctx.data.get("tried", ()), [self.server, self.volume]])

    async def check_complete(self, ctx: Context) -> bool:
        steps.align_next_poll(ctx)
        while former := ctx.data.get("former"):
            if not await attaching.detach(ctx, *former[0]):
                return False
            await ctx.save(former=[each for each in former if each != former[0]] or None)
        if ctx.action is Action.DELETE:
            return True
        requested = ctx.action is Action.CREATE
        done = await attaching.attach(
            ctx, self.server, self.volume, self.device, requested=requested
        )
        if done and "tried" in ctx.data:
            await ctx.save(tried=None)
        return done

    async def read(self, ctx: Context) -> Json:
        if live := await attaching.attachment(ctx, self.server, self.volume):
            return live
        raise NotFound(f"the volume {self.volume} is not attached to the server {self.server}")

    async def handle_import(self, ctx: Context) -> None:
        await self.read(ctx)
