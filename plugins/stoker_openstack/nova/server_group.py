"""Server groups."""

from __future__ import annotations

from typing import Annotated, Literal

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    Length,
    Proposal,
    Range,
    Session,
    Struct,
    prop,
)
from stoker_openstack import replies
from stoker_openstack.apis.nova import SERVER_GROUPS
from stoker_openstack.listed import Listed
from stoker_openstack.marks import ByFields

Policy = Literal["anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity"]


class Rules(Struct):
    """Limits on a policy."""

    max_server_per_host: Annotated[int, Range(min=1)] | None = prop(
        "With anti-affinity, how many of its servers may share a host.", default=None
    )


class ServerGroup(Listed):
    """Keeps servers together or apart. Each joins by the scheduler hint `group`."""

    name: str | None = prop("Its name; by default a unique one.", default=None)
    policies: Annotated[list[Policy], Length(1, 1)] = prop(
        "A list of its one policy.", default=["anti-affinity"]
    )
    limits: Rules | None = prop("Limits on the policy.", name="rules", default=None)

    collection = SERVER_GROUPS
    mark = ByFields(("name", "policies"))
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

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": self.name or ctx.physical_name, "policies": self.policies}

    async def handle_create(self, ctx: Context) -> str:
        body = await self.mark.put(ctx, SERVER_GROUPS, self.body(ctx))
        if per_host := self._per_host():
            body |= {"policy": body.pop("policies")[0], "rules": {"max_server_per_host": per_host}}
        made = await SERVER_GROUPS.create(ctx, body, version="2.64" if per_host else None)
        replies.remember(ctx, made)
        return str(made["id"])
