"""Removes the history that a `Retention` does not keep."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from operator import attrgetter

from stoker.ledger import stored
from stoker.ledger.records import Phase, Request
from stoker.ledger.store import Lease, Retention
from stoker.ledger.tables import Transaction
from stoker.ledger.updates import fenced_update

_TABLES_OF_A_STACK = ("stack_bodies", "resources", "revisions", "requests", "events")


def prune(
    db: Transaction, lease: Lease, retention: Retention, in_use: Collection[str], now: float
) -> None:
    """Prune the leased stack's history, and then the old drafts and deleted stacks of all."""
    stack_id, cutoff = lease.stack_id, now - retention.seconds
    last_event, deleted = fenced_update(db, lease, "mail = mail")

    latest = "SELECT id FROM requests WHERE stack_id = ? ORDER BY number DESC LIMIT ?"
    db.execute(
        "DELETE FROM requests WHERE stack_id = ? AND is_open = 0 "
        f"AND revision = '' AND id NOT IN ({latest})",
        [stack_id, stack_id, retention.requests],
    )
    source = "requests WHERE stack_id = ? AND revision <> '' ORDER BY number DESC"
    goals = [stored.load(Request, body) for body in db.bodies(source, stack_id)]
    db.delete("requests", stack_id, _expired_goals(goals, retention.goals))

    named = db.execute("SELECT revision FROM requests WHERE stack_id = ?", [stack_id]).fetchall()
    keep = {*in_use, *(each for (each,) in named)}
    revisions = db.execute("SELECT id FROM revisions WHERE stack_id = ?", [stack_id]).fetchall()
    db.delete("revisions", stack_id, [each for (each,) in revisions if deleted or each not in keep])
    db.execute(
        "DELETE FROM events WHERE stack_id = ? AND cursor <= ?",
        [stack_id, last_event - retention.events],
    )

    db.execute("DELETE FROM drafts WHERE saved < ?", [cutoff])
    delete_stacks(db, "deleted < ?", cutoff)


def delete_stacks(db: Transaction, condition: str, *parameters: object) -> None:
    """Remove the stacks that meet an SQL condition, with all of their records."""
    chosen = f"SELECT id FROM stacks WHERE {condition}"
    for table in _TABLES_OF_A_STACK:
        db.execute(f"DELETE FROM {table} WHERE stack_id IN ({chosen})", parameters)
    db.execute(f"DELETE FROM stacks WHERE {condition}", parameters)


def _expired_goals(goals: Sequence[Request], kept: int) -> list[str]:
    """Return the IDs of the goals that are neither recent nor needed for a rollback.

    `goals` comes newest first. The last success of each earlier revision stays, however often a
    later goal is repeated.
    """
    good = {each.revision: each for each in reversed(goals) if each.phase == Phase.SUCCEEDED}
    rollback_targets = sorted(good.values(), key=attrgetter("number"), reverse=True)[:kept]
    return [each.id for each in goals[kept:] if not each.open and each not in rollback_targets]
