"""`RestResource`, which has the life cycle of one object of a `Collection`.

docs/openstack-internals.md says how to write a type with it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from shlex import quote
from typing import Any, ClassVar

from stoker.plugin import (
    Action,
    Context,
    Json,
    NotFound,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Resource,
    ResourceError,
    Session,
    Unhealthy,
    Verdict,
    dump,
)
from stoker_openstack import entries, quotas, replies
from stoker_openstack.api_values import agrees, from_api, is_empty, to_api
from stoker_openstack.client import Cloud
from stoker_openstack.collection import Collection
from stoker_openstack.marks import Mark
from stoker_openstack.references import name_key
from stoker_openstack.resource import Reviewed, is_import
from stoker_openstack.states import States
from stoker_openstack.verdicts import are_known, is_leaving


class RestResource(Reviewed):
    """The base class of a type whose object is one item of a REST collection.

    A plain type declares its properties, its `collection` and its `mark`, and overrides nothing.
    """

    collection: ClassVar[Collection]
    mark: ClassVar[Mark] = Mark()
    """How it is found again if its create gets no answer, unless `find_created` is overridden."""
    states: ClassVar[States] = States()
    """What its status means, if its service works in the background."""
    api_names: ClassVar[Mapping[str, str | None]] = {}
    """The API's name for each property, at any depth, where it differs. None: it is not sent."""
    cleared: ClassVar[Mapping[str, Json]] = {}
    """By the API's name, what an update sends for a property that was removed; by default null."""
    watched: ClassVar[frozenset[str]] = frozenset()
    """The properties that drift even when they are unset, if they differ from `cleared`."""
    chosen: ClassVar[frozenset[str]] = frozenset()
    """The properties that the service chooses when they are unset, so that any value will do."""
    side_effects: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For a property, the fields of the object that may change with it, besides its own."""
    ordered: ClassVar[frozenset[str]] = frozenset()
    """The properties that are lists in which the order matters."""
    whole_replies: ClassVar[bool] = True
    """A create or an update answers with all that a read would, so none need follow."""
    deletes_at_once: ClassVar[bool] = False
    """The object is gone when the request to delete it has been answered."""
    defers_live: ClassVar[bool] = False
    """Live attributes are read when they are used, since later resources change them."""

    # Requests

    def own_collection(self) -> Collection:
        """The collection that holds this object."""
        return self.collection

    def fields(self) -> dict[str, Json]:
        """The properties that are set, as the API spells them. Requests and drift start here."""
        return dict(to_api(self, self.api_names))

    def body(self, ctx: Context) -> dict[str, Json]:
        """The whole object as it is to be, which a create sends."""
        body = self.fields()
        if getattr(self, "name", "") is None:
            body["name"] = ctx.physical_name
        return body

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        """The part of `body` that an update sends."""
        body = self.body(ctx)
        names = filter(None, (self.api_names.get(name, name) for name in sorted(ctx.changed)))
        return {name: body.get(name, self.cleared.get(name)) for name in names}

    # Replies

    def is_ready(self, ctx: Context, live: Json) -> bool:
        """Whether the service has finished. Raises `ResourceError` if it has failed.

        During a delete only that error counts: the wait goes on until the object is gone.
        """
        return self.states.is_ready(live, f"the {self.collection.noun} {ctx.id}")

    async def finish(self, ctx: Context, live: Json) -> Json:
        """Take the further steps that a ready object needs, which must be safe to repeat.

        Returns the object as it then is, or None to poll again.
        """
        return live

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        """The properties as the object has them, for drift. A respelling is not a difference."""
        sent, seen = self.fields(), {}
        watched = () if is_import(ctx) else self.watched
        for name, own in dump(self).items():
            key = self.api_names.get(name, name)
            if key in sent and key in live:
                same = agrees(sent[key], live[key], ordered=name in self.ordered)
                seen[name] = own if same else from_api(live[key], own, self.api_names)
            if own is None and name in watched and not is_empty(held := live.get(key or name)):
                seen |= {} if agrees(self.cleared.get(key or name), held) else {name: held}
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        """The value of each attribute, given the object."""
        return {name: live.get(each.key or name) for name, each in self.attributes.items()}

    # Plans

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        """Judge an update in place. `proposal.changed` names the properties that really change."""
        return None

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        """Return whether the object is as a changed property describes it, and can be left so.

        By default only a property that would replace the object is compared. Any other may describe
        the object now only because of a resource that is about to change.
        """
        value, key = proposal.values[name], self.api_names.get(name, name)
        if name not in proposal.forcing:
            return False
        if not is_empty(value):
            is_whole = key in live and not isinstance(value, dict)
            return is_whole and agrees(to_api(self, self.api_names)[key], live[key])
        if name == "tenant_id":
            return bool(live["project_id"] == (await ctx.client(Cloud).token()).project_id)
        return name in self.chosen or is_empty(dump(self.stored(proposal))[name])

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        """Return the attributes that an update of these properties leaves as they are."""
        touched = {self.api_names.get(name) or name for name in changed}
        touched.update(*(self.side_effects.get(name, ()) for name in changed))
        keys = {name: each.key or name for name, each in self.attributes.items() if not each.live}
        return {name: live.get(key) for name, key in keys.items() if key not in touched}

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        """Return how much of each of its service's quotas a new object takes."""
        return {}

    # For a type's own handlers to call

    async def send_create(self, ctx: Context, body: dict[str, Json]) -> str:
        """Create the object with its mark, and return its ID."""
        kind = self.own_collection()
        async with quotas.waiting_for_room(ctx, kind):
            made = await kind.create(ctx, await self.mark.put(ctx, kind, body))
        if self.whole_replies:
            replies.remember(ctx, self.mark.strip(made))
        return str(made[kind.id_key])

    async def send_changes(self, ctx: Context, changes: Mapping[str, Json]) -> None:
        """Update the object, unless there is nothing to send."""
        if changes:
            updated = await self.own_collection().update(ctx, ctx.id, changes)
            if updated and self.whole_replies:
                replies.remember(ctx, self.mark.strip(updated))

    async def poll(self, ctx: Context) -> Json:
        """As `read`, sharing a request with others that wait."""
        return self.mark.strip(await self.own_collection().watch(ctx, ctx.id))

    # The plugin API

    def provides(self) -> Iterable[str]:
        name = dump(self).get("name")
        return [name_key(self.collection, name)] if isinstance(name, str) else []

    def predict(self) -> Mapping[str, Json]:
        name = getattr(self, "name", None) if "name" in self.attributes else None
        return {} if name is None else {"name": name}

    async def handle_create(self, ctx: Context) -> str:
        return await self.send_create(ctx, self.body(ctx))

    async def find_created(self, ctx: Context) -> str | None:
        return await self.mark.find(ctx, self.own_collection(), self.body(ctx))

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await self.send_changes(ctx, await self.changes(ctx, old))

    async def handle_delete(self, ctx: Context) -> None:
        await self.own_collection().delete(ctx, ctx.id)

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.DELETE:
            if not self.deletes_at_once:
                live = await self.poll(ctx)
                is_stale = live.get(self.states.key) in self.states.failed
                if not is_stale or ctx.now() - ctx.started >= self.states.lag:
                    self.is_ready(ctx, live)
            return self.deletes_at_once
        live = replies.recall(ctx) or await self.poll(ctx)
        if not self.is_ready(ctx, live):
            return False
        if ctx.action is Action.CREATE and (repairs := self.mark.repairs(self.body(ctx), live)):
            await self.send_changes(ctx, repairs)
            if not self.is_ready(ctx, live := replies.recall(ctx) or await self.read(ctx)):
                return False
        if (live := await self.finish(ctx, live)) is None:
            return False
        if ctx.action is Action.UPDATE:
            await entries.forget(ctx)
        if live:
            replies.remember(ctx, self.mark.strip(live))
        return True

    async def read(self, ctx: Context) -> Json:
        return self.mark.strip(await self.own_collection().show(ctx, ctx.id))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        live = replies.recall(ctx)
        if not self.attributes:
            return {}
        values = await self.attributes_of(ctx, live or await self.read(ctx))
        if self.defers_live and ctx.action is not Action.CHECK:
            return {name: each for name, each in values.items() if not self.attributes[name].live}
        return values

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        try:
            self.is_ready(ctx, live)
        except NotFound:
            raise
        except ResourceError as error:
            advice = f"repair it, or apply with --replace {quote(ctx.path)}"
            raise Unhealthy(f"{str(error).rstrip('. ')}; {advice}") from None
        return await self.properties_of(ctx, live)

    async def _preflight_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        await self.collection.service.require(ctx)
        verdict = await self.review_create(ctx, proposal) or Verdict()
        with suppress(NotYetKnown):
            if (current := proposal.current) and not self._is_deleted_first(current, verdict):
                await self._require_quota(ctx, proposal, current)
        return verdict

    def _is_deleted_first(self, current: Peer, verdict: Verdict) -> bool:
        old = current.resource
        is_in_the_way = current.id in verdict.conflicts or {*old.holds()} & {*self.holds()}
        return bool(is_in_the_way) and old.without(Peer("", self, {}, {}), current) is None

    async def _require_quota(self, ctx: Session, proposal: Proposal, current: Peer) -> None:
        kind = self.collection
        if short := await quotas.shortage(ctx, kind.service, await self.quota_needs(ctx)):
            others = {str(each[kind.id_key]) for each in await kind.list(ctx)} - {current.id}
            if not any(is_leaving(proposal, id) for id in others):
                raise Refused(
                    f"{short}, since the new {kind.noun} is made before the old one is deleted; "
                    "raise the quota, or remove the resource in one apply and add it in the next"
                )

    async def _preflight_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        old, changed = self.stored(proposal), proposal.changed
        live = self.mark.strip(await old.own_collection().show(ctx, current.id))
        for name in sorted(changed):
            with suppress(NotYetKnown):
                if are_known(proposal, name) and await self.has_already(ctx, name, live, proposal):
                    changed -= {name}
        verdict = Verdict()
        if changed and not self._is_replaced(proposal, changed, old):
            update = proposal._replace(changed=changed)
            verdict = await self.review_update(ctx, update, live) or verdict
            verdict = verdict._replace(attributes=await self.lasting_attributes(ctx, changed, live))
        return verdict if changed == proposal.changed else verdict._replace(changed=changed)

    def _is_replaced(self, proposal: Proposal, changed: frozenset[str], old: Resource) -> bool:
        if any(are_known(proposal, name) for name in changed & proposal.forcing):
            return True
        with suppress(NotYetKnown):
            return bool(self.needs_replacement(old))
        return False
