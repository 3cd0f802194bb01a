"""AWS::EC2::VPC, and its subnets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_network

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Session,
    Unhealthy,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import NETWORKS, PORTS, ROUTERS, SUBNETS, Cidr, NetworkId
from stoker_openstack.aws import vpc_routers
from stoker_openstack.aws.pairs import Pair, idle_tags
from stoker_openstack.neutron import edges, users
from stoker_openstack.neutron.base import MARK, NeutronResource, retry_early_errors
from stoker_openstack.neutron.subnet import BaseSubnet
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import are_known, conflict, dependants


class VPC(NeutronResource):
    """A network, and a router that its subnets join. `Ref` gives the network's ID."""

    cidr: str | None = prop(
        "Has no effect, as in Heat: a network takes any subnets.",
        name="CidrBlock",
        default=None,
        update_allowed=True,
    )
    tenancy: str | None = prop(
        "Whether its instances have hosts of their own.",
        name="InstanceTenancy",
        default=None,
        unsupported="a network has no say in where its servers run",
    )
    tags: list[Pair] | None = idle_tags()

    collection = NETWORKS
    api_names = dict.fromkeys(("CidrBlock", "Tags"))

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": ctx.physical_name}

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        return {"network": 1, "router": 1}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        names = dependants(proposal, SUBNETS.noun, await SUBNETS.list(ctx, network_id=current.id))
        for port in await PORTS.list(ctx, network_id=current.id):
            names += [] if users.is_interface(port) else users.owners(proposal, port)
        return Verdict(dependants=names)

    async def _routers(self, ctx: Context) -> list[str]:
        """Its router's ID. A create that got no answer and was sent again may have made two."""
        marked = await ROUTERS.list(ctx, description=MARK.text("", ctx.token))
        own = [each["id"] for each in marked if MARK.token_of(each) == ctx.token]
        return [*own, *ctx.data.get("imported", ())]

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE and not await self._routers(ctx):
            await ROUTERS.create(ctx, await MARK.put(ctx, ROUTERS, self.body(ctx)))
        return live

    async def handle_import(self, ctx: Context) -> None:
        if router := await vpc_routers.main_router(ctx, ctx.id):
            await ctx.save(imported=[router["id"]])

    async def handle_delete(self, ctx: Context) -> None:
        for id in await self._routers(ctx):
            with suppress(NotFound), retry_early_errors(ctx, "InUse"):
                await ROUTERS.delete(ctx, id)
        await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        if not await vpc_routers.main_router(ctx, ctx.id):
            raise Unhealthy(
                "its network has no router of the same name; make one, or use --replace"
            )
        return {}


class Subnet(BaseSubnet):
    """An IPv4 subnet of a VPC. It joins the VPC's router, until a route table takes it."""

    network: NetworkId = prop("Its VPC.", name="VpcId")
    cidr: Cidr = prop("Its addresses.", name="CidrBlock")
    zone: str | None = prop(
        "Only gives the attribute, since a subnet spans every zone.",
        name="AvailabilityZone",
        default=None,
        update_allowed=True,
    )
    tags: list[Pair] | None = idle_tags()

    attributes = {"AvailabilityZone": Attribute("The property of that name.")}

    api_names = {"VpcId": "network_id", "CidrBlock": "cidr", "AvailabilityZone": None, "Tags": None}

    def provides(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().provides()

    def predict(self) -> Mapping[str, Json]:
        return {"AvailabilityZone": self.zone}

    def body(self, ctx: Context) -> dict[str, Json]:
        return self.fields() | {"name": ctx.physical_name, "ip_version": 4}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        others = await SUBNETS.list(ctx, network_id=self.network, ip_version=4)
        if not are_known(proposal, "CidrBlock"):
            return Verdict(conflicts=[each["id"] for each in others], certain=False)
        ids = [
            each["id"]
            for each in others
            if ip_network(self.cidr).overlaps(ip_network(each["cidr"]))
        ]
        problem = f"{self.cidr} overlaps the VPC's subnet {{}}"
        return Verdict(conflicts=[conflict(proposal, id, problem=problem.format(id)) for id in ids])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        names, main = [], await vpc_routers.main_router(ctx, self.network)
        for port in await PORTS.list(ctx, fixed_ips=f"subnet_id={current.id}"):
            if main and port["device_id"] == main["id"]:
                names += await users.interface_users(ctx, proposal, port)
            else:
                names += users.owners(proposal, port, current.id)
        return Verdict(dependants=names)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE and (
            main := await vpc_routers.main_router(ctx, self.network)
        ):
            await vpc_routers.join(ctx, main["id"], ctx.id)
        return live

    async def handle_delete(self, ctx: Context) -> None:
        if main := await vpc_routers.main_router(ctx, self.network):
            await vpc_routers.leave(ctx, main["id"], ctx.id)
        await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        is_routed = is_import(ctx) or await vpc_routers.routers_on(ctx, ctx.id)
        if not is_routed and (main := await vpc_routers.main_router(ctx, self.network)):
            raise Unhealthy(f"it is on no router; add it to {main['id']}, or use --replace")
        return await super().properties_of(ctx, live)

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {**self.predict()}

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return {}
