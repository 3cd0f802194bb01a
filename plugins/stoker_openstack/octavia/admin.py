"""The flavors and availability zones that an admin offers, and the profiles behind them."""

from __future__ import annotations

import json
from typing import Annotated, ClassVar

from stoker.plugin import (
    Attribute,
    Context,
    Custom,
    Json,
    Peer,
    Proposal,
    Refused,
    Resolve,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.octavia import (
    FLAVOR_PROFILES,
    FLAVORS,
    LOAD_BALANCERS,
    PROVIDERS,
    ZONE_PROFILES,
    ZONES,
)
from stoker_openstack.collection import Collection
from stoker_openstack.listed import Listed
from stoker_openstack.marks import AsName, InDescription
from stoker_openstack.namesakes import NameAsId
from stoker_openstack.unique import Renamable, UniquelyNamed
from stoker_openstack.verdicts import are_known, dependant, foreign

JsonText = Annotated[str, Custom("json_string")]


async def _referring(session: Session, kind: Collection, key: str, id: str) -> list[str]:
    listed = await kind.list(session, **{key: id})
    return [each[kind.id_key] for each in listed if each[key] == id]


class _Profile(Listed):
    """Settings for a provider, of which Octavia lets only the name change while they are in use."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    provider_name: Annotated[str, Resolve(PROVIDERS.find)] = prop(
        "The provider, such as amphora.", update_allowed=True
    )

    users: ClassVar[tuple[Collection, str]]
    """What refers to it, and by which field."""

    mark = AsName()
    deletes_at_once = True

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name.endswith("_data"):
            return bool(json.loads(proposal.values[name]) == json.loads(live[name]))
        return await super().has_already(ctx, name, live, proposal)

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        for name, own in self.fields().items():
            if name.endswith("_data") and json.loads(own) == json.loads(live[name]):
                seen[name] = own
        return seen

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        settings = proposal.changed - {"name"}
        if not settings or not (users := await _referring(ctx, *self.users, live["id"])):
            return None
        if others := foreign(proposal, self.users[0].noun, users):
            raise Refused(
                f"Octavia cannot change it while {others[0]} uses it; add another profile"
            )
        return Verdict(forcing=settings, certain=are_known(proposal, *settings))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        users = await _referring(ctx, *self.users, current.id)
        return Verdict(dependants=foreign(proposal, self.users[0].noun, users))


class FlavorProfile(_Profile):
    """The settings behind a load balancer flavor. A change replaces it if a flavor uses it."""

    flavor_data: JsonText = prop("The provider's settings, as JSON text.", update_allowed=True)

    collection = FLAVOR_PROFILES
    users = FLAVORS, "flavor_profile_id"


class AvailabilityZoneProfile(_Profile):
    """The settings behind an availability zone. A change replaces it if a zone uses it."""

    availability_zone_data: JsonText = prop(
        "The provider's settings, as JSON text.", update_allowed=True
    )

    attributes = {"availability_zone_profile_id": Attribute("Its ID.", key="id")}

    collection = ZONE_PROFILES
    users = ZONES, "availability_zone_profile_id"


class _Offer(UniquelyNamed):
    description: str = prop("What it is for.", default="", update_allowed=True)
    enabled: bool = prop(
        "Whether new load balancers may use it.", default=True, update_allowed=True
    )

    mark = InDescription(filters=("name",))
    deletes_at_once = True


class Flavor(_Offer, Renamable):
    """A kind of load balancer."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    flavor_profile: Annotated[str, Resolve(FLAVOR_PROFILES.find)] = prop("Its settings.")

    attributes = {"flavor_profile_id": Attribute("Its profile's ID.")}

    collection = FLAVORS
    api_names = {"flavor_profile": "flavor_profile_id"}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        users = await _referring(ctx, LOAD_BALANCERS, "flavor_id", current.id)
        return Verdict(dependants=foreign(proposal, "load balancer", users))


class AvailabilityZone(_Offer, NameAsId):
    """A place for load balancers. Its name is its ID."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    availability_zone_profile: Annotated[str, Resolve(ZONE_PROFILES.find)] = prop("Its settings.")

    attributes = {"availability_zone_profile_id": Attribute("Its profile's ID.")}

    collection = ZONES
    api_names = {"availability_zone_profile": "availability_zone_profile_id"}
    chosen = frozenset({"name"})

    def fingerprint(self, live: Json) -> str:
        """Its token would not do, since a new description drops that."""
        return str(live["availability_zone_profile_id"])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        users = await _referring(ctx, LOAD_BALANCERS, "availability_zone", current.id)
        return Verdict(
            dependants=[dependant(proposal, id, called=f"the load balancer {id}") for id in users]
        )
