"""The kit's contract for each of Aodh's types."""

import pytest

from stoker_openstack.aodh.alarms import (
    Alarm,
    CompositeAlarm,
    CompositeRule,
    Condition,
    EventAlarm,
    GnocchiAggregationByMetricsAlarm,
    GnocchiAggregationByResourcesAlarm,
    GnocchiResourcesAlarm,
    PrometheusAlarm,
)
from stoker_openstack.aodh.base import TimeConstraint

MEAN = {"aggregation_method": "mean", "threshold": 1}
MAX = {"aggregation_method": "max", "threshold": 2.5, "granularity": 300, "evaluation_periods": 2}


@pytest.fixture
def kit_options(cloud, fake):
    return {"clients": [cloud], "inventory": fake.leftovers}


async def test_alarm_contract(kit):
    await kit.check_contract(
        Alarm(meter_name="cpu_util", threshold=50, matching_metadata={"group": "a"}),
        Alarm(
            meter_name="image.size",
            threshold=60,
            period=600,
            statistic="max",
            query=[Condition(field="resource_id", value="a")],
        ),
    )


async def test_gnocchi_resources_alarm_contract(kit):
    await kit.check_contract(
        GnocchiResourcesAlarm(metric="cpu", resource_type="instance", resource_id="a", **MEAN),
        GnocchiResourcesAlarm(metric="size", resource_type="volume", resource_id="b", **MAX),
    )


async def test_gnocchi_aggregation_by_metrics_alarm_contract(kit):
    await kit.check_contract(
        GnocchiAggregationByMetricsAlarm(metrics=["a"], **MEAN),
        GnocchiAggregationByMetricsAlarm(metrics=["b", "a"], **MAX),
    )


async def test_gnocchi_aggregation_by_resources_alarm_contract(kit):
    one, both = '{"=":{"id":"a"}}', '{"and": [{"=": {"a": 1}}, {"=": {"b": 2}}]}'
    await kit.check_contract(
        GnocchiAggregationByResourcesAlarm(metric="cpu", resource_type="a", query=one, **MEAN),
        GnocchiAggregationByResourcesAlarm(metric="size", resource_type="b", query=both, **MAX),
    )


async def test_prometheus_alarm_contract(kit):
    await kit.check_contract(
        PrometheusAlarm(query="up", threshold=0),
        PrometheusAlarm(query="load", threshold=2, comparison_operator="gt"),
    )


async def test_event_alarm_contract(kit):
    await kit.check_contract(
        EventAlarm(
            description="a",
            alarm_actions=["https://a.test", "https://b.test", "https://a.test"],
            ok_queues=["a b"],
            query=[Condition(field="traits.state", value="error")],
        ),
        EventAlarm(
            event_type="compute.*",
            enabled=False,
            severity="critical",
            repeat_actions=False,
            ok_actions=["https://b.test"],
            insufficient_data_actions=["https://c.test"],
            alarm_queues=["a"],
            insufficient_data_queues=["b"],
            time_constraints=[TimeConstraint(name="night", start="0 23 * * *", duration=3600)],
        ),
    )


async def test_composite_alarm_contract(kit):
    a, b, c = ({"type": "prometheus", "query": name, "threshold": 1} for name in "abc")
    await kit.check_contract(
        CompositeAlarm(composite_rule=CompositeRule(operator="or", operands=[a, b])),
        CompositeAlarm(composite_rule=CompositeRule(operator="and", operands=[a, {"or": [b, c]}])),
    )
