"""Designate: zones and their record sets."""

from fnmatch import fnmatchcase

from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

_BOTH = {"states": ("PENDING", "ACTIVE"), "computed": {"action": "NONE", "serial": 1}}
ZONES = Kind(
    "/zones",
    None,
    {"name": REQUIRED, "type": "PRIMARY", "email": None, "ttl": 3600, "description": None}
    | {"masters": [], "attributes": {}},
    fixed=("name", "type", "attributes"),
    unique=("name",),
    update_method="PATCH",
    **_BOTH,
)
RECORD_SETS = Kind(
    "/zones/{}/recordsets",
    None,
    {"name": REQUIRED, "type": REQUIRED, "records": REQUIRED, "ttl": None, "description": None},
    parent="zone_id",
    fixed=("name", "type"),
    unique=("zone_id", "name", "type"),
    **_BOTH,
)


class FakeDesignate(GenericFake):
    type = "dns"
    prefix = "/v2"
    kinds = (ZONES, RECORD_SETS)

    def check_write(self, kind, call, wanted, before):
        if len(wanted["description"] or "") > 160 or not wanted["name"].endswith("."):
            raise HttpError(400, "Provided object is not valid.")
        if kind is ZONES and wanted["ttl"] is None:
            raise HttpError(500, "unknown")
        if kind is RECORD_SETS:
            wanted["zone_name"] = self.lookup("/zones", wanted["zone_id"])["name"]
            named = [e for e in self.stored[kind.path].values() if e["name"] == wanted["name"]]
            if any("CNAME" in (e["type"], wanted["type"]) for e in named if e is not before):
                raise HttpError(400, "CNAME recordsets may not share a name with any other records")

    def users_of(self, id):
        name = self.stored["/zones"].get(id, {}).get("name")
        return [
            each for each in self.stored["/zones"].values() if each["name"].endswith(f".{name}")
        ]

    @route("GET", "/zones")
    def list_zones(self, call):
        zones, filters = self.stored["/zones"].values(), call.query.keys() & ZONES.fields.keys()
        found = [
            each
            for each in zones
            if all(
                fnmatchcase(each[key] or "", call.query[key].replace("[", "[[]")) for key in filters
            )
        ]
        return self.page(call, "zones", found)
