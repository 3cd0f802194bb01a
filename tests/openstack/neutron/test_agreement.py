"""What the types assume of Neutron. The fake and the real service both pass these."""

import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest

from stoker.plugin import Ambiguous, NotFound
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    NETWORKS,
    PORTS,
    ROUTERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SUBNET_POOLS,
    SUBNETS,
    Neutron,
)
from stoker_openstack.client import Rejected


@asynccontextmanager
async def making(session):
    """Gives a function that makes an object, which is deleted afterwards."""

    async def remove(collection, id):
        with suppress(NotFound):
            await collection.delete(session, id)

    async def make(collection, **fields):
        made = await collection.create(session, fields)
        undo.push_async_callback(remove, collection, made["id"])
        return made

    async with AsyncExitStack() as undo:
        yield make


@pytest.fixture
async def make(session):
    async with making(session) as make:
        yield make


@pytest.fixture
async def subnet(make):
    network = await make(NETWORKS)
    return await make(SUBNETS, network_id=network["id"], cidr="10.0.0.9/24", ip_version=4)


async def refusal(request):
    with pytest.raises(Rejected) as caught:
        await request
    assert caught.value.fault.request_id.startswith("req-")
    return caught.value.fault.status, caught.value.fault.kind


async def test_a_missing_object_is_told_from_a_missing_route(session):
    with pytest.raises(NotFound, match="could not be found"):
        await NETWORKS.show(session, str(uuid.uuid4()))
    with pytest.raises(Rejected, match="does not offer DELETE /nothing/1") as caught:
        await session.client(Neutron).delete("/nothing/1")
    assert not isinstance(caught.value, NotFound)


async def test_any_name_is_found_and_twins_are_listed(session, make):
    name = f"a&b=c/../d?e #%41+é {uuid.uuid4()}"
    first = await make(NETWORKS, name=name)
    await make(NETWORKS, name=f"{name}-longer")
    assert await NETWORKS.find(session, name) == first["id"]
    second = await make(NETWORKS, name=name)
    with pytest.raises(Ambiguous) as caught:
        await NETWORKS.find(session, name)
    assert set(caught.value.matches) == {first["id"], second["id"]}


async def test_filters_hold_on_every_page(session, make):
    text = f"to find [stoker:{uuid.uuid4()}]"
    ids = {(await make(NETWORKS, description=text))["id"] for _ in range(3)}
    assert {each["id"] for each in await NETWORKS.list(session, description=text, limit=1)} == ids
    assert {each["id"] for each in await NETWORKS.list(session, id=sorted(ids), limit=2)} == ids
    assert await refusal(NETWORKS.list(session, colour="red")) == (400, "HTTPBadRequest")


async def test_bad_fields_are_refused(session, make):
    for fields in {"tags": ["a"]}, {"name": None}, {"description": "x" * 256}:
        assert (await refusal(make(NETWORKS, **fields)))[0] == 400
    router = await make(ROUTERS)
    hints = ROUTERS.update(session, router["id"], {"availability_zone_hints": ["a"]})
    assert await refusal(hints) == (400, "HTTPBadRequest")


async def test_what_neutron_fills_in(subnet, make):
    assert (subnet["cidr"], subnet["gateway_ip"]) == ("10.0.0.0/24", "10.0.0.1")
    assert subnet["allocation_pools"] == [{"start": "10.0.0.2", "end": "10.0.0.254"}]
    six = await make(SUBNETS, network_id=subnet["network_id"], cidr="fd00::/64", ip_version=6)
    assert six["gateway_ip"] == "fd00::"
    assert six["allocation_pools"] == [{"start": "fd00::1", "end": "fd00::ffff:ffff:ffff:ffff"}]
    pool = await make(SUBNET_POOLS, name="p", prefixes=["10.0.0.0/24", "10.0.1.0/24"])
    assert (pool["prefixes"], int(pool["default_prefixlen"])) == (["10.0.0.0/23"], 8)


async def test_what_a_port_holds(session, subnet, make):
    network = subnet["network_id"]
    port = await make(PORTS, network_id=network)
    same_address = make(PORTS, network_id=network, fixed_ips=port["fixed_ips"])
    assert await refusal(same_address) == (409, "IpAddressAlreadyAllocated")
    same_mac = make(PORTS, network_id=network, mac_address=port["mac_address"])
    assert await refusal(same_mac) == (409, "MacAddressInUse")
    assert (await refusal(PORTS.update(session, port["id"], {"mac_address": None})))[0] == 403
    assert await refusal(SUBNETS.delete(session, subnet["id"])) == (409, "SubnetInUse")
    assert await refusal(NETWORKS.delete(session, network)) == (409, "NetworkInUse")


async def test_a_floating_ip_needs_a_router_and_then_pins_it(session, subnet, make):
    public, neutron = await NETWORKS.find(session, "public"), session.client(Neutron)
    router = await make(ROUTERS, external_gateway_info={"network_id": public})
    port = await make(PORTS, network_id=subnet["network_id"])
    bound = {"floating_network_id": public, "port_id": port["id"]}

    def interface(verb):
        url = ROUTERS.url(router["id"], f"{verb}_router_interface")
        return neutron.put(url, {"subnet_id": subnet["id"]})

    assert await refusal(make(FLOATING_IPS, **bound)) == (
        404,
        "ExternalGatewayForFloatingIPNotFound",
    )
    await interface("add")
    assert await refusal(interface("add")) == (400, "BadRequest")
    address = await make(FLOATING_IPS, **bound)
    assert await refusal(make(FLOATING_IPS, **bound)) == (409, "FloatingIPPortAlreadyAssociated")
    assert await refusal(interface("remove")) == (409, "RouterInterfaceInUseByFloatingIP")
    [inner] = await PORTS.list(session, device_id=router["id"], network_id=subnet["network_id"])
    for pinned in port, inner:
        assert (await refusal(PORTS.update(session, pinned["id"], {"fixed_ips": []})))[0] == 400
    assert await refusal(ROUTERS.delete(session, router["id"])) == (409, "RouterInUse")
    await FLOATING_IPS.delete(session, address["id"])
    await interface("remove")
    assert await refusal(interface("remove")) == (404, "RouterInterfaceNotFoundForSubnet")


async def test_rules_that_mean_the_same_are_duplicates(make):
    group = await make(SECURITY_GROUPS, name="agreement")
    assert [each["direction"] for each in group["security_group_rules"]] == ["egress"] * 2
    base = {"security_group_id": group["id"], "direction": "ingress"}
    everything = {"port_range_min": 1, "port_range_max": 65535, "remote_ip_prefix": "0.0.0.0/0"}
    rule = await make(SECURITY_GROUP_RULES, **base, protocol="6", **everything)
    assert rule["port_range_min"] is None
    twin = make(SECURITY_GROUP_RULES, **base, protocol="tcp", description="other")
    assert await refusal(twin) == (409, "SecurityGroupRuleExists")
    ping = await make(SECURITY_GROUP_RULES, **base, protocol="icmp", ethertype="IPv6")
    assert ping["protocol"] == "ipv6-icmp"
