"""The parts of a router that are resources of their own.

Neutron gives them no ID and no place for a token, so each is known by what it joins. Their IDs
are written as Heat writes them, which lets an adopted stack keep its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_network
from typing import Self

from stoker.plugin import (
    Busy,
    Context,
    Invalid,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import (
    PORTS,
    ROUTERS,
    SUBNETS,
    NetworkId,
    Neutron,
    PortId,
    RouterId,
    SubnetId,
)
from stoker_openstack.listed import Part, Place, of_type
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import retry_early_errors
from stoker_openstack.neutron.routes import change_routes
from stoker_openstack.resource import GRACE, CustomResource
from stoker_openstack.verdicts import are_known, conflict, first_managed


class _RouterPart(CustomResource):
    """The base class of a router's interface, gateway and route."""

    def _id(self) -> str:
        raise NotImplementedError

    async def show(self, session: Session) -> Json:
        """Return the part as Neutron has it, or raise `NotFound`."""
        raise NotImplementedError

    def _required(self, live: Json) -> Json:
        if live is None:
            raise NotFound(f"the router no longer has {self._id()}")
        return live

    async def _exists(self, session: Session) -> bool:
        with suppress(NotFound):
            await self.show(session)
            return True
        return False

    async def _refuse_duplicate(self, session: Session) -> None:
        """Refuse if the part exists, or `find_created` could later take over someone else's."""
        if await self._exists(session):
            raise Refused(f"the router has this already; to manage it, import {self._id()}")

    async def find_created(self, ctx: Context) -> str | None:
        return self._id() if await self._exists(ctx) else None

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        if ctx.id != self._id() and not ctx.peer(ctx.id):
            raise Refused(f"what the template describes has the ID {self._id()}")
        await self.read(ctx)  # its properties are its identity: it is either so, or gone
        return {}


class RouterInterface(_RouterPart):
    """Joins a subnet or a port to a router. Neutron deletes such a port along with it."""

    router: RouterId = prop("The router.", formerly="router_id")
    subnet: SubnetId | None = prop(
        "A subnet, whose gateway address the router takes.", default=None, formerly="subnet_id"
    )
    port: PortId | None = prop("A port for the router to use.", default=None, formerly="port_id")

    def validate(self) -> None:
        if bool(self.subnet) == bool(self.port):
            raise Invalid('give one of "subnet" and "port"')

    def provides(self) -> Iterator[str]:
        yield edges.ROUTING
        yield edges.interfaces_of(self.router)

    def completes(self) -> list[str]:
        return [self.subnet] if self.subnet else []

    def holds(self) -> Iterator[str]:
        yield keys.use_of(self.port) if self.port else keys.gateway_address(self.subnet or "")
        yield keys.interface(self.router, self.port or self.subnet or "")

    def _target(self) -> dict[str, Json]:
        return {"subnet_id": self.subnet} if self.subnet else {"port_id": self.port}

    def _id(self) -> str:
        [(key, value)] = self._target().items()
        return f"{self.router}:{key}={value}"

    async def read(self, ctx: Context) -> Json:
        return await self.show(ctx)

    async def show(self, session: Session) -> Json:
        return self._required(await self._find(session))

    async def _find(self, session: Session) -> Json:
        which = {"fixed_ips": f"subnet_id={self.subnet}"} if self.subnet else {"id": self.port}
        return self._among(await PORTS.list(session, device_id=self.router, **which))

    def _among(self, ports: Iterable[Json]) -> Json:
        """The interface, if it is one of these ports of its router, or else None."""
        for port in ports:
            joined = [port["id"], *(each["subnet_id"] for each in port["fixed_ips"])]
            is_interface = "interface" in port["device_owner"]  # and not a gateway, or for SNAT
            if is_interface and (self.subnet or self.port) in joined:
                return {"router_id": self.router, "port_id": port["id"], **self._target()}
        return None

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own = of_type(cls, peers)
        ports = await users.ports_by_device(ctx, (each.router for each in own.values()))
        return {id: live for id, each in own.items() if (live := each._among(ports[each.router]))}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, subnets = [], await self._subnets(ctx, proposal)
        if are_known(proposal, "router"):
            names += await self._overlapping(ctx, proposal, subnets)
        if subnets and self.subnet and (address := subnets[0]["gateway_ip"]):
            with suppress(NotYetKnown):  # its gateway may be about to change
                proposal.peer(self.subnet)
                network = subnets[0]["network_id"]
                names += await users.address_holders(ctx, proposal, network, [address])
        return Verdict(conflicts=names, certain=subnets is not None)

    async def _subnets(self, ctx: Session, proposal: Proposal) -> list[Json] | None:
        """Return the subnets that it joins, or None if a plan cannot tell."""
        try:
            if self.subnet:
                return [await SUBNETS.known(ctx, self.subnet)]
            proposal.peer(port := self.port or "")
        except NotYetKnown:
            return None
        addresses = (await PORTS.show(ctx, port))["fixed_ips"]
        seen = [await SUBNETS.visible(ctx, each["subnet_id"]) for each in addresses]
        return [*filter(None, seen)]

    async def _overlapping(
        self, ctx: Session, proposal: Proposal, subnets: list[Json] | None
    ) -> list[str]:
        """Name the router's interfaces whose subnets overlap these, or all if that is not known."""
        names, blocks = [], [ip_network(each["cidr"]) for each in subnets or ()]
        for port in filter(users.is_interface, await PORTS.list(ctx, device_id=self.router)):
            for id in (each["subnet_id"] for each in port["fixed_ips"]):
                [name] = users.interface_of(proposal, port, id)
                if subnets is None:
                    names.append(name)
                elif (other := await SUBNETS.visible(ctx, id)) and any(
                    map(ip_network(other["cidr"]).overlaps, blocks)
                ):
                    if not proposal.managed(name):
                        await self._refuse_duplicate(ctx)
                    problem = f"the router is on the subnet {id}, which overlaps this one"
                    names.append(conflict(proposal, name, problem=problem))
        return names

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        if (live := await self._find(ctx)) is None:
            return Verdict(dependants=())
        if self.subnet:
            return Verdict(
                dependants=await users.routed_by(ctx, proposal, self.router, [self.subnet])
            )
        port = await PORTS.show(ctx, live["port_id"])
        own = [port["id"]] if proposal.managed(port["id"]) else []
        return Verdict(dependants=await users.interface_users(ctx, proposal, port) + own)

    async def handle_create(self, ctx: Context) -> str:
        if not (ctx.peer(self.router) or ctx.peer(self.subnet or self.port or "")):
            await self._refuse_duplicate(ctx)
        url = ROUTERS.url(self.router, "add_router_interface")
        await ctx.client(Neutron).put(url, self._target())
        return self._id()

    async def handle_delete(self, ctx: Context) -> None:
        url = ROUTERS.url(self.router, "remove_router_interface")
        try:
            with retry_early_errors(ctx, "InUse"):
                await ctx.client(Neutron).put(url, self._target())
        except NotFound:
            # Its port shows before the router has it, while a create that got no answer goes on.
            if ctx.now() - ctx.started < GRACE and await self._exists(ctx):
                raise Busy("Neutron is still adding the interface") from None
            raise


