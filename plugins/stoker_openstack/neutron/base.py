"""What Neutron's types share: the token in the description, tags and `value_specs`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Final

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Context,
    Invalid,
    Json,
    Normalize,
    Proposal,
    Refused,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.neutron import Extended, Neutron, has_extension
from stoker_openstack.client import Cloud, Rejected
from stoker_openstack.listed import Listed
from stoker_openstack.marks import InDescription, Mark
from stoker_openstack.states import States
from stoker_openstack.verdicts import are_known, conflict

MARK: Final = InDescription()
"""Neutron takes no tags in a create."""
_RETRY_SECONDS: Final = 20.0
_DELETE_RETRY_SECONDS: Final = 70.0
"""Heat goes on trying a delete for 62 seconds, and some clouds need all of that."""
UNSET_FIELDS: Final[Mapping[str, Json]] = {
    "admin_state_up": True,
    "allowed_address_pairs": [],
    "binding:host_id": "",
    "binding:profile": {},
    "binding:vnic_type": "normal",
    "description": "",
    "dns_domain": "",
    "dns_name": "",
    "extra_dhcp_opts": [],
    "mtu": 0,  # which asks for the largest
    "propagate_uplink_status": True,
    "qos_policy_id": None,
    "router:external": False,
    "routes": [],
    "service_types": [],
}
"""What to send for a field that is no longer given, so that it is as a create would leave it."""


def as_set(items: list[str]) -> list[str]:
    """For `Normalize`, where neither order nor repeats mean anything."""
    return sorted(set(items))


Zones = Annotated[list[str], Normalize(lambda zones: as_set(zones) or None)]
"""An empty list is the same as none, so trading one for the other is no change."""


@contextmanager
def retry_early_errors(ctx: Context, *kinds: str) -> Iterator[None]:
    """Early in an action, raise `Busy` for errors whose kind contains one of these words.

    Another service may be releasing a port, or another nested stack may be adding a router.
    """
    try:
        yield
    except Rejected as error:
        seconds = _DELETE_RETRY_SECONDS if ctx.action is Action.DELETE else _RETRY_SECONDS
        if ctx.now() - ctx.started < seconds and any(each in error.fault.kind for each in kinds):
            raise Busy(error.fault.message) from None
        raise


def must_apply(ctx: Context, name: str) -> bool:
    """Return whether this action must apply the property: it is a create, or the value changed."""
    return ctx.action is Action.CREATE or name in ctx.changed


def shown(*fields: str) -> dict[str, Attribute]:
    """Declare attributes that only repeat the object's fields of the same names."""
    return {name: Attribute(f"Its {name}, as Neutron has it.") for name in fields}


class NeutronResource(Listed):
    """An object that Neutron makes, changes and deletes before it answers."""

    mark: ClassVar[Mark] = MARK
    states = States(busy=("BUILD",), failed=("ERROR", "DEGRADED"))
    deletes_at_once = True
    defers_live = True

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action is Action.CREATE and isinstance(kind := self.collection, Extended):
            try:
                await ctx.client(Cloud).token()
            except Refused:  # with no login there is no telling, and a plan is still of use
                return None
            if not await has_extension(ctx, kind.extension):
                raise Refused(
                    f"this cloud has no {kind.noun}, for want of the Neutron extension "
                    f'"{kind.extension}"; ask its operator, or remove the resource'
                )
        return await super().preflight(ctx, proposal)

    async def handle_delete(self, ctx: Context) -> None:
        with retry_early_errors(ctx, "InUse"):
            await super().handle_delete(ctx)

    async def quota_needs(self, ctx: Session) -> Mapping[str, int]:
        return {str(self.collection.key): 1}

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        self.states.refuse_if_failed(live)
        return None


class Described(NeutronResource):
    """A Neutron object with a name and a description."""

    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)

    cleared: ClassVar[Mapping[str, Json]] = {"description": ""}


