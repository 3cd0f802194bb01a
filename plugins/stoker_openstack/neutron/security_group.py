"""Security groups and their rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Final, Literal

from stoker.plugin import Action, Context, Invalid, Json, NotFound, Refused, Session, dump, prop
from stoker_openstack.api_values import to_api
from stoker_openstack.apis.neutron import (
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    Neutron,
    SecurityGroupId,
)
from stoker_openstack.client import Rejected
from stoker_openstack.neutron.base import NeutronResource, is_marked, must_apply, retry_early_errors
from stoker_openstack.neutron.traffic import Protocol, Traffic, identity

_ALL_EGRESS: Final = tuple({"direction": "egress", "ethertype": each} for each in ("IPv4", "IPv6"))


class Rule(Traffic):
    """A rule that is written in its group."""

    protocol: Protocol | None = prop("The protocol; by default all.", default=None)
    remote_mode: Literal["remote_ip_prefix", "remote_group_id"] = prop(
        "Which of those two properties names the other end.", default="remote_ip_prefix"
    )
    remote_group_id: SecurityGroupId | None = prop(
        "The group at the other end; by default this one.", default=None
    )

    def validate(self) -> None:
        self.check_ports(self.protocol)

    @property
    def unused(self) -> str:
        """The property that `remote_mode` passes over."""
        return "remote_group_id" if self.remote_mode == "remote_ip_prefix" else "remote_ip_prefix"

    def in_group(self, group: str) -> dict[str, Json]:
        """As Neutron takes it."""
        fields: dict[str, Json] = to_api(self, {"remote_mode": None, self.unused: None})
        if self.remote_mode == "remote_group_id":
            fields["remote_group_id"] = self.remote_group_id or group
        return fields


class SecurityGroup(NeutronResource):
    """The traffic that ports may send and receive. With no egress rule, all may leave."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    rules: list[Rule] = prop("What it lets through.", default=[], update_allowed=True)
    stateful: bool | None = prop(
        "Whether replies pass without a rule.", default=None, update_allowed=True
    )

    collection = SECURITY_GROUPS
    api_names = {"rules": None}
    cleared = {"description": "", "stateful": True}

    def validate(self) -> None:
        if self.name == "default":
            raise Invalid("this name is kept for the group that each project has", "name")

    def _limits_egress(self) -> bool:
        return any(rule.direction == "egress" for rule in self.rules)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if must_apply(ctx, "rules"):
            await self._set_rules(ctx, live["security_group_rules"])
        return await super().finish(ctx, live)

    async def _set_rules(self, ctx: Context, present: Sequence[Json]) -> None:
        for rule in self.rules:
            if getattr(rule, rule.unused):
                ctx.warn(f"a rule's {rule.unused} has no effect unless remote_mode names it")
        wanted = [rule.in_group(ctx.id) for rule in self.rules]
        if not self._limits_egress():
            # A new group keeps the way out that the cloud gives it.
            given = [each for each in present if each["direction"] == "egress"]
            wanted += given if ctx.action is Action.CREATE else _ALL_EGRESS
        by_identity = {identity(each): each for each in wanted}
        shared = {
            rule["id"]: by_identity[identity(rule)]
            for rule in present
            if identity(rule) in by_identity and _is_resource(ctx, rule)
        }
        if shared or "shared" in ctx.data:
            # Such a resource leaves the rule behind when it goes, unless it has gone meanwhile.
            await ctx.save(shared=shared or None)
            present = (await SECURITY_GROUPS.show(ctx, ctx.id))["security_group_rules"]

        unwanted = []
        for rule in present:
            twin = by_identity.get(identity(rule))
            if twin and (_is_resource(ctx, rule) or _described_alike(twin, rule)):
                del by_identity[identity(rule)]
            elif twin:
                await _remove(ctx, rule)  # a description cannot change in place
            elif not _is_resource(ctx, rule):
                unwanted.append(rule)
        if by_identity:
            batch = [{**each, "security_group_id": ctx.id} for each in by_identity.values()]
            with retry_early_errors(
                ctx, "RuleExists"
            ):  # an earlier try that got no answer may just have landed
                await ctx.client(Neutron).post(
                    SECURITY_GROUP_RULES.path, {"security_group_rules": batch}
                )
        # These go last, so that traffic which both sets allow is never cut.
        for rule in unwanted:
            await _remove(ctx, rule)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        present = {identity(each): each for each in live["security_group_rules"]}
        kept, own = [], set()
        for rule, written in zip(self.rules, dump(self)["rules"], strict=True):
            fields = rule.in_group(ctx.id)
            if (twin := present.get(identity(fields))) and _described_alike(fields, twin):
                kept.append(written)
                own.add(identity(fields))
        # During an import, other rules may be resources that have yet to be imported.
        foreign = [
            _as_written(rule)
            for key, rule in (present.items() if ctx.peer(ctx.id) else ())
            if key not in own and not _is_resource(ctx, rule)
            if rule["direction"] == "ingress" or self._limits_egress()
        ]
        return self.observed(live) | {"rules": kept + foreign}


