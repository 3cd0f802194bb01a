"""How many requests a command sends, and what it must still find out for itself."""

import json
import os
import subprocess
import sys
from collections import Counter

import anyio
import httpx
import pytest
import respx

from stoker import Engine, InvalidInput, MemoryStore
from stoker_openstack import Cloud
from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.session import BareSession
from tests.openstack.stacks import template

LOGIN = "POST /v3/auth/tokens"
SITE = """
netN: {type: OS::Neutron::Net, properties: {name: netN}}
subnetN: {type: OS::Neutron::Subnet, properties: {network: {get_resource: netN}, cidr: 10.N.0.0/24}}
routerN: {type: OS::Neutron::Router}
linkN:
  type: OS::Neutron::RouterInterface
  properties: {router: {get_resource: routerN}, subnet: {get_resource: subnetN}}
groupN: {type: OS::Neutron::SecurityGroup}
ruleN:
  type: OS::Neutron::SecurityGroupRule
  properties: {security_group: {get_resource: groupN}, protocol: tcp}
portN:
  type: OS::Neutron::Port
  properties: {network: {get_resource: netN}, security_groups: [{get_resource: groupN}]}
"""
SITES = [
    SITE.replace("N:", f"{n}:").replace("N}", f"{n}}}").replace(".N.", f".{n}.") for n in "123"
]
STACK = template(*SITES)
ONE_READ_OF_ALL = {
    "GET /v2.0/networks": 1,
    "GET /v2.0/subnets": 1,
    "GET /v2.0/routers": 1,
    "GET /v2.0/ports": 2,  # once by ID, and once by router
    "GET /v2.0/security-groups": 1,
    "GET /v2.0/security-group-rules": 1,
}


@pytest.fixture
def services():
    return [FakeNeutron]


def settings(fake, user="demo"):
    config = fake.config(user)
    return {"openstack": {"auth_url": config.auth_url, **config.auth}}


@pytest.fixture
def engine(fake, clock):
    """It makes its own clients, as the command's does."""
    with respx.mock(assert_all_called=False) as router:
        router.route().mock(side_effect=fake.handle)
        yield Engine(MemoryStore(), settings=settings(fake), clock=clock)


async def created(engine, fake):
    """Return the IDs by path, once the login of the create has been let go."""
    await (await engine.apply("s", STACK)).outputs()
    await anyio.sleep(60)
    fake.requests.clear()
    return {each.path: each.physical_id for each in await engine.resources("s")}


def reads(fake):
    """The requests for the stack's objects, and not for what describes the cloud."""
    return Counter(each for each in fake.calls() if "/v2.0/" in each and "default" not in each)


async def test_a_plan_and_its_run_log_in_and_discover_once(engine, fake, with_discovery):
    async with engine:
        await (await engine.apply("s", STACK)).outputs()
    assert fake.calls().count(LOGIN) == fake.calls().count("GET /") == 1


async def test_an_apply_with_no_change_sends_nothing(engine, fake):
    async with engine:
        await created(engine, fake)
        await (await engine.apply("s", STACK)).outputs()
    assert fake.calls() == []


async def test_a_refresh_and_a_check_list_each_kind_once(engine, fake):
    async with engine:
        await created(engine, fake)
        await (await engine.apply("s", STACK, refresh=True)).outputs()
        assert reads(fake) == ONE_READ_OF_ALL
        fake.requests.clear()
        await (await engine.check("s")).outputs()
        assert reads(fake) == ONE_READ_OF_ALL


@pytest.mark.parametrize(
    ("save", "exact", "pause"), [(True, False, 0), (False, True, 0), (False, False, 11)]
)
async def test_a_saved_confirmed_or_late_plan_reads_again(engine, fake, save, exact, pause):
    async with engine:
        ids = await created(engine, fake)
        plan = await engine.plan("s", STACK, refresh=True, save=save)
        net = fake[FakeNeutron].get("networks", ids["net1"])
        net["name"] = "drifted"
        await anyio.sleep(pause)
        await (await engine.start(plan, exact=exact)).outputs()
    assert fake[FakeNeutron].get("networks", ids["net1"])["name"] == "net1"


async def test_a_run_reads_again_if_another_came_between(engine, fake):
    async with engine:
        await created(engine, fake)
        plan = await engine.plan("s", STACK, refresh=True, save=False)
        await (await engine.apply("s", STACK)).outputs()
        fake.requests.clear()
        await (await engine.start(plan, exact=False)).outputs()
    assert reads(fake) == ONE_READ_OF_ALL


async def test_a_run_reads_again_what_its_plan_found_gone(engine, fake):
    async with engine:
        ids = await created(engine, fake)
        ports = fake[FakeNeutron].objects["ports"]
        port = ports.pop(ids["port1"])
        plan = await engine.plan("s", STACK, refresh=True, save=False)
        assert [(each.path, each.op) for each in plan.steps] == [("port1", "replace")]
        ports[ids["port1"]] = port
        await (await engine.start(plan, exact=False)).outputs()
    assert "POST /v2.0/ports" not in fake.calls()


