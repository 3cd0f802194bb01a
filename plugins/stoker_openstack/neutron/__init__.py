"""Neutron's resource types and custom constraints, each imported on first use.

Start with `base`, and then `network`. `edges` has the keys of implicit dependencies.
"""

from stoker.plugin import Deprecated

_CLASSES = {
    name: f"{__name__}.{module}:{name}"
    for module, names in {
        "network": ("Net", "ProviderNet"),
        "subnet": ("Subnet", "SubnetPool"),
        "port": ("Port",),
        "router": ("Router",),
        "routing": ("RouterInterface", "RouterGateway", "ExtraRoute"),
        "floating_ip": ("FloatingIP", "FloatingIPAssociation"),
        "security_group": ("SecurityGroup", "SecurityGroupRule"),
    }.items()
    for name in names
}
TYPES: dict[str, str | Deprecated] = {
    **{f"OS::Neutron::{name}": target for name, target in _CLASSES.items()},
    **{f"OS::Quantum::{name}": Deprecated(target) for name, target in _CLASSES.items()},
}
CONSTRAINTS: dict[str, str] = {
    f"neutron.{name}": f"stoker_openstack.apis.neutron:{collection}.find"
    for name, collection in {
        "address_scope": "ADDRESS_SCOPES",
        "flow_classifier": "FLOW_CLASSIFIERS",
        "network": "NETWORKS",
        "port": "PORTS",
        "port_pair": "PORT_PAIRS",
        "port_pair_group": "PORT_PAIR_GROUPS",
        "qos_policy": "QOS_POLICIES",
        "router": "ROUTERS",
        "security_group": "SECURITY_GROUPS",
        "segment": "SEGMENTS",
        "subnet": "SUBNETS",
        "subnetpool": "SUBNET_POOLS",
        "taas.tap_flow": "TAP_FLOWS",
        "taas.tap_service": "TAP_SERVICES",
    }.items()
}
