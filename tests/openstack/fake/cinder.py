"""Cinder: volumes, with their types, snapshots and backups."""

import copy
import json
import uuid

from tests.openstack.fake.background import error_body, later, zones
from tests.openstack.fake.service import FakeService, HttpError, route

KINDS = "{volumes|snapshots|backups}"
_GIVEN = ("name", "description", "snapshot_id", "source_volid")


class FakeCinder(FakeService):
    """It has the types `__DEFAULT__` and `fast`."""

    type = "block-storage"
    prefix = "/v3"
    microversions = ("3.0", "3.71")

    def __init__(self, cloud):
        super().__init__(cloud)
        self.objects = {"volumes": {}, "snapshots": {}, "backups": {}}
        self.volumes = self.objects["volumes"]
        self.types = {str(uuid.uuid4()): name for name in ("__DEFAULT__", "fast")}
        self.failing = set()
        """What is accepted and then fails: `create`, `backup` or `retype`."""
        self.restores = []
        self.quota = -1
        """The most volumes that a project may have."""

    def leftovers(self):
        return [f"{kind[:-1]} {id}" for kind, objects in self.objects.items() for id in objects]

    def error_body(self, error):
        return error_body(error)

    def get(self, kind, id):
        if id not in self.objects[kind]:
            raise HttpError(404, f"{kind[:-1].title()} {id} could not be found.")
        return self.objects[kind][id]

    def _add(self, kind, project, fields, then):
        id = str(uuid.uuid4())
        made = self.objects[kind][id] = {
            "id": id,
            "project": project,
            "status": "creating",
            **fields,
        }
        later(1, made.update, status=then)
        return made

    def add_volume(self, project, size, **fields):
        defaults = dict.fromkeys(_GIVEN) | {
            "size": int(size),
            "metadata": {},
            "attachments": [],
            "availability_zone": "nova",
            "volume_type": "__DEFAULT__",
            "bootable": "false",
            "encrypted": False,
            "multiattach": False,
            "created_at": "2030-01-01T00:00:00.000000",
        }
        then = "error" if "create" in self.failing else "available"
        return self._add("volumes", project, defaults | fields, then)

    @route("GET", f"/{KINDS}")
    @route("GET", f"/{KINDS}/detail")
    def list(self, call, kind):
        items = [each for each in self.objects[kind].values() if each["project"] == call.project]
        for key in {"name", "volume_id"} & set(call.query):
            items = [each for each in items if each[key] == call.query[key]]
        if wanted := json.loads(call.query.get("metadata", "{}")):
            items = [each for each in items if wanted.items() <= each["metadata"].items()]
        return self.page(call, kind, items)

    @route("GET", "/volumes/{}")
    def show_volume(self, call, id):
        return self.list(call, "volumes") if id == "detail" else {"volume": self.get("volumes", id)}

    @route("GET", "/{snapshots|backups}/{}")
    def show(self, call, kind, id):
        return self.list(call, kind) if id == "detail" else {kind[:-1]: self.get(kind, id)}

    @route("GET", "/os-availability-zone")
    def list_zones(self, call):
        return zones("nova")

    def _count(self, call):
        return sum(each["project"] == call.project for each in self.volumes.values())

    @route("GET", "/limits")
    def limits(self, call):
        used = {"maxTotalVolumes": self.quota, "totalVolumesUsed": self._count(call)}
        return {"limits": {"absolute": used}}

    @route("GET", "/types")
    def list_types(self, call):
        return {"volume_types": [{"id": id, "name": name} for id, name in self.types.items()]}

    @route("GET", "/types/{}")
    def show_type(self, call, id):
        id = next(iter(self.types)) if id == "default" else id
        if id not in self.types:
            raise HttpError(404, f"Volume type {id} could not be found.")
        return {"volume_type": {"id": id, "name": self.types[id]}}

    @route("POST", "/volumes")
    def create(self, call):
        given, source = call.body["volume"], {}
        for key, kind in (
            ("snapshot_id", "snapshots"),
            ("source_volid", "volumes"),
            ("backup_id", "backups"),
        ):
            source = self.get(kind, given[key]) if key in given else source
        if "backup_id" in given and call.version < (3, 47):
            raise HttpError(400, "Additional properties are not allowed ('backup_id')")
        if not all(isinstance(each, str) for each in given.get("metadata", {}).values()):
            raise HttpError(400, "Invalid input for field/attribute metadata.")
        fields = {key: given[key] for key in (*_GIVEN, "metadata") if key in given}
        if given.get("availability_zone", "nova") != "nova":
            raise HttpError(400, f"Availability zone '{given['availability_zone']}' is invalid.")
        if 0 <= self.quota <= self._count(call):
            raise HttpError(413, "VolumeLimitExceeded: number of volumes exceeded for quota.")
        fields["bootable"] = source.get("bootable", str("imageRef" in given).lower())
        if "imageRef" in given:
            fields["volume_image_metadata"] = {"image_id": given["imageRef"]}
        fields["volume_type"] = self.types.get(given.get("volume_type"), "__DEFAULT__")
        made = self.add_volume(call.project, given.get("size") or source["size"], **fields)
        if "backup_id" in given:
            later(1, made.update, source["held"])
        return 202, {"volume": made}

    @route("PUT", "/volumes/{}")
    def update(self, call, id):
        volume = self.get("volumes", id)
        cinders = {key: each for key, each in volume["metadata"].items() if key == "readonly"}
        volume.update(call.body["volume"])
        volume["metadata"] |= cinders
        return {"volume": volume}

    @route("POST", "/volumes/{}/metadata")
    def add_metadata(self, call, id):
        self.get("volumes", id)["metadata"].update(call.body["metadata"])
        return call.body

    @route("DELETE", f"/{KINDS}/{{}}")
    def delete(self, call, kind, id):
        found = self.get(kind, id)
        if found["status"] not in ("available", "error") or self.snapshots_of(id):
            raise HttpError(400, "Invalid volume: Volume status must be available or error.")
        self.remove(kind, id)
        return 202, None

    def snapshots_of(self, id):
        return [each for each in self.objects["snapshots"].values() if each["volume_id"] == id]

    def remove(self, kind, id):
        self.objects[kind][id]["status"] = "deleting"
        later(1, self.objects[kind].pop, id, None)

    @route("POST", "/volumes/{}/action")
    def act(self, call, id):
        volume, [(action, body)] = self.get("volumes", id), call.body.items()
        status = volume["status"]
        in_use_too = action == "os-retype" or (action == "os-extend" and call.version >= (3, 42))
        if status != "available" and not (in_use_too and status == "in-use"):
            raise HttpError(400, f"Invalid volume: Volume {id} status must be available.")
        if action == "os-update_readonly_flag":
            volume["metadata"]["readonly"] = str(body["readonly"])
        elif action == "os-extend":
            if body["new_size"] <= volume["size"]:
                raise HttpError(400, "New size for extend must be greater than current size.")
            volume["status"] = "extending"
            later(1, volume.update, status=status, size=body["new_size"])
        else:
            new = self.types[body["new_type"]]
            changes = {"volume_type": new, "encrypted": self.is_encrypted(new)}
            migrates = changes["encrypted"] != volume["encrypted"]
            is_stuck = migrates and ("never" in body.values() or self.lacks_cipher(new))
            volume["status"] = "retyping"
            later(
                1,
                volume.update,
                {} if is_stuck or "retype" in self.failing else changes,
                status=status,
            )
        return 202, None

    def is_encrypted(self, type_name):
        return False

    def lacks_cipher(self, type_name):
        """Cinder takes an encryption with no cipher, and can then make no key for it."""
        return False

    @route("POST", "/{snapshots|backups}")
    def copy_volume(self, call, kind):
        given = call.body[kind[:-1]]
        volume = self.get("volumes", given["volume_id"])
        fields = {"name": given.get("name"), "volume_id": volume["id"], "size": volume["size"]}
        fields["bootable"] = volume["bootable"]
        fields["held"] = copy.deepcopy({key: volume[key] for key in ("name", "metadata")})
        fails = kind == "backups" and "backup" in self.failing
        fields["fail_reason"] = "Service not found for creating backup." if fails else None
        then = "error" if fails else "available"
        return 202, {kind[:-1]: self._add(kind, call.project, fields, then)}

    @route("POST", "/backups/{}/restore")
    def restore(self, call, id):
        backup, volume = (
            self.get("backups", id),
            self.get("volumes", call.body["restore"]["volume_id"]),
        )
        if volume["status"] != "available":
            raise HttpError(400, "Invalid volume: Volume to be restored to must be available")
        volume["status"] = "restoring-backup"
        self.restores.append((id, volume["id"]))
        later(1, volume.update, backup["held"], status="available")
        return 202, {"restore": {"backup_id": id, "volume_id": volume["id"]}}
