"""Volumes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Final, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Copy,
    Invalid,
    Json,
    Proposal,
    Range,
    Refused,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, quotas, server_states, steps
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
    default_type,
    encryption_of,
    is_failed,
    settings_of,
)
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.apis.nova import SERVERS
from stoker_openstack.cinder import attaching
from stoker_openstack.cinder.base import LABELS, BaseVolume, users_metadata
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import are_known

_EXTEND_IN_USE: Final = "3.42"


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
        "Its type. A change may migrate its data.", default=None, update_allowed=True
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
    chosen = frozenset({"availability_zone"})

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

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        if self.volume_type:
            yield settings_of(self.volume_type)

    def predict(self) -> Mapping[str, Json]:
        known = {"display_name": self.name, "size": self.size and str(self.size)}
        return {name: value for name, value in known.items() if value}

    def fields(self) -> dict[str, Json]:
        fields = {name: value for name, value in super().fields().items() if value != ""}
        if self.backup_id:  # which takes the place of any other source
            for source in ("imageRef", "snapshot_id", "source_volid"):
                fields.pop(source, None)
        return fields | {"metadata": steps.as_metadata(self.metadata)}

    def snapshot_copy(self, id: str) -> Copy:
        return Copy("Stoker::Cinder::Backup", {"volume": id}, "backup_id")

    def hints(self) -> Mapping[str, Json]:
        return self.scheduler_hints or {}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        old, backup = self.stored(proposal), proposal.restored.get("backup_id", self.backup_id)
        if name in ("image", "snapshot_id", "source_volid") and backup and old.backup_id:
            return True
        if name == "image" and self.image:
            return (
                bool(live.get("volume_image_metadata", {}).get("image_id") == self.image)
                and not old.image
            )
        if name == "size":
            return self.size in (None, live["size"])
        return await super().has_already(ctx, name, live, proposal)

    def _in_the_way(self, proposal: Proposal) -> list[str]:
        """An encryption that is to go must go first, since it cannot once a volume has its type."""
        if not (are_known(proposal, "volume_type") and self.volume_type):
            return []
        key = encryption_of(self.volume_type)
        return [each.token for each in proposal.managed(key) if each.leaving]

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        await super().review_create(ctx, proposal)
        return Verdict(conflicts=self._in_the_way(proposal))

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        changed, wanted = proposal.changed, proposal.values
        if is_failed(live):
            raise Refused(f"it is in state {live['status']}; repair it, or use --replace")
        if live["status"] == "reserved" and not changed <= LABELS:
            raise Refused("it is reserved, as for a shelved server; unshelve that, or detach it")
        grows = "size" in changed and wanted["size"] is not None
        if grows and are_known(proposal, "size"):
            await _check_size(ctx, live["size"], wanted["size"])
        restores = "backup_id" in changed and bool(wanted["backup_id"])
        if restores and are_known(proposal, "backup_id", "size"):
            least = await self.least_size(ctx, {"backup_id": self.backup_id})
            if least > max(self.size or 0, live["size"]):
                raise Refused(f"the backup needs {least} GiB; raise its size")
        locks = "read_only" in changed and wanted["read_only"] not in (
            (True,) if _is_read_only(live) else (False, None)
        )
        is_too_old = grows and not await ctx.client(Cinder).supports(_EXTEND_IN_USE)
        detaches = restores or locks or is_too_old
        return Verdict(
            erases="its content" if restores else "",
            conflicts=self._in_the_way(proposal) if "volume_type" in changed else (),
            dependants=await _attachers(ctx, proposal, live) if detaches else (),
            certain=are_known(proposal, *changed & {"backup_id", "read_only"}),
        )

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        names = {"availability_zone", "snapshot_id", "source_volid", "created_at"}
        if "backup_id" not in changed:
            names |= {"bootable", *({"size"} - changed)}
            names |= (
                set() if "volume_type" in changed else {"volume_type", "encrypted", "multiattach"}
            )
            names |= {f"display_{name}" for name in {"name", "description"} - changed}
        return {name: value for name, value in _attributes(live).items() if name in names}

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await steps.begin(ctx)
        if "metadata" in ctx.changed:
            await entries.record(ctx, "metadata", old.metadata, self.metadata)
        elif "backup_id" in ctx.changed:  # a restore brings the keys of the backup's volume
            await entries.record(ctx, "metadata", self.metadata)

    def is_ready(self, ctx: Context, live: Json) -> bool:
        # A shelved server's volume is reserved for as long as it is shelved.
        relabels = ctx.action is Action.UPDATE and ctx.changed <= LABELS
        return super().is_ready(ctx, live) or (relabels and live["status"] == "reserved")

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE:
            return await self._set_access(ctx, await super().finish(ctx, live))
        async with attaching.unless_overtaken(ctx, live):
            if await self._take_step(ctx, live):
                return None
        if keys := LABELS if steps.was_requested(ctx, "restore") else LABELS & ctx.changed:
            live = await self.label(ctx, live, keys)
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
        elif "volume_type" in ctx.changed and (kind := await self._other_type(ctx, live)):
            # A type on another back end, or with another encryption, takes a migration.
            retype = {"new_type": kind, "migration_policy": "on-demand"}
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
                f"Cinder could not {action.removeprefix('os-')} the volume {ctx.id}, and has left "
                "it as it was; the cloud's operator can find the cause in Cinder's log"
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

    async def _other_type(self, ctx: Context, live: Json) -> str | None:
        """Return the type that a new volume would get, if this one has another."""
        is_copy = self.snapshot_id or self.source_volid  # which takes its source's
        kind = self.volume_type or (None if is_copy else await default_type(ctx))
        if not kind or live["volume_type"] == kind:
            return None
        return (
            None if (await VOLUME_TYPES.known(ctx, kind))["name"] == live["volume_type"] else kind
        )

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = {each: live[each] for each in ("name", "description") if getattr(self, each)}
        if self.size and live["size"] > self.size:  # as drift, it would be mended by a replacement
            ctx.warn(f"it has grown to {live['size']} GiB; raise its size in the template")
        elif self.size:
            seen["size"] = live["size"]
        seen["metadata"] = steps.metadata_seen(self.metadata, users_metadata(live))
        if self.read_only is not None or (_is_read_only(live) and not is_import(ctx)):
            seen["read_only"] = _is_read_only(live)
        if self.volume_type and await self._other_type(ctx, live):
            seen["volume_type"] = live["volume_type"]
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return _attributes(live)


def _attributes(live: Json) -> dict[str, Json]:
    # Heat gives most of them as Python prints them, and templates compare them so.
    return {name: str(live.get(name)) for name in Volume.attributes} | {
        "display_name": live["name"],
        "display_description": live["description"],
        "metadata": json.dumps(live["metadata"]),
        "metadata_values": live["metadata"],
        "attachments_list": live["attachments"],
    }


async def _check_size(session: Session, has: int, wanted: int) -> None:
    if wanted < has:
        raise Refused(
            f"a volume cannot shrink, and this one has {has} GiB; raise its size, "
            "or use --replace to give up its data for a smaller one"
        )
    if short := await quotas.shortage(session, Cinder, {"gigabytes": wanted - has}):
        raise Refused(f"{short}; raise the quota, or free some of it in an earlier apply")


async def _attachers(session: Session, proposal: Proposal, live: Json) -> list[str]:
    """Name the resources that must detach a volume. The volume itself sees to anyone else's."""
    id, key = live["id"], attaching.attachment_key(live["id"])
    disks = (d for each in proposal.managed(key) for d in getattr(each.resource, "disks", tuple)())
    own = [disk for disk in disks if disk.volume == id]
    for server in (each["server_id"] for each in live["attachments"]):
        found = await SERVERS.show(session, server)
        server_states.require(proposal, found, "change the volumes of")
        if any(disk.boots for disk in own) or (not found["image"] and _is_first_disk(live, server)):
            raise Refused(
                f"this change needs it detached, and the server {server} boots from it; "
                "remove that server in an earlier apply"
            )
    return [key] if proposal.managed(key) and all(disk.is_detachable for disk in own) else []


def _is_first_disk(live: Json, server: str) -> bool:
    devices = (each["device"] for each in live["attachments"] if each["server_id"] == server)
    return any(device in ("/dev/vda", "/dev/sda") for device in devices)


def _is_read_only(live: Json) -> bool:
    return bool(live["metadata"].get("readonly") == "True")
