"""Neutron's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Custom, Normalize, Resolve
from stoker_openstack.api_values import as_address
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection
from stoker_openstack.references import Within


class Neutron(Service):
    """The networking service."""

    types = ("network",)
    major = 2

    def is_busy(self, fault: Fault) -> bool:
        return fault.status == 412  # the object has changed since it was read

    def is_missing(self, fault: Fault) -> bool:
        # An object's error names its kind, as in NetworkNotFound.
        return fault.names_missing_object and fault.kind not in ("", "HTTPNotFound")


def _collection(noun: str, path: str, key: str, *, prefer_own: bool = False) -> Collection:
    return Collection(Neutron, noun, path, key, id_filter="id", prefer_own=prefer_own)


NETWORKS: Final = _collection("network", "/networks", "network")
SUBNETS: Final = _collection("subnet", "/subnets", "subnet")
SUBNET_POOLS: Final = _collection("subnet pool", "/subnetpools", "subnetpool")
PORTS: Final = _collection("port", "/ports", "port")
ROUTERS: Final = _collection("router", "/routers", "router")
FLOATING_IPS: Final = _collection("floating IP", "/floatingips", "floatingip")
# Every project has one named "default", and an admin sees them all.
SECURITY_GROUPS: Final = _collection(
    "security group", "/security-groups", "security_group", prefer_own=True
)
SECURITY_GROUP_RULES: Final = _collection(
    "security group rule", "/security-group-rules", "security_group_rule"
)
ADDRESS_SCOPES: Final = _collection("address scope", "/address-scopes", "address_scope")
QOS_POLICIES: Final = _collection("QoS policy", "/qos/policies", "policy")
SEGMENTS: Final = _collection("segment", "/segments", "segment")
FLOW_CLASSIFIERS: Final = _collection("flow classifier", "/sfc/flow_classifiers", "flow_classifier")
PORT_PAIRS: Final = _collection("port pair", "/sfc/port_pairs", "port_pair")
PORT_PAIR_GROUPS: Final = _collection("port pair group", "/sfc/port_pair_groups", "port_pair_group")
TAP_FLOWS: Final = _collection("tap flow", "/taas/tap_flows", "tap_flow")
TAP_SERVICES: Final = _collection("tap service", "/taas/tap_services", "tap_service")

NetworkId = Annotated[str, Resolve(NETWORKS.find)]
SubnetId = Annotated[str, Resolve(SUBNETS.find)]
SubnetOfNetworkId = Annotated[str, Within(SUBNETS, "network", "network_id")]
SubnetPoolId = Annotated[str, Resolve(SUBNET_POOLS.find)]
PortId = Annotated[str, Resolve(PORTS.find)]
RouterId = Annotated[str, Resolve(ROUTERS.find)]
SecurityGroupId = Annotated[str, Resolve(SECURITY_GROUPS.find)]
AddressScopeId = Annotated[str, Resolve(ADDRESS_SCOPES.find)]
QosPolicyId = Annotated[str, Resolve(QOS_POLICIES.find)]
SegmentId = Annotated[str, Resolve(SEGMENTS.find)]

Address = Annotated[str, Normalize(as_address), Custom("ip_addr")]
Cidr = Annotated[str, Normalize(as_address), Custom("net_cidr")]
MacAddress = Annotated[str, Normalize(str.lower), Custom("mac_addr")]
DnsDomain = Annotated[str, Custom("dns_domain")]
