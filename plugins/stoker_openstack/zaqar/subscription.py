"""Subscriptions, which pass each message of a queue on."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any, Final, Self

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    OutcomeUnknown,
    Proposal,
    Range,
    Refused,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.keystone import Keystone
from stoker_openstack.apis.mistral import Mistral, WorkflowName
from stoker_openstack.apis.zaqar import QUEUES, SUBSCRIPTIONS, QueueName, Zaqar
from stoker_openstack.client import segment
from stoker_openstack.collection import Collection
from stoker_openstack.listed import Listed
from stoker_openstack.marks import METADATA_KEY, InMetadata
from stoker_openstack.references import name_key
from stoker_openstack.verdicts import conflict

_SCHEMES: Final = ("http", "https", "mailto", "trust+http", "trust+https")
_MESSAGE: Final = "$zaqar_message$"
"""Zaqar puts each message in place of this."""


class BaseSubscription(Listed):
    """The base class of subscriptions. The create token is among the options.

    A queue takes each subscriber once, and Zaqar answers a repeat with the first one's ID.
    """

    queue_name: QueueName = prop("The queue, which Zaqar makes if there is none.")
    ttl: Annotated[int, Range(min=60)] = prop(
        "The seconds that it lasts; by default for ever.", default=220367260800, update_allowed=True
    )

    collection = SUBSCRIPTIONS
    mark = InMetadata("options", is_filter=False)
    whole_replies = False
    deletes_at_once = True

    async def url(self, ctx: Session) -> str:
        """The subscriber."""
        raise NotImplementedError

    def own_options(self) -> dict[str, Json]:
        raise NotImplementedError

    def makes_trust(self) -> bool:
        """Whether Zaqar makes a trust with which to call the subscriber."""
        raise NotImplementedError

    def own_collection(self) -> Collection:
        return SUBSCRIPTIONS.under(self.queue_name)

    def needs(self) -> Iterator[str]:
        yield name_key(QUEUES, self.queue_name)
        yield from super().needs()

    def needs_replacement(self, old: Self) -> str | None:
        if self.makes_trust() != old.makes_trust() or (old.makes_trust() and self.ttl != old.ttl):
            return "Zaqar makes a trust only for a new subscription, and only for its ttl"
        return None

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"ttl": self.ttl, "options": self.own_options()}

    async def _rivals(self, ctx: Session) -> list[str]:
        url, listed = await self.url(ctx), await self.own_collection().list(ctx)
        return [each["id"] for each in listed if each["subscriber"] == url]

    def _taken(self, id: str) -> str:
        return f'the queue "{self.queue_name}" has that subscriber already, as {id}; use --import'

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        rivals = await self._rivals(ctx)
        return Verdict(conflicts=[conflict(proposal, id, problem=self._taken(id)) for id in rivals])

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        is_moved = await self.url(ctx) != live["subscriber"]
        return await self.review_create(ctx, proposal) if is_moved else None

    async def handle_create(self, ctx: Context) -> str:
        kind = self.own_collection()
        if rivals := await self._rivals(ctx):
            raise Refused(self._taken(rivals[0]))
        body = await self.mark.put(ctx, kind, self.body(ctx) | {"subscriber": await self.url(ctx)})
        id = str((await ctx.client(Zaqar).post(kind.path, body))["subscription_id"])
        try:
            options = (await kind.show(ctx, id))["options"]
        except ResourceError as error:  # which must not say that nothing happened
            raise OutcomeUnknown(str(error)) from None
        if options.get(METADATA_KEY) != ctx.token:
            raise Refused(self._taken(id))
        return id

    async def handle_update(self, ctx: Context, old: Any) -> None:
        live, body = await self.own_collection().show(ctx, ctx.id), self.body(ctx)
        kept = (METADATA_KEY, "trust_id") if self.makes_trust() else (METADATA_KEY,)
        body["options"] |= {key: each for key, each in live["options"].items() if key in kept}
        if "ttl" not in ctx.changed:
            del body["ttl"]  # which would begin again
        url = await self.url(ctx)
        await self.send_changes(
            ctx, body | ({"subscriber": url} if url != live["subscriber"] else {})
        )
        if "ttl" in body:  # with Swift for a store, a write expires by the ttl of the one before
            await self.send_changes(ctx, body)

    async def handle_delete(self, ctx: Context) -> None:
        """Zaqar would leave its trust, with which it could go on acting as the user."""
        trust = (await self.read(ctx))["options"].get("trust_id") if self.makes_trust() else None
        if trust:
            with suppress(Refused):  # only its trustor may delete it
                await ctx.client(Keystone).delete(f"/OS-TRUST/trusts/{segment(trust)}")
        await super().handle_delete(ctx)


class Subscription(BaseSubscription):
    """Passes each message of a queue to a webhook or a mail address."""

    subscriber: str = prop(
        "A URL whose scheme is http, https, mailto, trust+http or trust+https.", update_allowed=True
    )
    options: dict[str, Json] = prop(
        "Zaqar's options, such as post_data.", default={}, update_allowed=True
    )

    def validate(self) -> None:
        if METADATA_KEY in self.options:
            raise Invalid(f'the key "{METADATA_KEY}" is taken by the create token', "options")
        if self.subscriber.partition(":")[0] not in _SCHEMES:
            raise Invalid(
                f"must be a URL whose scheme is one of {', '.join(_SCHEMES)}", "subscriber"
            )

    def holds(self) -> Iterable[str]:
        return [f"zaqar:subscriber:{self.queue_name}:{self.subscriber}"]

    async def url(self, ctx: Session) -> str:
        return self.subscriber

    def own_options(self) -> dict[str, Json]:
        return dict(self.options)

    def makes_trust(self) -> bool:
        return self.subscriber.startswith("trust+") and "trust_id" not in self.options

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        hidden = "trust_id" if self.makes_trust() else None
        options = {key: each for key, each in live["options"].items() if key != hidden}
        return {"subscriber": live["subscriber"], "ttl": live["ttl"], "options": options}


class MistralTrigger(BaseSubscription):
    """Runs a workflow for each message of a queue, which it reads as `env().notification`.

    A queue can have only one.
    """

    workflow_id: WorkflowName = prop("The workflow, by name or ID.", update_allowed=True)
    input: dict[str, Json] = prop("The workflow's input.", default={}, update_allowed=True)
    params: dict[str, Json] = prop(
        "The execution's parameters, such as env.", default={}, update_allowed=True
    )

    def validate(self) -> None:
        if not isinstance(self.params.get("env", {}), dict):
            raise Invalid("must be a map, as the message is added to it", "params", "env")

    def holds(self) -> Iterable[str]:
        return [f"zaqar:trigger:{self.queue_name}"]

    async def url(self, ctx: Session) -> str:
        mistral = ctx.client(Mistral)
        root = await mistral.root()
        return f"trust+{root}/executions"

    def _execution(self) -> dict[str, Json]:
        env = {**self.params.get("env", {}), "notification": _MESSAGE}
        params = {**self.params, "env": env}
        return {"workflow_id": self.workflow_id, "input": self.input, "params": params}

    def own_options(self) -> dict[str, Json]:
        return {"post_data": json.dumps(self._execution())}

    def makes_trust(self) -> bool:
        return True

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held: dict[str, Json] = {}
        with suppress(LookupError, TypeError, ValueError):
            held = dict(json.loads(live["options"]["post_data"]))
        own = {"workflow_id": self.workflow_id, "input": self.input, "params": self.params}
        seen = {
            name: own[name] if held.get(name) == each else held.get(name)
            for name, each in self._execution().items()
        }
        return seen | {"ttl": live["ttl"]}
