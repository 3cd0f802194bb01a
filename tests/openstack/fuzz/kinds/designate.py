"""Designate's kinds."""

from stoker_openstack.apis.designate import RECORD_SETS, ZONES, Designate
from tests.openstack.fake.designate import FakeDesignate
from tests.openstack.fuzz.design import of_kind, properties_of
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    OWNER,
    Family,
    Kind,
    Listing,
    Prop,
    ref,
    required,
    some,
)

_DOMAINS = [f"{each}{OWNER}.example." for each in ("a.", "b.", "c.", "eu.a.", "x.eu.a.", "eu.b.")]
_LABELS = ["www", "mail", "shop"]
_RECORDS = {
    "A": ["192.0.2.1", "192.0.2.2", "192.0.2.3"],
    "TXT": ['"one"', '"two"'],
    "CNAME": ["one.example.", "two.example."],
}


def _zones_above(design, key, zone):
    zones = of_kind(design, "zone")
    return [each for each in zones if zone["name"].endswith(f".{zones[each]['name']}")]


def _label(design, records):
    """Its name within its zone."""
    return records["name"].removesuffix(f".{properties_of(design, records['zone'])['name']}")


def _records_fit(design, key, records):
    return (
        {*records["records"]} <= {*_RECORDS[records["type"]]}
        and (records["type"] != "CNAME" or len(records["records"]) == 1)
        and ("name" not in records or "." not in _label(design, records))
    )


def _records_claims(design, key, records):
    """An alias shares its name with nothing. The zone is wrapped, so no group has a name."""
    types = _RECORDS if records["type"] == "CNAME" else [records["type"]]
    for each in types if "name" in records else ():
        yield ("records", (records["zone"]["ref"],), _label(design, records), each)


def _record_name(draw):
    label = draw.value(_LABELS)
    zone = properties_of(draw.design, draw.properties["zone"])
    return draw.value([label, label, f"{label}.{zone['name']}"])


KINDS = {
    "zone": Kind(
        "OS::Designate::Zone",
        {
            "name": required(_DOMAINS),
            "email": required(["ann@example.org", "bob@example.org"], by_hand="eve@example.org"),
            "ttl": Prop([300, 7200], 0.4, by_hand=60),
            "description": DESCRIPTION,
            "type": Prop([], 0, default="PRIMARY"),
        },
        brings={"record_set": 0.7},
        claims=lambda design, key, zone: [("zone", zone["name"])],
        needs=_zones_above,
        vanishing=("zone",),
    ),
    "record_set": Kind(
        "OS::Designate::RecordSet",
        {
            "zone": required(ref("zone")),
            "name": Prop(_record_name, 0.85),
            "type": required(list(_RECORDS)),
            "records": required(
                lambda draw: some(_RECORDS[draw.properties["type"]])(draw), by_hand=["192.0.2.99"]
            ),
            "ttl": Prop([300, 7200], 0.3, by_hand=60, guards=True),
            "description": DESCRIPTION,
        },
        weight=2,
        fits=_records_fit,
        claims=_records_claims,
        shares_names=True,
        vanishing=("record set",),
    ),
}


async def _more_of_records(project, records):
    """A generated label may be cut short, and so lack the stack's name."""
    label, _, zone = records["name"].partition(".")
    return {} if label in _LABELS else {"name": f"(generated).{zone}"}


_BOTH = {"repeats": ("serial", "version"), "busy": "PENDING"}
LISTINGS = [
    Listing(ZONES, **_BOTH),
    Listing(
        RECORD_SETS,
        under=ZONES,
        only=lambda project, records: records["type"] not in ("SOA", "NS"),
        more=_more_of_records,
        goes_with_parent=True,
        **_BOTH,
    ),
]
FAMILY = Family(Designate, KINDS, LISTINGS, (FakeDesignate,))
