"""Scaling policies: each turns a signal into an adjustment of its group."""

from collections.abc import Mapping
from typing import Annotated, Final

from stoker.plugin import (
    AllowedValues,
    Attribute,
    Context,
    Forward,
    Invalid,
    Json,
    NotFound,
    Resource,
    prop,
)
from stoker_core.scaling import ADJUSTMENT_TYPES, Adjustment, ScalableGroup, Size
from stoker_core.signals import (
    adopt_urls,
    fields_of,
    kept_urls,
    save_reference,
    saved_reference,
    url_attribute,
)

_AWS_TYPES: Final[Mapping[str, str]] = {
    "ChangeInCapacity": "change_in_capacity",
    "ExactCapacity": "exact_capacity",
    "PercentChangeInCapacity": "percent_change_in_capacity",
}
_AMOUNT = "Members to add (or, if negative, to remove), the new size, or a percentage of the size."
_COOLDOWN = "Seconds for which the group ignores signals after this policy has acted."
_STEP = "The fewest members that a percentage adds or removes."


def _forward(ctx: Context, data: Json, group: str, adjustment: Adjustment) -> Forward:
    fields_of(data)
    peer = ctx.peer(group)
    if peer is None or not isinstance(peer.resource, ScalableGroup):
        raise NotFound(f'"{group}" is not an autoscaling group of this stack')
    return Forward(group, adjustment._asdict())


class ScalingPolicy(Resource, effect_free=True):
    """Resizes an autoscaling group each time that it gets a signal."""

    auto_scaling_group_id: str = prop("The group, from `get_resource`.")
    adjustment_type: Annotated[str, AllowedValues(*ADJUSTMENT_TYPES)] = prop(
        "What `scaling_adjustment` means.", update_allowed=True
    )
    scaling_adjustment: float = prop(_AMOUNT, update_allowed=True)
    min_adjustment_step: Size | None = prop(_STEP, default=None, update_allowed=True)
    cooldown: float | None = prop(_COOLDOWN, default=None, update_allowed=True)

    attributes = {
        "alarm_url": url_attribute("Where an alarm posts to trigger the policy."),
        "signal_url": url_attribute("The same URL."),
    }

    def validate(self) -> None:
        percent = "percent_change_in_capacity"
        if self.min_adjustment_step is not None and self.adjustment_type != percent:
            raise Invalid(f"needs an adjustment_type of {percent}", "min_adjustment_step")

    async def handle_import(self, ctx: Context) -> None:
        await adopt_urls(ctx)

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {name: kept_urls(ctx).get(name, ctx.signal_url) for name in self.attributes}

    async def handle_signal(self, ctx: Context, data: Json) -> Forward:
        adjustment = Adjustment(
            self.adjustment_type, self.scaling_adjustment, self.min_adjustment_step, self.cooldown
        )
        return _forward(ctx, data, self.auto_scaling_group_id, adjustment)


class AwsScalingPolicy(Resource, effect_free=True, reference="Reference"):
    """Resizes an autoscaling group each time that it gets a signal."""

    group: str = prop("The group, from `Ref`.", name="AutoScalingGroupName")
    kind: Annotated[str, AllowedValues(*_AWS_TYPES)] = prop(
        "What `ScalingAdjustment` means.", name="AdjustmentType", update_allowed=True
    )
    amount: int = prop(_AMOUNT, name="ScalingAdjustment", update_allowed=True)
    step: Size | None = prop(_STEP, name="MinAdjustmentStep", default=None, update_allowed=True)
    cooldown: int | None = prop(_COOLDOWN, name="Cooldown", default=None, update_allowed=True)

    attributes = {
        "AlarmUrl": url_attribute("Where an alarm posts to trigger the policy."),
        "Reference": Attribute(
            "What `Ref` gives: that URL, or the ID if it was made with no server.",
            secret=True,
            signal_url=True,
        ),
    }

    def validate(self) -> None:
        if self.step is not None and self.kind != "PercentChangeInCapacity":
            raise Invalid("needs an AdjustmentType of PercentChangeInCapacity", "MinAdjustmentStep")

    async def handle_create(self, ctx: Context) -> None:
        await save_reference(ctx)

    async def handle_import(self, ctx: Context) -> None:
        await adopt_urls(ctx)
        await save_reference(ctx)

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        return {
            "AlarmUrl": kept_urls(ctx).get("AlarmUrl", ctx.signal_url),
            "Reference": saved_reference(ctx),
        }

    async def handle_signal(self, ctx: Context, data: Json) -> Forward:
        adjustment = Adjustment(_AWS_TYPES[self.kind], self.amount, self.step, self.cooldown)
        return _forward(ctx, data, self.group, adjustment)
