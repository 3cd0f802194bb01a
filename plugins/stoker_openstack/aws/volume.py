"""AWS::EC2::Volume, and its attachment."""

from __future__ import annotations

from typing import Annotated, Self

from stoker.plugin import AllowedPattern, Context, Copy, Invalid, Json, Range, prop
from stoker_openstack.apis.cinder import BackupId, VolumeId
from stoker_openstack.apis.nova import ServerId
from stoker_openstack.aws.pairs import Pair, as_map
from stoker_openstack.cinder import attachment
from stoker_openstack.cinder.base import BaseVolume


class Volume(BaseVolume):
    """A block storage volume. `DeletionPolicy: Snapshot` leaves a backup of it."""

    zone: str = prop("The zone to make it in.", name="AvailabilityZone", immutable=True)
    size: Annotated[int, Range(min=1)] | None = prop(
        "Its size in GiB; by default its backup's.", name="Size", default=None, immutable=True
    )
    backup: BackupId | None = prop(
        "A backup to restore.", name="SnapshotId", default=None, immutable=True
    )
    tags: list[Pair] | None = prop("Its metadata.", name="Tags", default=None, immutable=True)

    def validate(self) -> None:
        if not (self.size or self.backup):
            raise Invalid('give "Size" or "SnapshotId"')

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        return changed - {"Tags"} if as_map(self.tags) == as_map(old.tags) else changed

    def fields(self) -> dict[str, Json]:
        fields = {"availability_zone": self.zone, "size": self.size, "backup_id": self.backup}
        return {key: each for key, each in fields.items() if each} | {"metadata": as_map(self.tags)}

    def snapshot_copy(self, id: str) -> Copy:
        return Copy("Stoker::Cinder::Backup", {"volume": id}, "SnapshotId")

    def body(self, ctx: Context) -> dict[str, Json]:
        return super().body(ctx) | {"description": ctx.physical_name}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {}  # nothing can be changed, so a difference could never be mended


class VolumeAttachment(attachment.VolumeAttachment):
    """Attaches a volume to an instance."""

    server: ServerId = prop("The instance.", name="InstanceId", update_allowed=True)
    volume: VolumeId = prop("The volume.", name="VolumeId", update_allowed=True)
    device: Annotated[str, AllowedPattern("/dev/vd[b-z]")] = prop(
        "The device to ask for. Most hypervisors choose their own.",
        name="Device",
        update_allowed=True,
    )

    server_property = "InstanceId"
    device_property = "Device"
