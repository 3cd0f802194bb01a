"""Brings the records of an older format up to date, in the transaction that changes its tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from stoker.ledger import migrations, queries, row_keys, stored
from stoker.ledger.pruning import delete_stacks
from stoker.ledger.records import Phase, Revision, Row, new_id
from stoker.ledger.software import SoftwareKind, insert_record
from stoker.ledger.tables import Transaction, member_key, object_key
from stoker.plugin.values import MASK, Json

_SOFTWARE_NAMESPACES = {
    "software_config": SoftwareKind.CONFIG,
    "software_deployment": SoftwareKind.DEPLOYMENT,
}
_SOFTWARE_STACK = re.compile("record-[0-9a-f-]{36}")


def migrate_records(db: Transaction, old_version: int) -> None:
    """Bring every record from that format to the current one."""
    stack_ids = [each for (each,) in db.execute("SELECT id FROM stacks").fetchall()]
    for version in range(old_version + 1, migrations.VERSION + 1):
        for step in _STEPS.get(version, ()):
            for stack_id in stack_ids:
                step(db, stack_id)


def _bodies(db: Transaction, table: str, stack_id: str) -> dict[str, Json]:
    found = db.execute(f"SELECT id, body FROM {table} WHERE stack_id = ?", [stack_id]).fetchall()
    return {key: db.decode(body) for key, body in found}


def _move_software_record(db: Transaction, stack_id: str) -> None:
    """Move a software config or deployment out of the empty stack that format 1 kept it in.

    The record was that stack's one parameter. It is taken from the last request that was accepted,
    so a change or a delete that was interrupted takes effect, as it would have on resuming.
    """
    query = "SELECT namespace, name, created FROM stacks WHERE id = ?"
    ((namespace, name, created),) = db.execute(query, [stack_id]).fetchall()
    project, _, suffix = namespace.partition("/")
    kind = _SOFTWARE_NAMESPACES.get(suffix)
    if not kind or not _SOFTWARE_STACK.fullmatch(name) or _bodies(db, "resources", stack_id):
        return
    goals = [
        each
        for each in queries.requests(db, stack_id, only_open=False)
        if each.verb in ("apply", "delete") and each.phase not in (Phase.REFUSED, Phase.FAILED)
    ]
    if goals and goals[-1].verb == "apply":
        revision = queries.revision(db, stack_id, goals[-1].revision)
        if revision is None or "record" not in revision.parameters:
            return  # it is a user's stack with a name of the same form
        insert_record(db, project, kind, revision.parameters["record"], created)
    delete_stacks(db, "id = ?", stack_id)


def _index_objects(db: Transaction, stack_id: str) -> None:
    for key, row in _bodies(db, "resources", stack_id).items():
        update = "UPDATE resources SET object = ? WHERE stack_id = ? AND id = ?"
        db.execute(update, [object_key(stored.load(Row, row)), stack_id, key])


def _index_members(db: Transaction, stack_id: str) -> None:
    for key, body in _bodies(db, "resources", stack_id).items():
        row, update = (
            stored.load(Row, body),
            "UPDATE resources SET member = ? WHERE stack_id = ? AND id = ?",
        )
        db.execute(update, [member_key(row.stack_id, row.name), stack_id, key])


def _index_signals(db: Transaction, stack_id: str) -> None:
    """Store the signal URL that each row last gave out, and index the rows that a server needs."""
    rows = {key: stored.load(Row, body) for key, body in _bodies(db, "resources", stack_id).items()}
    if not any(row.signal_key for row in rows.values()):
        return
    held = [[row.properties, row.metadata, row.data, row.stack_info] for row in rows.values()]
    stack = queries.stack(db, stack_id)
    in_use = row_keys.urls_in(held), row_keys.urls_in(stack and stack.outputs)
    required = {each for row in rows.values() for each in row.requires}
    for key, row in rows.items():
        if not row.signal_key:
            continue
        # Each signal rewrote a row's own attributes, so they do not show what others were given.
        own = () if row.id in required else row_keys.urls_in(row.attributes)
        found = (row_keys.url_with(row.signal_key, urls) for urls in (*in_use, own))
        row.signal_url = next(filter(None, found), "")
        if "derived_config" in row.data and "server" in row.properties:
            row.index_keys = [f"deployments:{row.properties['server']}"]
        update = "UPDATE resources SET body = ? WHERE stack_id = ? AND id = ?"
        db.execute(update, [db.encode(stored.dump(row)), stack_id, key])
        row_keys.add(db, stack_id, [row])


def _salt_revisions(db: Transaction, stack_id: str) -> None:
    """Give new IDs to the revisions of a stack that may have a hidden parameter."""
    old = {
        key: stored.load_list(Revision, body)
        for key, body in _bodies(db, "revisions", stack_id).items()
    }
    texts = (text for each in old.values() for text in each.files.values())
    if not any("hidden" in text or "NoEcho" in text for text in texts):
        return
    salt, renamed = new_id(), {}
    for key, revision in old.items():
        salted = revision._replace(salt=salt)
        renamed[key] = stored.revision_id(salted)
        update = "UPDATE revisions SET id = ?, body = ? WHERE stack_id = ? AND id = ?"
        db.execute(update, [renamed[key], db.encode(stored.dump_list(salted)), stack_id, key])

    def rename(record: Json, *fields: str) -> bool:
        found = {name: renamed[record[name]] for name in fields if record.get(name) in renamed}
        record.update(found)
        return bool(found)

    ((body,),) = db.execute(
        "SELECT body FROM stack_bodies WHERE stack_id = ?", [stack_id]
    ).fetchall()
    rename(stack := db.decode(body), "goal", "good", "fallback")
    db.execute("UPDATE stack_bodies SET body = ? WHERE stack_id = ?", [db.encode(stack), stack_id])
    for key, row in _bodies(db, "resources", stack_id).items():
        if rename(row.get("stack", {}), "revision"):
            update = "UPDATE resources SET body = ? WHERE stack_id = ? AND id = ?"
            db.execute(update, [db.encode(row), stack_id, key])
    for key, request in _bodies(db, "requests", stack_id).items():
        if rename(request, "revision") | rename(request.get("options", {}), "if_revision"):
            update = "UPDATE requests SET revision = ?, body = ? WHERE id = ?"
            db.execute(update, [request.get("revision", ""), db.encode(request), key])


def _keep_retained_secrets(db: Transaction, stack_id: str) -> None:
    """Record which parameters of a retained nested stack its parent had made secret."""
    stack = queries.stack(db, stack_id)
    if stack is None or any(each.revision for each in queries.requests(db, stack_id, False)):
        return
    secret = [name for name, shown in stack.parameters.items() if shown == MASK]
    if secret and (revision := queries.revision(db, stack_id, stack.goal)):
        body = db.encode(stored.dump_list(revision._replace(secret=secret)))
        update = "UPDATE revisions SET body = ? WHERE stack_id = ? AND id = ?"
        db.execute(update, [body, stack_id, stack.goal])


_STEPS: Mapping[int, list[Callable[[Transaction, str], None]]] = {
    2: [
        _move_software_record,
        _index_objects,
        _index_signals,
        _salt_revisions,
        _keep_retained_secrets,
    ],
    3: [_index_members],
}
"""The steps that are run on each stack, by the version that they lead to."""
