"""Updates of firewalls and gateways, on the fake alone."""

import pytest

from stoker_openstack.apis.neutron import FIREWALL_POLICIES, FIREWALLS, NETWORK_GATEWAYS, PORTS
from tests.openstack.fake.neutron_legacy import FakeLegacyNeutron
from tests.openstack.neutron_extensions.support import made, ref
from tests.openstack.stacks import template


@pytest.fixture
def services():
    return [FakeLegacyNeutron]


def firewall(port, policy="policy", wall="wall"):
    return template(
        made("router", "Router"),
        made("rule", "FirewallRule", protocol="tcp", destination_port=port, action="allow"),
        made(policy, "FirewallPolicy", firewall_rules=[ref("rule")], audited=True),
        made(wall, "Firewall", firewall_policy_id=ref(policy)),
    )


async def test_a_rule_changes_and_then_moves_to_another_policy_and_firewall(stack, session):
    await stack.apply(firewall(80))
    assert await stack.change(firewall(443)) == set()
    await stack.apply(firewall(443, "other_policy", "other_wall"))
    [policy], [wall] = await FIREWALL_POLICIES.list(session), await FIREWALLS.list(session)
    assert (policy["firewall_rules"], policy["audited"]) == ([stack.ids["rule"]], True)
    assert (wall["firewall_policy_id"], wall["router_ids"]) == (policy["id"], [stack.ids["router"]])


async def test_a_connection_makes_way_for_its_gateways_new_name(admin_stack):
    def bridged(name):
        devices = [{"device_name": "switch", "interfaces": [{"name": "eth1"}]}]
        ends = {"l2_gateway_id": ref("gateway"), "network_id": ref("net")}
        gateway = made("gateway", "L2Gateway", name=name, devices=devices)
        return template(made("net", "Net"), gateway, made("link", "L2GatewayConnection", **ends))

    await admin_stack.apply(bridged("first"))
    assert await admin_stack.change(bridged("second")) == {"link"}


async def test_a_network_gateway_moves_to_another_network(stack, session):
    def bridged(network):
        devices, connections = (
            [{"id": "device", "interface_name": "eth1"}],
            [{"network": ref(network)}],
        )
        return template(
            made(network, "Net"),
            made("gateway", "NetworkGateway", devices=devices, connections=connections),
        )

    await stack.apply(bridged("first"))
    await stack.apply(bridged("second"))
    [connection] = (await NETWORK_GATEWAYS.show(session, stack.ids["gateway"]))["ports"]
    assert (await PORTS.show(session, connection["port_id"]))["network_id"] == stack.ids["second"]
