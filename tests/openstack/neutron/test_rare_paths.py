"""What only the fake can bring about: agents, Nova's changes, and things that come late."""

import asyncio

import anyio
import httpx

from tests.openstack.fake.background import later
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.neutron_objects import FIELDS
from tests.openstack.neutron.test_stacks import NETWORK, ROUTED, group, port, resource
from tests.openstack.stacks import template


async def test_agents_are_set_and_watched(fake, admin_stack):
    def document(agent):
        net = resource("net", "Net", f"dhcp_agent_ids: [{agent}]")
        return template(net, resource("router", "Router", f"l3_agent_id: {agent}"))

    hosts = fake[FakeNeutron].hosts
    await admin_stack.apply(document("a"))
    await admin_stack.apply(document("b"))
    assert hosts == {id: {"b"} for id in admin_stack.ids.values()}
    hosts[admin_stack.ids["router"]].add("a")
    assert await admin_stack.changes(document("b")) == {"router": "update"}


async def test_what_nova_does_to_a_port_is_no_drift_and_is_kept(fake, stack):
    def document(profile):
        return template(NETWORK, port(f"value_specs: {{'binding:profile': {profile}}}"))

    await stack.apply(document("{trusted: true, vlan: 5}"))
    live = fake[FakeNeutron].get("ports", stack.ids["port"])
    live["device_id"], live["binding:profile"]["pci_slot"] = "server", "0:1"
    assert await stack.changes(document("{trusted: true, vlan: 5}")) == {}
    await stack.apply(document("{trusted: false}"))
    assert (live["device_id"], live["binding:profile"]) == (
        "server",
        {"trusted": False, "pci_slot": "0:1"},
    )


async def test_a_network_in_use_is_waited_for_but_not_for_long(fake, stack, clock):
    neutron = fake[FakeNeutron]
    await stack.apply(template(NETWORK))
    stray = neutron.add("ports", "operator", network_id=stack.ids["net"])
    assert "have an IP allocation" in await stack.failure(template("net: {type: OS::Neutron::Net}"))
    assert clock.elapsed < 180

    deleting = asyncio.create_task(stack.delete())
    await anyio.sleep(5)
    neutron.remove("ports", stray["id"])
    await deleting
    assert fake.leftovers() == []


async def test_an_address_that_failed_over_is_left_where_it_is(fake, stack):
    parts = (
        NETWORK,
        ROUTED,
        port("", "spare"),
        resource("ip", "FloatingIP", "floating_network: public"),
    )
    ends = "floatingip_id: {get_resource: ip}, port_id: {get_resource: port}"
    await stack.apply(template(*parts, resource("link", "FloatingIPAssociation", ends)))
    live = fake[FakeNeutron].change("floatingips", stack.ids["ip"], port_id=stack.ids["spare"])
    await stack.apply(template(*parts))
    assert live["port_id"] == stack.ids["spare"]


async def test_an_admins_default_group_is_their_own(fake, admin_stack, admin_cloud):
    neutron = fake[FakeNeutron]
    neutron.default_group("operator")
    await admin_stack.apply(template(NETWORK, port("security_groups: [default]")))
    own = neutron.default_group((await admin_cloud.token()).project_id)
    assert neutron.get("ports", admin_stack.ids["port"])["security_groups"] == [own["id"]]


async def test_a_remote_group_that_has_no_effect_is_pointed_out(stack):
    await stack.apply(template(group("{remote_group_id: default}")))
    events = [each.reason async for each in stack.engine.events(stack.name)]
    assert any("remote_group_id has no effect" in each for each in events)


async def test_a_plain_create_costs_one_request(fake, stack):
    document = template(
        NETWORK, group("{protocol: tcp}, {protocol: udp}"), *(port("", name) for name in "abc")
    )
    await (await stack.engine.apply(stack.name, document)).outputs()
    assert sorted(fake.calls()[1:]) == [
        "POST /v2.0/networks",
        *["POST /v2.0/ports"] * 3,
        "POST /v2.0/security-group-rules",
        "POST /v2.0/security-groups",
        "POST /v2.0/subnets",
    ]


