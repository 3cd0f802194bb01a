"""DNS zones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Normalize,
    Peer,
    Proposal,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.designate import RECORD_SETS, ZONES
from stoker_openstack.designate.base import DnsResource, Ttl
from stoker_openstack.references import name_key
from stoker_openstack.steps import as_metadata
from stoker_openstack.verdicts import conflict, dependant

Server = Annotated[
    str, Normalize(lambda server: server.removesuffix(":53") if server.count(":") == 1 else server)
]

_TRANSFERRED: Final = ("email", "ttl")
"""What a secondary zone takes from its primaries."""


class Zone(DnsResource):
    """A DNS zone. Its record sets are deleted with it."""

    name: Annotated[str, Length(max=255)] = prop("Its domain name, which ends in a dot.")
    type: Literal["PRIMARY", "SECONDARY"] = prop(
        "Whether Designate holds its records, or copies them from other servers.", default="PRIMARY"
    )
    email: str | None = prop(
        "Its contact, which a primary zone must have.", default=None, update_allowed=True
    )
    ttl: Ttl | None = prop(
        "The seconds for which its records may be cached.", default=None, update_allowed=True
    )
    primaries: list[Server] | None = prop(
        "The servers from which a secondary zone is copied.",
        default=None,
        update_allowed=True,
        formerly="masters",
    )
    hints: dict[str, Json] | None = prop(
        "Keys and values by which its pool is chosen.",
        name="attributes",
        default=None,
        as_text=True,
    )

    attributes = {"serial": Attribute("The serial number in its SOA record.", live=True)}

    collection = ZONES
    api_names = {"primaries": "masters"}
    cleared = {"ttl": 3600, "masters": []}
    defers_live = True

    def validate(self) -> None:
        if not self.name.endswith("."):
            raise Invalid("must end in a dot", "name", hint=f'write "{self.name}."')
        if self.type == "SECONDARY" and not self.primaries:
            raise Invalid('a secondary zone needs "primaries"', "type")
        if self.type == "PRIMARY" and not self.email:
            raise Invalid('a primary zone needs "email"')
        if self.type == "PRIMARY" and self.primaries:
            raise Invalid("only a secondary zone takes this", "primaries")

    def holds(self) -> Iterable[str]:
        return [name_key(ZONES, self.name.lower())]

    def needs(self) -> Iterator[str]:
        """The zones above it come first, since Designate deletes none that has a zone below."""
        labels = self.name.split(".")
        return (name_key(ZONES, ".".join(labels[at:])) for at in range(1, len(labels) - 1))

    def fields(self) -> dict[str, Json]:
        fields = super().fields() | {"attributes": as_metadata(self.hints or {})}
        unsent = _TRANSFERRED if self.type == "SECONDARY" else ()
        return {key: each for key, each in fields.items() if each and key not in unsent}

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        unsent = _TRANSFERRED if self.type == "SECONDARY" else ("masters",)
        changes = await super().changes(ctx, old)
        return {key: each for key, each in changes.items() if key not in unsent}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        return seen | ({"name": self.name} if self._is_named(live) else {})

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "name":
            return self._is_named(live)
        return await super().has_already(ctx, name, live, proposal)

    def _is_named(self, live: Json) -> bool:
        """DNS ignores case, so a change of case must not cost the zone its records."""
        return bool(live["name"].lower() == self.name.lower())

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        problem = f'the project has a zone "{self.name}" already; import it'
        others = await ZONES.named(ctx, self.name)
        return Verdict(conflicts=[conflict(proposal, e["id"], problem=problem) for e in others])

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        """Designate would delete someone else's record sets with it, so they count too."""
        own = (await ZONES.show(ctx, current.id))["name"]  # whose case may not be the template's
        names = [
            dependant(proposal, each["id"], called=f'the zone "{each["name"]}"')
            for each in await ZONES.list(ctx, name=f"*.{own}")
            if each["name"].endswith(f".{own}") and each["action"] != "DELETE"
        ]
        if self.type == "PRIMARY":
            names += [
                dependant(
                    proposal, each["id"], called=f'the {each["type"]} record set "{each["name"]}"'
                )
                for each in await RECORD_SETS.under(current.id).list(ctx)
                if each["name"] != own or each["type"] not in ("SOA", "NS")
                if each["action"] != "DELETE"
            ]
        return Verdict(dependants=names)
