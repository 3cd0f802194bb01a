"""The base classes of every OpenStack type, and of the types which write their own handlers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, Self

from stoker.plugin import Action, Context, Peer, Proposal, Resource, Session, Verdict
from stoker_openstack.client import Cloud
from stoker_openstack.references import names_used

GRACE: Final = 60.0
"""The seconds for which a request that got no answer may still take effect.

It equals the default time-out between the services, and that of the usual proxies.
"""


class CloudResource(Resource, create_grace=GRACE):
    """The base class of every OpenStack type. Its scope is the project and the region."""

    async def get_scope(self, ctx: Session) -> str:
        return await ctx.client(Cloud).scope()

    def needs(self) -> Iterable[str]:
        """What it refers to by name comes first. An override yields these too."""
        return names_used(self)

    def stored(self, proposal: Proposal) -> Self:
        """Return the resource that an update starts from."""
        assert proposal.current and isinstance(proposal.current.resource, type(self))
        return proposal.current.resource


class Reviewed(CloudResource):
    """The base class of a type whose `preflight` asks one method for each kind of action."""

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            return await self._preflight_create(ctx, proposal)
        assert proposal.current
        if proposal.action is Action.DELETE:
            return await self.review_delete(ctx, proposal, proposal.current)
        if proposal.action is Action.UPDATE and proposal.changed:
            return await self._preflight_update(ctx, proposal, proposal.current)
        return None

    async def _preflight_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        return await self.review_create(ctx, proposal)

    async def _preflight_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        raise NotImplementedError

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        """Refuse a create that is bound to fail, and name what is in its way."""
        return None

    async def review_delete(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        """Name what stands on the object. By default, nothing can."""
        return Verdict(dependants=())


class CustomResource(Reviewed):
    """The base class of a type that is no plain item of a collection, such as an association."""

    async def _preflight_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        return await self.review_update(ctx, proposal, current)

    async def review_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        """Judge a change of properties, which may turn out to be a replacement."""
        return None


class Setting(CustomResource, create_grace=0):
    """The base class of a type that only changes other objects, and has its token for an ID.

    The create sends nothing. `check_complete` does the work, in steps that are safe to repeat.
    """

    async def handle_create(self, ctx: Context) -> str:
        await ctx.save(begun=True)
        return ctx.token

    async def find_created(self, ctx: Context) -> str | None:
        return ctx.token if "begun" in ctx.data else None


def is_import(ctx: Context) -> bool:
    """Return whether `observe` is looking at an object that the stack does not have yet."""
    return ctx.peer(ctx.id) is None