async def test_what_a_list_leaves_out_has_not_vanished(engine, fake, monkeypatch):
    def hide_first(call, key, items, id_key="id"):
        return {key: items[1:] if len(call.query.get_list("id")) > 1 else items}

    async with engine:
        ids = await created(engine, fake)
        monkeypatch.setattr(fake[FakeNeutron], "page", hide_first)
        assert (await engine.plan("s", STACK, refresh=True)).empty
    assert sum(f"GET /v2.0/networks/{ids[f'net{n}']}" in fake.calls() for n in "123") == 1


async def test_an_interface_that_is_gone_is_found_among_others(engine, fake):
    async with engine:
        ids = await created(engine, fake)
        ports = fake[FakeNeutron].objects["ports"]
        del ports[next(id for id in ports if ports[id]["device_id"] == ids["router2"])]
        plan = await engine.plan("s", STACK, refresh=True)
    assert [(each.path, each.op) for each in plan.steps] == [("link2", "replace")]


@pytest.mark.parametrize(
    "changed",
    [
        template(*SITES, "more: {type: OS::Neutron::Net}"),
        template(*SITES, "net1: {type: OS::Neutron::Net, properties: {name: new}}"),
        template(*SITES[1:]),
        template(*SITES, outputs={"live": ["net1", "show"]}),
    ],
    ids=["create", "update", "delete", "read"],
)
async def test_nothing_is_done_from_another_project(engine, fake, changed):
    async with engine:
        await created(engine, fake)
        other = engine.tenant("default", settings=settings(fake, "admin"))
        with pytest.raises(InvalidInput, match="it was made in project"):
            await other.apply("s", changed)
    assert {each for each in fake.calls() if not each.startswith("GET")} == {LOGIN}


async def test_only_the_same_tenant_and_credentials_share_a_login(engine, fake):
    identity = fake[FakeIdentity]

    async def token_of_a_run(namespace, user):
        tenant = engine.tenant(namespace, settings=settings(fake, user))
        await (await tenant.apply(f"s{len(fake.requests)}", one)).outputs()
        return fake.requests[-1].headers["X-Auth-Token"]

    one = template("net: {type: OS::Neutron::Net}")
    async with engine:
        first = await token_of_a_run("a", "demo")
        assert identity.tokens[await token_of_a_run("a", "admin")] == "admin"
        assert await token_of_a_run("b", "demo") != first
        assert await token_of_a_run("a", "demo") == first


async def test_a_caller_never_gets_the_token_of_another(engine, fake):
    identity, one = fake[FakeIdentity], template("net: {type: OS::Neutron::Net}")
    async with engine:
        for user in ("demo", "admin", "demo"):
            identity.tokens[token := f"token-{len(fake.requests)}"] = user
            caller = {
                "token": token,
                "token_info": json.dumps(identity._describe(200, token).json()),
            }
            tenant = engine.tenant("a", settings={"caller": caller})
            await (await tenant.apply(token, one)).outputs()
            assert fake.requests[-1].headers["X-Auth-Token"] == token


async def test_a_login_is_let_go_when_it_is_idle_or_old(engine, fake, monkeypatch):
    closed, close = [], httpx.AsyncClient.aclose
    monkeypatch.setattr(httpx.AsyncClient, "aclose", lambda it: closed.append(it) or close(it))

    async def use_after(seconds):
        await anyio.sleep(seconds)
        async with engine.client(Cloud) as cloud:
            await cloud.token()
        return fake[FakeIdentity].logins, len(closed)

    async with engine:
        assert await use_after(0) == await use_after(4) == (1, 0)
        assert await use_after(6) == (2, 1)
        assert [await use_after(4) for _ in range(20)][-1] == (3, 2)
    assert len(closed) == 3


async def test_polling_stops_listing_if_the_filter_is_ignored(fake, clock, monkeypatch):
    session, neutron = BareSession(fake.connect()), fake[FakeNeutron]
    made = [await NETWORKS.create(session, {}) for _ in range(60)]
    monkeypatch.setattr(neutron, "page", lambda call, key, items: {key: made})
    for _ in range(3):
        async with anyio.create_task_group() as tasks:
            for each in made[:2]:
                tasks.start_soon(NETWORKS.watch, session, each["id"])
    assert fake.calls().count("GET /v2.0/networks") == 1


def test_the_command_loads_neither_the_command_of_httpx_nor_requests():
    script = """
import contextlib, sys, stoker.cli
with contextlib.suppress(SystemExit):
    stoker.cli.main()
from stoker.plugin.http import proxy_for
assert proxy_for("https://cloud.test") is None
assert not any(map(sys.modules.get, ("httpx._main", "requests", "pygments")))
"""
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    subprocess.run([sys.executable, "-c", script, "--version"], env=env, check=True)
