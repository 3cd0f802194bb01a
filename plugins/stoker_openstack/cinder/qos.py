"""Limits on the speed of volumes, and their ties to volume types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Final, Self

from stoker.plugin import (
    Action,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Resolve,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.apis.cinder import QOS_SPECS, VOLUME_TYPES, Cinder, VolumeTypeId, settings_of
from stoker_openstack.listed import of_type, show_all
from stoker_openstack.marks import ByFields
from stoker_openstack.resource import Setting
from stoker_openstack.unique import UniquelyNamed
from stoker_openstack.verdicts import Claims, are_known, conflict, dependant

_DEFAULT_CONSUMER: Final = {"consumer": "back-end"}
"""The one key that Cinder keeps apart from the others, and that cannot be removed."""


def _key(volume_type: str) -> str:
    return f"cinder:qos-of:{volume_type}"


async def _associated(session: Session, qos_specs: str) -> list[str]:
    reply = await session.client(Cinder).get(QOS_SPECS.url(qos_specs, "associations"))
    return [each["id"] for each in reply["qos_associations"]]


class QoSSpecs(UniquelyNamed):
    """Limits on the speed of volumes. Only an admin can make them."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    specs: dict[str, Json] = prop(
        "Keys and values, such as read_iops_sec.", update_allowed=True, as_text=True
    )

    collection = QOS_SPECS
    mark = ByFields()
    api_names = {"specs": None}
    chosen = frozenset({"name"})
    whole_replies = False
    deletes_at_once = True

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(
            dependants=[
                dependant(proposal, _key(id), called=f"the volume type {id}")
                for id in await _associated(ctx, current.id)
            ]
        )

    async def handle_create(self, ctx: Context) -> str:
        return await self.send_create(ctx, steps.as_metadata(self.specs) | self.body(ctx))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "specs", old.specs, self.specs)
        await self.send_changes(ctx, _DEFAULT_CONSUMER | steps.as_metadata(self.specs))
        if keys := entries.dropped(ctx, "specs", (await self.read(ctx))["specs"], self.specs):
            await ctx.client(Cinder).put(QOS_SPECS.url(ctx.id, "delete_keys"), {"keys": keys})

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held, consumer = live["specs"], {"consumer": live["consumer"]}
        if "consumer" in self.specs or consumer != _DEFAULT_CONSUMER:
            held = held | consumer
        return await super().properties_of(ctx, live) | {
            "specs": steps.metadata_seen(self.specs, held)
        }


class QoSAssociation(Setting):
    """Applies QoS specifications to some volume types."""

    qos_specs: Annotated[str, Resolve(QOS_SPECS.find)] = prop("The specifications.")
    volume_types: list[VolumeTypeId] = prop("The types.", update_allowed=True)

    def provides(self) -> Iterable[str]:
        return map(settings_of, self.volume_types)

    def holds(self) -> Iterable[str]:
        return map(_key, self.volume_types)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        if other.id == self.qos_specs:
            return None
        claims = Claims.of(other)
        kept = [
            id for id in self.volume_types if id != other.id and not claims.may_include([_key(id)])
        ]
        return {} if kept == self.volume_types else {"volume_types": kept}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        own = self.stored(proposal).volume_types if proposal.action is Action.UPDATE else ()
        conflicts = []
        for id in self.volume_types:
            if id not in own and (held := (await VOLUME_TYPES.show(ctx, id)).get("qos_specs_id")):
                problem = f"the volume type {id} has the QoS specifications {held} already"
                conflicts.append(conflict(proposal, _key(id), problem=problem))
        return Verdict(conflicts=conflicts)

    async def review_update(
        self, ctx: Session, proposal: Proposal, current: Peer
    ) -> Verdict | None:
        if proposal.forcing or not are_known(proposal, "volume_types"):
            return None
        return await self.review_create(ctx, proposal)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "types", old.volume_types, self.volume_types)

    async def handle_delete(self, ctx: Context) -> None:
        await entries.record(ctx, "types", self.volume_types)

    async def check_complete(self, ctx: Context) -> bool:
        cinder, held = ctx.client(Cinder), await _associated(ctx, self.qos_specs)
        wanted = () if ctx.action is Action.DELETE else self.volume_types
        for id in entries.dropped(ctx, "types", held, wanted):
            with suppress(NotFound):
                await cinder.get(QOS_SPECS.url(self.qos_specs, "disassociate"), vol_type_id=id)
        for id in sorted({*wanted} - {*held}):
            await cinder.get(QOS_SPECS.url(self.qos_specs, "associate"), vol_type_id=id)
        await entries.forget(ctx)
        return True

    async def read(self, ctx: Context) -> Json:
        held = await _associated(ctx, self.qos_specs)
        own = [id for id in self.volume_types if id in held]
        if self.volume_types and not own:
            raise NotFound(f"none of its volume types has the QoS specifications {self.qos_specs}")
        return {"qos_specs": self.qos_specs, "volume_types": own}

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own = of_type(cls, peers)
        places = {id: (VOLUME_TYPES, id) for each in own.values() for id in each.volume_types}
        held = {id: live.get("qos_specs_id") for id, live in (await show_all(ctx, places)).items()}
        return {
            id: {"qos_specs": each.qos_specs, "volume_types": each.volume_types}
            for id, each in own.items()
            if {*map(held.get, each.volume_types)} == {each.qos_specs}
        }
