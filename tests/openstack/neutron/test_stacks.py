"""Whole templates, judged by what Neutron then holds. These run on the real service too."""

import pytest

from stoker import InvalidInput
from stoker.plugin import NotFound
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SUBNET_POOLS,
    SUBNETS,
)
from tests.openstack.neutron.test_agreement import making
from tests.openstack.stacks import Stack, template

NETWORK = """
net: {type: OS::Neutron::Net}
subnet: {type: OS::Neutron::Subnet, properties: {network: {get_resource: net}, cidr: 10.0.0.0/24}}
"""
ROUTED = """
router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
uplink:
  type: OS::Neutron::RouterInterface
  properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
port: {type: OS::Neutron::Port, properties: {network: {get_resource: net}}}
"""


def resource(name, kind, properties):
    return f"{name}: {{type: 'OS::Neutron::{kind}', properties: {{{properties}}}}}"


def subnet_with(properties):
    return resource("subnet", "Subnet", f"network: {{get_resource: net}}, {properties}")


def port(properties, name="port"):
    return resource(name, "Port", f"network: {{get_resource: net}}, {properties}")


def group(rules):
    return resource("group", "SecurityGroup", f"rules: [{rules}]")


async def rules_of(session, id):
    rules = (await SECURITY_GROUPS.show(session, id))["security_group_rules"]
    return {each["id"]: (each["direction"], each["port_range_min"]) for each in rules}


async def test_edges_that_the_template_leaves_out(stack, session):
    address = resource(
        "ip", "FloatingIP", "floating_network: public, port_id: {get_resource: port}"
    )
    route = resource(
        "route",
        "ExtraRoute",
        "router_id: {get_resource: router}, destination: 10.9.0.0/24, nexthop: 10.0.0.9",
    )
    outputs = {"inner": ["ip", "fixed_ip_address"], "cidr": ["port", "subnets", 0, "cidr"]}
    got = await stack.apply(template(address, route, ROUTED, NETWORK, outputs=outputs))

    [fixed] = (await PORTS.show(session, stack.ids["port"]))["fixed_ips"]
    assert got == {"inner": fixed["ip_address"], "cidr": "10.0.0.0/24"}
    requires = {each.path: each.requires for each in await stack.engine.resources(stack.name)}
    assert "subnet" in requires["port"]
    assert "uplink" in requires["ip"] and "uplink" in requires["route"]

    await stack.delete()
    for name, collection in {"net": NETWORKS, "router": ROUTERS, "ip": FLOATING_IPS}.items():
        with pytest.raises(NotFound):
            await collection.show(session, stack.ids[name])


async def test_a_name_that_the_same_template_gives(stack, session):
    name = stack.name
    await stack.apply(
        template(
            resource("port", "Port", f"network: {name}, fixed_ips: [{{subnet_id: {name}}}]"),
            resource("subnet", "Subnet", f"name: {name}, network_id: {name}, cidr: 10.0.0.0/24"),
            resource("net", "Net", f"name: {name}"),
        )
    )
    [fixed] = (await PORTS.show(session, stack.ids["port"]))["fixed_ips"]
    assert fixed["subnet_id"] == stack.ids["subnet"]


async def test_the_token_does_not_show(stack, session):
    long = "x" * 255
    rule = f"security_group: {{get_resource: group}}, description: {long}"
    got = await stack.apply(
        template(
            resource("net", "Net", "value_specs: {description: mine}, tags: [b, a]"),
            resource("group", "SecurityGroup", f"description: {long}"),
            resource("rule", "SecurityGroupRule", rule),
            outputs={"shown": ["net", "show"]},
        )
    )
    assert (got["shown"]["description"], sorted(got["shown"]["tags"])) == ("mine", ["a", "b"])
    assert (await SECURITY_GROUPS.show(session, stack.ids["group"]))["description"] == long
    assert (await SECURITY_GROUP_RULES.show(session, stack.ids["rule"]))["description"] == long


@pytest.mark.parametrize(
    ("cidr", "given"),
    [
        (
            "cidr: 10.0.0.0/24",
            "gateway_ip: 10.0.0.254, allocation_pools: [{start: 10.0.0.1, end: 10.0.0.9}], "
            "host_routes: [{destination: 10.9.0.0/24, nexthop: 10.0.0.9}], "
            "dns_nameservers: [10.0.0.3, 10.0.0.2], name: given, tags: [a], enable_dhcp: false",
        ),
        ("cidr: 'FD00:0::/64', ip_version: 6", "gateway_ip: ''"),
    ],
    ids=["IPv4", "IPv6"],
)
async def test_removing_a_subnets_properties_restores_its_defaults(stack, session, cidr, given):
    async def state():
        live = await SUBNETS.show(session, stack.ids["subnet"])
        return {key: live[key] for key in live.keys() - {"revision_number", "updated_at"}}

    await stack.apply(template(NETWORK, subnet_with(cidr)))
    before = await state()
    await stack.apply(template(NETWORK, subnet_with(f"{cidr}, {given}")))
    assert (await state())["gateway_ip"] != before["gateway_ip"]
    await stack.apply(template(NETWORK, subnet_with(cidr)))
    assert await state() == before


