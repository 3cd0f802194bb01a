"""An update gives what a fresh create would, or its plan is refused. These run on Neutron too.

`Stack.change` also rolls each update back, and expects no drift after either.
"""

import pytest
import yaml

from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SUBNETS,
    Neutron,
)
from tests.openstack.neutron.test_agreement import making
from tests.openstack.neutron.test_stacks import (
    NETWORK,
    ROUTED,
    group,
    port,
    resource,
    rules_of,
    subnet_with,
)
from tests.openstack.stacks import template


def floating(more="port_id: {get_resource: port}", name="ip"):
    return resource(name, "FloatingIP", f"floating_network: public, {more}")


def association(ip="ip", target="port", name="link"):
    ends = f"floatingip_id: {{get_resource: {ip}}}, port_id: {{get_resource: {target}}}"
    return resource(name, "FloatingIPAssociation", ends)


def at(address, name="port", more=""):
    return port(f"fixed_ips: [{{ip_address: {address}}}], {more}", name)


def interface(end, name="uplink"):
    return resource(name, "RouterInterface", f"router: {{get_resource: router}}, {end}")


def without(document, *names):
    kept = {name: each for name, each in document["resources"].items() if name not in names}
    return document | {"resources": kept}


ROUTE = resource(
    "route",
    "ExtraRoute",
    "router_id: {get_resource: router}, destination: 10.9.0.0/24, nexthop: 10.0.0.9",
)
BOUND = NETWORK, ROUTED, floating()
BY_PORT = at("10.0.0.254", "leg"), interface("port: {get_resource: leg}")
SIX = resource("six", "Subnet", "network: {get_resource: net}, cidr: 'fd00::/64', ip_version: 6")


async def addresses(session, stack, name="port"):
    live = await PORTS.show(session, stack.ids[name])
    return sorted(each["ip_address"] for each in live["fixed_ips"])


async def leads_to(session, stack, name="ip"):
    return (await FLOATING_IPS.show(session, stack.ids[name]))["fixed_ip_address"]


# What stands on an object


@pytest.mark.parametrize("cidr", ["10.1.0.0/24", "10.0.0.0/23"], ids=["apart", "overlapping"])
async def test_a_subnet_is_renumbered_under_a_port_and_its_floating_ip(stack, session, cidr):
    await stack.apply(template(*BOUND))
    assert await stack.change(template(*BOUND, subnet_with(f"cidr: {cidr}"))) == {
        "subnet",
        "uplink",
    }
    [held] = (await PORTS.show(session, stack.ids["port"]))["fixed_ips"]
    assert held == {"subnet_id": stack.ids["subnet"], "ip_address": await leads_to(session, stack)}


async def test_a_subnet_is_replaced_by_its_like_under_a_fixed_address(stack, session):
    await stack.apply(document := template(*BOUND, at("10.0.0.7"), ROUTE))
    steps = await stack.steps(document, replace=["subnet"])
    assert (steps["port"], steps["ip"]) == ("update, release", "update, release")
    assert await stack.change(document, replace=["subnet"]) == {"subnet", "uplink"}
    assert await leads_to(session, stack) == "10.0.0.7"


async def test_a_new_port_keeps_off_a_subnet_that_is_going(stack, session):
    other = resource("other", "Subnet", "network: {get_resource: net}, cidr: 10.1.0.0/24")
    await stack.apply(template(NETWORK))
    await stack.change(without(template(NETWORK, other, port("")), "subnet"))
    assert (await addresses(session, stack))[0].startswith("10.1.0.")


@pytest.mark.parametrize(
    ("name", "replaced"),
    [("router", {"router", "uplink", "route"}), ("net", {"net", "subnet", "uplink", "port"})],
)
async def test_a_router_or_a_routed_network_is_replaced(stack, session, name, replaced):
    await stack.apply(document := template(*BOUND, ROUTE))
    assert await stack.change(document, replace=[name]) == replaced
    assert [await leads_to(session, stack)] == await addresses(session, stack)


async def test_an_interface_is_renamed_under_an_association(stack, session):
    await stack.apply(template(*BOUND, floating(""), association()))
    renamed = interface("subnet: {get_resource: subnet}", "renamed")
    document = without(template(*BOUND, floating(""), association(), renamed), "uplink")
    assert await stack.change(document) == set()
    assert await leads_to(session, stack)


