"""Security groups and their rules."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Final, Literal, Self

from stoker.plugin import (
    Action,
    Context,
    Invalid,
    Json,
    NotFound,
    Peer,
    Proposal,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.api_values import to_api
from stoker_openstack.apis.neutron import (
    PORTS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    Neutron,
    SecurityGroupId,
)
from stoker_openstack.client import Rejected
from stoker_openstack.collection import Collection, once
from stoker_openstack.listed import read_each
from stoker_openstack.marks import Body, InDescription, first_match
from stoker_openstack.neutron import users
from stoker_openstack.neutron.base import MARK, NeutronResource, must_apply, retry_early_errors
from stoker_openstack.neutron.traffic import Protocol, Traffic, identity
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import are_known, conflict, only_unmanaged

_ALL_EGRESS: Final = tuple({"direction": "egress", "ethertype": each} for each in ("IPv4", "IPv6"))
_NO_EGRESS: Final = {
    **_ALL_EGRESS[0],
    "remote_ip_prefix": "0.0.0.0/32",
    "description": "nothing may leave",
}
"""How drift shows a group with no egress rule, since in a template that lets everything leave."""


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
    watched = frozenset({"description"})

    def validate(self) -> None:
        if self.name == "default":
            raise Invalid("this name is kept for the group that each project has", "name")

    def _limits_egress(self) -> bool:
        return any(rule.direction == "egress" for rule in self.rules)

    def _wanted(self, group: str) -> dict[str, Json]:
        """Return its rules as Neutron takes them, by their identity."""
        return _by_identity(rule.in_group(group) for rule in self.rules)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        if "stateful" in proposal.changed:
            is_stateful = proposal.values["stateful"] in (True, None)
            is_known = are_known(proposal, "stateful")
            may_change = not is_known or is_stateful != live.get("stateful", True)
            if may_change and await _ports(ctx, live["id"]):
                reason = "stateful cannot change while ports use the group"
                return Verdict(replace=reason, forcing=["stateful"])
        if "rules" not in proposal.changed or not are_known(proposal, "rules"):
            return Verdict()
        return Verdict(conflicts=self.rules_held_apart(proposal, live["id"]))

    def rules_held_apart(self, proposal: Proposal, group: str) -> list[str]:
        """Name the `SecurityGroupRule` resources that have one of its rules."""
        names = (_rule_key(group, each) for each in self._wanted(group))
        return [name for name in names if proposal.managed(name)]

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        ports = await _ports(ctx, current.id)
        names = (name for port in ports for name in users.owners(proposal, port))
        return Verdict(dependants=only_unmanaged(proposal, names))

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if "rules" in ctx.changed:
            await self.record_rules(ctx, old)
        await super().handle_update(ctx, old)

    async def record_rules(self, ctx: Context, old: Self) -> None:
        """Record the rules that an update may add or remove, so that it leaves all others."""
        switches = old._limits_egress() != self._limits_egress()
        default = await _defaults(ctx, "egress") if switches else None
        await entries.record(ctx, "rules", old._wanted(ctx.id), self._wanted(ctx.id), default)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if must_apply(ctx, "rules"):
            await self.set_rules(ctx, live["security_group_rules"])
        return await super().finish(ctx, live)

    async def set_rules(self, ctx: Context, listed: Sequence[Json]) -> None:
        """Add the rules that the group lacks, and remove those that the template no longer has."""
        for rule in self.rules:
            if getattr(rule, rule.unused):
                ctx.warn(f"a rule's {rule.unused} has no effect unless remote_mode names it")
        present, wanted = _by_identity(listed), self._wanted(ctx.id)
        if ctx.action is Action.CREATE and (
            given := [
                key for key in present.keys() - wanted if present[key]["direction"] == "ingress"
            ]
        ):
            await ctx.save(given=sorted(given))
        if not self._limits_egress() and ctx.action is Action.CREATE:
            # A new group keeps the way out that the cloud gives it.
            wanted |= {key: each for key, each in present.items() if each["direction"] == "egress"}
        elif not self._limits_egress():
            default = await _defaults(ctx, "egress")
            untouched = entries.added_by_others(ctx, "rules", default)
            wanted |= {key: each for key, each in default.items() if key not in untouched}

        others, unwanted = entries.added_by_others(ctx, "rules", present), []
        for key, rule in present.items():
            if key in wanted and _serves(ctx, rule, wanted[key]):
                del wanted[key]
            elif key in wanted:
                await _remove(ctx, rule)  # a description cannot change in place
            elif key not in others and not _is_resource(ctx, rule):
                unwanted += [] if await _is_given(ctx, key, rule) else [rule]
        # The unwanted ones go last if the quota allows, so that no traffic is cut in between.
        try:
            await _add(ctx, wanted.values())
            wanted = {}
        except Rejected as error:
            if error.fault.kind != "OverQuota" or not unwanted:
                raise
        for rule in unwanted:
            await _remove(ctx, rule)
        await _add(ctx, wanted.values())

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        """Fetch the cloud's default rules meanwhile, since each group is compared with those."""
        groups = partial(super().read_many, ctx, peers)
        fetches: list[Callable[[], Awaitable[Json]]] = [groups, partial(_all_defaults, ctx)]
        found: Mapping[str, Json] = (await read_each(fetches, lambda fetch: fetch())).get(
            groups, {}
        )
        return found

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        present = _by_identity(live["security_group_rules"])
        kept, own = [], set()
        for rule, written in zip(self.rules, dump(self)["rules"], strict=True):
            key = _spell(fields := rule.in_group(ctx.id))
            if key in present and _serves(ctx, present[key], fields):
                kept.append(written)
                own.add(key)
        if is_import(ctx):  # other rules may be resources that have yet to be imported
            return await super().properties_of(ctx, live) | {"rules": kept}
        others = {
            key: rule
            for key, rule in present.items()
            if key not in own and not (_is_resource(ctx, rule) or await _is_given(ctx, key, rule))
        }
        if not self._limits_egress():
            default = await _defaults(ctx, "egress")
            egress = {key for key, rule in others.items() if rule["direction"] == "egress"}
            if egress <= default.keys() <= present.keys():
                others = {key: rule for key, rule in others.items() if key not in egress}
            elif not egress:
                others["none"] = _NO_EGRESS
        rules = [*kept, *map(_as_written, others.values())]
        return await super().properties_of(ctx, live) | {"rules": rules}


