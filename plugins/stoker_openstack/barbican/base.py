"""What Barbican's types share."""

from __future__ import annotations

import base64
from collections.abc import Collection
from typing import Annotated

from stoker.plugin import Action, Context, Custom, Json, Normalize, Proposal, Session, Verdict, prop
from stoker_openstack.apis.barbican import CONTAINERS, SECRETS, payload
from stoker_openstack.client import Cloud
from stoker_openstack.listed import Listed
from stoker_openstack.states import States
from stoker_openstack.verdicts import foreign

Expiration = Annotated[str, Custom("expiration")]


class BarbicanResource(Listed):
    """An object whose ID is its URL, and that cannot be changed."""

    name: Annotated[str, Normalize(lambda name: name.strip() or None)] | None = prop(
        "Its name; by default a unique one.", default=None
    )

    states = States(busy=("PENDING",), failed=("ERROR",), reason="error_reason")
    chosen = frozenset({"name"})
    whole_replies = False
    deletes_at_once = True

    def fields(self) -> dict[str, Json]:
        """Barbican refuses empty text and a length of 0."""
        return {key: each for key, each in super().fields().items() if each}

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.ADOPT and proposal.current:
            return Verdict(id=await self.collection.find(ctx, proposal.current.id))
        return await super().preflight(ctx, proposal)

    async def find_created(self, ctx: Context) -> str | None:
        """Barbican records who made an object, which rules out what other users have made."""
        user = (await ctx.client(Cloud).token()).user_id
        made = self.body(ctx) | ({"creator_id": user} if user else {})
        return await self.mark.find(ctx, self.collection, made)


async def text_of(session: Session, secret_ref: str) -> str | None:
    """Return a secret's payload: as it is if that is text, and otherwise in base64."""
    if (held := await payload(session, await SECRETS.known(session, secret_ref))) is None:
        return None
    try:
        return held.decode()
    except UnicodeDecodeError:
        return base64.b64encode(held).decode()


async def others_containers(
    session: Session, proposal: Proposal, secrets: Collection[str], own: str | None = None
) -> Verdict:
    """Name the containers outside the stack that would silently lose one of these secrets."""
    holding = (
        each["container_ref"]
        for each in await CONTAINERS.list(session, limit=100)
        if any(held["secret_ref"] in secrets for held in each["secret_refs"])
    )
    return Verdict(dependants=foreign(proposal, "container", (e for e in holding if e != own)))