async def test_an_output_shows_what_later_resources_added(stack):
    outputs = await stack.apply(template(NETWORK, outputs={"subnets": ["net", "subnets"]}))
    assert outputs == {"subnets": [stack.ids["subnet"]]}


async def test_a_new_floating_ip_takes_over_the_old_ones_port_or_address(fake, stack):
    def document(name, more=""):
        bound = f"floating_network: public, port_id: {{get_resource: port}}, {more}"
        return template(NETWORK, ROUTED, resource(name, "FloatingIP", bound))

    fixed = "floating_ip_address: 203.0.113.7"
    for each in document("ip"), document("ip", fixed), document("renamed", fixed):
        await stack.apply(each)
        [live] = fake[FakeNeutron].objects["floatingips"].values()
        assert live["port_id"] == stack.ids["port"]
    assert (live["id"], live["floating_ip_address"]) == (stack.ids["renamed"], "203.0.113.7")


async def test_a_router_is_not_found_until_its_create_has_ended(fake, stack):
    def handle(request):
        reply = type(fake).handle(fake, request)
        if (request.method, request.url.path) != ("POST", "/v2.0/routers"):
            return reply
        router = fake[FakeNeutron].get("routers", reply.json()["router"]["id"])
        later(10, router.update, external_gateway_info=router["external_gateway_info"])
        router["external_gateway_info"] = None
        return httpx.Response(504)

    fake.handle = handle
    router = resource("router", "Router", "external_gateway_info: {network: public}")
    outputs = await stack.apply(
        template(router, outputs={"out": ["router", "external_gateway_info"]})
    )
    assert outputs["out"]["network_id"] and len(fake[FakeNeutron].objects["routers"]) == 1


async def test_an_interface_that_is_still_being_added_is_not_taken_for_gone(fake, stack):
    def handle(request):
        if not request.url.path.endswith("/remove_router_interface"):
            return type(fake).handle(fake, request)
        del fake.handle
        error = {"type": "RouterInterfaceNotFoundForSubnet", "message": "It has no interface."}
        return httpx.Response(404, json={"NeutronError": error})

    await stack.apply(template(NETWORK, ROUTED))
    fake.handle = handle
    await stack.delete()
    assert fake.leftovers() == []


async def test_a_key_whose_default_is_not_known_leaves_value_specs_only_if_an_update_set_it(
    stack, fake, monkeypatch
):
    def document(specs):
        return template(resource("net", "Net", f"value_specs: {{{specs}}}"))

    monkeypatch.setitem(FIELDS["networks"], "colour", "grey")
    monkeypatch.setitem(FIELDS["networks"], "shape", "flat")
    await stack.apply(document("shape: round"))
    assert '"shape" cannot leave value_specs' in await stack.refusal(document(""))
    await stack.undo(document("shape: round, colour: red"))
    assert fake[FakeNeutron].get("networks", stack.ids["net"])["colour"] == "grey"


async def test_a_replacement_needs_room_in_the_quota(stack, fake):
    def document(*names):
        return template(*(resource(name, "Router", "") for name in names))

    fake[FakeNeutron].quotas["routers"] = 2
    await stack.apply(document("a", "b"))
    assert "the quota of router is 2" in await stack.refusal(document("a", "b"), replace=["a"])
    await stack.apply(document("a", "c"))
    fake[FakeNeutron].quotas["routers"] = 3
    await stack.apply(document("a", "c"), replace=["a", "c"])


async def test_a_gateway_changes_its_network_under_a_route_and_a_floating_ip(stack, fake):
    def document(network, hop):
        route = f"router_id: {{get_resource: router}}, destination: 10.9.0.0/24, nexthop: {hop}"
        return template(
            *(NETWORK, ROUTED.replace("public", network), resource("route", "ExtraRoute", route)),
            resource(
                "ip", "FloatingIP", f"floating_network: {network}, port_id: {{get_resource: port}}"
            ),
        )

    await stack.apply(document("public", "203.0.113.9"))
    assert await stack.change(document("backup", "198.51.100.9")) == {"ip", "route"}
