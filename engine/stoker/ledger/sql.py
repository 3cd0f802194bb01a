"""The part of a store that is the same in every SQL database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar

from stoker.errors import Rejected, StoreError
from stoker.ledger import migrations, stored
from stoker.ledger.cipher import Cipher, Keyring
from stoker.ledger.old_records import migrate_records
from stoker.ledger.records import Event, Phase, Request, Revision, Row, Stack
from stoker.ledger.store import (
    ChangeCounters,
    Deposed,
    DetachedStack,
    Holder,
    Lease,
    Loaded,
    Retention,
    Writes,
)
from stoker.ledger.tables import (
    SECRET_ID,
    Connection,
    Transaction,
    checksum,
    marks,
    object_key,
    recode,
)
from stoker.plugin.values import Json

T = TypeVar("T")

_STACKS = "SELECT body, last_event FROM stacks JOIN stack_bodies ON stack_id = id WHERE "
_REPLACE_REQUEST = "(id) DO UPDATE SET is_open = excluded.is_open, body = excluded.body"
_REPLACE_ROW = (
    "(stack_id, id) DO UPDATE "
    "SET nested_id = excluded.nested_id, body = excluded.body, object = excluded.object"
)
_KEYS_IN_A_QUERY = 500
_REPLACE_REVISION = "(stack_id, id) DO UPDATE SET body = excluded.body"
_TABLES_OF_A_STACK = ("stack_bodies", "resources", "revisions", "requests", "events")


class _OldRecords(Exception):
    """The ledger's records must be migrated before any is read or written."""


