"""Blazar: hosts, and leases, each of which takes a whole host."""

import uuid

from tests.openstack.fake.generic import REQUIRED, GenericFake, Kind
from tests.openstack.fake.service import HttpError, route

HOSTS = Kind(
    "/os-hosts",
    "host",
    dict.fromkeys(("hypervisor_hostname", "service_name"), REQUIRED) | {"more": {}},
    plural="hosts",
    unique=("service_name",),
    admin=True,
)
LEASES = Kind(
    "/leases",
    "lease",
    dict.fromkeys(("name", "start_date", "end_date", "reservations"), REQUIRED)
    | {"before_end_date": None, "events": []},
    fixed=("events",),
    computed={"status": "PENDING"},
)


class FakeBlazar(GenericFake):
    type = "reservation"
    prefix = "/v1"
    kinds = (HOSTS, LEASES)

    def error_body(self, error):
        return {"error_code": error.status, "error_message": error.message}

    def create_one(self, kind, call):
        body = call.body
        if kind is HOSTS:
            name = body.pop("name")
            body = {"hypervisor_hostname": name, "service_name": name, "more": body}
        return super().create_one(kind, call._replace(body={kind.key: body}))

    def update_one(self, kind, call, id):
        body = call.body
        if kind is HOSTS:
            more = self.lookup(kind.path, id)["more"] | body
            body = {"more": {key: each for key, each in more.items() if each is not None}}
        return super().update_one(kind, call._replace(body={kind.key: body}), id)

    def check_write(self, kind, call, wanted, before):
        if kind is HOSTS:
            return
        held = {each["id"]: each for each in before["reservations"]} if before else {}
        wanted["reservations"] = [
            held[each["id"]] | each if before else each | {"id": str(uuid.uuid4())}
            for each in reversed(wanted["reservations"])
        ]
        rivals = [
            each
            for each in self.stored["/leases"].values()
            if each is not before
            if each["start_date"] < wanted["end_date"] and wanted["start_date"] < each["end_date"]
        ]
        taken = {each["host"] for each in rivals}
        free = [id for id in self.stored["/os-hosts"] if id not in taken]
        if not free:
            raise HttpError(500, "Not enough hosts available")
        wanted["host"] = wanted["host"] if wanted.get("host") in free else free[0]

    def users_of(self, id):
        return [each for each in self.stored["/leases"].values() if each["host"] == id]

    def present(self, kind, found):
        if kind is HOSTS:
            return {
                key: found[key] for key in ("id", "hypervisor_hostname", "service_name")
            } | found["more"]
        time = found["before_end_date"] or found["end_date"]
        dates = {
            key: f"{found[key].replace(' ', 'T')}:00.000000" for key in ("start_date", "end_date")
        }
        shown = {key: each for key, each in found.items() if key != "host"}
        return shown | dates | {"events": [{"event_type": "before_end_lease", "time": time}]}

    @route("GET", "/os-hosts/{}/allocation")
    def allocation(self, call, id):
        return {"allocation": {"reservations": [{"lease_id": e["id"]} for e in self.users_of(id)]}}
