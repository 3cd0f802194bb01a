"""Whole stacks, judged by what Neutron then holds. These run on the real service too."""

from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORT_CHAINS,
    PORT_FORWARDINGS,
    QOS_POLICIES,
    QUOTAS,
    ROUTERS,
    SEGMENTS,
    SITE_CONNECTIONS,
    TAP_FLOWS,
    TRUNKS,
)
from tests.openstack.neutron_extensions.support import NETWORK, ROUTED, left_over, made, port, ref
from tests.openstack.stacks import template


def trunk_and_routes(vlan, destination, outer_port, host, address="10.0.0.10"):
    child = {"port": ref("child"), "segmentation_type": "vlan", "segmentation_id": vlan}
    inner = {"internal_port": ref("parent"), "internal_ip_address": address}
    return template(
        *(NETWORK, ROUTED, port("parent", address, dns_name=host), port("child")),
        made("scope", "AddressScope", name=host),
        made("pool", "SubnetPool", address_scope=ref("scope"), prefixes=["10.51.0.0/16"]),
        made("trunk", "Trunk", port=ref("parent"), sub_ports=[child]),
        made(
            "routes",
            "ExtraRouteSet",
            router=ref("router"),
            routes=[{"destination": destination, "nexthop": "10.0.0.10"}],
        ),
        made(
            "route",
            "ExtraRoute",
            router_id=ref("router"),
            destination="192.168.9.0/24",
            nexthop="10.0.0.11",
        ),
        made("ip", "FloatingIP", floating_network="public"),
        made(
            "forward",
            "FloatingIPPortForward",
            floating_ip=ref("ip"),
            protocol="tcp",
            external_port=outer_port,
            **inner,
        ),
    )


async def test_a_trunk_routes_and_a_forwarding_change_in_place(stack, session):
    async def forwardings():
        listed = await PORT_FORWARDINGS.under(stack.ids["ip"]).list(session)
        return [(each["external_port"], each["internal_ip_address"]) for each in listed]

    await stack.apply(trunk_and_routes(101, "192.168.7.0/24", 2222, "web"))
    before = stack.ids
    await stack.apply(trunk_and_routes(102, "192.168.8.0/24", 2223, "shop"))
    assert stack.ids == before
    [child] = (await TRUNKS.show(session, stack.ids["trunk"]))["sub_ports"]
    assert child["segmentation_id"] == 102
    routes = (await ROUTERS.show(session, stack.ids["router"]))["routes"]
    assert sorted(each["destination"] for each in routes) == ["192.168.8.0/24", "192.168.9.0/24"]
    assert await forwardings() == [(2223, "10.0.0.10")]

    # Neutron deletes a forwarding when its port gives up the address.
    moved = trunk_and_routes(102, "192.168.8.0/24", 2223, "shop", "10.0.0.12")
    assert "replace" in (await stack.steps(moved))["forward"]
    await stack.apply(moved)
    assert await forwardings() == [(2223, "10.0.0.12")]
    assert (await FLOATING_IPS.show(session, stack.ids["ip"]))["port_id"] is None

    await stack.delete()
    assert await left_over(session) == []


def network_policy(limit, minimum, label, project="*"):
    policy = {"policy": ref("policy")}
    vlan = {"network_type": "vlan", "physical_network": "physnet2", "segmentation_id": 3902}
    share = {"object_type": "network", "action": "access_as_shared", "target_tenant": project}
    return template(
        made("policy", "QoSPolicy"),
        made("limit", "QoSBandwidthLimitRule", max_kbps=limit, **policy),
        made("floor", "QoSMinimumBandwidthRule", min_kbps=minimum, **policy),
        made("mark", "QoSDscpMarkingRule", dscp_mark=16, **policy),
        made("packets", "QoSMinimumPacketRateRule", min_kpps=10, direction="any", **policy),
        made("net", "ProviderNet", network_type="vlan", physical_network="physnet1", shared=False),
        made("segment", "Segment", name=label, network=ref("net"), **vlan),
        made("subnet", "Subnet", network=ref("net"), segment=ref("segment"), cidr="10.60.0.0/24"),
        made("limited", "Net", qos_policy=ref("policy")),
        made("share", "RBACPolicy", object_id=ref("limited"), **share),
        made("meter", "MeteringLabel", name=label),
        made(
            "meter_rule",
            "MeteringRule",
            metering_label_id=ref("meter"),
            remote_ip_prefix="10.60.0.0/24",
        ),
    )