async def test_an_interface_moves_to_a_port_and_back_under_a_route(stack, session):
    await stack.apply(template(*BOUND, at("10.0.0.7"), ROUTE))
    for more in BY_PORT, (at("10.0.0.1", "leg"), BY_PORT[1]), ():
        await stack.change(template(*BOUND, at("10.0.0.7"), ROUTE, *more))
        assert len((await ROUTERS.show(session, stack.ids["router"]))["routes"]) == 1


async def test_a_port_is_made_again_when_it_goes_with_its_interface(stack, session):
    await stack.apply(document := template(*BOUND, at("10.0.0.7"), *BY_PORT))
    assert (await stack.steps(document, replace=["router"]))["leg"] == "replace?"
    assert await stack.change(document, replace=["router"]) == {"router", "uplink", "leg"}
    assert await stack.change(without(document, "uplink", "ip")) == {"leg"}
    assert await addresses(session, stack, "leg") == ["10.0.0.254"]


async def test_a_subnets_gateway_moves_under_its_router(stack, session):
    await stack.apply(template(*BOUND, at("10.0.0.7")))
    await stack.change(
        template(*BOUND, at("10.0.0.7"), subnet_with("cidr: 10.0.0.0/24, gateway_ip: 10.0.0.99"))
    )
    [live] = await PORTS.list(session, device_id=stack.ids["router"], network_id=stack.ids["net"])
    assert live["fixed_ips"][0]["ip_address"] == "10.0.0.99"


async def test_a_gateway_moves_out_of_its_router_under_a_floating_ip(stack, session):
    apart = resource(
        "gateway", "RouterGateway", "router_id: {get_resource: router}, network: public"
    )
    await stack.apply(template(*BOUND))
    for document in template(*BOUND, resource("router", "Router", ""), apart), template(*BOUND):
        assert await stack.change(document) == set()
        assert await leads_to(session, stack)


async def test_what_someone_else_put_on_an_object_refuses_its_delete(stack, session):
    await stack.apply(template(NETWORK, ROUTED, group("")))
    async with making(session) as make:
        theirs = await make(
            PORTS, network_id=stack.ids["net"], security_groups=[stack.ids["group"]]
        )
        called = f"the port {theirs['id']}, which this stack does not manage"
        assert called in await stack.refusal(template(NETWORK, ROUTED))
        assert called in await stack.refusal(
            template(NETWORK, ROUTED, group("")), replace=["subnet"]
        )
        public = await NETWORKS.find(session, "public")
        await make(FLOATING_IPS, floating_network_id=public, port_id=stack.ids["port"])
        reason = await stack.refusal(template(NETWORK, ROUTED, group(""), at("10.0.0.77")))
        assert "the binding of the floating IP" in reason


# Trades and hand-overs


async def test_ports_trade_addresses_under_their_floating_ips(stack, session):
    def document(first, second):
        other = floating("port_id: {get_resource: spare}", "other")
        return template(*BOUND, other, at(first), at(second, "spare"))

    await stack.apply(document("10.0.0.5", "10.0.0.6"))
    assert await stack.change(document("10.0.0.6", "10.0.0.5")) == set()
    assert await leads_to(session, stack) == "10.0.0.6"


async def test_floating_ips_trade_ports_and_pass_between_ways_of_binding(stack, session):
    def bound(first, second):
        return floating(f"port_id: {{get_resource: {first}}}"), floating(
            f"port_id: {{get_resource: {second}}}", "other"
        )

    def associated(first, second):
        return (
            floating(""),
            floating("", "other"),
            association("ip", first),
            association("other", second, "second"),
        )

    parts = NETWORK, ROUTED, at("10.0.0.5"), at("10.0.0.6", "spare")
    await stack.apply(template(*parts, *bound("port", "spare")))
    for bindings, address in (
        (bound("spare", "port"), "10.0.0.6"),
        (associated("spare", "port"), "10.0.0.6"),
        (associated("port", "spare"), "10.0.0.5"),
        (bound("port", "spare"), "10.0.0.5"),
    ):
        assert await stack.change(template(*parts, *bindings)) == set()
        assert await leads_to(session, stack) == address


