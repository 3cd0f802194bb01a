"""Servers that exist outside the cloud."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    NotFound,
    Proposal,
    Resource,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.nova import agent
from stoker_openstack.swift import feeds


class DeployedServer(agent.Agent, Resource, polls=True, create_grace=0):
    """A machine that something else has made, to which software is deployed.

    Give its agent the settings in `os_collect_config`. It needs a cloud only for Swift.
    """

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    metadata: dict[str, Json] | None = prop(
        "Has no effect, as in Heat.", default=None, update_allowed=True, deprecated="remove it"
    )

    attributes = {
        "name": Attribute("Its name."),
        "os_collect_config": Attribute("The settings for its agent.", secret=True),
    }

    def uses_mailboxes(self) -> bool:
        return self.wants_feed()

    def holds(self) -> Iterable[str]:
        return self.feed_keys()

    def needs(self) -> Iterable[str]:
        return self.feed_needs()

    def predict(self) -> Mapping[str, Json]:
        return {"name": self.name} if self.name else {}

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE:
            await self.review_new_feed(ctx, proposal)
        elif proposal.action is Action.UPDATE:
            await self.review_transport(ctx, proposal)
        return None

    async def handle_create(self, ctx: Context) -> str:
        await self.choose_feed(ctx)
        return ctx.token

    async def find_created(self, ctx: Context) -> str | None:
        """Nothing is made until the resource has its ID."""
        return None

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            await self.connect(ctx)
            agent.announce(ctx)
        return True

    async def handle_import(self, ctx: Context) -> None:
        await agent.adopt(ctx, self)
        await self.find_feed(ctx, ctx.id)
        if "agent" not in ctx.data and ctx.signal_url:
            await self.connect(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await agent.publish(ctx)

    async def handle_delete(self, ctx: Context) -> None:
        await agent.disconnect(ctx)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        if "feed" in ctx.data and not await feeds.exists(ctx, ctx.data["feed"]):
            raise NotFound("the object that its agent polls has been deleted")
        return {}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        settings = agent.attribute(ctx)
        if "request" in ctx.data.get("agent", {}):
            settings = {"collectors": ["request", "local"], **settings}
        return {"name": self.name or ctx.physical_name, "os_collect_config": settings}
