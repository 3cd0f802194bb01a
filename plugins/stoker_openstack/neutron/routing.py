"""The parts of a router that are resources of their own.

Neutron gives them no ID and no place for a token, so each is known by what it joins. Their IDs
are written as Heat writes them, which lets an adopted stack keep its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from stoker.plugin import Busy, Context, Invalid, Json, NotFound, Refused, Session, prop
from stoker_openstack.api_values import agrees, canonical
from stoker_openstack.apis.neutron import (
    PORTS,
    ROUTERS,
    NetworkId,
    Neutron,
    PortId,
    RouterId,
    SubnetId,
)
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import retry_early_errors
from stoker_openstack.neutron.router import gateway_key
from stoker_openstack.rest import GRACE, CloudResource


class _RouterPart(CloudResource):
    """The base class of a router's interface, gateway and route."""

    def _id(self) -> str:
        raise NotImplementedError

    async def _find_live(self, session: Session) -> Json:
        """The part as Neutron has it, or None."""
        raise NotImplementedError

    async def _exists(self, session: Session) -> bool:
        with suppress(NotFound):
            return await self._find_live(session) is not None
        return False

    async def _refuse_duplicate(self, session: Session) -> None:
        """Refuse if the part exists, or `find_created` could later take over someone else's."""
        if await self._exists(session):
            raise Refused(f"the router has this already; to manage it, import {self._id()}")

    async def find_created(self, ctx: Context) -> str | None:
        return self._id() if await self._exists(ctx) else None

    async def read(self, ctx: Context) -> Json:
        if (live := await self._find_live(ctx)) is None:
            raise NotFound(f"the router no longer has {self._id()}")
        return live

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

    def holds(self) -> list[str]:
        return [f"neutron:gateway-address:{self.subnet}"] if self.subnet else []

    def _target(self) -> dict[str, Json]:
        return {"subnet_id": self.subnet} if self.subnet else {"port_id": self.port}

    def _id(self) -> str:
        [(key, value)] = self._target().items()
        return f"{self.router}:{key}={value}"

    async def _find_live(self, session: Session) -> Json:
        which = {"fixed_ips": f"subnet_id={self.subnet}"} if self.subnet else {"id": self.port}
        for port in await PORTS.list(session, device_id=self.router, **which):
            if "interface" in port["device_owner"]:  # and not its gateway, or a port for SNAT
                return {"router_id": self.router, "port_id": port["id"], **self._target()}
        return None

    async def preflight(self, ctx: Session) -> None:
        await self._refuse_duplicate(ctx)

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


class RouterGateway(_RouterPart, hidden=True, deprecated="use the router's external_gateway_info"):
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

    def _id(self) -> str:
        return f"{self.router_id}:{self.network}"

    async def _find_live(self, session: Session) -> Json:
        gateway = (await ROUTERS.show(session, self.router_id))["external_gateway_info"]
        return gateway if gateway and gateway["network_id"] == self.network else None

    async def handle_create(self, ctx: Context) -> str:
        gateway = {"network_id": self.network}
        await ROUTERS.update(ctx, self.router_id, {"external_gateway_info": gateway})
        return self._id()

    async def handle_delete(self, ctx: Context) -> None:
        async with ctx.lock(gateway_key(self.router_id)):
            if (router := ctx.peer(self.router_id)) and router.data.get("owns_gateway"):
                return
            await self.read(ctx)  # a successor may have led the router elsewhere
            with retry_early_errors(ctx, "InUse"):
                await ROUTERS.update(ctx, self.router_id, {"external_gateway_info": {}})


class ExtraRoute(_RouterPart):
    """A static route of a router. Routes are added one by one, so none overwrites another."""

    router_id: RouterId = prop("The router.")
    destination: str = prop("The prefix that it leads to.")
    nexthop: str = prop("The address to go by, on one of the router's subnets.")

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.interfaces_of(self.router_id)
        yield edges.gateway_of(self.router_id)

    def holds(self) -> list[str]:
        destination, nexthop = canonical(self.destination), canonical(self.nexthop)
        return [f"neutron:route:{self.router_id}:{destination}:{nexthop}"]

    def _id(self) -> str:
        return f"{self.router_id}:{self.destination}:{self.nexthop}"

    def _route(self) -> Json:
        return {"destination": self.destination, "nexthop": self.nexthop}

    async def _find_live(self, session: Session) -> Json:
        routes = (await ROUTERS.show(session, self.router_id)).get("routes", ())
        return next((each for each in routes if agrees(self._route(), each)), None)

    async def preflight(self, ctx: Session) -> None:
        await self._refuse_duplicate(ctx)

    async def handle_create(self, ctx: Context) -> str:
        await self._refuse_duplicate(ctx)
        await self._send(ctx, "add_extraroutes")
        return self._id()

    async def handle_delete(self, ctx: Context) -> None:
        await self._send(ctx, "remove_extraroutes")

    async def _send(self, ctx: Context, action: str) -> None:
        url = ROUTERS.url(self.router_id, action)
        await ctx.client(Neutron).put(url, {"router": {"routes": [self._route()]}})
