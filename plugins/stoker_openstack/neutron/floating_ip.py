"""Floating IPs, and their binding to ports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Annotated, Final, Self

from stoker.plugin import (
    Attribute,
    Context,
    Custom,
    Invalid,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Resource,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.neutron import (
    FLOATING_IPS,
    SUBNETS,
    Address,
    DnsDomain,
    NetworkId,
    PortId,
)
from stoker_openstack.listed import Part, Place
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import Extensible, retry_early_errors
from stoker_openstack.neutron.network import BaseNetwork
from stoker_openstack.neutron.subnet import Subnet
from stoker_openstack.references import Within
from stoker_openstack.verdicts import Claims, are_known, conflict, dependants, only_managed

_NO_ROUTER_YET: Final = "ExternalGatewayForFloatingIPNotFound"


class FloatingIP(Extensible):
    """An address on an external network, which can be bound to a port."""

    floating_network: NetworkId = prop("The external network.", formerly="floating_network_id")
    floating_subnet: Annotated[str, Within(SUBNETS, "floating_network", "network_id")] | None = (
        prop("The subnet to take the address from.", default=None)
    )
    floating_ip_address: Address | None = prop("The address to ask for.", default=None)
    port_id: PortId | None = prop("The port to bind it to.", default=None, update_allowed=True)
    fixed_ip_address: Address | None = prop(
        "Which of the port's addresses it leads to.", default=None, update_allowed=True
    )
    dns_name: Annotated[str, Custom("rel_dns_name")] | None = prop(
        "Its name in DNS.", default=None, update_allowed=True
    )
    dns_domain: DnsDomain | None = prop("That name's domain.", default=None, update_allowed=True)
    value_specs: dict[str, Json] = prop(
        "More fields for the request, as Neutron names them.", default={}
    )

    attributes = {
        "router_id": Attribute("The ID of the router that serves it.", live=True),
        "tenant_id": Attribute("The ID of the project that owns it."),
        "floating_network_id": Attribute("The ID of the external network."),
        "floating_ip_address": Attribute("The address.", example="203.0.113.10"),
        "fixed_ip_address": Attribute(
            "The address that it leads to.", live=True, example="192.0.2.20"
        ),
        "port_id": Attribute("The ID of the port that it is bound to.", live=True),
    }

    collection = FLOATING_IPS
    api_names = {"floating_network": "floating_network_id", "floating_subnet": "subnet_id"}
    cleared = {"dns_name": "", "dns_domain": ""}
    chosen = frozenset({"floating_subnet", "floating_ip_address"})

    def validate(self) -> None:
        super().validate()
        if self.fixed_ip_address and not self.port_id:
            raise Invalid('needs "port_id" too', "fixed_ip_address")

    def predict(self) -> Mapping[str, Json]:
        address = self.floating_ip_address
        return {"floating_ip_address": address} if address else {}

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.ROUTING
        yield edges.subnets_of(self.floating_network)

    def holds(self) -> Iterator[str]:
        if self.floating_ip_address:
            yield keys.address(self.floating_network, self.floating_ip_address)
        if self.port_id:
            yield keys.binding_to(self.port_id, self.fixed_ip_address)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It can be unbound, but it cannot give up its address."""
        if needs_floating_address(other, own, self.floating_network):
            return None
        return unbinding(self, other, own, "port_id", "fixed_ip_address")

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "floating_subnet" and self.floating_subnet:  # Neutron does not show it
            subnet = await SUBNETS.visible(ctx, self.floating_subnet)
            address = ip_address(live["floating_ip_address"])
            return subnet is not None and address in ip_network(subnet["cidr"])
        return await super().has_already(ctx, name, live, proposal)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, network = [], self.floating_network
        if address := self.floating_ip_address:
            query = {"floating_network_id": network, "floating_ip_address": address}
            for other in await FLOATING_IPS.list(ctx, **query):
                problem = f"{address} is the floating IP {other['id']} already"
                names.append(conflict(proposal, other["id"], problem=problem))
        own = {"id": "", "floating_network_id": network}
        return Verdict(conflicts=names + await self._rivals(ctx, proposal, own))

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if not (proposal.changed & {"port_id", "fixed_ip_address"} and proposal.values["port_id"]):
            return None
        rivals = await self._rivals(ctx, proposal, live)
        if not are_known(proposal, "port_id", "fixed_ip_address"):
            rivals += only_managed(proposal, await users.forwardings_of(ctx, live))
        return Verdict(conflicts=users.other_binders(proposal, live) + rivals)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        forwardings = await users.forwardings_of(ctx, await FLOATING_IPS.show(ctx, current.id))
        return Verdict(dependants=dependants(proposal, "port forwarding", forwardings))

    async def _rivals(self, ctx: Session, proposal: Proposal, own: Json) -> list[str]:
        if not (are_known(proposal, "port_id", "fixed_ip_address") and self.port_id):
            return []
        return await users.rival_binders(ctx, proposal, own, self.port_id, self.fixed_ip_address)

    def fields(self) -> dict[str, Json]:
        return {name: value for name, value in super().fields().items() if value != ""}

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.keys() & {"port_id", "fixed_ip_address"}:  # Neutron reads them as a pair
            changes |= _binding(self.port_id, self.fixed_ip_address)
        return changes

    async def handle_create(self, ctx: Context) -> str:
        with retry_early_errors(ctx, _NO_ROUTER_YET):
            return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        with retry_early_errors(ctx, _NO_ROUTER_YET):
            await super().handle_update(ctx, old)

    async def handle_reclaim(self, ctx: Context) -> None:
        await FLOATING_IPS.update(ctx, ctx.id, _binding(self.port_id, self.fixed_ip_address))


