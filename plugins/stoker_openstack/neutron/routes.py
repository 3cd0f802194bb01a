"""Adds and removes a router's static routes, so that none overwrites another."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network

from stoker.plugin import Context, Json, NotFound, NotYetKnown, Proposal, Refused, Session
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import PORTS, ROUTERS, SUBNETS, Neutron
from stoker_openstack.client import Rejected


async def change_routes(
    ctx: Context, router: str, *, add: Sequence[Json] = (), remove: Sequence[Json] = ()
) -> None:
    """It is safe to repeat. The removal comes first, since Neutron has a quota of routes."""
    try:
        for verb, routes in ("remove", remove), ("add", add):
            if routes:
                url = ROUTERS.url(router, f"{verb}_extraroutes")
                await ctx.client(Neutron).put(url, {"router": {"routes": routes}})
    except Rejected as error:
        if error.fault.status != 404 or isinstance(error, NotFound):
            raise
        await _rewrite(ctx, router, add, remove)


async def _rewrite(ctx: Context, router: str, add: Sequence[Json], remove: Sequence[Json]) -> None:
    """Write the whole list, for a cloud that lacks the extension `extraroute-atomic`."""
    async with ctx.lock(("neutron:routes", router)):
        live, named = await ROUTERS.show(ctx, router), [*add, *remove]
        others = [each for each in live.get("routes", ()) if not is_among(each, named)]
        revision = live.get("revision_number")
        headers = {} if revision is None else {"If-Match": f"revision_number={revision}"}
        body = {"router": {"routes": [*others, *add]}}
        await ctx.client(Neutron).call("PUT", ROUTERS.url(router), body, headers=headers)


async def require_reachable(
    session: Session, proposal: Proposal, router: str, routes: Sequence[Json]
) -> None:
    """Refuse a next hop on no subnet of the router, unless the router may gain one first."""
    if not routes or proposal.after_create:
        return
    with suppress(NotYetKnown):
        ports = await PORTS.list(session, device_id=router)
        for id in (router, *(each["id"] for each in ports)):
            proposal.peer(id)  # which raises that if the object changes first
        ids = [each["subnet_id"] for port in ports for each in port["fixed_ips"]]
        if gateway := (await ROUTERS.show(session, router))["external_gateway_info"]:
            ids += [each["subnet_id"] for each in gateway.get("external_fixed_ips", ())]
        subnets = [await SUBNETS.visible(session, id) for id in dict.fromkeys(ids)]
        for hop in (each["nexthop"] for each in routes):
            if all(each and ip_address(hop) not in ip_network(each["cidr"]) for each in subnets):
                raise Refused(f"the router is on no subnet that has {hop}; give it an interface")


def is_among(route: Json, routes: Sequence[Json]) -> bool:
    return any(agrees(route, each) for each in routes)
