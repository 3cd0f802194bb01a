"""Server groups."""

from __future__ import annotations

from shlex import quote
from typing import Annotated, Literal

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    Length,
    Proposal,
    Range,
    ResourceError,
    Session,
    Struct,
    prop,
)
from stoker_openstack.apis.nova import SERVER_GROUPS
from stoker_openstack.rest import RestResource

Policy = Literal["anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity"]


class Rules(Struct):
    """Limits on a policy."""

    max_server_per_host: Annotated[int, Range(min=1)] | None = prop(
        "With anti-affinity, how many of its servers may share a host.", default=None
    )


class ServerGroup(RestResource):
    """Keeps servers together or apart. Each joins by the scheduler hint `group`."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    policies: Annotated[list[Policy], Length(1, 1)] = prop(
        "A list of its one policy.", default=["anti-affinity"]
    )
    limits: Rules | None = prop("Limits on the policy.", name="rules", default=None)

    collection = SERVER_GROUPS
    api_names = {"rules": None}
    chosen = frozenset({"name"})
    deletes_at_once = True

    def validate(self) -> None:
        if self._per_host() and self.policies != ["anti-affinity"]:
            raise Invalid("only the policy anti-affinity takes this", "rules")

    def _per_host(self) -> int | None:
        return self.limits.max_server_per_host if self.limits else None

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        old = self.stored(proposal)
        if name == "rules":
            return (self._per_host() or 1) == (old._per_host() or 1)
        return await super().has_already(ctx, name, live, proposal)

    async def handle_create(self, ctx: Context) -> str:
        body: dict[str, Json] = {"name": self.name or ctx.physical_name}
        if per_host := self._per_host():
            body |= {"policy": self.policies[0], "rules": {"max_server_per_host": per_host}}
        else:
            body["policies"] = self.policies
        if self.name:  # it can carry no token, so it is the one of that name that is new
            await ctx.save(namesakes=await self._same_named_ids(ctx))
        made = await SERVER_GROUPS.create(ctx, body, version="2.64" if per_host else None)
        self.remember(ctx, made)
        return str(made["id"])

    async def _same_named_ids(self, ctx: Context) -> list[str]:
        name, listed = self.name or ctx.physical_name, await SERVER_GROUPS.list(ctx)
        alike = (each for each in listed if each["policies"] == self.policies)
        return [each["id"] for each in alike if each["name"] == name]

    async def find_created(self, ctx: Context) -> str | None:
        """Find the one new group of this name. If the create never arrived, it may be another's."""
        if self.name and "namesakes" not in ctx.data:
            return None
        earlier = ctx.data.get("namesakes", ())
        new = [
            id for id in await self._same_named_ids(ctx) if id not in earlier and not ctx.peer(id)
        ]
        if len(new) > 1:
            raise ResourceError(
                f"its create got no answer, and any of the server groups {', '.join(new)} may be "
                f"its own; say which with `stoker recover` and `--found {quote(ctx.path)}=ID`"
            )
        return new[0] if new else None
