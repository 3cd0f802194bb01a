"""The kinds of Octavia's administrators, and a load balancer that uses them."""

from stoker_openstack.apis.octavia import FLAVOR_PROFILES, FLAVORS, ZONE_PROFILES, ZONES, Octavia
from tests.openstack.fake.octavia_whole import FakeWholeOctavia
from tests.openstack.fuzz.design import properties_of
from tests.openstack.fuzz.kinds import neutron
from tests.openstack.fuzz.kinds.base import (
    DESCRIPTION,
    Family,
    Kind,
    Listing,
    Prop,
    draw_unique_name,
    ref,
    required,
)


def _balancer_fits(design, key, balancer):
    offers = [balancer[each] for each in ("flavor", "availability_zone") if each in balancer]
    network = properties_of(design, balancer["vip_subnet"])["network"]
    is_offered = all(properties_of(design, each).get("enabled", True) for each in offers)
    return is_offered and neutron.filters(design, network)


def _profile(name, field, data):
    props = {"name": _NAME, "provider_name": required(["amphora"]), field: required(data)}
    return Kind(f"OS::Octavia::{name}Profile", props, weight=0.4)


def _offer(name, field, profile, noun):
    props = {
        "name": _NAME,
        field: required(ref(profile), sets=(f"{field}_id",)),
        "description": DESCRIPTION,
        "enabled": Prop([False], 0.15, default=True, by_hand=False, guards=True),
    }
    return Kind(f"OS::Octavia::{name}", props, vanishing=(noun,))


_NAME = Prop(draw_unique_name, 0.7)
_TOPOLOGIES = [f'{{"loadbalancer_topology": "{each}"}}' for each in ("SINGLE", "ACTIVE_STANDBY")]

KINDS = {
    "flavor_profile": _profile("Flavor", "flavor_data", _TOPOLOGIES),
    "zone_profile": _profile(
        "AvailabilityZone", "availability_zone_data", ["{}", '{"compute_zone": "nova"}']
    ),
    "balancer_flavor": _offer("Flavor", "flavor_profile", "flavor_profile", FLAVORS.noun),
    "balancer_zone": _offer(
        "AvailabilityZone", "availability_zone_profile", "zone_profile", ZONES.noun
    ),
    "placed_balancer": Kind(
        "OS::Octavia::LoadBalancer",
        {
            "vip_subnet": required(ref("subnet")),
            "flavor": Prop(ref("balancer_flavor"), 0.7),
            "availability_zone": Prop(ref("balancer_zone"), 0.6),
        },
        fits=_balancer_fits,
        vanishing=("load balancer",),
    ),
}

LISTINGS = [
    Listing(FLAVOR_PROFILES, is_shared=True),
    Listing(ZONE_PROFILES, is_shared=True),
    Listing(FLAVORS, is_shared=True),
    Listing(ZONES, is_shared=True, generated=("name",)),  # which it keeps if that is unset
]
FAMILY = Family(
    Octavia,
    KINDS,
    LISTINGS,
    (FakeWholeOctavia,),
    admin_paths="/lbaas/(flavor|availabilityzone)",
    is_beneath=True,
)
