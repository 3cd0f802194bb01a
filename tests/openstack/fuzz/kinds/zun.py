"""Zun's kind."""

from stoker_openstack.apis.zun import CONTAINERS, Zun
from tests.openstack.fake.zun_ports import FakeZunWithPorts
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import KEYS, NAME, Family, Kind, Listing, Prop, required, some


def _network_of(design, nic):
    return nic.get("network") or properties_of(design, nic["port"])["network"]


def _needs(design, key, container):
    networks = (_network_of(design, each) for each in container["networks"])
    return [subnet for each in networks for subnet in neutron.subnets_of(design, each)]


def _nic_fits(design, nic):
    if "port" in nic:
        return neutron.sole_subnet(design, properties_of(design, nic["port"])) is not None
    is_placed = neutron.place_fits(design, nic["network"], None, nic.get("fixed_ip"))
    # A port that Zun has made does not follow a later change of its network's port security.
    is_filtered = neutron.filters(design, nic["network"])
    return is_placed and is_filtered and bool(neutron.subnets_of(design, nic["network"]))


def _claims(design, key, container):
    for nic in container["networks"]:
        yield ("own port", key, _network_of(design, nic)["ref"])
        yield from [("plugged", nic["port"]["ref"])] if "port" in nic else ()
        yield from neutron.address_claims(nic.get("fixed_ip"))
    for each in container.get("mounts", ()):
        yield ("attached", each["volume_id"]["ref"])


def _nic(draw):
    if draw.random.random() < 0.25:
        return {"port": draw.reference("port")}
    return neutron.draw_place(draw)


KINDS = {
    "container": Kind(
        "OS::Zun::Container",
        {
            "image": required(["nginx", "redis"]),
            "name": NAME,
            "command": Prop(["sleep 9", 'sh -c "sleep 9"']),
            "cpu": Prop([0.5, 2.0], 0.3, by_hand=1.5),
            "memory": Prop([128, 256], 0.3, by_hand=64),
            "environment": Prop(KEYS, default={}),
            "labels": Prop(KEYS, default={}),
            "restart_policy": Prop(["always", "on-failure:3"]),
            "networks": required(some(_nic), sets=("addresses",)),
            "mounts": Prop(
                lambda draw: [{"mount_path": "/data", "volume_id": draw.reference("volume")}],
                0.1,
                default=[],
            ),
        },
        fits=lambda design, key, own: all(_nic_fits(design, each) for each in own["networks"]),
        claims=_claims,
        needs=_needs,
        vanishing=("container",),
    ),
}


async def _more_of_container(project, container):
    """IDs are compared as values, and not as keys."""
    held = (container["addresses"] or {}).items()
    return {
        "addresses": [
            {"network": id, "addr": each["addr"], "is_own": not each.get("preserve_on_delete")}
            for id, addresses in held
            for each in addresses
        ]
    }


LISTINGS = [
    Listing(
        CONTAINERS,
        repeats=("uuid", "nets"),
        generated=("addr",),
        ordered=("command",),
        busy="Creating|Created|Deleting",
        more=_more_of_container,
        remove=lambda session, own: CONTAINERS.delete(session, own["uuid"], stop="true"),
    )
]
FAMILY = Family(Zun, KINDS, LISTINGS, (FakeZunWithPorts,))
