"""Nova's resource types and custom constraints, each imported on first use."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {
    f"OS::Nova::{name}": f"{__name__}.{module}:{name}"
    for module, names in {
        "server": ("Server",),
        "key_pair": ("KeyPair",),
        "server_group": ("ServerGroup",),
        "flavor": ("Flavor",),
        "aggregate": ("HostAggregate",),
        "floating_ip": ("FloatingIP", "FloatingIPAssociation"),
    }.items()
    for name in names
}
CONSTRAINTS: dict[str, str] = {
    "nova.flavor": f"{__name__}.api:FLAVORS.find",
    "nova.host": f"{__name__}.api:find_host",
    "nova.keypair": f"{__name__}.api:KEY_PAIRS.find",
    "nova.network": "stoker_openstack.neutron.api:NETWORKS.find",
    "nova.server": f"{__name__}.api:SERVERS.find",
}
