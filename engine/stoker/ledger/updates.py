"""The statements behind a store's writing methods. `Store` says what each one does.

Every function here is safe to repeat, because a database that cannot tell whether a transaction
was committed runs it again.
"""

from __future__ import annotations

from collections.abc import Sequence

from stoker.errors import StoreError
from stoker.ledger import queries, row_keys, stored
from stoker.ledger.records import Request, Revision, Row, Stack
from stoker.ledger.store import RECORDS_LOST, DetachedStack, Lease, LeaseLost, Writes
from stoker.ledger.tables import Transaction, member_key, object_key, placeholders
from stoker.plugin.values import Json

_REPLACE_REQUEST = "(id) DO UPDATE SET is_open = excluded.is_open, body = excluded.body"
_REPLACE_ROW = (
    "(stack_id, id) DO UPDATE "
    "SET nested_id = excluded.nested_id, body = excluded.body, object = excluded.object, "
    "member = excluded.member"
)
_REPLACE_REVISION = "(stack_id, id) DO UPDATE SET body = excluded.body"
_REPLACE_DRAFT = "(namespace, id) DO UPDATE SET saved = excluded.saved, body = excluded.body"


def save_draft(db: Transaction, namespace: str, revision: Revision, now: float) -> None:
    body = db.encode(stored.dump_list(revision))
    db.insert("drafts", [(namespace, stored.revision_id(revision), now, body)], _REPLACE_DRAFT)


def save_plan(db: Transaction, namespace: str, plan_id: str, plan: Json, now: float) -> None:
    db.insert("plans", [(namespace, plan_id, now, db.encode(plan))], "DO NOTHING")


def post(
    db: Transaction, request: Request, revision: Revision | None, stack: Stack | None
) -> Request:
    if earlier := queries.request(db, request.id):
        return earlier
    posted = request.copy()
    if stack and not _add_stack(db, stack):
        # An adopted stack brings its own ID, which another namespace may have just taken.
        existing = queries.live_stack(
            db, stack.namespace, stack.name
        ) or queries.stack_in_namespace(db, stack.namespace, stack.id)
        if existing is None:
            raise StoreError("the stack's name or ID was taken meanwhile; try again")
        posted.stack_id = existing.id
    if not db.update("stacks", "mail = mail + 1", "id = ?", posted.stack_id):
        raise StoreError("the stack left the state while it was being asked; try again")
    posted.number = db.value("SELECT mail FROM stacks WHERE id = ?", posted.stack_id)
    if revision:
        _add_revision(db, posted.stack_id, posted.revision, revision)
    # This must not be an upsert: an earlier try may have been committed while this one waited.
    db.insert("requests", [_request_columns(db, posted)], "(id) DO NOTHING")
    return stored.load(Request, db.bodies("requests WHERE id = ?", request.id)[0])


def set_stopped(db: Transaction, request_ids: list[str], stopped: bool) -> None:
    which = f"is_open = 1 AND id IN ({placeholders(len(request_ids))})"
    # The stack is locked first, as it is in a commit, so that the two cannot deadlock.
    requested = f"SELECT requests.stack_id FROM requests WHERE {which}"
    db.execute(f"UPDATE stacks SET mail = mail + 1 WHERE id IN ({requested})", request_ids)
    db.execute(f"UPDATE requests SET stopped = ? WHERE {which}", [int(stopped), *request_ids])


def next_generation(db: Transaction, stack_id: str) -> Lease | None:
    if not db.update("stacks", "generation = generation + 1", "id = ?", stack_id):
        return None
    return Lease(stack_id, db.value("SELECT generation FROM stacks WHERE id = ?", stack_id))


def commit(db: Transaction, lease: Lease, writes: Writes) -> None:
    stack_id = lease.stack_id
    counters = writes.last_event, int(bool(writes.requests))
    fenced_update(db, lease, "last_event = ?, mail = mail + ?", *counters)
    if writes.stack:
        _put_stack(db, writes.stack)
    for table in ("resources", "row_keys"):
        db.delete(table, stack_id, writes.dropped)
    _put_rows(db, stack_id, writes.rows)
    db.insert(
        "requests", [_request_columns(db, each) for each in writes.requests], _REPLACE_REQUEST
    )
    events = [(stack_id, each.cursor, db.encode(stored.dump_list(each))) for each in writes.events]
    db.insert("events", events, "DO NOTHING")
    for detached in writes.detached:
        _add_detached(db, detached)
    for other in writes.others:
        commit(db, *other)


def fenced_update(db: Transaction, lease: Lease, change: str, *values: object) -> None:
    """Change the stack's counters, or raise `LeaseLost` if the lease no longer holds."""
    if not db.update("stacks", change, "id = ? AND generation = ?", *values, *lease):
        later = "SELECT 1 FROM stacks WHERE id = ? AND generation > ?"
        if not db.execute(later, [*lease]).fetchall():
            raise StoreError(RECORDS_LOST)
        raise LeaseLost("another engine has taken the stack over")


def _add_stack(db: Transaction, stack: Stack) -> bool:
    """Add a stack unless its name or its ID is taken, and return whether it was added."""
    added = db.execute(
        "INSERT INTO stacks (id, namespace, name, created) VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO NOTHING",
        [stack.id, stack.namespace, stack.name, stack.created],
    ).rowcount
    if added:
        body = db.encode(stored.dump(stack))
        db.execute("INSERT INTO stack_bodies VALUES (?, ?)", [stack.id, body])
    return bool(added)


def _add_detached(db: Transaction, detached: DetachedStack) -> None:
    stack, rows, revision = detached
    renamed = stack.copy(name=f"{stack.name}-{stack.id}")
    if _add_stack(db, stack) or _add_stack(db, renamed):
        _put_rows(db, stack.id, rows)
        if revision:
            _add_revision(db, stack.id, stack.goal, revision)


def _put_stack(db: Transaction, stack: Stack) -> None:
    body = db.encode(stored.dump(stack))
    db.execute("UPDATE stack_bodies SET body = ? WHERE stack_id = ?", [body, stack.id])
    if stack.deleted:
        db.execute("UPDATE stacks SET deleted = ? WHERE id = ?", [stack.updated, stack.id])


def _put_rows(db: Transaction, stack_id: str, rows: Sequence[Row]) -> None:
    columns = (
        (stack_id, row.id, _nested_id(row), db.encode(stored.dump(row)), *_keys(row))
        for row in rows
    )
    db.insert("resources", columns, _REPLACE_ROW)
    row_keys.add(db, stack_id, rows)


def _add_revision(db: Transaction, stack_id: str, key: str, revision: Revision) -> None:
    body = db.encode(stored.dump_list(revision))
    db.insert("revisions", [(stack_id, key, body)], _REPLACE_REVISION)


def _request_columns(db: Transaction, request: Request) -> list[object]:
    keys = [request.id, request.stack_id, request.number, request.revision]
    return [*keys, int(request.open), db.encode(stored.dump(request)), 0]


def _keys(row: Row) -> tuple[int | None, int]:
    return object_key(row), member_key(row.stack_id, row.name)


def _nested_id(row: Row) -> str | None:
    return row.physical_id if row.nested else None
