"""Postgres::Grant."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, LiteralString, NamedTuple

from psycopg import sql
from stoker.plugin import Context, Invalid, Length, Normalize, Refused, prop

from stoker_postgres.base import Object
from stoker_postgres.names import (
    PUBLIC,
    DatabaseId,
    GranteeId,
    SchemaId,
    TableId,
    grant_key,
    oid_of,
    role_name,
)
from stoker_postgres.server import Connection, Row


class _TargetType(NamedTuple):
    """A type of object on which privileges can be granted."""

    privileges: tuple[LiteralString, ...]
    query: LiteralString
    """For an OID: the parts of the object's name, its owner, and its list of privileges."""


_TARGET_TYPES: Mapping[LiteralString, _TargetType] = {
    "DATABASE": _TargetType(
        ("CONNECT", "CREATE", "TEMPORARY"),
        """SELECT ARRAY[datname] AS path, datdba AS owner,
            coalesce(datacl, acldefault('d', datdba)) AS acl
        FROM pg_database WHERE oid::text = %s""",
    ),
    "SCHEMA": _TargetType(
        ("CREATE", "USAGE"),
        """SELECT ARRAY[nspname] AS path, nspowner AS owner,
            coalesce(nspacl, acldefault('n', nspowner)) AS acl
        FROM pg_namespace WHERE oid::text = %s""",
    ),
    "TABLE": _TargetType(
        ("DELETE", "INSERT", "REFERENCES", "SELECT", "TRIGGER", "TRUNCATE", "UPDATE"),
        """SELECT ARRAY[nspname, relname] AS path, relowner AS owner,
            coalesce(relacl, acldefault('r', relowner)) AS acl
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE pg_class.oid::text = %s""",
    ),
}


def _as_set(privileges: list[str]) -> list[str]:
    return sorted({each.upper() for each in privileges})


class Grant(Object):
    """All the privileges that one role has from the owner of a database, a schema or a table.

    What others have passed on to the role, and what it has through its groups, is left alone.
    """

    kind = "GRANT"

    role: GranteeId = prop("Who gets them, by name or OID; `public` stands for every role.")
    privileges: Annotated[list[str], Length(min=1), Normalize(_as_set)] = prop(
        "Such as CONNECT on a database, USAGE on a schema, or SELECT on a table.",
        update_allowed=True,
    )
    database: DatabaseId = prop("The database that they are on or within, by name or OID.")
    schema: SchemaId | None = prop(
        "The schema that they are on or within, by name or ID.", default=None
    )
    table: TableId | None = prop("The table or view that they are on.", default=None)
    grant_option: bool = prop("The role may pass them on.", default=False, update_allowed=True)

    @property
    def _object_type(self) -> LiteralString:
        return "TABLE" if self.table else "SCHEMA" if self.schema else "DATABASE"

    @property
    def _target(self) -> str:
        return "/".join(filter(None, [self.schema or self.database, self.table]))

    @property
    def _id(self) -> str:
        return f"{self._target}:{self.role}"

    def validate(self) -> None:
        if self.table and not self.schema:
            raise Invalid("needs the schema that holds it", "table")
        known = _TARGET_TYPES[self._object_type].privileges
        for each in self.privileges:
            if each not in known:
                raise Invalid(
                    f"{each} is not a privilege on a {self._object_type.lower()}",
                    "privileges",
                    hint=f"it has {', '.join(known)}",
                )

    def holds(self) -> Iterable[str]:
        return [grant_key(self._id)]

    def needs(self) -> Iterable[str]:
        return [f"postgres:{kind}:{getattr(self, kind)}" for kind in ("role", "database", "schema")]

    def database_oid(self) -> str:
        return self.database if self.schema else ""

    def lock_key(self, ctx: Context) -> str:
        return self._target  # all the grants on an object are one row of the catalog

    async def _current_grants(self, db: Connection) -> Row | None:
        """The target, with what the role has on it. None if the target is gone."""
        query = f"""
            SELECT path, owner::text = role AS owns,
                array_remove(array_agg(privilege_type ORDER BY privilege_type), NULL) AS privileges,
                array_remove(array_agg(is_grantable), NULL) AS passable
            FROM ({_TARGET_TYPES[self._object_type].query}) AS target
                CROSS JOIN CAST(%s AS text) AS role
                LEFT JOIN aclexplode(acl) ON grantee::text = role AND grantor = owner
            GROUP BY 1, 2"""
        return await db.row(query, oid_of(self._target), self.role)

    async def fetch(self, db: Connection, physical_id: str) -> Row | None:
        live = await self._current_grants(db) if physical_id == self._id else None
        if not live or not live["privileges"]:
            return None
        # Where only some can be passed on, that is drift whichever way is wanted.
        option = all(live["passable"]) if self.grant_option else any(live["passable"])
        return live | {"grant_option": option}

    async def find(self, db: Connection) -> str | None:
        live = await self.fetch(db, self._id)
        return self._id if live and not live["owns"] else None

    def describe(self) -> str:
        return f"a grant to that role on that {self._object_type.lower()}"

    async def create(self, db: Connection) -> None:
        if (live := await self._current_grants(db)) is None:
            raise Refused(f"the {self._object_type.lower()} {self._target} is gone")
        await self.alter(db, live, ())

    async def alter(self, db: Connection, live: Row, changed: Collection[str]) -> None:
        if live["owns"]:
            raise Refused(f"the role owns the {self._object_type.lower()}, so it needs no grant")
        known = _TARGET_TYPES[self._object_type].privileges
        wanted = sql.SQL(", ").join(sql.SQL(each) for each in known if each in self.privileges)
        target, role = self._on(live), await self._to(db)
        for each in known:
            if each in live["privileges"] and each not in self.privileges:
                await db.run("REVOKE {} ON {} FROM {}", sql.SQL(each), target, role)
        if any(live["passable"]) and not self.grant_option:
            await db.run("REVOKE GRANT OPTION FOR {} ON {} FROM {}", wanted, target, role)
        option = sql.SQL("WITH GRANT OPTION" if self.grant_option else "")
        await db.run("GRANT {} ON {} TO {} {}", wanted, target, role, option)
        await self._check(db, self.privileges)

    async def drop(self, db: Connection, live: Row) -> None:
        if not live["owns"]:  # it has come to own the object, and must keep an owner's privileges
            await db.run("REVOKE ALL ON {} FROM {}", self._on(live), await self._to(db))
            await self._check(db, [])

    async def _check(self, db: Connection, expected: list[str]) -> None:
        """To a role that may not give or take a privilege, the server gives only a warning."""
        live = await self.fetch(db, self._id)
        found = (live["privileges"], live["grant_option"]) if live else ([], self.grant_option)
        if found != (expected, self.grant_option):
            raise Refused(
                "the server did not set the privileges; connect as the "
                f"{self._object_type.lower()}'s owner, a member of that role, or a superuser"
            )

    def _on(self, live: Row) -> sql.Composable:
        return sql.SQL(" ").join([sql.SQL(self._object_type), sql.Identifier(*live["path"])])

    async def _to(self, db: Connection) -> str | sql.Composable:
        return sql.SQL("PUBLIC") if self.role == PUBLIC else await role_name(db, self.role)
