"""Mistakes that are found with no cloud, and the look-ups that need one."""

import pytest

from stoker import InvalidInput, validate
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.neutron.test_stacks import resource
from tests.openstack.stacks import template

SUBNET = "network: n, cidr: 10.0.0.0/24"


@pytest.mark.parametrize(
    ("kind", "properties", "message"),
    [
        ("Net", "value_specs: {shared: true}", "cannot be set through value_specs"),
        ("ProviderNet", "network_type: flat, segmentation_id: 5", "has no segmentation ID"),
        ("ProviderNet", "network_type: gre, physical_network: p", "has no physical network"),
        ("Subnet", "network: n", 'one of "cidr" and "subnetpool"'),
        ("Subnet", f"{SUBNET}, subnetpool: p", 'one of "cidr" and "subnetpool"'),
        ("Subnet", f"{SUBNET}, prefixlen: 24", "has a prefix length already"),
        ("Subnet", f"{SUBNET}, gateway_ip: first", "must be an IP address"),
        ("Subnet", f"{SUBNET}, ipv6_ra_mode: slaac", "need ip_version 6"),
        ("Subnet", f"{SUBNET}, network_id: m", "cannot both be given"),
        ("SubnetPool", "prefixes: [10.0.0.0/8], min_prefixlen: 9, max_prefixlen: 8", "order"),
        ("Port", "network: n, no_fixed_ips: true, fixed_ips: [{}]", "cannot be true when"),
        ("Router", "l3_agent_ids: [a, b]", 'need "ha"'),
        ("Router", "distributed: true, l3_agent_id: a", "takes no agents"),
        ("RouterInterface", "router: r", 'one of "subnet" and "port"'),
        (
            "RouterInterface",
            "router: r, subnet: public-subnet, port: p",
            'one of "subnet" and "port"',
        ),
        ("FloatingIP", "floating_network: n, fixed_ip_address: 10.0.0.5", 'needs "port_id"'),
        ("SecurityGroup", "name: default", "is kept for"),
        ("SecurityGroup", "rules: [{protocol: http}]", "a number up to 255"),
        (
            "SecurityGroupRule",
            "security_group: g, port_range_min: 2, port_range_max: 1",
            "less than",
        ),
        (
            "LBaaS::Listener",
            "loadbalancer: b, protocol: TERMINATED_HTTPS, protocol_port: 1",
            "needs",
        ),
        ("LBaaS::Pool", "protocol: TCP, lb_algorithm: SOURCE_IP", '"listener" or "loadbalancer"'),
        ("LBaaS::L7Policy", "listener: l, action: REJECT, redirect_url: u", "only for the action"),
        (
            "LBaaS::L7Rule",
            "l7policy: p, type: HEADER, compare_type: REGEX, value: v",
            'needs "key"',
        ),
    ],
)
async def test_properties_that_do_not_fit_together(fake, stack, kind, properties, message):
    neutron = fake[FakeNeutron]
    network = neutron.add("networks", "operator", name="n", shared=True)
    neutron.add("subnetpools", "operator", name="p", shared=True)
    neutron.add("ports", "operator", name="p", network_id=network["id"], shared=True)
    with pytest.raises(InvalidInput, match=message):
        await stack.plan(template(resource("it", kind, properties)))


async def test_an_icmp_code_may_be_less_than_its_type():
    ping = "security_group: g, protocol: icmp, port_range_min: 8, port_range_max: 0"
    checked = await validate(template(resource("it", "SecurityGroupRule", ping)))
    assert checked.skipped == ("security_group",)


async def test_a_constraint_asks_the_cloud(stack):
    parameter = {"type": "string", "constraints": [{"custom_constraint": "neutron.network"}]}
    document = template() | {"parameters": {"network": parameter}}
    await stack.plan(document, parameters={"network": "public"})
    with pytest.raises(InvalidInput, match='no network has the name or ID "private"'):
        await stack.plan(document, parameters={"network": "private"})