async def test_removing_a_ports_properties_restores_its_defaults(stack, session):
    await stack.apply(template(NETWORK, port("port_security_enabled: false, no_fixed_ips: true")))
    live = await PORTS.show(session, stack.ids["port"])
    assert (live["fixed_ips"], live["security_groups"]) == ([], [])

    await stack.apply(template(NETWORK, port("")))
    live = await PORTS.show(session, live["id"])
    assert live["port_security_enabled"] and len(live["fixed_ips"]) == 1
    assert live["security_groups"] == [await SECURITY_GROUPS.find(session, "default")]


async def test_a_subnet_from_a_pool(stack, session):
    def document(bounds):
        pool = resource("pool", "SubnetPool", f"prefixes: [10.8.1.0/24, 10.8.0.0/24], {bounds}")
        return template(
            NETWORK, pool, subnet_with("subnetpool: {get_resource: pool}, prefixlen: 26")
        )

    await stack.apply(document("min_prefixlen: 24, max_prefixlen: 28, default_quota: 512"))
    assert (await SUBNETS.show(session, stack.ids["subnet"]))["cidr"] == "10.8.0.0/26"
    await stack.apply(document(""))
    live = await SUBNET_POOLS.show(session, stack.ids["pool"])
    assert [int(live[f"{each}_prefixlen"]) for each in ("min", "default", "max")] == [8, 8, 32]


async def test_a_new_port_takes_over_the_old_ones_addresses(stack, session):
    addresses = "fixed_ips: [{ip_address: 10.0.0.5}], mac_address: 'FA:16:3E:00:00:05'"
    await stack.apply(template(NETWORK, port(addresses)))
    await stack.apply(template(NETWORK, port(addresses, name="renamed")))
    [live] = await PORTS.list(session, network_id=stack.ids["net"])
    assert (live["id"], live["mac_address"]) == (stack.ids["renamed"], "fa:16:3e:00:00:05")
    assert live["fixed_ips"][0]["ip_address"] == "10.0.0.5"


async def test_a_subnet_moves_to_another_router(stack, session):
    other = resource("other", "Router", "")
    await stack.apply(template(NETWORK, ROUTED, other))
    moved = "router: {get_resource: other}, subnet: {get_resource: subnet}"
    await stack.apply(
        template(NETWORK, ROUTED, other, resource("uplink", "RouterInterface", moved))
    )
    assert len(await PORTS.list(session, device_id=stack.ids["other"])) == 1


async def test_an_association_moves_and_survives_a_new_name(stack, session):
    def document(name, target):
        ends = f"floatingip_id: {{get_resource: ip}}, port_id: {{get_resource: {target}}}"
        return template(*parts, resource(name, "FloatingIPAssociation", ends))

    async def bound():
        return (await FLOATING_IPS.show(session, stack.ids["ip"]))["port_id"]

    parts = (
        NETWORK,
        ROUTED,
        port("", "spare"),
        resource("ip", "FloatingIP", "floating_network: public"),
    )
    await stack.apply(document("link", "port"))
    await stack.apply(document("link", "spare"))
    assert await bound() == stack.ids["spare"]
    await stack.apply(document("renamed", "spare"))
    assert await bound() == stack.ids["spare"]
    await stack.apply(template(*parts))
    assert await bound() is None


async def test_a_group_changes_only_the_rules_that_differ(stack, session):
    ssh, web = (f"{{protocol: tcp, port_range_min: {n}, port_range_max: {n}}}" for n in (22, 80))
    apart = resource(
        "apart",
        "SecurityGroupRule",
        "security_group: {get_resource: group}, port_range_min: 443, port_range_max: 443",
    )
    await stack.apply(template(group(f"{ssh}, {ssh}, {web}"), apart))
    before = await rules_of(session, stack.ids["group"])
    assert len(before) == 5

    dns = "{direction: egress, protocol: 17, port_range_min: 53, port_range_max: 53}"
    await stack.apply(template(group(f"{ssh}, {dns}"), apart))
    after = await rules_of(session, stack.ids["group"])
    assert sorted(after.values()) == [("egress", 53), ("ingress", 22), ("ingress", 443)]
    assert len(before.keys() & after.keys()) == 2

    await stack.apply(template(group(ssh), apart))
    assert [*(await rules_of(session, stack.ids["group"])).values()].count(("egress", None)) == 2


