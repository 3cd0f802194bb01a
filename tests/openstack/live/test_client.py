import uuid
from dataclasses import replace

from stoker_openstack import Cloud
from stoker_openstack.apis.keystone import Keystone
from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack.client.test_agreement import *  # noqa: F403
from tests.openstack.session import BareSession


async def test_an_application_credential_logs_in_by_id_or_by_name(cloud):
    keystone, name = Keystone(cloud), f"test-{uuid.uuid4().hex}"
    path = f"/users/{(await cloud.token()).user_id}/application_credentials"
    [made] = (await keystone.post(path, {"application_credential": {"name": name}})).values()
    try:
        for which in (
            {"application_credential_id": made["id"]},
            {"application_credential_name": name, "username": cloud.config.auth["username"]},
        ):
            auth = which | {"application_credential_secret": made["secret"]}
            async with Cloud(replace(cloud.config, auth=auth)) as other:
                assert await other.scope() == await cloud.scope()
                assert await NETWORKS.find(BareSession(other), "public")
    finally:
        await keystone.delete(f"{path}/{made['id']}")


async def test_a_token_that_a_service_rejects_is_renewed(cloud):
    stale = replace(await cloud.token(), value="stale")
    async with Cloud(cloud.config, token=stale) as other:
        assert await NETWORKS.find(BareSession(other), "public")
        assert (await other.token()).value != "stale"
