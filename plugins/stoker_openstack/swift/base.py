"""The life cycle of a container, whichever type describes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Final
from urllib.parse import urlsplit

from stoker.plugin import (
    Action,
    Busy,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Refused,
    ResourceError,
    Session,
    Verdict,
)
from stoker_openstack import entries
from stoker_openstack.apis.swift import Swift, path_of
from stoker_openstack.client import Rejected
from stoker_openstack.collection import once
from stoker_openstack.resource import CustomResource
from stoker_openstack.swift.headers import ACCOUNT, CONTAINER, check_limits
from stoker_openstack.verdicts import first_managed, of_kind

MARK: Final = f"{CONTAINER}stoker"
_UNSHOWN: Final = {
    *(MARK, "date", "connection", "keep-alive", "x-trans-id", "x-openstack-request-id"),
    *(f"{CONTAINER}temp-url-key", f"{CONTAINER}temp-url-key-2", "x-container-sync-key"),
}
"""Headers that differ in each reply, and keys that others set, which must not reach a plan."""
_AT_ONCE: Final = 100
"""How many objects one poll deletes, or one plan looks at."""


def container_key(name: str) -> str:
    return f"swift:container:{name}"


def object_key(container: str, name: str) -> str:
    return f"swift:object:{container}/{name}"


class BaseContainer(CustomResource):
    """The base class of containers. The ID is the name, and a header holds the create token."""

    def given_name(self) -> str | None:
        return None

    def purges(self) -> bool:
        """Whether its delete takes its objects too."""
        return False

    async def headers(self, ctx: Session) -> dict[str, str]:
        """The headers that its properties give the container and the account. Empty means none."""
        raise NotImplementedError

    def holds(self) -> Iterable[str]:
        return [container_key(name)] if (name := self.given_name()) else []

    def provides(self) -> Iterable[str]:
        return self.holds()

    # Plans

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        await Swift.require(ctx)
        name = self.given_name()
        own = of_kind(proposal, BaseContainer, name) if name else []
        if name and not own and await ctx.client(Swift).head_if_any(path_of(name)):
            raise _taken(name)
        await self._check_limits(ctx)
        return Verdict(conflicts=own) if own else None

    async def review_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        await _own_headers(ctx, current.id, current.data)
        await self._check_limits(ctx)
        is_named_as_it_is = proposal.values.get("name") == current.id
        return Verdict(changed=proposal.changed - {"name"}) if is_named_as_it_is else None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        await _own_headers(ctx, current.id, current.data)
        names = [
            each["name"] for each in await ctx.client(Swift).objects(current.id, most=_AT_ONCE)
        ]
        owners = [_owner(proposal, current.id, name) for name in names]
        if not (all(owners) or self.purges()):
            raise self._not_empty(current.id)
        return Verdict(dependants=[*filter(None, owners)])

    async def _check_limits(self, ctx: Session) -> None:
        headers = {MARK: "-" * 36, **await self.headers(ctx)}
        limits = await once(ctx, "swift limits", ctx.client(Swift).limits)
        for prefix in (CONTAINER, ACCOUNT):
            check_limits(headers, prefix, limits)

    def _not_empty(self, name: str) -> Refused:
        return Refused(f'the container "{name}" holds objects; delete them first, or retain it')

    # Actions

    async def handle_create(self, ctx: Context) -> str:
        """Send only the mark, since a PUT would merge its headers into a container that exists."""
        swift, name = ctx.client(Swift), self.given_name() or ctx.physical_name.replace("/", "-")
        if await swift.head_if_any(path_of(name)):
            raise _taken(name)
        reply = await swift.request("PUT", path_of(name), headers={MARK: ctx.token})
        if reply.status_code == 202:  # someone else made it just now
            with suppress(ResourceError):
                await swift.set(path_of(name), {MARK: ""})
            raise _taken(name)
        return name

    async def find_created(self, ctx: Context) -> str | None:
        name = self.given_name() or ctx.physical_name.replace("/", "-")
        found = await ctx.client(Swift).head_if_any(path_of(name)) or {}
        return name if found.get(MARK) == ctx.token else None

    async def handle_import(self, ctx: Context) -> None:
        await ctx.save(mark=(await ctx.client(Swift).head(path_of(ctx.id))).get(MARK, ""))

    async def handle_update(self, ctx: Context, old: Any) -> None:
        live, wanted = await _own_headers(ctx, ctx.id, ctx.data), await self.headers(ctx)
        before = await old.headers(ctx)
        await entries.record(ctx, "headers", before, wanted)
        removed = {*entries.recorded(ctx, "headers")} - wanted.keys()
        changes = {name: each for name, each in wanted.items() if live.get(name, "") != each}
        await self._send(ctx, dict.fromkeys(removed, "") | changes)
        await entries.forget(ctx)

    async def _send(self, ctx: Context, headers: Mapping[str, str]) -> None:
        for path, kind in ((path_of(ctx.id), "x-container-"), ("", ACCOUNT)):
            own = {name: each for name, each in headers.items() if name.startswith(kind)}
            await ctx.client(Swift).set(path, own)

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            await ctx.save(mark=ctx.token)
            await self._send(
                ctx, {k: each for k, each in (await self.headers(ctx)).items() if each}
            )
        return ctx.action is not Action.DELETE or await self._delete(ctx)

    async def handle_delete(self, ctx: Context) -> None:
        await _own_headers(ctx, ctx.id, ctx.data)
        if not self.purges() and await ctx.client(Swift).objects(ctx.id, most=1):
            raise self._not_empty(ctx.id)

    async def _delete(self, ctx: Context) -> bool:
        swift, live = ctx.client(Swift), await _own_headers(ctx, ctx.id, ctx.data)
        if objects := await swift.objects(ctx.id, most=_AT_ONCE):
            if not self.purges():
                raise self._not_empty(ctx.id)
            # Otherwise a delete would move the object to an archive, or take one out of that.
            archives = live.keys() & {"x-versions-location", "x-history-location"}
            await swift.set(path_of(ctx.id), dict.fromkeys(archives, ""))
            for each in objects:
                await swift.discard(path_of(ctx.id, each["name"]))
            if len(objects) == _AT_ONCE:
                ctx.progress("deleting its objects")
                ctx.poll_in(0)
                return False
        try:
            await swift.delete(path_of(ctx.id))
        except Rejected as error:
            if error.fault.status != 409:
                raise
            if live.get("x-versions-enabled"):
                raise Refused(f'the container "{ctx.id}" has old versions; delete them') from None
            raise Busy("Swift still counts objects in it") from None
        return True

    # Reading

    async def read(self, ctx: Context) -> Json:
        live, own = await _own_headers(ctx, ctx.id, ctx.data), await self.headers(ctx)
        return {name: each for name, each in live.items() if name in own or name not in _UNSHOWN}

    async def addresses(self, ctx: Context) -> dict[str, Json]:
        """Return the attributes that say where it is."""
        root = await ctx.client(Swift).cloud.endpoint(Swift.types)
        url = root + path_of(ctx.id)
        return {"DomainName": urlsplit(root).hostname, "RootURL": root, "WebsiteURL": url}


async def _own_headers(ctx: Session, name: str, data: Mapping[str, Json]) -> dict[str, str]:
    """Return a container's headers. One that someone has made since under its name is not it."""
    live = await ctx.client(Swift).head(path_of(name))
    if "mark" in data and live.get(MARK, "") != data["mark"]:
        raise NotFound(f'the container "{name}" is no longer the one that this stack had')
    return live


def _owner(proposal: Proposal, container: str, name: str) -> str | None:
    """Name the server whose deployments are in an object. It holds its key, or has it as token."""
    is_token = any(each.token == name for each in proposal.managed(name))
    return name if is_token else first_managed(proposal, object_key(container, name))


def _taken(name: str) -> Refused:
    return Refused(f'the container "{name}" exists already; choose another name, or use --import')
