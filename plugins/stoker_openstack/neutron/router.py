"""Routers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated

import anyio

from stoker.plugin import (
    UNKNOWN,
    Attribute,
    Context,
    Invalid,
    Json,
    Normalize,
    NotFound,
    Peer,
    Proposal,
    Replace,
    Session,
    Struct,
    Verdict,
    dig,
    dump,
    prop,
)
from stoker_openstack.apis.neutron import PORTS, ROUTERS, NetworkId
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.agents import L3
from stoker_openstack.neutron.base import Extensible, Tagged, Zones, as_set
from stoker_openstack.neutron.port import FixedIp
from stoker_openstack.resource import GRACE


class Gateway(Struct):
    """A router's way out."""

    network: NetworkId = prop("An external network.")
    enable_snat: bool | None = prop("Whether to hide inner addresses.", default=None)
    external_fixed_ips: list[FixedIp] | None = prop("The router's addresses there.", default=None)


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
    side_effects = {"admin_state_up": ("status",)}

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

    def holds(self) -> Iterator[str]:
        if gateway := self.external_gateway_info:
            for each in gateway.external_fixed_ips or ():
                if each.ip_address:
                    yield keys.address(gateway.network, each.ip_address)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """Only its gateway can be in the way, and then not if that is about to change."""
        is_same = dump(self)["external_gateway_info"] == dump(own.resource)["external_gateway_info"]
        return {"external_gateway_info": None} if is_same else {}

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name in ("distributed", "ha") and not proposal.values[name]:
            # Only an admin sees these. On most clouds, false is the default.
            return not live.get(name, dump(self.stored(proposal))[name])
        return await super().has_already(ctx, name, live, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        await super().review_update(ctx, proposal, live)
        if "external_gateway_info" not in proposal.changed:
            return None
        wanted, apart = proposal.values["external_gateway_info"], keys.gateway(live["id"])
        network = dig(wanted, ["network"])
        moves = network != dig(live, ["external_gateway_info", "network_id"])
        return Verdict(
            conflicts=[apart] if wanted and proposal.managed(apart) else [],
            dependants=await users.gateway_users(ctx, proposal, live) if moves else [],
            certain=network is not UNKNOWN,
        )

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        ports = filter(users.is_interface, await PORTS.list(ctx, device_id=current.id))
        names = [name for port in ports for name in users.interface_of(proposal, port)]
        return Verdict(dependants=names)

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

    async def finish(self, ctx: Context, live: Json) -> Json:
        await L3.apply(ctx, self.l3_agent_ids)
        return await super().finish(ctx, live)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {
            **await super().properties_of(ctx, live),
            **await L3.observe(ctx, self.l3_agent_ids),
        }
