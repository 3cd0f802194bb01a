"""Postgres::Extension."""

from collections.abc import Collection, Iterable

from psycopg import sql
from stoker.plugin import Attribute, Proposal, Refused, Verdict, is_known, prop

from stoker_postgres.base import Object
from stoker_postgres.names import DatabaseId, Name, SchemaId, oid_of, schema_name
from stoker_postgres.server import Connection, Row


class Extension(Object):
    """An extension in one database. Its delete is refused while anything there uses it.

    Those that it requires are not installed for it: give each a resource, and use `depends_on`.
    """

    kind = "EXTENSION"

    database: DatabaseId = prop("The database that holds it, by name or OID.")
    name: Name = prop("Its name, as in pg_available_extensions.")
    schema: SchemaId | None = prop(
        "Where its objects go, by name or ID; by default where it asks to be, or else in public.",
        default=None,
        update_allowed=True,
    )
    version: Name | None = prop(
        "By default, the one that the server prefers at the create.",
        default=None,
        update_allowed=True,
    )

    attributes = {"version": Attribute("The version that is installed.")}

    def holds(self) -> Iterable[str]:
        return [f"postgres:extension:{self.database}:{self.name}"]

    def needs(self) -> Iterable[str]:
        return [f"postgres:database:{self.database}", f"postgres:schema:{self.schema}"]

    def database_oid(self) -> str:
        return self.database

    def describe(self) -> str:
        return f'the extension "{self.name}"'

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        query = """
            SELECT extname AS name, extversion AS version, concat(home, '/', extnamespace) AS schema
            FROM pg_extension, CAST(%s AS text) AS home WHERE concat(home, '/', oid) = %s"""
        return await db.row(query, self.database, physical_id)

    async def find(self, db: Connection) -> str | None:
        found = await db.row("SELECT oid FROM pg_extension WHERE extname = %s", self.name)
        return f"{self.database}/{found['oid']}" if found else None

    async def review_update(self, db: Connection, proposal: Proposal, live: Row) -> Verdict:
        version, schema = proposal.values["version"], proposal.values["schema"]
        if is_known(version) and version not in (None, live["version"]):
            query = """
                SELECT FROM pg_extension_update_paths(%s)
                WHERE source = %s AND target = %s AND path IS NOT NULL"""
            if not await db.rows(query, self.name, live["version"], version):
                raise Refused(
                    f"it has no update from {live['version']} to {version}; use --replace"
                )
        query = "SELECT FROM pg_extension WHERE extname = %s AND extrelocatable"
        moves = "schema" in proposal.changed and schema not in (None, live["schema"])
        is_fixed = moves and not await db.rows(query, self.name)
        return Verdict(forcing=["schema"] if is_fixed else [])

    async def users(self, db: Connection, physical_id: str, proposal: Proposal) -> list[Row]:
        """Its parts are its members and what is internal to those. Anything else is a user."""
        query = """
            WITH RECURSIVE part(classid, objid) AS (
                SELECT 'pg_extension'::regclass::oid, %s::oid
                UNION
                SELECT d.classid, d.objid FROM pg_depend AS d JOIN part
                    ON (d.refclassid, d.refobjid) = (part.classid, part.objid)
                WHERE deptype IN ('e', 'i', 'a')
            )
            SELECT DISTINCT concat(%s::text, '/', coalesce(home.refobjid, d.objid)) AS id,
                pg_describe_object(d.classid, d.objid, d.objsubid) AS called
            FROM pg_depend AS d
                JOIN part ON (d.refclassid, d.refobjid) = (part.classid, part.objid)
                LEFT JOIN pg_depend AS home
                    ON (home.classid, home.objid, home.deptype) = (d.classid, d.objid, 'e')
            WHERE d.deptype = 'n' AND (d.classid, d.objid) NOT IN (SELECT * FROM part)
                AND (home.objid IS NOT NULL OR d.classid IN (
                    'pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass,
                    'pg_extension'::regclass
                ))"""
        return await db.rows(query, oid_of(physical_id), self.database)

    async def create(self, db: Connection) -> None:
        clauses = [sql.SQL("VERSION {}").format(self.version)] if self.version else []
        if self.schema:
            schema = sql.Identifier(await schema_name(db, self.schema))
            clauses.append(sql.SQL("SCHEMA {}").format(schema))
        await db.run("SET LOCAL search_path = public")  # the default for SCHEMA
        await db.run("CREATE EXTENSION {} {}", self.name, sql.SQL(" ").join(clauses))
        await db.run("RESET search_path")

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        if self.version not in (None, live["version"]):
            await db.run("ALTER EXTENSION {} UPDATE TO {}", self.name, sql.Literal(self.version))
        if "schema" in changed and self.schema != live["schema"]:
            schema = await schema_name(db, self.schema) if self.schema else "public"
            query = "SELECT FROM pg_extension WHERE extname = %s AND extrelocatable"
            if self.schema or await db.rows(query, self.name):
                await db.run("ALTER EXTENSION {} SET SCHEMA {}", self.name, schema)
