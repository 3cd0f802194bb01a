"""The life cycle that the two volume types share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from stoker.plugin import (
    Action,
    Busy,
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    ResourceError,
    Session,
    Verdict,
    is_known,
)
from stoker_openstack import entries, quotas, replies, steps
from stoker_openstack.apis.cinder import BACKUPS, SNAPSHOTS, VOLUMES, Cinder, is_failed, is_stable
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.cinder.attaching import attachment_key
from stoker_openstack.client import Rejected
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InMetadata
from stoker_openstack.verdicts import only_unmanaged
from stoker_openstack.zones import require_zone

LABELS: Final = frozenset({"name", "description", "metadata"})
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


class BaseVolume(Listed):
    """The base class of volumes. A subclass's `fields` must always include `metadata`."""

    collection = VOLUMES
    mark = InMetadata()

    def body(self, ctx: Context) -> dict[str, Json]:
        body = self.fields()
        return body | {"name": body.get("name") or ctx.physical_name}

    def hints(self) -> Mapping[str, Json]:
        """For Cinder's scheduler."""
        return {}

    def _known_fields(self) -> dict[str, Json]:
        return {name: value for name, value in self.fields().items() if is_known(value)}

    async def least_size(self, session: Session, fields: Mapping[str, Json]) -> int:
        """Return the GiB that the source in these fields needs, or 0 if there is none."""
        for key, sources in (
            ("backup_id", BACKUPS),
            ("snapshot_id", SNAPSHOTS),
            ("source_volid", VOLUMES),
        ):
            if key in fields:
                return int((await sources.known(session, fields[key]))["size"])
        image = await IMAGES.known(session, fields["imageRef"]) if "imageRef" in fields else {}
        size = image.get("virtual_size") or image.get("size") or 0
        return int(max(image.get("min_disk") or 0, math.ceil(size / 1024**3)))

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        with suppress(NotYetKnown):
            fields = self._known_fields()
            await require_zone(ctx, Cinder, fields.get("availability_zone"))
            if "size" in fields and fields["size"] < (least := await self.least_size(ctx, fields)):
                raise Refused(f"its size is {fields['size']} GiB, and its source needs {least}")
        return None

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        fields = self._known_fields()
        return {"volumes": 1, "gigabytes": fields.get("size") or await self.least_size(ctx, fields)}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live = await VOLUMES.show(ctx, current.id)
        snapshots = await SNAPSHOTS.list(ctx, volume_id=current.id)
        names = [f"the snapshot {each['id']}" for each in snapshots]
        if not proposal.managed(attachment_key(current.id)):
            # One of the stack's own servers may be about to go, or be gone a moment ago.
            servers = only_unmanaged(proposal, (each["server_id"] for each in live["attachments"]))
            names += [f"the attachment to the server {id}" for id in servers]
        return Verdict(dependants=names)

    async def handle_create(self, ctx: Context) -> str:
        volume = await self.mark.put(ctx, VOLUMES, self.body(ctx))
        hints = {"OS-SCH-HNT:scheduler_hints": self.hints()} if self.hints() else {}
        version = _FROM_BACKUP if "backup_id" in volume else None
        async with quotas.waiting_for_room(ctx, VOLUMES):
            body = {"volume": volume} | hints
            reply = await ctx.client(Cinder).post("/volumes", body, version=version)
        replies.remember(ctx, self.mark.strip(reply["volume"]))
        return str(reply["volume"]["id"])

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

    async def label(self, ctx: Context, live: Json, keys: frozenset[str] = LABELS) -> Json:
        """Set some of the name, the description and the metadata, where they differ."""
        body = self.body(ctx)
        held = live | {"metadata": users_metadata(live)}
        others = entries.added_by_others(ctx, "metadata", held["metadata"])
        body["metadata"] |= {key: held["metadata"][key] for key in others}
        changes = {
            key: body.get(key) for key in keys if (body.get(key) or None) != (held[key] or None)
        }
        return self.mark.strip(await VOLUMES.update(ctx, ctx.id, changes)) if changes else live
