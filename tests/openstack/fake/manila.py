"""Manila: shares with their access rules, share types, share networks and security services."""

import uuid

from tests.openstack.fake.background import error_body, later
from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

_LABELS = {"name": None, "description": None}
SHARES = Kind(
    "/shares",
    "share",
    _LABELS
    | {"share_proto": REQUIRED, "size": REQUIRED, "metadata": {}, "is_public": False}
    | {"snapshot_id": None, "share_network_id": None, "share_type": "default"},
    refers={"share_network_id": "/share-networks", "share_type": "/types"},
    computed={"availability_zone": "nova", "created_at": "2030-01-01T00:00:00", "rules": []},
    states=("creating", "available"),
)
TYPES = Kind(
    "/types",
    "share_type",
    _LABELS | {"share_type_access:is_public": True, "extra_specs": REQUIRED},
    plural="share_types",
    fixed=("extra_specs",),
    unique=("name",),
    admin=True,
    public=True,
)
NETWORKS = Kind(
    "/share-networks",
    "share_network",
    _LABELS | {"neutron_net_id": None, "neutron_subnet_id": None, "services": []},
    refers={"services": "/security-services"},
    computed={"cidr": None},
)
SERVICES = Kind(
    "/security-services",
    "security_service",
    _LABELS
    | {"type": REQUIRED}
    | dict.fromkeys(("server", "dns_ip", "domain", "user", "password")),
)
SNAPSHOTS = Kind("/snapshots", "snapshot", {"share_id": REQUIRED}, refers={"share_id": "/shares"})


class FakeManila(GenericFake):
    type = "shared-file-system"
    prefix = "/v2"
    microversions = ("2.0", "2.99")
    kinds = (SHARES, TYPES, NETWORKS, SERVICES, SNAPSHOTS)
    failing = ()
    """The actions that are accepted and then fail."""

    def __init__(self, cloud):
        super().__init__(cloud)
        self.stored["/types"]["default"] = {"id": "default", "name": "default"}
        self.given.add("default")

    def error_body(self, error):
        return error_body(error)

    def page(self, call, key, items, id_key="id"):
        if key == "share_types":  # which Manila does not page
            return {key: items}
        rest = items[int(call.query.get("offset", 0)) :]
        links = [{"rel": "next", "href": f"{self.url}?marker=ignored"}] if len(rest) >= 2 else []
        return {key: rest[:2], f"{key}_links": links}

    def list_all(self, kind, call):
        items = [*self.stored[kind.path].values()]
        for key in call.query.keys() & {"name", "description", "share_id"}:
            items = [each for each in items if each[key] == call.query[key]]
        if id := call.query.get("security_service_id"):
            items = [each for each in items if id in each["services"]]
        if kind is SERVICES and (id := call.query.get("share_network_id")):
            items = [
                each for each in items if each["id"] in self.lookup(NETWORKS.path, id)["services"]
            ]
        if kind is SERVICES:
            networks = self.stored[NETWORKS.path].values()
            items = [
                each
                | {"share_networks": [n["id"] for n in networks if each["id"] in n["services"]]}
                for each in items
            ]
        return self.page(call, kind.plural or kind.path[1:].replace("-", "_"), items)

    def check_write(self, kind, call, wanted, before):
        if kind is SHARES and wanted["share_network_id"]:
            self.lookup(NETWORKS.path, wanted["share_network_id"])["cidr"] = "10.0.0.0/24"
        if before and kind in (NETWORKS, SERVICES) and call.body[kind.key].keys() - _LABELS:
            self._require_unused(*self.users_of(wanted["id"]), wanted)

    def _require_unused(self, *networks):
        if any(each.get("cidr") for each in networks):
            raise HttpError(403, "It is used by share servers.")

    @route("GET", "/limits")
    def limits(self, call):
        used = sum(each["size"] for each in self.stored["/shares"].values())
        return {
            "limits": {
                "absolute": {"maxTotalShareGigabytes": 1000, "totalShareGigabytesUsed": used}
            }
        }

    @route("PUT", "/shares/{}")
    def update_share(self, call, id):
        share = self.lookup("/shares", id)
        share |= {key.removeprefix("display_"): each for key, each in call.body["share"].items()}
        return {"share": share}

    @route("DELETE", "/shares/{}")
    def delete_share(self, call, id):
        share = self.lookup("/shares", id)
        if share["status"] not in ("available", "error") or self.users_of(id):
            raise HttpError(
                403, "Invalid share: Share status must be one of ('available', 'error')."
            )
        share["status"] = "deleting"
        later(1, self.discard, "/shares", id)
        return 202, None

    @route("POST", "/{shares|types}/{}/{metadata|extra_specs}")
    def add_keys(self, call, kind, id, field):
        self.lookup(f"/{kind}", id)[field] |= call.body[field]
        return call.body

    @route("DELETE", "/{shares|types}/{}/{metadata|extra_specs}/{}")
    def remove_key(self, call, kind, id, field, key):
        if self.lookup(f"/{kind}", id)[field].pop(key, None) is None:
            raise HttpError(404, "Metadata item was not found.")

    @route("GET", "/shares/{}/export_locations")
    def export_locations(self, call, id):
        return {"export_locations": [{"path": f"10.0.0.10:/{self.lookup('/shares', id)['id']}"}]}

    @route("POST", "/shares/{}/action")
    def act_on_share(self, call, id):
        share, [(action, body)] = self.lookup("/shares", id), call.body.items()
        rules, fails = share["rules"], action in self.failing
        if action == "access_list":
            return {"access_list": rules}
        if share["status"] != "available":
            raise HttpError(400, "Invalid share: its status must be available.")
        if action == "allow_access":
            if any(each["access_to"] == body["access_to"] for each in rules):
                raise HttpError(400, "Share access exists.")
            new = {"id": str(uuid.uuid4()), "access_level": "rw", "state": "queued_to_apply"}
            rules.append(rule := new | body)
            later(1, rule.update, state="error" if fails else "active")
        elif action == "deny_access":
            [rule] = (each for each in rules if each["id"] == body["access_id"])
            rule["state"] = "queued_to_deny"
            later(1, rules.remove, rule)
        else:
            share["status"] = f"{action}ing"
            later(
                1,
                share.update,
                status="available",
                size=share["size"] if fails else body["new_size"],
            )
        return 202, None

    @route("PUT", "/share-access-rules/{}")
    def update_rule(self, call, id):
        [rule] = (
            e for share in self.stored["/shares"].values() for e in share["rules"] if e["id"] == id
        )
        rule |= call.body["update_access"]
        return {"access": rule}

    @route("POST", "/share-networks/{}/action")
    def act_on_network(self, call, id):
        network, [(action, body)] = self.lookup(NETWORKS.path, id), call.body.items()
        self._require_unused(network)
        service = self.lookup(SERVICES.path, body["security_service_id"])["id"]
        if (service in network["services"]) == action.startswith("add"):
            raise HttpError(409, "That is so already.")
        network["services"] = sorted({*network["services"]} ^ {service})
        return {"share_network": network}
