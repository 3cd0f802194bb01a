"""Floating IPs, and their binding to ports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Final, Self

from stoker.plugin import (
    Attribute,
    Context,
    Custom,
    Invalid,
    Json,
    NotFound,
    Refused,
    Session,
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
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import Extensible, retry_early_errors
from stoker_openstack.references import Within
from stoker_openstack.rest import CloudResource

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
        "floating_ip_address": Attribute("The address."),
        "fixed_ip_address": Attribute("The address that it leads to.", live=True),
        "port_id": Attribute("The ID of the port that it is bound to.", live=True),
    }

    collection = FLOATING_IPS
    api_names = {"floating_network": "floating_network_id", "floating_subnet": "subnet_id"}
    cleared = {"dns_name": "", "dns_domain": ""}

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
            yield f"neutron:floating-ip:{self.floating_network}:{self.floating_ip_address}"
        if self.port_id:
            yield _binding_key(self.port_id, self.fixed_ip_address)

    async def preflight(self, ctx: Session) -> None:
        if address := self.floating_ip_address:
            network = self.floating_network
            taken = await FLOATING_IPS.list(
                ctx, floating_network_id=network, floating_ip_address=address
            )
            if taken:
                raise Refused(f"{address} is the floating IP {taken[0]['id']} already")

    def fields(self) -> dict[str, Json]:
        return {name: value for name, value in super().fields().items() if value != ""}

    def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = super().changes(ctx, old)
        if changes.keys() & {"port_id", "fixed_ip_address"}:  # Neutron reads them as a pair
            changes |= _binding(self.port_id, self.fixed_ip_address)
        return changes

    async def handle_create(self, ctx: Context) -> str:
        with retry_early_errors(ctx, _NO_ROUTER_YET):
            return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        # In a swap, the port is let go by an update that runs beside this one.
        with retry_early_errors(ctx, _NO_ROUTER_YET, "PortAlreadyAssociated"):
            await super().handle_update(ctx, old)

    def can_release(self) -> bool:
        return not self.floating_ip_address

    async def handle_release(self, ctx: Context) -> None:
        await FLOATING_IPS.update(ctx, ctx.id, _binding(None, None))

    async def handle_reclaim(self, ctx: Context) -> None:
        await FLOATING_IPS.update(ctx, ctx.id, _binding(self.port_id, self.fixed_ip_address))


class FloatingIPAssociation(CloudResource):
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
        yield f"neutron:binding-of:{self.floatingip_id}"
        yield _binding_key(self.port_id, self.fixed_ip_address)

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
        if old.floatingip_id != self.floatingip_id:
            await _unbind(ctx, old.floatingip_id, old.port_id)
        await self._bind(ctx)
        await ctx.save(attempted=None)

    async def handle_delete(self, ctx: Context) -> None:
        if attempted := ctx.data.get("attempted"):
            await _unbind(ctx, *attempted)
        await _unbind(ctx, self.floatingip_id, self.port_id)

    async def read(self, ctx: Context) -> Json:
        live = await FLOATING_IPS.show(ctx, self.floatingip_id)
        if not live["port_id"]:
            raise NotFound(f"the floating IP {self.floatingip_id} is bound to no port")
        return _binding(live["port_id"], live["fixed_ip_address"]) | {"floatingip_id": live["id"]}

    async def _bind(self, ctx: Context) -> None:
        with retry_early_errors(ctx, _NO_ROUTER_YET, "PortAlreadyAssociated"):
            binding = _binding(self.port_id, self.fixed_ip_address)
            await FLOATING_IPS.update(ctx, self.floatingip_id, binding)


def _binding(port: str | None, address: str | None) -> dict[str, Json]:
    return {"port_id": port or None, "fixed_ip_address": address or None}


def _binding_key(port: str, address: str | None) -> str:
    return f"neutron:binding-to:{port}:{address or ''}"


async def _unbind(ctx: Context, floating_ip: str, port: str) -> None:
    """Unless someone has moved the address to another port, as a failover does."""
    with suppress(NotFound):
        if (await FLOATING_IPS.show(ctx, floating_ip))["port_id"] == port:
            await FLOATING_IPS.update(ctx, floating_ip, _binding(None, None))
