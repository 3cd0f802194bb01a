"""Instances in a VPC."""

import pytest

from stoker_openstack.apis.neutron import PORTS
from tests.openstack.aws_network.test_stacks import ec2, vpc
from tests.openstack.nova.support import ref


@pytest.mark.parametrize(
    "place", [{"SubnetId": ref("subnet")}, {"NetworkInterfaces": [ref("nic")]}]
)
async def test_an_instance_outlasts_its_subnet(stack, session, place):
    web = ec2("web", "Instance", ImageId="tiny", InstanceType="m1.tiny", **place)
    await stack.apply(vpc("10.120.1.10", web))
    assert await stack.change(vpc("10.120.1.10", web, cidr="10.120.0.0/23")) == {"subnet", "nic"}
    [port] = await PORTS.list(session, device_id=stack.ids["web"])
    assert port["fixed_ips"][0]["subnet_id"] == stack.ids["subnet"]
