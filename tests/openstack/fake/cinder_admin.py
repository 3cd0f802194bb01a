"""Cinder with what an admin can change: volume types, their encryption and QoS specifications."""

import copy
import uuid

import httpx

from tests.openstack.fake.cinder import FakeCinder
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.limits import Limits
from tests.openstack.fake.service import HttpError, route

TYPES = Kind(
    "/types",
    "volume_type",
    {"name": REQUIRED, "description": None, "extra_specs": {}, "is_public": True}
    | {"os-volume-type-access:is_public": True},
    plural="volume_types",
    fixed=("extra_specs", "os-volume-type-access:is_public"),
    unique=("name",),
    refers={"qos_specs_id": "/qos-specs"},
    computed={"qos_specs_id": None, "projects": [], "encryption": {}},
    admin=True,
    public=True,
)
QOS = Kind(
    "/qos-specs",
    "qos_specs",
    {"name": REQUIRED, "consumer": "back-end", "specs": {}},
    fixed=("name",),
    unique=("name",),
    admin=True,
)


class FakeCinderAdmin(Limits, GenericFake, FakeCinder):
    default_limits = {"volumes": 10, "gigabytes": 1000}
    kinds = (TYPES, QOS)
    list_types = show_type = None

    def __init__(self, cloud):
        super().__init__(cloud)
        for id, name in self.types.items():
            stock = copy.deepcopy(TYPES.computed | TYPES.fields | {"name": name})
            self.stored[TYPES.path][id] = stock | {"id": id, "project_id": None}
            self.given.add(id)

    def lookup(self, path, id):
        return super().lookup(path, next(iter(self.types)) if id == "default" else id)

    def add_volume(self, project, size, **fields):
        """A volume is encrypted if its type is when it is made."""
        is_encrypted = self.is_encrypted(fields.get("volume_type"))
        return super().add_volume(project, size, **fields | {"encrypted": is_encrypted})

    def lacks_cipher(self, type_name):
        named = (each for each in self.stored["/types"].values() if each["name"] == type_name)
        return any(each["encryption"] and not each["encryption"].get("cipher") for each in named)

    def is_encrypted(self, type_name):
        types = self.stored[TYPES.path].values()
        return any(each["encryption"] for each in types if each["name"] == type_name)

    def discard(self, path, id):
        super().discard(path, id)
        self.types.pop(id, None)

    def check_write(self, kind, call, wanted, before):
        if kind is TYPES:
            types = self.stored[TYPES.path].values()
            if any(each["name"] == wanted["name"] for each in types if each is not before):
                raise HttpError(409, f"Volume Type {wanted['name']} already exists.")
            for volume in self.users_of(wanted["id"]):
                volume["volume_type"] = wanted["name"]
            self.types[wanted["id"]] = wanted["name"]
            if not before:
                wanted["is_public"] = wanted["os-volume-type-access:is_public"]
            wanted["os-volume-type-access:is_public"] = wanted["is_public"]

    def list_all(self, kind, call):
        everything = call.request.url.copy_remove_param("is_public")
        return super().list_all(kind, call._replace(request=httpx.Request("GET", everything)))

    def users_of(self, id):
        volumes = [
            each for each in self.volumes.values() if each["volume_type"] == self.types.get(id)
        ]
        return super().users_of(id) + volumes

    def leftovers(self):
        types = self.stored["/types"].items()
        ties = [
            f"{name} of {id}"
            for id, e in types
            for name in ("encryption", "qos_specs_id")
            if e[name]
        ]
        return super().leftovers() + ties

    @route("POST", "/types/{}/extra_specs")
    def add_specs(self, call, id):
        self.lookup("/types", id)["extra_specs"] |= call.body["extra_specs"]
        return call.body

    @route("DELETE", "/types/{}/extra_specs/{}")
    def remove_spec(self, call, id, key):
        del self.lookup("/types", id)["extra_specs"][key]

    @route("GET", "/types/{}/os-volume-type-access")
    def list_access(self, call, id):
        if (found := self.lookup("/types", id))["is_public"]:
            raise HttpError(404, "Access list not available for public volume types.")
        return {"volume_type_access": [{"project_id": each} for each in found["projects"]]}

    @route("POST", "/types/{}/action")
    def change_access(self, call, id):
        found, [(action, body)] = self.lookup("/types", id), call.body.items()
        if found["is_public"] or (body["project"] in found["projects"]) == action.startswith("add"):
            raise HttpError(400, "Type access modification is not applicable.")
        found["projects"] = sorted({*found["projects"]} ^ {body["project"]})

    @route("GET", "/types/{}/encryption")
    def show_encryption(self, call, id):
        return 200, self.lookup("/types", id)["encryption"]

    @route("POST", "/types/{}/encryption")
    @route("PUT", "/types/{}/encryption/{}")
    @route("DELETE", "/types/{}/encryption/{}")
    def change_encryption(self, call, id, own=None):
        found = self.lookup("/types", id)
        if self.users_of(id) or own != found["encryption"].get("encryption_id"):
            raise HttpError(400, "Volume type in use, or its encryption already exists.")
        new = {"encryption_id": own or str(uuid.uuid4()), "cipher": None, "key_size": None}
        found["encryption"] = new | call.body["encryption"] if call.body else {}
        return 200, call.body or None

    @route("POST", "/qos-specs")
    @route("PUT", "/qos-specs/{}")
    def write_qos(self, call, id=None):
        given = call.body["qos_specs"]
        if not all(isinstance(each, str) for each in given.values()):
            raise HttpError(400, "Invalid input received: a value is not a string")
        own = {key: given.pop(key) for key in ("name", "consumer") if key in given}
        own["specs"] = (self.lookup(QOS.path, id)["specs"] if id else {}) | given
        call = call._replace(body={"qos_specs": own})
        return self.update_one(QOS, call, id) if id else self.create_one(QOS, call)

    @route("PUT", "/qos-specs/{}/delete_keys")
    def delete_keys(self, call, id):
        for key in call.body["keys"]:
            del self.lookup(QOS.path, id)["specs"][key]

    @route("GET", "/qos-specs/{}/associations")
    def associations(self, call, id):
        return {"qos_associations": self.users_of(self.lookup(QOS.path, id)["id"])}

    @route("GET", "/qos-specs/{}/{associate|disassociate}")
    def associate(self, call, id, verb):
        found = self.lookup("/types", call.query["vol_type_id"])
        if found["qos_specs_id"] not in (None, id):
            raise HttpError(400, "Type is already associated with another qos specs.")
        found["qos_specs_id"] = id if verb == "associate" else None
        return 202, None
