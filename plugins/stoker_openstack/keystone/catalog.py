"""The catalog, in which clients find the services."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

from stoker.plugin import Context, Invalid, Json, NotFound, Peer, Proposal, Session, Verdict, prop
from stoker_openstack.apis.keystone import ENDPOINTS, REGIONS, SERVICES, RegionId, ServiceId
from stoker_openstack.keystone.base import KeystoneResource, Named
from stoker_openstack.marks import InField
from stoker_openstack.namesakes import NameAsId
from stoker_openstack.references import name_key
from stoker_openstack.verdicts import conflict, dependant


class Region(KeystoneResource, NameAsId):
    """A part of a cloud that has endpoints of its own."""

    id: str | None = prop("What clients call it; by default a random ID.", default=None)
    parent_region: RegionId | None = prop(
        "The region around it.", default=None, update_allowed=True
    )
    description: str | None = prop("Where it is.", default=None, update_allowed=True)
    enabled: bool = prop(
        "A flag that Keystone stores, but does not act on.", default=True, update_allowed=True
    )

    collection = REGIONS
    chosen = frozenset({"id"})

    def validate(self) -> None:
        if "/" in (self.id or ""):
            raise Invalid('Keystone could never delete a region whose ID has a "/"', "id")

    def fields(self) -> dict[str, Json]:
        return {key: value for key, value in super().fields().items() if value or key != "id"}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return await super().properties_of(ctx, {"enabled": True} | live)

    def fingerprint(self, live: Json) -> str:
        return str(live.get("stoker_token", ""))

    def provides(self) -> Iterable[str]:
        return self.holds()

    def holds(self) -> Iterable[str]:
        return [name_key(REGIONS, self.id)] if self.id else []

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        return {"parent_region": None} if other.id and other.id == self.parent_region else None

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        with suppress(NotFound):
            if self.id and await REGIONS.show(ctx, self.id):
                problem = f'a region has the ID "{self.id}" already'
                return Verdict(conflicts=[conflict(proposal, self.id, problem=problem)])
        return None

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        """Keystone keeps a region that has endpoints, and deletes the regions within one."""
        return Verdict(
            dependants=[
                dependant(proposal, each["id"], called=f"the {kind.noun} {each['id']}")
                for kind, key in ((ENDPOINTS, "region_id"), (REGIONS, "parent_region_id"))
                for each in await kind.list(ctx, **{key: current.id})
                if each.get(key) == current.id
            ]
        )


class Service(Named):
    """An API that the catalog lists."""

    type: str = prop("What clients look for, such as `compute`.", update_allowed=True)
    description: str | None = prop("What it does.", default=None, update_allowed=True)
    enabled: bool = prop("Whether the catalog shows it.", default=True, update_allowed=True)

    collection = SERVICES
    mark = InField(filters=("type",))


class Endpoint(Named):
    """A URL at which a service answers."""

    service: ServiceId = prop("The service.", update_allowed=True)
    interface: Literal["public", "internal", "admin"] = prop("Who it is for.", update_allowed=True)
    url: str = prop("The URL.", update_allowed=True)
    region: RegionId | None = prop("The region that it is in.", default=None, update_allowed=True)
    enabled: bool = prop("Whether the catalog shows it.", default=True, update_allowed=True)

    collection = ENDPOINTS
    mark = InField(filters=("service_id",))

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        return {"region": None} if isinstance(other.resource, Region) else None