def _spell(rule: Json) -> str:
    return str(identity(rule))


def _by_identity(rules: Iterable[Json]) -> dict[str, Json]:
    return {_spell(rule): rule for rule in rules}


def _rule_key(group: str, spelt: str) -> str:
    return f"neutron:rule:{group}:{spelt}"


async def _ports(session: Session, group: str) -> list[Json]:
    listed = await PORTS.list(session, security_groups=group)
    return [port for port in listed if group in port["security_groups"]]


async def _defaults(ctx: Context, direction: str) -> dict[str, Json]:
    """Return the rules that the cloud gives a new group in one direction, by their identity."""
    rules = await _all_defaults(ctx)
    own = {"remote_group_id": ctx.id}
    return _by_identity(
        rule | own if rule.get("remote_group_id") == "PARENT" else rule
        for rule in rules
        if rule["direction"] == direction
    )


async def _is_given(ctx: Context, key: str, rule: Json) -> bool:
    """Return whether the operator lets this traffic into every new group, as for monitoring."""
    if rule["direction"] != "ingress":
        return False
    return key in ctx.data.get("given", ()) or key in await _defaults(ctx, "ingress")


async def _all_defaults(session: Session) -> Sequence[Json]:
    return await once(session, "default rules", partial(_list_defaults, session))


async def _list_defaults(session: Session) -> Sequence[Json]:
    try:
        reply = await session.client(Neutron).get("/default-security-group-rules")
    except Rejected:  # before 2023.2, no cloud could change them
        return _ALL_EGRESS
    return [
        {name: rule[name] for name in dump(Rule()) if rule.get(name) is not None}
        for rule in reply["default_security_group_rules"]
        if rule["used_in_non_default_sg"]
    ]


