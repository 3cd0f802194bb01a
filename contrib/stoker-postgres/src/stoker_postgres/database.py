"""Postgres::Database."""

from collections.abc import Collection, Iterable
from typing import Annotated, LiteralString

from psycopg import sql
from stoker.plugin import Action, Context, Normalize, Range, prop

from stoker_postgres.base import Named
from stoker_postgres.names import Name, RoleId, join_owner
from stoker_postgres.server import Connection, Row


class Database(Named):
    """A database. Its delete takes all that is in it; a change never replaces it.

    CREATE DATABASE cannot be part of a transaction. So the database is made under a name that
    holds the create's token, by which it can be found after a crash, and is then renamed.
    """

    kind = "DATABASE"

    owner: RoleId | None = prop(
        "The role that owns it, by name or OID; by default the one that is connected.",
        default=None,
        update_allowed=True,
    )
    connection_limit: Annotated[int, Range(min=-1)] = prop(
        "Connections that it takes at once; -1 for any number.", default=-1, update_allowed=True
    )
    force: bool = prop(
        "Its delete ends the sessions that use it, instead of waiting for them.",
        default=False,
        update_allowed=True,
    )
    template: Name = prop("The database to copy.", default="template0", immutable=True)
    encoding: Annotated[Name, Normalize(str.upper)] | None = prop(
        "Such as UTF8; by default the template's.", default=None, immutable=True
    )
    locale: Name | None = prop(
        "How its text sorts, such as C; by default as the template's.", default=None, immutable=True
    )

    def holds(self) -> Iterable[str]:
        return self.provides()

    def provides(self) -> Iterable[str]:
        return [f"postgres:database:{self.name}"]

    def needs(self) -> Iterable[str]:
        return [f"postgres:role:{self.owner}", f"postgres:database:{self.template}"]

    async def find(self, db: Connection) -> str | None:
        return await _oid(db, self.name)

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        # The server has several names for one encoding, and the template's own is no drift.
        query = """
            SELECT oid::text, datname AS name, datdba::text AS owner, datcollate AS locale,
                datconnlimit AS connection_limit,
                CASE WHEN encoding = pg_char_to_encoding(wanted) THEN wanted
                    ELSE pg_encoding_to_char(encoding) END AS encoding
            FROM pg_database, CAST(%s AS name) AS wanted WHERE oid::text = %s"""
        return await db.row(query, self.encoding, physical_id)

    async def handle_create(self, ctx: Context) -> str:
        async with self.connect(ctx) as db:
            await self.require_absent(db)
            options: dict[LiteralString, sql.Composable] = {
                "OWNER": sql.Identifier(await join_owner(db, self.owner)),
                "TEMPLATE": sql.Identifier(self.template),
            }
            if self.encoding:
                options["ENCODING"] = sql.Literal(self.encoding)
            if self.locale:
                options["LOCALE"] = sql.Literal(self.locale)
            clauses = (sql.SQL(" ").join([sql.SQL(key), value]) for key, value in options.items())
            # Saved under the lock, so that an engine which has been replaced gets no further.
            await ctx.save(draft=f"stoker_new_{ctx.token}")
            await db.run("CREATE DATABASE {} {}", ctx.data["draft"], sql.SQL(" ").join(clauses))
            return str(await _oid(db, ctx.data["draft"]))

    async def find_created(self, ctx: Context) -> str | None:
        if "draft" not in ctx.data:
            return None
        async with self.connect(ctx) as db:
            return await _oid(db, ctx.data["draft"])

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is Action.CREATE:
            async with self.transaction(ctx) as db:
                await self.alter(db, await self.get(db, ctx.id), ())
        return True

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        await self.rename(db, live, self.name)
        if self.connection_limit != live["connection_limit"]:
            limit = sql.Literal(self.connection_limit)
            await db.run("ALTER DATABASE {} CONNECTION LIMIT {}", self.name, limit)
        if "owner" in changed:
            await self.set_owner(db, self.owner)

    async def drop(self, db: Connection, live: Row) -> None:
        await db.run("DROP DATABASE {} {}", live["name"], sql.SQL("(FORCE)" if self.force else ""))


async def _oid(db: Connection, name: str) -> str | None:
    found = await db.row("SELECT oid::text FROM pg_database WHERE datname = %s", name)
    return found["oid"] if found else None
