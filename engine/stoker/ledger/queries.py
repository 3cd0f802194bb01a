"""The queries behind a store's reading methods. `Store` says what each one returns."""

from __future__ import annotations

from collections.abc import Collection
from operator import attrgetter

from stoker.ledger import stored
from stoker.ledger.records import Event, Request, Revision, Row, Stack
from stoker.ledger.row_keys import ancestors
from stoker.ledger.store import ChangeCounters, Holder, Loaded
from stoker.ledger.tables import SECRET_ID, Transaction, checksum, member_key, placeholders
from stoker.plugin.values import Json

_STACKS = "SELECT body, last_event FROM stacks JOIN stack_bodies ON stack_id = id WHERE "
_KEYS_IN_A_QUERY = 500


def _stacks_where(db: Transaction, condition: str, *parameters: object) -> list[Stack]:
    found = db.execute(f"{_STACKS}{condition} ORDER BY created, id", parameters).fetchall()
    return [stored.load(Stack, db.decode(body)).copy(last_event=last) for body, last in found]


def _stack_where(db: Transaction, condition: str, *parameters: object) -> Stack | None:
    return next(iter(_stacks_where(db, condition, *parameters)), None)


def _stacks_in(db: Transaction, namespace: str | None, condition: str, *values: str) -> list[Stack]:
    if namespace is not None:
        condition, values = f"{condition} AND namespace = ?", (*values, namespace)
    return _stacks_where(db, condition, *values)


def live_stack(db: Transaction, namespace: str, name: str) -> Stack | None:
    return _stack_where(db, "namespace = ? AND name = ? AND deleted IS NULL", namespace, name)


def stack_in_namespace(db: Transaction, namespace: str, stack_id: str) -> Stack | None:
    return _stack_where(db, "namespace = ? AND id = ?", namespace, stack_id)


def find(db: Transaction, namespace: str, name: str) -> Stack | None:
    return live_stack(db, namespace, name) or stack_in_namespace(db, namespace, name)


def stack(db: Transaction, stack_id: str) -> Stack | None:
    return _stack_where(db, "id = ?", stack_id)


def stacks(
    db: Transaction, namespace: str | None, deleted: bool, names: Collection[str] | None
) -> list[Stack]:
    condition = "1 = 1" if deleted else "deleted IS NULL"
    if names is None:
        return _stacks_in(db, namespace, condition)
    condition += f" AND name IN ({placeholders(len(names))})"
    return _stacks_in(db, namespace, condition, *names) if names else []


def names(db: Transaction, namespace: str, limit: int) -> list[str]:
    query = "SELECT name FROM stacks WHERE namespace = ? AND deleted IS NULL ORDER BY name LIMIT ?"
    return [name for (name,) in db.execute(query, [namespace, limit]).fetchall()]


def unfinished(db: Transaction, namespace: str | None) -> list[Stack]:
    requested = "SELECT requests.stack_id FROM requests WHERE is_open = 1 AND stopped = 0"
    return _stacks_in(db, namespace, f"deleted IS NULL AND id IN ({requested})")


def holders(db: Transaction, physical_ids: set[str], except_stack: str) -> list[Holder]:
    keys = [*set(map(checksum, physical_ids)), SECRET_ID] if physical_ids else []
    found = []
    for start in range(0, len(keys), _KEYS_IN_A_QUERY):
        page = keys[start : start + _KEYS_IN_A_QUERY]
        which = f"object IN ({placeholders(len(page))}) AND stack_id <> ?"
        query = f"SELECT stack_id, body FROM resources WHERE {which}"
        for stack_id, body in db.execute(query, [*page, except_stack]).fetchall():
            row = stored.load(Row, db.decode(body))
            if row.physical_id in physical_ids and (root := stack(db, stack_id)):
                found.append(Holder(root, row))
    return found


