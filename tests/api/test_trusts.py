"""Work with no user present runs on the trust of the user who last changed the stack."""

from types import SimpleNamespace

import httpx
import pytest

from stoker.api import Keystone
from stoker.plugin import Refused
from stoker_openstack.trusts import KeystoneTrustee
from tests.api.test_signals import scaling, signal_url

TEMPLATE = scaling(("up", 1))


@pytest.fixture
def trusts(monkeypatch):
    """A trust is its user's name. Keystone refuses one to the user `limited`."""
    seen = SimpleNamespace(used=[], released=[])

    async def accept(self, caller, earlier):
        if (user := caller["token"]) == "limited":
            raise Refused("an application credential")
        return earlier if earlier == user else user

    async def client(self, caller, trust):
        seen.used += [] if caller["token"] else [trust]

    async def release(self, caller, trust):
        seen.released.append(trust)

    for each in (accept, client, release):
        monkeypatch.setattr(KeystoneTrustee, each.__name__, each)
    return seen


@pytest.fixture
def api(connect, trusts):
    def answer(request):
        user = dict.fromkeys(("id", "name"), request.headers["X-Subject-Token"])
        about = {"user": user, "roles": [{"name": "member"}], "project": {"id": "demo"}}
        return httpx.Response(200, json={"token": about | {"expires_at": "2999-01-01T00:00:00Z"}})

    http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    return connect(auth=Keystone("https://k.invalid", http=http), headers={"X-Auth-Token": "first"})


async def scale(api, url):
    (await api.post(await signal_url(api, url, "up"))).raise_for_status()
    await api.wait_until_idle(url)


@pytest.mark.parametrize(
    ("user", "template", "status", "used", "released"),
    [
        ("first", TEMPLATE, 202, {"first"}, []),
        ("second", TEMPLATE, 202, {"second"}, ["first"]),
        ("second", {"heat_template_version": "wrong"}, 400, {"first"}, ["second"]),
        ("limited", TEMPLATE, 202, set(), ["first"]),
    ],
)
async def test_a_signal_after_an_update(api, trusts, user, template, status, used, released):
    url = await api.create(TEMPLATE)
    api.headers["X-Auth-Token"] = user
    await api.change("PUT", url, {"template": template}, status)
    await scale(api, url)
    assert (set(trusts.used), trusts.released) == (used, released)


async def test_a_stack_that_takes_the_name_without_the_api_gets_no_trust(api, trusts):
    await api.create(TEMPLATE)
    await (await api.tenant.delete("web")).wait()
    await (await api.tenant.apply("web", TEMPLATE)).wait()
    await scale(api, f"/stacks/web/{(await api.tenant.stack('web')).id}")
    assert trusts.used == []
