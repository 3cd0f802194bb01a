"""Neutron's API, and the property types that name its objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Final

from stoker.plugin import Custom, Json, Normalize, Resolve, Session
from stoker_openstack.api_values import as_address
from stoker_openstack.client import Fault, Rejected, Service
from stoker_openstack.client.discovery import is_versioned
from stoker_openstack.collection import Collection, once
from stoker_openstack.references import Within


class Neutron(Service):
    """The networking service."""

    types = ("network",)
    major = 2

    async def root(self) -> str:
        """Neutron has only ever had one version, so no request is spent on discovering it."""
        url = await self.cloud.endpoint(self.types)
        return url if is_versioned(url, self.major) else f"{url}/v2.0"

    def is_busy(self, fault: Fault) -> bool:
        # The object has changed since it was read, or an agent has yet to report on it.
        pending = ("VPNStateInvalidToUpdate", "FirewallInPendingState")
        return fault.status == 412 or fault.kind in pending

    def is_missing(self, fault: Fault) -> bool:
        # An object's error names its kind, as in NetworkNotFound.
        return fault.names_missing_object and fault.kind not in ("", "HTTPNotFound")


@dataclass(frozen=True)
class Extended(Collection):
    """A collection that a cloud has only if it offers an extension."""

    extension: str = ""


class _FloatingIPs(Collection):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        """A floating IP has no name, and goes by its address."""
        listed = await self.list(session, floating_ip_address=name, **filters)
        return [each for each in listed if each["floating_ip_address"] == name]


async def has_extension(session: Session, alias: str) -> bool:
    """Return whether Neutron offers an extension. It is asked once in a run."""

    async def fetch() -> set[str]:
        listed = await session.client(Neutron).list("/extensions", "extensions", {})
        return {each["alias"] for each in listed}

    return alias in await once(session, "Neutron's extensions", fetch)


async def list_if_offered(session: Session, kind: Extended, **filters: Json) -> Sequence[Json]:
    """List a collection. One that the cloud lacks, or that its policy hides, is empty."""
    try:
        is_offered = await has_extension(session, kind.extension)
        return await kind.list(session, **filters) if is_offered else []
    except Rejected as error:
        if error.fault.status not in (403, 404):
            raise
        return []


def _extended(extension: str, noun: str, path: str, key: str) -> Extended:
    return Extended(Neutron, noun, path, key, id_filter="id", extension=extension)


def qos_rules(kind: str, extension: str = "qos") -> Extended:
    """Return the rules of one type, such as `bandwidth_limit`, under their policy."""
    return _extended(extension, "QoS rule", f"/qos/policies/{{}}/{kind}_rules", f"{kind}_rule")


def _collection(noun: str, path: str, key: str) -> Collection:
    return Collection(Neutron, noun, path, key, id_filter="id")


class _SecurityGroups(Collection):
    def _seen(self, session: Session, live: Json) -> Json:
        for rule in live.get("security_group_rules", ()):
            rule.pop("belongs_to_default_sg", None)  # a list gives null, and a single read does not
        return super()._seen(session, live)


NETWORKS: Final = _collection("network", "/networks", "network")
SUBNETS: Final = _collection("subnet", "/subnets", "subnet")
SUBNET_POOLS: Final = _collection("subnet pool", "/subnetpools", "subnetpool")
PORTS: Final = _collection("port", "/ports", "port")
ROUTERS: Final = _collection("router", "/routers", "router")
FLOATING_IPS: Final = _FloatingIPs(
    Neutron, "floating IP", "/floatingips", "floatingip", id_filter="id"
)
# Every project has one named "default", and an admin sees them all.
SECURITY_GROUPS: Final = _SecurityGroups(
    Neutron, "security group", "/security-groups", "security_group", id_filter="id", prefer_own=True
)
SECURITY_GROUP_RULES: Final = _collection(
    "security group rule", "/security-group-rules", "security_group_rule"
)
QUOTAS: Final = Collection(Neutron, "quota", "/quotas", "quota", id_key="project_id")

ADDRESS_SCOPES: Final = _extended(
    "address-scope", "address scope", "/address-scopes", "address_scope"
)
QOS_POLICIES: Final = _extended("qos", "QoS policy", "/qos/policies", "policy")
RBAC_POLICIES: Final = _extended("rbac-policies", "RBAC policy", "/rbac-policies", "rbac_policy")
SEGMENTS: Final = _extended("segment", "segment", "/segments", "segment")
TRUNKS: Final = _extended("trunk", "trunk", "/trunks", "trunk")
PORT_FORWARDINGS: Final = _extended(
    "floating-ip-port-forwarding",
    "port forwarding",
    "/floatingips/{}/port_forwardings",
    "port_forwarding",
)
METERING_LABELS: Final = _extended(
    "metering", "metering label", "/metering/metering-labels", "metering_label"
)
METERING_RULES: Final = _extended(
    "metering", "metering rule", "/metering/metering-label-rules", "metering_label_rule"
)
VPN_SERVICES: Final = _extended("vpnaas", "VPN service", "/vpn/vpnservices", "vpnservice")
IKE_POLICIES: Final = _extended("vpnaas", "IKE policy", "/vpn/ikepolicies", "ikepolicy")
IPSEC_POLICIES: Final = _extended("vpnaas", "IPsec policy", "/vpn/ipsecpolicies", "ipsecpolicy")
SITE_CONNECTIONS: Final = _extended(
    "vpnaas", "site connection", "/vpn/ipsec-site-connections", "ipsec_site_connection"
)
FLOW_CLASSIFIERS: Final = _extended(
    "flow_classifier", "flow classifier", "/sfc/flow_classifiers", "flow_classifier"
)
PORT_PAIRS: Final = _extended("sfc", "port pair", "/sfc/port_pairs", "port_pair")
PORT_PAIR_GROUPS: Final = _extended(
    "sfc", "port pair group", "/sfc/port_pair_groups", "port_pair_group"
)
PORT_CHAINS: Final = _extended("sfc", "port chain", "/sfc/port_chains", "port_chain")
TAP_SERVICES: Final = _extended("taas", "tap service", "/taas/tap_services", "tap_service")
TAP_FLOWS: Final = _extended("taas", "tap flow", "/taas/tap_flows", "tap_flow")
FIREWALLS: Final = _extended("fwaas", "firewall", "/fw/firewalls", "firewall")
FIREWALL_POLICIES: Final = _extended(
    "fwaas", "firewall policy", "/fw/firewall_policies", "firewall_policy"
)
FIREWALL_RULES: Final = _extended("fwaas", "firewall rule", "/fw/firewall_rules", "firewall_rule")
L2_GATEWAYS: Final = _extended("l2-gateway", "L2 gateway", "/l2-gateways", "l2_gateway")
L2_CONNECTIONS: Final = _extended(
    "l2-gateway-connection",
    "L2 gateway connection",
    "/l2-gateway-connections",
    "l2_gateway_connection",
)
NETWORK_GATEWAYS: Final = _extended(
    "network-gateway", "network gateway", "/network-gateways", "network_gateway"
)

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
