"""The life cycle that the two volume types share."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from stoker.plugin import Action, Busy, Context, Json, NotFound, ResourceError
from stoker_openstack import steps
from stoker_openstack.apis.cinder import BACKUPS, SNAPSHOTS, VOLUMES, Cinder, is_failed, is_stable
from stoker_openstack.client import Rejected
from stoker_openstack.rest import RestResource

_CINDERS_KEYS: Final = ("readonly", "attached_mode")
_FROM_BACKUP: Final = "3.47"
_DETACH_WAIT_SECONDS: Final = 20.0
"""How long a delete waits for a volume to be freed by a server that is being deleted."""


class HasSnapshots(Rejected):
    """Cinder refused to delete a volume because it has snapshots."""


def users_metadata(live: Json) -> dict[str, str]:
    """A volume's metadata, without what Cinder keeps there."""
    return {key: each for key, each in live["metadata"].items() if key not in _CINDERS_KEYS}


async def delete_volume(ctx: Context, id: str) -> None:
    """Delete a volume. Cinder gives the same 400 for every wrong state, so find out which it is."""
    try:
        await VOLUMES.delete(ctx, id)
    except Rejected as error:
        if error.fault.status != 400:
            raise
        status = (live := await VOLUMES.show(ctx, id))["status"]
        if status == "deleting":
            return
        is_early = ctx.now() - ctx.started < _DETACH_WAIT_SECONDS
        if not (is_stable(live) or is_failed(live)) or (status == "in-use" and is_early):
            raise Busy(f"the volume {id} is {status}") from None
        if servers := ", ".join(each["server_id"] for each in live["attachments"]):
            raise Rejected(error.fault, f"it is attached to {servers}") from None
        if snapshots := ", ".join(each["id"] for each in await SNAPSHOTS.list(ctx, volume_id=id)):
            raise HasSnapshots(error.fault, f"it has the snapshots {snapshots}") from None
        raise


class BaseVolume(RestResource):
    """The base class of volumes. A subclass's `fields` must always include `metadata`."""

    collection = VOLUMES

    def body(self, ctx: Context) -> dict[str, Json]:
        body = self.fields()
        return body | {"name": body.get("name") or ctx.physical_name}

    def hints(self) -> Mapping[str, Json]:
        """For Cinder's scheduler."""
        return {}

    def unmark(self, live: Json) -> Json:
        return steps.without_token(live)

    async def handle_create(self, ctx: Context) -> str:
        volume = self.body(ctx)
        volume["metadata"] |= {steps.TOKEN_KEY: ctx.token}
        hints = {"OS-SCH-HNT:scheduler_hints": self.hints()} if self.hints() else {}
        version = _FROM_BACKUP if "backup_id" in volume else None
        reply = await ctx.client(Cinder).post(
            "/volumes", {"volume": volume} | hints, version=version
        )
        self.remember(ctx, reply["volume"])
        return str(reply["volume"]["id"])

    async def find_created(self, ctx: Context) -> str | None:
        return await self.find_marked(
            ctx,
            lambda live: live["metadata"].get(steps.TOKEN_KEY) == ctx.token,
            metadata=json.dumps({steps.TOKEN_KEY: ctx.token}),
        )

    async def handle_delete(self, ctx: Context) -> None:
        await delete_volume(ctx, ctx.id)

    async def handle_snapshot(self, ctx: Context) -> None:
        """The copy is a backup, since a volume cannot go while it has one of Cinder's snapshots."""
        if not await self._backups(ctx):
            if (await self.read(ctx))["status"] == "backing-up":  # Cinder makes one at a time
                raise Busy("an earlier backup of the volume is still being made")
            backup = {"volume_id": ctx.id, "name": ctx.physical_name, "force": True}
            await BACKUPS.create(ctx, backup)

    async def _backups(self, ctx: Context) -> list[Json]:
        named = await BACKUPS.named(ctx, ctx.physical_name, volume_id=ctx.id)
        return [each for each in await steps.new_copies(ctx, named) if each["status"] != "deleting"]

    async def _is_backed_up(self, ctx: Context) -> bool:
        backups = await self._backups(ctx)
        if backups and not is_failed(backups[0]):
            return bool(backups[0]["status"] == "available")
        for each in backups:
            with suppress(NotFound):
                await BACKUPS.delete(ctx, each["id"])
        reason = backups[0].get("fail_reason") if backups else "it has vanished"
        raise ResourceError(f"the volume is kept, since its backup failed: {reason}")

    async def check_complete(self, ctx: Context) -> bool:
        steps.align_next_poll(ctx)
        if ctx.action is Action.SNAPSHOT:
            return await self._is_backed_up(ctx)
        return await super().check_complete(ctx)

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if is_failed(live):
            raise ResourceError(f"the volume {ctx.id} is in state {live['status']}")
        return is_stable(live)

    async def finish(self, ctx: Context, live: Json) -> Json:
        # A backup brings the name, the description and the metadata of its own volume.
        if ctx.action is Action.CREATE and "backup_id" in self.fields():
            return await self.label(ctx, live)
        return live

    async def label(self, ctx: Context, live: Json) -> Json:
        """Set the name, the description and the metadata, where they differ."""
        body = self.body(ctx)
        held = live | {"metadata": users_metadata(live)}
        changes = {
            key: body.get(key)
            for key in ("name", "description", "metadata")
            if (body.get(key) or None) != (held[key] or None)
        }
        return self.unmark(await VOLUMES.update(ctx, ctx.id, changes)) if changes else live
