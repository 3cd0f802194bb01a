"""Trove: instances with their databases and users, and clusters."""

import uuid
from urllib.parse import unquote

from tests.openstack.fake.background import error_body, later
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

_BOTH = {"name": REQUIRED, "datastore": {"type": "mysql", "version": "8.0"}}
INSTANCES = Kind(
    "/instances",
    "instance",
    _BOTH
    | dict.fromkeys(
        ("flavorRef", "volume", "nics", "availability_zone", "restorePoint", "replica_of")
    )
    | {"databases": [], "users": []},
    refers={"replica_of": "/instances"},
    computed={
        "links": [{"rel": "self", "href": "https://database.cloud.test"}],
        "ip": ["10.0.0.4"],
    },
)
CLUSTERS = Kind(
    "/clusters", "cluster", _BOTH | {"instances": REQUIRED}, computed={"ip": ["10.0.0.4"]}
)


class FakeTrove(GenericFake):
    type = "database"
    prefix = "/v1.0"
    kinds = (INSTANCES, CLUSTERS)

    def error_body(self, error):
        return error_body(error)

    def check_write(self, kind, call, wanted, before):
        if before:
            return
        wanted["datastore"] = _BOTH["datastore"] | wanted["datastore"]
        if source := wanted.get("replica_of"):
            if wanted["flavorRef"] or wanted["volume"]:
                raise HttpError(400, "Cannot specify flavor when creating replicas.")
            wanted |= {key: self.lookup(kind.path, source)[key] for key in ("flavorRef", "volume")}
        for each in wanted.get("instances", [wanted]):
            each |= {"id": each.get("id") or str(uuid.uuid4()), "status": "BUILD"}
            later(1, each.update, status="ACTIVE")
        wanted["task"] = {"name": "BUILDING"}
        later(2, wanted["task"].update, name="NONE")

    def present(self, kind, found):
        shown = {key: each for key, each in found.items() if key not in ("users", "databases")}
        return shown | {"flavor": {"id": found.get("flavorRef")}}

    def delete_one(self, kind, call, id):
        found = self.lookup(kind.path, id)
        if found.get("status") == "BUILD":
            raise HttpError(422, f"Instance {id} is not ready. (Status is BUILD).")
        found |= {"status": "SHUTDOWN", "task": {"name": "DELETING"}}
        later(1, self.stored[kind.path].pop, id, None)

    @route("GET", "/flavors")
    def flavors(self, call):
        names = enumerate(("m1.tiny", "m1.small", "m1.medium"), 1)
        return {"flavors": [{"id": id, "str_id": str(id), "name": name} for id, name in names]}

    @route("GET", "/datastores")
    def datastores(self, call):
        return {
            "datastores": [{"id": "a", "name": "mysql", "versions": [{"id": "b", "name": "8.0"}]}]
        }

    @route("POST", "/instances/{}/action")
    def resize(self, call, id):
        instance = self.lookup("/instances", id)
        if instance["status"] != "ACTIVE":
            raise HttpError(422, "It is not currently available (task status was RESIZING).")
        instance["status"] = "RESIZE"
        later(1, instance.update, call.body["resize"], status="ACTIVE")

    @route("GET", "/instances/{}/{databases|users}")
    def list_contents(self, call, id, kind):
        return {kind: [each | {"password": None} for each in self.lookup("/instances", id)[kind]]}

    @route("POST", "/instances/{}/{databases|users}")
    def add_contents(self, call, id, kind):
        held = self.lookup("/instances", id)[kind]
        if {_key(each) for each in held} & {_key(each) for each in call.body[kind]}:
            raise HttpError(400, "It already exists.")
        held += call.body[kind]

    @route("DELETE", "/instances/{}/{databases|users}/{}")
    def remove_content(self, call, id, kind, key):
        held = self.lookup("/instances", id)[kind]
        held.remove(_find(held, key))

    @route("PUT", "/instances/{}/users/{}")
    def change_user(self, call, id, key):
        _find(self.lookup("/instances", id)["users"], key).update(call.body["user"])

    @route("PUT", "/instances/{}/users/{}/databases")
    @route("DELETE", "/instances/{}/users/{}/databases/{}")
    def change_grants(self, call, id, key, revoked=None):
        user = _find(self.lookup("/instances", id)["users"], key)
        kept = [each for each in user["databases"] if each["name"] != revoked]
        user["databases"] = kept if revoked else kept + call.body["databases"]


def _key(each):
    return f"{each['name']}@{each['host']}" if "host" in each else each["name"]


def _find(held, key):
    for each in held:
        if _key(each) == unquote(key):
            return each
    raise HttpError(404, f"{key} cannot be found on the instance.")
