"""The record sets of a DNS zone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Final, Literal

from stoker.plugin import (
    Context,
    Json,
    Length,
    Normalize,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.api_values import plain_name
from stoker_openstack.apis.designate import RECORD_SETS, ZONES, ZoneId
from stoker_openstack.collection import Collection
from stoker_openstack.designate.base import DnsResource, Ttl
from stoker_openstack.verdicts import conflict

RecordType = Literal[
    "A", "AAAA", "CNAME", "MX", "SRV", "TXT", "SPF", "NS", "PTR", "SSHFP", "SOA", "CAA", "CERT",
    "NAPTR",
]  # fmt: skip

_LONGEST_LABEL: Final = 63


class RecordSet(DnsResource):
    """The DNS records of one name and type."""

    zone: ZoneId = prop("Its zone.")
    name: Annotated[str, Length(max=255), Normalize(lambda name: name or None)] | None = prop(
        "Its name, which is within the zone unless it ends in a dot; by default a unique one.",
        default=None,
    )
    type: RecordType = prop("The type of its records.")
    records: Annotated[list[str], Normalize(lambda records: sorted({*records}))] = prop(
        "The data of each record.", update_allowed=True
    )
    ttl: Ttl | None = prop(
        "The seconds for which it may be cached; by default as its zone says.",
        default=None,
        update_allowed=True,
    )

    collection = RECORD_SETS
    api_names = {"zone": None}
    watched = frozenset({"ttl"})

    def own_collection(self) -> Collection:
        return RECORD_SETS.under(self.zone)

    def holds(self) -> Iterable[str]:
        return (
            [f"designate:records:{self.zone}:{self.name.lower()}:{self.type}"] if self.name else []
        )

    async def handle_create(self, ctx: Context) -> str:
        name = self.name or plain_name(ctx.physical_name, _LONGEST_LABEL)
        return await self.send_create(ctx, self.body(ctx) | {"name": await self._whole(ctx, name)})

    async def _whole(self, ctx: Session, name: str) -> str:
        if name.endswith("."):
            return name
        return f"{name}.{(await ZONES.known(ctx, self.zone))['name']}"

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live) | {"records": sorted(live["records"])}
        spellings = (self.name, f"{self.name}.{live['zone_name']}") if self.name else ()
        if live["name"].lower() in map(str.lower, spellings):
            seen["name"] = self.name
        return seen

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "name" and self.name:
            return bool((await self._whole(ctx, self.name)).lower() == live["name"].lower())
        return await super().has_already(ctx, name, live, proposal)

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if not self.name:
            return None
        name, zone = await self._whole(ctx, self.name), (await ZONES.known(ctx, self.zone))["name"]
        if not f".{name}".lower().endswith(f".{zone}".lower()):
            raise Refused(f'"{name}" is not within the zone "{zone}"')
        return Verdict(
            conflicts=[
                conflict(
                    proposal, each["id"], problem=f'"{name}" has {each["type"]} records already'
                )
                for each in await self.own_collection().named(ctx, name)
                # An alias shares its name with nothing.
                if each["type"] == self.type or "CNAME" in (each["type"], self.type)
            ]
        )
