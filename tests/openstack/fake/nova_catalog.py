"""The part of Nova that answers at once: key pairs, flavors, server groups and aggregates."""

import itertools
import uuid

from tests.openstack.fake.background import zones
from tests.openstack.fake.cloud import FakeIdentity
from tests.openstack.fake.service import HttpError, route

IS_PUBLIC = "os-flavor-access:is_public"
_FLAVOR = {"swap": 0, "OS-FLV-EXT-DATA:ephemeral": 0, "rxtx_factor": 1.0, IS_PUBLIC: True}
STOCK = {
    "1": {"name": "m1.tiny", "ram": 512, "vcpus": 1, "disk": 1},
    "2": {"name": "m1.small", "ram": 2048, "vcpus": 1, "disk": 20},
    "3": {"name": "m1.medium", "ram": 4096, "vcpus": 2, "disk": 40},
}
HOST = "standalone"


class Catalog:
    def __init__(self):
        self.key_pairs = {}
        """By the user's ID and the name."""
        self.groups, self.flavors, self.access = {}, {}, {}
        self.aggregates, self._numbers = {}, itertools.count(1)
        for id, fields in STOCK.items():
            self._add_flavor({"id": id, **fields})

    def _key(self, call, name, user=None):
        own = self.cloud[FakeIdentity].user_ids[call.user]
        user = user or call.query.get("user_id") or own
        if user != own and not call.is_admin:
            raise HttpError(403, "Policy doesn't allow os-keypairs to be performed.")
        return user, name

    def key_pair(self, call, name):
        if (key := self._key(call, name)) not in self.key_pairs:
            raise HttpError(404, f"Keypair {name} not found for user {key[0]}")
        return self.key_pairs[key]

    @route("POST", "/os-keypairs")
    def create_key_pair(self, call):
        given = call.body["keypair"]
        key = self._key(call, given["name"], given.get("user_id"))
        start = "-----BEGIN CERTIFICATE" if given.get("type") == "x509" else "ssh-"
        if not given["public_key"].startswith(start):
            raise HttpError(400, "Keypair data is invalid: failed to generate fingerprint")
        if call.version < (2, 92) and {*given["name"]} & {*"@."}:
            raise HttpError(400, "Keypair name contains unsafe characters")
        if key in self.key_pairs:
            raise HttpError(409, f"Key pair '{given['name']}' already exists.")
        self.key_pairs[key] = {"type": "ssh", **given, "user_id": key[0]}
        return 201, {"keypair": self.key_pairs[key]}

    @route("GET", "/os-keypairs")
    def list_key_pairs(self, call):
        own = (each for key, each in self.key_pairs.items() if key == self._key(call, key[1]))
        return {"keypairs": [{"keypair": each} for each in own]}

    @route("GET", "/os-keypairs/{}")
    def show_key_pair(self, call, name):
        return {"keypair": self.key_pair(call, name)}

    @route("DELETE", "/os-keypairs/{}")
    def delete_key_pair(self, call, name):
        del self.key_pairs[self.key_pair(call, name)["user_id"], name]

    @route("POST", "/os-server-groups")
    def create_group(self, call):
        given, id = call.body["server_group"], str(uuid.uuid4())
        if ("policy" in given) != (call.version >= (2, 64)):
            raise HttpError(400, "Invalid input for field/attribute server_group.")
        policies = given.get("policies") or [given["policy"]]
        self.groups[id] = {"id": id, "project_id": call.project, **given, "policies": policies}
        return {"server_group": self.groups[id]}

    @route("GET", "/os-server-groups")
    def list_groups(self, call):
        own = [each for each in self.groups.values() if each["project_id"] == call.project]
        return {"server_groups": own}

    @route("GET", "/os-server-groups/{}")
    def show_group(self, call, id):
        if id not in self.groups:
            raise HttpError(404, f"Instance group {id} could not be found.")
        return {"server_group": self.groups[id]}

    @route("DELETE", "/os-server-groups/{}")
    def delete_group(self, call, id):
        del self.groups[self.show_group(call, id)["server_group"]["id"]]

    def _add_flavor(self, given):
        self.flavors[given["id"]] = _FLAVOR | given | {"extra_specs": {}}
        self.access[given["id"]] = []

    def flavor(self, id):
        if id not in self.flavors:
            raise HttpError(404, f"Flavor {id} could not be found.")
        return self.flavors[id]

    @route("POST", "/flavors")
    def create_flavor(self, call):
        given = call.body["flavor"]
        if not call.is_admin:
            raise HttpError(403, "Policy doesn't allow os-flavor-manage:create to be performed.")
        for key in ("id", "name"):
            if any(each[key] == given[key] for each in self.flavors.values()):
                raise HttpError(409, f"Flavor with {key} {given[key]} already exists.")
        self._add_flavor(given)
        return self.show_flavor(call, given["id"])

    @route("GET", "/flavors")
    @route("GET", "/flavors/detail")
    def list_flavors(self, call):
        everything = call.is_admin and call.query.get("is_public") == "None"
        listed = [
            self.show_flavor(call, id)["flavor"]
            for id, each in self.flavors.items()
            if everything or each[IS_PUBLIC] or call.project in self.access[id]
        ]
        return self.page(call, "flavors", listed)

    @route("GET", "/flavors/{}")
    def show_flavor(self, call, id):
        shown = self.flavor(id) | {"swap": self.flavor(id)["swap"] or ""}
        if call.version < (2, 61):
            del shown["extra_specs"]
        return {"flavor": shown}

    @route("DELETE", "/flavors/{}")
    def delete_flavor(self, call, id):
        del self.flavors[self.flavor(id)["id"]]
        return 202, None

    @route("POST", "/flavors/{}/os-extra_specs")
    def set_specs(self, call, id):
        self.flavor(id)["extra_specs"].update(call.body["extra_specs"])
        return call.body

    @route("DELETE", "/flavors/{}/os-extra_specs/{}")
    def delete_spec(self, call, id, key):
        if self.flavor(id)["extra_specs"].pop(key, None) is None:
            raise HttpError(404, f"Flavor {id} has no extra specs with key {key}.")

    @route("GET", "/flavors/{}/os-flavor-access")
    def list_access(self, call, id):
        if self.flavor(id)[IS_PUBLIC]:
            raise HttpError(404, "Access list not available for public flavors.")
        return {"flavor_access": [{"tenant_id": each} for each in self.access[id]]}

    @route("POST", "/flavors/{}/action")
    def change_access(self, call, id):
        [(action, body)], admitted = call.body.items(), self.access[self.flavor(id)["id"]]
        if (body["tenant"] in admitted) == (action == "addTenantAccess"):
            raise HttpError(
                409 if body["tenant"] in admitted else 404, "Flavor access is as asked."
            )
        (admitted.append if action == "addTenantAccess" else admitted.remove)(body["tenant"])
        return self.list_access(call, id)

    @route("GET", "/os-availability-zone")
    def list_zones(self, call):
        return zones("nova")

    @route("GET", "/os-hypervisors")
    def list_hypervisors(self, call):
        matches = call.query.get("hypervisor_hostname_pattern", "") in HOST
        return {"hypervisors": [{"hypervisor_hostname": HOST}] if matches else []}

    def _aggregate(self, id):
        if id not in self.aggregates:
            raise HttpError(404, f"Aggregate {id} could not be found.")
        return self.aggregates[id]

    def _require_free_name(self, name, id=None):
        if any(each["name"] == name and key != id for key, each in self.aggregates.items()):
            raise HttpError(409, f"Aggregate {name} already exists.")

    @route("POST", "/os-aggregates")
    def create_aggregate(self, call):
        name, id = call.body["aggregate"]["name"], next(self._numbers)
        self._require_free_name(name)
        self.aggregates[str(id)] = {"id": id, "name": name, "hosts": [], "metadata": {}}
        return {"aggregate": {"id": id, "name": name}}

    @route("GET", "/os-aggregates")
    def list_aggregates(self, call):
        if not call.is_admin:
            raise HttpError(403, "Policy doesn't allow os-aggregates:index to be performed.")
        return {"aggregates": [*self.aggregates.values()]}

    @route("GET", "/os-aggregates/{}")
    def show_aggregate(self, call, id):
        return {"aggregate": self._aggregate(id)}

    @route("PUT", "/os-aggregates/{}")
    def rename_aggregate(self, call, id):
        self._require_free_name(name := call.body["aggregate"]["name"], id)
        self._aggregate(id)["name"] = name
        return self.show_aggregate(call, id)

    @route("DELETE", "/os-aggregates/{}")
    def delete_aggregate(self, call, id):
        if self._aggregate(id)["hosts"]:
            raise HttpError(400, f"Cannot remove host from aggregate {id}: it is not empty.")
        del self.aggregates[id]
        return 200, None

    @route("POST", "/os-aggregates/{}/action")
    def change_aggregate(self, call, id):
        [(action, body)], found = call.body.items(), self._aggregate(id)
        if action == "set_metadata":
            if not body["metadata"].get("availability_zone", True):
                raise HttpError(400, "An aggregate does not support an empty availability zone.")
            merged = found["metadata"] | body["metadata"]
            found["metadata"] = {key: each for key, each in merged.items() if each is not None}
        elif action == "add_host" and body["host"] in found["hosts"]:
            raise HttpError(409, f"Aggregate {id} already has host {body['host']}.")
        elif body["host"] not in ([HOST] if action == "add_host" else found["hosts"]):
            raise HttpError(404, f"Compute host {body['host']} could not be found.")
        else:
            found["hosts"] = [HOST] if action == "add_host" else []
        return self.show_aggregate(call, id)
