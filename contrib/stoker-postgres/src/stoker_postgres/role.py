"""Postgres::Role."""

import base64
import hashlib
import hmac
import re
import stringprep
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, LiteralString, Self

from anyio.to_thread import run_sync
from psycopg import sql
from stoker.plugin import Context, Json, Length, Normalize, Proposal, Range, prop

from stoker_postgres.base import Named
from stoker_postgres.names import RoleId, role_name, without_nul
from stoker_postgres.server import Connection, Row, Server

_FLAGS: Mapping[str, tuple[LiteralString, LiteralString]] = {
    "login": ("NOLOGIN", "LOGIN"),
    "superuser": ("NOSUPERUSER", "SUPERUSER"),
    "create_database": ("NOCREATEDB", "CREATEDB"),
    "create_role": ("NOCREATEROLE", "CREATEROLE"),
    "replication": ("NOREPLICATION", "REPLICATION"),
    "inherit": ("NOINHERIT", "INHERIT"),
}


class Role(Named):
    """A user or a group. Its delete is refused while it owns anything, or holds a privilege."""

    kind = "ROLE"

    password: Annotated[str, Length(min=1), Normalize(without_nul)] | None = prop(
        "Only its SCRAM verifier is sent to the server.",
        default=None,
        update_allowed=True,
        secret=True,
    )
    login: bool = prop("It may connect.", default=False, update_allowed=True)
    superuser: bool = prop("It may do anything.", default=False, update_allowed=True)
    create_database: bool = prop("It may create databases.", default=False, update_allowed=True)
    create_role: bool = prop("It may create roles.", default=False, update_allowed=True)
    replication: bool = prop("It may stream the log.", default=False, update_allowed=True)
    inherit: bool = prop("It has the privileges of its groups.", default=True, update_allowed=True)
    connection_limit: Annotated[int, Range(min=-1)] = prop(
        "Connections that it may have at once; -1 for any number.", default=-1, update_allowed=True
    )
    member_of: list[RoleId] | None = prop(
        "All the roles that it belongs to, by name or OID.", default=None, update_allowed=True
    )

    def holds(self) -> Iterable[str]:
        return self.provides()

    def provides(self) -> Iterable[str]:
        return [f"postgres:role:{self.name}"]

    def needs(self) -> Iterable[str]:
        return [f"postgres:role:{each}" for each in self.member_of or ()]

    async def find(self, db: Connection) -> str | None:
        found = await db.row("SELECT oid::text FROM pg_roles WHERE rolname = %s", self.name)
        return found["oid"] if found else None

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        query = """
            SELECT oid::text, rolname AS name, rolcanlogin AS login, rolsuper AS superuser,
                rolcreatedb AS create_database, rolcreaterole AS create_role,
                rolreplication AS replication, rolinherit AS inherit,
                rolconnlimit AS connection_limit,
                ARRAY(
                    SELECT DISTINCT roleid::text FROM pg_auth_members WHERE member = pg_roles.oid
                ) AS member_of
            FROM pg_roles WHERE oid::text = %s"""
        return await db.row(query, physical_id)

    async def users(self, db: Connection, physical_id: str, proposal: Proposal) -> list[Row]:
        query = """
            SELECT dbid::text AS database, concat(nullif(dbid, 0) || '/', objid) AS id,
                CASE WHEN dbid = 0 THEN pg_describe_object(classid, objid, 0)
                    ELSE concat('an object of its own in the database ', datname) END AS called
            FROM pg_shdepend LEFT JOIN pg_database ON pg_database.oid = dbid
            WHERE refclassid = 'pg_authid'::regclass AND refobjid::text = %s AND deptype = 'o'"""
        return [
            each
            for each in await db.rows(query, physical_id)
            if not any(peer.leaving for peer in proposal.managed(each["database"]))
        ]

    async def handle_update(self, ctx: Context, old: Self) -> None:
        async with self.transaction(ctx) as db:
            live = await self.get(db, ctx.id)
            # It stays in the roles to which someone else added it.
            written = {*(old.member_of or ()), *(self.member_of or ())}
            await self.alter(db, live | {"member_of": written & {*live["member_of"]}}, ctx.changed)

    async def create(self, db: Connection) -> None:
        await db.run("CREATE ROLE {}", self.name)
        live = await self.get(db, str(await self.find(db)))
        await self.alter(db, live, ("password", "member_of"))

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        await self.rename(db, live, self.name)
        # Only those that differ: even to say NOSUPERUSER takes a superuser.
        for flag, words in _FLAGS.items():
            if (wanted := getattr(self, flag)) != live[flag]:
                await db.run("ALTER ROLE {} {}", self.name, sql.SQL(words[wanted]))
        if self.connection_limit != live["connection_limit"]:
            limit = sql.Literal(self.connection_limit)
            await db.run("ALTER ROLE {} CONNECTION LIMIT {}", self.name, limit)
        # A rename clears a password that is stored as MD5, as an imported role's may be.
        if "password" in changed or (self.password and "name" in changed):
            verifier = self.password and await db.scram_verifier(self.password)
            await db.run("ALTER ROLE {} PASSWORD {}", self.name, sql.Literal(verifier))
        if "member_of" in changed:
            groups, present = set(self.member_of or ()), set(live["member_of"])
            for each in present - groups:
                await db.run("REVOKE {} FROM {}", await role_name(db, each), self.name)
            for each in groups - present:
                await db.run("GRANT {} TO {}", await role_name(db, each), self.name)

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        seen = dict(await super().observe(ctx))
        if self.member_of and set(seen["member_of"]) == set(self.member_of):
            seen["member_of"] = self.member_of
        if self.member_of is None and ctx.peer(ctx.id):  # an import leaves them as they are
            seen["member_of"] = (await self.read(ctx))["member_of"] or None
        if self.password and not await self._has_password(ctx, self.password):
            seen["password"] = "(another)"
        return seen

    async def _has_password(self, ctx: Context, password: str) -> bool:
        """True, too, where the verifier cannot be read: that takes a superuser."""
        async with ctx.client(Server).connect(ctx) as db:
            if not await db.rows("SELECT WHERE has_table_privilege('pg_authid', 'SELECT')"):
                return True
            found = await db.row("SELECT rolpassword FROM pg_authid WHERE oid::text = %s", ctx.id)
        return await run_sync(_verifies, (found and found["rolpassword"]) or "", password)


def _verifies(verifier: str, password: str) -> bool:
    """Whether a SCRAM verifier (RFC 5803) was made from the password."""
    if not (parts := re.fullmatch(r"SCRAM-SHA-256\$(\d+):(.+)\$.+:(.+)", verifier)):
        return False
    rounds, salt, server_key = int(parts[1]), base64.b64decode(parts[2]), base64.b64decode(parts[3])
    # PostgreSQL takes a password as SASLprep leaves it, or as it is where SASLprep refuses it.
    spaced = (" " if stringprep.in_table_c12(each) else each for each in password)
    visible = "".join(each for each in spaced if not stringprep.in_table_b1(each))
    for spelling in {password, unicodedata.normalize("NFKC", visible)}:
        salted = hashlib.pbkdf2_hmac("sha256", spelling.encode(), salt, rounds)
        if hmac.digest(salted, b"Server Key", "sha256") == server_key:
            return True
    return False
