"""Blazar's kinds. A host is enrolled once in a cloud, so two real projects cannot both have it."""

from stoker_openstack.apis.blazar import HOSTS, LEASES, Blazar
from tests.openstack.fake.blazar import FakeBlazar
from tests.openstack.fuzz.design import of_kind
from tests.openstack.fuzz.kinds.base import KEYS, Family, Kind, Listing, Prop, draw_name, required


def _lease_fits(design, key, lease):
    """It ends after it starts, and there is a host for each lease that it overlaps."""
    start, end = lease["start_date"], lease["end_date"]
    leases = of_kind(design, "lease").values()
    rivals = [each for each in leases if each["start_date"] < end and start < each["end_date"]]
    return start < end and len(rivals) <= len(of_kind(design, "host"))


def _reservation(draw):
    return {"resource_type": "physical:host", "min": 1, "max": draw.value([1, 2])} | draw.value(
        [{}, {}, {"before_end": "snapshot"}]
    )


def _days(*days):
    return [f"2090-01-0{day} 00:00" for day in days]


KINDS = {
    "host": Kind(
        "OS::Blazar::Host",
        {
            "name": required([f"node-{each}" for each in "abcde"]),
            "extra_capability": Prop(KEYS, 0.5, default={}, sets=("role", "tier", "port")),
        },
        claims=lambda design, key, host: [("host", host["name"])],
        vanishing=("host",),
    ),
    "lease": Kind(
        "OS::Blazar::Lease",
        {
            "name": required(draw_name, by_hand="renamed-by-hand"),
            "start_date": required(_days(1, 3, 5)),
            "end_date": required(_days(2, 4, 6), sets=("events",)),
            "reservations": required(lambda draw: [_reservation(draw)]),
        },
        weight=1.5,
        fits=_lease_fits,
        claims=lambda design, key, lease: [("hosts", (key,))],  # wrapped, to keep it out of groups
        needs=lambda design, key, lease: list(of_kind(design, "host")),
        vanishing=("lease",),
    ),
}

LISTINGS = [Listing(HOSTS, repeats=("stoker_token",)), Listing(LEASES)]
FAMILY = Family(Blazar, KINDS, LISTINGS, (FakeBlazar,), admin_paths="/os-hosts", is_live=False)
