"""Queues, and the signatures that let others use one."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    NotFound,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.api_values import word_name
from stoker_openstack.apis.zaqar import QUEUES, SUBSCRIPTIONS, QueueName, Zaqar
from stoker_openstack.marks import METADATA_KEY, InMetadata
from stoker_openstack.namesakes import NameAsId
from stoker_openstack.references import name_key
from stoker_openstack.resource import CloudResource
from stoker_openstack.verdicts import of_kind, only_managed


class Queue(NameAsId):
    """A queue of messages. Its delete takes the messages too."""

    name: QueueName | None = prop("Its name; by default a unique one.", default=None)
    metadata: dict[str, Json] = prop(
        "Any keys and values. Those that start with an underscore are Zaqar's settings.",
        default={},
        update_allowed=True,
    )

    attributes = {
        "href": Attribute("Its URL."),
        "queue_id": Attribute("Its name.", key="name", deprecated="use get_resource"),
    }

    collection = QUEUES
    mark = InMetadata()
    deletes_at_once = True

    def validate(self) -> None:
        if METADATA_KEY in self.metadata:
            raise Invalid(f'the key "{METADATA_KEY}" is taken by the create token', "metadata")

    def holds(self) -> Iterable[str]:
        return self.provides()

    def fingerprint(self, live: Json) -> str:
        return str(live["metadata"].get(METADATA_KEY, ""))

    def body(self, ctx: Context) -> dict[str, Json]:
        name = self.name or word_name(ctx.physical_name, 64)
        return {"name": name, "metadata": self._metadata()}

    def _metadata(self) -> dict[str, Json]:
        return {key: each for key, each in self.metadata.items() if each is not None}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if self.name and (own := of_kind(proposal, Queue, self.name)):
            return Verdict(conflicts=own)
        if self.name and await QUEUES.named(ctx, self.name):
            raise _taken(self.name)
        return None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        subscriptions = await SUBSCRIPTIONS.under(current.id).list(ctx)
        return Verdict(dependants=only_managed(proposal, subscriptions))

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return await _attributes(ctx, live["name"])

    async def handle_create(self, ctx: Context) -> str:
        body = await self.mark.put(ctx, QUEUES, self.body(ctx))
        reply = await ctx.client(Zaqar).request("PUT", QUEUES.url(body["name"]), body["metadata"])
        if reply.status_code != 201:  # and Zaqar has changed nothing
            raise _taken(body["name"])
        return str(body["name"])

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            live = await QUEUES.show(ctx, self.body(ctx)["name"])
            return str(live["name"]) if self.fingerprint(live) == ctx.token else None
        return None

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        held, wanted = (await self.read(ctx))["metadata"], self._metadata()
        await entries.record(ctx, "metadata", old.metadata, wanted)
        removed = entries.dropped(ctx, "metadata", held, wanted)
        return dict.fromkeys(removed) | {
            k: each for k, each in wanted.items() if held.get(k) != each
        }

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = {k: v for k, v in live["metadata"].items() if k in self.metadata or k[:1] != "_"}
        unset = {key: None for key, each in self.metadata.items() if each is None}
        return {"name": self.name and live["name"], "metadata": unset | held}

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await _attributes(ctx, live["name"])


async def _attributes(ctx: Session, name: str) -> dict[str, Json]:
    zaqar = ctx.client(Zaqar)
    root = await zaqar.root()
    return {"href": root + QUEUES.url(name), "queue_id": name}


def _taken(name: str) -> Refused:
    return Refused(f'the queue "{name}" exists already; choose another name, or use --import')


class SignedQueueURL(CloudResource, effect_free=True):
    """A signature that lets anyone use a queue until it expires. Nothing can revoke it.

    For an alarm's action, put `zaqar://?` before `query_str`.
    """

    queue: QueueName = prop("The queue's name.", update_allowed=True)
    paths: list[Literal["messages", "subscriptions", "claims"]] | None = prop(
        "What it reaches; by default messages.", default=None, update_allowed=True
    )
    methods: list[Literal["GET", "DELETE", "PATCH", "POST", "PUT"]] | None = prop(
        "The methods that it allows; by default GET.", default=None, update_allowed=True
    )
    ttl: Annotated[int, Range(1, 200_000_000_000)] | None = prop(
        "The seconds that it lasts from its last change; by default a day.",
        default=None,
        update_allowed=True,
    )

    attributes = {
        "signature": Attribute("The signature.", secret=True),
        "expires": Attribute("When it expires."),
        "paths": Attribute("The paths that it reaches."),
        "methods": Attribute("The methods that it allows."),
        "project": Attribute("The queue's project."),
        "query_str": Attribute("All of that as a URL's query.", secret=True),
    }

    def needs(self) -> Iterable[str]:
        return [name_key(QUEUES, self.queue)]

    async def preflight(self, ctx: Session) -> None:
        await Zaqar.require(ctx)

    async def handle_create(self, ctx: Context) -> None:
        await self._sign(ctx)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            await self._sign(ctx)

    async def handle_import(self, ctx: Context) -> None:
        """Keep the signature that Heat gave out. Its data has the lists as JSON text."""
        if not (theirs := {**ctx.data, **ctx.attributes}).get("signature"):
            return await self._sign(ctx)
        for name in ("paths", "methods"):
            theirs[name] = json.loads(each) if isinstance(each := theirs[name], str) else each
        return await ctx.save(**theirs)

    async def _sign(self, ctx: Context) -> None:
        expires = self.ttl and time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ctx.now() + self.ttl))
        asked = {"paths": self.paths, "methods": self.methods, "expires": expires}
        body = {name: each for name, each in asked.items() if each}
        await ctx.save(**await ctx.client(Zaqar).post(QUEUES.url(self.queue, "share"), body))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        signed = ctx.data
        query = {name: signed[name] for name in ("signature", "expires")}
        query |= {name: ",".join(signed[name]) for name in ("paths", "methods")}
        query |= {"project_id": signed["project"], "queue_name": self.queue}
        return {**signed, "query_str": urlencode(query)}
