"""The places where an object can carry its create token, so that a lost create is found again."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Final

from stoker.plugin import Context, Json, NotFound, ResourceError
from stoker_openstack.api_values import agrees, plain_name
from stoker_openstack.collection import Collection

Body = dict[str, Json]

METADATA_KEY: Final = "stoker"
_TAG: Final = "stoker:"
_SUFFIX: Final = re.compile(r" ?\[stoker:([^\]]+)\]\Z")


class Mark:
    """How a type recognises the object that its own create made."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        """Return the body to send, just before a create."""
        return body

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        """Return the ID of the object that a create of this unmarked body made, if it made one."""
        raise NotImplementedError

    def strip(self, live: Json) -> Json:
        """Return the object without any token, as attributes and drift show it."""
        return live

    def repairs(self, body: Body, live: Json) -> Body:
        """Return the update that gives a new object whatever had to make room for the token."""
        return {}


async def first_match(
    ctx: Context, kind: Collection, is_ours: Callable[[Json], bool], **filters: Json
) -> str | None:
    """Return the ID of a listed object. The test is needed since a service may ignore a filter."""
    ours = next(filter(is_ours, await _listed(ctx, kind, filters)), None)
    return None if ours is None else str(ours[kind.id_key])


async def _listed(ctx: Context, kind: Collection, filters: Body) -> Sequence[Json]:
    try:
        return await kind.list(ctx, **filters)
    except NotFound:  # the parent in its path
        return ()


def _picked(body: Body, keys: Sequence[str]) -> Body:
    return {key: body[key] for key in keys if key in body}


@dataclass(frozen=True)
class InDescription(Mark):
    """`[stoker:TOKEN]` at the end of the description."""

    longest: int = 255
    filters: tuple[str, ...] = ("description",)
    """The fields by which the service can narrow a list."""

    def text(self, description: str, token: str) -> str:
        """Return the description, cut if need be, and then the token."""
        suffix = f"[stoker:{token}]"
        room = self.longest - len(suffix) - 1
        return f"{description[:room]} {suffix}" if description else suffix

    def token_of(self, live: Json) -> str:
        """Return the token of the resource that made the object, or empty text."""
        found = _SUFFIX.search(live.get("description") or "")
        return found[1] if found else ""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {"description": self.text(str(body.get("description") or ""), ctx.token)}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        filters = _picked(await self.put(ctx, kind, body), self.filters)
        return await first_match(
            ctx, kind, lambda live: self.token_of(live) == ctx.token, **filters
        )

    def strip(self, live: Json) -> Json:
        return {**live, "description": _SUFFIX.sub("", live.get("description") or "")}

    def repairs(self, body: Body, live: Json) -> Body:
        whole = body.get("description")
        return {"description": whole} if whole and live["description"] != str(whole) else {}


@dataclass(frozen=True)
class InTags(Mark):
    """The tag `stoker:TOKEN`."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {"tags": [*body.get("tags", ()), _TAG + ctx.token]}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        tag = _TAG + ctx.token
        return await first_match(ctx, kind, lambda live: tag in live["tags"], tags=tag)

    def strip(self, live: Json) -> Json:
        return {**live, "tags": [tag for tag in live.get("tags", ()) if not tag.startswith(_TAG)]}


@dataclass(frozen=True)
class InMetadata(Mark):
    """The key `stoker` of a map in the object."""

    field: str = "metadata"
    is_filter: bool = True
    """The service can narrow a list by that map, written as JSON."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {self.field: {**(body.get(self.field) or {}), METADATA_KEY: ctx.token}}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        def is_ours(live: Json) -> bool:
            return (live.get(self.field) or {}).get(METADATA_KEY) == ctx.token

        filters = {self.field: json.dumps({METADATA_KEY: ctx.token})} if self.is_filter else {}
        return await first_match(ctx, kind, is_ours, **filters)

    def strip(self, live: Json) -> Json:
        held = live.get(self.field) or {}
        return {**live, self.field: {key: held[key] for key in held if key != METADATA_KEY}}


@dataclass(frozen=True)
class InField(Mark):
    """The field `stoker_token`, for a service that stores fields which it does not know."""

    filters: tuple[str, ...] = ()
    """The fields by which the service can narrow a list."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {"stoker_token": ctx.token}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        filters = _picked(body, self.filters)
        return await first_match(
            ctx, kind, lambda live: live.get("stoker_token") == ctx.token, **filters
        )

    def strip(self, live: Json) -> Json:
        return {name: value for name, value in live.items() if name != "stoker_token"}


@dataclass(frozen=True)
class AsId(Mark):
    """An ID that is made from the token, for a service that lets its caller choose one."""

    def id(self, ctx: Context) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"stoker:{ctx.token}"))

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {kind.id_key: self.id(ctx)}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        try:
            return str((await kind.show(ctx, self.id(ctx)))[kind.id_key])
        except NotFound:
            return None


@dataclass(frozen=True)
class AsName(Mark):
    """A generated name. An object that is to have another is renamed once it is ready."""

    longest: int = 240

    def name(self, ctx: Context) -> str:
        return plain_name(ctx.physical_name, self.longest)

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        return body | {"name": self.name(ctx)}

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        return await first_match(ctx, kind, lambda live: live["name"] == self.name(ctx))

    def repairs(self, body: Body, live: Json) -> Body:
        return {} if live["name"] == body["name"] else {"name": body["name"]}


@dataclass(frozen=True)
class ByFields(Mark):
    """No token: the object is the one with these fields that was not there before the create.

    This is the last resort. If the create never arrived and someone else made just such an object
    meanwhile, theirs is taken. A generated name among the fields rules that out.
    """

    keys: tuple[str, ...] = ("name",)
    filters: tuple[str, ...] = ()
    """The fields by which the service can narrow a list."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        if not self._has_generated_name(ctx, body):
            await ctx.save(namesakes=await self._alike(ctx, kind, body))
        return body

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        if "namesakes" not in ctx.data and not self._has_generated_name(ctx, body):
            return None
        earlier, alike = ctx.data.get("namesakes", ()), await self._alike(ctx, kind, body)
        new = [id for id in alike if id not in earlier and not ctx.peer(id)]
        if len(new) > 1:
            raise ResourceError(
                f"its create got no answer, and any {kind.noun} of {', '.join(new)} may be its "
                f"own; say which with `stoker recover` and `--found {quote(ctx.path)}=ID`"
            )
        return new[0] if new else None

    def _has_generated_name(self, ctx: Context, body: Body) -> bool:
        return "name" in self.keys and body.get("name") == ctx.physical_name

    async def _alike(self, ctx: Context, kind: Collection, body: Body) -> list[str]:
        listed, wanted = (
            await _listed(ctx, kind, _picked(body, self.filters)),
            _picked(body, self.keys),
        )
        return [str(each[kind.id_key]) for each in listed if agrees(wanted, each)]
