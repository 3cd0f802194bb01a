"""Subnets, and the pools that they are drawn from."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import collapse_addresses, ip_address, ip_network
from typing import Annotated, Any, Final, Literal, Self

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Range,
    Refused,
    Session,
    Struct,
    prop,
)
from stoker_openstack.apis.neutron import (
    NETWORKS,
    SUBNET_POOLS,
    SUBNETS,
    Address,
    AddressScopeId,
    Cidr,
    NetworkId,
    SegmentId,
    SubnetPoolId,
)
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import Extensible, Tagged

Count = Annotated[int, Range(min=0)]
Ipv6Mode = Literal["dhcpv6-stateful", "dhcpv6-stateless", "slaac"]

_NO_GATEWAY: Final = ("", "~")
_ANY_GATEWAY: Final = (None, "auto")


class AllocationPool(Struct):
    """A run of addresses to hand out."""

    start: Address = prop("The first address.")
    end: Address = prop("The last address.")


class HostRoute(Struct):
    """A route that DHCP announces."""

    destination: Cidr = prop("Where it leads.")
    nexthop: Address = prop("The address to go by.")


class Subnet(Tagged, Extensible):
    """A block of addresses on a network."""

    network: NetworkId = prop("Its network.", formerly="network_id")
    cidr: Cidr | None = prop("Its addresses, unless a subnet pool gives them.", default=None)
    subnetpool: SubnetPoolId | None = prop("The pool to take its addresses from.", default=None)
    prefixlen: Count | None = prop("The length of the prefix to take from the pool.", default=None)
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    ip_version: Literal[4, 6] = prop("Its version of IP.", default=4)
    dns_nameservers: list[str] = prop("Name servers, in order.", default=[], update_allowed=True)
    gateway_ip: str | None = prop(
        'Its gateway. Unset or "auto" is the first address, and "" is no gateway.',
        default=None,
        update_allowed=True,
    )
    enable_dhcp: bool = prop("Whether it has DHCP.", default=True, update_allowed=True)
    allocation_pools: list[AllocationPool] | None = prop(
        "The addresses to hand out; by default all.", default=None, update_allowed=True
    )
    host_routes: list[HostRoute] | None = prop(
        "Routes for its hosts.", default=None, update_allowed=True
    )
    ipv6_ra_mode: Ipv6Mode | None = prop("What its router advertises.", default=None)
    ipv6_address_mode: Ipv6Mode | None = prop("How its ports get addresses.", default=None)
    segment: SegmentId | None = prop(
        "Its segment of the network. Once set, it cannot change.",
        default=None,
        update_allowed=True,
    )
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    attributes = {
        "name": Attribute("Its name."),
        "network_id": Attribute("The ID of its network."),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "allocation_pools": Attribute("The runs of addresses that it hands out."),
        "gateway_ip": Attribute("The address of its gateway."),
        "host_routes": Attribute("The routes that it announces."),
        "ip_version": Attribute("Its version of IP."),
        "cidr": Attribute("Its addresses."),
        "dns_nameservers": Attribute("Its name servers."),
        "enable_dhcp": Attribute("Whether it has DHCP."),
    }

    collection = SUBNETS
    api_names = {"network": "network_id", "subnetpool": "subnetpool_id", "segment": "segment_id"}
    cleared = {"host_routes": []}
    ordered = frozenset({"dns_nameservers"})

    def validate(self) -> None:
        super().validate()
        if self.gateway_ip not in (*_NO_GATEWAY, *_ANY_GATEWAY):
            try:
                ip_address(str(self.gateway_ip))
            except ValueError:
                raise Invalid('must be an IP address, "auto" or ""', "gateway_ip") from None
        modes = {self.ipv6_ra_mode, self.ipv6_address_mode} - {None}
        if modes and self.ip_version == 4:
            raise Invalid("the IPv6 modes need ip_version 6", "ip_version")
        if len(modes) > 1:
            raise Invalid("must be the same as ipv6_ra_mode", "ipv6_address_mode")
        if self.cidr and self.prefixlen:
            raise Invalid('"cidr" has a prefix length already', "prefixlen")
        if bool(self.cidr) == bool(self.subnetpool):
            raise Invalid('give one of "cidr" and "subnetpool"')

    def needs_replacement(self, old: Self) -> str | None:
        """Never: a new subnet would take every address along."""
        if old.segment and self.segment != old.segment:
            raise Invalid("a subnet cannot leave its segment", "segment")
        return None

    def provides(self) -> Iterator[str]:
        yield from super().provides()
        yield edges.subnets_of(self.network)

    def completes(self) -> list[str]:
        return [self.network]

    async def preflight(self, ctx: Session) -> None:
        if self.cidr:
            wanted = ip_network(self.cidr, strict=False)
            for other in await SUBNETS.list(
                ctx, network_id=self.network, ip_version=wanted.version
            ):
                if wanted.overlaps(ip_network(other["cidr"])):
                    raise Refused(f"{self.cidr} overlaps the network's subnet {other['id']}")

    def fields(self) -> dict[str, Json]:
        fields = super().fields()
        if self.gateway_ip in _NO_GATEWAY:
            fields["gateway_ip"] = None
        elif self.gateway_ip in _ANY_GATEWAY:
            fields.pop("gateway_ip", None)
        return fields

    async def handle_create(self, ctx: Context) -> str:
        made = await super().handle_create(ctx)
        NETWORKS.forget(ctx, self.network)  # it lists its subnets
        return made

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes = self.changes(ctx, old)
        if changes.keys() & {"gateway_ip", "allocation_pools"}:
            # Neutron works these out only in a create. In an update, null means none at all.
            cidr = self.cidr or (await SUBNETS.known(ctx, ctx.id))["cidr"]
            if "gateway_ip" in changes and self.gateway_ip in _ANY_GATEWAY:
                changes["gateway_ip"] = _first_address(cidr)
            if self.allocation_pools is None:
                gateway = self.fields().get("gateway_ip", _first_address(cidr))
                changes["allocation_pools"] = _all_but(gateway, cidr)
        await self.send_changes(ctx, changes)


def _first_address(cidr: str) -> str:
    """In IPv6, a router answers at the prefix itself."""
    block = ip_network(cidr, strict=False)
    return str(block[1 if block.version == 4 else 0])


def _all_but(gateway: str | None, cidr: str) -> list[Json]:
    block = ip_network(cidr, strict=False)
    first, last = 1, block.num_addresses - (2 if block.version == 4 else 1)
    gap = int(ip_address(gateway)) - int(block[0]) if gateway else 0
    runs = [(first, gap - 1), (gap + 1, last)] if first <= gap <= last else [(first, last)]
    return [
        {"start": str(block[low]), "end": str(block[high])} for low, high in runs if low <= high
    ]


class SubnetPool(Tagged):
    """Prefixes from which subnets take addresses that do not overlap."""

    prefixes: Annotated[list[Cidr], Length(min=1)] = prop(
        "Its addresses. An update can only add to them.", update_allowed=True
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    address_scope: AddressScopeId | None = prop(
        "The scope in which its addresses are unique.", default=None, update_allowed=True
    )
    default_quota: Count | None = prop(
        "How many addresses (in IPv6, /64s) a project may take.", default=None, update_allowed=True
    )
    default_prefixlen: Count | None = prop(
        "The prefix length of a subnet that names none.", default=None, update_allowed=True
    )
    min_prefixlen: Count | None = prop("The shortest prefix.", default=None, update_allowed=True)
    max_prefixlen: Count | None = prop("The longest prefix.", default=None, update_allowed=True)
    is_default: bool = prop(
        "Whether it is the cloud's default pool.", default=False, update_allowed=True
    )
    shared: bool = prop("Whether every project may use it.", default=False)
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    collection = SUBNET_POOLS
    api_names = {"address_scope": "address_scope_id"}

    def validate(self) -> None:
        names = ("min_prefixlen", "default_prefixlen", "max_prefixlen")
        lengths = [length for name in names if (length := getattr(self, name))]
        if lengths != sorted(lengths):
            raise Invalid("the prefix lengths must be in the order min, default, max")

    def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        shortest, longest = (64, 128) if ":" in self.prefixes[0] else (8, 32)
        defaults = {
            "default_quota": 0,  # no limit
            "min_prefixlen": shortest,
            "default_prefixlen": self.min_prefixlen or shortest,
            "max_prefixlen": longest,
        }
        changes = super().changes(ctx, old)
        if "min_prefixlen" in changes and self.default_prefixlen is None:
            changes["default_prefixlen"] = None  # it follows the minimum
        return {key: defaults.get(key) if each is None else each for key, each in changes.items()}

    def observed(self, live: Json) -> dict[str, Json]:
        same = _merged(self.prefixes) == _merged(live["prefixes"])
        return super().observed(live) | {"prefixes": self.prefixes if same else live["prefixes"]}


def _merged(prefixes: list[str]) -> list[Any]:
    """Neutron joins prefixes that touch."""
    blocks: list[Any] = [ip_network(each, strict=False) for each in prefixes]
    return list(collapse_addresses(blocks))
