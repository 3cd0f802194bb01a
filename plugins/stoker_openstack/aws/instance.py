"""AWS::EC2::Instance."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Final, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Copy,
    Invalid,
    Json,
    Normalize,
    NotYetKnown,
    Proposal,
    Session,
    Struct,
    Verdict,
    coerce,
    dump,
    prop,
)
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.cinder import SnapshotId, VolumeId
from stoker_openstack.apis.glance import ImageId
from stoker_openstack.apis.neutron import SecurityGroupId, SubnetId
from stoker_openstack.apis.nova import FlavorId, KeyPairName
from stoker_openstack.aws.pairs import Pair, as_map, pairs_seen
from stoker_openstack.cinder import attaching
from stoker_openstack.nova.base import BaseServer
from stoker_openstack.nova.disks import ATTACHED, Disk, is_root
from stoker_openstack.nova.interfaces import first_address
from stoker_openstack.nova.nics import Nic
from stoker_openstack.nova.user_data import encode

_NO_EQUIVALENT: Final = "OpenStack has nothing like it"
_ADDRESSES: Final = ("PrivateIp", "PublicIp", "PrivateDnsName", "PublicDnsName")


def _absent(name: str, description: str, reason: str = _NO_EQUIVALENT) -> Json:
    return prop(description, name=name, default=None, unsupported=reason)


def _in_order(entries: list[Json]) -> list[Json]:
    """Ports' IDs, from IDs and from maps that give a DeviceIndex."""
    if not all(isinstance(each, str) or _is_interface(each) for each in entries):
        raise Invalid("each must be a port's ID, or a map of NetworkInterfaceId and DeviceIndex")
    indexed = [
        (at, each)
        if isinstance(each, str)
        else (coerce("integer", each["DeviceIndex"]), each["NetworkInterfaceId"])
        for at, each in enumerate(entries)
    ]
    return [port for _, port in sorted(indexed, key=lambda each: each[0])]


def _is_interface(entry: Json) -> bool:
    return isinstance(entry, dict) and entry.keys() == {"NetworkInterfaceId", "DeviceIndex"}


class Ebs(Struct):
    """A volume that is made for the instance."""

    snapshot: SnapshotId = prop("The snapshot to make it from.", name="SnapshotId")
    size: str | None = prop("Its size, in GiB.", name="VolumeSize", default=None)
    is_deleted_with_server: bool = prop(
        "Whether it is deleted with the instance.", name="DeleteOnTermination", default=True
    )
    iops: Json = _absent("Iops", "Operations a second.")
    kind: Json = _absent("VolumeType", "Its type.", "the snapshot decides it")


class BlockDevice(Struct):
    """A device, and the volume behind it."""

    device: str = prop("Its name, such as vdb.", name="DeviceName")
    ebs: Ebs = prop("The volume.", name="Ebs")
    no_device: Json = _absent("NoDevice", "Hides a device of the image.")
    virtual_name: Json = _absent("VirtualName", "An ephemeral disk.")

    def mapping(self) -> dict[str, Json]:
        """As Nova takes it."""
        mapping = {
            "device_name": self.device,
            "snapshot_id": self.ebs.snapshot,
            "delete_on_termination": self.ebs.is_deleted_with_server,
        }
        return mapping | ({"volume_size": self.ebs.size} if self.ebs.size else {})


class Mount(Struct):
    """A volume that exists."""

    device: str = prop("The device to ask for, such as /dev/vdb.", name="Device")
    volume: VolumeId = prop("The volume.", name="VolumeId")


