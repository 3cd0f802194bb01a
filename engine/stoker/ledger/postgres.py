"""The ledger in PostgreSQL, which the engines of several machines share."""

from __future__ import annotations

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from stoker.errors import StoreError
from stoker.ledger import migrations
from stoker.ledger.sql import SqlStore
from stoker.ledger.store import Lease, Writes
from stoker.ledger.tables import TABLES, Connection, Cursor, Transaction, migrate

# `from stoker import *` imports this module, so a missing extra is reported by the constructor.
_import_error: ImportError | None = None
try:
    import psycopg
    from psycopg import errors, sql
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    from stoker.ledger.leases import IS_LOCKED, Leases, Session
except ImportError as error:
    _import_error = error

T = TypeVar("T")

_log = logging.getLogger("stoker")

_OLDEST_SERVER = 14  # for idle_session_timeout
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_WRITE_ALONE = f"{_WRITE}; LOCK TABLE stoker_format"  # which every transaction reads first
_PASSING = (
    "55P03",  # lock_not_available
    "40P01",  # deadlock_detected
    "40001",  # serialization_failure
    "25006",  # read_only_sql_transaction: after a failover, the next connection finds the primary
)
_SETTINGS = """
    SELECT set_config('search_path', quote_ident(%(schema)s), false),
        set_config('idle_in_transaction_session_timeout', %(bound)s, false),
        set_config('lock_timeout', %(bound)s, false),
        CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', false) END"""
