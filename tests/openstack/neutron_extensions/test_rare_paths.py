"""What `plan` refuses, and clouds that differ from the real one of the tests."""

import pytest

from stoker_openstack.apis.neutron import (
    IKE_POLICIES,
    PORTS,
    QOS_POLICIES,
    ROUTERS,
    TRUNKS,
    Neutron,
)
from tests.openstack.fake.neutron_extensions import TUNNELS, FakeNeutronExtensions
from tests.openstack.neutron_extensions.support import NETWORK, ROUTED, made, port, ref
from tests.openstack.neutron_extensions.test_stacks import vpn
from tests.openstack.stacks import template

ROUTE = {"destination": "192.168.7.0/24", "nexthop": "10.0.0.10"}


@pytest.fixture
def neutron(fake):
    return fake[FakeNeutronExtensions]


def tagged(id, tag):
    return {"port": id, "segmentation_type": "vlan", "segmentation_id": tag}


@pytest.mark.parametrize(
    ("type", "properties", "problem"),
    [
        (
            "Trunk",
            {"port": ref("a"), "sub_ports": [tagged(ref(x), 1) for x in "bc"]},
            "has this tag",
        ),
        ("Quota", {"project": "demo"}, "give at least one of floatingip, network"),
        ("Segment", {"network": "n", "network_type": "vlan", "physical_network": "p"}, "1 to 4094"),
        ("FlowClassifier", {"source_port_range_min": 1}, 'needs the protocol "tcp"'),
        ("IKEPolicy", {"lifetime": {"units": "kilobytes"}}, 'only "seconds"'),
    ],
)
async def test_bad_properties_are_refused(stack, type, properties, problem):
    named = [port(each) for each in "abc"]
    assert problem in await stack.refusal(
        template(NETWORK, *named, made("bad", type, **properties))
    )


async def test_a_missing_extension_is_named(stack, neutron):
    neutron.extensions = ()
    assert 'extension "vpnaas"' in await stack.refusal(template(made("ike", "IKEPolicy")))


async def test_an_older_cloud_has_heats_default_hash(stack, session, neutron):
    neutron.extensions = ("vpnaas",)
    await stack.apply(template(made("ike", "IKEPolicy")))
    assert (await IKE_POLICIES.show(session, stack.ids["ike"]))["auth_algorithm"] == "sha1"


@pytest.mark.parametrize("sign", ["vpn-no-sha1-3des", "floating-ip-router-writable"])
@pytest.mark.parametrize("weak", [{"auth_algorithm": "sha1"}, {"encryption_algorithm": "3des"}])
async def test_an_algorithm_is_refused_only_where_it_has_been_dropped(stack, neutron, sign, weak):
    policy = template(made("ike", "IKEPolicy", **weak))
    neutron.extensions = ("vpnaas", "vpn-aes-ctr", sign)
    assert "no longer takes" in await stack.refusal(policy)
    neutron.extensions = ("vpnaas", "vpn-aes-ctr")
    await stack.apply(policy)


async def test_a_vpn_service_that_no_agent_has_seen_is_replaced(stack, neutron):
    def service(name):
        ends = {"router": ref("router"), "subnet": ref("subnet")}
        return template(NETWORK, ROUTED, made("vpn", "VPNService", name=name, **ends))

    neutron.reports_idle_vpns = False
    await stack.apply(service("first"))
    assert await stack.change(service("second")) == {"vpn"}


async def test_a_tunnel_fails_a_check_in_error_but_not_while_it_is_down(stack, neutron):
    await stack.apply(vpn("first", "10.71.0.0/24"))
    [tunnel] = neutron.all(TUNNELS)
    tunnel["status"] = "DOWN"
    assert await stack.drift() == {}
    tunnel.update(psk="changed-by-hand")
    assert "changed-by-hand" not in (await stack.drift())["tunnel"]
    tunnel["status"] = "ERROR"
    assert "is in state ERROR" in (await stack.drift())["tunnel"]


