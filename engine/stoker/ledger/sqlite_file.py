"""Makes and opens a ledger's SQLite file, and notices when that file is lost.

SQLite takes an empty file for a new database, and goes on writing to one that has been removed or
replaced. Either would let stoker forget its objects and make them again.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stoker.advice import words
from stoker.errors import StoreError

_BUSY_SECONDS = 120
_CACHE_KIB = 32_768
"""The page cache is large because row IDs are random, so a commit touches much of their index."""
_STATEMENTS = 32
"""Few statements are cached, because each keeps a copy of its last values.

An insert is a different statement for each number of rows, so there are many.
"""


class _Stamp(NamedTuple):
    """Two numbers in the file's header, which tell it from another ledger and from a backup."""

    identity: int
    claims: int

    @classmethod
    def of(cls, db: sqlite3.Connection) -> _Stamp:
        pragmas = ("application_id", "user_version")
        return cls(*(db.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas))

    def may_follow(self, earlier: _Stamp) -> bool:
        return earlier.identity in (0, self.identity) and self.claims >= earlier.claims


def advance_stamp(db: sqlite3.Connection) -> None:
    """Count a claim in the file's header, as a part of the open transaction."""
    identity, claims = _Stamp.of(db)
    if not identity:
        db.execute(f"PRAGMA application_id = {random.SystemRandom().randrange(1, 2**31)}")
    db.execute(f"PRAGMA user_version = {min(claims + 1, 2**31 - 1)}")


