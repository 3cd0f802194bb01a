"""Cinder's API, and the property types that name its objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Rejected, Service
from stoker_openstack.collection import Collection


class Cinder(Service):
    """The block storage service."""

    types = ("block-storage", "volumev3", "volume")
    major = 3
    microversion_name = "volume"


class _VolumeTypes(Collection):
    async def list(self, session: Session, **filters: Json) -> Sequence[Json]:
        return await super().list(session, **dict(self.page_query))  # and no other filter


VOLUMES: Final = Collection(Cinder, "volume", "/volumes", "volume", detail="/detail")
SNAPSHOTS: Final = Collection(Cinder, "volume snapshot", "/snapshots", "snapshot")
BACKUPS: Final = Collection(Cinder, "volume backup", "/backups", "backup", detail="/detail")
VOLUME_TYPES: Final = _VolumeTypes(
    Cinder, "volume type", "/types", "volume_type", "volume_types"
).listing(is_public="None")  # so an admin sees private ones too
QOS_SPECS: Final = Collection(
    Cinder, "QoS specification", "/qos-specs", "qos_specs", name_filter=False
)
QUOTAS: Final = Collection(Cinder, "quota", "/os-quota-sets", "quota_set")

VolumeId = Annotated[str, Resolve(VOLUMES.find)]
SnapshotId = Annotated[str, Resolve(SNAPSHOTS.find)]
BackupId = Annotated[str, Resolve(BACKUPS.find)]
VolumeTypeId = Annotated[str, Resolve(VOLUME_TYPES.find)]


async def default_type(session: Session) -> str | None:
    """Return the ID of the type that a volume gets if it names none, or None if that is hidden."""
    try:
        return str((await VOLUME_TYPES.known(session, "default"))["id"])
    except Rejected:
        return None


def settings_of(volume_type: str) -> str:
    """What encrypts or limits a volume type provides this key, and the type's volumes need it."""
    return f"cinder:settings:{volume_type}"


def encryption_of(volume_type: str) -> str:
    """The encryption of a volume type holds this key."""
    return f"cinder:encryption:{volume_type}"


def is_failed(volume: Json) -> bool:
    """Whether its state is `error`, or one such as `error_extending`."""
    return str(volume["status"]).startswith("error")


def is_stable(volume: Json) -> bool:
    """Return whether the volume has not failed, and no operation on it is in progress."""
    return volume["status"] in ("available", "in-use")