async def test_an_address_that_a_port_keeps_is_refused_to_another(stack):
    await stack.apply(template(NETWORK, at("10.0.0.5")))
    reason = await stack.refusal(template(NETWORK, port("name: new"), at("10.0.0.5", "spare")))
    assert "port has what it needs, and keeps that" in reason


async def test_a_provider_network_hands_its_segment_on(admin_stack):
    def document(name):
        net = resource(
            name, "ProviderNet", "network_type: vxlan, segmentation_id: 883, shared: false"
        )
        return template(
            net,
            *(
                each.replace(": net}", f": {name}}}")
                for each in (subnet_with("cidr: 10.0.0.0/24"), port(""))
            ),
        )

    await admin_stack.apply(document("net"))
    assert await admin_stack.change(document("renamed")) == {"subnet", "port"}


# Spellings and defaults


async def test_writing_what_an_object_has_changes_nothing(stack, session):
    def document(protocol="protocol: tcp", route="10.9.0.0/24", **more):
        rule = f"security_group: {{get_resource: group}}, {protocol}"
        return template(
            *(NETWORK, ROUTED, group(""), resource("rule", "SecurityGroupRule", rule)),
            ROUTE.replace("10.9.0.0/24", route),
            resource("net", "Net", more.get("net", "")),
            resource(
                "router",
                "Router",
                "external_gateway_info: {network: public}, " + more.get("router", ""),
            ),
            port(more.get("port", "")),
            floating(more.get("ip", "")),
        )

    await stack.apply(document())
    ids, live = stack.ids, await PORTS.show(session, stack.ids["port"])
    address = (await FLOATING_IPS.show(session, ids["ip"]))["floating_ip_address"]
    written = document(
        "protocol: 6, remote_ip_prefix: 0.0.0.0/0, description: ''",
        "10.9.0.7/24",
        net=f"tenant_id: {live['project_id']}",
        router="distributed: false, ha: false",
        port=f"mac_address: '{live['mac_address'].upper()}'",
        ip=f"floating_ip_address: {address}, floating_subnet: public-subnet",
    )
    for each in written, document():
        assert await stack.steps(each) == {}
        await stack.apply(each)
    assert stack.ids == ids


async def test_a_port_keeps_its_bound_address_when_it_gains_another(stack, session):
    both = "fixed_ips: [{subnet: {get_resource: subnet}}, {subnet: {get_resource: six}}]"
    await stack.apply(template(*BOUND, SIX, port("fixed_ips: [{subnet: {get_resource: subnet}}]")))
    [first] = await addresses(session, stack)
    assert "release" not in str(await stack.steps(template(*BOUND, SIX, port(both))))
    await stack.change(template(*BOUND, SIX, port(both)))
    held = await addresses(session, stack)
    assert (len(held), held[0], await leads_to(session, stack)) == (2, first, first)


async def test_a_port_follows_its_networks_subnets_and_filtering(stack, session):
    await stack.apply(template(NETWORK, port("")))
    [first] = await addresses(session, stack)
    unfiltered = resource("net", "Net", "port_security_enabled: false")
    assert await stack.change(template(NETWORK, port(""), SIX, unfiltered)) == set()
    live = await PORTS.show(session, stack.ids["port"])
    assert (len(live["fixed_ips"]), live["port_security_enabled"]) == (2, False)

    await stack.apply(template(NETWORK, port("")))
    live = await PORTS.show(session, stack.ids["port"])
    assert live["security_groups"] == [await SECURITY_GROUPS.find(session, "default")]
    assert await addresses(session, stack) == [first]


@pytest.mark.parametrize("has_subnet", [False, True])
async def test_a_key_that_leaves_value_specs_goes_back(stack, session, has_subnet):
    async def fields():
        options = (await PORTS.show(session, stack.ids["port"]))["extra_dhcp_opts"]
        live = await NETWORKS.show(session, stack.ids["net"])
        return live["mtu"], live["description"], len(options)

    specs = resource("net", "Net", "value_specs: {mtu: 1300, description: mine}")
    option = port("value_specs: {extra_dhcp_opts: [{opt_name: tftp-server, opt_value: a}]}")
    more = [resource("subnet", "Subnet", "network: {get_resource: net}, cidr: 10.0.0.0/24")]
    await stack.apply(template(specs, option, *more[:has_subnet]))
    await stack.change(template("net: {type: OS::Neutron::Net}", port(""), *more[:has_subnet]))
    assert await fields() == (1450, "", 0)


