"""Whole stacks, on the fake and on the real Aodh. tests/moving has alarms that really fire."""

from stoker_openstack.apis.aodh import ALARMS
from stoker_openstack.apis.octavia import LOAD_BALANCERS
from tests.openstack.stacks import template

MEMBER_ALARM = """
network: {type: OS::Neutron::Net}
subnet:
  type: OS::Neutron::Subnet
  properties: {network: {get_resource: network}, cidr: 10.130.0.0/24}
balancer: {type: OS::Octavia::LoadBalancer, properties: {vip_subnet: {get_resource: subnet}}}
pool:
  type: OS::Octavia::Pool
  properties: {loadbalancer: {get_resource: balancer}, protocol: HTTP, lb_algorithm: ROUND_ROBIN}
group:
  type: OS::Heat::AutoScalingGroup
  properties: {min_size: 1, max_size: 2, resource: {type: OS::Heat::RandomString}}
alarm:
  type: OS::Aodh::LBMemberHealthAlarm
  properties:
    description: LABEL
    enabled: false  # Aodh's evaluator writes back the whole alarm, and may undo an update
    pool: {get_resource: pool}
    stack: {get_param: OS::stack_id}
    autoscaling_group_id: {get_resource: group}
    alarm_actions: [trust+heat://]
"""


async def test_an_alarm_on_a_pools_members(stack, session):
    await stack.apply(template(MEMBER_ALARM.replace("LABEL", "first")))
    ids = stack.ids
    await stack.apply(template(MEMBER_ALARM.replace("LABEL", "second")))
    [alarm] = await ALARMS.list(session)
    assert (stack.ids, alarm["description"]) == (ids, "second")
    assert alarm["loadbalancer_member_health_rule"]["pool_id"] == ids["pool"]
    await stack.delete()
    assert not await ALARMS.list(session) and not await LOAD_BALANCERS.list(session)
