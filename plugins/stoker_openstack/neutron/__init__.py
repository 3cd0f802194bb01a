"""Neutron's resource types and custom constraints, each imported on first use."""

from stoker.plugin import Deprecated

TYPES: dict[str, str | Deprecated] = {
    "OS::Neutron::Net": f"{__name__}.network:Net",
}
CONSTRAINTS: dict[str, str] = {
    "neutron.network": f"{__name__}.api:NETWORKS.find",
}