class Exclusive(NeutronResource):
    """A Neutron object that cannot exist beside certain others of its kind."""

    clash: ClassVar[str]
    """What a rival does, for a refusal, such as "has these ports"."""

    async def rivals(self, ctx: Session, proposal: Proposal) -> Sequence[Json]:
        """Return the objects beside which Neutron would refuse this one. It may list itself."""
        raise NotImplementedError

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        return await self._conflicts(ctx, proposal, "")

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        await super().review_update(ctx, proposal, live)
        return await self._conflicts(ctx, proposal, live["id"])

    async def _conflicts(self, ctx: Session, proposal: Proposal, own: str) -> Verdict:
        ids = [each["id"] for each in await self.rivals(ctx, proposal) if each["id"] != own]
        problem = f"the {self.collection.noun} {{}} {self.clash}; change or remove that one first"
        return Verdict(conflicts=[conflict(proposal, id, problem=problem.format(id)) for id in ids])


class Tagged(NeutronResource):
    """A Neutron object with tags, which are set by a separate request."""

    tags: Annotated[list[str], Normalize(as_set)] | None = prop(
        "Labels to find it by.", default=None, update_allowed=True
    )

    def body(self, ctx: Context) -> dict[str, Json]:
        return {name: value for name, value in super().body(ctx).items() if name != "tags"}

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        return {
            name: value
            for name, value in (await super().changes(ctx, old)).items()
            if name != "tags"
        }

    async def handle_update(self, ctx: Context, old: Any) -> None:
        if "tags" in ctx.changed:
            await entries.record(ctx, "tags", old.tags, self.tags)
        await super().handle_update(ctx, old)

    async def finish(self, ctx: Context, live: Json) -> Json:
        live = await super().finish(ctx, live)
        others = entries.added_by_others(ctx, "tags", live.get("tags", ()))
        tags = sorted(others.union(self.tags or ()))
        if must_apply(ctx, "tags") and sorted(live.get("tags", ())) != tags:
            await ctx.client(Neutron).put(self.own_collection().url(ctx.id, "tags"), {"tags": tags})
            self.own_collection().forget(ctx, ctx.id)
            return {**live, "tags": tags}
        return live


class Extensible(NeutronResource):
    """A Neutron object with `value_specs`, which sets extension fields that have no property."""

    value_specs: dict[str, Json] = prop(
        "More fields for the request, as Neutron names them.", default={}, update_allowed=True
    )

    def validate(self) -> None:
        taken = {"shared", "tenant_id", *dump(self)}
        for name in sorted(taken & self.value_specs.keys()):
            raise Invalid(f'"{name}" cannot be set through value_specs', "value_specs", name)

    def body(self, ctx: Context) -> dict[str, Json]:
        body = super().body(ctx)
        del body["value_specs"]
        return body | self.value_specs

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        assert proposal.current
        if "value_specs" in proposal.changed and are_known(proposal, "value_specs"):
            old, data = dump(proposal.current.resource)["value_specs"], proposal.current.data
            require_defaults(old.keys() - self.value_specs.keys() - {*data.get("unset", ())})
        return await super().review_update(ctx, proposal, live)

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        if "value_specs" in changed:
            return {}
        return await super().lasting_attributes(ctx, changed, live)

    async def changes(self, ctx: Context, old: Any) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if "value_specs" not in changes:
            return changes
        del changes["value_specs"]
        before, now, live = old.value_specs, self.value_specs, await self.read(ctx)
        await entries.record(ctx, "value_specs", before, now)
        # What a field was before the template first set it is what it goes back to.
        added = now.keys() - before.keys() - UNSET_FIELDS.keys()
        unset = {key: live.get(key) for key in added} | ctx.data.get("unset", {})
        await ctx.save(unset=unset or None)
        defaults, fields = {**UNSET_FIELDS, **unset}, self.fields()
        dropped = {*defaults} - entries.added_by_others(ctx, "value_specs", defaults)
        wanted = {key: fields.get(key, defaults[key]) for key in sorted(dropped)} | now
        # Some fields can be set only in a create, so those that are as they were stay out.
        return changes | {
            key: value
            for key, value in wanted.items()
            if before.get(key, ...) != value or not agrees(value, live.get(key, value))
        }

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        specs = {
            name: own if agrees(own, live.get(name, own)) else live[name]
            for name, own in self.value_specs.items()
        }
        return await super().properties_of(ctx, live) | {"value_specs": specs}


def require_defaults(dropped: set[str]) -> None:
    """Refuse to drop keys from `value_specs` if it is not known what they should go back to."""
    for key in sorted(dropped - UNSET_FIELDS.keys()):
        raise Refused(
            f'"{key}" cannot leave value_specs, since its default is not known; '
            "keep it with the value that you want, or use --replace"
        )
