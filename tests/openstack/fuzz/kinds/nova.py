"""Nova's and Cinder's kinds."""

import base64
import re

import anyio

from stoker_openstack.apis.cinder import VOLUME_TYPES, VOLUMES
from stoker_openstack.apis.nova import KEY_PAIRS, SERVER_GROUPS, SERVERS, Nova, act
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    FOREIGN,
    KEYS,
    NAME,
    TAGS,
    Kind,
    Link,
    Listing,
    Prop,
    draw_name,
    given,
    ref,
    required,
    some,
)
from tests.openstack.nova.support import settled

# Questions about a design


def _network_of(design, nic):
    if "port" in nic:
        return properties_of(design, nic["port"])["network"]
    return nic.get("network") or properties_of(design, nic["subnet"])["network"]


def _subnets_of(design, nic):
    """The subnets that an interface's address may be in."""
    if "port" in nic:
        return [neutron.sole_subnet(design, properties_of(design, nic["port"]))]
    network = _network_of(design, nic)
    return neutron.possible_subnets(design, network, nic.get("subnet"), nic.get("fixed_ip"))


def _nics(server):
    return [each for each in server["networks"] if "allocate_network" not in each]


def _disks(server):
    return [*server.get("block_device_mapping", ()), *server.get("block_device_mapping_v2", ())]


def _nic_fits(design, server, nic):
    network, subnets = _network_of(design, nic), _subnets_of(design, nic)
    if "floating_ip" in nic and not (len(subnets) == 1 and neutron.way_out(design, subnets[0])):
        return False
    if not properties_of(design, network).get("admin_state_up", True):
        return False  # Nova finds no such network
    if "port" in nic:
        port = properties_of(design, nic["port"])
        return "security_groups" not in server and not port.get("no_fixed_ips")
    extra = nic.get("port_extra_properties", {})
    is_filtered = neutron.filters(design, network, extra.get("port_security_enabled"))
    return (
        bool(subnets)
        and neutron.place_fits(design, network, nic.get("subnet"), nic.get("fixed_ip"))
        and (is_filtered or not ("security_groups" in server or "allowed_address_pairs" in extra))
    )


def _server_fits(design, key, server):
    boots = [each for each in _disks(server) if each.get("boot_index") == 0]
    return (
        len(boots) + ("image" in server) == 1
        and not {"block_device_mapping", "block_device_mapping_v2"} <= server.keys()
        and all(
            "image" in properties_of(design, each["volume_id"])
            for each in boots
            if "volume_id" in each
        )
        and (len(server["networks"]) == 1 or _nics(server) == server["networks"])
        and all(_nic_fits(design, server, nic) for nic in _nics(server))
        and (bool(_nics(server)) or "security_groups" not in server)
        and neutron.groups_fit(design, server.get("security_groups", ()))
    )


def _server_claims(design, key, server):
    for nic in _nics(server):
        if "port" in nic:
            yield ("plugged", nic["port"]["ref"])
        else:  # the comparison tells a server's own ports apart by their networks
            yield ("own port", key, _network_of(design, nic)["ref"])
        if "floating_ip" in nic:
            yield ("bound", nic["floating_ip"]["ref"])
            yield ("has a floating IP", nic["port"]["ref"] if "port" in nic else key)
        yield from neutron.address_claims(nic.get("fixed_ip"))
    yield from (
        ("attached", each["volume_id"]["ref"]) for each in _disks(server) if "volume_id" in each
    )


def _server_needs(design, key, server):
    for nic in _nics(server):
        yield from neutron.subnets_of(design, _network_of(design, nic))
        for subnet in _subnets_of(design, nic) if "floating_ip" in nic else ():
            yield from neutron.way_out(design, subnet)


def _attachment_claims(design, key, attachment):
    yield ("attached", attachment["volume_id"]["ref"])
    if "mountpoint" in attachment:
        yield ("device", attachment["instance_uuid"]["ref"], attachment["mountpoint"])


# Values


def _nic(draw):
    if draw.random.random() < 0.45:
        nic = {"port": draw.reference("port")}
    else:
        subnet = draw.reference("subnet")
        network = {"network": properties_of(draw.design, subnet)["network"]}
        address = {"fixed_ip": neutron.own_address(draw, subnet)}
        nic = draw.value(
            [network, network, {"subnet": subnet}, network | {"subnet": subnet}, network | address]
        )
        if draw.random.random() < 0.15:
            pairs = {"allowed_address_pairs": [{"ip_address": "192.0.2.7"}]}
            nic["port_extra_properties"] = draw.value([pairs, {"port_security_enabled": False}])
    if draw.random.random() < 0.1:
        nic["floating_ip"] = draw.reference("floating_ip", where=lambda own: "port_id" not in own)
    return nic


