"""Host aggregates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Final, Self

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    Normalize,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.nova import AGGREGATES, HostName, Nova
from stoker_openstack.listed import Listed
from stoker_openstack.neutron.base import as_set
from stoker_openstack.verdicts import Claims, are_known, conflict

_ZONE: Final = "availability_zone"
"""Nova keeps the zone in the metadata, under this key."""


class HostAggregate(Listed):
    """A set of compute hosts, for the scheduler or as a zone. Only an admin may make one."""

    name: Annotated[str, Normalize(str.strip)] = prop("Its name.", update_allowed=True)
    availability_zone: Zone | None = prop(
        "The zone that its hosts form.", default=None, update_allowed=True
    )
    hosts: Annotated[list[HostName], Normalize(as_set)] | None = prop(
        "Its hosts.", default=None, update_allowed=True
    )
    metadata: dict[str, Json] = prop(
        "Keys that flavors and images can ask for.", default={}, update_allowed=True, as_text=True
    )

    collection = AGGREGATES
    whole_replies = False
    deletes_at_once = True

    def validate(self) -> None:
        if self.availability_zone and _ZONE in self.metadata:
            raise Invalid("is set by the property of that name too", "metadata", _ZONE)

    def needs_replacement(self, old: Self) -> str | None:
        leaves = _ZONE in old._metadata().keys() - self._metadata().keys()
        return "Nova cannot take an aggregate's zone away" if leaves else None

    def _metadata(self) -> dict[str, str]:
        zone = {_ZONE: self.availability_zone} if self.availability_zone else {}
        return steps.as_metadata(self.metadata) | zone

    def holds(self) -> Iterator[str]:
        yield _name_key(self.name)
        if _ZONE in self._metadata():  # a host can be in only one zone
            yield from map(_host_key, self.hosts or ())

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """It takes a spare name, and gives up hosts."""
        claims, hosts = Claims.of(other), self.hosts or []
        kept = [host for host in hosts if not claims.may_include([_host_key(host)])]
        name = (
            {"name": f"stoker-spare-{own.id}"} if claims.may_include([_name_key(self.name)]) else {}
        )
        return name | ({} if kept == hosts else {"hosts": kept})

    def _taken(self) -> str:
        return f'a host aggregate named "{self.name}" exists already'

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        ids = [str(each["id"]) for each in await AGGREGATES.named(ctx, self.name)]
        return Verdict(conflicts=[conflict(proposal, id, problem=self._taken()) for id in ids])

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        is_renamed = "name" in proposal.changed and are_known(proposal, "name")
        return await self.review_create(ctx, proposal) if is_renamed else None

    async def handle_create(self, ctx: Context) -> str:
        # It can carry no token, so it is ours only if its name was free.
        if await AGGREGATES.named(ctx, self.name):
            raise Refused(self._taken())
        await ctx.save(name_was_free=True)
        return str((await AGGREGATES.create(ctx, {"name": self.name}))["id"])

    async def find_created(self, ctx: Context) -> str | None:
        named = await AGGREGATES.named(ctx, self.name) if "name_was_free" in ctx.data else ()
        return str(named[0]["id"]) if named else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "hosts", old.hosts, self.hosts)
        await entries.record(ctx, "metadata", old._metadata(), self._metadata())
        if "name" in ctx.changed:
            await AGGREGATES.update(ctx, ctx.id, {"name": self.name})

    async def finish(self, ctx: Context, live: Json) -> Json:
        # Hosts leave first and join last, since Nova moves none with servers to another zone.
        held = set(live["hosts"])
        wanted = entries.added_by_others(ctx, "hosts", held).union(self.hosts or ())
        for host in sorted(held - wanted):
            await _act(ctx, "remove_host", host=host)
        others = entries.added_by_others(ctx, "metadata", live["metadata"])
        metadata = dict.fromkeys(live["metadata"].keys() - {_ZONE, *others}) | self._metadata()
        if any(live["metadata"].get(key) != each for key, each in metadata.items()):
            await _act(ctx, "set_metadata", metadata=metadata)
        for host in sorted(wanted - held):
            await _act(ctx, "add_host", host=host)
        return live

    async def handle_delete(self, ctx: Context) -> None:
        if ctx.id:
            for host in (await self.read(ctx))["hosts"]:
                with suppress(NotFound):  # of the host, which must not pass for a finished delete
                    await _act(ctx, "remove_host", host=host)
            await super().handle_delete(ctx)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        metadata, seen = dict(live["metadata"]), {"name": live["name"]}
        zone = None if _ZONE in self.metadata else metadata.pop(_ZONE, None)
        if self.availability_zone:
            seen[_ZONE] = zone
        if self.hosts is not None:
            seen["hosts"] = sorted(live["hosts"])
        return seen | {"metadata": steps.metadata_seen(self.metadata, metadata)}


def _name_key(name: str) -> str:
    return f"nova:aggregate:{name}"


def _host_key(host: str) -> str:
    return f"nova:zone-of:{host}"


async def _act(ctx: Context, action: str, **body: Json) -> None:
    await ctx.client(Nova).post(AGGREGATES.url(ctx.id, "action"), {action: body})
