"""AWS::AutoScaling::LaunchConfiguration."""

from typing import Self

from stoker.plugin import Context, Json, Resource, Struct, dump, prop

_NO_EQUIVALENT = "OpenStack has nothing like it"


class Pair(Struct):
    key: str = prop("Its name.", name="Key")
    value: str = prop("Its value.", name="Value")


class Ebs(Struct):
    snapshot: str = prop("The snapshot to make the volume from.", name="SnapshotId")
    size: str | None = prop("The volume's size, in GiB.", name="VolumeSize", default=None)
    delete: bool = prop(
        "Whether the volume is deleted with the instance.", name="DeleteOnTermination", default=True
    )
    iops: Json = prop("Operations a second.", name="Iops", default=None, unsupported=_NO_EQUIVALENT)
    kind: Json = prop(
        "The volume's type.", name="VolumeType", default=None, unsupported="the snapshot decides it"
    )


class BlockDevice(Struct):
    device: str = prop("Where the volume is attached, such as vdb.", name="DeviceName")
    ebs: Ebs = prop("The volume.", name="Ebs")
    no_device: Json = prop(
        "Hides a device of the image.", name="NoDevice", default=None, unsupported=_NO_EQUIVALENT
    )
    virtual_name: Json = prop(
        "An ephemeral disk.", name="VirtualName", default=None, unsupported=_NO_EQUIVALENT
    )


class LaunchConfiguration(Resource, effect_free=True):
    """What the instances of a group are made from. They get its metadata too."""

    image: str = prop("The image's name or ID.", name="ImageId")
    flavor: str = prop("The flavor's name or ID.", name="InstanceType")
    key_name: str | None = prop("A key pair's name.", name="KeyName", default=None)
    user_data: str | None = prop("Data for the first boot.", name="UserData", default=None)
    security_groups: list[str] | None = prop(
        "Security groups, by name.", name="SecurityGroups", default=None
    )
    block_devices: list[BlockDevice] | None = prop(
        "Volumes to attach.", name="BlockDeviceMappings", default=None
    )
    hints: list[Pair] | None = prop(
        "Hints for Nova's scheduler.", name="NovaSchedulerHints", default=None
    )
    instance: str | None = prop(
        "A server to copy.",
        name="InstanceId",
        default=None,
        unsupported="give ImageId and InstanceType instead",
    )
    kernel: Json = prop("A kernel.", name="KernelId", default=None, unsupported=_NO_EQUIVALENT)
    ram_disk: Json = prop("A RAM disk.", name="RamDiskId", default=None, unsupported=_NO_EQUIVALENT)

    async def handle_create(self, ctx: Context) -> None:
        await ctx.save(metadata=dict(ctx.metadata))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await ctx.save(metadata=dict(ctx.metadata))

    def instance_properties(self) -> dict[str, Json]:
        """The properties of an AWS::EC2::Instance that is made from this."""
        return {key: _given(value) for key, value in dump(self).items() if value is not None}


def _given(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items() if item is not None}
    return [_given(item) for item in value] if isinstance(value, list) else value
