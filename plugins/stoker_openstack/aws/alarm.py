"""AWS::CloudWatch::Alarm."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import AllowedValues, Before, Child, Member, Nested, Struct, prop

_OPERATORS: Final = {
    "GreaterThanOrEqualToThreshold": "ge",
    "GreaterThanThreshold": "gt",
    "LessThanThreshold": "lt",
    "LessThanOrEqualToThreshold": "le",
}
_STATISTICS: Final = {
    "SampleCount": "count",
    "Average": "avg",
    "Sum": "sum",
    "Minimum": "min",
    "Maximum": "max",
}


class Dimension(Struct):
    """Metadata that a sample must have to count."""

    name: str = prop("The key.", name="Name")
    value: str = prop("Its value.", name="Value")


class Alarm(Nested):
    """An `OS::Aodh::Alarm` in CloudFormation's words, which works only on an old Aodh."""

    metric: str = prop("The meter.", name="MetricName", update_allowed=True)
    statistic: Annotated[str, AllowedValues(*_STATISTICS)] = prop(
        "What is computed from a period's samples.", name="Statistic", update_allowed=True
    )
    operator: Annotated[str, AllowedValues(*_OPERATORS)] = prop(
        "How that is compared with the threshold.", name="ComparisonOperator", update_allowed=True
    )
    threshold: float = prop("The value at which it fires.", name="Threshold", update_allowed=True)
    period: int = prop("A period's length, in seconds.", name="Period", update_allowed=True)
    periods: int = prop(
        "How many periods in a row must pass the threshold.",
        name="EvaluationPeriods",
        update_allowed=True,
    )
    dimensions: list[Dimension] = prop(
        "Which samples count.", name="Dimensions", default=[], update_allowed=True
    )
    description: str = prop(
        "What it watches for.", name="AlarmDescription", default="An alarm", update_allowed=True
    )
    on_alarm: list[str | None] = prop(
        "URLs to call when it fires.", name="AlarmActions", default=[], update_allowed=True
    )
    on_ok: list[str | None] = prop(
        "URLs to call when all is well again.", name="OKActions", default=[], update_allowed=True
    )
    on_no_data: list[str | None] = prop(
        "URLs to call when it has too little data.",
        name="InsufficientDataActions",
        default=[],
        update_allowed=True,
    )
    namespace: str | None = prop(
        "The metric's family.",
        name="Namespace",
        default=None,
        update_allowed=True,
        deprecated="it has no effect, since a meter is known by its name alone",
    )
    units: str | None = prop(
        "The metric's unit.",
        name="Units",
        default=None,
        update_allowed=True,
        deprecated="it has no effect, since a meter has one unit",
    )

    def child(self, before: Before) -> Child:
        properties = {
            "meter_name": self.metric,
            "statistic": _STATISTICS[self.statistic],
            "comparison_operator": _OPERATORS[self.operator],
            "threshold": self.threshold,
            "period": self.period,
            "evaluation_periods": self.periods,
            "matching_metadata": {each.name: each.value for each in self.dimensions},
            "description": self.description,
            "alarm_actions": self.on_alarm,
            "ok_actions": self.on_ok,
            "insufficient_data_actions": self.on_no_data,
        }
        # It has the name that it has in Heat, so that a stack can be adopted.
        return Child({"__alarm__": Member("OS::Aodh::Alarm", properties)})
