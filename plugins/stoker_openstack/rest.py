"""The base classes of OpenStack's types, with the life cycle of one object of a `Collection`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Final

from stoker.plugin import (
    Action,
    Client,
    Context,
    Json,
    NotFound,
    Resource,
    ResourceError,
    Session,
    Unhealthy,
    dump,
)
from stoker_openstack.api_values import agrees, from_api, to_api
from stoker_openstack.client import Cloud
from stoker_openstack.collection import Collection
from stoker_openstack.references import name_key, names_used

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


class RestResource(CloudResource):
    """The base class of a type whose object is one item of a REST collection.

    A simple type declares only its properties and its `collection`. Its service's base class says
    where the create token goes (`mark`, `find_created`, `unmark`) and, if the service works in the
    background, when an action is done (`is_ready`).
    """

    collection: ClassVar[Collection]
    api_names: ClassVar[Mapping[str, str | None]] = {}
    """The API's name for each property, at any depth, where it differs. None: it is not sent."""
    cleared: ClassVar[Mapping[str, Json]] = {}
    """By the API's name, what an update sends for a property that was removed; by default null."""
    ordered: ClassVar[frozenset[str]] = frozenset()
    """The properties that are lists in which the order matters."""
    whole_replies: ClassVar[bool] = True
    """A create or an update answers with all that a read would, so none need follow."""
    deletes_at_once: ClassVar[bool] = False
    """The object is gone when the request to delete it has been answered."""
    defers_live: ClassVar[bool] = False
    """Live attributes are read when they are used, since later resources change them."""

    # What a type may change

    def own_collection(self) -> Collection:
        """The collection that holds this object."""
        return self.collection

    def fields(self) -> dict[str, Json]:
        """The properties that are set, as the API spells them. Requests and drift start here."""
        return dict(to_api(self, self.api_names))

    def body(self, ctx: Context) -> dict[str, Json]:
        """The body of a create."""
        body = self.fields()
        if getattr(self, "name", "") is None:
            body["name"] = ctx.physical_name
        return body

    def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        """The body of an update."""
        body = self.body(ctx)
        names = filter(None, (self.api_names.get(name, name) for name in sorted(ctx.changed)))
        return {name: body.get(name, self.cleared.get(name)) for name in names}

    def mark(self, ctx: Context, body: dict[str, Json]) -> dict[str, Json]:
        """The body of a create, with `ctx.token` put where `find_created` will look."""
        return body

    async def create_request(self, ctx: Context) -> dict[str, Json]:
        """The whole of a create's request, for a type that must look something up for it."""
        return self.mark(ctx, self.body(ctx))

    def unmark(self, live: Json) -> Json:
        """The object without any token, as attributes and drift show it."""
        return live

    def is_ready(self, ctx: Context, live: Json) -> bool:
        """Whether the service has finished. Raises `ResourceError` if it has failed.

        During a delete only that error counts: the wait goes on until the object is gone.
        """
        return True

    async def finish(self, ctx: Context, live: Json) -> Json:
        """Take the further steps that a ready object needs, which must be safe to repeat.

        Returns the object as it then is, or None to poll again.
        """
        return live

    def observed(self, live: Json) -> dict[str, Json]:
        """Each property that is set, as the object has it. A respelling is not a difference."""
        sent, seen = self.fields(), {}
        for name, own in dump(self).items():
            key = self.api_names.get(name, name)
            if key in sent and key in live:
                same = agrees(sent[key], live[key], ordered=name in self.ordered)
                seen[name] = own if same else from_api(live[key], own, self.api_names)
        return seen

    def provides(self) -> Iterable[str]:
        name = dump(self).get("name")
        return [name_key(self.collection, name)] if isinstance(name, str) else []

    def predict(self) -> Mapping[str, Json]:
        name = getattr(self, "name", None) if "name" in self.attributes else None
        return {} if name is None else {"name": name}

    # The life cycle

    async def handle_create(self, ctx: Context) -> str:
        made = await self.own_collection().create(ctx, await self.create_request(ctx))
        if self.whole_replies:
            self.remember(ctx, made)
        return str(made[self.collection.id_key])

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await self.send_changes(ctx, self.changes(ctx, old))

    async def handle_delete(self, ctx: Context) -> None:
        await self.own_collection().delete(ctx, ctx.id)

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.DELETE:
            if not self.deletes_at_once:
                self.is_ready(ctx, await self.poll(ctx))
            return self.deletes_at_once
        live = self.recall(ctx) or await self.poll(ctx)
        if not self.is_ready(ctx, live) or (live := await self.finish(ctx, live)) is None:
            return False
        self.remember(ctx, live)
        return True

    async def poll(self, ctx: Context) -> Json:
        """As `read`, sharing a request with others that wait."""
        return self.unmark(await self.own_collection().watch(ctx, ctx.id))

    async def read(self, ctx: Context) -> Json:
        return self.unmark(await self.own_collection().show(ctx, ctx.id))

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        live = self.recall(ctx)
        if not self.attributes:
            return {}
        values = await self.attributes_of(ctx, live or await self.read(ctx))
        if self.defers_live and ctx.action is not Action.CHECK:
            return {name: each for name, each in values.items() if not self.attributes[name].live}
        return values

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        """The value of each attribute, given the object."""
        return {name: live.get(each.key or name) for name, each in self.attributes.items()}

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return self.observed(await self.read_healthy(ctx))

    # For subclasses to call

    async def read_healthy(self, ctx: Context) -> Json:
        """Read the object for `observe`, and raise `Unhealthy` if its service reports a failure."""
        live = await self.read(ctx)
        try:
            self.is_ready(ctx, live)
        except NotFound:
            raise
        except ResourceError as error:
            advice = f"repair it, or apply with --replace {ctx.path}"
            raise Unhealthy(f"{str(error).rstrip('. ')}; {advice}") from None
        return live

    async def send_changes(self, ctx: Context, changes: Mapping[str, Json]) -> None:
        """Update the object, unless there is nothing to send."""
        if changes:
            updated = await self.own_collection().update(ctx, ctx.id, changes)
            if self.whole_replies:
                self.remember(ctx, updated)

    def remember(self, ctx: Context, live: Json) -> None:
        """Hand the object to the next call of this action, which then need not read it."""
        if live:
            ctx.client(_Replies).latest[id(ctx)] = (ctx, self.unmark(live))

    def recall(self, ctx: Context) -> Json:
        """What `remember` was given, once; or None."""
        return ctx.client(_Replies).latest.pop(id(ctx), (ctx, None))[1]

    async def find_marked(
        self, ctx: Context, is_ours: Callable[[Json], bool], **filters: Json
    ) -> str | None:
        """For `find_created`. The test is applied here, since a service may ignore a filter."""
        ours = next(filter(is_ours, await self.own_collection().list(ctx, **filters)), None)
        return None if ours is None else str(ours[self.collection.id_key])


class _Replies(Client):
    """The last reply of each action, by the `id` of its context.

    The context is stored too, so that Python cannot reuse its `id`.
    """

    needs_credentials = False

    def __init__(self) -> None:
        self.latest: dict[int, tuple[Context, Json]] = {}
