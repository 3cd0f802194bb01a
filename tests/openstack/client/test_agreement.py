"""Logging in and discovery. The fake and the real services both pass these."""

from dataclasses import replace

import pytest

from stoker.plugin import NotFound, Refused
from stoker_openstack import Cloud
from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack.session import BareSession


@pytest.fixture
async def variant(cloud, transport):
    """Makes a `Cloud` like the usual one, but for some of its configuration."""
    made = []

    def make(**changes):
        made.append(Cloud(replace(cloud.config, **changes), transport=transport))
        return made[-1]

    yield make
    for each in made:
        await each.aclose()


async def test_a_token_logs_in_with_or_without_a_project(cloud, variant):
    token = await cloud.token()
    assert token.lifetime == 3600
    for scope in {}, {"project_id": token.project_id}:
        other = variant(auth={"token": token.value, **scope})
        assert await other.scope() == f"project {token.project_id} in RegionOne"
        assert await NETWORKS.find(BareSession(other), "public")


async def test_the_scope_does_not_depend_on_spelling(cloud, admin_cloud, variant):
    other = variant(auth_url=cloud.config.auth_url.removesuffix("/v3") + "/", region=None)
    assert await other.scope() == await cloud.scope() != await admin_cloud.scope()


async def test_no_failure_to_connect_passes_for_a_missing_object(cloud, variant):
    config, neutron = cloud.config, await cloud.root("Neutron", ["network"], 2)
    keystone = await cloud.root("Keystone", ["identity"], 3)
    for broken, message in [
        (
            variant(auth={**config.auth, "password": "wrong"}),
            "cannot log in: Keystone answered 401",
        ),
        (variant(auth={"token": "stale"}), "cannot log in"),
        (variant(auth_url=f"{keystone}/elsewhere"), "cannot log in"),
        (variant(region="Atlantis"), "not public in Atlantis"),
        (variant(services={"network": {"endpoint": keystone}}), "the endpoint is wrong"),
        (variant(services={"network": {"endpoint": f"{neutron}/v2.0"}}), "the endpoint is wrong"),
    ]:
        with pytest.raises(Refused, match=message) as caught:
            await NETWORKS.delete(BareSession(broken), "00000000-0000-0000-0000-000000000000")
        assert not isinstance(caught.value, NotFound)
