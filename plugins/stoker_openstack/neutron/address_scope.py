"""Address scopes."""

from __future__ import annotations

from typing import Literal, Self

from stoker.plugin import Context, Json, Peer, Proposal, Refused, Session, Verdict, prop
from stoker_openstack.apis.keystone import ProjectId
from stoker_openstack.apis.neutron import ADDRESS_SCOPES, RBAC_POLICIES, has_extension
from stoker_openstack.marks import AsName
from stoker_openstack.neutron.borrowers import foreign_users
from stoker_openstack.neutron.sharing import EVERYONE, Shareable


class AddressScope(Shareable):
    """A group of subnet pools whose addresses do not overlap, and are routed without NAT."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    ip_version: Literal[4, 6] = prop("Its version of IP.", default=4)
    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)
    tenant_id: ProjectId | None = prop("The project that owns it.", default=None)

    collection = ADDRESS_SCOPES
    mark = AsName()

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        closes = "shared" in proposal.changed and proposal.values["shared"] is False
        if closes and live["shared"] and not await has_extension(ctx, "rbac-address-scope"):
            raise Refused("this Neutron cannot stop sharing an address scope; use --replace")
        return await super().review_update(ctx, proposal, live)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=await foreign_users(ctx, proposal, "address_scope", current.id))

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.get("shared") is False:
            # Neutron refuses that, but lets the policy go that the field stands for.
            del changes["shared"]
            for each in await RBAC_POLICIES.list(ctx, object_id=ctx.id):
                if each["target_tenant"] == EVERYONE:
                    await RBAC_POLICIES.delete(ctx, each["id"])
        return changes