class LedgerFile:
    """One store's connection to its file. Every method blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.locks, self._log, self._rescued = map(self._beside, (".locks", "-wal", ".rescued"))
        self.db: sqlite3.Connection | None = None
        self._loss = ""
        """Once the file has been lost, this is the error of every call until `close`."""
        self._inodes: dict[Path, tuple[int, int]] = {}
        self._size_and_time = (0, 0)
        self._stamp = _Stamp(0, 0)

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(self.path.name + suffix)

    def open_lock(self, name: str) -> int:
        """Open a file to `flock`. The system lifts such a lock when its holder dies."""
        self.locks.mkdir(0o700, exist_ok=True)
        return os.open(self.locks / name, os.O_RDWR | os.O_CREAT, 0o600)

    # Opening

    def connection(self) -> sqlite3.Connection | None:
        """Return the connection, or None if no ledger has been made at the path yet."""
        if self.db:
            self._check(self.db)
        if self._loss:
            raise StoreError(self._loss)
        if self.db is None and self._exists():
            self.db = self._connect()
        return self.db

    def _exists(self) -> bool:
        """Whether the file is there. Raises `StoreError` if what is there shows that it is lost."""
        if self._rescued.exists():
            raise StoreError(f"{self.path} was lost while it was in use; {self._rescue_advice()}")
        has_log = self._log.exists()  # first, since another process may be making the ledger
        if not self.path.exists():
            if has_log:
                raise StoreError(
                    f"{self.path} is gone, though its log is still there; put it back, or "
                    f"`{words('rm', str(self._log))}` to restore a backup or start a new state"
                )
            return False
        if self.path.is_file() and self.path.stat().st_size <= 1:  # SQLite would delete its log
            raise self._empty_error()
        return True

    def _empty_error(self) -> StoreError:
        return StoreError(
            f"{self.path} is empty, so what it recorded is lost; restore a backup, or remove the "
            "file to start a new state"
        )

    def _connect(self) -> sqlite3.Connection:
        self._inodes = {self.path: _inode(self.path)}
        db = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=_STATEMENTS,
        )
        try:
            db.execute("PRAGMA synchronous = FULL")
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            if not tables:
                raise self._empty_error()
            if "stoker_format" not in tables:
                raise StoreError(f"{self.path} is another program's database; check the path")
            with contextlib.suppress(FileNotFoundError):
                self._inodes[self._log] = _inode(self._log)
            self._size_and_time, self._stamp = (0, 0), _Stamp(0, 0)
            self._find_overwrite()
        except BaseException:
            db.close()
            raise
        return db

    def create(self, fill: Callable[[sqlite3.Connection], object]) -> bool:
        """Make the file whole or not at all. Return False if another process has just made it."""
        self._make_folder()
        lock = self.open_lock("format")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._exists():
                return False
            with contextlib.closing(_new_database(draft := self.locks / "new")) as db:
                fill(db)
                advance_stamp(db)
                db.execute("PRAGMA journal_mode = WAL")
            _move_durably(draft, self.path)
            return True
        finally:
            os.close(lock)

    def _make_folder(self) -> None:
        folder = self.path.parent
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.name == ".stoker" and not (ignore := folder / ".gitignore").exists():
            ignore.write_text("# The state holds secrets.\n*\n")

    def remove_if_empty(self) -> None:
        if self.db is None and self.path.is_file() and not self.path.stat().st_size:
            self.path.unlink()

    def take_into_use(self, db: sqlite3.Connection) -> None:
        """Undo what a checkout, an archive or a dump may have done to the file's settings."""
        for file in map(self._beside, ("", "-wal", "-shm")):
            with contextlib.suppress(FileNotFoundError):
                if (mode := file.stat().st_mode) & 0o077:
                    file.chmod(mode & 0o700)
        if self._log not in self._inodes:
            # This fails at once if another process is using the file. A later opening tries again.
            with contextlib.suppress(sqlite3.OperationalError):
                db.execute("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        if self.db:
            with contextlib.suppress(OSError):
                self._check(self.db)  # closing writes the log into whatever the file now is
        db, self.db, self._loss = self.db, None, ""
        if db:
            db.close()

    # Losing the file

    def _check(self, db: sqlite3.Connection) -> None:
        """Close the connection, and record why, if the file is no longer the one that it opened."""
        if moved := self._find_move():
            self._loss = f"{moved} while it was in use; {self._rescue(db)}"
        elif damage := self._find_overwrite():
            self._loss = f"{self.path} was {damage} while it was in use; restore a backup"
            self._set_log_aside()
        else:
            return
        self.db = None
        db.close()

    def _find_move(self) -> str:
        for file, inode in self._inodes.items():
            try:
                if _inode(file) != inode:
                    return f"{file} was replaced"
            except (FileNotFoundError, NotADirectoryError):
                return f"{file} was removed"
        return ""

    def _find_overwrite(self) -> str:
        """Look at the file itself, without its log, if it has changed since the last look."""
        status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) == self._size_and_time:
            return ""
        # Only SQLite may open the file, since closing any other descriptor would drop its locks.
        uri = f"{self.path.as_uri()}?immutable=1"
        try:
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as bare:
                stamp = _Stamp.of(bare) if status.st_size > 1 else None
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
                return "overwritten"
            # A file also looks damaged while another process is writing the log into it.
            return "cut short" if status.st_size < self._size_and_time[0] else ""
        if stamp is None or not stamp.may_follow(self._stamp):
            return "overwritten" if stamp else "cut short"
        self._size_and_time, self._stamp = (status.st_size, status.st_mtime_ns), stamp
        return ""

    def _rescue(self, db: sqlite3.Connection) -> str:
        """Save the ledger, which the connection can still read, and return what to tell a user."""
        try:
            self._make_folder()
            draft = self._beside(f".rescued-{os.urandom(4).hex()}")
            with contextlib.closing(_new_database(draft)) as copy:
                db.backup(copy)
            _move_durably(draft, self._rescued)
            # Empty the log, or it would be applied to the next file at this path.
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except (sqlite3.Error, OSError) as error:
            if not self._rescued.exists():
                return f"it could not be saved ({error}), so restore a backup"
        return self._rescue_advice()

    def _rescue_advice(self) -> str:
        move = words("mv", str(self._rescued), str(self.path))
        return (
            f"what it held is saved in {self._rescued.name}. Stop every engine, and then go on "
            f"from there with `{move}`, or remove that file to do without it"
        )

    def _set_log_aside(self) -> None:
        """Keep the log from being written into a file that it does not belong to."""
        with contextlib.suppress(FileNotFoundError):
            if self._log.stat().st_size:
                shutil.copy(self._log, self._beside("-wal.lost"))
                os.truncate(self._log, 0)


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _new_database(path: Path) -> sqlite3.Connection:
    """Open a private draft, which needs no journal because nothing reads it until it is whole."""
    path.unlink(missing_ok=True)
    path.touch(0o600)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    return db


def _move_durably(source: Path, target: Path) -> None:
    _sync(source)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
