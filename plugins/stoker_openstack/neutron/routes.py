"""Adds and removes a router's static routes, so that none overwrites another."""

from __future__ import annotations

from collections.abc import Sequence

from stoker.plugin import Context, Json, NotFound
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import ROUTERS, Neutron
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


def is_among(route: Json, routes: Sequence[Json]) -> bool:
    return any(agrees(route, each) for each in routes)
