"""Firewalls of version 1 of FWaaS, which only older clouds have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from stoker.plugin import (
    Action,
    AllowedPattern,
    Attribute,
    Context,
    Invalid,
    Json,
    Peer,
    Proposal,
    Resolve,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.neutron import FIREWALL_POLICIES, FIREWALL_RULES, FIREWALLS, Cidr
from stoker_openstack.client import Cloud
from stoker_openstack.neutron import edges, parts
from stoker_openstack.neutron.base import Described, Exclusive, Extensible, shown
from stoker_openstack.states import States
from stoker_openstack.verdicts import dependant, dependants, known_items, only_unmanaged

Ports = Annotated[
    str, AllowedPattern(r"[0-9]+(:[0-9]+)?", description="must be a port, or a range such as 80:90")
]


class FirewallRule(Described):
    """Allows or denies some traffic, once a firewall policy lists it."""

    action: Literal["allow", "deny"] = prop("What it does.", default="deny", update_allowed=True)
    protocol: Literal["tcp", "udp", "icmp", "any"] = prop(
        "The protocol.", default="any", update_allowed=True
    )
    ip_version: Literal["4", "6"] = prop("The version of IP.", default="4", update_allowed=True)
    source_ip_address: Cidr | None = prop("The senders.", default=None, update_allowed=True)
    destination_ip_address: Cidr | None = prop("The receivers.", default=None, update_allowed=True)
    source_port: Ports | None = prop("The senders' ports.", default=None, update_allowed=True)
    destination_port: Ports | None = prop(
        "The receivers' ports.", default=None, update_allowed=True
    )
    enabled: bool = prop("Whether it counts.", default=True, update_allowed=True)
    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)

    attributes = {
        **shown("name", "description", "shared", "tenant_id", "action", "enabled"),
        **shown("protocol", "ip_version", "source_ip_address", "destination_ip_address"),
        **shown("source_port", "destination_port"),
        "firewall_policy_id": Attribute("The ID of the policy that lists it.", live=True),
        "position": Attribute("Its place in that policy, from 1.", live=True),
    }

    collection = FIREWALL_RULES

    def validate(self) -> None:
        for end in ("source", "destination"):
            if getattr(self, f"{end}_port") and self.protocol not in ("tcp", "udp"):
                raise Invalid('needs the protocol "tcp" or "udp"', f"{end}_port")
            prefix = getattr(self, f"{end}_ip_address")
            if prefix and (":" in prefix) != (self.ip_version == "6"):
                raise Invalid("is not of the rule's ip_version", f"{end}_ip_address")

    def fields(self) -> dict[str, Json]:
        return super().fields() | {"protocol": None if self.protocol == "any" else self.protocol}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        return seen | {"protocol": live["protocol"] or "any", "ip_version": str(live["ip_version"])}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        """Neutron takes a policy's audit back whenever one of its rules changes."""
        policies = proposal.managed(live["firewall_policy_id"] or "")
        audited = [each.id for each in policies if dump(each.resource).get("audited")]
        return Verdict(outdates=dict.fromkeys(audited, ("audited",)))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        id = (await FIREWALL_RULES.show(ctx, current.id))["firewall_policy_id"]
        names = [dependant(proposal, id, called=f"the firewall policy {id}")] if id else []
        return Verdict(dependants=only_unmanaged(proposal, names))


class FirewallPolicy(Described, Exclusive):
    """An ordered list of firewall rules."""

    firewall_rules: list[Annotated[str, Resolve(FIREWALL_RULES.find)]] | None = prop(
        "Its rules, in order. Each can be in one policy.", default=None, update_allowed=True
    )
    audited: bool = prop("Whether it counts as audited.", default=False, update_allowed=True)
    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)

    attributes = shown("name", "description", "firewall_rules", "shared", "audited", "tenant_id")

    collection = FIREWALL_POLICIES
    cleared = {"description": "", "firewall_rules": []}
    ordered = watched = frozenset({"firewall_rules"})
    clash = "has one of these rules"

    def holds(self) -> list[str]:
        return parts.claims(dump(self)["firewall_rules"])

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        return parts.dropping(other, "firewall_rules", dump(self)["firewall_rules"])

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        rules, policies = (
            {*known_items(proposal.values["firewall_rules"])},
            await FIREWALL_POLICIES.list(ctx),
        )
        return [each for each in policies if rules & {*each["firewall_rules"]}]

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        firewalls = await FIREWALLS.list(ctx, firewall_policy_id=current.id)
        names = dependants(proposal, FIREWALLS.noun, firewalls)
        return Verdict(dependants=only_unmanaged(proposal, names))

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        return changes and changes | {"audited": self.audited}  # or Neutron would clear it


class Firewall(Described, Exclusive, Extensible):
    """Applies a policy on the project's routers, or on the `router_ids` in its `value_specs`."""

    firewall_policy_id: Annotated[str, Resolve(FIREWALL_POLICIES.find)] = prop(
        "Its policy.", update_allowed=True
    )
    admin_state_up: bool = prop("False drops all traffic.", default=True, update_allowed=True)
    shared: bool | None = prop(
        "Whether every project may use it.", default=None, update_allowed=True
    )

    attributes = {
        **shown("name", "description", "admin_state_up", "firewall_policy_id", "tenant_id"),
        "shared": Attribute("Null, since Neutron does not show it."),
        "status": Attribute("Its state, such as ACTIVE or INACTIVE.", live=True),
    }

    collection = FIREWALLS
    states = States(ready=("ACTIVE", "INACTIVE", "DOWN", "CREATED"), failed=("ERROR",))
    deletes_at_once = False
    cleared = {"description": "", "shared": False}
    clash = "is on one of these routers"

    def needs(self) -> Iterator[str]:
        yield edges.ROUTING
        yield from super().needs()

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        specs = proposal.values["value_specs"]
        if not isinstance(specs, dict):
            return []
        takes_all = proposal.action is Action.CREATE and "router_ids" not in specs
        project = (await ctx.client(Cloud).token()).project_id
        return [
            each
            for each in await FIREWALLS.list(ctx, tenant_id=project)
            for router in each.get("router_ids", ())
            if takes_all or router in known_items(specs.get("router_ids"))
        ]
