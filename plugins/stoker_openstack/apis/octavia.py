"""Octavia's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final, Literal

from stoker.plugin import Range, Resolve
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection


class Octavia(Service):
    """The load-balancing service."""

    types = ("load-balancer",)
    major = 2

    def is_busy(self, fault: Fault) -> bool:
        # A duplicate is a 409 too, and never clears. Only the words tell the two apart.
        passing = ("is immutable", "Invalid state PENDING_")
        return fault.status == 409 and any(words in fault.message for words in passing)


LOAD_BALANCERS: Final = Collection(Octavia, "load balancer", "/lbaas/loadbalancers", "loadbalancer")
LISTENERS: Final = Collection(Octavia, "listener", "/lbaas/listeners", "listener")
POOLS: Final = Collection(Octavia, "pool", "/lbaas/pools", "pool")
MEMBERS: Final = Collection(Octavia, "member", "/lbaas/pools/{}/members", "member")
MONITORS: Final = Collection(Octavia, "health monitor", "/lbaas/healthmonitors", "healthmonitor")
L7_POLICIES: Final = Collection(Octavia, "L7 policy", "/lbaas/l7policies", "l7policy")
L7_RULES: Final = Collection(Octavia, "L7 rule", "/lbaas/l7policies/{}/rules", "rule")
FLAVORS: Final = Collection(Octavia, "load balancer flavor", "/lbaas/flavors", "flavor")
QUOTAS: Final = Collection(Octavia, "quota", "/lbaas/quotas", "quota")
FLAVOR_PROFILES: Final = Collection(
    Octavia, "flavor profile", "/lbaas/flavorprofiles", "flavorprofile"
)
PROVIDERS: Final = Collection(Octavia, "provider", "/lbaas/providers", "provider", id_key="name")
ZONES: Final = Collection(
    Octavia,
    "availability zone",
    "/lbaas/availabilityzones",
    "availability_zone",
    plural="availability_zones",
    id_key="name",
)
ZONE_PROFILES: Final = Collection(
    Octavia,
    "availability zone profile",
    "/lbaas/availabilityzoneprofiles",
    "availability_zone_profile",
    plural="availability_zone_profiles",
)

LoadBalancerId = Annotated[str, Resolve(LOAD_BALANCERS.find)]
ListenerId = Annotated[str, Resolve(LISTENERS.find)]
PoolId = Annotated[str, Resolve(POOLS.find)]
L7PolicyId = Annotated[str, Resolve(L7_POLICIES.find)]
FlavorId = Annotated[str, Resolve(FLAVORS.find)]
ZoneName = Annotated[str, Resolve(ZONES.find)]

PortNumber = Annotated[int, Range(1, 65535)]
Protocol = Literal["TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP"]
