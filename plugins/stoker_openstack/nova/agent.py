"""Tells a server's agent, os-collect-config, where to fetch its software deployments.

An agent obeys its boot settings, whichever transport the template names. Its `request` collector
needs only a URL, and so no user in Keystone. That URL is the server's signal URL, or else that of a
feed in Swift. The data has the settings under `agent`, and any feed under `feed`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Final, Literal

from stoker.plugin import (
    Action,
    Context,
    Invalid,
    Json,
    Length,
    Mailboxes,
    NotYetKnown,
    Proposal,
    Refused,
    Session,
    Struct,
    prop,
)
from stoker_openstack.apis.swift import Swift, path_of
from stoker_openstack.swift import feeds, temp_urls
from stoker_openstack.swift.base import container_key, object_key

_SETTINGS: Final = "os-collect-config"


class SwiftData(Struct):
    container: Annotated[str, Length(min=1)] | None = prop(
        "The container, which is made if there is none; by default a unique one.", default=None
    )
    object: Annotated[str, Length(min=1)] | None = prop(
        "The object, which must not exist; by default a unique one.", default=None
    )

    def validate(self) -> None:
        if "/" in (self.container or ""):
            raise Invalid("must have no slash", "container")


class Agent(Struct):
    """The properties of a server that say how its agent is reached, and what follows from them."""

    software_config_transport: Literal[
        "POLL_SERVER_CFN", "POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE"
    ] = prop(
        "Where its agent polls for deployments. With POLL_TEMP_URL or ZAQAR_MESSAGE that is Swift, "
        "if the cloud has it. Otherwise it is `stoker serve`.",
        default="POLL_SERVER_CFN",
        update_allowed=True,
    )
    deployment_swift_data: SwiftData | None = prop(
        "Where Swift holds its deployments.", default=None, update_allowed=True
    )

    def has_agent(self) -> bool:
        return True

    def wants_feed(self) -> bool:
        is_asked = self.software_config_transport in ("POLL_TEMP_URL", "ZAQAR_MESSAGE")
        return is_asked and self.has_agent()

    def _feed_names(self) -> tuple[str | None, str | None]:
        data = self.deployment_swift_data
        return (data.container, data.object) if data and self.wants_feed() else (None, None)

    def feed_keys(self) -> Iterator[str]:
        """For `holds`."""
        container, name = self._feed_names()
        if container and name:
            yield object_key(container, name)

    def feed_needs(self) -> Iterator[str]:
        """For `needs`."""
        if container := self._feed_names()[0]:
            yield container_key(container)

    # Plans

    async def review_new_feed(self, ctx: Session, proposal: Proposal) -> None:
        with suppress(NotYetKnown):
            container, name = self._feed_names()
            if container or name:
                await Swift.require(ctx)
            is_foreign = container and name and not proposal.managed(object_key(container, name))
            if is_foreign and await ctx.client(Swift).head_if_any(path_of(str(container), name)):
                raise feeds.taken(str(container), str(name))

    async def review_transport(self, ctx: Session, proposal: Proposal) -> None:
        """Refuse to move an agent, which keeps the URL that it was given."""
        assert proposal.current and isinstance(proposal.current.resource, Agent)
        old = proposal.current.resource
        with suppress(NotYetKnown):
            if (self.wants_feed(), self._feed_names()) == (old.wants_feed(), old._feed_names()):
                return
            if "feed" in proposal.current.data or (self.wants_feed() and await _swift_scope(ctx)):
                raise Refused(
                    "its agent keeps the URL that it was given, so it cannot move to, from or "
                    "within Swift; use --replace"
                )

    # Actions

    async def connect(self, ctx: Context, collectors: tuple[str, ...] = ()) -> dict[str, Json]:
        """Return the resource's metadata, with settings for the agent unless it has its own."""
        metadata = dict(ctx.metadata)
        if (own := _partial_settings(ctx)) is None:
            return metadata
        await self.choose_feed(ctx)
        feed = ctx.data.get("feed")
        url = await feeds.url_of(ctx, feed) if feed else ctx.signal_url
        if url is None:
            ctx.warn(
                "its agent can fetch no deployments, since no server takes signals for this state"
            )
            return metadata
        await ctx.save(agent={"request": {"metadata_url": url}})
        await publish(ctx)
        settings = {**own, "collectors": [*collectors, "request", "local"], **ctx.data["agent"]}
        return {"deployments": [], **metadata, _SETTINGS: settings}

    async def choose_feed(self, ctx: Context) -> None:
        """In a create, record where any feed will be, so that a delete finds it."""
        is_due = ctx.action is Action.CREATE and "feed" not in ctx.data
        if is_due and self.wants_feed() and _partial_settings(ctx) is not None:
            await ctx.save(feed=await self._feed(ctx, ctx.token))

    async def find_feed(self, ctx: Context, token: str | None) -> None:
        """In an import, take over any feed that stoker made for the server under that token."""
        feed = (
            token and self.wants_feed() and "feed" not in ctx.data and await self._feed(ctx, token)
        )
        if feed and await feeds.exists(ctx, feed):
            agent = {"request": {"metadata_url": await feeds.url_of(ctx, feed)}}
            await ctx.save(feed=feed, agent=agent)
            announce(ctx)

    async def _feed(self, ctx: Session, token: str) -> Json:
        """Describe the feed of the server with that create token. With no Swift there is none."""
        container, name = self._feed_names()
        place = {"container": container or f"stoker-{token}", "object": name or token}
        return (scope := await _swift_scope(ctx)) and {"scope": scope, "owner": token, **place}


