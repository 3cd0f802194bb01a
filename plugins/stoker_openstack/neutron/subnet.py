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
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Struct,
    Verdict,
    prop,
)
from stoker_openstack.api_values import agrees, canonical
from stoker_openstack.apis.neutron import (
    NETWORKS,
    PORTS,
    SUBNET_POOLS,
    SUBNETS,
    Address,
    AddressScopeId,
    Cidr,
    NetworkId,
    SegmentId,
    SubnetPoolId,
)
from stoker_openstack.neutron import edges, users
from stoker_openstack.neutron.addresses import is_automatic
from stoker_openstack.neutron.base import Extensible, NeutronResource, Tagged
from stoker_openstack.neutron.sharing import Shareable
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import are_known, conflict, dependant, is_leaving, only_unmanaged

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


class BaseSubnet(NeutronResource):
    """The base class of Neutron's subnet and EC2's."""

    network: NetworkId = prop("Its network.", formerly="network_id")
    cidr: Cidr | None = prop("Its addresses, unless a subnet pool gives them.", default=None)

    collection = SUBNETS

    def provides(self) -> Iterator[str]:
        yield from super().provides()
        yield edges.subnets_of(self.network)

    def completes(self) -> list[str]:
        return [self.network]

    async def handle_create(self, ctx: Context) -> str:
        made = await super().handle_create(ctx)
        NETWORKS.forget(ctx, self.network)  # it lists its subnets
        return made

    async def handle_delete(self, ctx: Context) -> None:
        await super().handle_delete(ctx)
        NETWORKS.forget(ctx, self.network)


