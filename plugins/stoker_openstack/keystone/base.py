"""What Keystone's types share: the token in a field of its own, and names that are unique."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Final

from stoker.plugin import Context, Json, Normalize, Peer, Proposal, Refused, Session, Verdict, prop
from stoker_openstack.collection import Collection
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InField
from stoker_openstack.references import name_key
from stoker_openstack.verdicts import Claims, are_known, conflict

_LONGEST_NAME: Final = 64


class KeystoneResource(Listed):
    """An object that Keystone makes, changes and deletes before it answers."""

    mark = InField(filters=("name", "domain_id"))  # Keystone stores a field that it does not know
    api_names = {
        name: f"{name}_id"
        for name in ("domain", "parent", "default_project", "parent_region", "region", "service")
    } | dict.fromkeys(("roles", "groups"))
    side_effects = {"password": ("password_expires_at",)}
    deletes_at_once = True

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        """Keystone leaves out some fields when they are empty. It never shows a password."""
        return await super().properties_of(
            ctx, dict.fromkeys(self.fields().keys() - {"password"}) | live
        )


class Named(KeystoneResource):
    """An object with a name. Keystone drops the spaces around one."""

    name: Annotated[str, Normalize(str.strip)] | None = prop(
        "Its name; by default a unique one.", default=None, update_allowed=True
    )

    def fields(self) -> dict[str, Json]:
        return {key: value for key, value in super().fields().items() if value or key != "name"}

    def body(self, ctx: Context) -> dict[str, Json]:
        return super().body(ctx) | {"name": self.name or _generated_name(ctx)}

    def predict(self) -> Mapping[str, Json]:
        return super().predict() if self.name else {}


class Unique(Named):
    """An object whose name is unique within its domain."""

    def domain_id(self) -> str | None:
        """The domain within which its name is unique."""
        return getattr(self, "domain", None) or None

    def listed_in(self) -> Collection:
        domain = self.domain_id()
        return self.collection.listing(domain_id=domain) if domain else self.collection

    def provides(self) -> Iterator[str]:
        if self.name:
            yield name_key(self.collection, self.name)
            yield name_key(self.collection, f"{self.name}{{{self.domain_id()}}}")

    def holds(self) -> Iterable[str]:
        # On MySQL, Keystone takes names that differ only in case for the same.
        name = self.name and f"{self.name.casefold()}{{{self.domain_id()}}}"
        return [name_key(self.collection, name)] if name else []

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json] | None:
        """It gives up its name for a generated one, but it cannot outlast its domain or parent."""
        if type(other.resource) is not type(self) or other.id == getattr(self, "parent", None):
            return None
        return {"name": None} if Claims.of(other).may_include(self.holds()) else {}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        names, noun = [], self.collection.noun
        if self.name:
            for other in await self.collection.named(ctx, self.name, domain_id=self.domain_id()):
                problem = f'the {noun} {other["id"]} is named "{self.name}"'
                names.append(conflict(proposal, other["id"], problem=problem))
        return Verdict(conflicts=names)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        if "domain" in proposal.changed - proposal.forcing:
            # The engine refuses the change only once its value is known, which would be halfway.
            raise Refused("its domain would change, which Keystone cannot do; use --replace")
        if "name" in proposal.changed and are_known(proposal, "name", "domain"):
            return await self.review_create(ctx, proposal)
        return Verdict()

    async def handle_reclaim(self, ctx: Context) -> None:
        await self.collection.update(ctx, ctx.id, {"name": self.name})


def _generated_name(ctx: Context) -> str:
    """What is too long loses its middle, since it is the end that makes it unique."""
    name, half = ctx.physical_name, _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else name[:half] + name[-half:]
