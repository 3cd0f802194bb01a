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
from stoker.ledger.cipher import Keyring
from stoker.ledger.connection import ConnectionThread
from stoker.ledger.sql import SqlStore
from stoker.ledger.sqlite_file import LedgerFile, advance_stamp
from stoker.ledger.store import Lease
from stoker.ledger.tables import Connection, make_tables, new_format

T = TypeVar("T")

_OLDEST = (3, 34)
_ADVICE = {
    "SQLITE_FULL": "free some space, then run the command again",
    "SQLITE_IOERR": "check the disk and its free space, then run the command again",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "check that it is a file, and that it and its folder are writable",
    "SQLITE_CORRUPT": "it was left as it is; restore a backup",
    "SQLITE_ERROR": "if its tables have been changed, restore a backup",
    "SQLITE_NOTADB": "it was left as it is; check the path, or restore a backup",
}


class SQLiteStore(SqlStore):
    """A ledger in a file, which is made by the first write.

    With `keys` the ledger is encrypted. A new ledger uses the first key, and an existing one may
    use any of them.
    """

    linger = 0.05
    poll_interval = 0.1
    sweep_interval: float | None = 2.0

    def __init__(self, path: str | os.PathLike[str], *, keys: Iterable[str] = ()) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a state file needs "
                f"{_OLDEST[0]}.{_OLDEST[1]} or later; use another Python, or PostgreSQL"
            )
        # The path is resolved, so that two spellings of one file share their locks.
        self._file = LedgerFile(Path(path).resolve())
        super().__init__(str(self._file.path), keys)
        self._thread = ConnectionThread(self._transact)
        self._held: dict[str, int] = {}
        self._in_use: sqlite3.Connection | None = None
        """The last connection on which the file was taken into use."""

    @property
    def backlog(self) -> int:
        return self._thread.backlog

    async def aclose(self) -> None:
        await self._thread.call_without_transaction(self._file.close)
        self._thread.stop_when_idle()

    async def _read(self, work: Callable[[Connection], T]) -> T:
        return await self._thread.call(work, writing=False)

    async def _write(self, work: Callable[[Connection], T]) -> T:
        return await self._thread.call(work, writing=True)

    def _transact(self, work: Callable[[Connection], T], writing: bool) -> T:
        with self._translate_errors():
            db = self._connection() if writing else self._file.connection()
            if db is None:
                with contextlib.closing(_in_memory(self._keys)) as empty:
                    return work(empty)
            result = _transaction(db, work, writing)
            if self._is_opened and db is not self._in_use:
                self._file.take_into_use(db)
                self._in_use = db
            return result

    def _connection(self) -> sqlite3.Connection:
        """Return the connection, to a new ledger if there is none."""
        while (db := self._file.connection()) is None:
            if self._file.create(lambda db: make_tables(db, new_format(self._keys))):
                self.on_create()
        return db

    async def _prepare_for_copy(self) -> None:
        def remove() -> None:
            with self._translate_errors():
                self._file.remove_if_empty()

        await self._thread.call_without_transaction(remove)

    def _note_claim(self) -> None:
        assert self._file.db
        advance_stamp(self._file.db)

    async def _vacuum(self) -> None:
        await self._thread.call_without_transaction(self._vacuum_file)

    def _vacuum_file(self) -> None:
        with self._translate_errors():
            db = self._connection()
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"another process is reading {self.location}, so old records are still in its "
                    "files; run the command again"
                )

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            reason = getattr(error, "strerror", None) or error
            advice = f"; {_ADVICE[code]}" if code in _ADVICE else ""
            raise StoreError(
                f"cannot use the state file {self.location}: {reason}{advice}"
            ) from error

    async def claim(self, stack_id: str) -> Lease | None:
        try:
            with self._translate_errors():
                lock = self._file.open_lock(stack_id)
        except StoreError:
            await self.stack(stack_id)  # if the whole folder is gone, this has the better error
            raise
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
                    (self._file.locks / lease.stack_id).unlink()
        finally:
            os.close(self._held.pop(lease.stack_id))

    async def is_owned(self, stack_id: str) -> bool:
        with self._translate_errors():
            return self._is_locked(None, stack_id)

    def _is_locked(self, db: Connection | None, stack_id: str) -> bool:
        try:
            lock = os.open(self._file.locks / stack_id, os.O_RDONLY)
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
        super().__init__("the state in memory", ())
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
        return self._is_locked(self._db, stack_id)

    def _is_locked(self, db: Connection, stack_id: str) -> bool:
        return stack_id in self._held


def _in_memory(keys: Keyring) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    make_tables(db, new_format(keys))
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