async def test_neutrons_own_spelling_of_a_rule_is_no_drift(stack, session):
    rules = (
        "{protocol: tcp, port_range_min: 1, port_range_max: 65535, remote_ip_prefix: 0.0.0.0/0}, "
        "{protocol: icmp, ethertype: IPv6}, {remote_mode: remote_group_id, description: peers}"
    )
    ports = "port_range_min: 1, port_range_max: 65535"
    all_udp = f"security_group: {{get_resource: group}}, protocol: udp, {ports}"
    await stack.apply(template(group(rules), resource("udp", "SecurityGroupRule", all_udp)))
    [own] = await SECURITY_GROUP_RULES.list(session, remote_group_id=stack.ids["group"])
    assert own["description"] == "peers"


async def test_a_rule_that_was_added_by_hand_is_drift(stack, session):
    document = template(group("{protocol: icmp}"))
    await stack.apply(document)
    id = stack.ids["group"]
    stray = await SECURITY_GROUP_RULES.create(
        session, {"security_group_id": id, "direction": "ingress"}
    )
    assert await stack.changes(document) == {"group": "update"}
    await stack.apply(document, refresh=True)
    assert stray["id"] not in await rules_of(session, id)


async def test_imported_objects_need_no_token(stack, session):
    async with making(session) as make:
        net = await make(NETWORKS, name="old")
        sub = await make(SUBNETS, network_id=net["id"], cidr="10.0.0.0/24", ip_version=4)
        plan = await stack.plan(template(NETWORK), imports={"net": net["id"], "subnet": sub["id"]})
        assert [each.differences for each in plan.steps] == [(), ()]
        await (await stack.engine.start(plan)).outputs()
        assert await stack.changes(template(NETWORK)) == {}
        assert (await NETWORKS.show(session, net["id"]))["name"] == "old"


async def test_a_plan_sees_what_is_taken(stack, session):
    await stack.apply(template(NETWORK))
    net = stack.ids["net"]
    async with making(session) as make:
        other = await make(PORTS, network_id=net, fixed_ips=[{"ip_address": "10.0.0.5"}])
        clash = port("fixed_ips: [{ip_address: 10.0.0.5}]")
        reason = await stack.refusal(template(NETWORK, clash))
        assert f"the port {other['id']} has the address 10.0.0.5" in reason
    overlap = resource("more", "Subnet", f"network: {net}, cidr: 10.0.0.128/25")
    assert "subnet has what it needs" in await stack.refusal(template(NETWORK, overlap))
    reason = await Stack(stack.engine).refusal(template(overlap))
    assert f"overlaps the network's subnet {stack.ids['subnet']}" in reason


async def test_a_part_that_a_router_has_is_not_taken_over(stack, session):
    await stack.apply(template(NETWORK, ROUTED))
    ends = f"router: {stack.ids['router']}, subnet: {stack.ids['subnet']}"
    other, document = Stack(stack.engine), template(resource("again", "RouterInterface", ends))
    assert f"import {stack.ids['uplink']}" in await other.refusal(document)
    assert len(await PORTS.list(session, device_id=stack.ids["router"])) == 1


async def test_what_neutron_cannot_change_is_refused_and_not_replaced(admin_stack):
    def document(net="network_type: vxlan, segmentation_id: 881", router=""):
        hidden = f"shared: false, {net}"
        return template(
            resource("net", "ProviderNet", hidden), resource("router", "Router", router)
        )

    await admin_stack.apply(document())
    ids = admin_stack.ids
    for changed, name in [
        (document("network_type: vxlan, segmentation_id: 882"), "segmentation_id"),
        (document("network_type: gre, segmentation_id: 881"), "network_type"),
        (document(router="availability_zone_hints: [a]"), "availability_zone_hints"),
    ]:
        with pytest.raises(InvalidInput, match=name):
            await admin_stack.plan(changed)

    assert await admin_stack.changes(document(router="availability_zone_hints: []")) == {}
    for same_tunnel in document("network_type: vxlan"), document():
        await admin_stack.apply(same_tunnel)
    assert admin_stack.ids == ids


async def test_the_oldest_names_work(stack):
    await stack.apply(template(NETWORK.replace("Neutron", "Quantum")))
    assert await stack.changes(template(NETWORK)) == {}


async def test_a_port_that_the_template_gives_to_a_server_is_deleted(stack, session):
    await stack.apply(template(NETWORK, port("device_id: web, device_owner: 'compute:nova'")))
    await stack.apply(template(NETWORK))
    assert await PORTS.list(session, network_id=stack.ids["net"]) == []


