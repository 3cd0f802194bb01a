"""The kinds of alarm."""

from __future__ import annotations

import json
from typing import Annotated, Final, Literal

from stoker.plugin import Context, Invalid, Json, Length, Struct, prop
from stoker_openstack.aodh.base import BaseAlarm
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.octavia import PoolId

Operator = Literal["le", "ge", "eq", "lt", "gt", "ne"]

_SERVER_METERS: Final = frozenset(
    (
        *("instance", "cpu", "cpu_util", "vcpus", "memory", "memory.usage", "memory.resident"),
        *("disk.root.size", "disk.ephemeral.size"),
        *(
            f"{device}.{way}.{unit}{rate}"
            for device, ways, units in (
                ("disk", ("read", "write"), ("bytes", "requests")),
                ("disk.device", ("read", "write"), ("bytes", "requests")),
                ("network", ("incoming", "outgoing"), ("bytes", "packets")),
            )
            for way in ways
            for unit in units
            for rate in ("", ".rate")
        ),
    )
)
"""Their samples have a server's metadata under another name than the rest."""


class Condition(Struct):
    """A test of one field of a sample or an event."""

    field: str | None = prop("The field, such as `traits.instance_id`.", default=None)
    op: Operator | None = prop("How it is compared; by default `eq`.", default=None)
    value: str | None = prop("What it is compared with.", default=None)
    type: Literal["integer", "float", "string", "boolean", "datetime"] = prop(
        "How to read the value.", default="string"
    )


class _Threshold(BaseAlarm):
    threshold: float = prop("The value at which it fires.", update_allowed=True)
    comparison_operator: Operator | None = prop(
        "How a measure is compared with the threshold.", default=None, update_allowed=True
    )


class _Periodic(_Threshold):
    evaluation_periods: int | None = prop(
        "How many periods in a row must pass the threshold.", default=None, update_allowed=True
    )


class Alarm(
    _Periodic,
    deprecated="a current Aodh refuses it; use OS::Aodh::GnocchiAggregationByResourcesAlarm",
):
    """Fires when a statistic of one of Ceilometer's meters passes a threshold."""

    meter_name: str = prop("The meter.")
    period: int | None = prop("A period's length, in seconds.", default=None, update_allowed=True)
    statistic: Literal["count", "avg", "sum", "min", "max"] | None = prop(
        "What is computed from a period's samples.", default=None, update_allowed=True
    )
    matching_metadata: dict[str, Json] = prop(
        "Metadata that a sample must have to count.", default={}, update_allowed=True, as_text=True
    )
    query: list[Condition] | None = prop(
        "Further tests that a sample must pass.", default=None, update_allowed=True
    )

    alarm_type = "threshold"

    def rule(self) -> dict[str, Json]:
        rule = super().rule()
        matches = [self._match(*each) for each in rule.pop("matching_metadata").items()]
        return rule | {"query": [*rule.get("query", ()), *matches]}

    def _match(self, key: str, value: Json) -> Json:
        section, dot, rest = (key := key.removeprefix("metadata.")).partition(".")
        key = rest if dot and section in ("metering", "user_metadata") else key
        section = "user_metadata" if self.meter_name in _SERVER_METERS else "metering"
        return {"field": f"metadata.{section}.{key}", "op": "eq", "value": str(value)}

    async def observed_rule(self, ctx: Context, rule: Json) -> dict[str, Json]:
        rest, matched = list(rule.get("query") or ()), {}
        for key, value in self.matching_metadata.items():
            if found := next(
                (each for each in rest if agrees(self._match(key, value), each)), None
            ):
                matched[key] = value
                rest.remove(found)
        # Aodh adds a test that confines the alarm to its project.
        if all(each.field != "project_id" for each in self.query or ()):
            rest = [each for each in rest if each["field"] != "project_id"]
        return await super().observed_rule(ctx, rule | {"query": rest}) | {
            "matching_metadata": matched
        }


class _Gnocchi(_Periodic):
    aggregation_method: str | None = prop(
        "What is computed from a period's measures, such as `mean`.",
        default=None,
        update_allowed=True,
    )
    granularity: int | None = prop(
        "A period's length, in seconds.", default=None, update_allowed=True
    )


