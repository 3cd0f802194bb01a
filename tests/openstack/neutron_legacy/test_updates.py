"""Updates of firewalls and gateways, on the fake alone."""

import pytest

from stoker_openstack.apis.neutron import (
    FIREWALL_POLICIES,
    FIREWALLS,
    NETWORK_GATEWAYS,
    PORTS,
    Neutron,
)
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


async def test_a_switchs_port_can_lose_its_vlans(admin_stack):
    def gateway(**more):
        devices = [{"device_name": "switch", "interfaces": [{"name": "eth1", **more}]}]
        return template(made("gateway", "L2Gateway", name="rack", devices=devices))

    await admin_stack.apply(gateway(segmentation_id=[7]))
    assert await admin_stack.steps(gateway()) == {"gateway": "replace"}


async def test_a_network_gateway_keeps_someone_elses_connection(stack, session):
    def bridged(*tags):
        vlan = {"network": ref("net"), "segmentation_type": "vlan"}
        connections = [vlan | {"segmentation_id": each} for each in tags]
        devices = [{"id": "device", "interface_name": "eth1"}]
        gateway = made("gateway", "NetworkGateway", devices=devices, connections=connections)
        return template(made("net", "Net"), gateway)

    async def send(verb):
        theirs = {"network_id": stack.ids["net"], "segmentation_type": "vlan", "segmentation_id": 9}
        await session.client(Neutron).put(NETWORK_GATEWAYS.url(stack.ids["gateway"], verb), theirs)

    await stack.apply(bridged(1))
    await send("connect_network")
    await (await stack.engine.apply(stack.name, bridged(2))).outputs()
    live = await NETWORK_GATEWAYS.show(session, stack.ids["gateway"])
    assert sorted(each["segmentation_id"] for each in live["ports"]) == [2, 9]
    assert "the connection" in await stack.refusal(bridged(2), replace=["gateway"])
    await send("disconnect_network")