def load_path(db: Transaction, stack_id: str, path: str) -> Loaded | None:
    if (root := stack(db, stack_id)) is None:
        return None
    found: list[Row] = []
    holders = [stack_id]
    for name in path.split("/"):
        # With the root's ID in the condition, a planner may choose to scan that stack's rows.
        query = "SELECT stack_id, body FROM resources WHERE member = ?"
        alike = (db.execute(query, [member_key(each, name)]).fetchall() for each in holders)
        bodies = [body for rows in alike for root_id, body in rows if root_id == stack_id]
        rows = (stored.load(Row, body) for body in db.decode_all(bodies))
        named = [row for row in rows if row.name == name and row.stack_id in holders]
        found += sorted(named, key=attrgetter("created"))
        holders = [row.physical_id for row in named if row.nested]
    return Loaded(root, found, None, [])


def locate(db: Transaction, nested_id: str) -> tuple[Stack, str] | None:
    holds = "id IN (SELECT resources.stack_id FROM resources WHERE nested_id = ?)"
    if (root := _stack_where(db, holds, nested_id)) is None:
        return None
    entry = stored.load(Row, db.bodies("resources WHERE nested_id = ?", nested_id)[0])
    return root, "/".join(each.name for each in reversed([entry, *ancestors(db, root.id, entry)]))


def load(db: Transaction, stack_id: str) -> Loaded | None:
    if (root := stack(db, stack_id)) is None:
        return None
    rows = [stored.load(Row, body) for body in db.bodies("resources WHERE stack_id = ?", stack_id)]
    # IDs are random, so an order by ID would make a run go differently each time.
    rows.sort(key=attrgetter("created", "name"))
    busy = "SELECT 1 FROM requests WHERE requests.stack_id = stacks.id AND is_open = 1"
    query = f"SELECT mail, last_event FROM stacks WHERE id = ? AND NOT EXISTS ({busy})"
    at_rest = db.execute(query, [stack_id]).fetchall()
    taken_over = {row.physical_id for row in rows if row.plugin and not row.run}
    shared = holders(db, taken_over, stack_id)
    return Loaded(root, rows, ChangeCounters(*at_rest[0]) if at_rest else None, shared)


def revision(db: Transaction, stack_id: str, revision_id: str) -> Revision | None:
    found = db.bodies("revisions WHERE stack_id = ? AND id = ?", stack_id, revision_id)
    return stored.load_list(Revision, found[0]) if found else None


def draft(db: Transaction, namespace: str, revision_id: str) -> Revision | None:
    found = db.bodies("drafts WHERE namespace = ? AND id = ?", namespace, revision_id)
    return stored.load_list(Revision, found[0]) if found else None


def plan(db: Transaction, namespace: str, plan_id: str) -> Json:
    return next(iter(db.bodies("plans WHERE namespace = ? AND id = ?", namespace, plan_id)), None)


def events(db: Transaction, stack_id: str, after: int, limit: int) -> list[Event]:
    source = "events WHERE stack_id = ? AND cursor > ? ORDER BY cursor LIMIT ?"
    return [stored.load_list(Event, body) for body in db.bodies(source, stack_id, after, limit)]


def request(db: Transaction, request_id: str) -> Request | None:
    found = db.bodies("requests WHERE id = ?", request_id)
    return stored.load(Request, found[0]) if found else None


def requests(db: Transaction, stack_id: str, only_open: bool) -> list[Request]:
    query = "SELECT stopped, body FROM requests WHERE stack_id = ? AND is_open >= ? ORDER BY number"
    found = db.execute(query, [stack_id, int(only_open)]).fetchall()
    bodies = db.decode_all([body for _, body in found])
    return [
        stored.load(Request, body).copy(stopped=bool(stopped))
        for (stopped, _), body in zip(found, bodies, strict=True)
    ]


def counters(db: Transaction, stack_ids: list[str]) -> dict[str, ChangeCounters]:
    query = f"SELECT id, mail, last_event FROM stacks WHERE id IN ({placeholders(len(stack_ids))})"
    found = db.execute(query, stack_ids).fetchall()
    return {stack_id: ChangeCounters(*counts) for stack_id, *counts in found}
