"""Heat's own classes, and a plugin from a folder, on the real services that `OS_*` describe."""

import uuid

import pytest
import yaml
from stoker_openstack import Cloud

STACK = """
net: {type: Heat::OS::Neutron::Net, properties: {name: NAME-WORD}}
subnet:
  type: Heat::OS::Neutron::Subnet
  properties: {name: NAME-WORD, network: {get_resource: net}, cidr: 10.77.0.0/24}
pool:
  type: Heat::OS::Neutron::SubnetPool
  properties: {name: NAME-WORD, prefixes: [10.78.0.0/16]}
scope: {type: Heat::OS::Neutron::AddressScope, properties: {name: NAME-WORD}}
router:
  type: Heat::OS::Neutron::Router
  properties: {name: NAME-WORD, external_gateway_info: {network: public}}
interface:
  type: Heat::OS::Neutron::RouterInterface
  properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
group: {type: Heat::OS::Neutron::SecurityGroup, properties: {name: NAME-WORD}}
port:
  type: Heat::OS::Neutron::Port
  properties:
    name: NAME-WORD
    network: {get_resource: net}
    security_groups: [{get_resource: group}]
volume: {type: Heat::OS::Cinder::Volume, properties: {name: NAME-WORD, size: 1}}
servers: {type: Heat::OS::Nova::ServerGroup, properties: {name: NAME-WORD}}
labelled: {type: Acme::LabelledNetwork, properties: {label: NAME-WORD}}
"""
LISTS = {
    "network": [
        f"/v2.0/{kind}"
        for kind in (
            "networks", "subnets", "subnetpools", "address-scopes", "routers", "security-groups",
            "ports",
        )
    ],
    "block-storage": ["/volumes"],
    "compute": ["/os-server-groups"],
}  # fmt: skip


async def names(cloud, prefix):
    """The names that start with the prefix, asked of the services themselves."""
    found = []
    for service, paths in LISTS.items():
        for path in paths:
            url = await cloud.endpoint([service]) + path
            page = (await cloud.send(service, "GET", url, headers={})).json()
            [listed] = (each for key, each in page.items() if not key.endswith("_links"))
            found += [each["name"] for each in listed if (each["name"] or "").startswith(prefix)]
    return found


@pytest.mark.filterwarnings("ignore")
async def test_ten_of_heats_types_and_a_plugin_live_their_life_cycle(open_stack):
    name = f"compat-{uuid.uuid4().hex[:8]}"

    def resources(word):
        return yaml.safe_load(STACK.replace("NAME", name).replace("WORD", word))

    async with Cloud.from_env() as cloud, open_stack(clients=[cloud]) as stack:
        before = await stack.apply(resources("a"))
        assert await names(cloud, name) == [f"{name}-a"] * 10
        assert before["port"].attributes["fixed_ips"][0]["ip_address"].startswith("10.77.0.")
        after = await stack.apply(resources("b"))
        assert await names(cloud, name) == [f"{name}-b"] * 10
        replaced = {path for path in after if after[path].physical_id != before[path].physical_id}
        assert replaced == {"servers"}
        await stack.delete()
        assert await names(cloud, name) == []
