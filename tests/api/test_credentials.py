"""The OpenStack client obeys what the API says of a run's caller."""

import json
from types import SimpleNamespace

import pytest

from stoker import Engine, MemoryStore, StackFailed
from stoker.api import Api, Identity, StaticTokens
from stoker.converge.runtime.session import RunSession
from stoker.plugin import Refused
from stoker_openstack import Cloud, Config
from tests.api.support import hot, thing

KEYSTONE = "https://keystone.invalid"


def about(project):
    times = {"issued_at": "2030-01-01T00:00:00Z", "expires_at": "2030-01-01T01:00:00Z"}
    return {"token": {"user": {"id": "u"}, "project": {"id": project}, **times}}


def cloud_for(**caller):
    sections = {"caller": caller, "openstack": {"region_name": "North"}}
    session = SimpleNamespace(settings=sections.get, may_use_host_credentials=True)
    session.client = lambda kind: None  # so that the login is not kept for another run
    return Cloud.create(session)


@pytest.fixture(autouse=True)
def login(monkeypatch, respx_mock):
    """The server's own, which always lands in the project `granted`."""
    own = {"CLOUD": "", "AUTH_URL": KEYSTONE, "USERNAME": "stoker", "PASSWORD": "its own"}
    for name, value in (own | {"PROJECT_NAME": "service"}).items():
        monkeypatch.setenv(f"OS_{name}", value)
    route = respx_mock.post(f"{KEYSTONE}/v3/auth/tokens")
    return route.respond(201, json=about("granted"), headers={"X-Subject-Token": "the server's"})


async def test_a_served_run_does_not_fall_back_to_the_servers_login(connect, login):
    token = "the-token-of-demo"
    api = connect(auth=StaticTokens({"demo": token}), headers={"X-Auth-Token": token})
    stack = await api.read(await api.create(hot({"net": thing("OS::Neutron::Net")})))
    assert stack["stack_status"] == "CREATE_FAILED"
    assert "--own-credentials" in stack["stack_status_reason"]
    assert not login.called


async def test_a_bare_server_lends_its_login_to_its_own_user(api, login):
    await api.create(hot({"net": thing("OS::Neutron::Net")}))
    assert b"its own" in login.calls.last.request.content


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "has no credentials for"),
        ({"region_name": "North"}, "need an auth_url"),
        ({"auth_url": KEYSTONE, "username": "stoker"}, "the login needs password"),
        ({"cloud": "prod"}, 'setting "cloud"'),
        ({"auth_url": KEYSTONE, "CERT": "~/host.pem"}, 'setting "cert"'),
    ],
)
async def test_a_tenant_gets_no_part_of_the_process_login(engine, login, settings, words):
    tenant = engine.tenant("red", settings={"openstack": settings})
    with pytest.raises(StackFailed, match=words):
        await (await tenant.apply("s", hot({"net": thing("OS::Neutron::Net")}))).outputs()
    assert not login.called


async def test_a_tenant_logs_in_with_its_own_settings_alone(engine, login):
    settings = {"auth_url": KEYSTONE, "username": "red", "password": "of red"}
    tenant = engine.tenant("red", settings={"openstack": settings})
    await (await tenant.apply("s", hot({"net": thing("OS::Neutron::Net")}))).wait()
    user = {"name": "red", "domain": {"id": "default"}, "password": "of red"}
    assert json.loads(login.calls.last.request.content) == {
        "auth": {"identity": {"methods": ["password"], "password": {"user": user}}}
    }


def test_a_caller_with_a_token_learns_how_to_reach_the_cloud_and_no_more():
    own = {"cacert": "ca.pem", "region_name": "North", "password": "p", "cert": "c", "key": "k"}
    api = Api(Engine(MemoryStore(), settings={"openstack": own}), auth=StaticTokens({}))
    tenant = api._tenant(Identity("demo", token="t", token_info=about("demo")))
    config = RunSession(tenant._config, ()).client(Cloud).config
    assert config == Config(cacert="ca.pem", region="North")


async def test_a_callers_token_is_used_and_nothing_can_renew_it(login):
    async with cloud_for(token="the caller's", token_info=json.dumps(about("demo"))) as cloud:
        assert (await cloud.token()).value == "the caller's"
        assert await cloud.scope() == "project demo in North"
        assert not cloud.config.auth and not login.called


async def test_a_granted_login_stays_in_the_stacks_project(login):
    async with cloud_for(project_id="granted") as cloud:
        assert (await cloud.token()).value == "the server's"
    asked = json.loads(login.calls.last.request.content)
    assert asked["auth"]["scope"] == {"project": {"id": "granted"}}
    async with cloud_for(project_id="another") as cloud:
        with pytest.raises(Refused, match="another project"):
            await cloud.token()
