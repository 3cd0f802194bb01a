"""Leases, which reserve hosts or room for servers for a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    AllowedPattern,
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Proposal,
    Range,
    Refused,
    Session,
    Struct,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.api_values import agrees
from stoker_openstack.apis.blazar import LEASES
from stoker_openstack.blazar.host import ANY_HOST
from stoker_openstack.marks import AsName
from stoker_openstack.rest import RestResource
from stoker_openstack.states import States
from stoker_openstack.verdicts import are_known

_LONGEST_NAME: Final = 80
_FORMAT: Final = "%Y-%m-%d %H:%M"
_FIELDS: Final = {
    "physical:host": ("min", "max", "hypervisor_properties", "resource_properties", "before_end"),
    "virtual:instance": (
        "amount",
        "vcpus",
        "memory_mb",
        "disk_gb",
        "affinity",
        "resource_properties",
    ),
}

Time = Annotated[
    str,
    AllowedPattern(r"\d{4}-\d\d-\d\d \d\d:\d\d", description='must be like "2030-12-31 23:00"'),
]
Amount = Annotated[int, Range(0, 2**31 - 1)]


class Reservation(Struct):
    """Some hosts, or room for some servers."""

    resource_type: Literal["virtual:instance", "physical:host"] = prop("Which of the two.")
    min: Annotated[int, Range(min=1)] | None = prop("The fewest hosts.", default=None)
    max: Annotated[int, Range(min=1)] | None = prop("The most hosts.", default=None)
    hypervisor_properties: str = prop("A condition on a host's hypervisor, as JSON.", default="")
    resource_properties: str = prop("A condition on a host's extra capabilities.", default="")
    before_end: Literal["default", "snapshot"] = prop(
        "What happens to the hosts' servers shortly before the end.", default="default"
    )
    amount: Amount | None = prop("How many servers.", default=None)
    vcpus: Amount | None = prop("The processors of each.", default=None)
    memory_mb: Amount | None = prop("The memory of each, in MiB.", default=None)
    disk_gb: Amount | None = prop("The disk of each, in GiB.", default=None)
    affinity: bool = prop("Whether the servers share a host, or each has its own.", default=False)

    def validate(self) -> None:
        for name, value in self.fields().items():
            if value is None:
                raise Invalid(f'a reservation of {self.resource_type} needs "{name}"')

    def fields(self) -> dict[str, Json]:
        return {
            name: getattr(self, name) for name in ("resource_type", *_FIELDS[self.resource_type])
        }


class Event(Struct):
    """Something that Blazar is to do at a time."""

    event_type: str = prop("What, such as notification.")
    time: str = prop("When.")


class Lease(RestResource):
    """Reserves hosts, or room for servers. When it ends or is deleted, so are the servers in it."""

    name: Annotated[str, Length(max=_LONGEST_NAME)] = prop("Its name.", update_allowed=True)
    start_date: Time = prop("When it starts, in UTC.", update_allowed=True)
    end_date: Time = prop("When it ends, in UTC.", update_allowed=True)
    before_end_date: Time | None = prop(
        "When each reservation's `before_end` happens.", default=None, update_allowed=True
    )
    reservations: list[Reservation] = prop("What it reserves.", update_allowed=True)
    events: list[Event] = prop("Further events.", default=[])

    attributes = {
        "name": Attribute("Its name."),
        "start_date": Attribute("When it starts."),
        "end_date": Attribute("When it ends."),
        "created_at": Attribute("When it was made."),
        "updated_at": Attribute("When it last changed.", live=True),
        "status": Attribute("Its state, such as PENDING before its start.", live=True),
        "degraded": Attribute("Whether something that it reserves has failed.", live=True),
        "user_id": Attribute("Its user."),
        "project_id": Attribute("Its project."),
        "trust_id": Attribute("The trust with which Blazar acts for that user."),
        "reservations": Attribute("Its reservations, with their IDs."),
        "events": Attribute("Its events.", live=True),
    }

    collection = LEASES
    mark = AsName(_LONGEST_NAME)
    states = States(ready=("PENDING", "ACTIVE", "TERMINATED"), failed=("ERROR",))
    side_effects = dict.fromkeys(("start_date", "end_date", "before_end_date"), ("reservations",))
    whole_replies = False
    deletes_at_once = True

    def validate(self) -> None:
        if self.end_date <= self.start_date:
            raise Invalid('must be later than "start_date"', "end_date")
        if self.before_end_date and not self.start_date < self.before_end_date < self.end_date:
            raise Invalid("must lie between the start and the end", "before_end_date")

    def needs(self) -> Iterable[str]:
        return [ANY_HOST]

    def needs_replacement(self, old: Self) -> str | None:
        kinds = ([(e.resource_type, e.before_end) for e in one.reservations] for one in (self, old))
        return (
            None
            if next(kinds) == next(kinds)
            else "Blazar cannot add, remove or convert a reservation"
        )

    def fields(self) -> dict[str, Json]:
        return super().fields() | {"reservations": [each.fields() for each in self.reservations]}

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if self.start_date < _now(ctx):
            raise Refused("its start_date has passed, and Blazar makes no lease in the past")
        if (current := proposal.current) and isinstance(old := current.resource, Lease):
            # The old lease may have the only hosts that would do.
            overlaps = old.start_date < self.end_date and self.start_date < old.end_date
            return Verdict(conflicts=[current.id] if overlaps else ())
        return None

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> None:
        changed, now = proposal.changed - {"name"}, _now(ctx)
        if changed and _as_written(live["end_date"]) < now:
            raise Refused("it has ended, so Blazar lets only its name change; use --replace")
        if "start_date" in changed and _as_written(live["start_date"]) <= now:
            raise Refused("it has started, so its start_date cannot change")
        for name in sorted(changed & {"start_date", "end_date"}):
            if are_known(proposal, name) and proposal.values[name] < now:
                raise Refused(f"its new {name} has passed")
        if "before_end_date" in changed and proposal.values["before_end_date"] is None:
            raise Refused("Blazar cannot restore the default before_end_date; give a time")

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = await super().changes(ctx, old)
        if changes.keys() - {"name"} and self.before_end_date:
            changes["before_end_date"] = self.before_end_date  # or else it moves with the end
        if "reservations" in changes:
            held = (await self.read(ctx))["reservations"]
            ids = [each["id"] for each in _paired(held, old.reservations, self.reservations)]
            changes["reservations"] = [
                {name: each for name, each in wanted.items() if name != "before_end"} | {"id": id}
                for id, wanted in zip(ids, changes["reservations"], strict=True)
            ]
        return changes

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = {name: _as_written(live[name]) for name in ("start_date", "end_date")}
        for each in live["events"] if self.before_end_date else ():
            if each["event_type"] == "before_end_lease":
                seen["before_end_date"] = _as_written(each["time"])
        held = _paired(live["reservations"], self.reservations)
        reservations = [
            dump(own)
            if agrees(own.fields(), each)
            else dump(own) | {n: each.get(n) for n in own.fields()}
            for own, each in zip(self.reservations, held, strict=False)
        ]
        return seen | {"name": live["name"], "reservations": reservations}


def _paired(held: Sequence[Json], *versions: Sequence[Reservation]) -> list[Json]:
    """Return a lease's reservations in the template's order, which Blazar does not keep."""
    rest, paired = [*held], dict[int, Json]()
    wanted = [(at, each.fields()) for version in versions for at, each in enumerate(version)]
    wanted += [(at, {"resource_type": fields["resource_type"]}) for at, fields in wanted]
    for at, fields in wanted:
        if at not in paired and (found := next((e for e in rest if agrees(fields, e)), None)):
            paired[at] = found
            rest.remove(found)
    return [paired[at] for at in sorted(paired)]


def _now(session: Session) -> str:
    return datetime.fromtimestamp(session.now(), UTC).strftime(_FORMAT)


def _as_written(time: str) -> str:
    return datetime.fromisoformat(time).strftime(_FORMAT)
