"""Routers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Self

import anyio

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    NotFound,
    Replace,
    Struct,
    prop,
)
from stoker_openstack.apis.neutron import ROUTERS, NetworkId
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.agents import L3
from stoker_openstack.neutron.base import Extensible, Tagged, Zones, as_set
from stoker_openstack.neutron.port import FixedIp
from stoker_openstack.rest import GRACE


class Gateway(Struct):
    """A router's way out."""

    network: NetworkId = prop("An external network.")
    enable_snat: bool | None = prop("Whether to hide inner addresses.", default=None)
    external_fixed_ips: list[FixedIp] | None = prop("The router's addresses there.", default=None)


def gateway_key(router: str) -> str:
    """For `ctx.lock`: Neutron fails a request that sets a gateway while another is clearing it."""
    return f"neutron:gateway-of:{router}"


class Router(Tagged, Extensible):
    """A router between subnets, and from them to an external network."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    external_gateway_info: Gateway | None = prop("Its way out.", default=None, update_allowed=True)
    admin_state_up: bool = prop("Whether it carries traffic.", default=True, update_allowed=True)
    l3_agent_ids: Annotated[list[str], Normalize(as_set)] | None = prop(
        "The agents that host it.", default=None, update_allowed=True
    )
    distributed: bool | None = prop("Whether it runs on every compute node.", default=None)
    ha: bool | None = prop("Whether it runs on several agents, for failover.", default=None)
    availability_zone_hints: Zones | None = prop(
        "The zones to place it in.", default=None, immutable=True
    )
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    rules = (Replace("l3_agent_id", "l3_agent_ids", lambda agent: [agent] if agent else []),)

    attributes = {
        "status": Attribute("Its state, such as ACTIVE."),
        "external_gateway_info": Attribute("Its way out, with its addresses there."),
        "name": Attribute("Its name."),
        "admin_state_up": Attribute("Whether it carries traffic."),
        "tenant_id": Attribute("The ID of the project that owns it."),
    }

    collection = ROUTERS
    api_names = {"network": "network_id", "subnet": "subnet_id", "l3_agent_ids": None}
    cleared = {"external_gateway_info": {}}

    def validate(self) -> None:
        super().validate()
        if self.distributed and self.ha:
            raise Invalid('cannot be true when "distributed" is', "ha")
        if self.distributed and self.l3_agent_ids:
            raise Invalid("a distributed router takes no agents", "l3_agent_ids")
        if not self.ha and len(self.l3_agent_ids or ()) > 1:
            raise Invalid('several agents need "ha" to be true', "l3_agent_ids")

    def provides(self) -> Iterator[str]:
        yield from super().provides()
        yield edges.ROUTING

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        if self.external_gateway_info:
            yield edges.subnets_of(self.external_gateway_info.network)

    async def find_created(self, ctx: Context) -> str | None:
        """A router shows before its gateway does. If it is deleted then, Neutron makes another."""
        if self.body(ctx).get("external_gateway_info"):
            with anyio.move_on_after(GRACE):
                while id := await super().find_created(ctx):
                    with suppress(NotFound):
                        if (await ROUTERS.show(ctx, id))["external_gateway_info"]:
                            return id
                    await anyio.sleep(1)
                return None
        return await super().find_created(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes = self.changes(ctx, old)
        if "external_gateway_info" in changes:
            # The same gateway may be passing to or from a RouterGateway, and must then stay.
            await ctx.save(owns_gateway=bool(self.external_gateway_info) or None)
            was = old.external_gateway_info
            if was and not self.external_gateway_info and ctx.peer(f"{ctx.id}:{was.network}"):
                del changes["external_gateway_info"]
        async with ctx.lock(gateway_key(ctx.id)):
            await self.send_changes(ctx, changes)

    async def finish(self, ctx: Context, live: Json) -> Json:
        await L3.apply(ctx, self.l3_agent_ids)
        return await super().finish(ctx, live)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return {**await super().observe(ctx), **await L3.observe(ctx, self.l3_agent_ids)}
