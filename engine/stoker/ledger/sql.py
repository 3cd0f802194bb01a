"""The part of a store that is the same in every SQL database."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from stoker.errors import StoreError
from stoker.ledger import migrations
from stoker.ledger.records import Event, Phase, Request, Revision, Row, Stack
from stoker.ledger.store import Deposed, Lease, Pulse, Retention, Snapshot, Writes
from stoker.plugin.values import Json

T = TypeVar("T")

_STACKS = "SELECT body, last_event FROM stacks JOIN stack_bodies ON stack_id = id WHERE "
_TABLES_OF_A_STACK = ("stack_bodies", "resources", "revisions", "requests", "events")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Cursor(Protocol):
    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """Inside a transaction. Statements mark their parameters with `?`."""

    def execute(self, statement: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, statement: str, parameters: Iterable[Sequence[Any]], /) -> object: ...


def migrate(db: Connection, version: int, where: str) -> None:
    """Bring a database that has this format version to the current one."""
    if version > migrations.VERSION:
        raise StoreError(
            f"{where} has format {version}, and this stoker reads up to {migrations.VERSION}; "
            "upgrade stoker"
        )
    for step in migrations.STEPS[version:]:
        for statement in step:
            db.execute(statement)
    db.execute("UPDATE stoker_format SET version = ?", [migrations.VERSION])


class SqlStore(ABC):
    """A database supplies transactions and locks; this class supplies the statements."""

    @abstractmethod
    async def _read(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, on one snapshot of the database."""

    @abstractmethod
    async def _write(self, work: Callable[[Connection], T]) -> T:
        """Run the work off the loop, as one durable transaction."""

    def _encode(self, value: Json) -> str:
        return _encode(value)

    def _decode(self, body: str) -> Json:
        try:
            return json.loads(body)
        except ValueError:
            raise StoreError("a record of the ledger is damaged; restore a backup") from None

    # Reading

    def _stacks(self, db: Connection, condition: str, *parameters: object) -> list[Stack]:
        found = db.execute(f"{_STACKS}{condition} ORDER BY created, id", parameters).fetchall()
        return [Stack(**self._decode(body) | {"last_event": last}) for body, last in found]

    def _stack(self, db: Connection, condition: str, *parameters: object) -> Stack | None:
        return next(iter(self._stacks(db, condition, *parameters)), None)

    def _live(self, db: Connection, namespace: str, name: str) -> Stack | None:
        return self._stack(db, "namespace = ? AND name = ? AND deleted IS NULL", namespace, name)

    def _bodies(self, db: Connection, source: str, *parameters: object) -> list[Json]:
        found = db.execute(f"SELECT body FROM {source}", parameters).fetchall()
        return [self._decode(body) for (body,) in found]

    async def _select(self, source: str, *parameters: object) -> list[Json]:
        return await self._read(lambda db: self._bodies(db, source, *parameters))

    async def find(self, namespace: str, name: str) -> Stack | None:
        return await self._read(
            lambda db: (
                self._live(db, namespace, name)
                or self._stack(db, "namespace = ? AND id = ?", namespace, name)
            )
        )

    async def stack(self, stack_id: str) -> Stack | None:
        return await self._read(lambda db: self._stack(db, "id = ?", stack_id))

    async def stacks(self, namespace: str | None, *, deleted: bool = False) -> list[Stack]:
        live = "1 = 1" if deleted else "deleted IS NULL"
        if namespace is None:
            return await self._read(lambda db: self._stacks(db, live))
        return await self._read(lambda db: self._stacks(db, f"{live} AND namespace = ?", namespace))

    async def root_of(self, nested_id: str) -> Stack | None:
        holds = "id IN (SELECT resources.stack_id FROM resources WHERE nested_id = ?)"
        return await self._read(lambda db: self._stack(db, holds, nested_id))

    async def load(self, stack_id: str) -> tuple[Stack, list[Row]] | None:
        def work(db: Connection) -> tuple[Stack, list[Row]] | None:
            stack = self._stack(db, "id = ?", stack_id)
            bodies = self._bodies(db, "resources WHERE stack_id = ?", stack_id)
            # Not by ID, which is random: a run should go the same way each time.
            rows = sorted((Row(**body) for body in bodies), key=lambda r: (r.created, r.name))
            return (stack, rows) if stack else None

        return await self._read(work)

    async def revision(self, stack_id: str, revision_id: str) -> Revision | None:
        found = await self._select("revisions WHERE stack_id = ? AND id = ?", stack_id, revision_id)
        return Revision(*found[0]) if found else None

    async def draft(self, namespace: str, revision_id: str) -> Revision | None:
        found = await self._select("drafts WHERE namespace = ? AND id = ?", namespace, revision_id)
        return Revision(*found[0]) if found else None

    async def events(self, stack_id: str, after: int, limit: int) -> list[Event]:
        source = "events WHERE stack_id = ? AND cursor > ? ORDER BY cursor LIMIT ?"
        return [Event(*body) for body in await self._select(source, stack_id, after, limit)]

    async def request(self, request_id: str) -> Request | None:
        found = await self._select("requests WHERE id = ?", request_id)
        return Request(**found[0]) if found else None

    async def requests(self, stack_id: str, *, only_open: bool = False) -> list[Request]:
        source = "requests WHERE stack_id = ? AND is_open >= ? ORDER BY number"
        return [Request(**body) for body in await self._select(source, stack_id, int(only_open))]

    async def pulse(self, stack_ids: Collection[str]) -> dict[str, Pulse]:
        ids = list(stack_ids)
        query = f"SELECT id, mail, last_event FROM stacks WHERE id IN ({_marks(ids)})"
        found = await self._read(lambda db: db.execute(query, ids).fetchall())
        return {stack_id: Pulse(mail, events) for stack_id, mail, events in found}

    # Writing

    async def save_draft(self, namespace: str, revision: Revision, now: float) -> None:
        await self._write(
            lambda db: db.execute(
                "INSERT INTO drafts VALUES (?, ?, ?, ?) "
                "ON CONFLICT (namespace, id) DO UPDATE SET saved = excluded.saved",
                [namespace, revision.digest(), now, self._encode(revision)],
            )
        )

    async def post(
        self, request: Request, revision: Revision | None = None, stack: Stack | None = None
    ) -> Request:
        def work(db: Connection) -> Request:
            posted = Request(**request.snapshot())
            if stack and not self._add_stack(db, stack.snapshot()):
                posted.stack_id = (self._live(db, stack.namespace, stack.name) or stack).id
            count = "UPDATE stacks SET mail = mail + 1 WHERE id = ? RETURNING mail"
            if not (counted := db.execute(count, [posted.stack_id]).fetchall()):
                raise StoreError("the stack left the ledger while it was being asked; try again")
            posted.number = counted[0][0]
            if revision:
                self._add_revision(db, posted.stack_id, posted.revision, revision)
            self._put_requests(db, [posted.snapshot()])
            return posted

        return await self._write(work)

    async def _next_generation(self, stack_id: str) -> Lease | None:
        """Fence every earlier owner. The caller holds the stack's lock."""
        bump = "UPDATE stacks SET generation = generation + 1 WHERE id = ? RETURNING generation"
        found = await self._write(lambda db: db.execute(bump, [stack_id]).fetchall())
        return Lease(stack_id, found[0][0]) if found else None

    async def commit(self, lease: Lease, writes: Writes) -> None:
        stack_id = lease.stack_id

        def work(db: Connection) -> None:
            _fence(db, lease, "last_event = ?, mail = mail + ?", *_counters(writes))
            if writes.stack:
                self._put_stack(db, writes.stack)
            db.executemany(
                "DELETE FROM resources WHERE stack_id = ? AND id = ?",
                [(stack_id, row_id) for row_id in writes.dropped],
            )
            self._put_rows(db, stack_id, writes.rows)
            self._put_requests(db, writes.requests)
            db.executemany(
                "INSERT INTO events VALUES (?, ?, ?)",
                [(stack_id, event.cursor, self._encode(event)) for event in writes.events],
            )
            for stack, rows, revision in writes.offspring:
                if not self._add_stack(db, stack):
                    self._add_stack(db, {**stack, "name": f"{stack['name']}-{stack['id']}"})
                self._put_rows(db, stack["id"], rows)
                if revision:
                    self._add_revision(db, stack["id"], stack["goal"], revision)

        await self._write(work)

    async def prune(
        self, lease: Lease, retention: Retention, in_use: Collection[str], now: float
    ) -> None:
        stack_id, cutoff = lease.stack_id, now - retention.seconds
        latest = "SELECT id FROM requests WHERE stack_id = ? {} ORDER BY number DESC LIMIT ?"
        goals = latest.format("AND revision <> ''")

        def work(db: Connection) -> None:
            last_event, deleted = _fence(db, lease, "mail = mail")
            db.execute(
                "DELETE FROM requests WHERE stack_id = ? AND is_open = 0 "
                f"AND id NOT IN ({goals}) AND (revision <> '' OR id NOT IN ({latest.format('')}))",
                [stack_id, stack_id, retention.goals, stack_id, retention.requests],
            )
            named = "SELECT revision FROM requests WHERE stack_id = ?"
            keep = {*in_use, *(each for (each,) in db.execute(named, [stack_id]).fetchall())}
            stored = db.execute("SELECT id FROM revisions WHERE stack_id = ?", [stack_id])
            db.executemany(
                "DELETE FROM revisions WHERE stack_id = ? AND id = ?",
                [(stack_id, each) for (each,) in stored.fetchall() if deleted or each not in keep],
            )
            db.execute(
                "DELETE FROM events WHERE stack_id = ? AND cursor <= ?",
                [stack_id, last_event - retention.events],
            )
            db.execute("DELETE FROM drafts WHERE saved < ?", [cutoff])
            gone = "SELECT id FROM stacks WHERE deleted < ?"
            for table in _TABLES_OF_A_STACK:
                db.execute(f"DELETE FROM {table} WHERE stack_id IN ({gone})", [cutoff])
            db.execute("DELETE FROM stacks WHERE deleted < ?", [cutoff])

        await self._write(work)

    def _add_stack(self, db: Connection, stack: Snapshot) -> bool:
        added = db.execute(
            "INSERT INTO stacks (id, namespace, name, created) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO NOTHING RETURNING id",
            [stack["id"], stack["namespace"], stack["name"], stack["created"]],
        ).fetchall()
        if added:
            db.execute("INSERT INTO stack_bodies VALUES (?, ?)", [stack["id"], self._encode(stack)])
        return bool(added)

    def _put_stack(self, db: Connection, stack: Snapshot) -> None:
        body = self._encode(stack)
        db.execute("UPDATE stack_bodies SET body = ? WHERE stack_id = ?", [body, stack["id"]])
        if stack.get("deleted"):
            db.execute(
                "UPDATE stacks SET deleted = ? WHERE id = ?", [stack["updated"], stack["id"]]
            )

    def _put_rows(self, db: Connection, stack_id: str, rows: Iterable[Snapshot]) -> None:
        db.executemany(
            "INSERT INTO resources VALUES (?, ?, ?, ?) ON CONFLICT (stack_id, id) "
            "DO UPDATE SET nested_id = excluded.nested_id, body = excluded.body",
            [(stack_id, row["id"], _nested_id(row), self._encode(row)) for row in rows],
        )

    def _put_requests(self, db: Connection, requests: Iterable[Snapshot]) -> None:
        for each in requests:
            is_open = each.get("phase", Phase.QUEUED) in (Phase.QUEUED, Phase.RUNNING)
            keys = [each["id"], each["stack_id"], each["number"], each.get("revision", "")]
            db.execute(
                "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET is_open = excluded.is_open, body = excluded.body",
                [*keys, int(is_open), self._encode(each)],
            )

    def _add_revision(self, db: Connection, stack_id: str, key: str, revision: Revision) -> None:
        db.execute(
            "INSERT INTO revisions VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [stack_id, key, self._encode(revision)],
        )


def _fence(db: Connection, lease: Lease, change: str, *values: object) -> tuple[int, float | None]:
    """Change the stack's counters, if the lease still holds. Gives its last event and deletion."""
    found = db.execute(
        f"UPDATE stacks SET {change} WHERE id = ? AND generation = ? RETURNING last_event, deleted",
        [*values, *lease],
    ).fetchall()
    if not found:
        raise Deposed("another engine has taken the stack over")
    return found[0][0], found[0][1]


def _counters(writes: Writes) -> tuple[int, int]:
    return writes.last_event, int(bool(writes.requests))


def _nested_id(row: Snapshot) -> str | None:
    return row.get("physical_id") if row.get("nested") else None


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))
