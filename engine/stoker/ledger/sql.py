"""The part of a store that is the same in every SQL database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import TypeVar

from stoker.errors import Rejected, StoreError
from stoker.ledger import migrations, pruning, queries, row_keys, updates
from stoker.ledger.cipher import Cipher, Keyring
from stoker.ledger.feed import Feed
from stoker.ledger.old_records import migrate_records
from stoker.ledger.records import Event, Request, Revision, Stack
from stoker.ledger.server import ServerRecords
from stoker.ledger.software import SoftwareRecords
from stoker.ledger.store import ChangeCounters, Holder, Lease, Loaded, Retention, Writes
from stoker.ledger.tables import Connection, Transaction, make_tables, read_format, reencrypt
from stoker.plugin.values import Json

T = TypeVar("T")


class _OldFormat(StoreError):
    """The ledger must be migrated before any record is read or written."""


class SqlStore(ABC):
    """Implements `Store` with SQL. A subclass supplies its database's transactions and locks.

    Every write is safe to repeat, so a subclass that cannot tell whether one was committed may run
    it again.
    """

    sweep_interval: float | None = None

    def __init__(self, location: str, keys: Iterable[str]) -> None:
        self.location = location
        """How messages refer to this ledger. It holds no password."""
        self._keys = Keyring(keys)
        self.on_create: Callable[[], object] = lambda: None
        """A callback for when this store has made a new ledger. It may run on another thread."""
        self.migrates = True
        """If this is false, a ledger of an older format is an error, and stays as it is."""
        self._is_opened = False
        """True once the format and the key have been accepted. Until then, nothing is changed."""

    @property
    def backlog(self) -> int:
        return 0

    @property
    def software(self) -> SoftwareRecords:
        return SoftwareRecords(self._read_records, self._write_records)

    @property
    def server(self) -> ServerRecords:
        return ServerRecords(self._read_records, self._write_records)

    @property
    def feed(self) -> Feed:
        return Feed(self._read_records, self._write_records)

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def is_owned(self, stack_id: str) -> bool: ...

    @abstractmethod
    def _is_locked(self, db: Connection, stack_id: str) -> bool:
        """Answer as `is_owned` does, within a transaction."""

    @abstractmethod
    async def _read(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, on one snapshot of the database."""

    @abstractmethod
    async def _write(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, as one durable transaction."""

    async def _write_exclusive(self, work: Callable[[Connection], T]) -> T:
        """Run the work as `_write` does, while no other write is under way."""
        return await self._write(work)

    @abstractmethod
    async def _vacuum(self) -> None:
        """Remove what has been overwritten or deleted from the database's files."""

    async def _prepare_for_copy(self) -> None:  # noqa: B027
        """Let the store take a copy of a ledger, if it holds nothing but cannot be opened."""

    def _finish_tables(self, db: Connection, version: int) -> None:  # noqa: B027
        """Finish the tables of a format, in the transaction that has made or migrated them."""

    def _note_claim(self) -> None:  # noqa: B027
        """Do more in the transaction of a claim."""

    async def _read_records(self, work: Callable[[Transaction], T]) -> T:
        return await self._migrate_and_run(self._read, work)

    async def _write_records(self, work: Callable[[Transaction], T]) -> T:
        return await self._migrate_and_run(self._write, work)

    async def _migrate_and_run(
        self,
        transact: Callable[[Callable[[Connection], T]], Awaitable[T]],
        work: Callable[[Transaction], T],
    ) -> T:
        def checked(connection: Connection) -> T:
            db = Transaction(connection, self._keys, self.location)
            if db.version < migrations.VERSION:
                raise _OldFormat(f"{self.location} has the older format {db.version}")
            self._is_opened = True
            return work(db)

        try:
            return await transact(checked)
        except _OldFormat:
            if not self.migrates:
                raise
            await self._write_exclusive(lambda db: self._migrate(db, lambda: None))
        return await transact(checked)

    def _migrate(self, db: Connection, before_records: Callable[[], T]) -> T:
        """Bring the tables and then the records to the current format, unless they have it."""
        found = read_format(db, self.location)
        if (version := found.version) < migrations.VERSION:
            self._check_no_run(db)
            current = found._replace(version=migrations.VERSION)
            make_tables(db, current, start=version, finish=self._finish_tables)
        result = before_records()
        migrate_records(Transaction(db, self._keys, self.location), version)
        self._is_opened = True
        return result

    def _check_no_run(self, db: Connection) -> None:
        """Refuse to migrate under an older engine's run, which could then record nothing more."""
        requested = "SELECT requests.stack_id FROM requests WHERE is_open = 1"
        query = f"SELECT id, name FROM stacks WHERE id IN ({requested}) ORDER BY name"
        for stack_id, name in db.execute(query).fetchall():
            if self._is_locked(db, stack_id):
                raise StoreError(
                    f'an older stoker is working on the stack "{name}", so {self.location} cannot '
                    "be migrated yet; try again when that run has ended"
                )

    def is_fresh(self, lease: Lease) -> bool:
        return True  # by default, a lease ends only when its process does

    async def rotate_key(self) -> int:
        """Encrypt the whole ledger with the first key, and return the number of records.

        The ledger may be plain, or encrypted with any of the keys. The rotation is one transaction,
        and is safe to repeat.
        """
        if not isinstance(self._keys.newest, Cipher):
            raise Rejected("there is no key to encrypt with; set STOKER_KEY_FILE, or pass `keys`")
        count = await self._write_exclusive(
            lambda db: self._migrate(db, lambda: reencrypt(db, self._keys, self.location))
        )
        await self._vacuum()
        return count

    # Reading

    async def find(self, namespace: str, name: str) -> Stack | None:
        return await self._read_records(lambda db: queries.find(db, namespace, name))

    async def stack(self, stack_id: str) -> Stack | None:
        return await self._read_records(lambda db: queries.stack(db, stack_id))

    async def stacks(
        self, namespace: str | None, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[Stack]:
        return await self._read_records(lambda db: queries.stacks(db, namespace, deleted, names))

    async def names(self, namespace: str, limit: int) -> list[str]:
        return await self._read_records(lambda db: queries.names(db, namespace, limit))

    async def unfinished(self, namespace: str | None) -> list[Stack]:
        return await self._read_records(lambda db: queries.unfinished(db, namespace))

    async def holders(self, physical_ids: Collection[str], except_stack: str) -> list[Holder]:
        return await self._read_records(
            lambda db: queries.holders(db, set(physical_ids), except_stack)
        )

    async def keyed(self, key: str, namespace: str | None) -> list[row_keys.KeyedRow]:
        return await self._read_records(lambda db: row_keys.find(db, key, namespace))

    async def load(self, stack_id: str) -> Loaded | None:
        return await self._read_records(lambda db: queries.load(db, stack_id))

    async def load_path(self, stack_id: str, path: str) -> Loaded | None:
        return await self._read_records(lambda db: queries.load_path(db, stack_id, path))

    async def locate(self, nested_id: str) -> tuple[Stack, str] | None:
        return await self._read_records(lambda db: queries.locate(db, nested_id))

    async def revision(self, stack_id: str, revision_id: str) -> Revision | None:
        return await self._read_records(lambda db: queries.revision(db, stack_id, revision_id))

    async def draft(self, namespace: str, revision_id: str) -> Revision | None:
        return await self._read_records(lambda db: queries.draft(db, namespace, revision_id))

    async def plan(self, namespace: str, plan_id: str) -> Json:
        return await self._read_records(lambda db: queries.plan(db, namespace, plan_id))

    async def events(self, stack_id: str, after: int, limit: int) -> list[Event]:
        return await self._read_records(lambda db: queries.events(db, stack_id, after, limit))

    async def request(self, request_id: str) -> Request | None:
        return await self._read_records(lambda db: queries.request(db, request_id))

    async def requests(self, stack_id: str, *, only_open: bool = False) -> list[Request]:
        return await self._read_records(lambda db: queries.requests(db, stack_id, only_open))

    async def counters(self, stack_ids: Collection[str]) -> dict[str, ChangeCounters]:
        ids = list(stack_ids)
        return await self._read_records(lambda db: queries.counters(db, ids)) if ids else {}

    # Writing

    async def save_draft(self, namespace: str, revision: Revision, now: float) -> None:
        await self._write_records(lambda db: updates.save_draft(db, namespace, revision, now))

    async def save_plan(self, namespace: str, plan_id: str, plan: Json, now: float) -> None:
        await self._write_records(lambda db: updates.save_plan(db, namespace, plan_id, plan, now))

    async def post(
        self, request: Request, revision: Revision | None = None, stack: Stack | None = None
    ) -> Request:
        return await self._write_records(lambda db: updates.post(db, request, revision, stack))

    async def set_stopped(self, request_ids: Collection[str], stopped: bool) -> None:
        ids = list(request_ids)
        await self._write_records(lambda db: updates.set_stopped(db, ids, stopped))

    async def _next_generation(self, stack_id: str) -> Lease | None:
        """Take a new lease, which fences every earlier owner. The caller holds the stack's lock."""

        def work(db: Transaction) -> Lease | None:
            self._note_claim()
            return updates.next_generation(db, stack_id)

        return await self._write_records(work)

    async def commit(self, lease: Lease, writes: Writes) -> None:
        await self._write_records(lambda db: updates.commit(db, lease, writes))

    async def prune(
        self, lease: Lease, retention: Retention, in_use: Collection[str], now: float
    ) -> None:
        await self._write_records(lambda db: pruning.prune(db, lease, retention, in_use, now))
