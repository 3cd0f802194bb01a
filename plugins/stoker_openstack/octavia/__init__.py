"""Octavia's types and custom constraints, each imported on first use. Start with `base`."""

from stoker.plugin import Deprecated

_CLASSES = {
    name: f"{__name__}.{module}:{name}"
    for module, names in {
        "balancer": ("LoadBalancer", "Listener"),
        "pool": ("Pool", "PoolMember", "HealthMonitor"),
        "l7": ("L7Policy", "L7Rule"),
    }.items()
    for name in names
}
TYPES: dict[str, str | Deprecated] = {
    **{f"OS::Octavia::{name}": target for name, target in _CLASSES.items()},
    **{f"OS::Neutron::LBaaS::{name}": Deprecated(target) for name, target in _CLASSES.items()},
}
CONSTRAINTS: dict[str, str] = {
    name: f"stoker_openstack.apis.octavia:{collection}.find"
    for name, collection in {
        "octavia.availabilityzone": "ZONES",
        "octavia.availabilityzoneprofile": "ZONE_PROFILES",
        "octavia.flavor": "FLAVORS",
        "octavia.flavorprofile": "FLAVOR_PROFILES",
        "octavia.l7policy": "L7_POLICIES",
        "octavia.listener": "LISTENERS",
        "octavia.loadbalancer": "LOAD_BALANCERS",
        "octavia.pool": "POOLS",
        "neutron.lbaas.listener": "LISTENERS",
        "neutron.lbaas.loadbalancer": "LOAD_BALANCERS",
        "neutron.lbaas.pool": "POOLS",
        "neutron.lbaas.provider": "PROVIDERS",
    }.items()
}
