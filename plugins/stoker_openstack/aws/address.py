"""AWS::EC2::EIP, and its association."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal, Self

from stoker.plugin import Attribute, Context, Invalid, Json, Peer, Proposal, Session, Verdict, prop
from stoker_openstack.apis.neutron import FLOATING_IPS, PORTS, Address, PortId
from stoker_openstack.apis.nova import ServerId
from stoker_openstack.aws import vpc_routers
from stoker_openstack.aws.vpc import VPC
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import NeutronResource, retry_early_errors
from stoker_openstack.neutron.floating_ip import needs_floating_address, unbinding
from stoker_openstack.nova import binding
from stoker_openstack.verdicts import are_known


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
            yield keys.binding_to(self.instance)

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        return changed - {"Domain"}

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        if needs_floating_address(other, own, None):
            return None
        return unbinding(self, other, own, "InstanceId")

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if not (are_known(proposal, "InstanceId") and self.instance):
            return None
        own = {"id": "", "floating_network_id": await binding.external_network(ctx)}
        return Verdict(conflicts=await binding.rivals_at(ctx, proposal, own, None, self.instance))

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        names = users.other_binders(proposal, live) if proposal.values["InstanceId"] else []
        if are_known(proposal, "InstanceId") and self.instance:
            names += await binding.rivals_at(ctx, proposal, live, None, self.instance)
        return Verdict(conflicts=names)

    async def _target(self, ctx: Context) -> dict[str, Json]:
        port, address = (
            (await binding.first_address(ctx, self.instance)) if self.instance else (None, None)
        )
        return {"port_id": port, "fixed_ip_address": address}

    async def handle_create(self, ctx: Context) -> str:
        body = {"floating_network_id": await binding.external_network(ctx)}
        with retry_early_errors(ctx, *binding.NO_ROUTE_YET):
            return await self.send_create(ctx, body | await self._target(ctx))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            with retry_early_errors(ctx, *binding.NO_ROUTE_YET):
                await self.send_changes(ctx, await self._target(ctx))

    async def handle_reclaim(self, ctx: Context) -> None:
        await FLOATING_IPS.update(ctx, ctx.id, await self._target(ctx))

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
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

    targets = ("NetworkInterfaceId", "InstanceId")

    def validate(self) -> None:
        if bool(self.address) == bool(self.allocation):
            raise Invalid('give one of "EIP" and "AllocationId"')
        if not (self.instance or self.port):
            raise Invalid('give "InstanceId" or "NetworkInterfaceId"')

    def as_binding(self) -> binding.Binding:
        return binding.Binding(self.allocation, self.address, self.port, self.instance)

    async def handle_create(self, ctx: Context) -> str:
        await self._lead_vpc_out(ctx)
        return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed and (self.port or self.instance):
            await self._lead_vpc_out(ctx)
        await super().handle_update(ctx, old)

    async def _lead_vpc_out(self, ctx: Context) -> None:
        """In Heat, a VPC needs no gateway attachment for this, so templates may have none."""
        port = self.port or (await binding.first_address(ctx, self.instance or ""))[0]
        peer = ctx.peer((await PORTS.known(ctx, port))["network_id"])
        if peer and isinstance(peer.resource, VPC):
            network = (await self.as_binding().floating_ip(ctx))["floating_network_id"]
            for router in await vpc_routers.all_routers(ctx, peer.id):
                await vpc_routers.lead_out(ctx, router, network)