class Subnet(BaseSubnet, Tagged, Extensible):
    """A block of addresses on a network."""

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
        "gateway_ip": Attribute("The address of its gateway.", example="192.0.2.1"),
        "host_routes": Attribute("The routes that it announces."),
        "ip_version": Attribute("Its version of IP."),
        "cidr": Attribute("Its addresses.", example="192.0.2.0/24"),
        "dns_nameservers": Attribute("Its name servers."),
        "enable_dhcp": Attribute("Whether it has DHCP."),
    }

    api_names = {"network": "network_id", "subnetpool": "subnetpool_id", "segment": "segment_id"}
    cleared = {"host_routes": []}
    watched = frozenset({"host_routes"})
    side_effects = {"gateway_ip": ("allocation_pools",)}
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
        for index, pool in enumerate(self.allocation_pools or () if self.cidr else ()):
            block = ip_network(str(self.cidr), strict=False)
            if ip_address(pool.start) not in block or ip_address(pool.end) not in block:
                raise Invalid(f"must lie within {self.cidr}", "allocation_pools", index)

    def needs_replacement(self, old: Self) -> str | None:
        """Never: a new subnet would take every address along."""
        if old.segment and self.segment != old.segment:
            raise Invalid("a subnet cannot leave its segment", "segment")
        return None

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        network, version = self.network, self.ip_version
        others = await SUBNETS.list(ctx, network_id=network, ip_version=version)
        is_certain, conflicts = are_known(proposal, "cidr", "subnetpool"), []
        for other in others:
            if not is_certain:
                conflicts.append(other["id"])
            elif problem := await self._clash(ctx, other):
                conflicts.append(conflict(proposal, other["id"], problem=problem))

        # A port that names no subnet has an address of each version that its network offers.
        replaced = proposal.current.id if proposal.current else None
        staying = {
            each["id"]
            for each in others
            if not (each["id"] == replaced or is_leaving(proposal, each["id"]))
            if not (is_automatic(each) or is_automatic(proposal.values))
        }
        lacking = [
            port
            for port in await PORTS.list(ctx, network_id=network)
            if staying.isdisjoint(each["subnet_id"] for each in port["fixed_ips"])
        ]
        outdates = users.followers(proposal, lacking, "addresses")
        return Verdict(conflicts=conflicts, outdates=outdates, certain=is_certain)

    async def _clash(self, ctx: Session, other: Json) -> str:
        """Say why one network cannot have both this subnet and another, if it cannot."""
        if self.cidr and ip_network(self.cidr, strict=False).overlaps(ip_network(other["cidr"])):
            return f"{self.cidr} overlaps the network's subnet {other['id']}"
        if other["subnetpool_id"] == self.subnetpool:
            return ""
        if (await NETWORKS.known(ctx, self.network)).get(f"ipv{self.ip_version}_address_scope"):
            return ""
        return f"the network's subnet {other['id']} is not from the same subnet pool"

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "prefixlen" and self.subnetpool:
            pool = await SUBNET_POOLS.known(ctx, self.subnetpool)
            length = self.prefixlen or int(pool["default_prefixlen"])
            return length == ip_network(live["cidr"]).prefixlen
        return await super().has_already(ctx, name, live, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        await super().review_update(ctx, proposal, live)
        is_certain, before = are_known(proposal, "gateway_ip"), live["gateway_ip"]
        if "gateway_ip" not in proposal.changed or not before:
            return None
        if is_certain and canonical(self._gateway(live["cidr"])) == canonical(before):
            return None
        query = {"network_id": live["network_id"], "fixed_ips": f"ip_address={before}"}
        routers = filter(users.is_interface, await PORTS.list(ctx, **query))
        names = [
            name for port in routers for name in users.interface_of(proposal, port, live["id"])
        ]
        return Verdict(dependants=names, certain=is_certain)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live = await SUBNETS.show(ctx, current.id)
        query = {"network_id": live["network_id"], "fixed_ips": f"subnet_id={current.id}"}
        ports = await PORTS.list(ctx, **query)
        held = filter(users.is_interface, ports) if is_automatic(live) else ports
        names = [name for port in held for name in users.owners(proposal, port, current.id)]
        return Verdict(dependants=names)

    def _gateway(self, cidr: str) -> str | None:
        if self.gateway_ip in _ANY_GATEWAY:
            return _first_address(cidr)
        return None if self.gateway_ip in _NO_GATEWAY else self.gateway_ip

    def fields(self) -> dict[str, Json]:
        fields = super().fields()
        if self.gateway_ip in _NO_GATEWAY:
            fields["gateway_ip"] = None
        elif self.gateway_ip in _ANY_GATEWAY:
            fields.pop("gateway_ip", None)
        return fields

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.keys() & {"gateway_ip", "allocation_pools"}:
            # Neutron works these out only in a create. In an update, null means none at all.
            cidr = self.cidr or (await SUBNETS.known(ctx, ctx.id))["cidr"]
            if "gateway_ip" in changes:
                changes["gateway_ip"] = self._gateway(cidr)
            if self.allocation_pools is None:
                changes["allocation_pools"] = _all_but(self._gateway(cidr), cidr)
        return changes

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen, gateway = await super().properties_of(ctx, live), self._gateway(live["cidr"])
        if is_import(ctx):
            return seen
        # The defaults for IPv6 and for the smallest blocks have differed between releases.
        if self.ip_version != 4 or ip_network(live["cidr"]).prefixlen > 30:
            return seen
        if self.gateway_ip in _ANY_GATEWAY and not agrees(gateway, live["gateway_ip"]):
            seen["gateway_ip"] = live["gateway_ip"] or ""
        pools = live["allocation_pools"]
        if self.allocation_pools is None and not agrees(_all_but(gateway, live["cidr"]), pools):
            seen["allocation_pools"] = pools
        return seen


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


class SubnetPool(Tagged, Shareable):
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

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        if "prefixes" in proposal.changed and are_known(proposal, "prefixes"):
            is_same_version = (":" in self.prefixes[0]) == (":" in live["prefixes"][0])
            wanted = _merged(self.prefixes)
            if not is_same_version or _merged([*self.prefixes, *live["prefixes"]]) != wanted:
                present = ", ".join(live["prefixes"])
                raise Refused(
                    f"Neutron takes no prefix out of a pool, and it has {present}; "
                    "keep them all, or use --replace"
                )
        return Verdict()

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        ids = [each["id"] for each in await SUBNETS.list(ctx, subnetpool_id=current.id)]
        names = [dependant(proposal, id, called=f"the subnet {id}") for id in ids]
        return Verdict(dependants=only_unmanaged(proposal, names))

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        shortest, longest = (64, 128) if ":" in self.prefixes[0] else (8, 32)
        defaults = {
            "default_quota": 0,  # no limit
            "min_prefixlen": shortest,
            "default_prefixlen": self.min_prefixlen or shortest,
            "max_prefixlen": longest,
        }
        changes = await super().changes(ctx, old)
        if "min_prefixlen" in changes and self.default_prefixlen is None:
            changes["default_prefixlen"] = None  # it follows the minimum
        return {key: defaults.get(key) if each is None else each for key, each in changes.items()}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        same = _merged(self.prefixes) == _merged(live["prefixes"])
        return await super().properties_of(ctx, live) | {
            "prefixes": self.prefixes if same else live["prefixes"]
        }


def _merged(prefixes: list[str]) -> list[Any]:
    """Neutron joins prefixes that touch."""
    blocks: list[Any] = [ip_network(each, strict=False) for each in prefixes]
    return list(collapse_addresses(blocks))
