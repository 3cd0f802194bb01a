"""Stored state may have an object that was released for a successor which then failed."""

import pytest

from stoker import StackFailed
from stoker.plugin import Refused, Resource
from stoker_openstack.apis.keystone import PROJECTS
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS
from stoker_openstack.apis.nova import SERVERS, Nova
from stoker_openstack.apis.octavia import LISTENERS
from stoker_openstack.aws.address import EIP
from stoker_openstack.keystone.tenancy import Project
from stoker_openstack.neutron.floating_ip import FloatingIP
from stoker_openstack.nova.server import Server
from stoker_openstack.octavia.pool import Pool
from tests.openstack.fake.octavia import FakeOctavia
from tests.openstack.nova.support import NETWORK, PORT, ROUTED, SERVICES, part, ref, server
from tests.openstack.stacks import template


@pytest.fixture
def services():
    return [*SERVICES, FakeOctavia]


async def unbind(self, ctx):
    await FLOATING_IPS.update(ctx, ctx.id, {"port_id": None})


async def detach(self, ctx):
    for port in await PORTS.list(ctx, device_id=ctx.id):
        await ctx.client(Nova).delete(SERVERS.url(ctx.id, "os-interface", port["id"]))


async def leave_listener(self, ctx):
    await LISTENERS.update(ctx, self.listener, {"default_pool_id": None})


async def rename(self, ctx):
    await PROJECTS.update(ctx, ctx.id, {"name": ctx.token})


async def refuse(self, ctx):
    raise Refused("there is no room")


ON_PORT = server(networks=[{"port": ref("port")}])
HTTP = {"protocol": "HTTP"}
CASES = {
    Server: ("server", detach, [ON_PORT]),
    FloatingIP: (
        "it",
        unbind,
        [part("it", "OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port"))],
    ),
    EIP: ("it", unbind, [ON_PORT, part("it", "AWS::EC2::EIP", InstanceId=ref("server"))]),
    Pool: (
        "it",
        leave_listener,
        [
            part("lb", "OS::Octavia::LoadBalancer", vip_subnet=ref("subnet")),
            part("web", "OS::Octavia::Listener", loadbalancer=ref("lb"), protocol_port=80, **HTTP),
            part("it", "OS::Octavia::Pool", listener=ref("web"), lb_algorithm="SOURCE_IP", **HTTP),
        ],
    ),
    Project: ("it", rename, [part("it", "OS::Keystone::Project", name="shop")]),
}


@pytest.mark.parametrize("cls", CASES)
async def test_it_takes_back_what_it_released(admin_stack, monkeypatch, cls):
    stack, (path, release, parts) = admin_stack, CASES[cls]
    await stack.apply(document := template(NETWORK, ROUTED, PORT, *parts))
    before = stack.ids
    with monkeypatch.context() as patch:
        patch.setattr(cls, "without", Resource.without)
        patch.setattr(cls, "handle_release", release)
        patch.setattr(cls, "handle_create", refuse)
        with pytest.raises(StackFailed, match="no room"):
            await stack.apply(document, replace=[path])
    await (await stack.engine.rollback(stack.name)).outputs()
    assert await stack.drift() == {}
    await stack.apply(document)
    assert stack.ids == before
