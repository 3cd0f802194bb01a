"""A server's block devices, and the volumes that Nova makes for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final, Literal, NamedTuple

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    NotFound,
    Range,
    ResourceError,
    Session,
    Struct,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.apis.cinder import (
    VOLUME_TYPES,
    VOLUMES,
    SnapshotId,
    VolumeId,
    VolumeTypeId,
    default_type,
)
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.cinder import attaching
from stoker_openstack.cinder.base import HasSnapshots, delete_volume

ATTACHED: Final = "os-extended-volumes:volumes_attached"
_CHOSEN: Final = ("volume_type", "volume_size", "device_name")


class Disk(NamedTuple):
    """The facts about a block device that a server's life cycle needs."""

    volume: str = ""
    """A volume that belongs to something else."""
    creates_volume: bool = False
    """Nova makes a volume for it."""
    boots: bool = False
    is_deleted_with_server: bool = False
    """Nova deletes its volume with the server."""
    device: str | None = None
    is_detachable: bool = False
    """It is a given volume that can be detached, and attached again as a create would."""

    @property
    def path(self) -> str | None:
        """Its device as an attachment takes it. A create takes a bare `vdb` too."""
        return self.device and f"/dev/{self.device.removeprefix('/dev/')}"


def is_root(device: str) -> bool:
    """Whether a device's name is that of the first disk."""
    return device.removeprefix("/dev/") == "vda"


class _Device(Struct):
    volume_id: VolumeId | None = prop("A volume to attach.", default=None)
    snapshot_id: SnapshotId | None = prop("A snapshot to make a volume from.", default=None)
    volume_size: int | None = prop("The size of a new volume, in GiB.", default=None)
    delete_on_termination: bool | None = prop(
        "Whether the volume is deleted with the server. By default it stays.", default=None
    )

    def given(self, *names: str) -> dict[str, Json]:
        values = {name: getattr(self, name) for name in names}
        return {name: each for name, each in values.items() if each not in (None, "")}


class BlockDevice(_Device):
    """A volume, by the name of its device."""

    device_name: str = prop("Its device, such as vdb. The server boots from vda.")

    def validate(self) -> None:
        if bool(self.volume_id) == bool(self.snapshot_id):
            raise Invalid('give one of "volume_id" and "snapshot_id"')

    def disk(self) -> Disk:
        boots, is_deleted_with_server = is_root(self.device_name), bool(self.delete_on_termination)
        return Disk(
            self.volume_id or "",
            bool(self.snapshot_id),
            boots,
            is_deleted_with_server,
            self.device_name,
            is_detachable=bool(self.volume_id) and not boots,
        )

    def meaning(self) -> dict[str, Json]:
        index = 0 if is_root(self.device_name) else -1
        fields = {key: each for key, each in vars(self).items() if each is not None}
        return BlockDeviceV2(boot_index=index, **fields).meaning()

    def mapping(self) -> dict[str, Json]:
        """As Nova takes it."""
        return self.given(
            "device_name", "volume_id", "snapshot_id", "volume_size", "delete_on_termination"
        )


class BlockDeviceV2(_Device):
    """A volume, swap space or an ephemeral disk."""

    device_name: str | None = prop("Its device, such as vdb.", default=None)
    image: ImageId | None = prop(
        "An image to make a volume from.", default=None, formerly="image_id"
    )
    swap_size: int | None = prop("The size of swap space, in MiB.", default=None)
    ephemeral_size: Annotated[int, Range(min=1)] | None = prop(
        "The size of an ephemeral disk, in GiB.", default=None
    )
    ephemeral_format: Literal["ext2", "ext3", "ext4", "xfs", "ntfs"] | None = prop(
        "The file system of an ephemeral disk.", default=None
    )
    device_type: Literal["cdrom", "disk"] | None = prop("What the guest sees.", default=None)
    disk_bus: Literal["ide", "lame_bus", "sata", "scsi", "usb", "virtio"] | None = prop(
        "Its bus; by default the hypervisor chooses.", default=None
    )
    boot_index: int | None = prop(
        "Its place in the order of booting, or -1 for none. For a volume, 0 by default.",
        default=None,
    )
    volume_type: VolumeTypeId | None = prop("The type of a new volume.", default=None)

    def validate(self) -> None:
        ephemeral = self.ephemeral_size or self.ephemeral_format
        sources = (self.volume_id, self.snapshot_id, self.image, self.swap_size, ephemeral)
        if sum(map(bool, sources)) != 1:
            raise Invalid(
                'give one of "volume_id", "snapshot_id", "image", "swap_size" and "ephemeral_size"'
            )

    def disk(self) -> Disk:
        volume, creates_volume = self.volume_id or "", bool(self.snapshot_id or self.image)
        boots = bool(volume or creates_volume) and not self.boot_index
        is_plain = not (boots or self.disk_bus or self.device_type == "cdrom")
        return Disk(
            volume,
            creates_volume,
            boots,
            bool(self.delete_on_termination),
            self.device_name,
            is_detachable=bool(volume) and is_plain and self.boot_index == -1,
        )

    def meaning(self) -> dict[str, Json]:
        """Its mapping, in a form that is the same for every way of writing it."""
        mapping = {"device_type": "disk"} | self.mapping()
        device = mapping.pop("device_name", "").removeprefix("/dev/")
        if device and not (mapping["boot_index"] == 0 and is_root(device)):
            mapping["device_name"] = device
        if self.volume_id:  # a volume that exists has its own
            mapping.pop("volume_size", None)
            mapping.pop("volume_type", None)
        return mapping

    def mapping(self) -> dict[str, Json]:
        """As Nova takes it."""
        sources = {"volume": self.volume_id, "snapshot": self.snapshot_id, "image": self.image}
        mapping: dict[str, Json]
        if source := next((kind for kind, id in sources.items() if id), None):
            mapping = {"source_type": source, "uuid": sources[source], "destination_type": "volume"}
            mapping |= {"boot_index": 0, "delete_on_termination": False}
        else:
            mapping = {"source_type": "blank", "destination_type": "local"}
            mapping |= {"boot_index": -1, "delete_on_termination": True}
            if size := self.swap_size or self.ephemeral_size:
                mapping["volume_size"] = size
            if format := "swap" if self.swap_size else self.ephemeral_format:
                mapping["guest_format"] = format
        return mapping | self.given(
            *("device_name", "device_type", "disk_bus", "boot_index"),
            *("volume_size", "volume_type", "delete_on_termination"),
        )