# A client that is paused in the middle of a statement counts as active, so no timeout ends it.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = session_user AND datname = current_database()
        AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < now() - make_interval(secs => %s)
        AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('stoker_format'))"""


class PostgresStore(SqlStore):
    """A ledger in one schema of a database. The schema and its tables are made on first use.

    Args:
        url: A libpq URL or `key=value` string, for the server itself or a pooler in session mode.
        keys: Encrypt: a new ledger under the first, and an existing one under any of them.
        connections: The most that it opens, besides one for its locks.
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
        place = f"{given.get('host', '')}{':' * ('port' in given)}{given.get('port', '')}"
        super().__init__(f"the ledger in PostgreSQL at {place}/{given.get('dbname', '')}", keys)
        self.sweep_interval = lease_seconds / 3
        self._schema, self._lease_seconds, self._patience = schema, lease_seconds, patience
        self._conninfo = make_conninfo("", **_defaults(lease_seconds) | given)
        self._leases = Leases(self._connect, schema, lease_seconds)
        self._idle: list[Session] = []
        self._pool, self._lock_turn = anyio.CapacityLimiter(connections), anyio.CapacityLimiter(1)
        self._ready = False
        """The server has been reached, and the ledger there has the current format."""

    @property
    def backlog(self) -> int:
        return self._pool.statistics().tasks_waiting

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        for session in idle:
            session.close()
        await self._offload(self._leases.close, self._lock_turn)

    async def _offload(self, call: Callable[[], T], turn: anyio.CapacityLimiter) -> T:
        return await anyio.to_thread.run_sync(call, limiter=turn)

    # Transactions

    async def _read(self, work: Callable[[Connection], T]) -> T:
        return await self._insist(lambda: self._transact(_READ, work), self._pool)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        return await self._insist(lambda: self._transact(_WRITE, work), self._pool)

    async def _write_alone(self, work: Callable[[Connection], T]) -> T:
        return await self._insist(lambda: self._transact(_WRITE_ALONE, work), self._pool)

    async def _scrub(self) -> None:
        def rewrite() -> None:
            with self._borrowed() as session:
                for table in TABLES:
                    session.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier(table)))

        await self._insist(rewrite, self._pool)

    async def _insist(self, call: Callable[[], T], turn: anyio.CapacityLimiter) -> T:
        """Make a call that is safe to repeat, through lost connections and restarts."""
        deadline, pause = None, 0.02
        while True:
            try:
                return await self._offload(call, turn)
            except _Setback as setback:
                if deadline is None and self._ready:
                    _log.warning("%s: %s; trying again", self.where, setback)
                deadline = deadline or anyio.current_time() + self._patience
                if not self._ready or anyio.current_time() >= deadline:
                    raise StoreError(f"cannot use {self.where}: {setback}") from None
            await anyio.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _transact(self, begin: Any, work: Callable[[Connection], T]) -> T:
        with self._borrowed() as session:
            session.execute(begin)
            result = work(_Statements(session, reading=begin is _READ))
            session.commit()
            return result

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[Session]:
        with self._explained():
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._connect()
            try:
                if not self._ready:
                    self._set_up(session)
                yield session
            except BaseException as error:
                # Whatever state it is in goes with it.
                with contextlib.closing(session):
                    self._clear_the_way(session, error)
                raise
            self._idle.append(session)

    def _clear_the_way(self, session: Session, error: BaseException) -> None:
        if session.broken:  # and so, most likely, are the others
            self._leases.beware()
            with contextlib.suppress(IndexError):
                while True:
                    self._idle.pop().close()
        elif isinstance(error, errors.LockNotAvailable):
            session.rollback()
            session.execute(_END_STALLED, [self._lease_seconds])
        if session.broken and isinstance(error, psycopg.Error):
            raise _Setback(_reason(error)) from None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """No error of psycopg's goes further, since it holds the connection and its password."""
        try:
            yield
        except psycopg.Error as error:
            code = error.sqlstate
            unreached = isinstance(error, psycopg.OperationalError) and code is None
            if unreached or (code or "").startswith(("08", "57P")):
                self._leases.beware()
            elif code not in _PASSING:
                raise StoreError(f"cannot use {self.where}: {_reason(error)}") from None
            raise _Setback(_reason(error)) from None

    # Connecting

    def _connect(self) -> Session:
        session = psycopg.connect(self._conninfo, autocommit=True, client_encoding="utf8")
        try:
            if session.info.server_version < _OLDEST_SERVER * 10_000:
                raise StoreError(f"{self.where} needs PostgreSQL {_OLDEST_SERVER} or later")
            bound = str(int(self._lease_seconds * 1000))
            session.execute(_SETTINGS, {"schema": self._schema, "bound": bound})
        except BaseException:
            session.close()
            raise
        return session

    def _set_up(self, session: Session) -> None:
        db = _Statements(session)
        if self._version(db) != migrations.VERSION:
            session.execute(_WRITE)
            db.execute("SELECT pg_advisory_xact_lock(?)", [self._leases.key("format")])
            # Asked first, since IF NOT EXISTS needs the right to create even where it does not.
            named = "SELECT 1 FROM pg_namespace WHERE nspname = ?"
            if not db.execute(named, [self._schema]).fetchall():
                session.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self._schema)))
            migrate(db, version := self._version(db), self._keys, self.where)
            for name, table in TABLES.items():
                if "body" in table.others:  # or the planner would keep samples of the records
                    db.execute(f"ALTER TABLE {name} ALTER body SET STATISTICS 0")
            session.commit()
            if not version:
                self.on_create()
        self._ready = True

    def _version(self, db: Connection) -> int:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = ?"
        tables = {name for (name,) in db.execute(query, [self._schema]).fetchall()}
        if "stoker_format" in tables:
            return int(db.execute("SELECT version FROM stoker_format").fetchall()[0][0])
        if tables:
            raise StoreError(
                f'cannot use {self.where}: the schema "{self._schema}" is another program\'s'
            )
        return 0

    # Ownership

    async def claim(self, stack_id: str) -> Lease | None:
        def lock() -> bool:
            with self._explained():
                return self._leases.take(stack_id)

        if not self._ready:
            await self._read(lambda db: None)
        if not await self._insist(lock, self._lock_turn):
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
            await self._offload(lambda: self._leases.give_up(stack_id, lease), self._lock_turn)

    async def is_owned(self, stack_id: str) -> bool:
        key = self._leases.key(stack_id)
        return await self._read(lambda db: bool(db.execute(IS_LOCKED, [key]).fetchall()))

    def is_fresh(self, lease: Lease) -> bool:
        return self._leases.is_fresh(lease)

    async def commit(self, lease: Lease, writes: Writes) -> None:
        def work(db: Transaction) -> float:
            self._commit(db, lease, writes)
            return time.time()  # if this is committed, nobody had claimed the stack by now

        self._leases.confirm(lease, await self._change(work))


class _Setback(Exception):
    """A failure that another try may not meet."""


class _Statements:
    """A psycopg connection, as the shared statements expect one."""

    def __init__(self, session: Session, *, reading: bool = False) -> None:
        self._session, self._reading = session, reading

    def execute(self, statement: Any, parameters: Sequence[Any] = (), /) -> Cursor:
        if self._reading:  # no stored text has a NUL, so like NULL such a name matches nothing
            parameters = [None if isinstance(p, str) and "\0" in p else p for p in parameters]
        return self._session.execute(statement.replace("?", "%s"), parameters)

    def executemany(self, statement: Any, parameters: Iterable[Sequence[Any]], /) -> None:
        if rows := list(parameters):
            self._session.cursor().executemany(statement.replace("?", "%s"), rows)


def _defaults(lease_seconds: float) -> dict[str, str]:
    """A server that has gone silent is given up about when it gives this engine up."""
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
    # libpq's own complaints quote the text, and so may quote a password.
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
    """Never the detail, which may quote a record."""
    return error.diag.message_primary or str(error).partition("\n")[0]
