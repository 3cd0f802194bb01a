"""Clouds that are older, stricter, slower or larger than the usual one."""

import json
import re

import httpx
import pytest

from stoker import StackFailed
from stoker.plugin import Busy, OutcomeUnknown, Refused
from stoker_openstack import Cloud
from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack.fake import FakeIdentity
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.nova import FakeNova
from tests.openstack.nova.support import SERVICES
from tests.openstack.stacks import open_stack, template

NETWORK = """
net: {type: OS::Neutron::Net, properties: {name: inner}}
sub: {type: OS::Neutron::Subnet, properties: {network: {get_resource: net}, cidr: 10.0.0.0/24}}
"""
SERVER = """
%s:
  type: OS::Nova::Server
  properties: {flavor: m1.tiny, image: tiny, networks: [{network: %s}]}
"""
ROUTED = """
router: {type: OS::Neutron::Router}
leg:
  type: OS::Neutron::RouterInterface
  properties: {router: {get_resource: router}, subnet: {get_resource: sub}}
"""
ROUTE = """
route%d:
  type: OS::Neutron::ExtraRoute
  properties: {router_id: {get_resource: router}, destination: 10.%d.0.0/16, nexthop: 10.0.0.9}
"""


@pytest.fixture
def services():
    return SERVICES


@pytest.fixture
def quirks():
    """Functions that may answer a request in the fake's place."""
    return []


@pytest.fixture
def cloud(fake, quirks):
    def handle(request):
        return next(filter(None, (each(request) for each in quirks)), None) or fake.handle(request)

    return Cloud(fake.config(), transport=httpx.MockTransport(handle))


def error(status, kind, message="No."):
    return httpx.Response(status, json={"NeutronError": {"type": kind, "message": message}})


def answering(line, reply):
    return lambda request: re.search(line, f"{request.method} {request.url.path}") and reply()


def group(*ports, prefix="10.0.0.0/8"):
    rules = [
        {"protocol": "tcp", "port_range_min": n, "port_range_max": n, "remote_ip_prefix": prefix}
        for n in ports
    ]
    return template(
        json.dumps({"g": {"type": "OS::Neutron::SecurityGroup", "properties": {"rules": rules}}})
    )


@pytest.mark.parametrize("kind", ["subnets", "networks"])
@pytest.mark.parametrize("status", [403, 404])
async def test_what_policy_hides_is_left_out_of_attributes(fake, stack, quirks, kind, status):
    neutron = fake[FakeNeutron]
    shared = neutron.add("networks", "operator", name="campus", shared=True)["id"]
    neutron.add("subnets", "operator", network_id=shared, cidr="10.1.0.0/24")
    port = "port: {type: OS::Neutron::Port, properties: {network: campus}}"
    outputs = {"nets": ["vm", "networks"], "subnets": ["port", "subnets"]}
    await stack.apply(template(port))
    quirks.append(answering(f"GET /v2.0/{kind}/", lambda: error(status, "ThingNotFound")))
    found = await stack.apply(template(port, SERVER % ("vm", "campus"), outputs=outputs))
    assert found["nets"][shared] == found["nets"]["campus"] != []
    assert len(found["subnets"]) == (kind != "subnets")


async def test_extensions_that_add_fields_may_be_absent(fake, stack, quirks):
    absent = {"port_security_enabled", "allowed_address_pairs", "qos_policy_id", "tags", "mtu"}
    absent |= {"dns_name", "dns_domain", "binding:vnic_type", "stateful", "extra_dhcp_opts"}

    def without_them(request):
        reply = fake.handle(request)
        if request.url.host.startswith("network") and reply.content:
            strip = lambda found: {k: v for k, v in found.items() if k not in absent}  # noqa: E731
            return httpx.Response(reply.status_code, json=reply.json(object_hook=strip))
        return reply

    quirks.append(without_them)
    port = "port: {type: OS::Neutron::Port, properties: {network: inner, security_groups: [%s]}}"
    server, own = SERVER % ("vm", "inner"), "g: {type: OS::Neutron::SecurityGroup}"
    await stack.apply(template(NETWORK, ROUTED, own, server, port % ""))
    await stack.apply(template(NETWORK, ROUTED, own, server, port % "{get_resource: g}"))
    assert await stack.drift() == {}


async def test_routes_need_no_atomic_extension(fake, stack, quirks):
    quirks.append(answering("_extraroutes", lambda: error(404, "HTTPNotFound", "Not found")))
    for numbers in ([1, 2, 3], [2, 4]):
        await stack.apply(template(NETWORK, ROUTED, *(ROUTE % (n, n) for n in numbers)))
        routes = fake[FakeNeutron].get("routers", stack.ids["router"])["routes"]
        assert sorted(int(each["destination"].split(".")[1]) for each in routes) == numbers


