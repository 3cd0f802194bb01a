"""Every kind of resource that is drawn, and every collection that is compared.

To draw another type, add a `Kind` to its service's family. If it makes a new sort of object, add a
`Listing` too, after the listings of the objects that it refers to. Properties that only an admin
may set are not drawn, since the stacks are a member's. A trial's member may manage QoS, and
whatever is under a family's `admin_paths`.
"""

from stoker_openstack.apis.neutron import Neutron
from stoker_openstack.apis.nova import Nova
from stoker_openstack.apis.octavia import Octavia
from tests.openstack.fuzz.kinds import (
    barbican,
    blazar,
    cinder_admin,
    designate,
    magnum,
    manila,
    mistral,
    neutron,
    neutron_extensions,
    nova,
    octavia,
    octavia_admin,
    trove,
    vpc,
    zaqar,
    zun,
)
from tests.openstack.fuzz.kinds.base import Family

CORE = {
    "neutron": Family(
        Neutron, neutron.KINDS, [*neutron_extensions.QOS_LISTINGS, *neutron.LISTINGS]
    ),
    "neutron-extensions": Family(Neutron, neutron_extensions.KINDS, neutron_extensions.LISTINGS),
    "nova": Family(Nova, nova.KINDS, nova.LISTINGS),
    "octavia": Family(Octavia, octavia.KINDS, octavia.LISTINGS),
}
"""The families that most designs are drawn from, and that every trial has."""
FURTHER = {
    "barbican": barbican.FAMILY,
    "blazar": blazar.FAMILY,
    "cinder-admin": cinder_admin.FAMILY,
    "designate": designate.FAMILY,
    "magnum": magnum.FAMILY,
    "manila": manila.FAMILY,
    "mistral": mistral.FAMILY,
    "octavia-admin": octavia_admin.FAMILY,
    "trove": trove.FAMILY,
    "vpc": vpc.FAMILY,
    "zaqar": zaqar.FAMILY,
    "zun": zun.FAMILY,
}
FAMILIES = CORE | FURTHER
KINDS = {name: kind for family in FAMILIES.values() for name, kind in family.kinds.items()}
CORE_LISTINGS = [listing for family in CORE.values() for listing in family.listings]


def further_families(*designs):
    """The families beyond the core that these designs have resources of."""
    kinds = {each["kind"] for design in designs for each in design["resources"].values()}
    return [family for family in FURTHER.values() if kinds & family.kinds.keys()]


def listings_with(families):
    """The core's listings and theirs. One of theirs may take the place of one of the core's."""
    beneath = [each for family in families if family.is_beneath for each in family.listings]
    above = [each for family in families if not family.is_beneath for each in family.listings]
    return [*{each.collection: each for each in (*beneath, *CORE_LISTINGS, *above)}.values()]
