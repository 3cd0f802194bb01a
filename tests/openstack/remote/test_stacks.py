"""A stack under other credentials, on the fakes and on the real services."""

import json

from stoker_openstack.apis.neutron import NETWORKS
from tests.openstack.stacks import template

STACK = """
secret:
  type: OS::Barbican::Secret
  properties: {payload: {get_param: login}, payload_content_type: text/plain}
remote:
  type: OS::Heat::Stack
  properties:
    context: {region_name: RegionOne, credential_secret_id: {get_resource: secret}}
    parameters: {word: WORD}
    template: |
      heat_template_version: 2021-04-16
      parameters: {word: {type: string}}
      resources: {net: {type: OS::Neutron::Net, properties: {name: {get_param: word}}}}
      outputs: {word: {value: {get_attr: [net, name]}}}
"""


async def test_its_members_belong_to_the_credentials_project(stack, admin_cloud, admin_session):
    config, project = admin_cloud.config, (await admin_cloud.token()).project_id
    auth = {name: value for name, value in config.auth.items() if name != "auth_type"}
    login = json.dumps({"auth_type": "v3password", "auth": {"auth_url": config.auth_url, **auth}})
    for word in ("one", "two"):
        document = template(
            STACK.replace("WORD", word), outputs={"word": ["remote", "outputs", "word"]}
        )
        document["parameters"] = {"login": {"type": "string", "hidden": True}}
        assert await stack.apply(document, parameters={"login": login}) == {"word": word}
        [network] = await NETWORKS.list(admin_session, project_id=project)
        assert (network["id"], network["name"]) == (stack.ids["remote/net"], word)
    await stack.delete()
    assert not await NETWORKS.list(admin_session, project_id=project)