async def test_a_pool_that_would_lose_a_prefix_is_refused(stack):
    await stack.apply(
        template(resource("pool", "SubnetPool", "prefixes: [10.8.0.0/24, 10.9.0.0/24]"))
    )
    reason = await stack.refusal(
        template(resource("pool", "SubnetPool", "prefixes: [10.8.0.0/24]"))
    )
    assert "takes no prefix out" in reason


async def test_a_group_that_is_in_use_is_replaced_to_become_stateless(stack):
    def document(more):
        member = port("security_groups: [{get_resource: group}]")
        return template(NETWORK, resource("group", "SecurityGroup", more), member)

    await stack.apply(document(""))
    assert await stack.change(document("stateful: true")) == set()
    assert await stack.change(document("stateful: false")) == {"group"}


async def test_an_update_in_place_lists_nothing_for_what_reads_its_other_attributes(stack):
    def document(name):
        hop = "{get_attr: [port, fixed_ips, 0, ip_address]}"
        return template(NETWORK, ROUTED, port(f"name: {name}"), ROUTE.replace("10.0.0.9", hop))

    await stack.apply(document("old"))
    assert await stack.steps(document("new")) == {"port": "update"}


# What others have added or weakened


async def test_an_update_keeps_what_another_tool_added(stack, session):
    def document(number, own):
        rules = group(f"{{protocol: tcp, port_range_min: {number}, port_range_max: {number}}}")
        pairs = f"allowed_address_pairs: [{{ip_address: 10.0.0.{number}}}]"
        member = port(f"tags: [t{number}], security_groups: [{{get_resource: {own}}}], {pairs}")
        return template(NETWORK, rules, member, *(resource(n, "SecurityGroup", "") for n in "ab"))

    await stack.apply(document(22, "a"))
    ids = stack.ids
    rule = {"security_group_id": ids["group"], "direction": "ingress", "protocol": "udp"}
    theirs = await SECURITY_GROUP_RULES.create(session, rule)
    await session.client(Neutron).put(PORTS.url(ids["port"], "tags"), {"tags": ["t22", "theirs"]})
    pairs = [{"ip_address": f"10.0.0.{number}"} for number in (22, 99)]
    added = {"security_groups": [ids["a"], ids["group"]], "allowed_address_pairs": pairs}
    await PORTS.update(session, ids["port"], added)

    await (await stack.engine.apply(stack.name, document(80, "b"))).outputs()
    rules, live = await rules_of(session, ids["group"]), await PORTS.show(session, ids["port"])
    assert theirs["id"] in rules and {number for _, number in rules.values()} == {None, 80}
    assert sorted(live["tags"]) == ["t80", "theirs"]
    assert {*live["security_groups"]} == {ids["b"], ids["group"]}
    assert {each["ip_address"] for each in live["allowed_address_pairs"]} == {
        "10.0.0.80",
        "10.0.0.99",
    }


async def test_check_sees_a_default_that_no_longer_holds(stack, session):
    await stack.apply(document := template(NETWORK, group(""), *(port("", name) for name in "abc")))
    ids, unfiltered = stack.ids, {"port_security_enabled": False}
    await PORTS.update(session, ids["a"], unfiltered | {"security_groups": []})
    await PORTS.update(session, ids["b"], {"security_groups": [ids["group"]]})
    await PORTS.update(session, ids["c"], {"allowed_address_pairs": [{"ip_address": "10.0.0.0/8"}]})
    route = {"destination": "0.0.0.0/0", "nexthop": "10.0.0.66"}
    await SUBNETS.update(session, ids["subnet"], {"host_routes": [route]})
    for rule in await rules_of(session, ids["group"]):
        await SECURITY_GROUP_RULES.delete(session, rule)
    assert (await stack.drift()).keys() == {"a", "b", "c", "subnet", "group"}
    await stack.apply(document, refresh=True)
    assert [*(await rules_of(session, ids["group"])).values()] == [("egress", None)] * 2

    await NETWORKS.update(session, ids["net"], unfiltered)
    assert "port_security_enabled" in (await stack.drift())["net"]
    await stack.apply(document, refresh=True)
    for name in "abc":
        live = await PORTS.show(session, ids[name])
        assert live["security_groups"] == [await SECURITY_GROUPS.find(session, "default")]
        assert live["port_security_enabled"] and not live["allowed_address_pairs"]


