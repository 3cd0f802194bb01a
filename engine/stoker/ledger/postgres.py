"""The ledger in PostgreSQL, which the engines of several machines share."""

from __future__ import annotations

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final, TypeVar

import anyio
import anyio.to_thread

from stoker.errors import StoreError
from stoker.ledger import migrations, updates
from stoker.ledger.sql import SqlStore
from stoker.ledger.store import Lease, Writes
from stoker.ledger.tables import TABLES, Connection, Cursor, Transaction, make_tables, new_format

# `from stoker import *` imports this module, so a missing extra is reported by the constructor.
_import_error: ImportError | None = None
try:
    import psycopg
    from psycopg import errors, sql
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    from stoker.ledger.leases import IS_LOCKED, Leases, Session
    from stoker.ledger.poolers import is_pooled, shares_sessions
except ImportError as error:
    _import_error = error

T = TypeVar("T")

_log = logging.getLogger("stoker")

_OLDEST_SERVER = 14  # for idle_session_timeout
# Each setting lasts for one transaction, so none can reach a program that shares a pooler.
_SETTINGS: Final = """
    SET LOCAL search_path = {schema};
    SET LOCAL idle_in_transaction_session_timeout = {bound};
    SET LOCAL lock_timeout = {bound}"""
_READ: Final = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}"
_WRITE: Final = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS};
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'"""
_WRITE_EXCLUSIVE: Final = f"{_WRITE}; LOCK TABLE stoker_format"  # every transaction reads it first
_TRANSIENT_ERRORS = (
    "55P03",  # lock_not_available
    "40P01",  # deadlock_detected
    "40001",  # serialization_failure
    "25006",  # read_only_sql_transaction: after a failover, the next connection finds the primary
)
_NO_SUCH_TABLE = "42P01"
_MARKER = "stoker_ledger"
"""A type that outlasts the tables, so that a schema which has lost them is not taken for new."""
_CONTENT = f"""
    SELECT tablename FROM pg_tables WHERE schemaname = ?
    UNION ALL SELECT typname FROM pg_type JOIN pg_namespace AS n ON n.oid = typnamespace
        WHERE nspname = ? AND typname = '{_MARKER}'"""
