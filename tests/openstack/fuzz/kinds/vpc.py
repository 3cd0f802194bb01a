"""The kinds of an AWS VPC, and a floating IP that leads into one. Addresses are as Neutron's."""

from dataclasses import replace

from stoker_openstack.apis.neutron import NETWORKS, ROUTERS, Neutron
from tests.openstack.fuzz.design import of_kind, properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    Family,
    Kind,
    Prop,
    given,
    ref,
    required,
    some,
)


def _vpc_of(design, reference):
    return properties_of(design, reference)["VpcId"]


def _tables(design, key, attachment):
    return list(of_kind(design, "route_table", VpcId=attachment["VpcId"]))


def _attached(design, key, attachment):
    return [*given("public"), *({"ref": each} for each in _tables(design, key, attachment))]


def _way_out(design, key, floating_ip):
    subnet = properties_of(design, floating_ip["port_id"])["SubnetId"]
    attachments = of_kind(design, "vpc_attachment", VpcId=_vpc_of(design, subnet))
    return [*attachments, *of_kind(design, "table_association", SubnetId=subnet)] * bool(
        attachments
    )


def _interface_fits(design, key, interface):
    subnet = interface["SubnetId"]["ref"]
    is_placed = interface.get("PrivateIpAddress", {"in": subnet})["in"] == subnet
    return is_placed and neutron.groups_fit(design, interface.get("GroupSet", ()))


_VPC = required(ref("vpc"))
_SUBNET = required(ref("vpc_subnet"))

KINDS = {
    "vpc": Kind(
        "AWS::EC2::VPC",
        {"CidrBlock": Prop(["10.0.0.0/8", "10.0.0.0/12"], 0.7)},
        weight=0.3,
        brings={"vpc_subnet": 0.9, "vpc_attachment": 0.7},
    ),
    "vpc_subnet": Kind(
        "AWS::EC2::Subnet",
        {
            "VpcId": _VPC,
            "CidrBlock": required(
                [f"10.{n}.0.0/{size}" for n in range(7, 12) for size in (16, 17)]
            ),
            "AvailabilityZone": Prop(["nova", "other"]),
        },
        weight=0.7,
        claims=lambda design, key, own: [("prefix", own["CidrBlock"].partition("/")[0])],
    ),
    "route_table": Kind(
        "AWS::EC2::RouteTable",
        {"VpcId": _VPC},
        weight=0.5,
        brings={"table_association": 0.6},
        # An attachment cannot wait for the members of a group, so the key is wrapped.
        claims=lambda design, key, own: [("table", (key,))],
        implies=lambda design, key, own: given("public"),
        vanishing=("router",),
    ),
    "table_association": Kind(
        "AWS::EC2::SubnetRouteTableAssociation",
        {"RouteTableId": required(ref("route_table")), "SubnetId": _SUBNET},
        fits=lambda design, key, own: (
            _vpc_of(design, own["RouteTableId"]) == _vpc_of(design, own["SubnetId"])
        ),
        claims=lambda design, key, own: [("routed", own["SubnetId"]["ref"])],
        implies=lambda design, key, own: [_vpc_of(design, own["SubnetId"])],
    ),
    "internet_gateway": Kind("AWS::EC2::InternetGateway", {}, weight=0.1),
    "vpc_attachment": Kind(
        "AWS::EC2::VPCGatewayAttachment",
        {"VpcId": _VPC, "InternetGatewayId": Prop(ref("internet_gateway"), 0.6)},
        weight=0.5,
        claims=lambda design, key, own: [("gateway", own["VpcId"]["ref"])],
        needs=_tables,
        implies=_attached,
        vanishing=("gateway",),
    ),
    "network_interface": Kind(
        "AWS::EC2::NetworkInterface",
        {
            "SubnetId": _SUBNET,
            "PrivateIpAddress": Prop(
                lambda draw: neutron.own_address(draw, draw.properties["SubnetId"]), 0.5
            ),
            "GroupSet": Prop(some(ref("security_group")), 0.3, sets=("security_groups",)),
            "Description": Prop(DESCRIPTION.draw, sets=("description",)),
        },
        brings={"vpc_floating_ip": 0.4},
        fits=_interface_fits,
        claims=lambda design, key, own: neutron.address_claims(own.get("PrivateIpAddress")),
        vanishing=("port",),
    ),
    "vpc_floating_ip": Kind(
        "OS::Neutron::FloatingIP",
        {
            "floating_network": required(given("public")),
            "port_id": required(ref("network_interface")),
        },
        weight=0.4,
        fits=lambda *resource: bool(_way_out(*resource)),
        claims=lambda design, key, own: [("has a floating IP", own["port_id"]["ref"])],
        needs=_way_out,
        vanishing=("floating IP", "binding"),
    ),
}


async def _more_of_router(project, router):
    """A VPC's own router is a part of it, and has its network's name."""
    networks = await NETWORKS.named(project.session, router["name"], project_id=project.id)
    return {"vpc": networks[0]["id"] if networks else None}


LISTINGS = [
    replace(each, more=_more_of_router, holders=lambda router: (router["vpc"],))
    for each in neutron.LISTINGS
    if each.collection is ROUTERS
]
FAMILY = Family(Neutron, KINDS, LISTINGS)
