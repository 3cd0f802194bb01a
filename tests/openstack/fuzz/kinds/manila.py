"""Manila's kinds."""

from dataclasses import replace

from stoker_openstack.apis.manila import (
    SECURITY_SERVICES,
    SHARE_NETWORKS,
    SHARE_TYPES,
    SHARES,
    Manila,
    act,
)
from stoker_openstack.apis.neutron import PORTS
from tests.openstack.fake.manila import FakeManila
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    KEYS,
    NAME,
    Family,
    Kind,
    Listing,
    Prop,
    draw_name,
    draw_unique_name,
    ref,
    required,
    some,
    some_keys,
)


def _network_fits(design, key, network):
    types = [properties_of(design, each)["type"] for each in network.get("security_services", ())]
    subnet = "neutron_subnet" in network and properties_of(design, network["neutron_subnet"])
    is_placed = network.get("neutron_network") in (None, subnet and subnet["network"])
    return is_placed and len({*types}) == len(types)


def _share_fits(design, key, share):
    """It has a share network if its type has share servers, which the default type has not."""
    type = properties_of(design, share["share_type"]) if "share_type" in share else {}
    clients = [each["access_to"] for each in share.get("access_rules", ())]
    network = "share_network" in share and properties_of(design, share["share_network"])
    return (
        len({*clients}) == len(clients)
        and (share["share_protocol"] == "NFS" or not clients)  # CIFS knows users, not addresses
        and type.get("is_public", True)
        and type.get("driver_handles_share_servers", False) == ("share_network" in share)
        and (network is False or "neutron_subnet" in network)
    )


def _access_rule(draw):
    rule = {
        "access_type": "ip",
        "access_to": draw.value(["192.0.2.0/24", "192.0.2.7", "10.0.0.0/8"]),
    }
    return rule | draw.value([{}, {"access_level": "ro"}, {"access_level": "rw"}])


def _network_of_subnet(draw):
    return properties_of(draw.design, draw.needed("neutron_subnet"))["network"]


async def _rename(session, share):
    await SHARES.update(session, share.id, {"display_name": "renamed-by-hand"})


async def _let_all_in(session, share):
    rule = {"access_type": "ip", "access_to": "0.0.0.0/0", "access_level": "rw"}
    await act(session, SHARES, share.id, "allow_access", rule)


async def _drop_services(session, network):
    for each in network.fields["security_services"]:
        body = {"security_service_id": each}
        await act(session, SHARE_NETWORKS, network.id, "remove_security_service", body)


KINDS = {
    "security_service": Kind(
        "OS::Manila::SecurityService",
        {
            "type": required(["ldap", "kerberos", "active_directory"]),
            "name": NAME,
            "description": DESCRIPTION,
            "server": Prop(["192.0.2.10", "192.0.2.11"], 0.6, by_hand="192.0.2.99"),
            "domain": Prop(["a.example", "b.example"]),
            "user": Prop(["ann", "bob"]),
            "password": Prop(["open sesame", "shut sesame"]),
        },
        weight=0.4,
        vanishing=("security service",),
    ),
    "share_network": Kind(
        "OS::Manila::ShareNetwork",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "neutron_subnet": Prop(
                ref("subnet"), 0.9, sets=("neutron_subnet_id", "neutron_net_id")
            ),
            "neutron_network": Prop(_network_of_subnet, 0.3, sets=("neutron_net_id",)),
            "security_services": Prop(
                some(ref("security_service")), 0.6, default=[], by_hand=_drop_services
            ),
        },
        weight=0.6,
        brings={"share": 0.7},
        fits=_network_fits,
        vanishing=("share network",),
    ),
    "share_type": Kind(
        "OS::Manila::ShareType",
        {
            "name": required(draw_unique_name),
            "driver_handles_share_servers": required([True, True, False], sets=("extra_specs",)),
            "snapshot_support": Prop([], 0, default=True),
            "is_public": Prop([False], 0.1, default=True, sets=("share_type_access:is_public",)),
            "extra_specs": Prop(some_keys(["a:tier", "a:team"], ["gold", 3]), default={}),
        },
        weight=0.4,
        vanishing=("share type",),
    ),
    "share": Kind(
        "OS::Manila::Share",
        {
            "share_protocol": required(["NFS", "NFS", "CIFS"]),
            "size": required([1, 2, 3]),
            "name": Prop(draw_name, 0.5, by_hand=_rename),
            "description": Prop(DESCRIPTION.draw),
            "metadata": Prop(KEYS, 0.3, default={}),
            "access_rules": Prop(some(_access_rule, 3), 0.6, default=[], by_hand=_let_all_in),
            "share_type": Prop(ref("share_type"), 0.7),
            "share_network": Prop(ref("share_network"), 0.6),
        },
        weight=1.5,
        fits=_share_fits,
        vanishing=("share",),
    ),
}


async def _more_of_network(project, network):
    listed = await SECURITY_SERVICES.list(project.session, share_network_id=network["id"])
    return {"security_services": [each["id"] for each in listed]}


async def _more_of_share(project, share):
    listed = (await act(project.session, SHARES, share["id"], "access_list"))["access_list"]
    return {"access_rules": [[each["access_to"], each["access_level"]] for each in listed]}


LISTINGS = [
    # A share server has ports, and may outlast its shares.
    *(
        replace(each, only=lambda project, port: port["device_owner"] != "manila:share")
        for each in neutron.LISTINGS
        if each.collection is PORTS
    ),
    Listing(SHARE_TYPES, is_shared=True, repeats=("required_extra_specs",)),
    Listing(SECURITY_SERVICES, repeats=("share_networks",)),
    Listing(
        SHARE_NETWORKS,
        # All but the first are filled in by its first share, and stay.
        repeats=(
            "services",
            "cidr",
            "gateway",
            "ip_version",
            "mtu",
            "network_type",
            "segmentation_id",
        ),
        more=_more_of_network,
    ),
    Listing(SHARES, repeats=("rules", "share_type_name", "volume_type"), more=_more_of_share),
]
FAMILY = Family(Manila, KINDS, LISTINGS, (FakeManila,), admin_paths=r"/v2/(\w+/)?types\b")
