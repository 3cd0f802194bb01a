"""Database instances."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Invalid,
    Json,
    Length,
    Peer,
    Proposal,
    Range,
    Refused,
    Resolve,
    ResourceError,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import steps
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.trove import INSTANCES, FlavorId, Trove, check_datastore
from stoker_openstack.marks import AsName
from stoker_openstack.rest import RestResource
from stoker_openstack.states import States
from stoker_openstack.trove import contents, nics
from stoker_openstack.trove.contents import Database, User
from stoker_openstack.verdicts import are_known, foreign

Name = Annotated[str, Length(max=255)]

_INHERITED = ("flavor", "size", "datastore_type", "datastore_version")
"""What a replica takes from its source."""


class Instance(RestResource):
    """A database server that Trove runs."""

    name: Name | None = prop(
        "Its name; by default a unique one.", default=None, update_allowed=True
    )
    flavor: FlavorId = prop("Its flavor. A change restarts it.", update_allowed=True)
    size: Annotated[int, Range(1, 150)] = prop(
        "The GiB of its volume. It grows in place, and cannot shrink.", update_allowed=True
    )
    datastore_type: Name | None = prop("Its software, such as mysql.", default=None)
    datastore_version: Name | None = prop("That software's version.", default=None)
    networks: nics.Nics = prop(
        "A list of its one network; by default the project's only one.", default=[]
    )
    databases: list[Database] = prop(
        "Its databases. One that is removed is dropped.", default=[], update_allowed=True
    )
    users: list[User] = prop("Its accounts.", default=[], update_allowed=True)
    availability_zone: Zone | None = prop("The zone to make it in.", default=None)
    restore_point: str | None = prop("The ID of a backup to start from.", default=None)
    replica_of: Annotated[str, Resolve(INSTANCES.find)] | None = prop(
        "An instance to replicate, whose flavor, size and datastore it then has.", default=None
    )
    replica_count: (
        Annotated[int, Range(max=1, description="must be 1; use a group for more")] | None
    ) = prop(
        "Must be 1, since a resource stands for one instance.", default=None, update_allowed=True
    )

    attributes = {
        "hostname": Attribute("Its name in DNS, or its address if the cloud gives it no name."),
        "href": Attribute("Its URL in Trove's API."),
    }

    collection = INSTANCES
    mark = AsName()
    # One whose server has failed reads as ERROR for the whole of its delete.
    states = States(
        ready=("ACTIVE", "HEALTHY", "RESTART_REQUIRED"), failed=("ERROR", "FAILED"), lag=600
    )
    whole_replies = False

    def validate(self) -> None:
        if self.datastore_version and not self.datastore_type:
            raise Invalid('needs "datastore_type"', "datastore_version")
        if self.replica_of and (self.databases or self.users):
            raise Invalid("a replica has the databases and users of its source", "replica_of")
        names = {each.name for each in self.databases}
        for at, user in enumerate(self.users):
            for name in sorted({*user.databases} - names):
                raise Invalid(f'"{name}" is not one of the databases', "users", at, "databases")

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        yield from nics.needed(self.networks)

    def holds(self) -> Iterable[str]:
        return nics.held(self.networks)

    def fields(self) -> dict[str, Json]:
        datastore = {"type": self.datastore_type, "version": self.datastore_version}
        own = {
            "flavorRef": self.flavor,
            "volume": {"size": self.size},
            "datastore": {key: each for key, each in datastore.items() if each},
            "databases": [dump(each) for each in self.databases],
            "users": [each.request() for each in self.users],
            "restorePoint": self.restore_point and {"backupRef": self.restore_point},
        }
        fields: dict[str, Json] = {"name": self.name, "availability_zone": self.availability_zone}
        fields |= {"replica_of": self.replica_of} if self.replica_of else own
        return {key: each for key, each in fields.items() if each}

    def body(self, ctx: Context) -> dict[str, Json]:
        return {"name": ctx.physical_name} | self.fields()

    def is_ready(self, ctx: Context, live: Json) -> bool:
        try:
            return super().is_ready(ctx, live)
        except ResourceError as error:
            raise ResourceError(
                f"{error}; {live.get('fault', {}).get('message', 'Trove gives no reason')}"
            ) from None

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name in _INHERITED and self.replica_of:
            return True
        if name.startswith("datastore_"):
            return proposal.values[name] in (None, "", _settings(live)[name])
        if name == "availability_zone":
            return not self.availability_zone
        return (
            name in proposal.forcing
            and not proposal.values[name]
            and not dump(self.stored(proposal))[name]
        )

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        if self.datastore_type:
            await check_datastore(ctx, self.datastore_type, self.datastore_version)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict | None:
        if proposal.changed != {"name"}:
            self.states.refuse_if_failed(live)
        if (
            "size" in proposal.changed
            and are_known(proposal, "size")
            and self.size < live["volume"]["size"]
        ):
            raise Refused("its volume cannot shrink; use --replace, which gives up the data")
        if "databases" not in proposal.changed:
            return None
        had = {each.name: each for each in self.stored(proposal).databases}
        if not are_known(proposal, "databases"):
            return Verdict(erases="some of its databases" if had else "", certain=False)
        for each in self.databases:
            if had.get(each.name, each) != each:
                raise Refused(f'Trove cannot change the encoding of the database "{each.name}"')
        dropped = sorted(had.keys() - {each.name for each in self.databases})
        return Verdict(erases=" and ".join(f'its database "{name}"' for name in dropped))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        replicas = (await INSTANCES.show(ctx, current.id)).get("replicas", ())
        return Verdict(dependants=foreign(proposal, "replica", (each["id"] for each in replicas)))

    async def lasting_attributes(
        self, ctx: Session, changed: frozenset[str], live: Json
    ) -> dict[str, Json]:
        return _attributes(live)

    async def handle_create(self, ctx: Context) -> str:
        requests = await nics.requests(ctx, self.networks)
        return await self.send_create(
            ctx, self.body(ctx) | ({"nics": requests} if requests else {})
        )

    async def handle_update(self, ctx: Context, old: Self) -> None:
        # Trove shows no password, so an unfinished update's note of the changed ones is kept.
        had = {each.key(): each.password for each in old.users}
        changed = {each.key() for each in self.users if had.get(each.key()) != each.password}
        await steps.begin(ctx, new_passwords=sorted({*changed, *ctx.data.get("new_passwords", ())}))
        await contents.record(ctx, old.databases, [*old.users, *self.users])
        if "name" in ctx.changed:
            await self.send_changes(ctx, {"name": self.body(ctx)["name"]})

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is not Action.UPDATE:
            return live
        held = _settings(live)
        for name, key in (("size", "volume"), ("flavor", "flavorRef")):
            if name in ctx.changed and not self.replica_of and held[name] != getattr(self, name):
                if steps.was_requested(ctx, name):
                    raise ResourceError(f"Trove could not change the instance's {name}")
                resize = {"resize": {key: self.fields()[key]}}
                await ctx.client(Trove).post(INSTANCES.url(ctx.id, "action"), resize)
                await steps.record_requested(ctx, name)
                return None
        if ctx.changed & {"databases", "users"}:
            await contents.update(ctx, self.databases, self.users)
        await ctx.save(new_passwords=None)
        return live

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        own = dump(self)
        seen = {name: each for name, each in _settings(live).items() if own[name]}
        if self.replica_of:
            return {name: each for name, each in seen.items() if name not in _INHERITED}
        if not self.is_ready(ctx, live):
            return seen  # only a guest that is running can list what it has
        if self.databases:
            held = await contents.databases_of(ctx, ctx.id)
            seen["databases"] = [dump(each) for each in self.databases if each.name in held]
        if self.users:
            grants = await contents.users_of(ctx, ctx.id)
            seen["users"] = [
                dump(each) | {"databases": [n for n in each.databases if n in grants[each.key()]]}
                for each in self.users
                if each.key() in grants
            ]
        return seen

    async def attributes_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return _attributes(live)


def _settings(live: Json) -> dict[str, Json]:
    return {
        "name": live["name"],
        "flavor": str(live["flavor"]["id"]),
        "size": live.get("volume", {}).get("size"),
        "datastore_type": live["datastore"]["type"],
        "datastore_version": live["datastore"]["version"],
    }


def _attributes(live: Json) -> dict[str, Json]:
    return {
        "hostname": live.get("hostname") or next(iter(live.get("ip", ())), None),
        "href": next((each["href"] for each in live["links"] if each["rel"] == "self"), None),
    }