async def test_a_vague_address_does_not_hide_an_exact_one(stack, session):
    both = "fixed_ips: [{ip_address: 10.0.0.2}, {subnet: {get_resource: subnet}}]"
    await stack.apply(template(NETWORK, port(both)))
    held = (await PORTS.show(session, stack.ids["port"]))["fixed_ips"]
    assert len(held) == 2 and "10.0.0.2" in [each["ip_address"] for each in held]


async def test_a_port_behind_a_floating_ip_hands_its_address_on(stack, session):
    address = resource(
        "ip", "FloatingIP", "floating_network: public, port_id: {get_resource: port}"
    )
    document = template(NETWORK, ROUTED, port("fixed_ips: [{ip_address: 10.0.0.7}]"), address)
    await stack.apply(document)
    before = stack.ids
    await stack.apply(document, replace=["port"])
    live = await FLOATING_IPS.show(session, before["ip"])
    assert live["port_id"] == stack.ids["port"] != before["port"]
    assert live["fixed_ip_address"] == "10.0.0.7"


@pytest.mark.parametrize("replaced", [["port"], ["port", "router"]])
async def test_a_routers_port_hands_its_address_on(stack, session, replaced):
    uplink = resource(
        "uplink", "RouterInterface", "router: {get_resource: router}, port: {get_resource: port}"
    )
    document = template(NETWORK, ROUTED, port("fixed_ips: [{ip_address: 10.0.0.1}]"), uplink)
    await stack.apply(document)
    old = stack.ids["port"]
    await stack.apply(document, replace=replaced)
    [live] = await PORTS.list(session, network_id=stack.ids["net"])
    assert live["id"] != old
    assert live["device_id"] == stack.ids["router"]


# With rollback on, the old resource goes after the update; without, the two run side by side.
@pytest.mark.parametrize("rollback", [False, True])
async def test_a_rule_moves_into_its_group_and_out_again(stack, session, rollback):
    ssh = "protocol: tcp, port_range_min: 22, port_range_max: 22"
    rule = resource("rule", "SecurityGroupRule", f"security_group: {{get_resource: group}}, {ssh}")
    apart, inline = template(group(""), rule), template(group(f"{{{ssh}}}"))
    for document in apart, inline, apart:
        await stack.apply(document, rollback=rollback)
        assert ("ingress", 22) in (await rules_of(session, stack.ids["group"])).values()
    await stack.apply(template(group("")))
    assert ("ingress", 22) not in (await rules_of(session, stack.ids["group"])).values()


OWN_GATEWAY = resource("router", "Router", "external_gateway_info: {network: public}")
GATEWAY_APART = (
    resource("router", "Router", ""),
    resource("gateway", "RouterGateway", "router_id: {get_resource: router}, network: public"),
)


async def gateway_of(session, stack):
    return (await ROUTERS.show(session, stack.ids["router"]))["external_gateway_info"]


@pytest.mark.parametrize("rollback", [False, True])
async def test_a_gateway_moves_into_its_router_and_out_again(stack, session, rollback):
    for parts in GATEWAY_APART, [OWN_GATEWAY], GATEWAY_APART:
        await stack.apply(template(*parts), rollback=rollback)
        assert await gateway_of(session, stack)
    await stack.apply(template(GATEWAY_APART[0]))
    assert not await gateway_of(session, stack)


async def test_a_gateway_returns_in_the_rollback_of_its_move(stack, session):
    await stack.apply(template(*GATEWAY_APART))
    before = await gateway_of(session, stack)
    broken = "broken: {type: OS::Heat::TestResource, depends_on: router, properties: {fail: true}}"
    await stack.failure(template(OWN_GATEWAY, broken), rollback=True)
    assert (await gateway_of(session, stack))["network_id"] == before["network_id"]


async def test_an_address_may_be_respelt(stack):
    def document(cidr, address, mac):
        subnet = f"{{network: {{get_resource: net}}, ip_version: 6, cidr: '{cidr}'}}"
        place = f"mac_address: '{mac}', fixed_ips: [{{ip_address: '{address}'}}]"
        port = f"{{network: {{get_resource: net}}, {place}}}"
        return template(
            NETWORK,
            f"subnet: {{type: OS::Neutron::Subnet, properties: {subnet}}}",
            f"port: {{type: OS::Neutron::Port, properties: {port}}}",
        )

    await stack.apply(document("2001:DB8:0::5/64", "2001:0DB8::0:9", "FA:16:3E:00:00:0A"))
    assert await stack.changes(document("2001:db8::/64", "2001:db8::9", "fa:16:3e:00:00:0a")) == {}
