"""Groups of AWS::EC2::Instance, which are made from a launch configuration."""

import re
from typing import Annotated

from stoker.plugin import (
    UNKNOWN,
    After,
    Attribute,
    Before,
    Invalid,
    Json,
    Length,
    Member,
    NotFound,
    Range,
    Struct,
    dump,
    prop,
)
from stoker_core.launch import LaunchConfiguration, Pair
from stoker_core.rollout import RollingPolicy
from stoker_core.scaling import ScalableGroup, Size, UniformGroup

_DURATION = r"PT(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,9})S)?"


class AwsRollingPolicy(Struct):
    serving: Size = prop(
        "Members that must stay in service.", name="MinInstancesInService", default=0
    )
    batch_size: Annotated[int, Range(min=1)] = prop(
        "Members in one batch.", name="MaxBatchSize", default=1
    )
    pause: str = prop(
        "The time between batches, such as PT1M30S; an hour at most.",
        name="PauseTime",
        default="PT0S",
    )

    def validate(self) -> None:
        if self._seconds() > 3600:
            raise Invalid("must be an hour at most", "PauseTime")

    def as_rolling(self) -> RollingPolicy:
        return RollingPolicy(
            min_in_service=self.serving, max_batch_size=self.batch_size, pause_time=self._seconds()
        )

    def _seconds(self) -> int:
        if (match := re.fullmatch(_DURATION, self.pause)) is None:
            raise Invalid("must be an ISO 8601 duration, such as PT1M30S", "PauseTime")
        hours, minutes, seconds = map(int, match.groups("0"))
        return hours * 3600 + minutes * 60 + seconds


class InstanceGroupPolicy(Struct):
    rolling: AwsRollingPolicy | None = prop(
        "Update the members in batches, oldest first.", name="RollingUpdate", default=None
    )


class AwsGroupPolicy(Struct):
    rolling: AwsRollingPolicy | None = prop(
        "Update the members in batches, oldest first.",
        name="AutoScalingRollingUpdate",
        default=None,
    )


class BaseInstanceGroup(UniformGroup):
    """The base class of the groups whose members come from a launch configuration."""

    launch_configuration: str = prop(
        "What the instances are made from, by `Ref`.",
        name="LaunchConfigurationName",
        update_allowed=True,
    )
    zones: list[Json] = prop(
        "Required by the format. As in Heat, Nova's scheduler picks the zones.",
        name="AvailabilityZones",
    )
    tags: list[Pair] = prop("Tags for every instance.", name="Tags", default=[])
    load_balancers: list[Json] | None = prop(
        "Load balancers to keep up to date.",
        name="LoadBalancerNames",
        default=None,
        unsupported="use OS::Heat::AutoScalingGroup, with a pool member in each of its members",
    )

    attributes = {"InstanceList": Attribute("The instances' addresses, joined by commas.")}

    def member(self, before: Before) -> Member:
        peer = before.peer(self.launch_configuration)
        if peer is None or not isinstance(peer.resource, LaunchConfiguration):
            raise Invalid(
                "must be a launch configuration of this stack",
                "LaunchConfigurationName",
                hint="give it by Ref or get_resource, and not by its name",
            )
        properties = peer.resource.instance_properties()
        if self.tags:
            properties["Tags"] = [dump(tag) for tag in self.tags]
        return Member(
            "AWS::EC2::Instance",
            properties,
            peer.data.get("metadata", {}),
            origin=("LaunchConfigurationName",),
        )

    def rolling(self, before: Before) -> RollingPolicy | None:
        policy: AwsRollingPolicy | None = getattr(before.update_policy, "rolling", None)
        return None if policy is None else policy.as_rolling()

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        if name != "InstanceList":
            raise NotFound(f'it has no attribute "{name}"; did you mean "InstanceList"?')
        addresses = [each.attribute("PublicIp") or "0.0.0.0" for each in stack.members.values()]
        return UNKNOWN if UNKNOWN in addresses else ",".join(addresses) or None


class InstanceGroup(BaseInstanceGroup, update_policy=InstanceGroupPolicy):
    """A fixed number of like instances."""

    size: Size = prop("How many instances it has.", name="Size", update_allowed=True)

    def capacity(self, before: Before) -> int:
        return self.size


class AwsAutoScalingGroup(BaseInstanceGroup, ScalableGroup, update_policy=AwsGroupPolicy):
    """Like instances, whose number scaling policies change."""

    min_size: Size = prop("The fewest that it may have.", name="MinSize", update_allowed=True)
    max_size: Size = prop("The most that it may have.", name="MaxSize", update_allowed=True)
    desired_capacity: Size | None = prop(
        "The size after a create, and after any change to these properties.",
        name="DesiredCapacity",
        default=None,
        update_allowed=True,
    )
    cooldown: int | None = prop(
        "Seconds for which signals are ignored after one has acted, unless its policy says.",
        name="Cooldown",
        default=None,
        update_allowed=True,
    )
    subnets: Annotated[list[str], Length(max=1)] = prop(
        "The one subnet that the instances join.", name="VPCZoneIdentifier", default=[]
    )
    instance: str | None = prop(
        "A server to copy.",
        name="InstanceId",
        default=None,
        unsupported="give LaunchConfigurationName instead",
    )
    health_check: Json = prop(
        "How health is judged.",
        name="HealthCheckType",
        default=None,
        unsupported="a group does not check its members' health",
    )
    health_grace: Json = prop(
        "Seconds before the first health check.",
        name="HealthCheckGracePeriod",
        default=None,
        unsupported="a group does not check its members' health",
    )

    size_names = ("MinSize", "MaxSize", "DesiredCapacity")

    def member(self, before: Before) -> Member:
        member = super().member(before)
        subnet = {"SubnetId": self.subnets[0]} if self.subnets else {}
        return member._replace(properties={**member.properties, **subnet})
