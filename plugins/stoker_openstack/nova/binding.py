"""Binds floating IPs to servers. Nova once did this, and Neutron does now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from stoker.plugin import (
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
)
from stoker_openstack.apis.neutron import FLOATING_IPS, NETWORKS, PORTS
from stoker_openstack.apis.nova import SERVERS, Nova
from stoker_openstack.listed import of_type, show_all
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import retry_early_errors
from stoker_openstack.neutron.floating_ip import unbinding
from stoker_openstack.resource import CustomResource

NO_ROUTE_YET = ("ExternalGatewayForFloatingIPNotFound", "PortAlreadyAssociated")
"""Neutron's refusals that a change elsewhere in the stack may be about to mend."""


async def bind(ctx: Context, floating_ip: str, port: str | None, address: str = "") -> Json:
    """Lead a floating IP to a port, or to none."""
    with retry_early_errors(ctx, *NO_ROUTE_YET):
        body = {"port_id": port, "fixed_ip_address": address or None}
        return await FLOATING_IPS.update(ctx, floating_ip, body)


async def first_address(session: Session, server: str) -> tuple[str, str]:
    """The port of the server's first IPv4 address, and that address."""
    reply = await session.client(Nova).get(SERVERS.url(server, "os-interface"))
    for interface in reply["interfaceAttachments"]:
        for each in interface["fixed_ips"]:
            if ":" not in each["ip_address"]:
                return interface["port_id"], each["ip_address"]
    raise Refused(f"the server {server} has no IPv4 address for a floating IP to lead to")


async def rivals_at(
    session: Session, proposal: Proposal, floating_ip: Json, port: str | None, server: str | None
) -> list[str]:
    """Name what has bound another floating IP to a port, or else to a server's first address."""
    address = None
    if not port:
        try:
            proposal.peer(server or "")
        except NotYetKnown:  # the plan changes the server first
            return []
        port, address = await first_address(session, server or "")
    return await users.rival_binders(session, proposal, floating_ip, port, address)


async def bound_server(session: Session, floating_ip: Json) -> str | None:
    """The ID of what a floating IP leads to."""
    port = floating_ip["port_id"]
    return str((await PORTS.show(session, port))["device_id"]) if port else None


async def external_network(session: Session) -> str:
    """The ID of the cloud's only external network, or of its default one."""
    networks = await NETWORKS.list(session, **{"router:external": True})
    networks = [each for each in networks if each.get("is_default")] or networks
    if len(networks) != 1:
        raise Refused(
            f"the cloud has {len(networks)} external networks; "
            "use OS::Neutron::FloatingIP, which names one"
        )
    return str(networks[0]["id"])


class Binding(NamedTuple):
    """A floating IP, by `id` or else `address`, and its target: a `port`, or else a `server`."""

    id: str | None
    address: str | None
    port: str | None
    server: str | None

    async def floating_ip(self, session: Session) -> Json:
        if self.id:
            return await FLOATING_IPS.show(session, self.id)
        for each in await FLOATING_IPS.list(session, floating_ip_address=self.address):
            return each
        raise NotFound(f"there is no floating IP {self.address}")

    async def read(self, session: Session) -> Json:
        """The floating IP, if it leads where it should."""
        live = await self.floating_ip(session)
        if not (wanted := self.port or self.server):  # it is out of another object's way
            return live
        if wanted != (live["port_id"] if self.port else await bound_server(session, live)):
            raise NotFound(f"{live['floating_ip_address']} does not lead to {wanted}")
        return live

    async def bind(self, ctx: Context) -> None:
        port, address = (
            (self.port, "") if self.port else await first_address(ctx, self.server or "")
        )
        await bind(ctx, self.id or (await self.floating_ip(ctx))["id"], port, address)

    async def unbind(self, ctx: Context) -> None:
        """Unbind the floating IP, unless someone has moved it, as a failover does."""
        with suppress(NotFound):
            if self.port or self.server:
                await bind(ctx, (await self.read(ctx))["id"], None)


async def _floating_ips_of(session: Session, bindings: Mapping[str, Binding]) -> dict[str, Json]:
    """Return, under each binding's key, its floating IP if a list has that."""
    places = {key: (FLOATING_IPS, each.id) for key, each in bindings.items() if each.id}
    found = await show_all(session, places)
    wanted = {key: each.address for key, each in bindings.items() if each.address and not each.id}
    listed = await FLOATING_IPS.list_by(session, "floating_ip_address", [*wanted.values()])
    by_address = {each["floating_ip_address"]: each for each in listed}
    return found | {key: by_address[each] for key, each in wanted.items() if each in by_address}


class Association(CustomResource):
    """The base class of the types that bind an existing floating IP to a server."""

    targets: ClassVar[tuple[str, ...]]
    """The properties that say where the floating IP leads."""

    def as_binding(self) -> Binding:
        raise NotImplementedError

    def needs(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().needs()

    def holds(self) -> Iterator[str]:
        binding = self.as_binding()
        if target := binding.port or binding.server:
            yield keys.binding_of(binding.id or binding.address or "")
            yield keys.binding_to(target)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        return unbinding(self, other, own, *self.targets)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        binding = self.as_binding()
        if not (binding.port or binding.server):
            return None
        live = await binding.floating_ip(ctx)
        rivals = await rivals_at(ctx, proposal, live, binding.port, binding.server)
        return Verdict(conflicts=users.other_binders(proposal, live) + rivals)

    async def review_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        return await self.review_create(ctx, proposal)

    async def handle_create(self, ctx: Context) -> str:
        await self.as_binding().bind(ctx)
        return ctx.token  # Neutron has no object for it, and all that it joins may change

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            await self.read(ctx)
            return ctx.token
        return None

    async def handle_update(self, ctx: Context, old: Any) -> None:
        if not ctx.changed:
            return
        binding = self.as_binding()
        former = [old.as_binding(), *self._attempted(ctx)]
        # If this fails half-way, the next action is given the old properties.
        await ctx.save(attempted=[list(each) for each in dict.fromkeys((*former[1:], binding))])
        has_target = binding.port or binding.server
        for each in former:
            if not has_target or (each.id, each.address) != (binding.id, binding.address):
                await each.unbind(ctx)
        if has_target:
            await binding.bind(ctx)
        await ctx.save(attempted=None)

    async def handle_delete(self, ctx: Context) -> None:
        for each in (*self._attempted(ctx), self.as_binding()):
            await each.unbind(ctx)

    def _attempted(self, ctx: Context) -> list[Binding]:
        return [Binding(*each) for each in ctx.data.get("attempted", ())]

    async def read(self, ctx: Context) -> Json:
        return await self.as_binding().read(ctx)

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own = {id: each.as_binding() for id, each in of_type(cls, peers).items()}
        found = await _floating_ips_of(ctx, own)
        bound = {id: live["port_id"] for id, live in found.items() if live["port_id"]}
        # A binding that names no port is judged by the server that its port belongs to.
        ports = await show_all(ctx, {id: (PORTS, bound[id]) for id in bound if not own[id].port})
        targets = bound | {id: port["device_id"] for id, port in ports.items()}
        return {id: found[id] for id in targets if targets[id] == (own[id].port or own[id].server)}

    async def observe(self, ctx: Context) -> dict[str, Json]:
        await self.read(ctx)
        return {}

    async def handle_import(self, ctx: Context) -> None:
        await self.read(ctx)
