"""A VPC's route tables, and its way to the internet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Self

from stoker.plugin import (
    Action,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Resource,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import PORTS, ROUTERS, SUBNETS, NetworkId, RouterId, SubnetId
from stoker_openstack.aws import vpc_routers
from stoker_openstack.aws.pairs import Pair, idle_tags
from stoker_openstack.listed import of_type
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import MARK, NeutronResource, retry_early_errors
from stoker_openstack.nova.binding import external_network
from stoker_openstack.resource import Setting, is_import
from stoker_openstack.verdicts import conflict


def _tables_of(vpc: str) -> str:
    return f"aws:route-tables:{vpc}"


class InternetGateway(Resource, effect_free=True):
    """Stands for the cloud's external network. It makes nothing until it is attached to a VPC."""

    tags: list[Pair] | None = idle_tags()

    async def handle_create(self, ctx: Context) -> str:
        return ctx.physical_name

    async def handle_update(self, ctx: Context, old: Self) -> None:
        pass


class RouteTable(NeutronResource):
    """A further router for a VPC. It has a gateway if the VPC's own router has."""

    vpc: NetworkId = prop("Its VPC.", name="VpcId")
    tags: list[Pair] | None = idle_tags()

    collection = ROUTERS
    api_names = dict.fromkeys(("VpcId", "Tags"))

    def provides(self) -> Iterator[str]:
        yield _tables_of(self.vpc)

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": ctx.physical_name, "description": vpc_routers.table_description(self.vpc)}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        ports = filter(users.is_interface, await PORTS.list(ctx, device_id=current.id))
        return Verdict(
            dependants=[name for each in ports for name in users.interface_of(proposal, each)]
        )

    async def finish(self, ctx: Context, live: Json) -> Json:
        main = await vpc_routers.main_router(ctx, self.vpc) if ctx.action is Action.CREATE else None
        if main and (gateway := main["external_gateway_info"]):
            await vpc_routers.lead_out(ctx, live, gateway["network_id"])
        return live

    async def handle_import(self, ctx: Context) -> None:
        """Heat's route tables do not say whose they are, and an attachment needs to know."""
        text = vpc_routers.table_description(self.vpc)
        if (await self.read(ctx))["description"] != text:
            await ROUTERS.update(ctx, ctx.id, {"description": MARK.text(text, ctx.token)})


class _Link(Setting):
    """A tie that is no object of Neutron."""

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        await self.read(ctx)  # it is either so, or gone
        return {}


class SubnetRouteTableAssociation(_Link):
    """Moves a subnet from its VPC's router to a route table, and back when it is deleted."""

    table: RouterId = prop("The route table.", name="RouteTableId")
    subnet: SubnetId = prop("The subnet.", name="SubnetId")

    def provides(self) -> list[str]:
        return [edges.ROUTING]

    def holds(self) -> Iterator[str]:
        yield keys.gateway_address(self.subnet)
        yield keys.interface(self.table, self.subnet)

    async def _main_router(self, session: Session) -> str:
        network = (await SUBNETS.known(session, self.subnet))["network_id"]
        main = await vpc_routers.main_router(session, network)
        return str(main["id"]) if main else ""

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, main = [], await self._main_router(ctx)
        for router in await vpc_routers.routers_on(ctx, self.subnet):
            if router == main:
                users_of_main = await users.routed_by(ctx, proposal, main, [self.subnet])
                problem = "{} needs the subnet to stay on its VPC's router"
                names += [
                    conflict(proposal, it, problem=problem.format(it)) for it in users_of_main
                ]
            else:
                problem = (
                    f"the router {router} has the subnet already; remove it there, or import this"
                )
                names.append(
                    conflict(proposal, keys.interface(router, self.subnet), problem=problem)
                )
        return Verdict(conflicts=names)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=await users.routed_by(ctx, proposal, self.table, [self.subnet]))

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            if (main := await self._main_router(ctx)) not in ("", self.table):
                await vpc_routers.leave(ctx, main, self.subnet)
            await vpc_routers.join(ctx, self.table, self.subnet)
        return True

    async def handle_delete(self, ctx: Context) -> None:
        await vpc_routers.leave(ctx, self.table, self.subnet)
        if (main := await self._main_router(ctx)) and not await vpc_routers.routers_on(
            ctx, self.subnet
        ):
            await vpc_routers.join(ctx, main, self.subnet)

    async def read(self, ctx: Context) -> Json:
        if self.table not in await vpc_routers.routers_on(ctx, self.subnet):
            raise NotFound(f"the route table {self.table} does not have the subnet {self.subnet}")
        return self._ends()

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own = of_type(cls, peers)
        ports = await users.ports_by_device(ctx, (each.table for each in own.values()))
        return {id: each._ends() for id, each in own.items() if each._is_among(ports[each.table])}

    def _is_among(self, ports: Sequence[Json]) -> bool:
        addresses = (
            each for port in filter(users.is_interface, ports) for each in port["fixed_ips"]
        )
        return any(each["subnet_id"] == self.subnet for each in addresses)

    def _ends(self) -> Json:
        return {"router_id": self.table, "subnet_id": self.subnet}


class VPCGatewayAttachment(_Link):
    """Gives a VPC's router and its route tables a gateway to the cloud's external network."""

    vpc: NetworkId = prop("The VPC.", name="VpcId")
    gateway: str | None = prop(
        "The internet gateway. All lead to the same network.",
        name="InternetGatewayId",
        default=None,
        update_allowed=True,
    )
    vpn_gateway: str | None = prop(
        "A VPN gateway.",
        name="VpnGatewayId",
        default=None,
        unsupported="use OS::Neutron::VPNService",
    )

    def provides(self) -> list[str]:
        return [edges.ROUTING]

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield _tables_of(self.vpc)

    def holds(self) -> list[str]:
        return [f"aws:gateway-of:{self.vpc}"]

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        await external_network(ctx)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        routers = await vpc_routers.all_routers(ctx, self.vpc)
        found = [await users.gateway_users(ctx, proposal, each) for each in routers]
        return Verdict(dependants=[name for names in found for name in names])

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            network = await external_network(ctx)
            # A table that is made meanwhile takes its gateway from the VPC's router.
            if main := await vpc_routers.main_router(ctx, self.vpc):
                await vpc_routers.lead_out(ctx, main, network)
            for router in await vpc_routers.all_routers(ctx, self.vpc):
                await vpc_routers.lead_out(ctx, router, network)
        return True

    async def handle_update(self, ctx: Context, old: Self) -> None:
        pass

    async def handle_delete(self, ctx: Context) -> None:
        for router in await vpc_routers.all_routers(ctx, self.vpc):
            with suppress(NotFound), retry_early_errors(ctx, "InUse"):
                await ROUTERS.update(ctx, router["id"], {"external_gateway_info": {}})

    async def handle_import(self, ctx: Context) -> None:
        await ctx.save(may_lack_main=True)

    async def read(self, ctx: Context) -> Json:
        routers = await vpc_routers.all_routers(ctx, self.vpc)
        lacking = [each["id"] for each in routers if not each["external_gateway_info"]]
        # Heat gives a gateway only to the route tables.
        may_lack = len(routers) > 1 and (is_import(ctx) or "may_lack_main" in ctx.data)
        if lacking and not (may_lack and lacking == [routers[0]["id"]]):
            raise NotFound(f"the router {lacking[-1]} of the VPC has no gateway")
        return {"router_ids": [each["id"] for each in routers]}