def _partial_settings(ctx: Context) -> dict[str, Json] | None:
    """Return the template's own settings for the agent, or None if they say where it polls."""
    own = ctx.metadata.get(_SETTINGS) or {}
    return own if isinstance(own, dict) and "collectors" not in own else None


async def _swift_scope(ctx: Session) -> str | None:
    with suppress(Refused):
        return await ctx.client(Mailboxes).scope()
    return None


async def publish(ctx: Context) -> None:
    """Bring any feed up to date with the resource's metadata."""
    if feed := ctx.data.get("feed"):
        await feeds.publish(ctx, feed, ctx.metadata)


def announce(ctx: Context) -> None:
    """Let deployments find any feed, once the server has its ID."""
    if "feed" in ctx.data:
        ctx.index(f"feed:{ctx.id}")


async def disconnect(ctx: Context) -> None:
    if feed := ctx.data.get("feed"):
        await feeds.remove(ctx, feed)


async def adopt(ctx: Context, server: Agent) -> None:
    """Keep the credentials or the object that Heat gave the agent, so that its polls go on."""
    settings = ctx.metadata.get(_SETTINGS)
    settings = settings if isinstance(settings, dict) else {}
    agent, keys = {}, []
    for collector, field, kind in (
        ("cfn", "access_key_id", "access-key"),
        ("heat", "user_id", "user"),
    ):
        if isinstance(own := settings.get(collector), dict) and field in own:
            agent[collector] = {"secret_access_key": own.get("secret_access_key")}
            keys.append(f"heat-{kind}:{own[field]}")
    url = own.get("metadata_url") if isinstance(own := settings.get("request"), dict) else None
    if "temp_url_sig=" in str(url) and (scope := await _swift_scope(ctx)):
        container, name = temp_urls.place_of(str(url))
        given = server.deployment_swift_data and server.deployment_swift_data.container
        feed = {"scope": scope, "owner": ctx.token, "container": container, "object": name}
        await ctx.save(feed=feed | {"is_heats": True, "is_given": container == given})
        agent["request"] = {"metadata_url": url}
        keys.append(f"feed:{ctx.id}")
    if agent:
        ctx.index(*keys)
        await ctx.save(agent=agent)


def attribute(ctx: Context) -> Json:
    agent = ctx.data.get("agent", {})
    return agent if "request" in agent else ctx.metadata.get(_SETTINGS, {})
