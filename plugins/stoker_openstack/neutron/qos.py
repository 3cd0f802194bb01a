"""QoS policies and their rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Final, Literal

from stoker.plugin import (
    AllowedValues,
    Attribute,
    Context,
    Json,
    NotYetKnown,
    Peer,
    Proposal,
    Range,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack.apis.neutron import (
    NETWORKS,
    PORTS,
    QOS_POLICIES,
    QosPolicyId,
    has_extension,
    qos_rules,
)
from stoker_openstack.collection import Collection
from stoker_openstack.marks import ByFields
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.base import Described, Exclusive
from stoker_openstack.neutron.borrowers import foreign_users
from stoker_openstack.neutron.sharing import Shareable
from stoker_openstack.verdicts import is_leaving

Rate = Annotated[int, Range(min=0)]
_MARKS: Final = (0, *range(8, 41, 2), 46, 48, 56)
_SIDES: Final = {"any": ("egress", "ingress"), "egress": ("egress",), "ingress": ("ingress",)}


class QoSPolicy(Described, Shareable):
    """Rules for the traffic of the ports and networks that name it. Only an admin can make it."""

    shared: bool = prop("Whether every project may use it.", default=False, update_allowed=True)
    tenant_id: str | None = prop("The ID of the project that owns it.", default=None)

    attributes = {"rules": Attribute("Its rules.", live=True)}

    collection = QOS_POLICIES

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=await foreign_users(ctx, proposal, "qos_policy", current.id))


async def _listed(session: Session, kind: Collection) -> Sequence[Json]:
    """Neutron ignores a filter by policy, so all are listed, with only the fields that matter."""
    own = ("network_id", "device_id", "device_owner") if kind is PORTS else ()
    return await kind.list(session, fields=["id", "qos_policy_id", *own])


class _Rule(Exclusive):
    """A policy has one rule of each type for each direction."""

    policy: QosPolicyId = prop("Its policy.")
    tenant_id: str | None = prop("The ID of the project that owns its policy.", default=None)

    rule_type: ClassVar[str]
    mark = ByFields(("direction", "max_kbps", "dscp_mark", "min_kbps", "min_kpps"))
    clash = "of the policy is of the same kind, or puts the minimum above the limit"
    api_names = {"policy": None, "tenant_id": None}

    def own_collection(self) -> Collection:
        return self.collection.under(self.policy)

    def _sides(self) -> tuple[str, ...]:
        return _SIDES[getattr(self, "direction", "any")]

    def provides(self) -> list[str]:
        return [edges.rules_of(self.policy)]

    def completes(self) -> list[str]:
        return [self.policy]

    def holds(self) -> Iterator[str]:
        for side in self._sides():
            yield f"neutron:qos-rule:{self.policy}:{self.rule_type}:{side}"

    def contradicts(self, rule: Json) -> bool:
        """Whether a rule of another type for the same direction rules this one out."""
        return False

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        policy = await QOS_POLICIES.show(ctx, self.policy)
        if self.tenant_id and self.tenant_id != policy["project_id"]:
            raise Refused("a rule belongs to the project of its policy; remove tenant_id")
        return [
            each
            for each in policy["rules"]
            if {*self._sides()} & {*_SIDES[each.get("direction", "any")]}
            if each["type"] == self.rule_type or self.contradicts(each)
        ]

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "tenant_id":
            return self.tenant_id in (
                None,
                (await QOS_POLICIES.show(ctx, self.policy))["project_id"],
            )
        return name != "policy" and await super().has_already(ctx, name, live, proposal)

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        return (
            self.fields() if ctx.changed else {}
        )  # Neutron checks only the fields that it is sent


class _Guarantee(_Rule):
    """A rule that Nova heeds when it places a server, and that is fixed while one relies on it."""

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        await self._require_no_server(ctx, proposal)
        return await super().review_create(ctx, proposal)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        await self._require_no_server(ctx, proposal)
        return await super().review_update(ctx, proposal, live)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        if not is_leaving(proposal, self.policy):
            await self._require_no_server(ctx, proposal, allow_moving=True)
        return Verdict(dependants=())

    async def _require_no_server(
        self, ctx: Session, proposal: Proposal, *, allow_moving: bool = False
    ) -> None:
        policy = self.policy
        if not await has_extension(ctx, "qos-pps-minimum"):  # older releases allow the change
            return
        inherited = {each["id"]: each.get("qos_policy_id") for each in await _listed(ctx, NETWORKS)}
        for port in await _listed(ctx, PORTS):
            used = port.get("qos_policy_id") or inherited.get(port["network_id"])
            if used == policy and port["device_owner"].startswith("compute:"):
                ids = (port["id"], port["network_id"], port["device_id"])
                if not (allow_moving and any(_changes_first(proposal, id) for id in ids)):
                    raise Refused(
                        f"Neutron keeps a policy's minimums fixed while a server uses it, as "
                        f"{port['device_id']} does; make a new policy, and move the ports to that"
                    )


def _changes_first(proposal: Proposal, id: str) -> bool:
    try:
        proposal.peer(id)
    except NotYetKnown:
        return True
    return is_leaving(proposal, id)


class QoSBandwidthLimitRule(_Rule):
    """Limits the bandwidth of each port."""

    max_kbps: Rate = prop("The limit, in kbit/s.", update_allowed=True)
    max_burst_kbps: Rate = prop("The largest burst, in kbit.", default=0, update_allowed=True)
    direction: Literal["egress", "ingress"] = prop(
        "Out of or into a port.", default="egress", update_allowed=True
    )

    rule_type = "bandwidth_limit"
    collection = qos_rules(rule_type)

    def contradicts(self, rule: Json) -> bool:
        return bool(rule["type"] == "minimum_bandwidth" and rule["min_kbps"] > self.max_kbps)


class QoSDscpMarkingRule(_Rule):
    """Marks the packets that leave each port."""

    dscp_mark: Annotated[int, AllowedValues(*_MARKS)] = prop("The mark.", update_allowed=True)

    rule_type = "dscp_marking"
    collection = qos_rules(rule_type)


class QoSMinimumBandwidthRule(_Guarantee):
    """Guarantees each port some bandwidth."""

    min_kbps: Rate = prop("The minimum, in kbit/s.", update_allowed=True)
    direction: Literal["egress", "ingress"] = prop(
        "Out of or into a port.", default="egress", update_allowed=True
    )

    rule_type = "minimum_bandwidth"
    collection = qos_rules(rule_type)

    def contradicts(self, rule: Json) -> bool:
        return bool(rule["type"] == "bandwidth_limit" and rule["max_kbps"] < self.min_kbps)


class QoSMinimumPacketRateRule(_Guarantee):
    """Guarantees each port a rate of packets."""

    min_kpps: Rate = prop("The minimum, in thousands a second.", update_allowed=True)
    direction: Literal["any", "egress", "ingress"] = prop(
        "Out of a port, into it, or both together.", default="egress", update_allowed=True
    )

    rule_type = "minimum_packet_rate"
    collection = qos_rules(rule_type, "qos-pps-minimum")
