"""Alarms of the real Aodh fire, and scale a group through `stoker serve`."""

import httpx

from tests.moving.support import HEAT_PORT, demo, endpoint, outputs, reaches, until
from tests.openstack.stacks import template

ALARMS = """
group:
  type: OS::Heat::AutoScalingGroup
  properties: {min_size: 1, max_size: 5, resource: {type: OS::Heat::RandomString}}
grow:
  type: OS::Heat::ScalingPolicy
  properties: &policy
    auto_scaling_group_id: {get_resource: group}
    adjustment_type: change_in_capacity
    scaling_adjustment: 1
shrink: {type: OS::Heat::ScalingPolicy, properties: {<<: *policy, scaling_adjustment: -1}}
busy:
  type: OS::Aodh::GnocchiAggregationByResourcesAlarm
  properties:
    metric: cpu
    resource_type: instance
    query: '{"=": {"server_group": "web"}}'
    aggregation_method: mean
    comparison_operator: gt
    threshold: LIMIT
    repeat_actions: false
    alarm_actions: [{get_attr: [grow, alarm_url]}]
quiet:
  type: OS::Aodh::EventAlarm
  properties:
    event_type: shop.closed
    alarm_actions: [{list_join: ["", [trust+, {get_attr: [shrink, signal_url]}]]}]
"""


def alarms(threshold):
    return template(
        ALARMS.replace("LIMIT", str(threshold)), outputs={"n": ["group", "current_size"]}
    )


def test_a_measure_grows_a_group_and_an_event_shrinks_it(server):
    aodh, user = endpoint("alarming"), demo()

    def states():
        return {each["type"]: each["state"] for each in user.get(f"{aodh}/v2/alarms").json()}

    url = user.create(f"http://127.0.0.1:{HEAT_PORT}", alarms(95))
    try:
        reaches(url, "CREATE_COMPLETE")
        httpx.put(f"{aodh}/measure", json=90).raise_for_status()
        # It gives no evaluation_periods, with which Heat's alarm would never be judged.
        until(lambda: "ok" in states().values(), 60)
        assert outputs(url) == {"n": 1}

        user.put(url, json={"template": alarms(80)}).raise_for_status()
        until(lambda: outputs(url) == {"n": 2}, 60)

        event = {"event_type": "shop.closed", "traits": {"project_id": user.project}}
        httpx.post(f"{aodh}/event", json=event).raise_for_status()
        until(lambda: outputs(url) == {"n": 1}, 60)
    finally:
        httpx.put(f"{aodh}/measure", content="null")
        user.delete(url)
    until(lambda: not states(), 60)
