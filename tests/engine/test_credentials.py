"""Whose credentials a tenant's run acts with."""

import contextlib
import os

import pytest

from stoker import StackFailed
from stoker.plugin import Client, Refused, Resource, hookimpl
from tests.engine.support import hot, of


class Login(Client):
    """A client that knows nothing of tenants, and falls back on the environment."""

    def __init__(self, who):
        self.who = who

    @classmethod
    def create(cls, session):
        return cls(session.settings("acme").get("who") or os.environ["ACME_WHO"])


class Service(Login):
    @classmethod
    def create(cls, session):
        return cls(session.client(Login).who)


class Cache(Client):
    needs_credentials, who = False, "no one"


class Forgiving(Login):
    @classmethod
    def create(cls, session):
        session.client(Cache)
        session.settings("caller")
        with contextlib.suppress(Refused):
            return cls(session.client(Login).who)
        return cls(os.environ["ACME_WHO"])


class Sdk:
    def __init__(self):
        self.who = os.environ["ACME_WHO"]


class Wrapped(Sdk, Client):
    pass


class Plugin:
    @hookimpl
    def stoker_clients(self):
        return {Sdk: lambda session: Sdk()}


@pytest.fixture
def acts_as(lab, monkeypatch):
    """Runs a tenant's stack, and gives what its handler found."""
    monkeypatch.setenv("ACME_WHO", "the process")
    lab.catalog.register(Plugin())

    async def acts_as(host=None, look=lambda ctx: ctx.client(Login).who, **terms):
        seen = []

        class Witness(Resource, effect_free=True):
            async def handle_create(self, ctx):
                seen.append(look(ctx))

        lab.catalog.add_type("Sim::Witness", Witness)
        async with lab.new_engine(**host or {}) as engine:
            tenant = engine.tenant("red", **terms)
            await (await tenant.apply("s", hot(w=of("Sim::Witness")))).outputs()
        return seen[0]

    return acts_as


HOSTS = {
    "the process": {},
    "a client": {"clients": [Login("a client")]},
    "a setting": {"settings": {"acme": {"who": "a setting"}}},
}
each_host = pytest.mark.parametrize("host", HOSTS)


@each_host
@pytest.mark.parametrize("terms", [{}, {"clients": []}, {"settings": {"other": {"a": "b"}}}])
async def test_a_tenant_that_brought_nothing_is_refused(acts_as, host, terms):
    with pytest.raises(StackFailed, match=r"no credentials for Login.*share_credentials"):
        await acts_as(HOSTS[host], **terms)


@each_host
@pytest.mark.parametrize(
    "terms", [{"clients": [Login("red")]}, {"settings": {"acme": {"who": "red"}}}]
)
async def test_a_tenant_acts_with_what_it_brought(acts_as, host, terms):
    assert await acts_as(HOSTS[host], lambda ctx: ctx.client(Service).who, **terms) == "red"


@each_host
async def test_a_host_can_share(acts_as, host):
    assert await acts_as(HOSTS[host], share_credentials=True) == host


@pytest.mark.parametrize("kind", [Service, Forgiving, Sdk, Wrapped])
async def test_no_kind_of_client_falls_back_on_the_process(acts_as, kind):
    with pytest.raises(StackFailed, match=f"no credentials for {kind.__name__}"):
        await acts_as(look=lambda ctx: ctx.client(kind).who)


async def test_a_client_that_logs_in_nowhere_serves_any_tenant(acts_as):
    assert await acts_as(look=lambda ctx: ctx.client(Cache).who) == "no one"


async def test_a_plugins_own_complaint_about_a_tenants_settings_is_shown(acts_as, monkeypatch):
    monkeypatch.delenv("ACME_WHO")
    with pytest.raises(StackFailed, match="KeyError: 'ACME_WHO'"):
        await acts_as(settings={"acme": {"woh": "red"}})


async def test_a_function_decides_what_each_tenant_gets(acts_as):
    host = {"clients": lambda caller: contextlib.nullcontext([Login(caller.namespace)])}
    assert await acts_as(host) == "red"


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({}, (False, ["refusal"])),
        ({"settings": {"caller": {"project_id": "p"}}}, (False, ["refusal"])),
        ({"settings": {"caller": {"token": "t"}}}, (False, ["token"])),
        ({"share_credentials": True}, (True, [])),
        (
            {"share_credentials": True, "settings": {"caller": {"refusal": ""}}},
            (False, ["refusal"]),
        ),
    ],
)
async def test_both_ways_for_a_plugin_to_ask_agree(acts_as, terms, expected):
    def look(ctx):
        return ctx.may_use_host_credentials, list(ctx.settings("caller"))

    assert await acts_as(look=look, **terms) == expected


async def test_sharing_is_asked_for_with_true_alone(lab):
    with pytest.raises(TypeError, match="share_credentials"):
        lab.engine.tenant("red", share_credentials="false")