@pytest.mark.parametrize(
    ("reply", "method", "raised"),
    [
        (error(503, "NoNetworkAvailable"), "POST", Refused),
        (error(500, "SubnetAllocationError"), "POST", Refused),
        (error(500, "MechanismDriverError"), "POST", OutcomeUnknown),
        (httpx.Response(408, text="<h1>408 Request Time-out</h1>"), "POST", OutcomeUnknown),
        (httpx.Response(499), "GET", Busy),
    ],
)
async def test_a_refusal_is_told_from_a_lost_reply(session, quirks, clock, reply, method, raised):
    quirks.append(answering("/networks", lambda: reply))
    with pytest.raises(raised):
        await (NETWORKS.create(session, {}) if method == "POST" else NETWORKS.list(session))


@pytest.mark.parametrize("line", ["POST /v3/auth/tokens", "GET /$", "GET /v2.0/networks"])
async def test_an_outage_is_waited_out(stack, quirks, clock, line, with_discovery):
    until = clock() + 40
    quirks.append(answering(line, lambda: clock() < until and httpx.Response(503, text="Away")))
    await stack.apply(template("p: {type: OS::Neutron::Port, properties: {network: public}}"))
    assert clock() > until


async def test_a_delete_waits_a_minute_for_another_service_to_let_go(fake, stack, quirks, clock):
    await stack.apply(template(NETWORK))
    until = clock() + 60
    quirks.append(answering("DELETE", lambda: clock() < until and error(409, "SubnetInUse")))
    await stack.delete()
    assert fake.leftovers() == []


async def test_rules_change_within_their_quota(fake, stack):
    await stack.apply(group(1, 2, 3))
    fake[FakeNeutron].quotas["security-group-rules"] = len(
        fake[FakeNeutron].objects["security-group-rules"]
    )
    await stack.apply(group(1, 2, 3, prefix="10.1.0.0/16"))
    assert await stack.drift() == {}


async def test_the_operators_default_rules_stay(fake, stack):
    neutron = fake[FakeNeutron]
    neutron.given_rules = [{"direction": "ingress", "protocol": "icmp"}]
    for ports in ([22], [80]):
        await stack.apply(group(*ports), refresh=True)
        rules = neutron.where("security-group-rules", security_group_id=stack.ids["g"])
        assert {each["protocol"] for each in rules} == {None, "icmp", "tcp"}
    assert await stack.drift() == {}


@pytest.mark.parametrize(
    ("newest", "asked"), [("2.104", "2.72"), ("2.60", "2.60"), ("2.30", "2.30")]
)
async def test_a_server_is_created_at_the_latest_version_that_both_know(fake, stack, newest, asked):
    fake[FakeNova].microversions = ("2.1", newest)
    await stack.apply(template(NETWORK, SERVER % ("vm", "inner")))
    [create] = [r for r in fake.requests if (r.method, r.url.path[-8:]) == ("POST", "/servers")]
    assert create.headers["OpenStack-API-Version"] == f"compute {asked}"


async def test_a_poll_reads_one_bounded_page(fake, stack):
    await stack.apply(template(NETWORK, *(SERVER % (name, "inner") for name in "abc")))
    lists = [each.url.params for each in fake.requests if each.url.path.endswith("servers/detail")]
    assert lists and all(int(each["limit"]) < 100 and "marker" not in each for each in lists)


@pytest.mark.parametrize("knows_owner", [True, False])
async def test_a_key_pair_is_deleted_only_as_its_own_users(fake, cloud, clock, knows_owner):
    ids, keys = fake[FakeIdentity].user_ids, fake[FakeNova].key_pairs
    async with open_stack(cloud, clock) as stack:
        await stack.apply(template("k: {type: OS::Nova::KeyPair, properties: {name: me@a.test}}"))
        if not knows_owner:  # as in a row that an earlier release stored
            data = await stack.engine.abandon(stack.name)
            del data["resources"]["k"]["stoker"]["data"]["owner"]
            await (await stack.engine.adopt(stack.name, data)).outputs()
        maker, ids["demo"] = ids["demo"], "a-colleague"
        fake[FakeIdentity].tokens.clear()
        theirs = keys["a-colleague", "me@a.test"] = {
            **keys[maker, "me@a.test"],
            "public_key": "ssh-rsa THEIRS",
            "user_id": "a-colleague",
        }
        with pytest.raises(StackFailed, match=r"as th\w+ user"):
            await stack.delete()
        assert len(keys) == 2
        ids["demo"] = maker
    assert [*keys.values()] == [theirs]