async def test_a_limit_and_a_minimum_pass_each_other(admin_stack, admin_session):
    stack, session = admin_stack, admin_session

    async def rates():
        rules = (await QOS_POLICIES.show(session, stack.ids["policy"]))["rules"]
        return [each[key] for key in ("max_kbps", "min_kbps") for each in rules if key in each]

    await stack.apply(network_policy(1000, 900, "first"))
    assert (await NETWORKS.show(session, stack.ids["limited"]))["shared"]
    before = stack.ids
    await stack.apply(network_policy(200, 100, "second", "a" * 32))
    assert await rates() == [200, 100]
    assert {path for path in before if stack.ids[path] != before[path]} == {"meter", "meter_rule"}
    assert not (await NETWORKS.show(session, stack.ids["limited"]))["shared"]
    await stack.apply(network_policy(5000, 4000, "second", "a" * 32))
    assert await rates() == [5000, 4000]

    await stack.delete()
    assert await left_over(session) == []
    assert await SEGMENTS.list(session, segmentation_id=3902) == []


async def test_a_network_stays_shared_when_its_policy_gives_way(admin_stack, admin_session):
    share = {"object_type": "network", "action": "access_as_shared", "target_tenant": "*"}
    by_policy = template(
        made("net", "Net"), made("share", "RBACPolicy", object_id=ref("net"), **share)
    )
    for document in by_policy, template(made("net", "Net", shared=True)), by_policy:
        await admin_stack.apply(document)
        assert (await NETWORKS.show(admin_session, admin_stack.ids["net"]))["shared"]


async def test_a_quota_leaves_the_limits_as_it_found_them(admin_stack, admin_cloud, admin_session):
    project = (await admin_cloud.token()).project_id

    async def limits():
        found = await QUOTAS.show(admin_session, project)
        return [found[name] for name in ("port", "router", "network")]

    _, routers, _ = await limits()
    await QUOTAS.update(admin_session, project, {"port": 77, "network": 9})
    try:
        await admin_stack.apply(template(made("quota", "Quota", project=project, port=5, router=2)))
        assert await limits() == [5, 2, 9]
        await admin_stack.apply(template(made("renamed", "Quota", project=project, port=6)))
        assert await limits() == [6, routers, 9]
        await admin_stack.delete()
        assert await limits() == [77, routers, 9]
    finally:
        await QUOTAS.delete(admin_session, project)


def vpn(label, peer_cidr, pfs="group14"):
    ends = {f"{name}_id": ref(name) for name in ("vpnservice", "ikepolicy", "ipsecpolicy")}
    peer = {"peer_address": "198.51.100.7", "peer_id": "peer", "peer_cidrs": [peer_cidr]}
    return template(
        *(
            NETWORK,
            ROUTED,
            made("ikepolicy", "IKEPolicy", pfs=pfs),
            made("ipsecpolicy", "IPsecPolicy"),
        ),
        made("vpnservice", "VPNService", name=label, router=ref("router"), subnet=ref("subnet")),
        made("tunnel", "IPsecSiteConnection", name=label, psk="not-a-secret", **ends, **peer),
        outputs={"status": ["tunnel", "status"], "hash": ["ikepolicy", "auth_algorithm"]},
    )


async def test_a_tunnel_changes_in_place_unless_its_policy_does(stack, session):
    assert await stack.apply(vpn("first", "10.71.0.0/24")) == {"status": "ACTIVE", "hash": "sha256"}
    before = stack.ids
    await stack.apply(vpn("second", "10.72.0.0/24"))
    assert stack.ids == before
    [tunnel] = await SITE_CONNECTIONS.list(session)
    assert (tunnel["name"], tunnel["peer_cidrs"]) == ("second", ["10.72.0.0/24"])
    assert await stack.change(vpn("second", "10.72.0.0/24", "group15")) == {"ikepolicy", "tunnel"}

    await stack.delete()
    assert await left_over(session) == []


def chain_and_tap(label, **traffic):
    return template(
        NETWORK,
        *(port(name, device_id="appliance") for name in ("source", "inward", "outward")),
        made("pair", "PortPair", name=label, ingress=ref("inward"), egress=ref("outward")),
        made("group", "PortPairGroup", name=label, port_pairs=[ref("pair")]),
        made("traffic", "FlowClassifier", name=label, logical_source_port=ref("source"), **traffic),
        made(
            "chain",
            "PortChain",
            name=label,
            port_pair_groups=[ref("group")],
            flow_classifiers=[ref("traffic")],
        ),
        made("tap", "TaaS::TapService", name=label, port=ref("outward")),
        made("flow", "TaaS::TapFlow", tap_service=ref("tap"), port=ref("source")),
    )


async def test_a_chain_outlasts_its_classifier(stack, session):
    await stack.apply(chain_and_tap("first"))
    before = stack.ids
    await stack.apply(chain_and_tap("second"))
    assert stack.ids == before
    assert [each["status"] for each in await TAP_FLOWS.list(session)] == ["ACTIVE"]

    # The two classifiers overlap, so the old one goes first.
    assert await stack.change(chain_and_tap("second", protocol="tcp")) == {"traffic"}
    [chain] = await PORT_CHAINS.list(session)
    assert (chain["name"], chain["flow_classifiers"]) == ("second", [stack.ids["traffic"]])

    await stack.delete()
    assert await left_over(session) == []
