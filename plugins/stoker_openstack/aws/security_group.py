"""AWS::EC2::SecurityGroup, which is Neutron's under other names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Final, Self

from stoker.plugin import (
    Action,
    Context,
    Json,
    Normalize,
    Peer,
    Proposal,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.neutron import SECURITY_GROUPS, Cidr, SecurityGroupId
from stoker_openstack.neutron import security_group as neutron
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.verdicts import are_known

_ANY: Final = -1
"""As a protocol or a port."""
_LISTS: Final = {"ingress": "SecurityGroupIngress", "egress": "SecurityGroupEgress"}


class Rule(Struct):
    """Traffic that the group lets through."""

    protocol: Annotated[str, Normalize(str.lower)] | None = prop(
        "Its protocol; by default, or with -1, all.", name="IpProtocol", default=None
    )
    first: int | None = prop("The first port, or the ICMP type.", name="FromPort", default=None)
    last: int | None = prop("The last port, or the ICMP code.", name="ToPort", default=None)
    prefix: Cidr | None = prop("The addresses at the other end.", name="CidrIp", default=None)
    group_id: SecurityGroupId | None = prop(
        "Or else the group at the other end.", name="SourceSecurityGroupId", default=None
    )
    group_name: SecurityGroupId | None = prop(
        "The same, by name.", name="SourceSecurityGroupName", default=None
    )
    owner: Json = prop(
        "That group's account.",
        name="SourceSecurityGroupOwnerId",
        default=None,
        unsupported="give the group's ID",
    )

    def native(self, direction: Any) -> neutron.Rule:
        group = self.group_id or self.group_name or None
        return neutron.Rule(
            direction=direction,
            ethertype="IPv6" if ":" in (self.prefix or "") else "IPv4",
            protocol=None if self.protocol in ("", str(_ANY)) else self.protocol,
            port_range_min=None if self.first == _ANY else self.first,
            port_range_max=None if self.last == _ANY else self.last,
            remote_mode="remote_group_id" if group else "remote_ip_prefix",
            remote_ip_prefix=self.prefix or None,
            remote_group_id=group,
        )


class SecurityGroup(NeutronResource):
    """The traffic that instances may send and receive. With no egress rule, all may leave."""

    description: str = prop("What it is for.", name="GroupDescription", update_allowed=True)
    ingress: list[Rule] | None = prop(
        "What may come in.", name=_LISTS["ingress"], default=None, update_allowed=True
    )
    egress: list[Rule] | None = prop(
        "What may go out.", name=_LISTS["egress"], default=None, update_allowed=True
    )
    vpc: str | None = prop(
        "Has no effect, as in Heat.",
        name="VpcId",
        default=None,
        deprecated="it has no effect, since a group serves every network of its project",
    )

    collection = SECURITY_GROUPS

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": ctx.physical_name, "description": self.description}

    def _native(self) -> neutron.SecurityGroup:
        rules = [each.native(way) for way in _LISTS for each in getattr(self, way) or ()]
        return neutron.SecurityGroup(rules=rules)

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        return changed - {"VpcId"}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if not (proposal.changed & {*_LISTS.values()} and are_known(proposal, *_LISTS.values())):
            return None
        return Verdict(conflicts=self._native().rules_held_apart(proposal, live["id"]))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await self._native().review_delete(ctx, proposal, current)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await self._native().record_rules(ctx, old._native())
        if "GroupDescription" in ctx.changed:
            await self.send_changes(ctx, {"description": self.description})

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE or ctx.changed & {*_LISTS.values()}:
            await self._native().set_rules(ctx, live["security_group_rules"])
        return await super().finish(ctx, live)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        seen, found = dump(self), (await self._native().observe(ctx))["rules"]
        for way, name in _LISTS.items():
            present = [each for each in found if each["direction"] == way]
            if present != [dump(each.native(way)) for each in getattr(self, way) or ()]:
                seen[name] = [*map(_as_written, present)]
        return seen


def _as_written(native: Json) -> dict[str, Json]:
    rule = Rule(
        protocol=native["protocol"],
        first=native["port_range_min"],
        last=native["port_range_max"],
        prefix=native["remote_ip_prefix"],
        group_id=native["remote_group_id"],
    )
    return dump(rule)