class GnocchiResourcesAlarm(_Gnocchi):
    """Fires when a metric of one of Gnocchi's resources passes a threshold."""

    metric: str = prop("The metric's name.", update_allowed=True)
    resource_type: str = prop("The resource's type, such as `instance`.", update_allowed=True)
    resource_id: str = prop("The resource's ID.", update_allowed=True)

    alarm_type = "gnocchi_resources_threshold"


class GnocchiAggregationByMetricsAlarm(_Gnocchi):
    """Fires when several of Gnocchi's metrics, taken together, pass a threshold."""

    metrics: list[str] = prop("The metrics' IDs.", update_allowed=True)

    alarm_type = "gnocchi_aggregation_by_metrics_threshold"


class GnocchiAggregationByResourcesAlarm(_Gnocchi):
    """Fires when a metric, across the resources that a search finds, passes a threshold."""

    metric: str = prop("The metric's name.", update_allowed=True)
    resource_type: str = prop("The resources' type, such as `instance`.", update_allowed=True)
    query: str = prop("Gnocchi's search for the resources, as JSON text.", update_allowed=True)

    alarm_type = "gnocchi_aggregation_by_resources_threshold"

    def validate(self) -> None:
        super().validate()
        try:
            json.loads(self.query)
        except ValueError as error:
            raise Invalid(f"it is not JSON: {error}", "query") from None

    async def observed_rule(self, ctx: Context, rule: Json) -> dict[str, Json]:
        own, live = json.loads(self.query), json.loads(rule["query"])
        # Each time that a member saves the alarm, Aodh wraps the search in a test of the project.
        while live != own and _is_project_scoped(live):
            live = live["and"][1]
        return await super().observed_rule(
            ctx, rule | {"query": self.query if live == own else json.dumps(live)}
        )


def _is_project_scoped(search: Json) -> bool:
    match search:
        case {"and": [guard, _]}:
            return "created_by_project_id" in json.dumps(guard)
    return False


class PrometheusAlarm(_Threshold):
    """Fires when the result of a Prometheus query passes a threshold."""

    query: str = prop("The query, in PromQL.", update_allowed=True)

    alarm_type = "prometheus"


class LBMemberHealthAlarm(BaseAlarm):
    """Fires while a member of a pool is in error. The action `trust+heat://` then replaces it."""

    pool: PoolId = prop("The pool.", update_allowed=True)
    stack: str = prop("The root stack that holds the members.", update_allowed=True)
    autoscaling_group_id: str = prop("The group whose members they are.", update_allowed=True)

    alarm_type = "loadbalancer_member_health"
    api_names = {"pool": "pool_id", "stack": "stack_id"}


class EventAlarm(BaseAlarm):
    """Fires when a service announces an event."""

    event_type: str = prop(
        "The events to match, such as `compute.instance.*`.", default="*", update_allowed=True
    )
    query: list[Condition] | None = prop(
        "Tests that an event must pass.", default=None, update_allowed=True
    )

    alarm_type = "event"


class CompositeRule(Struct):
    """Rules, and how they combine."""

    operator: Literal["or", "and"] = prop("Whether one rule must hold, or all.")
    # `rules` is a class's list of translation rules.
    operands: Annotated[list[Json], Length(min=2)] = prop(
        "Each is a threshold rule with its `type`, or more rules under `and` or `or`.", name="rules"
    )


class CompositeAlarm(BaseAlarm):
    """Fires when a combination of threshold rules holds."""

    composite_rule: CompositeRule = prop("The combination.", update_allowed=True)

    alarm_type = "composite"

    def rule(self) -> dict[str, Json]:
        return {self.composite_rule.operator: self.composite_rule.operands}

    async def observed_rule(self, ctx: Context, rule: Json) -> dict[str, Json]:
        [(operator, rules)] = (self.rule() if agrees(self.rule(), rule) else rule).items()
        return {"composite_rule": {"operator": operator, "rules": rules}}
