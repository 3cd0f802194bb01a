"""Changes that Neutron would refuse halfway, which a plan must refuse first."""

import pytest

from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SUBNET_POOLS,
    TRUNKS,
    Neutron,
)
from tests.openstack.neutron_extensions.support import NETWORK, ROUTED, made, port, ref
from tests.openstack.neutron_extensions.test_rare_paths import tagged
from tests.openstack.stacks import template


def trunk(*sub_ports):
    return template(
        *(NETWORK, port("parent"), port("child"), port("theirs")),
        made("small", "Net", value_specs={"mtu": 1280}),
        made("narrow", "Port", network=ref("small")),
        made("trunk", "Trunk", port=ref("narrow"), sub_ports=[]),
        made("wide", "Trunk", port=ref("parent"), sub_ports=[*sub_ports]),
    )


async def test_a_subport_cannot_take_the_tag_of_another_tools(stack, session):
    await stack.apply(trunk(tagged(ref("child"), 1)))
    url = TRUNKS.url(stack.ids["wide"], "add_subports")
    theirs = {"port_id": stack.ids["theirs"], "segmentation_type": "vlan", "segmentation_id": 2}
    await session.client(Neutron).put(url, {"sub_ports": [theirs]})
    assert "has the tag 2" in await stack.refusal(trunk(tagged(ref("child"), 2)))


async def test_a_subport_cannot_be_wider_than_its_parent(stack):
    await stack.apply(document := trunk())
    document["resources"]["trunk"]["properties"]["sub_ports"] = [tagged(ref("child"), 1)]
    assert "MTU" in await stack.refusal(document)


async def test_a_subport_cannot_be_someone_elses_servers(stack, session):
    await stack.apply(trunk(tagged(ref("child"), 1)))
    used = await PORTS.create(session, {"network_id": stack.ids["net"], "device_id": "server"})
    try:
        assert "is in use" in await stack.refusal(trunk(tagged(used["id"], 1)))
    finally:
        await PORTS.delete(session, used["id"])


async def test_a_route_needs_a_next_hop_that_its_router_reaches(stack):
    def document(hop, *more):
        routes = [{"destination": "192.168.7.0/24", "nexthop": hop}]
        own = made("routes", "ExtraRouteSet", router=ref("router"), routes=routes)
        return template(NETWORK, ROUTED, own, *more)

    await stack.apply(document("10.0.0.10"))
    assert "no subnet that has 10.9.0.10" in await stack.refusal(document("10.9.0.10"))
    far = made("far", "Subnet", network=ref("net"), cidr="10.9.0.0/24")
    link = made("far_link", "RouterInterface", router=ref("router"), subnet=ref("far"))
    await stack.apply(document("10.9.0.10", far, link))
    await stack.apply(document("203.0.113.9"))


async def test_a_policy_under_someone_elses_floating_ip_is_not_deleted(admin_stack, admin_session):
    stack, session = admin_stack, admin_session
    await stack.apply(template(made("policy", "QoSPolicy")))
    body = {"floating_network_id": await NETWORKS.find(session, "public")}
    theirs = await FLOATING_IPS.create(session, body | {"qos_policy_id": stack.ids["policy"]})
    try:
        assert theirs["id"] in await stack.refusal(template(made("net", "Net")))
    finally:
        await FLOATING_IPS.delete(session, theirs["id"])


GUESTS = {
    "qos_policy": ("QoSPolicy", NETWORKS, lambda id: {"qos_policy_id": id}),
    "address_scope": (
        "AddressScope",
        SUBNET_POOLS,
        lambda id: {"address_scope_id": id, "name": "theirs", "prefixes": ["10.77.0.0/16"]},
    ),
    "network": ("Net", ROUTERS, lambda id: {"external_gateway_info": {"network_id": id}}),
}


@pytest.mark.parametrize(
    ("of", "way"),
    [*((each, "policy") for each in GUESTS), ("qos_policy", "shared"), ("address_scope", "shared")],
)
async def test_access_does_not_end_under_a_project_that_uses_it(admin_stack, session, of, way):
    type, kind, body = GUESTS[of]
    action = "access_as_external" if of == "network" else "access_as_shared"
    share = {"object_type": of, "object_id": ref("it"), "action": action, "target_tenant": "*"}
    closed, policy = [made("it", type)], made("share", "RBACPolicy", **share)
    if of == "network":
        closed.append(made("subnet", "Subnet", network=ref("it"), cidr="10.78.0.0/24"))
    opened = [*closed, policy] if way == "policy" else [made("it", type, shared=True)]
    await admin_stack.apply(template(*opened))
    theirs = await kind.create(session, body(admin_stack.ids["it"]))
    try:
        assert theirs["id"] in await admin_stack.refusal(template(*closed))
    finally:
        await kind.delete(session, theirs["id"])
    await admin_stack.apply(template(*closed))