class FloatingIPAssociation(Part):
    """Binds a floating IP that exists to a port."""

    floatingip_id: str = prop("The floating IP's ID.", update_allowed=True)
    port_id: PortId = prop("The port.", update_allowed=True)
    fixed_ip_address: Address | None = prop(
        "Which of the port's addresses it leads to.", default=None, update_allowed=True
    )

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.ROUTING

    def holds(self) -> Iterator[str]:
        if self.port_id:
            with suppress(NotYetKnown):
                yield keys.binding_of(self.floatingip_id)
            yield keys.binding_to(self.port_id, self.fixed_ip_address)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        return unbinding(self, other, own, "port_id", "fixed_ip_address")

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        live = await FLOATING_IPS.show(ctx, self.floatingip_id)
        names = users.other_binders(proposal, live)
        if are_known(proposal, "port_id", "fixed_ip_address"):
            names += await users.rival_binders(
                ctx, proposal, live, self.port_id, self.fixed_ip_address
            )
        else:
            names += only_managed(proposal, await users.forwardings_of(ctx, live))
        return Verdict(conflicts=names)

    async def review_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        return await self.review_create(ctx, proposal) if proposal.values["port_id"] else None

    async def handle_create(self, ctx: Context) -> str:
        await self._bind(ctx)
        return ctx.token  # Neutron has no object for it, and all that it joins may change

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            if (await self.read(ctx))["port_id"] == self.port_id:
                return ctx.token
        return None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        # If this fails half-way, a delete is given the old properties.
        await ctx.save(attempted=[self.floatingip_id, self.port_id])
        if old.floatingip_id != self.floatingip_id or not self.port_id:
            await _unbind(ctx, old.floatingip_id, old.port_id)
        if self.port_id:  # it has none while it is out of another object's way
            await self._bind(ctx)
        await ctx.save(attempted=None)

    async def handle_delete(self, ctx: Context) -> None:
        if attempted := ctx.data.get("attempted"):
            await _unbind(ctx, *attempted)
        await _unbind(ctx, self.floatingip_id, self.port_id)

    def place(self) -> Place:
        return FLOATING_IPS, self.floatingip_id

    def part_of(self, whole: Json) -> Json:
        if self.port_id and not whole["port_id"]:
            raise NotFound(f"the floating IP {self.floatingip_id} is bound to no port")
        binding = _binding(whole["port_id"], whole["fixed_ip_address"])
        return binding | {"floatingip_id": whole["id"]}

    async def _bind(self, ctx: Context) -> None:
        with retry_early_errors(ctx, _NO_ROUTER_YET):
            binding = _binding(self.port_id, self.fixed_ip_address)
            await FLOATING_IPS.update(ctx, self.floatingip_id, binding)


def _binding(port: str | None, address: str | None) -> dict[str, Json]:
    return {"port_id": port or None, "fixed_ip_address": address or None}


def needs_floating_address(other: Peer, own: Peer, network: str | None) -> bool:
    """Return whether another object wants a floating IP's address, or is what it came from."""
    address = own.attributes.get("floating_ip_address") or own.attributes.get("PublicIp")
    if isinstance(other.resource, Subnet | BaseNetwork):
        return True
    if isinstance(other.resource, FloatingIP):
        return bool(address and dump(other.resource)["floating_ip_address"] == address)
    return (
        bool(network and address)
        and keys.address(str(network), str(address)) in Claims.of(other).known
    )


def unbinding(binder: Resource, other: Peer, own: Peer, *targets: str) -> dict[str, Json]:
    """For `without`, return the changes that clear the properties which say where an IP leads.

    In a plan, a binding that is about to move is in the way of no other binding.
    """
    is_moving = {*binder.holds()} != {*own.resource.holds()}
    wanted = Claims.of(other).known
    is_rival = any(key.startswith((keys.BINDING_TO, keys.BINDING_OF)) for key in wanted)
    return {} if is_moving and is_rival else dict.fromkeys(targets)


async def _unbind(ctx: Context, floating_ip: str, port: str) -> None:
    """Unless someone has moved the address to another port, as a failover does."""
    with suppress(NotFound):
        if (await FLOATING_IPS.show(ctx, floating_ip))["port_id"] == port:
            await FLOATING_IPS.update(ctx, floating_ip, _binding(None, None))