# A client that is paused in the middle of a statement counts as active, so no timeout ends it.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database()
        AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < now() - make_interval(secs => %s)
        AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass(
            quote_ident(%s) || '.stoker_format'))"""


class PostgresStore(SqlStore):
    """A ledger in one schema of a database. The schema and its tables are made on first use.

    Args:
        url: A libpq URL or `key=value` string, for the server itself or a pooler in session mode.
        keys: Encryption keys. A new ledger uses the first, and an existing one may use any.
        connections: The most connections that it opens, besides one for its locks.
        lease_seconds: An engine that is silent for this long loses its stacks to the others.
        patience: Seconds for which a call keeps trying, once the server has been reached before.
    """

    linger = 0.05
    poll_interval = 0.2

    def __init__(
        self,
        url: str,
        *,
        keys: Iterable[str] = (),
        schema: str = "stoker",
        connections: int = 4,
        lease_seconds: float = 15.0,
        patience: float = 300.0,
    ) -> None:
        if _import_error:
            message = "PostgreSQL needs psycopg; install stoker[postgres]"
            raise StoreError(message) from _import_error
        if connections < 1 or lease_seconds < 1:
            raise ValueError("connections and lease_seconds must each be at least 1")
        given = _parse(url)
        address = f"{given.get('host', '')}{':' * ('port' in given)}{given.get('port', '')}"
        super().__init__(f"the state in PostgreSQL at {address}/{given.get('dbname', '')}", keys)
        self.sweep_interval = lease_seconds / 3
        self._schema, self._lease_seconds, self._retry_seconds = schema, lease_seconds, patience
        self._conninfo = make_conninfo("", **_defaults(lease_seconds) | given)
        self._leases = Leases(self._connect, schema, lease_seconds)
        self._idle: list[Session] = []
        self._pool, self._lock_limiter = (
            anyio.CapacityLimiter(connections),
            anyio.CapacityLimiter(1),
        )
        self._ready = False
        """Whether the server has been reached, and has a ledger."""

    @property
    def backlog(self) -> int:
        return self._pool.statistics().tasks_waiting

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        for session in idle:
            session.close()
        await self._in_thread(self._leases.close, self._lock_limiter)

    async def _in_thread(self, call: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
        return await anyio.to_thread.run_sync(call, limiter=limiter)

    # Transactions

    async def _read(self, work: Callable[[Connection], T]) -> T:
        return await self._retry(lambda: self._transact(_READ, work), self._pool)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        return await self._retry(lambda: self._transact(_WRITE, work), self._pool)

    async def _write_exclusive(self, work: Callable[[Connection], T]) -> T:
        return await self._retry(lambda: self._transact(_WRITE_EXCLUSIVE, work), self._pool)

    async def _vacuum(self) -> None:
        def rewrite() -> None:
            with self._pooled_session() as session:
                for table in TABLES:
                    name = sql.Identifier(self._schema, table)
                    session.execute(sql.SQL("VACUUM FULL {}").format(name))

        await self._retry(rewrite, self._pool)

    async def _retry(self, call: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
        """Make a call that is safe to repeat, through lost connections and restarts."""
        deadline, pause = None, 0.02
        while True:
            try:
                return await self._in_thread(call, limiter)
            except _TransientError as error:
                if deadline is None and self._ready:
                    _log.warning("%s: %s; trying again", self.location, error)
                deadline = deadline or anyio.current_time() + self._retry_seconds
                if not self._ready or anyio.current_time() >= deadline:
                    raise StoreError(f"cannot use {self.location}: {error}") from None
            await anyio.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _transact(self, begin: Any, work: Callable[[Connection], T]) -> T:
        with self._pooled_session() as session:
            self._begin(session, begin)
            result = work(_Statements(session, reading=begin is _READ))
            session.commit()
            return result

    def _begin(self, session: Session, begin: Any) -> None:
        bound = int(self._lease_seconds * 1000)
        session.execute(sql.SQL(begin).format(schema=sql.Identifier(self._schema), bound=bound))

    @contextlib.contextmanager
    def _pooled_session(self) -> Iterator[Session]:
        with self._translate_errors():
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._connect()
            try:
                if not self._ready:
                    self._set_up(session)
                yield session
            except BaseException as error:
                # The session may be in any state, so it is closed and not used again.
                with contextlib.closing(session):
                    self._clean_up_after(session, error)
                raise
            self._idle.append(session)

    def _clean_up_after(self, session: Session, error: BaseException) -> None:
        if session.broken:  # the idle sessions are most likely broken too
            self._leases.note_lost_connection()
            with contextlib.suppress(IndexError):
                while True:
                    self._idle.pop().close()
        elif isinstance(error, errors.LockNotAvailable):
            session.rollback()
            session.execute(_END_STALLED, [self._lease_seconds, self._schema])
        if session.broken and isinstance(error, psycopg.Error):
            raise _TransientError(_reason(error)) from None

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise stoker's errors for psycopg's, which hold the connection and its password."""
        try:
            yield
        except psycopg.Error as error:
            code = error.sqlstate
            unreached = isinstance(error, psycopg.OperationalError) and code is None
            if unreached or (code or "").startswith(("08", "57P")):
                self._leases.note_lost_connection()
            elif code == _NO_SUCH_TABLE:
                lost = f"{self.location} has lost its tables ({_reason(error)})"
                raise StoreError(f"{lost}; restore a backup") from None
            elif code not in _TRANSIENT_ERRORS:
                raise StoreError(f"cannot use {self.location}: {_reason(error)}") from None
            raise _TransientError(_reason(error)) from None

    # Connecting

    def _connect(self) -> Session:
        session = psycopg.connect(self._conninfo, autocommit=True, client_encoding="utf8")
        try:
            if session.info.server_version < _OLDEST_SERVER * 10_000:
                raise StoreError(f"{self.location} needs PostgreSQL {_OLDEST_SERVER} or later")
            if is_pooled(session):  # their names could clash with those of another client
                session.prepare_threshold = None
        except BaseException:
            session.close()
            raise
        return session

    def _set_up(self, session: Session) -> None:
        if shares_sessions(session, self._connect):
            raise StoreError(
                f"cannot use {self.location}: it is behind a pooler in transaction mode, where a "
                "lock cannot be held; connect to the server itself, or to a pool in session mode"
            )
        db = _Statements(session)
        if not self._has_ledger(db):
            self._begin(session, _WRITE)
            db.execute("SELECT pg_advisory_xact_lock(?)", [self._leases.key("format")])
            # Look first, because IF NOT EXISTS needs the right to create even if the schema exists.
            named = "SELECT 1 FROM pg_namespace WHERE nspname = ?"
            if not db.execute(named, [self._schema]).fetchall():
                session.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self._schema)))
            if is_new := not self._has_ledger(db):
                make_tables(db, new_format(self._keys), finish=self._finish_tables)
            session.commit()
            if is_new:
                self.on_create()
        self._ready = True

    def _has_ledger(self, db: Connection) -> bool:
        names = {name for (name,) in db.execute(_CONTENT, [self._schema] * 2).fetchall()}
        if _MARKER in names and "stoker_format" not in names:
            raise StoreError(
                f"{self.location} has lost its tables; restore a backup, or drop the schema "
                f'"{self._schema}" to start a new ledger'
            )
        if names and "stoker_format" not in names:
            raise StoreError(
                f'cannot use {self.location}: the schema "{self._schema}" is another program\'s'
            )
        return bool(names)

    def _finish_tables(self, db: Connection, version: int) -> None:
        # It has no key, so it could not be updated while a publication covers it.
        db.execute("ALTER TABLE stoker_format REPLICA IDENTITY FULL")
        for name in migrations.table_names(version):
            if "body" in TABLES[name].others:  # or the planner would keep samples of the records
                db.execute(f"ALTER TABLE {name} ALTER body SET STATISTICS 0")
        if (_MARKER,) not in db.execute(_CONTENT, [self._schema] * 2).fetchall():
            db.execute(f"CREATE TYPE {_MARKER} AS ENUM ()")

    # Ownership

    async def claim(self, stack_id: str) -> Lease | None:
        def lock() -> bool:
            with self._translate_errors():
                return self._leases.acquire(stack_id)

        if not self._ready:
            await self._read(lambda db: None)
        if not await self._retry(lock, self._lock_limiter):
            return None
        lease, began = None, time.time()
        try:
            if lease := await self._next_generation(stack_id):
                self._leases.confirm(lease, began)
        finally:
            if lease is None:
                await self._unlock(stack_id, None)
        return lease

    async def release(self, lease: Lease) -> None:
        await self._unlock(lease.stack_id, lease)

    async def _unlock(self, stack_id: str, lease: Lease | None) -> None:
        with anyio.CancelScope(shield=True):
            await self._in_thread(lambda: self._leases.release(stack_id, lease), self._lock_limiter)

    async def is_owned(self, stack_id: str) -> bool:
        return await self._read(lambda db: self._is_locked(db, stack_id))

    def _is_locked(self, db: Connection, stack_id: str) -> bool:
        return bool(db.execute(IS_LOCKED, [self._leases.key(stack_id)]).fetchall())

    def is_fresh(self, lease: Lease) -> bool:
        return self._leases.is_fresh(lease)

    async def commit(self, lease: Lease, writes: Writes) -> None:
        def work(db: Transaction) -> float:
            updates.commit(db, lease, writes)
            return time.time()  # if this commits, the lease still held at this time

        self._leases.confirm(lease, await self._write_records(work))


