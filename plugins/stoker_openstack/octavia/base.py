"""What Octavia's types share: the token as a tag, and one change at a time to a load balancer."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

from stoker.plugin import Busy, Client, Context, Json, NotFound, Refused, ResourceError, prop
from stoker_openstack.apis.octavia import LOAD_BALANCERS
from stoker_openstack.collection import Collection
from stoker_openstack.rest import RestResource

_TAG: Final = "stoker:"
_MAX_POLLS_WITH_LOCK: Final = 10
"""A waiting handler cannot be told of a new goal, so it soon leaves the wait to the engine."""


class OctaviaResource(RestResource):
    """A load balancer or a part of one. While any part changes, all the others are immutable."""

    admin_state_up: bool = prop("Whether it is turned on.", default=True, update_allowed=True)

    defers_live = True

    async def balancer(self, ctx: Context) -> str:
        """The ID of its load balancer. `NotFound` from here must mean that it is gone too."""
        raise NotImplementedError

    def mark(self, ctx: Context, body: dict[str, Json]) -> dict[str, Json]:
        return body | {"tags": [*body.get("tags", ()), _TAG + ctx.token]}

    def unmark(self, live: Json) -> Json:
        return {**live, "tags": [tag for tag in live.get("tags", ()) if not tag.startswith(_TAG)]}

    async def find_created(self, ctx: Context) -> str | None:
        tag = _TAG + ctx.token
        try:
            return await self.find_marked(ctx, lambda live: tag in live["tags"], tags=tag)
        except NotFound:  # the parent in its path
            return None

    async def handle_create(self, ctx: Context) -> str:
        async with self.lock_balancer(ctx):
            return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Any) -> None:
        async with self.lock_balancer(ctx):
            await super().handle_update(ctx, old)

    async def handle_delete(self, ctx: Context) -> None:
        async with self.lock_balancer(ctx):
            await super().handle_delete(ctx)

    async def poll(self, ctx: Context) -> Json:
        try:
            return await super().poll(ctx)
        except NotFound:
            ctx.client(_BalancerLocks).ended(ctx.token)
            raise

    def is_ready(self, ctx: Context, live: Json) -> bool:
        status, subject = live["provisioning_status"], f"the {self.collection.noun} {ctx.id}"
        if status == "DELETED":
            raise NotFound(f"{subject} has been deleted")
        if status == "ERROR":
            raise ResourceError(f"{subject} is in state ERROR; Octavia's log has the reason")
        if status == "ACTIVE":
            ctx.client(_BalancerLocks).ended(ctx.token)
        return bool(status == "ACTIVE")

    @asynccontextmanager
    async def lock_balancer(self, ctx: Context) -> AsyncIterator[None]:
        """Lock the load balancer, and wait for its last change to end.

        While one resource has the lock, the others get `Busy` and send no requests.
        """
        balancer, locks = await self.balancer(ctx), ctx.client(_BalancerLocks)
        if not balancer:  # it is being created
            yield
            return
        if balancer in locks.taken:
            raise Busy(f"another change to the load balancer {balancer} comes first")
        locks.taken.add(balancer)
        try:
            if balancer in locks.changing:
                await _wait_until_stable(ctx, balancer)
            locks.changing[balancer] = ctx.token
            yield
        finally:
            locks.taken.discard(balancer)


async def _wait_until_stable(ctx: Context, balancer: str) -> None:
    for _ in range(_MAX_POLLS_WITH_LOCK):
        status = (await LOAD_BALANCERS.watch(ctx, balancer))["provisioning_status"]
        if status == "ERROR" and balancer != ctx.id:
            raise Refused(
                f"the load balancer {balancer} is in state ERROR, in which none of its parts can "
                "change; have it failed over, or delete it with cascade"
            )
        if not status.startswith("PENDING_"):
            return
    raise Busy(f"the load balancer {balancer} is in state {status}")


async def balancer_of(ctx: Context, collection: Collection, id: str) -> str:
    """The load balancer of a listener or a pool."""
    return str((await collection.known(ctx, id))["loadbalancers"][0]["id"])


def parent(live: Json, key: str, own: str | None) -> str | None:
    """For drift: a parent that Octavia gives in a list, as it does `loadbalancers`."""
    ids = [each["id"] for each in live[key]]
    return own if not own or own in ids else next(iter(ids), None)


class _BalancerLocks(Client):
    """The load balancers that this run has locked or is changing.

    A change by another writer shows only as a 409.
    """

    needs_credentials = False

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.changing: dict[str, str] = {}
        """The token of the resource whose change was the last to be sent, until it has ended."""

    def ended(self, token: str) -> None:
        for balancer in [key for key, each in self.changing.items() if each == token]:
            del self.changing[balancer]
