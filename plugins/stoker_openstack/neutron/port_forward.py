"""Port forwardings of a floating IP."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    NotYetKnown,
    Proposal,
    Range,
    Resolve,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    PORT_FORWARDINGS,
    PORTS,
    SUBNETS,
    Address,
    PortId,
)
from stoker_openstack.collection import Collection
from stoker_openstack.marks import ByFields
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import Exclusive
from stoker_openstack.verdicts import are_known, conflict

PortNumber = Annotated[int, Range(1, 65535)]


class FloatingIPPortForward(Exclusive):
    """Leads one port of a floating IP to a port of an inner address."""

    floating_ip: Annotated[str, Resolve(FLOATING_IPS.find)] = prop(
        "The floating IP, by its ID or its address. It must not be bound."
    )
    protocol: Literal["tcp", "udp", "icmp", "icmp6", "sctp", "dccp"] = prop(
        "The protocol.", update_allowed=True
    )
    external_port: PortNumber = prop("The number of the outer port.", update_allowed=True)
    internal_port: PortId = prop("The Neutron port that has the address.", update_allowed=True)
    internal_ip_address: Address = prop("The inner address.", update_allowed=True)
    internal_port_number: PortNumber | None = prop(
        "The number of the inner port; by default the outer one's.",
        default=None,
        update_allowed=True,
    )

    collection = PORT_FORWARDINGS
    api_names = {
        "floating_ip": None,
        "internal_port": "internal_port_id",
        "internal_port_number": "internal_port",
    }
    # Older releases give it no description.
    mark = ByFields(("protocol", "external_port", "internal_port_id", "internal_port"))
    clash = "has the same outer or inner port"

    def own_collection(self) -> Collection:
        return self.collection.under(self.floating_ip)

    def validate(self) -> None:
        if self.protocol == "icmp6":
            raise Invalid("Neutron forwards only IPv4, and refuses icmp6", "protocol")
        if ":" in self.internal_ip_address:
            raise Invalid("must be an IPv4 address", "internal_ip_address")

    def _inner_number(self) -> int:
        return self.internal_port_number or self.external_port

    def needs(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().needs()

    def holds(self) -> Iterator[str]:
        with suppress(NotYetKnown):
            yield f"neutron:forwarding:{self.floating_ip}:{self.protocol}:{self.external_port}"
        inner = f"{self.internal_ip_address}:{self.protocol}:{self._inner_number()}"
        yield keys.binding_to(self.internal_port, inner)

    def fields(self) -> dict[str, Json]:
        return super().fields() | {"internal_port": self._inner_number()}

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        """Neutron reads the fields together, but checks any port that it is sent as a new one."""
        fields = self.fields()
        if "internal_port" not in ctx.changed:
            del fields["internal_port_id"]
        return fields if ctx.changed else {}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        is_same = live["internal_port"] == self._inner_number()
        number = self.internal_port_number if is_same else live["internal_port"]
        return await super().properties_of(ctx, live) | {"internal_port_number": number}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        return False

    async def rivals(self, ctx: Session, proposal: Proposal) -> list[Json]:
        found = []
        with suppress(NotYetKnown):
            listed = await self.own_collection().list(ctx, protocol=self.protocol)
            found += [each for each in listed if each["external_port"] == self.external_port]
        with suppress(NotYetKnown):
            inner = {"protocol": self.protocol, "internal_ip_address": self.internal_ip_address}
            inner |= {"internal_port": str(self._inner_number())}
            listed = await users.forwardings_to(ctx, self.internal_port)
            found += [each for each in listed if agrees(inner, each)]
        return found

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names = await self._binders(ctx, proposal)
        if are_known(proposal, "floating_ip"):
            live = await FLOATING_IPS.show(ctx, self.floating_ip)
            if live["port_id"]:
                names.append(_binder(proposal, live))
            elif await self._changes_router(ctx, proposal, live):
                forwardings = await users.forwardings_of(ctx, live)
                problem = "the floating IP forwards through a router that does not reach this port"
                names += [conflict(proposal, each["id"], problem=problem) for each in forwardings]
        names += (await super().review_create(ctx, proposal)).conflicts
        return Verdict(conflicts=names)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        names = []
        if proposal.changed & {"internal_port", "internal_ip_address"}:
            floating_ip = await FLOATING_IPS.show(ctx, self.stored(proposal).floating_ip)
            is_known = are_known(proposal, "internal_ip_address")
            if not is_known or await self._changes_router(ctx, proposal, floating_ip):
                reason = "a floating IP forwards through one router, which may not reach this port"
                return Verdict(replace=reason, certain=is_known)
        if "internal_port" in proposal.changed:
            names += await self._binders(ctx, proposal)
        names += (await super().review_update(ctx, proposal, live)).conflicts
        return Verdict(conflicts=names)

    async def _binders(self, ctx: Session, proposal: Proposal) -> list[str]:
        """Name what binds a whole floating IP to the inner port, which then takes no forwarding."""
        if not are_known(proposal, "internal_port"):
            return []
        bound = await FLOATING_IPS.list(ctx, port_id=self.internal_port)
        return [_binder(proposal, each) for each in bound]

    async def _changes_router(self, ctx: Session, proposal: Proposal, floating_ip: Json) -> bool:
        """Whether the inner address is out of reach of the router that the floating IP has."""
        if not floating_ip["router_id"]:
            return False
        if not are_known(proposal, "internal_ip_address"):
            return bool(proposal.current)
        ports = filter(
            users.is_interface, await PORTS.list(ctx, device_id=floating_ip["router_id"])
        )
        ids = [each["subnet_id"] for port in ports for each in port["fixed_ips"]]
        subnets = [await SUBNETS.visible(ctx, id) for id in ids]
        address = ip_address(self.internal_ip_address)
        return bool(subnets) and all(
            each and address not in ip_network(each["cidr"]) for each in subnets
        )


def _binder(proposal: Proposal, floating_ip: Json) -> str:
    address, port = floating_ip["floating_ip_address"], floating_ip["port_id"]
    problem = f"the floating IP {address} is bound to the port {port}, which rules out a forwarding"
    return conflict(proposal, users.binder(proposal, floating_ip), problem=problem)
