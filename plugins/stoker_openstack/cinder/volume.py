"""Volumes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Final, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Range,
    Refused,
    ResourceError,
    prop,
)
from stoker_openstack import steps
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.cinder import (
    BACKUPS,
    VOLUME_TYPES,
    VOLUMES,
    BackupId,
    Cinder,
    SnapshotId,
    VolumeId,
    VolumeTypeId,
)
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.cinder import attaching
from stoker_openstack.cinder.base import BaseVolume, users_metadata

_EXTEND_IN_USE: Final = "3.42"
_LABELS: Final = frozenset({"name", "description", "metadata"})


class Volume(BaseVolume):
    """A block storage volume. `deletion_policy: Snapshot` leaves a backup of it."""

    size: Annotated[int, Range(min=1)] | None = prop(
        "Its size in GiB; by default that of its source. It grows in place, and cannot shrink.",
        default=None,
        update_allowed=True,
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    metadata: dict[str, Json] = prop(
        "Keys and values to keep with it.", default={}, update_allowed=True, as_text=True
    )
    volume_type: VolumeTypeId | None = prop(
        "Its type. A change never moves its data.", default=None, update_allowed=True
    )
    availability_zone: Zone | None = prop("The zone to make it in.", default=None)
    image: ImageId | None = prop("An image to copy.", default=None, formerly="imageRef")
    snapshot_id: SnapshotId | None = prop("A snapshot to copy.", default=None)
    source_volid: VolumeId | None = prop("A volume to copy.", default=None)
    backup_id: BackupId | None = prop(
        "A backup to restore. A change overwrites the volume, detaching it meanwhile.",
        default=None,
        update_allowed=True,
    )
    scheduler_hints: dict[str, Json] | None = prop("Hints for Cinder's scheduler.", default=None)
    read_only: bool | None = prop(
        "Whether servers may only read it. A change detaches it meanwhile.",
        default=None,
        update_allowed=True,
    )
    multiattach: bool = prop("Must be false; the volume type decides.", default=False, hidden=True)

    attributes = {
        "availability_zone": Attribute("Its zone."),
        "size": Attribute("Its size in GiB, as text."),
        "snapshot_id": Attribute("The snapshot that it was made from."),
        "source_volid": Attribute("The volume that it was made from."),
        "display_name": Attribute("Its name."),
        "display_description": Attribute("What it is for."),
        "volume_type": Attribute("Its type's name."),
        "metadata": Attribute("Its metadata, as JSON text."),
        "metadata_values": Attribute("Its metadata, as a map."),
        "status": Attribute("Its state, such as available or in-use.", live=True),
        "created_at": Attribute("When it was made."),
        "bootable": Attribute("Whether a server can boot from it, as text."),
        "encrypted": Attribute("Whether it is encrypted, as text."),
        "multiattach": Attribute("Whether several servers can attach it, as text."),
        "attachments": Attribute(
            "Its attachments, as text.", live=True, deprecated="use attachments_list"
        ),
        "attachments_list": Attribute("Its attachments, with server_id and device.", live=True),
    }

    defers_live = True
    api_names = {
        "image": "imageRef",
        "scheduler_hints": None,
        "read_only": None,
        "multiattach": None,
    }

    def validate(self) -> None:
        if self.multiattach:
            raise Invalid(
                "Cinder no longer takes this", "multiattach", hint="use a multiattach volume_type"
            )
        sources = [each for each in ("image", "snapshot_id", "source_volid") if getattr(self, each)]
        if len(sources) > 1:
            raise Invalid(f'cannot be given with "{sources[0]}"', sources[1])
        if not (self.size or self.snapshot_id or self.source_volid or self.backup_id):
            raise Invalid('give "size", or a snapshot, a volume or a backup to take it from')

    def needs_replacement(self, old: Self) -> str | None:
        """Never: a new volume would be empty."""
        if self.size and old.size and self.size < old.size:
            raise Invalid(
                f"a volume cannot shrink, and this one has {old.size} GiB",
                "size",
                hint="to give up its data for a smaller one, rename the resource",
            )
        return None

    def predict(self) -> Mapping[str, Json]:
        known = {"display_name": self.name, "size": self.size and str(self.size)}
        return {name: value for name, value in known.items() if value}

    def fields(self) -> dict[str, Json]:
        fields = {name: value for name, value in super().fields().items() if value != ""}
        if self.backup_id:  # which takes the place of any other source
            for source in ("imageRef", "snapshot_id", "source_volid"):
                fields.pop(source, None)
        return fields | {"metadata": steps.as_metadata(self.metadata)}

    def hints(self) -> Mapping[str, Json]:
        return self.scheduler_hints or {}

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await steps.begin(ctx)

    def is_ready(self, ctx: Context, live: Json) -> bool:
        # A shelved server's volume is reserved for as long as it is shelved.
        relabels = ctx.action is Action.UPDATE and ctx.changed <= _LABELS
        return super().is_ready(ctx, live) or (relabels and live["status"] == "reserved")

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE:
            return await self._set_access(ctx, await super().finish(ctx, live))
        if await self._take_step(ctx, live):
            return None
        if ctx.changed & {*_LABELS, "backup_id"}:
            live = await self.label(ctx, live)
        if not (servers := ctx.data.get("detached_from")):
            return live
        for server, device in servers.items():
            if not await attaching.attach(ctx, server, ctx.id, device):
                return None
        await ctx.save(detached_from=None)
        return None

    async def _take_step(self, ctx: Context, live: Json) -> bool:
        """Ask for the next change that takes time. False if none is left."""
        cinder = ctx.client(Cinder)
        if "size" in ctx.changed and self.size and self.size < live["size"]:
            raise Refused(f"it has grown to {live['size']} GiB, and cannot shrink; raise its size")
        grows = "size" in ctx.changed and self.size and self.size > live["size"]
        grows_in_use = grows and await cinder.supports(_EXTEND_IN_USE)
        restores = "backup_id" in ctx.changed and not steps.was_requested(ctx, "restore")
        locks = "read_only" in ctx.changed and _is_read_only(live) != bool(self.read_only)
        needs_detach = (restores and self.backup_id) or locks or (grows and not grows_in_use)
        if needs_detach and not await self._detach(ctx, live):
            return True

        if grows:
            version = _EXTEND_IN_USE if grows_in_use else None
            await self._request_action(ctx, "os-extend", {"new_size": self.size}, version)
        elif restores and self.backup_id:
            restore = {"restore": {"volume_id": ctx.id}}
            await cinder.post(BACKUPS.url(self.backup_id, "restore"), restore)
            await steps.record_requested(ctx, "restore")
        elif "volume_type" in ctx.changed and not await self._has_its_type(ctx, live):
            retype = {"new_type": self.volume_type, "migration_policy": "never"}
            await self._request_action(ctx, "os-retype", retype)
        elif locks:
            await self._set_access(ctx, live)
        else:
            return False
        return True

    async def _request_action(
        self, ctx: Context, action: str, body: Json, version: str | None = None
    ) -> None:
        if steps.was_requested(ctx, action):
            raise ResourceError(
                f"Cinder could not {action.removeprefix('os-')} the volume {ctx.id}"
            )
        await ctx.client(Cinder).post(
            VOLUMES.url(ctx.id, "action"), {action: body}, version=version
        )
        await steps.record_requested(ctx, action)

    async def _detach(self, ctx: Context, live: Json) -> bool:
        """Take it from its servers, to which `finish` gives it back."""
        noted = ctx.data.get("detached_from", {})
        servers = {each["server_id"]: each["device"] for each in live["attachments"]} | noted
        if servers != noted:
            await ctx.save(detached_from=servers)
        for server in servers:
            if not await attaching.detach(ctx, server, ctx.id):
                return False
        return True

    async def _set_access(self, ctx: Context, live: Json) -> Json:
        if _is_read_only(live) == (wanted := bool(self.read_only)):
            return live
        flag = {"os-update_readonly_flag": {"readonly": wanted}}
        await ctx.client(Cinder).post(VOLUMES.url(ctx.id, "action"), flag)
        return live | {"metadata": live["metadata"] | {"readonly": str(wanted)}}

    async def _has_its_type(self, ctx: Context, live: Json) -> bool:
        if not self.volume_type or live["volume_type"] == self.volume_type:
            return True
        return bool(
            (await VOLUME_TYPES.known(ctx, self.volume_type))["name"] == live["volume_type"]
        )

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read_healthy(ctx)
        seen = {each: live[each] for each in ("name", "description") if getattr(self, each)}
        if self.size and live["size"] > self.size:  # as drift, it would be mended by a replacement
            ctx.warn(f"it has grown to {live['size']} GiB; raise its size in the template")
        elif self.size:
            seen["size"] = live["size"]
        seen["metadata"] = steps.metadata_seen(self.metadata, users_metadata(live))
        if self.read_only is not None:
            seen["read_only"] = _is_read_only(live)
        if not await self._has_its_type(ctx, live):
            seen["volume_type"] = live["volume_type"]
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        # Heat gives most of them as Python prints them, and templates compare them so.
        return {name: str(live.get(name)) for name in self.attributes} | {
            "display_name": live["name"],
            "display_description": live["description"],
            "metadata": json.dumps(live["metadata"]),
            "metadata_values": live["metadata"],
            "attachments_list": live["attachments"],
        }


def _is_read_only(live: Json) -> bool:
    return bool(live["metadata"].get("readonly") == "True")