def _networks(draw):
    return [{"allocate_network": "none"}] if draw.random.random() < 0.05 else some(_nic)(draw)


def _block_devices(draw):
    devices = []
    if draw.random.random() < 0.3:
        image = {"image": draw.value(_IMAGES), "volume_size": draw.value([1, 2])}
        devices.append(image | {"boot_index": 0, "delete_on_termination": True})
    elif draw.random.random() < 0.5:
        devices.append({"volume_id": draw.reference("volume"), "boot_index": 0})
    if not devices or draw.random.random() < 0.3:
        goes_along = {"delete_on_termination": True} if draw.random.random() < 0.2 else {}
        devices.append({"volume_id": draw.reference("volume"), "boot_index": -1} | goes_along)
    return devices


# By hand


async def _put_metadata(session, thing, change):
    held = change((await thing.collection.show(session, thing.id))["metadata"])
    if thing.collection is SERVERS:
        await session.client(Nova).put(SERVERS.url(thing.id, "metadata"), {"metadata": held})
    else:
        await VOLUMES.update(session, thing.id, {"metadata": held})


async def _edit_metadata(session, thing):
    def edit(held):
        return held | dict.fromkeys(held.keys() & {"role", "tier", "port"}, "edited")

    await _put_metadata(session, thing, edit)


async def _add_key(session, thing):
    await _put_metadata(session, thing, lambda held: held | {FOREIGN: "nightly"})


async def remove_foreign_key(session, thing):
    await _put_metadata(
        session, thing, lambda held: {key: each for key, each in held.items() if key != FOREIGN}
    )


async def _clear_tags(session, server):
    url = SERVERS.url(server.id, "tags")
    await session.client(Nova).put(url, {"tags": []}, version=SERVERS.version)


async def _resize(session, server):
    await act(session, server.id, "resize", {"flavorRef": "3"})  # m1.medium, which is not drawn
    await settled(session, SERVERS, server.id, "VERIFY_RESIZE")
    await act(session, server.id, "confirmResize")
    await anyio.sleep(1)
    await settled(session, SERVERS, server.id, "ACTIVE")


_IMAGES = given("tiny", "other-image")
_METADATA = Prop(KEYS, 0.35, default={}, by_hand=_edit_metadata)
_ZONE = Prop([], 0, default="nova")
_PUBLIC_KEYS = [
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFUl4F2Bu8FnhCa4SC3dKxCAk1Pqe4jzdHW6Js/s4nMr",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKrYw3CUkRcWhTRvVw/pJE6wSpkQ066X16gw3MIGMj6C",
]

