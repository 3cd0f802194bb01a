"""The traffic that a security group rule allows, and the test for whether two rules are equal."""

from __future__ import annotations

from typing import Annotated, Final, Literal

from stoker.plugin import AllowedValues, Invalid, Json, Range, Struct, prop
from stoker_openstack.api_values import canonical
from stoker_openstack.apis.neutron import Cidr

_PROTOCOLS: Final = {
    "icmp": 1, "igmp": 2, "tcp": 6, "egp": 8, "udp": 17, "dccp": 33, "ipv6-encap": 41,
    "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51,
    "icmpv6": 58, "ipv6-icmp": 58, "ipv6-nonxt": 59, "ipv6-opts": 60, "ospf": 89,
    "vrrp": 112, "pgm": 113, "sctp": 132, "udplite": 136,
}  # fmt: skip
_ICMP, _ICMP_V6 = "1", "58"

Protocol = Annotated[
    str,
    AllowedValues(
        *_PROTOCOLS,
        *map(str, range(256)),
        description=f"must be a number up to 255, or one of {', '.join(sorted(_PROTOCOLS))}",
    ),
]
PortNumber = Annotated[int, Range(0, 65535)]


class Traffic(Struct):
    """The properties that a rule has both in a group and on its own."""

    direction: Literal["ingress", "egress"] = prop("Into or out of a port.", default="ingress")
    ethertype: Literal["IPv4", "IPv6"] = prop("The version of IP.", default="IPv4")
    port_range_min: PortNumber | None = prop("The first port, or the ICMP type.", default=None)
    port_range_max: PortNumber | None = prop("The last port, or the ICMP code.", default=None)
    remote_ip_prefix: Cidr | None = prop("The addresses at the other end.", default=None)
    description: str | None = prop("What it is for.", default=None)

    def check_ports(self, protocol: str | None) -> None:
        first, last = self.port_range_min, self.port_range_max
        is_range = _number(protocol) not in (_ICMP, _ICMP_V6)
        if is_range and first is not None and last is not None and last < first:
            raise Invalid('must not be less than "port_range_min"', "port_range_max")


def _number(protocol: str | None) -> str | None:
    return None if protocol is None else str(_PROTOCOLS.get(protocol, protocol))


def identity(rule: Json) -> tuple[Json, ...]:
    """Equal for rules, in Neutron's form, of which one group can have only one."""
    protocol, prefix = _number(rule.get("protocol")), rule.get("remote_ip_prefix")
    ports = (rule.get("port_range_min"), rule.get("port_range_max"))
    return (
        rule["direction"],
        rule["ethertype"],
        _ICMP_V6 if (protocol, rule["ethertype"]) == (_ICMP, "IPv6") else protocol,
        *((None, None) if ports == (1, 65535) else ports),
        canonical(prefix) if prefix and not prefix.endswith("/0") else None,
        rule.get("remote_group_id") or rule.get("remote_address_group_id") or None,
    )