class Instance(BaseServer):
    """A virtual machine, whose user data is bundled for cfn-init and the user `ec2-user`."""

    flavor: FlavorId = prop(
        "Its flavor. A change resizes it.", name="InstanceType", update_allowed=True
    )
    image: ImageId = prop("The image to boot from.", name="ImageId")
    key_name: KeyPairName | None = prop("A key pair to log in with.", name="KeyName", default=None)
    availability_zone: Zone | None = prop(
        "The zone to make it in.", name="AvailabilityZone", default=None
    )
    subnet: SubnetId | None = prop(
        "The subnet to make its port on.", name="SubnetId", default=None, update_allowed=True
    )
    ports: Annotated[list[Json], Normalize(_in_order)] | None = prop(
        "Or else its ports: IDs, or maps of NetworkInterfaceId and DeviceIndex.",
        name="NetworkInterfaces",
        default=None,
        update_allowed=True,
    )
    group_names: list[SecurityGroupId] | None = prop(
        "Its security groups.", name="SecurityGroups", default=None, update_allowed=True
    )
    group_ids: list[SecurityGroupId] | None = prop(
        "More of them.", name="SecurityGroupIds", default=None, update_allowed=True
    )
    tags: list[Pair] | None = prop(
        "Its metadata in Nova.", name="Tags", default=None, update_allowed=True
    )
    scheduler_hints: list[Pair] | None = prop(
        "Hints for Nova's scheduler. A key that is repeated gives a list.",
        name="NovaSchedulerHints",
        default=None,
    )
    user_data: str | None = prop("A script for its first boot.", name="UserData", default=None)
    mounts: list[Mount] = prop(
        "Volumes to attach once it runs.", name="Volumes", default=[], update_allowed=True
    )
    devices: list[BlockDevice] | None = prop(
        "Volumes to make for it.", name="BlockDeviceMappings", default=None
    )
    protected: Json = _absent(
        "DisableApiTermination", "Keeps it from being deleted.", "use DeletionPolicy: Retain"
    )
    address: Json = _absent(
        "PrivateIpAddress", "Its address.", "give NetworkInterfaces a port with that address"
    )
    checks_source: Json = _absent(
        "SourceDestCheck", "Filters its traffic.", "give NetworkInterfaces a port that is so set"
    )
    placement: Json = _absent(
        "PlacementGroupName", "Its placement group.", "give NovaSchedulerHints a server group"
    )
    kernel: Json = _absent("KernelId", "Its kernel.")
    ram_disk: Json = _absent("RamDiskId", "Its RAM disk.")
    monitoring: Json = _absent("Monitoring", "Detailed metrics.")
    tenancy: Json = _absent("Tenancy", "A host of its own.")

    attributes = {
        "AvailabilityZone": Attribute("Its zone."),
        **{name: Attribute("Its first address, or 0.0.0.0.") for name in _ADDRESSES},
    }

    api_names = {"AvailabilityZone": "OS-EXT-AZ:availability_zone", "KeyName": "key_name"}
    chosen = frozenset({"AvailabilityZone"})
    written_as = {
        "flavor": ("InstanceType",),
        "nics": ("NetworkInterfaces", "SubnetId"),
        "groups": ("SecurityGroups", "SecurityGroupIds"),
        "disks": ("Volumes",),
        "metadata": ("Tags",),
    }

    def validate(self) -> None:
        if self.ports and self.groups():
            raise Invalid(
                "cannot be given with security groups",
                "NetworkInterfaces",
                hint="set them on the ports",
            )

    def snapshot_copy(self, id: str) -> Copy | None:
        return self.image_copy(id, "ImageId")

    def nics(self) -> Sequence[Nic]:
        if self.ports:  # a null stands for a port that it has given up for a while
            return [Nic(port=each) for each in self.ports if each is not None]
        return [Nic(subnet=self.subnet or "")]

    def with_nics(self, nics: Sequence[Nic | None]) -> dict[str, Json]:
        if not self.ports and nics[0]:
            return {"SubnetId": nics[0].subnet}
        return {"NetworkInterfaces": [nic and nic.port for nic in nics]}

    def without_volumes(self, volumes: Collection[str]) -> dict[str, Json]:
        return {"Volumes": [dump(each) for each in self.mounts if each.volume not in volumes]}

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        same: set[str] = set()
        for names, meaning in (
            (self.written_as["groups"], lambda each: {*each.groups()}),
            (["Tags"], Instance.server_metadata),
            (["NovaSchedulerHints"], Instance.hints),
            (["BlockDeviceMappings"], Instance._mappings),
        ):
            with suppress(NotYetKnown):
                same.update(names if meaning(self) == meaning(old) else ())
        return changed - same

    def _mappings(self) -> dict[str, Ebs]:
        return {each.device.removeprefix("/dev/"): each.ebs for each in self.devices or ()}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        with suppress(NotYetKnown):
            encode(self.user_data or "", "HEAT_CFNTOOLS", {})  # which refuses too much of it
        return await super().review_create(ctx, proposal)

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return _zone(live) | await super().lasting_attributes(ctx, changed, live)

    def groups(self) -> Sequence[str]:
        return [*dict.fromkeys(filter(None, (self.group_names or []) + (self.group_ids or [])))]

    def disks(self) -> Sequence[Disk]:
        made = [
            Disk(
                creates_volume=True,
                boots=is_root(each.device),
                is_deleted_with_server=each.ebs.is_deleted_with_server,
            )
            for each in self.devices or ()
        ]
        mounts = (Disk(m.volume, device=m.device, is_detachable=True) for m in self.mounts)
        return [*made, *mounts]

    def server_metadata(self) -> dict[str, str]:
        return as_map(self.tags)

    def hints(self) -> Mapping[str, Json]:
        values: dict[str, list[str]] = {}
        for each in self.scheduler_hints or ():
            values.setdefault(each.key, []).append(each.value)
        return {key: each if len(each) > 1 else each[0] for key, each in values.items()}

    async def extra_create_fields(self, ctx: Context) -> dict[str, Json]:
        if self.ports and self.subnet:
            ctx.warn("SubnetId has no effect when NetworkInterfaces is given")
        script, api = self.user_data or "", await ctx.server_url()
        return {
            "user_data": encode(script, "HEAT_CFNTOOLS", ctx.metadata, "ec2-user", api),
            "block_device_mapping": [each.mapping() for each in self.devices or ()],
        }

    async def finish(self, ctx: Context, live: Json) -> Json:
        for each in self.mounts if ctx.action is Action.CREATE else ():
            if not await attaching.attach(ctx, ctx.id, each.volume, each.device):
                return None
        return await super().finish(ctx, live)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = {
            "InstanceType": live["flavor"]["id"],
            "Tags": pairs_seen(self.tags, live["metadata"]),
        }
        attached = {each["id"] for each in live[ATTACHED]}
        if lost := {each.volume for each in self.mounts} - attached:
            seen |= self.without_volumes(lost)
        nics, (present, drift) = self.nics(), await self.observe_ports(ctx)
        if len(present) < len(nics) and (self.ports or self.subnet):
            seen |= self.with_nics([nic if at in present else None for at, nic in enumerate(nics)])
        for at, fields in drift.items():
            if fields.keys() & {"security_groups", "port_security_enabled"}:
                groups = sorted(present[at].get("security_groups", ()))
                seen |= {"SecurityGroups": None, "SecurityGroupIds": groups}
        return seen

    def address_attributes(self, found: Mapping[str, Sequence[Json]]) -> dict[str, Json]:
        return dict.fromkeys(_ADDRESSES, first_address(found) or "0.0.0.0")

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return _zone(live) | await self.read_addresses(ctx, live)


def _zone(live: Json) -> dict[str, Json]:
    return {"AvailabilityZone": live.get("OS-EXT-AZ:availability_zone") or None}
