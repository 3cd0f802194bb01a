"""The login that Heat's clients are given."""

from pathlib import Path
from types import SimpleNamespace

from stoker_openstack.client.config import Config

from stoker_heat_compat.instances import Logins


async def test_a_remote_stacks_authority_is_trusted_for_the_length_of_the_run():
    async def token():
        ids = {"value": "token", "project_id": "project", "user_id": "user"}
        return SimpleNamespace(catalog=[], region=lambda name: name, **ids)

    async def endpoint(types):
        return "https://identity.cloud.test/v3"

    config = Config(cacert="home.pem", authority="PEM")
    cloud, logins = SimpleNamespace(config=config, token=token, endpoint=endpoint), Logins()
    login = await logins.get(SimpleNamespace(client=lambda kind: cloud), is_needed=True)
    trusted = Path(login.keystone_session.verify)
    assert trusted.read_text() == "PEM"
    await logins.aclose()
    assert not trusted.exists()