class RouterGateway(
    Part, _RouterPart, hidden=True, deprecated="use the router's external_gateway_info"
):
    """Gives a router its way out."""

    router_id: RouterId = prop("The router.")
    network: NetworkId = prop("An external network.", formerly="network_id")

    def provides(self) -> Iterator[str]:
        yield edges.ROUTING
        yield edges.gateway_of(self.router_id)

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.interfaces_of(self.router_id)
        yield edges.subnets_of(self.network)

    def holds(self) -> list[str]:
        return [keys.gateway(self.router_id)]

    def _id(self) -> str:
        return f"{self.router_id}:{self.network}"

    def place(self) -> Place:
        return ROUTERS, self.router_id

    def part_of(self, whole: Json) -> Json:
        gateway = whole["external_gateway_info"] or {}
        return self._required(gateway if gateway.get("network_id") == self.network else None)

    async def handle_create(self, ctx: Context) -> str:
        gateway = {"network_id": self.network}
        await ROUTERS.update(ctx, self.router_id, {"external_gateway_info": gateway})
        return self._id()

    async def handle_delete(self, ctx: Context) -> None:
        await self.read(ctx)  # someone may have led the router elsewhere
        if not _has_own_gateway(ctx.peer(self.router_id)):
            with retry_early_errors(ctx, "InUse"):
                await ROUTERS.update(ctx, self.router_id, {"external_gateway_info": {}})

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        if any(map(_has_own_gateway, proposal.managed(self.router_id))):
            return Verdict(dependants=())
        router = await ROUTERS.show(ctx, self.router_id)
        return Verdict(dependants=await users.gateway_users(ctx, proposal, router))


def _has_own_gateway(router: Peer | None) -> bool:
    """Return whether a router's own properties ask for a gateway too, which must then stay."""
    return bool(router and getattr(router.resource, "external_gateway_info", None))


class ExtraRoute(Part, _RouterPart):
    """A static route of a router. Routes are added one by one, so none overwrites another."""

    router_id: RouterId = prop("The router.")
    destination: str = prop("The prefix that it leads to.")
    nexthop: str = prop("The address to go by, on one of the router's subnets.")

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.interfaces_of(self.router_id)
        yield edges.gateway_of(self.router_id)

    def holds(self) -> list[str]:
        return [keys.route(self.router_id, self.destination, self.nexthop)]

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        return frozenset() if self.holds() == old.holds() else changed

    def _id(self) -> str:
        return f"{self.router_id}:{self.destination}:{self.nexthop}"

    def _route(self) -> Json:
        return {"destination": self.destination, "nexthop": self.nexthop}

    def place(self) -> Place:
        return ROUTERS, self.router_id

    def part_of(self, whole: Json) -> Json:
        same = (each for each in whole.get("routes", ()) if agrees(self._route(), each))
        return self._required(next(same, None))

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        if not (name := first_managed(proposal, *self.holds())):
            await self._refuse_duplicate(ctx)
        return Verdict(conflicts=[name] if name else [])

    async def handle_create(self, ctx: Context) -> str:
        await self._refuse_duplicate(ctx)
        await change_routes(ctx, self.router_id, add=[self._route()])
        return self._id()

    async def handle_delete(self, ctx: Context) -> None:
        await change_routes(ctx, self.router_id, remove=[self._route()])
