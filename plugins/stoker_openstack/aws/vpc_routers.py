"""Finds the routers behind a VPC and its route tables, and moves subnets between them."""

from __future__ import annotations

from contextlib import suppress

from stoker.plugin import Context, Json, NotFound, Session
from stoker_openstack.apis.neutron import NETWORKS, PORTS, ROUTERS, Neutron
from stoker_openstack.neutron import users
from stoker_openstack.neutron.base import MARK, retry_early_errors


async def main_router(session: Session, vpc: str) -> Json:
    """Return a VPC's own router, or None. It has its network's mark, or as in Heat its name."""
    network = await NETWORKS.show(session, vpc)
    own = {"project_id": network["project_id"]}
    if MARK.token_of(network):
        for router in await ROUTERS.list(session, description=network["description"], **own):
            return router
    named = await ROUTERS.named(session, network["name"], **own) if network["name"] else []
    return named[0] if len(named) == 1 else None


def table_description(vpc: str) -> str:
    """Return the description by which a route table's router is known to belong to a VPC."""
    return f"A route table of the VPC {vpc}"


async def all_routers(session: Session, vpc: str) -> list[Json]:
    """Return a VPC's own router, and then those of its route tables."""
    main, routers = await main_router(session, vpc), await ROUTERS.list(session)
    text = table_description(vpc)
    tables = [each for each in routers if MARK.strip(each)["description"] == text]
    return [main, *tables] if main else tables


async def routers_on(session: Session, subnet: str) -> list[str]:
    """Return the IDs of the routers that have an interface on a subnet."""
    ports = await PORTS.list(session, fixed_ips=f"subnet_id={subnet}")
    return [each["device_id"] for each in ports if users.is_interface(each)]


async def join(ctx: Context, router: str, subnet: str) -> None:
    """Give a router an interface on a subnet, unless it has one."""
    if router not in await routers_on(ctx, subnet):
        url = ROUTERS.url(router, "add_router_interface")
        await ctx.client(Neutron).put(url, {"subnet_id": subnet})


async def leave(ctx: Context, router: str, subnet: str) -> None:
    """Remove a router's interface on a subnet, if it has one."""
    with suppress(NotFound), retry_early_errors(ctx, "InUse"):
        url = ROUTERS.url(router, "remove_router_interface")
        await ctx.client(Neutron).put(url, {"subnet_id": subnet})


async def lead_out(session: Session, router: Json, network: str) -> None:
    """Give a router a gateway to an external network, unless it has a gateway."""
    if not router["external_gateway_info"]:
        await ROUTERS.update(
            session, router["id"], {"external_gateway_info": {"network_id": network}}
        )