class _TransientError(Exception):
    """A failure that may not happen on another try."""


class _Statements:
    """Adapts a psycopg connection to the `Connection` protocol."""

    def __init__(self, session: Session, *, reading: bool = False) -> None:
        self._session, self._reading = session, reading

    def execute(self, statement: Any, parameters: Sequence[Any] = (), /) -> Cursor:
        if self._reading:  # stored text has no NUL, so such a name matches nothing, like NULL
            parameters = [None if isinstance(p, str) and "\0" in p else p for p in parameters]
        return self._session.execute(statement.replace("?", "%s"), parameters)

    def executemany(self, statement: Any, parameters: Iterable[Sequence[Any]], /) -> None:
        if rows := list(parameters):
            self._session.cursor().executemany(statement.replace("?", "%s"), rows)


def _defaults(lease_seconds: float) -> dict[str, str]:
    """Return connection settings that give up on a silent server after about one lease."""
    seconds = max(2, round(lease_seconds))
    return {
        "application_name": "stoker",
        "target_session_attrs": "read-write",
        "connect_timeout": str(seconds),
        "tcp_user_timeout": str(seconds * 1000),
        "keepalives_idle": str(seconds // 2),
        "keepalives_interval": "1",
        "keepalives_count": str(seconds // 2),
    }


def _parse(url: str) -> dict[str, str]:
    # libpq's own errors quote the text, and so may quote a password.
    refusal = StoreError(
        "that is not a connection URL such as postgresql://user:password@host:5432/name; "
        "in a password, write @ as %40, / as %2F and % as %25"
    )
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise refusal from None
    if re.match(r"\w+://([^@?]*/|[^@]*@)[^?]*@", url):
        raise refusal  # libpq would take a part of the password for the host or the database
    return given


def _reason(error: psycopg.Error) -> str:
    """Return an error's message without its detail, which may quote a record."""
    return error.diag.message_primary or str(error).partition("\n")[0]
