"""A stack that the cloud's Heat made is adopted, updated and deleted by stoker.

Heat must have `enable_stack_abandon`, as it does under `python -m tests.benchmarks.own_cloud`.
"""

import secrets
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from stoker import Engine, MemoryStore
from stoker.plugin import NotFound, ResourceError
from stoker_openstack.apis.neutron import Neutron
from stoker_openstack.apis.nova import Nova
from tests.openstack.live.heat import Heat

ROOT = """
heat_template_version: 2021-04-16
parameters:
  count: {type: number}
  public_key: {type: string, hidden: true}
  label: {type: string}
resources:
  key:
    type: OS::Nova::KeyPair
    properties: {name: {get_param: OS::stack_name}, public_key: {get_param: public_key}}
  password: {type: OS::Heat::RandomString}
  network:
    type: OS::Neutron::Net
    properties: {name: {get_param: label}}
  subnet:
    type: OS::Neutron::Subnet
    properties: {network: {get_resource: network}, cidr: 10.77.0.0/24}
  router:
    type: OS::Neutron::Router
    properties: {external_gateway_info: {network: public}}
  uplink:
    type: OS::Neutron::RouterInterface
    properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
  firewall:
    type: OS::Neutron::SecurityGroup
    properties: {rules: [{protocol: icmp}]}
  port:
    type: OS::Neutron::Port
    properties: {network: {get_resource: network}, security_groups: [{get_resource: firewall}]}
  address:
    type: OS::Neutron::FloatingIP
    depends_on: uplink
    properties: {floating_network: public, port_id: {get_resource: port}}
  tier:
    type: tier.yaml
    properties:
      count: {get_param: count}
      key: {get_resource: key}
      subnet: {get_resource: subnet}
      owner: {get_param: OS::stack_id}
outputs:
  password: {value: {get_attr: [password, value]}}
  network: {value: {get_resource: network}}
  router: {value: {get_resource: router}}
  firewall: {value: {get_resource: firewall}}
  address: {value: {get_resource: address}}
  servers: {value: {get_attr: [tier, servers]}}
"""
TIER = """
heat_template_version: 2021-04-16
parameters:
  count: {type: number}
  key: {type: string}
  subnet: {type: string}
  owner: {type: string}
resources:
  servers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def:
        type: OS::Nova::Server
        properties:
          image: tiny
          flavor: m1.tiny
          key_name: {get_param: key}
          networks: [{subnet: {get_param: subnet}}]
          metadata: {owner: {get_param: owner}}
outputs:
  servers: {value: {get_attr: [servers, refs]}}
"""


@pytest.fixture
async def heat(cloud):
    heat = Heat(cloud)
    try:
        await heat.get("/stacks/none/00000000-0000-0000-0000-000000000000/export")
    except NotFound:
        return heat
    except ResourceError as error:
        if "not supported" in str(error):
            pytest.fail(f"it needs a Heat with enable_stack_abandon: {error}")
        raise


async def test_a_nested_stack_leaves_heat(cloud, heat):
    nova, neutron, name = Nova(cloud), Neutron(cloud), f"leaving-{secrets.token_hex(4)}"
    key = generate_private_key(65537, 2048).public_key()
    public_key = key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    parameters = {"count": 2, "public_key": public_key, "label": name}
    path = await heat.create_stack(name, ROOT, files={"tier.yaml": TIER}, parameters=parameters)
    try:
        await heat.reaches(path, "CREATE_COMPLETE")
        shown = (await heat.get(path))["stack"]
        made = {each["output_key"]: each["output_value"] for each in shown["outputs"]}

        async def world():
            ports = await neutron.get("/ports", network_id=made["network"])
            servers = await nova.list("/servers/detail", "servers", {})
            return (
                {each["id"]: each["revision_number"] for each in ports["ports"]},
                {s["id"]: s["updated"] for s in servers if s["metadata"] == {"owner": shown["id"]}},
            )

        ports, servers = await world()
        assert servers.keys() == set(made["servers"]) and len(ports) == 4

        async with Engine(MemoryStore(), clients=[cloud]) as engine:
            adopting = await engine.adopt(name, await heat.get(f"{path}/export"))
            assert await adopting.outputs() == made
            assert (await engine.plan(name, existing=True)).empty
            assert (await engine.plan(name, existing=True, refresh=True)).steps == ()
            assert await world() == (ports, servers)

            changes = {"count": 1, "label": f"{name}-ours"}
            await (await engine.apply(name, existing=True, parameters=changes)).outputs()
            network = (await neutron.get(f"/networks/{made['network']}"))["network"]
            ports, servers = await world()
            assert network["name"] == changes["label"]
            assert [*servers] == made["servers"][:1] and len(ports) == 3

            await (await engine.delete(name)).outputs()
        assert await world() == ({}, {})
        for service, gone in [
            (nova, f"/os-keypairs/{name}"),
            (neutron, f"/networks/{made['network']}"),
            (neutron, f"/routers/{made['router']}"),
            (neutron, f"/security-groups/{made['firewall']}"),
            (neutron, f"/floatingips/{made['address']}"),
        ]:
            with pytest.raises(NotFound):
                await service.get(gone)
    finally:
        with suppress(NotFound):
            await heat.delete(path)  # its record, and whatever a failure has left
