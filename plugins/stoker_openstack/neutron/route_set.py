"""Several static routes of a router, as one resource."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Self

from stoker.plugin import (
    Action,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Session,
    Struct,
    Verdict,
    dump,
    is_known,
    prop,
)
from stoker_openstack.apis.neutron import ROUTERS, Address, Cidr, RouterId
from stoker_openstack.listed import Part, Place
from stoker_openstack.neutron import edges, keys
from stoker_openstack.neutron.routes import change_routes, is_among, require_reachable
from stoker_openstack.verdicts import Claims, conflict, known_items


class Route(Struct):
    """One route."""

    destination: Cidr = prop("The prefix that it leads to.")
    nexthop: Address = prop("The address to go by, on one of the router's subnets.")


class ExtraRouteSet(Part):
    """Static routes of a router. The router's other routes are left alone."""

    router: RouterId = prop("The router.")
    routes: list[Route] = prop("The routes.", default=[], update_allowed=True)

    def _routes(self) -> list[Json]:
        """The routes that are known, each of them once."""
        known = filter(is_known, known_items(dump(self)["routes"]))
        return [*{self._key(each): each for each in known}.values()]

    def _key(self, route: Json) -> str:
        return keys.route(self.router, route["destination"], route["nexthop"])

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield edges.interfaces_of(self.router)
        yield edges.gateway_of(self.router)

    def holds(self) -> Iterator[str]:
        return map(self._key, self._routes())

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        is_same = is_known(dump(self)) and {*self.holds()} == {*old.holds()}
        return changed - {"routes"} if is_same else changed

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """It gives up the routes that another resource wants, or all for a part of its router."""
        wanted = {key for key in Claims.of(other).known if key.startswith(keys.ROUTE)}
        kept = [each for each in self._routes() if wanted and self._key(each) not in wanted]
        return {} if len(kept) == len(self._routes()) else {"routes": kept}

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.ADOPT and proposal.current:
            # Heat gives a set its router's ID, by which a verdict could not tell the two apart.
            is_routers = proposal.current.id == self.router
            hops = (f"{each['destination']}={each['nexthop']}" for each in self._routes())
            return Verdict(id=f"{self.router}:routes:{','.join(hops)}") if is_routers else None
        return await super().preflight(ctx, proposal)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        tried = proposal.current.data.get("tried", ()) if proposal.current else ()
        present = await self._present(ctx)
        missing = [each for each in self._routes() if each not in present]
        await require_reachable(ctx, proposal, self.router, missing)
        taken = [each for each in present if not is_among(each, tried)]
        return Verdict(
            conflicts=[conflict(proposal, self._key(each), problem=_taken(each)) for each in taken]
        )

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        own = {*current.resource.holds()}
        conflicts = (await self.review_create(ctx, proposal)).conflicts
        return Verdict(conflicts=[key for key in conflicts if key not in own])

    async def _present(self, session: Session) -> list[Json]:
        return self._routes_in(await ROUTERS.show(session, self.router))

    def _routes_in(self, router: Json) -> list[Json]:
        """Those of its routes that the router has."""
        return [each for each in self._routes() if is_among(each, router.get("routes", ()))]

    async def handle_create(self, ctx: Context) -> str:
        await self._bring_about(ctx, [])
        return ctx.token

    async def find_created(self, ctx: Context) -> str | None:
        return ctx.token if "tried" in ctx.data and await self._present(ctx) else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await self._bring_about(ctx, old._routes())

    async def check_complete(self, ctx: Context) -> bool:
        if "tried" in ctx.data and ctx.action is not Action.DELETE:
            await ctx.save(tried=None)
        return True

    async def _bring_about(self, ctx: Context, before: list[Json]) -> None:
        own, wanted = [*before, *ctx.data.get("tried", ())], self._routes()
        for each in await self._present(ctx):
            if not is_among(each, own):
                raise Refused(_taken(each))
        # If this fails half-way, the next action is given the old properties.
        await ctx.save(tried=[*{self._key(each): each for each in (*own, *wanted)}.values()])
        unwanted = [each for each in ctx.data["tried"] if not is_among(each, wanted)]
        await change_routes(ctx, self.router, add=wanted, remove=unwanted)

    async def handle_delete(self, ctx: Context) -> None:
        # A create that was refused has no ID, and the routes may be someone else's.
        own = [*(self._routes() if ctx.id else ()), *ctx.data.get("tried", ())]
        routes = [*{self._key(each): each for each in own}.values()]
        await change_routes(ctx, self.router, remove=routes)

    def place(self) -> Place:
        return ROUTERS, self.router

    def part_of(self, whole: Json) -> Json:
        if not (present := self._routes_in(whole)) and self.routes:
            raise NotFound(f"the router {self.router} has none of these routes")
        is_whole = len(present) == len(self._routes())
        return {"router": self.router, "routes": dump(self)["routes"] if is_whole else present}


def _taken(route: Json) -> str:
    way = f"{route['destination']} by {route['nexthop']}"
    return f"the router has the route to {way} already; remove it there, or import the set"
