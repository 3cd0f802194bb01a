"""Postgres::Schema."""

from collections.abc import Collection, Iterable

from stoker.plugin import Proposal, prop

from stoker_postgres.base import Named
from stoker_postgres.names import DatabaseId, RoleId, join_owner, oid_of
from stoker_postgres.server import Connection, Row


class Schema(Named):
    """A namespace within a database. Its delete is refused while there is anything in it."""

    kind = "SCHEMA"

    database: DatabaseId = prop("The database that holds it, by name or OID.")
    owner: RoleId | None = prop(
        "The role that owns it, by name or OID; by default the one that is connected.",
        default=None,
        update_allowed=True,
    )

    def holds(self) -> Iterable[str]:
        return [f"postgres:schema:{self.database}:{self.name}"]

    def provides(self) -> Iterable[str]:
        return [f"postgres:schema:{self.name}"]

    def needs(self) -> Iterable[str]:
        return [f"postgres:database:{self.database}", f"postgres:role:{self.owner}"]

    def database_oid(self) -> str:
        return self.database

    async def find(self, db: Connection) -> str | None:
        found = await db.row("SELECT oid FROM pg_namespace WHERE nspname = %s", self.name)
        return f"{self.database}/{found['oid']}" if found else None

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        query = """
            SELECT oid::text, nspname AS name, nspowner::text AS owner
            FROM pg_namespace WHERE concat(%s::text, '/', oid) = %s"""
        return await db.row(query, self.database, physical_id)

    async def users(self, db: Connection, physical_id: str, proposal: Proposal) -> list[Row]:
        query = """
            SELECT concat(%s::text, '/', objid) AS id,
                pg_describe_object(classid, objid, 0) AS called
            FROM pg_depend AS inside
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid::text = %s AND deptype = 'n'
                AND NOT EXISTS (
                    SELECT FROM pg_depend
                    WHERE (classid, objid) = (inside.classid, inside.objid)
                        AND deptype IN ('e', 'i')
                )"""
        return await db.rows(query, self.database, oid_of(physical_id))

    async def create(self, db: Connection) -> None:
        await db.run(
            "CREATE SCHEMA {} AUTHORIZATION {}", self.name, await join_owner(db, self.owner)
        )

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        await self.rename(db, live, self.name)
        if "owner" in changed:
            await self.set_owner(db, self.owner)
