"""Names, and the look-ups that turn them into OIDs, which a rename leaves as they are."""

from typing import Annotated

from stoker.plugin import Invalid, Normalize, NotFound, Refused, Resolve, Session

from stoker_postgres.server import Connection, Row, Server

PUBLIC = "0"
"""The OID that stands for every role in a list of privileges."""

_LONGEST = 63


def _checked_name(name: str) -> str:
    if not 0 < len(name.encode()) <= _LONGEST:  # the server would cut it short, and go on
        raise Invalid(f"must be from 1 to {_LONGEST} bytes long")
    return without_nul(name)


def without_nul(text: str) -> str:
    if "\0" in text:
        raise Invalid("must not hold a NUL character")
    return text


def _only(kind: str, value: str, found: list[Row]) -> str:
    if not found:
        raise NotFound(f'there is no {kind} "{value}"')
    if len(found) > 1:
        ids = " and ".join(each["id"] for each in found)
        raise Refused(f'"{value}" is the name of one {kind} and the OID of another: see {ids}')
    return str(found[0]["id"])


async def find_role(session: Session, value: str) -> str:
    query = "SELECT oid::text AS id FROM pg_roles WHERE %s IN (rolname::text, oid::text)"
    async with session.client(Server).connect(session) as db:
        return _only("role", value, await db.rows(query, value))


async def find_grantee(session: Session, value: str) -> str:
    return PUBLIC if value in ("public", PUBLIC) else await find_role(session, value)


async def find_database(session: Session, value: str) -> str:
    query = "SELECT oid::text AS id FROM pg_database WHERE %s IN (datname::text, oid::text)"
    async with session.client(Server).connect(session) as db:
        return _only("database", value, await db.rows(query, value))


async def find_schema(session: Session, value: str, database: str) -> str:
    query = """
        SELECT id FROM pg_namespace, concat(%s::text, '/', oid) AS id
        WHERE %s IN (nspname::text, id)"""
    async with session.client(Server).connect(session, database) as db:
        return _only("schema", value, await db.rows(query, database, value))


async def find_table(session: Session, value: str, database: str, schema: str | None) -> str:
    if schema is None:
        raise Invalid("needs the schema that holds it")
    query = """
        SELECT oid::text AS id FROM pg_class
        WHERE relnamespace::text = %s AND relkind IN ('r', 'p', 'v', 'm', 'f')
            AND %s IN (relname::text, oid::text)"""
    async with session.client(Server).connect(session, database) as db:
        return _only("table", value, await db.rows(query, oid_of(schema), value))


Name = Annotated[str, Normalize(_checked_name)]
RoleId = Annotated[Name, Resolve(find_role)]
GranteeId = Annotated[Name, Resolve(find_grantee)]
DatabaseId = Annotated[Name, Resolve(find_database)]
SchemaId = Annotated[Name, Resolve(find_schema, within="database")]
TableId = Annotated[Name, Resolve(find_table, within=("database", "schema"))]


def grant_key(grant_id: str) -> str:
    """Return the key that a grant `holds`."""
    return f"postgres:grant:{grant_id}"


def oid_of(physical_id: str) -> str:
    """An object within a database has the ID `DATABASE/OID`."""
    return physical_id.rpartition("/")[2]


async def role_name(db: Connection, oid: str | None) -> str:
    """None stands for the role that is connected."""
    query = """
        SELECT rolname FROM pg_roles
        WHERE coalesce(oid::text = %s, rolname = current_user)"""
    # Not `NotFound`, which would say that the resource itself is gone.
    if (found := await db.row(query, oid)) is None:
        raise Refused(f"the role with the OID {oid} is gone")
    return str(found["rolname"])


async def join_owner(db: Connection, oid: str | None) -> str:
    """Return an owner's name, once the connected role has that owner's rights.

    Only a superuser may give an object to a role, or change what that role owns, without being a
    member of it. The membership stays, since every later change needs it, and ends with the role.
    """
    name = await role_name(db, oid)
    # From version 16, one membership may pass a role's rights on, and another allow SET ROLE.
    query = """
        SELECT FROM CAST(%s AS name) AS role, current_setting('server_version_num') AS version
        WHERE pg_has_role(role, 'USAGE')
            AND pg_has_role(role, CASE WHEN version::int < 160000 THEN 'MEMBER' ELSE 'SET' END)"""
    if not await db.rows(query, name):
        await db.run("GRANT {} TO CURRENT_USER", name)
    return name


async def schema_name(db: Connection, schema: str) -> str:
    found = await db.row("SELECT nspname FROM pg_namespace WHERE oid::text = %s", oid_of(schema))
    if found is None:
        raise Refused(f"the schema {schema} is gone")
    return str(found["nspname"])