def _is_resource(ctx: Context, rule: Json) -> bool:
    """Whether a rule is a `SecurityGroupRule`, and so not its group's to remove."""
    return is_marked(rule) or ctx.peer(rule["id"]) is not None


def _described_alike(one: Json, other: Json) -> bool:
    return (one.get("description") or "") == (other.get("description") or "")


def _as_written(live: Json) -> dict[str, Json]:
    mode = "remote_group_id" if live["remote_group_id"] else "remote_ip_prefix"
    return {name: live.get(name) for name in dump(Rule())} | {"remote_mode": mode}


async def _remove(ctx: Context, rule: Json) -> None:
    with suppress(NotFound):
        await SECURITY_GROUP_RULES.delete(ctx, rule["id"])


class SecurityGroupRule(NeutronResource, Traffic):
    """One rule of a group. As a resource of its own, it lets two groups name each other."""

    security_group: SecurityGroupId = prop("The group that it belongs to.")
    protocol: Protocol = prop("The protocol.", default="tcp")
    remote_group: SecurityGroupId | None = prop("The group at the other end.", default=None)

    collection = SECURITY_GROUP_RULES
    api_names = {"security_group": "security_group_id", "remote_group": "remote_group_id"}

    def validate(self) -> None:
        self.check_ports(self.protocol)
        if self.remote_ip_prefix and self.remote_group:
            raise Invalid('give only one of "remote_group" and "remote_ip_prefix"')

    def holds(self) -> list[str]:
        return [f"neutron:rule:{self.security_group}:{identity(self._whole())}"]

    def _whole(self) -> dict[str, Json]:
        """Its fields. In a plan, this stops at one that is not yet known."""
        return {self.api_names.get(name) or name: getattr(self, name) for name in dump(self)}

    async def preflight(self, ctx: Session) -> None:
        own = identity(self._whole())
        for other in await SECURITY_GROUP_RULES.list(ctx, security_group_id=self.security_group):
            if identity(other) == own:
                raise Refused(f"the group has this rule already, as {other['id']}")

    def mark(self, ctx: Context, body: dict[str, Json]) -> dict[str, Json]:
        # A rule cannot be updated, so a description with no room for the token goes without.
        marked_body = super().mark(ctx, body)
        return (
            marked_body if marked_body["description"].startswith(self.description or "") else body
        )

    async def find_created(self, ctx: Context) -> str | None:
        sent = self.mark(ctx, self.body(ctx))
        return await self.find_marked(
            ctx,
            lambda live: identity(live) == identity(sent) and _described_alike(live, sent),
            security_group_id=self.security_group,
        )

    async def handle_delete(self, ctx: Context) -> None:
        with suppress(NotFound):
            await super().handle_delete(ctx)
        group = ctx.peer(self.security_group)
        if group and (rule := group.data.get("shared", {}).get(ctx.id)):
            # It has moved into its group's `rules`. A rule cannot lose its mark in place.
            try:
                await self.own_collection().create(
                    ctx, rule | {"security_group_id": self.security_group}
                )
            except Rejected as error:
                if "RuleExists" not in error.fault.kind:
                    raise

    def observed(self, live: Json) -> dict[str, Json]:
        own = self.fields()
        if identity(own) == identity(live):  # then any other difference is Neutron's spelling
            live = {
                **live,
                **own,
                **{key: live[key] for key in ("description", "security_group_id")},
            }
        return super().observed(live)
