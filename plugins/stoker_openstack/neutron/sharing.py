"""RBAC policies, and the objects whose own properties can share them too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Final, Literal

from stoker.plugin import (
    Context,
    Invalid,
    Json,
    NotYetKnown,
    Peer,
    Proposal,
    Refused,
    Resolve,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.neutron import (
    ADDRESS_SCOPES,
    NETWORKS,
    PORTS,
    QOS_POLICIES,
    RBAC_POLICIES,
    SECURITY_GROUPS,
    SUBNET_POOLS,
    has_extension,
    list_if_offered,
)
from stoker_openstack.marks import ByFields
from stoker_openstack.neutron import edges, keys, users
from stoker_openstack.neutron.base import Exclusive, NeutronResource
from stoker_openstack.neutron.borrowers import foreign_users
from stoker_openstack.references import name_key
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import are_known

EVERYONE: Final = "*"
_SHARED: Final = "access_as_shared"
_ACTIONS: Final = {"shared": _SHARED, "router_external": "access_as_external"}
"""The action of the RBAC policy that Neutron keeps for each of these properties."""
_KINDS: Final = {
    "network": NETWORKS,
    "qos_policy": QOS_POLICIES,
    "security_group": SECURITY_GROUPS,
    "address_scope": ADDRESS_SCOPES,
    "subnetpool": SUBNET_POOLS,
}


async def _find_object(session: Session, value: str, kind: str | None) -> str:
    return await _KINDS[kind].find(session, value) if kind in _KINDS else value


class RBACPolicy(Exclusive):
    """Lets another project, or every project, use an object."""

    object_type: Literal[
        "network", "qos_policy", "security_group", "address_scope", "subnetpool"
    ] = prop("The kind of object.")
    object_id: Annotated[str, Resolve(_find_object, within="object_type")] = prop("The object.")
    action: Literal["access_as_shared", "access_as_external"] = prop(
        "How it may be used. Only a network can be external."
    )
    target_tenant: str = prop('The ID of the other project, or "*" for all.', update_allowed=True)
    tenant_id: str | None = prop("The ID of the project that owns this policy.", default=None)

    collection = RBAC_POLICIES
    mark = ByFields(("object_id", "action", "target_tenant"), filters=("object_id",))
    clash = "gives the same access"

    def validate(self) -> None:
        if self.action != _SHARED and self.object_type != "network":
            raise Invalid(f'must be "{_SHARED}" for a {self.object_type}', "action")

    def needs(self) -> Iterator[str]:
        yield name_key(_KINDS[self.object_type], self.object_id)

    def provides(self) -> Iterator[str]:
        if self.object_type == "network":  # a gateway or a floating IP needs it to be external
            yield edges.subnets_of(self.object_id)

    def holds(self) -> list[str]:
        return [keys.sharing(self.object_id, self.action, self.target_tenant)]

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        listed = await RBAC_POLICIES.list(ctx, object_id=self.object_id, action=self.action)
        found = [each for each in listed if each["target_tenant"] == self.target_tenant]
        if self.target_tenant == EVERYONE:
            # The object's own update, which comes first, may be about to remove Neutron's policy.
            with suppress(NotYetKnown):
                proposal.peer(self.object_id)
                return found
            return [each for each in found if proposal.managed(each["id"])]
        return found

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        if not are_known(proposal, "target_tenant"):
            return Verdict()
        verdict = await super().review_update(ctx, proposal, live)
        if self.target_tenant == EVERYONE:
            return verdict
        return verdict._replace(dependants=await _guests(ctx, proposal, live, self.target_tenant))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(
            dependants=await _guests(ctx, proposal, await self.collection.show(ctx, current.id))
        )


async def _guests(session: Session, proposal: Proposal, policy: Json, *staying: str) -> list[str]:
    """Name the objects of other projects that only this policy lets use its object."""
    kind, id, action = policy["object_type"], policy["object_id"], policy["action"]
    if kind not in _KINDS:
        return []
    others = await list_if_offered(session, RBAC_POLICIES, object_id=id, action=action)
    allowed = {
        each["target_tenant"] for each in others if each["target_tenant"] != policy["target_tenant"]
    }
    allowed |= {"", (await _KINDS[kind].show(session, id))["project_id"], *staying}

    def loses(project: str) -> bool:
        is_target = policy["target_tenant"] in (EVERYONE, project)
        return is_target and allowed.isdisjoint((EVERYONE, project))

    if (kind, action) != ("network", _SHARED):
        of = kind if action == _SHARED else "external_network"
        return await foreign_users(session, proposal, of, id, loses)
    ports = await PORTS.list(session, network_id=id)
    return [
        name for each in ports if loses(each["project_id"]) for name in users.owners(proposal, each)
    ]


class Shareable(NeutronResource):
    """An object whose `shared` also reads as true when an RBAC policy shares it."""

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        await super().review_update(ctx, proposal, live)
        # Neutron would take the stack's policy for its own, and the share would end with it.
        turned_on = (name for name in proposal.changed & {*_ACTIONS} if proposal.values[name])
        held = (keys.sharing(live["id"], _ACTIONS[name], EVERYONE) for name in turned_on)
        verdict = Verdict(conflicts=[key for key in held if proposal.managed(key)])
        kind = next((name for name, each in _KINDS.items() if each == self.collection), "")
        closes = "shared" in proposal.changed and proposal.values["shared"] is False
        if closes and kind != "network":
            share = {"object_type": kind, "object_id": live["id"], "action": _SHARED}
            if guests := await _guests(ctx, proposal, share | {"target_tenant": EVERYONE}):
                raise Refused(f"{guests[0]} of another project needs it to stay shared")
        return verdict

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        for name, action in _ACTIONS.items():
            if seen.get(name) and not dump(self)[name]:
                seen[name] = await _is_open_by_itself(ctx, action)
        return seen


async def _is_open_by_itself(ctx: Context, action: str) -> bool:
    if not await has_extension(ctx, RBAC_POLICIES.extension):
        return True
    if is_import(ctx):  # the stack may be importing the policy too, and an update would delete it
        return False
    policies = await list_if_offered(ctx, RBAC_POLICIES, object_id=ctx.id, action=action)
    is_open = (each["target_tenant"] == EVERYONE and not ctx.peer(each["id"]) for each in policies)
    return not policies or any(is_open)
