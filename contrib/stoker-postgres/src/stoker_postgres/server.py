"""The client for a PostgreSQL server, and the translation of its errors for the engine."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, LiteralString, Self

import anyio
import psycopg
from anyio.to_thread import run_sync
from psycopg import errors, pq, sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row
from stoker.plugin import Busy, Client, NotFound, OutcomeUnknown, Refused, ResourceError, Session

from stoker_postgres import tenants

Row = dict[str, Any]

_CONNECTIONS = 8
_OPTIONS = (
    # Whoever may create a function in another schema could otherwise have it run with our rights.
    "-c search_path=pg_catalog "
    # The engine waits instead, and shows what for.
    "-c lock_timeout=5s "
    # A paused engine must not keep its locks from the one that takes over.
    "-c idle_in_transaction_session_timeout=30s -c idle_session_timeout=30s"
)
_TRANSIENT = (
    errors.LockNotAvailable,
    errors.ObjectInUse,
    errors.DeadlockDetected,
    errors.SerializationFailure,
)


class Connection:
    """One connection. It quotes text in a statement as a name, and binds text in a query."""

    def __init__(self, raw: psycopg.Connection[Row]) -> None:
        self._raw = raw

    async def run(self, statement: LiteralString, *parts: str | sql.Composable) -> None:
        quoted = [sql.Identifier(each) if isinstance(each, str) else each for each in parts]
        await run_sync(self._raw.execute, sql.SQL(statement).format(*quoted))

    async def rows(self, query: LiteralString, *values: object) -> list[Row]:
        return await run_sync(lambda: self._raw.execute(query, values).fetchall())

    async def row(self, query: LiteralString, *values: object) -> Row | None:
        return next(iter(await self.rows(query, *values)), None)

    async def lock(self, key: str) -> None:
        """Wait for any other connection that has the key, and keep it until this one closes."""
        await self.rows("SELECT pg_advisory_lock(hashtextextended(%s, 0))", f"stoker:{key}")

    async def scram_verifier(self, password: str) -> str:
        """The verifier that the server stores, made here so that it never sees the password."""
        encrypt = self._raw.pgconn.encrypt_password
        return (await run_sync(encrypt, password.encode(), b"", b"scram-sha-256")).decode()


class Server(Client):
    """One PostgreSQL server. A host may pass its own: `Engine(..., clients=[Server(url)])`.

    Each call has a connection of its own, since an idle one would keep its database from being
    renamed or dropped.
    """

    def __init__(self, url: str, password: str | None = None) -> None:
        given = _parse(url)
        defaults = {"application_name": "stoker", "connect_timeout": "10"}
        fixed = {"client_encoding": "utf8", "options": f"{given.get('options', '')} {_OPTIONS}"}
        self._parameters = defaults | given | fixed | ({"password": password} if password else {})
        self._identity = ""
        self._reached = False

    @classmethod
    def create(cls, session: Session) -> Self:
        settings = session.settings("postgres")
        if unknown := sorted(settings.keys() - {"url", "password"}):
            raise Refused(f"there is no setting postgres.{unknown[0]}; it has url and password")
        if not settings.get("url"):
            raise Refused(
                "the setting postgres.url is missing; set STOKER_POSTGRES__URL, "
                "for example to postgresql://admin@localhost/postgres"
            )
        if not session.may_use_host_credentials:
            tenants.refuse_host_files(_parse(settings["url"]))
        return cls(settings["url"], settings.get("password"))

    async def identity(self, session: Session) -> str:
        """What the server was given by `initdb`. It outlasts a new address and a failover."""
        if not self._identity:
            async with self.connect(session) as db:
                (found,) = await db.rows("SELECT system_identifier FROM pg_control_system()")
            self._identity = str(found["system_identifier"])
        return self._identity

    @asynccontextmanager
    async def connect(self, session: Session, database: str = "") -> AsyncIterator[Connection]:
        """To the database with that OID; by default, to the one that the URL names."""
        is_tenant = not session.may_use_host_credentials
        parameters = tenants.isolated(self._parameters) if is_tenant else self._parameters
        if database:
            async with self.connect(session) as db:
                query = "SELECT datname FROM pg_database WHERE oid::text = %s"
                if (found := await db.row(query, database)) is None:
                    raise NotFound(f"there is no database with the OID {database}")
            parameters = parameters | {"dbname": found["datname"]}
        address = "postgres", parameters.get("host"), parameters.get("port")
        async with session.limit(address, _CONNECTIONS):
            raw = await run_sync(self._open, make_conninfo("", **parameters))
            try:
                if is_tenant and tenants.is_login_of_process(raw):
                    raise Refused(
                        f'the server asked no password of "{raw.info.user}", who is the host\'s '
                        "own user; a tenant needs a role of its own"
                    )
                yield Connection(raw)
            except psycopg.Error as error:
                raise _translate_error(error, raw.broken) from None
            finally:
                with anyio.CancelScope(shield=True):
                    await run_sync(raw.close)

    def _open(self, conninfo: str) -> psycopg.Connection[Row]:
        try:
            raw = psycopg.connect(conninfo, autocommit=True, row_factory=dict_row)
        except psycopg.Error as error:
            reason = f"cannot connect to PostgreSQL: {str(error).splitlines()[0]}"
            # A server that was there a moment ago is probably restarting.
            restarting = self._reached and pq.PGconn.ping(conninfo.encode()) != pq.Ping.OK
            raise (Busy if restarting else Refused)(reason) from None
        self._reached = True
        return raw


def _parse(url: str) -> dict[str, str]:
    # libpq's own complaints quote the text, and so may quote a password.
    refusal = Refused(
        "postgres.url is not a connection URL such as postgresql://user:password@host:5432/name; "
        "in a password, write @ as %40, / as %2F and % as %25"
    )
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise refusal from None
    if re.match(r"\w+://([^@?]*/|[^@]*@)[^?]*@", url):
        raise refusal  # libpq would take a part of the password for the host or the database
    return given


def _translate_error(error: psycopg.Error, broken: bool) -> ResourceError:
    if broken:
        return OutcomeUnknown("the connection to PostgreSQL was lost")
    # Not `str(error)`, which may quote the statement.
    reason = error.diag.message_primary or str(error)
    if detail := error.diag.message_detail:
        reason += f" ({'; '.join(detail.splitlines())})"
    # Two changes to one row of a catalog do not queue, and the loser's error has no code.
    is_transient = isinstance(error, _TRANSIENT) or reason.startswith("tuple concurrently")
    is_granted_meanwhile = error.diag.constraint_name == "pg_auth_members_role_member_index"
    return Busy(reason) if is_transient or is_granted_meanwhile else Refused(reason)