@pytest.mark.parametrize("nested", ["ip", "uplink"])
async def test_an_interface_and_a_floating_ip_make_way_across_nested_stacks(stack, session, nested):
    def grouped(written):
        [(name, member)] = yaml.safe_load(written).items()
        properties = {"count": 1, "resource_def": member}
        after = ["uplink"] if name == "ip" else []
        return yaml.safe_dump(
            {
                name: {
                    "type": "OS::Heat::ResourceGroup",
                    "properties": properties,
                    "depends_on": after,
                }
            }
        )

    parts = {"ip": floating(), "uplink": interface("subnet: {get_resource: subnet}")}
    if nested == "uplink":
        parts["ip"] = parts["ip"].replace("{type:", "{depends_on: uplink, type:", 1)
    parts[nested] = grouped(parts[nested])
    await stack.apply(document := template(NETWORK, ROUTED, *parts.values()))
    assert len(await stack.change(document, replace=["router"])) == 2
    assert await leads_to(session, stack, "ip/0" if nested == "ip" else "ip")


# Names and addresses that the same update changes


async def test_a_port_that_an_interface_leaves_is_made_again(stack, session):
    ports = at("10.0.0.7"), at("10.0.0.254", "leg"), at("10.0.0.253", "other")
    await stack.apply(template(NETWORK, ROUTED, *ports, BY_PORT[1]))
    moved = template(NETWORK, ROUTED, *ports, interface("port: {get_resource: other}"))
    assert await stack.steps(moved) == {"uplink": "replace", "leg": "replace"}
    await stack.apply(moved)
    assert await addresses(session, stack, "leg") == ["10.0.0.254"]


async def test_a_name_that_moves_to_another_object_means_that_one(stack, session):
    def named(first, second, *more):
        names = {"net": first, "other": second}
        nets = (resource(key, "Net", f"name: {stack.name}-{name}") for key, name in names.items())
        return template(*nets, *more)

    await stack.apply(named("a", "b"))
    user = resource("port", "Port", f"network: {stack.name}-b")
    await stack.apply(named("b", "c", user))
    assert (await PORTS.show(session, stack.ids["port"]))["network_id"] == stack.ids["net"]


async def test_a_name_leads_to_the_successor_of_an_object_that_was_deleted_first(stack, session):
    user = port(f"fixed_ips: [{{subnet: {stack.name}}}]")
    await stack.apply(
        template(NETWORK, subnet_with(f"name: {stack.name}, cidr: 10.0.0.0/24"), user)
    )
    wider = subnet_with(f"name: {stack.name}, cidr: 10.0.0.0/23")
    assert await stack.change(template(NETWORK, wider, user)) == {"subnet"}


async def test_an_address_or_a_pool_outside_the_subnet_is_refused(stack):
    await stack.apply(template(NETWORK, at("10.0.0.7")))
    refusal = await stack.refusal(template(NETWORK, at("10.9.9.9")))
    assert "has the address 10.9.9.9" in refusal
    pool = "cidr: 10.0.0.0/25, allocation_pools: [{start: 10.0.0.5, end: 10.0.0.200}]"
    assert "must lie within 10.0.0.0/25" in await stack.refusal(
        template(NETWORK, subnet_with(pool))
    )


async def test_a_routers_port_follows_its_subnet_in_a_rollback_too(stack):
    def document(first, second):
        far = resource("far", "Subnet", f"network: {{get_resource: net2}}, cidr: {second}")
        links = BY_PORT[1], interface("subnet: {get_resource: far}", "far_link")
        rest = resource("net2", "Net", ""), far, port("", "leg"), *links
        return without(template(NETWORK, ROUTED, subnet_with(f"cidr: {first}"), *rest), "port")

    await stack.apply(document("10.0.0.0/24", "10.1.0.0/24"))
    assert {"subnet", "far"} <= await stack.change(document("10.1.0.0/24", "10.0.0.0/24"))
