"""The life cycle that the five types share."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import ClassVar, LiteralString, Self

from psycopg import sql
from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Resource,
    Session,
    Verdict,
    dump,
    is_known,
    prop,
)

from stoker_postgres.names import Name, grant_key, join_owner, oid_of
from stoker_postgres.server import Connection, Row, Server


class Object(Resource, create_grace=0):
    """The base class of an object in a server's catalog, which is identified by its OID.

    A create saves the new ID in the ledger before it commits. After a crash, `find_created` looks
    for exactly that ID, so it never takes an object that someone else made with the same name.
    """

    kind: ClassVar[LiteralString]
    """As SQL spells it."""

    async def find(self, db: Connection) -> str | None:
        """Return the ID of the object that now has this one's name or target, whoever made it."""
        raise NotImplementedError

    async def create(self, db: Connection) -> None:
        raise NotImplementedError

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        """The object's properties and attributes, as the catalog has them."""
        raise NotImplementedError

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        """Bring the object from `live` to what is wanted, in the properties that have changed."""
        raise NotImplementedError

    async def drop(self, db: Connection, live: Row) -> None:
        await db.run("DROP {} {}", sql.SQL(self.kind), live["name"])

    def database_oid(self) -> str:
        """The OID of the database that holds it; empty if it belongs to the whole server."""
        return ""

    def describe(self) -> str:
        raise NotImplementedError

    def lock_key(self, ctx: Context) -> str:
        return ctx.token

    @asynccontextmanager
    async def connect(self, ctx: Context) -> AsyncIterator[Connection]:
        """Connect and take the object's lock, which waits out any call whose engine has died."""
        async with ctx.client(Server).connect(ctx, self.database_oid()) as db:
            await db.lock(self.lock_key(ctx))
            yield db

    @asynccontextmanager
    async def transaction(self, ctx: Context) -> AsyncIterator[Connection]:
        async with self.connect(ctx) as db:
            await db.run("BEGIN")
            yield db
            await db.run("COMMIT")  # without it, closing the connection rolls back

    async def get(self, db: Connection, physical_id: str) -> Row:
        if (live := await self.fetch(db, physical_id)) is None:
            other = await self.find(db)
            hint = f"; {self.describe()} has the ID {other}" if other else ""
            raise NotFound(f"there is no {self.kind.lower()} with the ID {physical_id}{hint}")
        return live

    async def require_absent(self, db: Connection) -> None:
        if other := await self.find(db):
            raise Refused(f"{self.describe()} already exists; to take it over, import {other}")

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        own, is_update = proposal.current, proposal.action is Action.UPDATE
        if proposal.action is Action.ADOPT or (
            is_update and (proposal.forcing or not proposal.changed)
        ):
            return None
        async with ctx.client(Server).connect(ctx, self.database_oid()) as db:
            if proposal.action is Action.CREATE or own is None:
                return Verdict(conflicts=await self.namesakes(db, proposal))
            live = await self.get(db, own.id)
            if is_update:
                verdict = await self.review_update(db, proposal, live)
                kept = own.attributes.keys() - proposal.changed
                return verdict._replace(attributes={name: own.attributes[name] for name in kept})
            # The stack's own objects refer to it in the template, and so leave it in time.
            users = await self.users(db, own.id, proposal)
            return Verdict(
                dependants=[each["called"] for each in users if not proposal.managed(each["id"])]
            )

    async def namesakes(self, db: Connection, proposal: Proposal) -> list[str]:
        """Name the stack's object that has this one's name, and refuse someone else's."""
        if (other := await self.find(db)) and proposal.managed(other):
            return [other]
        await self.require_absent(db)
        return []

    async def review_update(self, db: Connection, proposal: Proposal, live: Row) -> Verdict:
        """Refuse an update that is bound to fail, and name what is in its way."""
        return Verdict()

    async def users(self, db: Connection, physical_id: str, proposal: Proposal) -> list[Row]:
        """Return the objects that keep it from being dropped, each with `id` and `called`."""
        return []

    async def handle_create(self, ctx: Context) -> str:
        async with self.transaction(ctx) as db:
            await self.require_absent(db)
            await self.create(db)
            made = str(await self.find(db))
            await ctx.save(made=made)
        return made

    async def find_created(self, ctx: Context) -> str | None:
        if made := ctx.data.get("made"):
            try:
                async with self.connect(ctx) as db:
                    return made if await self.fetch(db, made) else None
            except NotFound:  # nor is its database there
                pass
        return None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        async with self.transaction(ctx) as db:
            await self.alter(db, await self.get(db, ctx.id), ctx.changed)

    async def handle_delete(self, ctx: Context) -> None:
        if ctx.id:
            async with self.connect(ctx) as db:
                await self.drop(db, await self.get(db, ctx.id))

    async def read(self, ctx: Context) -> Json:
        async with ctx.client(Server).connect(ctx, self.database_oid()) as db:
            return await self.get(db, ctx.id)

    async def handle_import(self, ctx: Context) -> None:
        await self.read(ctx)

    async def get_scope(self, ctx: Session) -> str:
        return f"postgres:{await ctx.client(Server).identity(ctx)}"


class Named(Object):
    """An object whose name is unique where it lives, and can change."""

    name: Name = prop("Its name.", update_allowed=True)

    attributes = {"name": Attribute("Its name."), "oid": Attribute("Its OID.")}

    def describe(self) -> str:
        return f'the {self.kind.lower()} "{self.name}"'

    async def rename(self, db: Connection, live: Row, name: str) -> None:
        if live["name"] != name:
            await db.run("ALTER {} {} RENAME TO {}", sql.SQL(self.kind), live["name"], name)

    async def set_owner(self, db: Connection, owner: str | None) -> None:
        name = await join_owner(db, owner)
        await db.run("ALTER {} {} OWNER TO {}", sql.SQL(self.kind), self.name, name)

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """It frees its name by taking a spare one, so its content stays until it is deleted."""
        is_wanted = dump(other.resource).get("name") == self.name
        return {"name": f"stoker_old_{oid_of(own.id)}"} if is_wanted else {}

    async def review_update(self, db: Connection, proposal: Proposal, live: Row) -> Verdict:
        assert proposal.current
        is_renamed = "name" in proposal.changed and is_known(proposal.values["name"])
        names = await self.namesakes(db, proposal) if is_renamed else []
        # A new owner's grant would be lost among an owner's privileges, so it is revoked first.
        owner = proposal.values.get("owner") if "owner" in proposal.changed else None
        grant = grant_key(f"{proposal.current.id}:{owner}")
        return Verdict(conflicts=[*names, grant] if proposal.managed(grant) else names)

    async def handle_reclaim(self, ctx: Context) -> None:
        async with self.transaction(ctx) as db:
            await self.rename(db, await self.get(db, ctx.id), self.name)

    def predict(self) -> Mapping[str, Json]:
        return {"name": self.name}
