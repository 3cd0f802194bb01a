"""Deployments, snapshots and adoption, for a stack that has members in another region."""

import json

import httpx
import pytest

from stoker import Conflict, InvalidInput
from stoker_openstack import Cloud
from tests.openstack.fake import FakeCloud
from tests.openstack.fake.barbican import FakeBarbican
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.swift import FakeSwift
from tests.openstack.nova.support import SERVICES, part, ref
from tests.openstack.remote.test_regions import LOGIN, secret
from tests.openstack.snapshots.test_restore import restore, take, volume
from tests.openstack.stacks import template

SERVER = part("server", "OS::Heat::DeployedServer", software_config_transport="POLL_TEMP_URL")


class TwoRegions(httpx.AsyncBaseTransport):
    """The region `two` has a Swift and a Cinder of its own."""

    def __init__(self):
        self.home = FakeCloud(*SERVICES, FakeSwift, FakeBarbican)
        self.far = FakeCloud(*SERVICES, FakeSwift)
        self.far.services["identity"] = self.home.services["identity"]
        for entry in self.home.catalog:
            url = httpx.URL(entry["endpoints"][0]["url"])
            url = str(url.copy_with(host=f"{url.host}.two"))
            entry["endpoints"].append({"interface": "public", "region_id": "two", "url": url})

    async def handle_async_request(self, request):
        if not request.url.host.endswith(".two"):
            return await self.home.handle_async_request(request)
        request.url = request.url.copy_with(host=request.url.host.removesuffix(".two"))
        return await self.far.handle_async_request(request)


@pytest.fixture
def regions():
    return TwoRegions()


@pytest.fixture
def cloud(regions):
    return Cloud(regions.home.config(region="RegionOne"), transport=regions)


def far(inner, parameters=None, **context):
    inner = inner | {"parameters": {name: {"type": "string"} for name in parameters or ()}}
    context = context or {"region_name": "two"}
    return part(
        "far", "OS::Heat::Stack", template=json.dumps(inner), parameters=parameters, context=context
    )


def deployment(server, signal="NO_SIGNAL"):
    return part("run", "OS::Heat::SoftwareDeployment", server=server, signal_transport=signal)


FAR_SERVER = far(template(SERVER) | {"outputs": {"id": {"value": ref("server")}}})
TO_FAR = deployment({"get_attr": ["far", "outputs", "id"]})
FROM_FAR = far(template(deployment({"get_param": "id"})), {"id": ref("server")})


@pytest.mark.parametrize("parts", [(FAR_SERVER, TO_FAR), (SERVER, FROM_FAR)], ids=["out", "in"])
async def test_a_deployment_does_not_reach_a_feed_in_another_region(stack, parts):
    assert "cannot write to" in await stack.refusal(template(*parts))
    await stack.apply(template(parts[0]))
    assert "cannot write to" in await stack.refusal(template(*parts))


async def test_a_deployment_beside_its_server_works_in_any_region(stack, regions):
    await stack.apply(template(far(template(SERVER, deployment(ref("server"))))))
    assert regions.far[FakeSwift].containers and not regions.home[FakeSwift].containers


async def test_a_deployment_that_no_plan_could_refuse_can_be_deleted(stack, regions):
    either = json.loads(TO_FAR)["run"] | {"depends_on": "server"}
    document = template(SERVER, FAR_SERVER, json.dumps({"run": either}))
    assert "uses Swift in" in await stack.failure(document)
    await stack.delete()
    assert regions.far[FakeSwift].leftovers() == []


async def test_a_region_with_no_swift_needs_a_server_for_signals(stack, regions):
    [swift] = (each for each in regions.home.catalog if each["type"] == "object-store")
    swift["endpoints"].pop()
    inner = template(SERVER, deployment(ref("server"), "TEMP_URL_SIGNAL"))
    assert "stoker serve" in await stack.refusal(template(far(inner)))


async def test_a_disk_is_copied_and_restored_in_its_own_region(stack, regions):
    cinder, document = regions.far[FakeCinder], template(far(volume()))
    snapshot = await take(stack, document)
    assert await restore(stack, snapshot) == stack.ids
    assert len(cinder.restores) == 1 and await stack.changes(document) == {}
    await stack.delete()
    await (await stack.engine.delete(snapshot)).outputs()
    assert cinder.leftovers() == []


async def test_a_disk_under_other_credentials_is_not_copied(stack, session):
    login = await secret(session, {"auth_type": "v3password", "auth": LOGIN})
    await stack.apply(template(far(volume(), credential_secret_id=login)))
    with pytest.raises(Conflict, match="cannot hold far/data: it is under other credentials"):
        await stack.engine.snapshot(stack.name)


async def test_heats_remote_stack_is_not_adopted_and_the_way_round_is_given(stack):
    document = template(SERVER, far(volume(), {"id": ref("server")}))
    done = {"action": "CREATE", "status": "COMPLETE"}
    resources = {name: done | {"resource_id": f"{name}-id"} for name in document["resources"]}
    with pytest.raises(InvalidInput, match=r"(?s)far-id as a stack of its own.*Retain"):
        await stack.engine.adopt(stack.name, {"template": document, "resources": resources})
    assert await stack.engine.stacks() == []