class SqlStore(ABC):
    """A database supplies transactions and locks; this class supplies the statements.

    Every write is safe to repeat, so a database that cannot tell whether one was committed may
    simply make it again.
    """

    sweep_interval: float | None = None

    def __init__(self, where: str, keys: Iterable[str]) -> None:
        self.where = where
        """What messages call this ledger. It holds no password."""
        self._keys = Keyring(keys)
        self.on_create: Callable[[], object] = lambda: None
        """Is called, perhaps on another thread, when this store has made a new ledger."""

    @property
    def backlog(self) -> int:
        return 0

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def is_owned(self, stack_id: str) -> bool: ...

    @abstractmethod
    async def _read(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, on one snapshot of the database."""

    @abstractmethod
    async def _write(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, as one durable transaction."""

    async def _write_alone(self, work: Callable[[Connection], T]) -> T:
        """As `_write`, while no other write is under way."""
        return await self._write(work)

    @abstractmethod
    async def _scrub(self) -> None:
        """Rid the database's files of what has been overwritten or deleted."""

    async def _look(self, work: Callable[[Transaction], T]) -> T:
        return await self._on_current_records(self._read, work)

    async def _change(self, work: Callable[[Transaction], T]) -> T:
        return await self._on_current_records(self._write, work)

    async def _on_current_records(
        self,
        transact: Callable[[Callable[[Connection], T]], Awaitable[T]],
        work: Callable[[Transaction], T],
    ) -> T:
        def checked(connection: Connection) -> T:
            db = Transaction(connection, self._keys, self.where)
            if db.record_version < migrations.VERSION:
                raise _OldRecords
            return work(db)

        try:
            return await transact(checked)
        except _OldRecords:
            await self._write_alone(
                lambda db: migrate_records(Transaction(db, self._keys, self.where))
            )
        return await transact(checked)

    def is_fresh(self, lease: Lease) -> bool:
        return True  # where a lease ends only with its process

    async def rotate_key(self) -> int:
        """Put the whole ledger under the first key, from any of the others or from none.

        It is one transaction, and safe to repeat. Gives the number of records.
        """
        if not isinstance(self._keys.newest, Cipher):
            raise Rejected("there is no key to encrypt with; set STOKER_KEY_FILE, or pass `keys`")
        count = await self._write_alone(lambda db: recode(db, self._keys, self.where))
        await self._scrub()
        return count

    # Reading

    def _stacks(self, db: Transaction, condition: str, *parameters: object) -> list[Stack]:
        found = db.execute(f"{_STACKS}{condition} ORDER BY created, id", parameters).fetchall()
        return [stored.load(Stack, db.decode(body)).copy(last_event=last) for body, last in found]

    def _stack(self, db: Transaction, condition: str, *parameters: object) -> Stack | None:
        return next(iter(self._stacks(db, condition, *parameters)), None)

    def _live(self, db: Transaction, namespace: str, name: str) -> Stack | None:
        return self._stack(db, "namespace = ? AND name = ? AND deleted IS NULL", namespace, name)

    def _bodies(self, db: Transaction, source: str, *parameters: object) -> list[Json]:
        found = db.execute(f"SELECT body FROM {source}", parameters).fetchall()
        return db.decode_all([body for (body,) in found])

    async def _select(self, source: str, *parameters: object) -> list[Json]:
        return await self._look(lambda db: self._bodies(db, source, *parameters))

    async def find(self, namespace: str, name: str) -> Stack | None:
        return await self._look(
            lambda db: (
                self._live(db, namespace, name)
                or self._stack(db, "namespace = ? AND id = ?", namespace, name)
            )
        )

    async def stack(self, stack_id: str) -> Stack | None:
        return await self._look(lambda db: self._stack(db, "id = ?", stack_id))

    async def stacks(
        self, namespace: str | None, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[Stack]:
        test = "1 = 1" if deleted else "deleted IS NULL"
        if names is None:
            return await self._among(namespace, test)
        test += f" AND name IN ({marks(len(names))})"
        return await self._among(namespace, test, *names) if names else []

    async def names(self, namespace: str, limit: int) -> list[str]:
        live = "SELECT name FROM stacks WHERE namespace = ? AND deleted IS NULL"
        query = f"{live} ORDER BY name LIMIT ?"
        found = await self._look(lambda db: db.execute(query, [namespace, limit]).fetchall())
        return [name for (name,) in found]

    async def unfinished(self, namespace: str | None) -> list[Stack]:
        asked = "SELECT requests.stack_id FROM requests WHERE is_open = 1 AND stopped = 0"
        return await self._among(namespace, f"deleted IS NULL AND id IN ({asked})")

    async def _among(self, namespace: str | None, test: str, *values: str) -> list[Stack]:
        if namespace is not None:
            test, values = f"{test} AND namespace = ?", (*values, namespace)
        return await self._look(lambda db: self._stacks(db, test, *values))

    async def holders(self, physical_ids: Collection[str], but: str) -> list[Holder]:
        return await self._look(lambda db: self._holders(db, set(physical_ids), but))

    def _holders(self, db: Transaction, physical_ids: set[str], but: str) -> list[Holder]:
        keys = [*set(map(checksum, physical_ids)), SECRET_ID] if physical_ids else []
        found = []
        for start in range(0, len(keys), _KEYS_IN_A_QUERY):
            page = keys[start : start + _KEYS_IN_A_QUERY]
            which = f"object IN ({marks(len(page))}) AND stack_id <> ?"
            query = f"SELECT stack_id, body FROM resources WHERE {which}"
            for stack_id, body in db.execute(query, [*page, but]).fetchall():
                row = stored.load(Row, db.decode(body))
                if row.physical_id in physical_ids and (
                    stack := self._stack(db, "id = ?", stack_id)
                ):
                    found.append(Holder(stack, row))
        return found

    async def root_of(self, nested_id: str) -> Stack | None:
        holds = "id IN (SELECT resources.stack_id FROM resources WHERE nested_id = ?)"
        return await self._look(lambda db: self._stack(db, holds, nested_id))

    async def load(self, stack_id: str) -> Loaded | None:
        busy = "SELECT 1 FROM requests WHERE requests.stack_id = stacks.id AND is_open = 1"
        counters = f"SELECT mail, last_event FROM stacks WHERE id = ? AND NOT EXISTS ({busy})"

        def work(db: Transaction) -> Loaded | None:
            if (stack := self._stack(db, "id = ?", stack_id)) is None:
                return None
            rows = [
                stored.load(Row, body)
                for body in self._bodies(db, "resources WHERE stack_id = ?", stack_id)
            ]
            # Not by ID, which is random: a run should go the same way each time.
            rows.sort(key=attrgetter("created", "name"))
            at_rest = db.execute(counters, [stack_id]).fetchall()
            taken_over = {row.physical_id for row in rows if row.plugin and not row.run}
            shared = self._holders(db, taken_over, stack_id)
            return Loaded(stack, rows, ChangeCounters(*at_rest[0]) if at_rest else None, shared)

        return await self._look(work)

    async def revision(self, stack_id: str, revision_id: str) -> Revision | None:
        found = await self._select("revisions WHERE stack_id = ? AND id = ?", stack_id, revision_id)
        return stored.load_list(Revision, found[0]) if found else None

    async def draft(self, namespace: str, revision_id: str) -> Revision | None:
        found = await self._select("drafts WHERE namespace = ? AND id = ?", namespace, revision_id)
        return stored.load_list(Revision, found[0]) if found else None

    async def events(self, stack_id: str, after: int, limit: int) -> list[Event]:
        source = "events WHERE stack_id = ? AND cursor > ? ORDER BY cursor LIMIT ?"
        return [
            stored.load_list(Event, body)
            for body in await self._select(source, stack_id, after, limit)
        ]

    async def request(self, request_id: str) -> Request | None:
        found = await self._select("requests WHERE id = ?", request_id)
        return stored.load(Request, found[0]) if found else None

    async def requests(self, stack_id: str, *, only_open: bool = False) -> list[Request]:
        return await self._look(lambda db: self._requests(db, stack_id, only_open))

    def _requests(self, db: Transaction, stack_id: str, only_open: bool) -> list[Request]:
        which = "stack_id = ? AND is_open >= ? ORDER BY number"
        query = f"SELECT stopped, body FROM requests WHERE {which}"
        found = db.execute(query, [stack_id, int(only_open)]).fetchall()
        bodies = db.decode_all([body for _, body in found])
        return [
            stored.load(Request, body).copy(stopped=bool(stopped))
            for (stopped, _), body in zip(found, bodies, strict=True)
        ]

    async def counters(self, stack_ids: Collection[str]) -> dict[str, ChangeCounters]:
        if not (ids := list(stack_ids)):
            return {}
        query = f"SELECT id, mail, last_event FROM stacks WHERE id IN ({marks(len(ids))})"
        found = await self._look(lambda db: db.execute(query, ids).fetchall())
        return {stack_id: ChangeCounters(mail, events) for stack_id, mail, events in found}

    # Writing

    async def save_draft(self, namespace: str, revision: Revision, now: float) -> None:
        await self._change(
            lambda db: db.execute(
                "INSERT INTO drafts VALUES (?, ?, ?, ?) "
                "ON CONFLICT (namespace, id) DO UPDATE SET saved = excluded.saved, "
                "body = excluded.body",
                [
                    namespace,
                    stored.revision_id(revision),
                    now,
                    db.encode(stored.dump_list(revision)),
                ],
            )
        )

    async def post(
        self, request: Request, revision: Revision | None = None, stack: Stack | None = None
    ) -> Request:
        def work(db: Transaction) -> Request:
            if earlier := self._bodies(db, "requests WHERE id = ?", request.id):
                return stored.load(Request, earlier[0])
            posted = request.copy()
            if stack and not self._add_stack(db, stack):
                # An adopted stack brings its own ID, which another namespace may have just taken.
                rival = self._live(db, stack.namespace, stack.name) or self._stack(
                    db, "namespace = ? AND id = ?", stack.namespace, stack.id
                )
                if rival is None:
                    raise StoreError("the stack's name or ID was taken meanwhile; try again")
                posted.stack_id = rival.id
            count = "UPDATE stacks SET mail = mail + 1 WHERE id = ? RETURNING mail"
            if not (counted := db.execute(count, [posted.stack_id]).fetchall()):
                raise StoreError("the stack left the ledger while it was being asked; try again")
            posted.number = counted[0][0]
            if revision:
                self._add_revision(db, posted.stack_id, posted.revision, revision)
            # Not an upsert: an earlier try may have been committed while this one waited.
            db.insert("requests", [_request_columns(db, posted)], "(id) DO NOTHING")
            return stored.load(Request, self._bodies(db, "requests WHERE id = ?", request.id)[0])

        return await self._change(work)

    async def set_stopped(self, request_ids: Collection[str], stopped: bool) -> None:
        which, ids = f"is_open = 1 AND id IN ({marks(len(request_ids))})", list(request_ids)

        def work(db: Transaction) -> None:
            # The stack first, as in a commit, so that the two cannot deadlock.
            asked = f"SELECT requests.stack_id FROM requests WHERE {which}"
            db.execute(f"UPDATE stacks SET mail = mail + 1 WHERE id IN ({asked})", ids)
            db.execute(f"UPDATE requests SET stopped = ? WHERE {which}", [int(stopped), *ids])

        await self._change(work)

    async def _next_generation(self, stack_id: str) -> Lease | None:
        """Fence every earlier owner. The caller holds the stack's lock."""
        bump = "UPDATE stacks SET generation = generation + 1 WHERE id = ? RETURNING generation"
        found = await self._change(lambda db: db.execute(bump, [stack_id]).fetchall())
        return Lease(stack_id, found[0][0]) if found else None

    async def commit(self, lease: Lease, writes: Writes) -> None:
        await self._change(lambda db: self._commit(db, lease, writes))

    def _commit(self, db: Transaction, lease: Lease, writes: Writes) -> None:
        stack_id = lease.stack_id
        _fence(db, lease, "last_event = ?, mail = mail + ?", *_counters(writes))
        if writes.stack:
            self._put_stack(db, writes.stack)
        db.delete("resources", stack_id, writes.dropped)
        self._put_rows(db, stack_id, writes.rows)
        requests = [_request_columns(db, each) for each in writes.requests]
        db.insert("requests", requests, _REPLACE_REQUEST)
        events = [
            (stack_id, event.cursor, db.encode(stored.dump_list(event))) for event in writes.events
        ]
        db.insert("events", events, "DO NOTHING")
        for detached in writes.detached:
            self._add_detached(db, detached)

    async def prune(
        self, lease: Lease, retention: Retention, in_use: Collection[str], now: float
    ) -> None:
        stack_id, cutoff = lease.stack_id, now - retention.seconds
        latest = "SELECT id FROM requests WHERE stack_id = ? ORDER BY number DESC LIMIT ?"

        def work(db: Transaction) -> None:
            last_event, deleted = _fence(db, lease, "mail = mail")
            db.execute(
                "DELETE FROM requests WHERE stack_id = ? AND is_open = 0 "
                f"AND revision = '' AND id NOT IN ({latest})",
                [stack_id, stack_id, retention.requests],
            )
            source = "requests WHERE stack_id = ? AND revision <> '' ORDER BY number DESC"
            goals = [stored.load(Request, body) for body in self._bodies(db, source, stack_id)]
            db.delete("requests", stack_id, _expired(goals, retention.goals))
            named = "SELECT revision FROM requests WHERE stack_id = ?"
            keep = {*in_use, *(each for (each,) in db.execute(named, [stack_id]).fetchall())}
            kept = db.execute("SELECT id FROM revisions WHERE stack_id = ?", [stack_id])
            unused = [each for (each,) in kept.fetchall() if deleted or each not in keep]
            db.delete("revisions", stack_id, unused)
            db.execute(
                "DELETE FROM events WHERE stack_id = ? AND cursor <= ?",
                [stack_id, last_event - retention.events],
            )
            db.execute("DELETE FROM drafts WHERE saved < ?", [cutoff])
            gone = "SELECT id FROM stacks WHERE deleted < ?"
            for table in _TABLES_OF_A_STACK:
                db.execute(f"DELETE FROM {table} WHERE stack_id IN ({gone})", [cutoff])
            db.execute("DELETE FROM stacks WHERE deleted < ?", [cutoff])

        await self._change(work)

    def _add_stack(self, db: Transaction, stack: Stack) -> bool:
        added = db.execute(
            "INSERT INTO stacks (id, namespace, name, created) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO NOTHING RETURNING id",
            [stack.id, stack.namespace, stack.name, stack.created],
        ).fetchall()
        if added:
            db.execute(
                "INSERT INTO stack_bodies VALUES (?, ?)", [stack.id, db.encode(stored.dump(stack))]
            )
        return bool(added)

    def _add_detached(self, db: Transaction, detached: DetachedStack) -> None:
        stack, rows, revision = detached
        renamed = stack.copy(name=f"{stack.name}-{stack.id}")
        if self._add_stack(db, stack) or self._add_stack(db, renamed):
            self._put_rows(db, stack.id, rows)
            if revision:
                self._add_revision(db, stack.id, stack.goal, revision)

    def _put_stack(self, db: Transaction, stack: Stack) -> None:
        body = db.encode(stored.dump(stack))
        db.execute("UPDATE stack_bodies SET body = ? WHERE stack_id = ?", [body, stack.id])
        if stack.deleted:
            db.execute("UPDATE stacks SET deleted = ? WHERE id = ?", [stack.updated, stack.id])

    def _put_rows(self, db: Transaction, stack_id: str, rows: Iterable[Row]) -> None:
        columns = [
            (stack_id, row.id, _nested_id(row), db.encode(stored.dump(row)), object_key(row))
            for row in rows
        ]
        db.insert("resources", columns, _REPLACE_ROW)

    def _add_revision(self, db: Transaction, stack_id: str, key: str, revision: Revision) -> None:
        db.insert(
            "revisions", [(stack_id, key, db.encode(stored.dump_list(revision)))], _REPLACE_REVISION
        )


def _fence(db: Transaction, lease: Lease, change: str, *values: object) -> tuple[int, float | None]:
    """Change the stack's counters, if the lease still holds. Gives its last event and deletion."""
    found = db.execute(
        f"UPDATE stacks SET {change} WHERE id = ? AND generation = ? RETURNING last_event, deleted",
        [*values, *lease],
    ).fetchall()
    if not found:
        raise Deposed("another engine has taken the stack over")
    return found[0][0], found[0][1]


def _expired(goals: Sequence[Request], kept: int) -> list[str]:
    """The IDs of the goals, given newest first, that are neither recent nor a way back.

    However often one goal is repeated, the last success of each earlier revision stays.
    """
    good = {each.revision: each for each in reversed(goals) if each.phase == Phase.SUCCEEDED}
    ways_back = sorted(good.values(), key=attrgetter("number"), reverse=True)[:kept]
    return [each.id for each in goals[kept:] if not each.open and each not in ways_back]


def _counters(writes: Writes) -> tuple[int, int]:
    return writes.last_event, int(bool(writes.requests))


def _request_columns(db: Transaction, request: Request) -> list[object]:
    keys = [request.id, request.stack_id, request.number, request.revision]
    return [*keys, int(request.open), db.encode(stored.dump(request)), 0]


def _nested_id(row: Row) -> str | None:
    return row.physical_id if row.nested else None
