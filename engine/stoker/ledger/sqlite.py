"""The ledger in one SQLite file, which the processes of one machine share."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import anyio.lowlevel

from stoker.errors import StoreError
from stoker.ledger import migrations
from stoker.ledger.cipher import Keyring
from stoker.ledger.connection import ConnectionThread
from stoker.ledger.sql import SqlStore
from stoker.ledger.store import Lease
from stoker.ledger.tables import Connection, migrate

T = TypeVar("T")

_BUSY_SECONDS = 120
_CACHE_KIB = 32_768
"""The page cache is large because row IDs are random, so a commit touches much of their index."""
_STATEMENTS = 32
"""Few statements are cached, because each keeps a copy of its last values.

An insert is a different statement for each number of rows, so there are many.
"""
_ADVICE = {
    "SQLITE_FULL": "free some space, then run the command again",
    "SQLITE_IOERR": "check the disk and its free space, then run the command again",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "check that it is a file, and that it and its folder are writable",
    "SQLITE_CORRUPT": "it was left as it is; restore a backup",
    "SQLITE_NOTADB": "it was left as it is; check the path, or restore a backup",
}


class SQLiteStore(SqlStore):
    """A ledger in a file, which is made by the first write.

    With `keys` the ledger is encrypted. A new ledger uses the first key, and an existing one may
    use any of them.
    """

    linger = 0.05
    poll_interval = 0.1

    def __init__(self, path: str | os.PathLike[str], *, keys: Iterable[str] = ()) -> None:
        # The path is resolved, so that two spellings of one file share their locks.
        self._path = Path(path).resolve()
        super().__init__(str(self._path), keys)
        self._locks = self._path.with_name(f"{self._path.name}.locks")
        self._db: sqlite3.Connection | None = None
        self._thread = ConnectionThread(self._transact)
        self._held: dict[str, int] = {}

    @property
    def backlog(self) -> int:
        return self._thread.backlog

    async def aclose(self) -> None:
        await self._thread.call_without_transaction(self._disconnect)
        self._thread.stop_when_idle()

    def _disconnect(self) -> None:
        if db := self._db:
            self._db = None
            db.close()

    async def _read(self, work: Callable[[Connection], T]) -> T:
        return await self._thread.call(work, writing=False)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        return await self._thread.call(work, writing=True)

    def _transact(self, work: Callable[[Connection], T], writing: bool) -> T:
        with self._translate_errors():
            if self._db is None and not writing and not self._path.exists():
                with contextlib.closing(_in_memory(self._keys)) as empty:
                    return work(empty)
            self._db = self._db or self._connect()
            return _transaction(self._db, work, writing)

    async def _vacuum(self) -> None:
        await self._thread.call_without_transaction(self._vacuum_file)

    def _vacuum_file(self) -> None:
        with self._translate_errors():
            self._db = self._db or self._connect()
            self._db.execute("VACUUM")
            if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"another process is reading {self._path}, so old records are still in its "
                    "files; run the command again"
                )

    def _connect(self) -> sqlite3.Connection:
        self._make_private_file()
        db = sqlite3.connect(
            self._path,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=_STATEMENTS,
        )
        try:
            db.execute("PRAGMA synchronous = FULL")
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            version = self._version(db)  # first, so another program's file is not changed
            self._tighten_mode()
            if version != migrations.VERSION:
                self._set_up(db)
        except BaseException:
            db.close()
            raise
        return db

    def _make_private_file(self) -> None:
        folder = self._path.parent
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.name == ".stoker" and not (ignore := folder / ".gitignore").exists():
            ignore.write_text("# The state holds secrets.\n*\n")
        with contextlib.suppress(FileExistsError):  # closing any descriptor drops SQLite's locks
            self._path.touch(0o600, exist_ok=False)

    def _tighten_mode(self) -> None:
        """Make the files private. A checkout, an archive or a copy may have made them readable."""
        for suffix in ("", "-wal", "-shm"):
            file = self._path.with_name(self._path.name + suffix)
            with contextlib.suppress(FileNotFoundError):
                if (mode := file.stat().st_mode) & 0o077:
                    file.chmod(mode & 0o700)

    def _version(self, db: Connection) -> int:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master").fetchall()}
        if "stoker_format" in tables:
            return int(db.execute("SELECT version FROM stoker_format").fetchall()[0][0])
        if tables:
            raise StoreError(f"{self._path} is another program's database; check the path")
        return 0

    def _set_up(self, db: sqlite3.Connection) -> None:
        # A change of journal mode fails at once when another process is making the same one.
        lock = self._open_lock("format")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            db.execute("PRAGMA journal_mode = WAL")
            version = self._version(db)
            _transaction(db, lambda db: migrate(db, version, self._keys, self.location), True)
            if not version:
                self.on_create()
        finally:
            os.close(lock)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            reason = getattr(error, "strerror", None) or error
            advice = f"; {_ADVICE[code]}" if code in _ADVICE else ""
            raise StoreError(f"cannot use the state file {self._path}: {reason}{advice}") from error

    # A lock is an flock on a file of its own, which the system lifts when its holder dies.

    def _open_lock(self, name: str) -> int:
        self._locks.mkdir(0o700, exist_ok=True)
        return os.open(self._locks / name, os.O_RDWR | os.O_CREAT, 0o600)

    async def claim(self, stack_id: str) -> Lease | None:
        with self._translate_errors():
            lock = self._open_lock(stack_id)
        lease, cancelled = None, False
        try:
            if _try_lock(lock, fcntl.LOCK_EX):
                lease = await self._next_generation(stack_id)
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            if lease:
                self._held[stack_id] = lock
            elif cancelled:  # its write may still happen, and must not fence the next owner
                self._thread.submit(lambda: os.close(lock))
            else:
                os.close(lock)
        return lease

    async def release(self, lease: Lease) -> None:
        try:
            # The lock file of a live stack must stay. Otherwise one process could lock the old file
            # while another locked a new one.
            with contextlib.suppress(StoreError, OSError):
                if (stack := await self.stack(lease.stack_id)) is None or stack.deleted:
                    (self._locks / lease.stack_id).unlink()
        finally:
            os.close(self._held.pop(lease.stack_id))

    async def is_owned(self, stack_id: str) -> bool:
        with self._translate_errors():
            try:
                lock = os.open(self._locks / stack_id, os.O_RDONLY)
            except FileNotFoundError:
                return False
        try:
            return not _try_lock(lock, fcntl.LOCK_SH)
        finally:
            os.close(lock)


class MemoryStore(SqlStore):
    """A ledger that lasts as long as this object, for tests. Engines on one loop may share it."""

    linger = 0.0
    poll_interval = 1.0

    def __init__(self) -> None:
        super().__init__("the ledger in memory", ())
        self._db = _in_memory(self._keys)
        self._held: set[str] = set()

    def __del__(self) -> None:
        self._db.close()

    async def aclose(self) -> None:
        """Do nothing, so that the next engine finds what this one left."""

    async def _read(self, work: Callable[[Connection], T]) -> T:
        await anyio.lowlevel.checkpoint()
        return _transaction(self._db, work, False)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        await anyio.lowlevel.checkpoint()
        return _transaction(self._db, work, True)

    async def _vacuum(self) -> None:
        """Do nothing, because this store has no files."""

    async def claim(self, stack_id: str) -> Lease | None:
        if stack_id in self._held:
            return None
        self._held.add(stack_id)
        lease = None
        try:
            lease = await self._next_generation(stack_id)
        finally:
            if lease is None:
                self._held.discard(stack_id)
        return lease

    async def release(self, lease: Lease) -> None:
        self._held.discard(lease.stack_id)

    async def is_owned(self, stack_id: str) -> bool:
        return stack_id in self._held


def _in_memory(keys: Keyring) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    migrate(db, 0, keys, "memory")
    return db


def _transaction(db: sqlite3.Connection, work: Callable[[Connection], T], writing: bool) -> T:
    # A writer takes the lock at once. SQLite does not let a reader wait to become a writer.
    db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
    with db:
        return work(db)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
