"""A VPC and its parts together, judged by what Neutron then holds. These run live too."""

from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, ROUTERS
from stoker_openstack.aws.vpc_routers import main_router, routers_on
from tests.openstack.neutron_extensions.support import left_over
from tests.openstack.nova.support import part, ref
from tests.openstack.stacks import template


def ec2(name, type, **properties):
    return part(name, f"AWS::EC2::{type}", **properties)


def vpc(address, *more, cidr="10.120.1.0/24"):
    return template(
        ec2("vpc", "VPC", CidrBlock="10.120.0.0/16"),
        ec2("subnet", "Subnet", VpcId=ref("vpc"), CidrBlock=cidr),
        ec2("nic", "NetworkInterface", SubnetId=ref("subnet"), PrivateIpAddress=address),
        *more,
        outputs={"address": ["nic", "PrivateIpAddress"]},
    )


TABLE = ec2("table", "RouteTable", VpcId=ref("vpc"))
ASSOCIATION = ec2(
    "link", "SubnetRouteTableAssociation", RouteTableId=ref("table"), SubnetId=ref("subnet")
)
WAY_OUT = (
    ec2("gateway", "InternetGateway"),
    ec2("attachment", "VPCGatewayAttachment", VpcId=ref("vpc"), InternetGatewayId=ref("gateway")),
)
PUBLIC = (
    ec2("ip", "EIP"),
    ec2("binding", "EIPAssociation", EIP=ref("ip"), NetworkInterfaceId=ref("nic")),
)


async def test_a_subnet_leaves_its_route_table_for_the_vpcs_router(stack, session):
    async def gateways():
        return [bool(each["external_gateway_info"]) for each in await ROUTERS.list(session)]

    assert await stack.apply(vpc("10.120.1.10", TABLE, ASSOCIATION, *WAY_OUT)) == {
        "address": "10.120.1.10"
    }
    assert await routers_on(session, stack.ids["subnet"]) == [stack.ids["table"]]
    assert await gateways() == [True, True]

    before = stack.ids["nic"]
    assert await stack.apply(vpc("10.120.1.11", TABLE)) == {"address": "10.120.1.11"}
    assert stack.ids["nic"] != before
    main = await main_router(session, stack.ids["vpc"])
    assert await routers_on(session, stack.ids["subnet"]) == [main["id"]]
    assert await gateways() == [False, False]

    await stack.delete()
    assert await left_over(session) == []


async def test_a_public_address_follows_its_subnet(stack, session):
    async def router():
        address = await FLOATING_IPS.show(session, stack.ids["ip"])
        assert address["port_id"] == (await PORTS.show(session, stack.ids["nic"]))["id"]
        return address["router_id"]

    await stack.apply(vpc("10.120.1.10", *PUBLIC))
    main = await router()
    await stack.apply(vpc("10.120.1.10", *PUBLIC, TABLE, ASSOCIATION))
    assert await router() == stack.ids["table"]
    await stack.apply(vpc("10.120.1.10", *PUBLIC, TABLE, ASSOCIATION, cidr="10.120.0.0/23"))
    assert await router() == stack.ids["table"]
    await stack.apply(vpc("10.120.1.10", *PUBLIC, cidr="10.120.0.0/23"))
    assert await router() == main

    await stack.delete()
    assert await left_over(session) == []
