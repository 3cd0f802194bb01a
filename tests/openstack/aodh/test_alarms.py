"""Whole templates, judged by what the fake Aodh then holds."""

import pytest

from stoker import InvalidInput
from stoker_openstack.apis.aodh import Aodh
from tests.openstack.fake.aodh import FakeAodh
from tests.openstack.stacks import template

POLICY = """
policy:
  type: OS::Heat::ScalingPolicy
  properties: {auto_scaling_group_id: a, adjustment_type: exact_capacity, scaling_adjustment: 1}
"""
SEARCH = "metric: cpu, resource_type: instance, aggregation_method: mean, threshold: 1"


def alarm(properties="", kind="Aodh::EventAlarm"):
    return template(POLICY, f"alarm: {{type: OS::{kind}, properties: {{{properties}}}}}")


@pytest.fixture
def live(fake, stack):
    return lambda: fake[FakeAodh].alarms[stack.ids["alarm"]]


@pytest.mark.parametrize(
    ("meter", "key", "field"),
    [
        ("cpu_util", "metadata.metering.stack", "metadata.user_metadata.stack"),
        ("disk.device.read.bytes.rate", "stack", "metadata.user_metadata.stack"),
        ("image.size", "user_metadata.a.b", "metadata.metering.a.b"),
        ("image.size", "metering", "metadata.metering.metering"),
    ],
)
async def test_matching_metadata_goes_where_the_meter_has_it(stack, live, meter, key, field):
    properties = f"meter_name: {meter}, threshold: 1, matching_metadata: {{{key}: 5}}"
    await stack.apply(alarm(properties, "Ceilometer::Alarm"))
    assert live()["threshold_rule"]["query"][0] == {
        "field": field,
        "op": "eq",
        "value": "5",
        "type": "",
    }


async def test_the_old_name_is_the_same_alarm(stack):
    await stack.apply(alarm("meter_name: cpu, threshold: 1", "Ceilometer::Alarm"))
    assert await stack.changes(alarm("meter_name: cpu, threshold: 1", "Aodh::Alarm")) == {}


async def test_an_update_keeps_the_state(stack, live):
    await stack.apply(alarm())
    live()["state"] = "alarm"
    await stack.apply(alarm("severity: critical, alarm_queues: [a&b]"))
    assert (live()["state"], live()["severity"]) == ("alarm", "critical")
    assert live()["alarm_actions"] == ["trust+zaqar:?queue_name=a%26b"]


@pytest.mark.parametrize("enabled", [True, False])
async def test_a_suspended_alarm_is_silent(stack, live, enabled):
    await stack.apply(alarm(f"enabled: {enabled}"))
    await (await stack.engine.suspend(stack.name)).outputs()
    assert live()["enabled"] is False
    await (await stack.engine.resume(stack.name)).outputs()
    assert live()["enabled"] is enabled


@pytest.mark.parametrize(
    "change",
    [
        {"alarm_actions": ["https://a.test"]},
        {"alarm_actions": ["trust+zaqar:?queue_name=a"]},
        {"ok_actions": ["https://theirs.test"]},
        {"enabled": False},
        {"query": '{"=": {"b": 1}}'},
        {"threshold": 2.0},
    ],
    ids=str,
)
async def test_drift_is_seen_and_mended(stack, live, change):
    properties = f"{SEARCH}, query: '{{}}', alarm_actions: ['https://a.test'], alarm_queues: [a]"
    document = alarm(properties, "Aodh::GnocchiAggregationByResourcesAlarm")
    await stack.apply(document)
    before, rule = repr(live()), live()[f"{live()['type']}_rule"]
    (rule if change.keys() <= rule.keys() else live()).update(change)
    assert await stack.changes(document) == {"alarm": "update"}
    await stack.apply(document, refresh=True)
    assert repr(live()) == before


async def test_a_policy_that_has_no_url_is_refused_or_left_out_with_a_warning(stack, live):
    reads_url = alarm("alarm_actions: [{get_attr: [policy, alarm_url]}]")
    assert "stoker serve" in await stack.refusal(reads_url)
    await stack.apply(alarm("alarm_actions: [{get_resource: policy}]"))
    assert live()["alarm_actions"] == []
    assert "is left out" in str([each.reason async for each in stack.engine.events(stack.name)])


async def test_a_url_that_asks_for_a_trust_is_no_drift(stack, live):
    await stack.apply(document := alarm("alarm_actions: ['trust+https://a.test/up']"))
    live()["alarm_actions"] = ["trust+https://0123abcd:delete@a.test/up"]
    assert await stack.changes(document) == {}


async def test_a_service_that_the_cloud_lacks_is_refused_by_the_plan(stack, fake, monkeypatch):
    monkeypatch.setattr(Aodh, "types", ("absent",))
    assert "absent" in await stack.refusal(alarm())


async def test_an_alarm_that_is_no_longer_evaluated_fails_a_check_until_its_next_update(
    stack, live
):
    await stack.apply(alarm("query: up, threshold: 1", "Aodh::PrometheusAlarm"))
    live()["evaluate_timestamp"] = None
    assert "no longer evaluates it" in (await stack.drift())["alarm"]
    await stack.apply(alarm("query: up, threshold: 2", "Aodh::PrometheusAlarm"))
    assert await stack.drift() == {}


async def test_an_action_must_be_a_url(stack):
    assert "get_attr" in await stack.failure(alarm("alarm_actions: [policy]"))


@pytest.mark.parametrize(
    ("kind", "properties", "complaint"),
    [
        ("GnocchiAggregationByResourcesAlarm", f"{SEARCH}, query: a=b", "not JSON"),
        ("CompositeAlarm", "composite_rule: {operator: or, rules: [{}]}", "rules"),
        ("EventAlarm", "time_constraints: [{name: a, start: never, duration: 1}]", "start"),
        (
            "EventAlarm",
            "time_constraints: [&a {name: a, start: 0 0 * * *, duration: 1}, *a]",
            "named",
        ),
    ],
)
async def test_bad_properties_are_refused(stack, kind, properties, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        await stack.plan(alarm(properties, f"Aodh::{kind}"))