def _serves(ctx: Context, present: Json, wanted: Json) -> bool:
    """Return whether a rule can stand for one of the same identity."""
    return _is_resource(ctx, present) or _described_alike(present, wanted)


def _is_resource(ctx: Context, rule: Json) -> bool:
    """Whether a rule is a `SecurityGroupRule`, and so not its group's to remove."""
    return bool(MARK.token_of(rule)) or ctx.peer(rule["id"]) is not None


def _described_alike(one: Json, other: Json) -> bool:
    return (one.get("description") or "") == (other.get("description") or "")


def _as_written(live: Json) -> dict[str, Json]:
    group = live.get("remote_group_id") or live.get("remote_address_group_id")
    remote = {"remote_mode": "remote_group_id" if group else "remote_ip_prefix"}
    return {name: live.get(name) for name in dump(Rule())} | remote | {"remote_group_id": group}


async def _add(ctx: Context, rules: Iterable[Json]) -> None:
    if batch := [{**each, "security_group_id": ctx.id} for each in rules]:
        # An earlier try that got no answer may just have landed.
        with retry_early_errors(ctx, "RuleExists"):
            path = SECURITY_GROUP_RULES.path
            await ctx.client(Neutron).post(path, {"security_group_rules": batch})


async def _remove(ctx: Context, rule: Json) -> None:
    with suppress(NotFound):
        await SECURITY_GROUP_RULES.delete(ctx, rule["id"])


class _IfRoom(InDescription):
    """A rule cannot be updated, so a description with no room for the token goes without."""

    async def put(self, ctx: Context, kind: Collection, body: Body) -> Body:
        marked = await super().put(ctx, kind, body)
        return marked if marked["description"].startswith(body.get("description", "")) else body

    async def find(self, ctx: Context, kind: Collection, body: Body) -> str | None:
        sent = await self.put(ctx, kind, body)
        return await first_match(
            ctx,
            kind,
            lambda live: identity(live) == identity(sent) and _described_alike(live, sent),
            security_group_id=body["security_group_id"],
        )


class SecurityGroupRule(NeutronResource, Traffic):
    """One rule of a group. As a resource of its own, it lets two groups name each other."""

    security_group: SecurityGroupId = prop("The group that it belongs to.")
    protocol: Protocol = prop("The protocol.", default="tcp")
    remote_group: SecurityGroupId | None = prop("The group at the other end.", default=None)

    collection = SECURITY_GROUP_RULES
    mark = _IfRoom()
    api_names = {"security_group": "security_group_id", "remote_group": "remote_group_id"}

    def validate(self) -> None:
        self.check_ports(self.protocol)
        if self.remote_ip_prefix and self.remote_group:
            raise Invalid('give only one of "remote_group" and "remote_ip_prefix"')

    def holds(self) -> list[str]:
        return [_rule_key(self.security_group, _spell(self._whole()))]

    def revise_changes(
        self, old: Self, changed: frozenset[str], newly_secret: frozenset[str]
    ) -> frozenset[str]:
        is_same = self.holds() == old.holds() and _described_alike(self._whole(), old._whole())
        return frozenset() if is_same else changed

    def _whole(self) -> dict[str, Json]:
        """Its fields. In a plan, this stops at one that is not yet known."""
        return {self.api_names.get(name) or name: getattr(self, name) for name in dump(self)}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        [key], own = self.holds(), identity(self._whole())
        proposal.peer(self.security_group)  # the rule may be about to leave the group's `rules`
        for other in await SECURITY_GROUP_RULES.list(ctx, security_group_id=self.security_group):
            if identity(other) == own:
                problem = f"the group has this rule already, as {other['id']}"
                return Verdict(conflicts=[conflict(proposal, key, problem=problem)])
        return Verdict()

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        own = self.fields()
        if identity(own) == identity(live):  # then any other difference is Neutron's spelling
            live = {
                **live,
                **own,
                **{key: live[key] for key in ("description", "security_group_id")},
            }
        return await super().properties_of(ctx, live)