async def describe_the_same(
    session: Session, live: Json, before: Sequence[Json], after: Sequence[Json]
) -> bool:
    """Return whether two lists of meanings differ only in writing out what the volumes have."""

    def rest(meanings: Sequence[Json]) -> list[Json]:
        return [{key: each[key] for key in each.keys() - {*_CHOSEN}} for each in meanings]

    if rest(before) != rest(after):
        return False
    volumes = [await VOLUMES.show(session, each["id"]) for each in live[ATTACHED]]
    for old, new in zip(before, after, strict=True):
        if old != new and not [each for each in volumes if await _fits(session, live, each, new)]:
            return False
    return True


async def _fits(session: Session, server: Json, volume: Json, meaning: Json) -> bool:
    sources = {
        "volume": volume["id"],
        "snapshot": volume["snapshot_id"],
        "image": volume.get("volume_image_metadata", {}).get("image_id"),
    }
    if meaning.get("uuid", "") != sources.get(meaning["source_type"]):
        return False
    kind = meaning.get("volume_type")
    if not kind and meaning["source_type"] == "image":
        kind = await default_type(session)
    own = [each for each in volume["attachments"] if each["server_id"] == server["id"]]
    devices = {None, *((each["device"] or "").removeprefix("/dev/") for each in own)}
    return (
        meaning.get("volume_size") in (None, volume["size"])
        and meaning.get("device_name") in devices
        and (
            not kind
            or volume["volume_type"] in (kind, (await VOLUME_TYPES.known(session, kind))["name"])
        )
    )


async def record_attached(ctx: Context, *layouts: Sequence[Disk]) -> None:
    """Before `reattach`, record the volumes that the template had attached or is to have."""
    detachable = (disk for layout in layouts for disk in layout if disk.is_detachable)
    await entries.record(
        ctx, "volumes", (f"{disk.volume} {disk.path or ''}" for disk in detachable)
    )


async def reattach(ctx: Context, live: Json, disks: Sequence[Disk]) -> bool:
    """Take the next step towards having just these given volumes attached. True when done."""
    wanted = {disk.volume: disk for disk in disks if disk.is_detachable}
    if not steps.was_requested(ctx, "attach volumes"):
        for volume, _, path in (each.partition(" ") for each in entries.recorded(ctx, "volumes")):
            if (disk := wanted.get(volume)) and not await _is_misplaced(ctx, disk, path):
                continue
            if not await attaching.detach(ctx, ctx.id, volume):
                return False
        await steps.record_requested(ctx, "attach volumes")
    flags = {each["id"]: each["delete_on_termination"] for each in live[ATTACHED]}
    for disk in wanted.values():  # one at a time, since the order of the calls is the guest's
        if not await attaching.attach(ctx, ctx.id, disk.volume, disk.path):
            return False
        if flags.get(disk.volume, False) != disk.is_deleted_with_server:
            await attaching.set_fate(ctx, ctx.id, disk.volume, disk.is_deleted_with_server)
    return True


async def _is_misplaced(ctx: Context, disk: Disk, former_path: str) -> bool:
    if disk.path in (None, former_path):
        return False
    found = await attaching.attachment(ctx, ctx.id, disk.volume)
    return bool(found and found["device"] != disk.path)


async def record_volumes_to_delete(ctx: Context, live: Json, disks: Sequence[Disk]) -> None:
    """Before a server's delete, record the volumes that Nova made and that must be deleted too.

    A volume that the template keeps is included if the server never ran, because it holds no data.
    Only Nova knows that, since a build continues after its create times out or is cancelled.
    """
    has_run = live["status"] not in ("BUILD", "ERROR") or live.get("OS-SRV-USG:launched_at")
    never_ran = "unborn" in ctx.data and not has_run
    given, volume_ids = {disk.volume for disk in disks}, set(ctx.data.get("scrap", ()))
    for each in live[ATTACHED]:
        if each["id"] in given:
            continue
        if never_ran or each["delete_on_termination"]:
            volume_ids.add(each["id"])
        else:
            ctx.warn(f"the volume {each['id']} stays, since delete_on_termination is not true")
    await ctx.save(scrap=sorted(volume_ids) or None)


async def delete_recorded_volumes(ctx: Context) -> bool:
    """Take the next step, and say whether all that `record_volumes_to_delete` recorded is gone."""
    while volume_ids := ctx.data.get("scrap"):
        try:
            status = (await VOLUMES.watch(ctx, id := volume_ids[0]))["status"]
            if status == "deleting":
                return False
            if steps.was_requested(ctx, step := f"delete {id}"):
                raise ResourceError(f"its volume {id} is in state {status}")
            await delete_volume(ctx, id)
            await steps.record_requested(ctx, step)
            return False
        except NotFound:
            pass
        except HasSnapshots:  # such as the one behind an image of the server
            ctx.warn(f"the volume {volume_ids[0]} stays, since it has snapshots")
        await ctx.save(scrap=volume_ids[1:] or None)
    return True