KINDS = {
    "server": Kind(
        "OS::Nova::Server",
        {
            "flavor": required(given("m1.tiny", "m1.small"), by_hand=_resize),
            "image": Prop(_IMAGES, 0.85),
            "networks": required(_networks, ordered=True),
            "name": NAME,
            "security_groups": Prop(some(ref("security_group")), 0.4),
            "block_device_mapping_v2": Prop(_block_devices, 0.3, ordered=True),
            "block_device_mapping": Prop(
                lambda draw: [{"device_name": "vde", "volume_id": draw.reference("volume")}], 0.05
            ),
            "metadata": _METADATA,
            "tags": Prop(TAGS, by_hand=_clear_tags),
            "key_name": Prop(ref("key_pair")),
            "scheduler_hints": Prop(
                lambda draw: {"group": draw.reference("server_group")}, 0.1, by_name=False
            ),
            "user_data": Prop(["#!/bin/sh\necho one\n", "#!/bin/sh\necho two\n"], default=""),
            "user_data_format": Prop(["RAW"], 0.5, default="HEAT_CFNTOOLS"),
            # IGNORE is not drawn: it asks for an update that differs from a fresh create.
            "user_data_update_policy": Prop(["REBUILD"], default="REPLACE"),
            "flavor_update_policy": Prop(["REPLACE"], default="RESIZE"),
            "image_update_policy": Prop(["REPLACE"], default="REBUILD"),
            "availability_zone": _ZONE,
            "config_drive": Prop([True], 0.1, default=False),
            "diskConfig": Prop(["AUTO"], 0.05, default="MANUAL"),
        },
        weight=3,
        brings={"attachment": 0.3},
        fits=_server_fits,
        claims=_server_claims,
        needs=_server_needs,
        vanishing=("server", "server", "plug", "attachment"),
        foreign=_add_key,
    ),
    "key_pair": Kind(
        "OS::Nova::KeyPair",
        {"name": required(draw_name), "public_key": required(_PUBLIC_KEYS, sets=("fingerprint",))},
        weight=0.2,
        vanishing=("key pair",),
    ),
    "server_group": Kind(
        "OS::Nova::ServerGroup",
        {
            "name": Prop(draw_name, 0.5),
            "policies": required([["soft-affinity"], ["soft-anti-affinity"]]),
        },
        weight=0.2,
        vanishing=("server group",),
    ),
    "volume": Kind(
        "OS::Cinder::Volume",
        {
            "size": required([1, 1, 1, 2, 3], grows_only=True),
            "name": NAME,
            "description": DESCRIPTION,
            "metadata": _METADATA,
            "image": Prop(_IMAGES, 0.35, formerly="imageRef"),
            "volume_type": Prop(
                given("other-type"), 0.1, default={"given": "__DEFAULT__"}, sets=("encrypted",)
            ),
            "read_only": Prop([True], 0.05, default=False),
            "availability_zone": _ZONE,
        },
        vanishing=("volume",),
        foreign=_add_key,
    ),
    "attachment": Kind(
        "OS::Cinder::VolumeAttachment",
        {
            "instance_uuid": required(ref("server")),
            "volume_id": required(ref("volume")),
            "mountpoint": Prop(["/dev/vdf", "/dev/vdg"], 0.3),
        },
        claims=_attachment_claims,
        vanishing=("attachment",),
    ),
}

# What the services have

_USER_DATA = "OS-EXT-SRV-ATTR:user_data"
_BOUNDARY = re.compile(r"={15}\d+==")
"""What parts a MIME message. It is drawn at random."""


async def _more_of_server(project, server):
    """Only an admin sees user data. The log of actions shows a rebuild with the same image."""
    whole = await SERVERS.show(project.admin, server["id"])
    log = await project.session.client(Nova).get(SERVERS.url(server["id"], "os-instance-actions"))
    rebuilds = sum(each["action"] == "rebuild" for each in log["instanceActions"])
    user_data = base64.b64decode(whole.get(_USER_DATA) or "").decode()
    return {"user_data": _BOUNDARY.sub("", user_data), "rebuilds": rebuilds}


async def _more_of_volume(project, volume):
    """Cinder keeps two keys of its own in the metadata. A `readonly` that is false stays there."""
    metadata = dict(volume["metadata"])
    metadata.pop("attached_mode", None)
    more = {"read_only": metadata.pop("readonly", None) == "True", "metadata": metadata}
    if project.word in volume["volume_type"]:  # the name of a type that the stack may rename
        more["volume_type"] = await VOLUME_TYPES.find(project.session, volume["volume_type"])
    return more


def _volume_links(volume):
    for each in volume["attachments"]:
        url = SERVERS.url(each["server_id"], "os-volume_attachments", volume["id"])
        yield Link(
            "attachment",
            (volume["id"], each["server_id"]),
            lambda session, url=url: session.client(Nova).delete(url),
            {"device": each["device"]},
        )


def _server_links(server):
    """Nova's side of each attachment, which alone says whether the volume goes with the server."""
    for each in server["os-extended-volumes:volumes_attached"]:
        fields = {"delete_on_termination": each["delete_on_termination"]}
        yield Link("block device", (each["id"], server["id"]), fields=fields)


LISTINGS = [
    Listing(KEY_PAIRS),
    Listing(
        SERVER_GROUPS,
        repeats=("members",),
        generated=("name",),  # a group cannot be renamed, so it keeps a name that is no longer set
        links=lambda group: (
            Link("membership", (group["id"], each)) for each in group.get("members", ())
        ),
    ),
    Listing(
        VOLUMES,
        repeats=("attachments",),
        generated=("device",),
        derived=("status",),
        links=_volume_links,
        more=_more_of_volume,
        holders=lambda volume: tuple(each["server_id"] for each in volume["attachments"]),
    ),
    Listing(
        SERVERS,
        # No property sets the description, which repeats the name that the server first had.
        repeats=(
            "description",
            "addresses",
            "security_groups",
            "os-extended-volumes:volumes_attached",
        ),
        links=_server_links,
        more=_more_of_server,
    ),
]
