"""OS::Heat::Stack on two fake clouds, which stand for two regions or two providers."""

import json

import httpx
import pytest

from stoker import InvalidInput
from stoker_openstack import Cloud
from stoker_openstack.apis.barbican import SECRETS
from stoker_openstack.client.remote import RemoteCloud
from tests.openstack.fake import FakeCloud
from tests.openstack.fake.barbican import FakeBarbican
from tests.openstack.fake.cloud import PASSWORD
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.stacks import template

INNER = template(
    "net: {type: OS::Neutron::Net, properties: {name: far}}", outputs={"n": ["net", "name"]}
)


def remote(**context):
    properties = {"template": json.dumps(INNER), "context": context}
    outputs = {"n": ["far", "outputs", "n"], "name": ["far", "stack_name"]}
    return template(
        json.dumps({"far": {"type": "OS::Heat::Stack", "properties": properties}}), outputs=outputs
    )


class Regions(httpx.AsyncBaseTransport):
    """A cloud whose regions `two` and `three` have Neutrons of their own."""

    def __init__(self):
        self.home = FakeCloud(FakeNeutron, FakeBarbican)
        self.clouds = {name: FakeCloud(FakeNeutron) for name in ("two", "three")}
        [entry] = (each for each in self.home.catalog if each["type"] == "network")
        for name, cloud in self.clouds.items():
            cloud.services["identity"] = self.home.services["identity"]
            url = f"https://network.cloud.test.{name}"
            entry["endpoints"].append({"interface": "public", "region_id": name, "url": url})

    async def handle_async_request(self, request):
        host, _, region = request.url.host.rpartition(".")
        if region in self.clouds:
            request.url = request.url.copy_with(host=host)
        return await self.clouds.get(region, self.home).handle_async_request(request)

    def with_networks(self):
        clouds = {"home": self.home, **self.clouds}
        return [name for name, each in clouds.items() if each[FakeNeutron].leftovers()]


@pytest.fixture
def regions():
    return Regions()


@pytest.fixture
def cloud(regions):
    return Cloud(regions.home.config(region="RegionOne"), transport=regions)


async def test_its_members_are_made_in_its_region_and_move_with_it(stack, regions):
    outputs = await stack.apply(remote(region_name="two"))
    assert outputs["n"] == "far" and outputs["name"].startswith(f"{stack.name}-far-")
    assert regions.with_networks() == ["two"]
    assert (await stack.steps(remote(region_name="three")))["far"] == "replace"
    await stack.apply(remote(region_name="three"))
    assert regions.with_networks() == ["three"]
    await stack.delete()
    assert regions.with_networks() == []
    assert regions.home.services["identity"].logins == 1


async def test_naming_the_region_that_it_is_in_replaces_nothing(stack):
    await stack.apply(remote())
    ids = stack.ids
    await stack.apply(remote(region_name="RegionOne"))
    assert stack.ids == ids


async def test_a_region_that_the_cloud_lacks_is_refused(stack):
    assert "not public in nowhere" in await stack.refusal(remote(region_name="nowhere"))


def test_a_stack_within_a_remote_one_trusts_its_authority(cloud):
    outer = RemoteCloud(cloud, region=None, authority="PEM", verify=True, credential=None)
    inner = RemoteCloud(outer, region="two", authority=None, verify=True, credential=None)
    assert inner.config.authority == "PEM"


async def secret(session, payload):
    body = {"payload": json.dumps(payload), "payload_content_type": "text/plain"}
    return (await SECRETS.create(session, body))["secret_ref"]


LOGIN = {
    "auth_url": "https://identity.cloud.test",
    "username": "admin",
    "password": PASSWORD,
    "project_name": "admin",
}


async def test_a_credential_that_is_gone_does_not_pass_for_a_finished_delete(
    stack, session, regions
):
    reference = await secret(session, {"auth_type": "v3password", "auth": LOGIN})
    await stack.apply(remote(credential_secret_id=reference))
    [network] = regions.home[FakeNeutron].where("networks", name="far")
    assert network["project_id"] == regions.home.services["identity"].project_ids["admin"]

    held = regions.home[FakeBarbican].stored["/secrets"]
    kept = held.popitem()
    ended = await (await stack.engine.delete(stack.name)).wait()
    assert "cannot read the credential" in ended.reason and regions.with_networks() == ["home"]
    held.update([kept])
    await stack.delete()
    assert regions.with_networks() == []


async def test_a_tenants_credential_leads_only_to_its_own_cloud(stack, session, cloud):
    tenant = stack.engine.tenant("guest", clients=[cloud])

    async def plan(auth_url):
        login = {"auth_type": "password", "auth": LOGIN | {"auth_url": auth_url}}
        document = remote(credential_secret_id=await secret(session, login))
        return await tenant.plan("web", document, save=False)

    with pytest.raises(InvalidInput, match="only this cloud's own Keystone"):
        await plan("https://identity.cloud.test.two")
    assert "far/net" in [step.path for step in (await plan(f"{LOGIN['auth_url']}/v3/")).steps]


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        ([], 'must be JSON with "auth_type"'),
        ({"auth_type": "v3oidcpassword", "auth": LOGIN}, "must be a password"),
        ({"auth_type": "password", "auth": LOGIN | {"cloud": "prod"}}, 'cannot have "cloud"'),
    ],
)
async def test_a_bad_credential_is_refused_and_not_quoted(stack, session, payload, complaint):
    refusal = await stack.refusal(remote(credential_secret_id=await secret(session, payload)))
    assert complaint in refusal and PASSWORD not in refusal
