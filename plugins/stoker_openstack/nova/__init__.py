"""Nova's resource types and custom constraints, each imported on first use.

Start with `server`, whose life cycle is in `base`. `interfaces`, `nics` and `ports` handle a
server's networking, and `disks` its block devices.
"""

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
    "nova.flavor": "stoker_openstack.apis.nova:FLAVORS.find",
    "nova.host": "stoker_openstack.apis.nova:find_host",
    "nova.keypair": "stoker_openstack.apis.nova:KEY_PAIRS.find",
    "nova.network": "stoker_openstack.apis.neutron:NETWORKS.find",
    "nova.server": "stoker_openstack.apis.nova:SERVERS.find",
}