async def test_a_trunk_keeps_the_subports_that_another_tool_added(stack, session):
    def trunk(tag):
        own = made("trunk", "Trunk", port=ref("a"), sub_ports=[tagged(ref("b"), tag)])
        return template(NETWORK, port("a"), port("b"), port("c"), own)

    await stack.apply(trunk(1))
    theirs = {"port_id": stack.ids["c"], "segmentation_type": "vlan", "segmentation_id": 9}
    url = TRUNKS.url(stack.ids["trunk"], "add_subports")
    await session.client(Neutron).put(url, {"sub_ports": [theirs]})

    async def tags(**options):
        await (await stack.engine.apply(stack.name, trunk(2), **options)).outputs()
        live = await TRUNKS.show(session, stack.ids["trunk"])
        return sorted(each["segmentation_id"] for each in live["sub_ports"])

    assert await tags() == [2, 9]
    assert await tags(refresh=True) == [2]


async def test_a_port_under_someone_elses_trunk_is_not_deleted(stack, session):
    await stack.apply(template(NETWORK, port("a")))
    trunk = await TRUNKS.create(session, {"port_id": stack.ids["a"]})
    assert f"the trunk {trunk['id']}" in await stack.refusal(template(NETWORK))
    await TRUNKS.delete(session, trunk["id"])


async def test_a_route_set_takes_no_route_unless_it_is_imported(stack, session):
    await stack.apply(template(NETWORK, ROUTED))
    router = stack.ids["router"]
    await ROUTERS.update(session, router, {"routes": [ROUTE]})
    routes = template(
        NETWORK, ROUTED, made("set", "ExtraRouteSet", router=ref("router"), routes=[ROUTE])
    )
    assert "has the route to 192.168.7.0/24" in await stack.refusal(routes)

    await stack.apply(routes, imports={"set": router})  # which is the ID that Heat gives it
    assert stack.ids["set"] != router
    await stack.apply(template(NETWORK, ROUTED))
    assert (await ROUTERS.show(session, router))["routes"] == []


async def test_a_minimum_is_fixed_while_a_server_relies_on_it(admin_stack, admin_session):
    def policy(rate):
        rule = made("floor", "QoSMinimumBandwidthRule", policy=ref("qos"), min_kbps=rate)
        return template(NETWORK, made("qos", "QoSPolicy"), rule, port("a", qos_policy=ref("qos")))

    await admin_stack.apply(policy(100))
    await PORTS.update(admin_session, admin_stack.ids["a"], {"device_owner": "compute:nova"})
    assert "make a new policy" in await admin_stack.refusal(policy(200))
    await PORTS.update(admin_session, admin_stack.ids["a"], {"device_owner": ""})


async def test_a_share_by_hand_is_drift(admin_stack, admin_session):
    await admin_stack.apply(template(made("qos", "QoSPolicy")))
    await QOS_POLICIES.update(admin_session, admin_stack.ids["qos"], {"shared": True})
    assert "shared" in (await admin_stack.drift())["qos"]


async def test_a_subnet_is_made_again_with_its_segment(admin_stack):
    def routed(vlan):
        place = {"network_type": "vlan", "physical_network": "rack", "segmentation_id": vlan}
        return template(
            made("net", "Net"),
            made("segment", "Segment", network=ref("net"), **place),
            made(
                "subnet", "Subnet", network=ref("net"), segment=ref("segment"), cidr="10.0.0.0/24"
            ),
        )

    await admin_stack.apply(routed(200))
    assert await admin_stack.change(routed(201)) == {"segment", "subnet"}


async def test_a_tunnels_key_does_not_show(stack, neutron):
    document = vpn("first", "10.71.0.0/24")
    document["outputs"]["all"] = {"value": {"get_attr": ["tunnel", "show"]}}
    await stack.apply(document)
    neutron.stored[TUNNELS][stack.ids["tunnel"]]["psk"] = "not-a-secret-either"
    views = [await stack.drift(), (await stack.plan(document, refresh=True)).to_json()]
    views += [await stack.engine.stack(stack.name), await stack.engine.resources(stack.name)]
    assert "tunnel" in views[0] and "not-a-secret" not in repr(views)
