"""What Octavia's types share: the token as a tag, and one change at a time to a load balancer."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Final

from stoker.plugin import (
    Action,
    Busy,
    Client,
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.octavia import LOAD_BALANCERS
from stoker_openstack.collection import Collection
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InTags
from stoker_openstack.states import States
from stoker_openstack.verdicts import dependant

_MAX_POLLS_WITH_LOCK: Final = 10
"""A waiting handler cannot be told of a new goal, so it soon leaves the wait to the engine."""
_DELETE_RETRIES: Final = 2


class OctaviaResource(Listed):
    """A load balancer or a part of one. While any part changes, all the others are immutable."""

    admin_state_up: bool = prop("Whether it is turned on.", default=True, update_allowed=True)

    mark = InTags()
    states = States(
        "provisioning_status",
        ready=("ACTIVE",),
        failed=("ERROR",),
        gone=("DELETED",),
        advice="Octavia's log has the reason",
    )
    defers_live = True

    async def balancer(self, session: Session, id: str) -> str:
        """Return the ID of its load balancer. `id` is its own, or empty before its create.

        `NotFound` from here must mean that it is gone too.
        """
        raise NotImplementedError

    async def parts(self, session: Session, live: Json) -> Mapping[str, Sequence[Json]]:
        """Return, by what one is called, the objects that go with it or that block its delete."""
        return {}

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            with suppress(NotYetKnown):
                await self._require_changeable(ctx, "")
        return await super().preflight(ctx, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        old = self.stored(proposal)
        await old._require_changeable(ctx, live["id"])
        return None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        live = await self.own_collection().show(ctx, current.id)
        if await self.balancer(ctx, current.id) != current.id:
            await self._require_changeable(ctx, current.id)
        parts = (await self.parts(ctx, live)).items()
        ids = [(noun, each["id"]) for noun, listed in parts for each in listed]
        return Verdict(
            dependants=[dependant(proposal, id, called=f"the {noun} {id}") for noun, id in ids]
        )

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "loadbalancer":
            return await self.has_same_balancer(ctx, live)
        return await super().has_already(ctx, name, live, proposal)

    async def has_same_balancer(self, session: Session, live: Json) -> bool:
        """Return whether a create would put it on the load balancer that the object is on."""
        return bool(await self.balancer(session, "") == live["loadbalancers"][0]["id"])

    async def check_same_balancer(
        self, ctx: Session, proposal: Proposal, live: Json, name: str
    ) -> Verdict | None:
        """Ask for a new object if the property from which it takes its balancer leads elsewhere."""
        if not proposal.values[name]:
            return None
        with suppress(NotYetKnown):
            if await self.has_same_balancer(ctx, live):
                return None
        return Verdict(forcing=[name])

    async def _require_changeable(self, session: Session, id: str) -> None:
        balancer = await self.balancer(session, id)
        live = await LOAD_BALANCERS.known(session, balancer) if balancer else {}
        if live.get("provisioning_status") == "ERROR":
            raise _in_error(balancer)

    async def handle_create(self, ctx: Context) -> str:
        async with self.lock_balancer(ctx):
            return await super().handle_create(ctx)

    async def handle_update(self, ctx: Context, old: Any) -> None:
        async with self.lock_balancer(ctx):
            await super().handle_update(ctx, old)

    async def handle_delete(self, ctx: Context) -> None:
        async with self.lock_balancer(ctx):
            await super().handle_delete(ctx)

    async def check_complete(self, ctx: Context) -> bool:
        """A delete that ends in ERROR is sent again, since Octavia gives up at any passing fault.

        One such fault is Neutron's 409 while another subnet of a member's network is being deleted.
        """
        if ctx.action is not Action.DELETE:
            return await super().check_complete(ctx)
        live = await self.poll(ctx)
        started, retries = ctx.data.get("delete_retries", (None, 0))
        retries = retries if started == ctx.started else 0
        if live["provisioning_status"] == "ERROR" and retries < _DELETE_RETRIES:
            await self.handle_delete(ctx)
            await ctx.save(delete_retries=[ctx.started, retries + 1])
        else:
            self.is_ready(ctx, live)
        return False

    async def poll(self, ctx: Context) -> Json:
        try:
            return await super().poll(ctx)
        except NotFound:
            ctx.client(_BalancerLocks).ended(ctx.token)
            raise

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if is_ready := super().is_ready(ctx, live):
            ctx.client(_BalancerLocks).ended(ctx.token)
        return is_ready

    @asynccontextmanager
    async def lock_balancer(self, ctx: Context) -> AsyncIterator[None]:
        """Lock the load balancer, and wait for its last change to end.

        While one resource has the lock, the others get `Busy` and send no requests.
        """
        balancer, locks = await self.balancer(ctx, ctx.id), ctx.client(_BalancerLocks)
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
            raise _in_error(balancer)
        if not status.startswith("PENDING_"):
            return
    raise Busy(f"the load balancer {balancer} is in state {status}")


def default_pool_key(listener: str) -> str:
    """Return the key that a pool holds if it names the listener."""
    return f"octavia:default-pool:{listener}"


def _in_error(balancer: str) -> Refused:
    return Refused(
        f"the load balancer {balancer} is in state ERROR, in which none of its parts can "
        "change; have it failed over, or delete it with cascade and apply with --refresh"
    )


async def balancer_of(ctx: Session, collection: Collection, id: str) -> str:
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
