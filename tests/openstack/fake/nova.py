"""Nova's servers, with their ports in the fake Neutron and their volumes in the fake Cinder."""

import re
import uuid
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from tests.openstack.fake.background import error_body, later
from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.glance import FakeGlance
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.nova_catalog import STOCK, Catalog
from tests.openstack.fake.service import FakeService, HttpError, route

BUILD_TIME = 3
_SHELVED = "SHELVED_OFFLOADED"
_LABELLED = ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED")
_VM_STATES = {"BUILD": "building", "VERIFY_RESIZE": "resized", "SHUTOFF": "stopped"}
# For each action: the states that allow it, its task, and the state that it ends in.
_ACTIONS = {
    "suspend": (("ACTIVE",), "suspending", "SUSPENDED"),
    "resume": (("SUSPENDED",), "resuming", "ACTIVE"),
    "shelve": (("ACTIVE", "SHUTOFF"), "shelving", _SHELVED),
    "os-stop": (("ACTIVE",), "powering-off", "SHUTOFF"),
    "resize": (("ACTIVE", "SHUTOFF"), "resize_prep", "VERIFY_RESIZE"),
    "confirmResize": (("VERIFY_RESIZE",), None, "ACTIVE"),
    "rebuild": (("ACTIVE", "SHUTOFF", "ERROR"), "rebuilding", "ACTIVE"),
    "changePassword": (("ACTIVE",), "updating_password", "ACTIVE"),
    "createImage": (("ACTIVE", "SHUTOFF"), "image_snapshot", "ACTIVE"),
}


@dataclass
class Instance:
    id: str
    project: str
    request: dict
    """The body of its create."""
    name: str
    flavor: str
    image: str
    metadata: dict
    tags: list
    status: str = "BUILD"
    task: str | None = "spawning"
    launched_at: str | None = None
    locked: bool = False
    own_ports: set = field(default_factory=set)
    forgets_ports: bool = False
    """As the real one sometimes does, when it is deleted while it builds."""
    volumes: dict = field(default_factory=dict)
    """The device of each, and whether it goes with the server."""
    actions: list = field(default_factory=list)
    """Each that was accepted, with its body."""

    def set(self, **fields):
        if self.task != "deleting":
            vars(self).update(fields)


