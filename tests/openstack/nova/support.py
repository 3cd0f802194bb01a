"""What the tests of Nova, Cinder and EC2 share."""

import json
from pathlib import Path

import anyio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from stoker.plugin import NotFound
from stoker_openstack import Cloud
from stoker_openstack.apis.cinder import VOLUMES
from stoker_openstack.apis.neutron import FLOATING_IPS, NETWORKS, PORTS, ROUTERS, SECURITY_GROUPS
from stoker_openstack.apis.nova import SERVER_GROUPS, SERVERS
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.keystone import FakeKeystone
from tests.openstack.fake.nova import FakeNova
from tests.openstack.fake.one_external_network import OneExternalNetwork

SERVICES = [FakeKeystone, OneExternalNetwork, FakeGlance, FakeCinder, FakeNova]
TEMPLATES = Path(__file__).with_name("templates")

NETWORK = """
net: {type: OS::Neutron::Net}
subnet: {type: OS::Neutron::Subnet, properties: {network: {get_resource: net}, cidr: 10.0.0.0/24}}
"""
ROUTED = """
router: {type: OS::Neutron::Router, properties: {external_gateway_info: {network: public}}}
uplink:
  type: OS::Neutron::RouterInterface
  properties: {router: {get_resource: router}, subnet: {get_resource: subnet}}
"""
PORT = "port: {type: OS::Neutron::Port, properties: {network: {get_resource: net}}}"


def ref(name):
    return {"get_resource": name}


def part(name, kind, definition=None, /, **properties):
    """One resource, for `template`. A property that is None is left out."""
    given = {key: each for key, each in properties.items() if each is not None}
    return json.dumps({name: {"type": kind, "properties": given, **(definition or {})}})


def server(definition=None, /, **properties):
    defaults = {"image": "tiny", "flavor": "m1.tiny", "networks": [{"allocate_network": "none"}]}
    return part("server", "OS::Nova::Server", definition, **defaults | properties)


def volume(definition=None, /, **properties):
    return part("volume", "OS::Cinder::Volume", definition, **{"size": 1} | properties)


def public_key():
    key = Ed25519PrivateKey.generate().public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


async def everything(session):
    """What the services list for the caller's project, each as a short text."""
    project, found = (await session.client(Cloud).token()).project_id, []
    for kind in (SERVERS, SERVER_GROUPS, VOLUMES):
        found += [f"{kind.noun} {each['id']}" for each in await kind.list(session)]
    for kind in (NETWORKS, PORTS, ROUTERS, FLOATING_IPS, SECURITY_GROUPS):
        listed = await kind.list(session, project_id=project)
        found += [f"{kind.noun} {each['id']}" for each in listed if each.get("name") != "default"]
    return found


async def until(question):
    """The first true answer."""
    with anyio.fail_after(300):
        while not (answer := await question()):  # noqa: ASYNC110
            await anyio.sleep(0.5)
    return answer


async def settled(session, collection, id, status):
    """The object, once it is in that state and idle; with None, once it is gone."""

    async def look():
        try:
            live = await collection.show(session, id)
        except NotFound:
            assert status is None
            return True
        return live["status"] == status and not live.get("OS-EXT-STS:task_state") and live

    return await until(look)
