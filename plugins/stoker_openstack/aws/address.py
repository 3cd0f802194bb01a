"""AWS::EC2::EIP, and its association."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal, Self

from stoker.plugin import Attribute, Context, Invalid, Json, prop
from stoker_openstack.apis.neutron import FLOATING_IPS, Address, PortId
from stoker_openstack.apis.nova import ServerId
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import NeutronResource, retry_early_errors
from stoker_openstack.nova import binding


class EIP(NeutronResource, reference="PublicIp"):
    """A floating IP on the cloud's only external network, or its default one."""

    instance: ServerId | None = prop(
        "The instance that it leads to.", name="InstanceId", default=None, update_allowed=True
    )
    domain: Literal["vpc"] | None = prop(
        "The only kind that there is.", name="Domain", default=None, deprecated="remove it"
    )

    attributes = {
        "AllocationId": Attribute("The floating IP's ID.", key="id"),
        "PublicIp": Attribute("The address, which `Ref` gives too.", key="floating_ip_address"),
    }

    collection = FLOATING_IPS

    def fields(self) -> dict[str, Json]:
        return {}

    def needs(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().needs()

    def holds(self) -> Iterator[str]:
        if self.instance:
            yield f"neutron:binding-to:{self.instance}:"

    async def _target(self, ctx: Context) -> dict[str, Json]:
        port, address = (
            (await binding.first_address(ctx, self.instance)) if self.instance else (None, None)
        )
        return {"port_id": port, "fixed_ip_address": address}

    async def create_request(self, ctx: Context) -> dict[str, Json]:
        body = {"floating_network_id": await binding.external_network(ctx)}
        return self.mark(ctx, body | await self._target(ctx))

    async def handle_create(self, ctx: Context) -> str:
        with retry_early_errors(ctx, *binding.NO_ROUTE_YET):
            return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            with retry_early_errors(ctx, *binding.NO_ROUTE_YET):
                await self.send_changes(ctx, await self._target(ctx))

    async def handle_release(self, ctx: Context) -> None:
        await binding.bind(ctx, ctx.id, None)

    async def handle_reclaim(self, ctx: Context) -> None:
        await FLOATING_IPS.update(ctx, ctx.id, await self._target(ctx))

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        return {"InstanceId": await binding.bound_server(ctx, live)} if self.instance else {}


class EIPAssociation(binding.Association):
    """Leads a floating IP to a port, or to an instance's first IPv4 address."""

    address: Address | None = prop("The address.", name="EIP", default=None, update_allowed=True)
    allocation: str | None = prop(
        "Or else the floating IP's ID.", name="AllocationId", default=None, update_allowed=True
    )
    port: PortId | None = prop(
        "The port.", name="NetworkInterfaceId", default=None, update_allowed=True
    )
    instance: ServerId | None = prop(
        "Or else the instance.", name="InstanceId", default=None, update_allowed=True
    )

    def validate(self) -> None:
        if bool(self.address) == bool(self.allocation):
            raise Invalid('give one of "EIP" and "AllocationId"')
        if not (self.instance or self.port):
            raise Invalid('give "InstanceId" or "NetworkInterfaceId"')

    def as_binding(self) -> binding.Binding:
        return binding.Binding(self.allocation, self.address, self.port, self.instance)