class FakeNova(Catalog, FakeService):
    """It has the flavors `m1.tiny`, `m1.small` and `m1.medium`."""

    type = "compute"
    prefix = "/v2.1"
    microversions = ("2.1", "2.104")

    def __init__(self, cloud):
        FakeService.__init__(self, cloud)
        Catalog.__init__(self)
        self.servers = {}
        self.tags = {}
        """The tag with which each port was last attached."""
        self.failing = set()
        """What fails: `quota` at once; `build`, `attach`, `detach` or an action's name later; or
        the `notifications` by which Neutron tells of floating IPs."""
        self.quota = -1
        """The most servers that a project may have."""
        self.soft_deletes, self.build_time = False, BUILD_TIME

    @property
    def neutron(self):
        return self.cloud[FakeNeutron]

    @property
    def cinder(self):
        return self.cloud[FakeCinder]

    def leftovers(self):
        return [
            *(f"server {id}" for id in self.servers),
            *(f"key pair {name} of {user}" for user, name in self.key_pairs),
            *(f"server group {id}" for id in self.groups),
            *(f"aggregate {id}" for id in self.aggregates),
            *(f"flavor {id}" for id in self.flavors if id not in STOCK),
        ]

    def error_body(self, error):
        return error_body(error)

    def _get(self, id):
        if id not in self.servers:
            raise HttpError(404, f"Instance {id} could not be found.")
        return self.servers[id]

    def _require_stable(self, id, action, states=("ACTIVE", "SHUTOFF")):
        server = self._get(id)
        if server.status not in states:
            state = f"vm_state {_VM_STATES.get(server.status, server.status.lower())}"
        elif not (state := server.task and f"task_state {server.task}"):
            return server
        raise HttpError(409, f"Cannot '{action}' instance {id} while it is in {state}")

    def _ports(self, server):
        return self.neutron.where("ports", device_id=server.id)

    def _view(self, call, server):
        addresses = {}
        for port in self._ports(server):
            mac = {"version": 4, "OS-EXT-IPS-MAC:mac_addr": port["mac_address"]}
            floating = self.neutron.where("floatingips", port_id=port["id"])
            floating = [] if "notifications" in self.failing else floating
            found = [(each["ip_address"], "fixed") for each in port["fixed_ips"]]
            found += [(each["floating_ip_address"], "floating") for each in floating]
            listed = addresses.setdefault(
                self.neutron.get("networks", port["network_id"])["name"], []
            )
            listed += [{"addr": addr, "OS-EXT-IPS:type": kind, **mac} for addr, kind in found]
        view = {
            "id": server.id,
            "name": server.name,
            "status": server.status,
            "OS-EXT-STS:task_state": server.task,
            "OS-SRV-USG:launched_at": server.launched_at,
            "OS-EXT-AZ:availability_zone": "nova",
            "OS-DCF:diskConfig": server.request.get("OS-DCF:diskConfig", "MANUAL"),
            "config_drive": "True" if server.request.get("config_drive") else "",
            "locked": server.locked,
            "flavor": {"id": server.flavor} if call.version < (2, 47) else {},
            "image": server.image and {"id": server.image},
            "key_name": server.request.get("key_name"),
            "metadata": server.metadata,
            "addresses": addresses,
            "accessIPv4": "",
            "accessIPv6": "",
            "os-extended-volumes:volumes_attached": [
                {"id": id, "delete_on_termination": delete_on_termination}
                for id, (_, delete_on_termination) in server.volumes.items()
            ],
        }
        if server.status == "ERROR":
            view["fault"] = {"code": 500, "message": "No valid host was found. "}
        return view | ({"tags": server.tags} if call.version >= (2, 26) else {})

    @route("GET", "/servers/detail")
    def list(self, call):
        listed = [
            self._view(call, each)
            for each in self.servers.values()
            if each.project == call.project and re.search(call.query.get("name", ""), each.name)
        ]
        return self.page(call, "servers", listed[::-1])

    @route("GET", "/servers/{}")
    def show(self, call, id):
        return {"server": self._view(call, self._get(id))}

    @route("PUT", "/servers/{}")
    def rename(self, call, id):
        self._get(id).name = call.body["server"]["name"]
        return self.show(call, id)

    @route("PUT", "/servers/{}/{metadata|tags}")
    def relabel(self, call, id, key):
        setattr(self._require_stable(id, f"update {key}", _LABELLED), key, call.body[key])
        return call.body

    @route("POST", "/servers/{}/metadata")
    def add_metadata(self, call, id):
        server = self._require_stable(id, "update metadata", _LABELLED)
        server.metadata = server.metadata | call.body["metadata"]
        return {"metadata": server.metadata}

    @route("DELETE", "/servers/{}/metadata/{}")
    def delete_metadata(self, call, id, key):
        if self._require_stable(id, "delete", _LABELLED).metadata.pop(key, None) is None:
            raise HttpError(404, "Metadata item was not found")

    def _count(self, call):
        return sum(each.project == call.project for each in self.servers.values())

    @route("GET", "/limits")
    def limits(self, call):
        used = {"maxTotalInstances": self.quota, "totalInstancesUsed": self._count(call)}
        return {"limits": {"absolute": used}}

    # Create and delete

    @route("POST", "/servers")
    def create(self, call):
        given = call.body["server"]
        _check_version(call, given)
        if "quota" in self.failing or 0 <= self.quota <= self._count(call):
            raise HttpError(403, "Quota exceeded for instances.")
        if given.get("availability_zone", "nova") != "nova":
            raise HttpError(400, "The requested availability zone is not available")
        if given["flavorRef"] not in self.flavors:
            raise HttpError(400, f"Flavor {given['flavorRef']} could not be found.")
        if "key_name" in given and self._key(call, given["key_name"]) not in self.key_pairs:
            raise HttpError(400, "Invalid key_name provided.")
        networks = self._networks(call, given.get("networks", "auto"))
        devices = [*map(_from_legacy, given.get("block_device_mapping", ()))]
        devices += given.get("block_device_mapping_v2", ())
        for each in devices:
            if each["source_type"] == "volume":
                self._require_available(each["uuid"])
        server = Instance(
            str(uuid.uuid4()),
            call.project,
            given | {"hints": call.body.get("os:scheduler_hints")},
            *(given["name"], given["flavorRef"], given["imageRef"]),
            *(given.get("metadata", {}), given.get("tags", [])),
        )
        self.servers[server.id] = server
        later(BUILD_TIME / 2, self._add_ports_and_volumes, server, networks, devices)
        status = "ERROR" if "build" in self.failing else "ACTIVE"
        launched_at = "2030-01-01T00:00:00.000000" if status == "ACTIVE" else None
        later(self.build_time, server.set, status=status, task=None, launched_at=launched_at)
        return 202, {"server": {"id": server.id}}

    def _networks(self, call, networks):
        if isinstance(networks, str):
            own = self.neutron.where("networks", project_id=call.project)
            if len(own) > 1 and networks == "auto":
                raise HttpError(409, "Multiple possible networks found, use a Network ID.")
            networks = [{"uuid": each["id"]} for each in own if networks == "auto"]
        for each in networks:
            if "port" in each:
                self._require_free(each["port"])
            elif "fixed_ip" in each and not any(
                ip_address(each["fixed_ip"]) in ip_network(subnet["cidr"])
                for subnet in self.neutron.where("subnets", network_id=each["uuid"])
            ):
                raise HttpError(400, "The fixed IP is not a valid address for the network.")
            elif not self.neutron.where("subnets", network_id=each["uuid"]):
                raise HttpError(400, f"Network {each['uuid']} requires a subnet.")
            for port in self.neutron.where("ports", network_id=each.get("uuid")):
                if any(one["ip_address"] == each.get("fixed_ip") for one in port["fixed_ips"]):
                    raise HttpError(400, f"Fixed IP address {each['fixed_ip']} is already in use.")
        return networks

    def _add_ports_and_volumes(self, server, networks, devices):
        if server.task == "deleting":
            return
        groups = [each["name"] for each in server.request.get("security_groups", ())]
        for each in networks:
            if not (port := each.get("port")):
                fields = (
                    {"fixed_ips": [{"ip_address": each["fixed_ip"]}]} if "fixed_ip" in each else {}
                )
                fields |= {"security_groups": groups} if groups else {}
                port = self.neutron.add("ports", server.project, network_id=each["uuid"], **fields)[
                    "id"
                ]
                server.own_ports.add(port)
            self.tags[port] = each.get("tag")
            self.neutron.change("ports", port, device_id=server.id, device_owner="compute:nova")
        for each in devices:
            if each["destination_type"] == "volume":
                id = each["uuid"]
                if each["source_type"] != "volume":
                    kind = self.cinder.types.get(each.get("volume_type"), "__DEFAULT__")
                    source = {"snapshot_id": id}
                    if each["source_type"] == "image":
                        source = {"volume_image_metadata": {"image_id": id}, "bootable": "true"}
                    size = each.get("volume_size", 1)
                    id = self.cinder.add_volume(server.project, size, volume_type=kind, **source)[
                        "id"
                    ]
                server.volumes[id] = (None, each.get("delete_on_termination", False))
                later(
                    1.1, self._connect, server, id, "/dev/vda" if each["boot_index"] == 0 else None
                )

    @route("DELETE", "/servers/{}")
    def delete(self, call, id):
        server = self._get(id)
        if self.soft_deletes:
            server.status = "SOFT_DELETED"
        elif server.task != "deleting":
            server.forgets_ports = server.status == "BUILD"
            server.task = "deleting"
            later(2, self.destroy, id)

    def destroy(self, id):
        server = self.servers.pop(id)
        for port in () if server.forgets_ports else self._ports(server):
            self._unplug(server, port["id"])
        for volume, (_, delete_on_termination) in [*server.volumes.items()]:
            self._disconnect(server, volume)
            if delete_on_termination and not self.cinder.snapshots_of(volume):
                self.cinder.remove("volumes", volume)

    # Actions

    @route("POST", "/servers/{}/action")
    def act(self, call, id):
        [(action, body)] = call.body.items()
        if action == "forceDelete":
            self.destroy(id)
            return 202, None
        states, task, status = _ACTIONS[action]
        server, changes = self._require_stable(id, action, states), {}
        if action == "resize":
            if body["flavorRef"] == server.flavor:
                raise HttpError(400, "When resizing, instances must change flavor!")
            changes["flavor"] = body["flavorRef"]
        elif action == "confirmResize" and server.actions[-1][0] == action:
            raise HttpError(400, "Instance has not been resized.")
        elif action == "rebuild":
            if "user_data" in body and call.version < (2, 57):
                raise HttpError(400, "Additional properties are not allowed ('user_data')")
            for status in {self.cinder.volumes[id]["status"] for id in server.volumes} - {"in-use"}:
                raise HttpError(400, f"Invalid volume: must be 'in-use'. Currently in '{status}'")
            changes["image"] = body["imageRef"]
        elif action == "shelve":
            for volume in server.volumes:
                later(1.5, self.cinder.volumes[volume].update, status="reserved", attachments=[])
        elif action == "createImage":
            glance = self.cloud[FakeGlance]
            own = {"status": "queued", "owner": call.project, "visibility": "private"}
            image = glance.images[glance.add_image(body["name"], **own)]
            later(1, image.update, status="queued" if action in self.failing else "active")
        server.actions.append((action, body))
        server.task = task
        changes = {} if action in self.failing else changes | {"status": status}
        later(1.5, server.set, task=None, **changes)
        return 202, None

    @route("GET", "/servers/{}/os-instance-actions")
    def log(self, call, id):
        log = [
            {
                "action": name,
                "request_id": f"req-{at}",
                "message": "Error" if name in self.failing else None,
            }
            for at, (name, _) in enumerate(self._get(id).actions)
        ]
        return {"instanceActions": log[::-1]}

    @route("POST", "/servers/{}/remote-consoles")
    def console(self, call, id):
        kind = call.body["remote_console"]["type"]
        if kind != "novnc":
            raise HttpError(400, f"Unavailable console type {kind}.")
        return {"remote_console": {"url": f"https://vnc.cloud.test/?token={uuid.uuid4()}"}}

    # Ports

    def _require_free(self, port):
        if self.neutron.get("ports", port)["device_id"]:
            raise HttpError(409, f"Port {port} is still in use.")

    def _unplug(self, server, port):
        if port in server.own_ports and port in self.neutron.objects["ports"]:
            self.neutron.remove("ports", port)
        elif self.neutron.where("ports", id=port, device_id=server.id):
            self.neutron.change("ports", port, device_id="", device_owner="")

    @route("GET", "/servers/{}/os-interface")
    def interfaces(self, call, id):
        ports = self._ports(self._get(id))
        return {
            "interfaceAttachments": [
                each | {"port_id": each["id"], "tag": self.tags.get(each["id"])} for each in ports
            ]
        }

    @route("POST", "/servers/{}/os-interface")
    def plug(self, call, id):
        self._require_stable(id, "attach_interface")
        self._require_free(port := call.body["interfaceAttachment"]["port_id"])
        self.tags[port] = call.body["interfaceAttachment"].get("tag")
        self.neutron.change("ports", port, device_id=id, device_owner="compute:nova")
        return call.body

    @route("DELETE", "/servers/{}/os-interface/{}")
    def unplug(self, call, id, port):
        later(1, self._unplug, self._require_stable(id, "detach_interface"), port)
        return 202, None

    # Volumes

    def _require_available(self, id):
        if (volume := self.cinder.get("volumes", id))["status"] != "available":
            raise HttpError(400, f"Invalid volume: volume {id} status must be 'available'.")
        return volume

    def _connect(self, server, id, device):
        if id in server.volumes:
            device = device or f"/dev/vd{'abcdefgh'[len(server.volumes)]}"
            server.volumes[id] = (device, server.volumes[id][1])
            attachment = {"server_id": server.id, "device": device, "volume_id": id}
            self.cinder.volumes[id].update(status="in-use", attachments=[attachment])

    def _disconnect(self, server, id):
        if server.volumes.pop(id, None) and id in self.cinder.volumes:
            self.cinder.volumes[id].update(status="available", attachments=[])

    @route("POST", "/servers/{}/os-volume_attachments")
    def attach(self, call, id):
        server = self._require_stable(id, "attach_volume", _states_for_volumes(call))
        given = call.body["volumeAttachment"]
        if not (given.get("device") or "/dev/").startswith("/dev/"):
            raise HttpError(400, "Invalid input for field/attribute device.")
        volume = self._require_available(given["volumeId"])
        volume["status"], server.volumes[volume["id"]] = "reserved", (None, False)
        if "attach" in self.failing:
            later(1, self._disconnect, server, volume["id"])
        else:
            later(1, self._connect, server, volume["id"], given.get("device"))
        return self.attachment(call, id, volume["id"])

    @route("GET", "/servers/{}/os-volume_attachments")
    def attachments(self, call, id):
        shown = (self.attachment(call, id, volume) for volume in self._get(id).volumes)
        return {"volumeAttachments": [each["volumeAttachment"] for each in shown]}

    @route("GET", "/servers/{}/os-volume_attachments/{}")
    def attachment(self, call, id, volume):
        if volume not in (volumes := self._get(id).volumes):
            raise HttpError(404, f"Instance {id} is not attached to volume {volume}")
        ends = {"id": volume, "serverId": id, "volumeId": volume, "device": volumes[volume][0]}
        return {"volumeAttachment": ends}

    @route("PUT", "/servers/{}/os-volume_attachments/{}")
    def set_fate(self, call, id, volume):
        if call.version < (2, 85):
            raise HttpError(403, "Policy doesn't allow os-volumes-attachments:swap.")
        device = self.attachment(call, id, volume)["volumeAttachment"]["device"]
        is_deleted = call.body["volumeAttachment"]["delete_on_termination"]
        self._get(id).volumes[volume] = (device, is_deleted)
        return 202, None

    @route("DELETE", "/servers/{}/os-volume_attachments/{}")
    def detach(self, call, id, volume_id):
        if self.attachment(call, id, volume_id)["volumeAttachment"]["device"] == "/dev/vda":
            raise HttpError(400, "Cannot detach a root device volume")
        server = self._require_stable(id, "detach_volume", _states_for_volumes(call))
        volume = self.cinder.volumes[volume_id]
        if volume["status"] != "in-use" and server.status != _SHELVED:
            raise HttpError(400, "Invalid volume: Unable to detach volume.")
        volume["status"] = "detaching"
        if "detach" in self.failing:
            later(1, volume.update, status="in-use")
        else:
            later(1, self._disconnect, server, volume_id)
        return 202, None


def _states_for_volumes(call):
    return ("ACTIVE", "SHUTOFF", *([_SHELVED] if call.version >= (2, 20) else []))


def _check_version(call, given):
    networks = given.get("networks")
    devices = given.get("block_device_mapping_v2", ())
    since = {
        (2, 37): isinstance(networks, str),
        (2, 42): isinstance(networks, list) and any("tag" in each for each in networks),
        (2, 52): "tags" in given,
        (2, 67): any("volume_type" in each for each in devices),
    }
    too_new = any(used and call.version < version for version, used in since.items())
    too_old = "personality" in given and call.version >= (2, 57)
    if too_new or too_old or (networks is None and call.version >= (2, 37)):
        raise HttpError(400, "Invalid input for field/attribute server.")
    if devices and not any(each["boot_index"] == 0 for each in devices):
        raise HttpError(400, "Block Device Mapping is Invalid: Boot sequence is not valid.")


def _from_legacy(device):
    source = "volume" if "volume_id" in device else "snapshot"
    place = {"source_type": source, "uuid": device[f"{source}_id"], "destination_type": "volume"}
    return device | place | {"boot_index": 0 if device["device_name"].endswith("vda") else -1}
