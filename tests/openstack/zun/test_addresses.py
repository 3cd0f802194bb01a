"""Addresses that more than one object wants, on a Zun that makes ports."""

import pytest

from stoker_openstack.apis.neutron import PORTS
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.zun_ports import FakeZunWithPorts
from tests.openstack.neutron.test_stacks import NETWORK
from tests.openstack.stacks import template


@pytest.fixture
def services():
    return [FakeNeutron, FakeZunWithPorts]


def containers(**hosts):
    def one(name, host):
        place = {"network": {"get_resource": "net"}, "fixed_ip": f"10.0.0.{host}"}
        given = {"image": "nginx", "networks": [place]}
        return f"{name}: {{type: OS::Zun::Container, properties: {given}}}"

    return template(NETWORK, *(one(name, host) for name, host in hosts.items()))


async def test_two_containers_trade_addresses_in_place(stack, session):
    await stack.apply(containers(a=7, b=8))
    assert await stack.change(containers(a=8, b=7)) == set()
    [port] = await PORTS.list(session, device_id=stack.ids["a"])
    assert port["fixed_ips"][0]["ip_address"] == "10.0.0.8"


async def test_someone_elses_address_is_refused(stack, session):
    await stack.apply(containers(a=7))
    theirs = {"network_id": stack.ids["net"], "fixed_ips": [{"ip_address": "10.0.0.8"}]}
    port = await PORTS.create(session, theirs)
    for wanted in (containers(a=8), containers(a=7, b=8)):
        assert "has the address 10.0.0.8" in await stack.refusal(wanted)
    await PORTS.delete(session, port["id"])
