"""Removes the history that a `Retention` does not keep."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from operator import attrgetter

from stoker.ledger import feed, stored
from stoker.ledger.records import Phase, Request
from stoker.ledger.store import Lease, Retention
from stoker.ledger.tables import Transaction
from stoker.ledger.updates import fenced_update

_TABLES_OF_A_STACK = (
    "stack_bodies",
    "resources",
    "row_keys",
    "revisions",
    "requests",
    "events",
    "feed",
)


def prune(
    db: Transaction, lease: Lease, retention: Retention, in_use: Collection[str], now: float
) -> None:
    """Prune the leased stack's history, and then the old drafts and deleted stacks of all."""
    stack_id, cutoff = lease.stack_id, now - retention.seconds
    fenced_update(db, lease, "mail = mail")
    counters = "SELECT last_event, deleted FROM stacks WHERE id = ?"
    [(last_event, deleted)] = db.execute(counters, [stack_id]).fetchall()

    if (delivered := feed.delivered(db, stack_id, cutoff)) is None:
        delivered = last_event

    latest = "SELECT id FROM requests WHERE stack_id = ? ORDER BY number DESC LIMIT ?"
    db.execute(
        "DELETE FROM requests WHERE stack_id = ? AND is_open = 0 "
        f"AND revision = '' AND id NOT IN ({latest})",
        [stack_id, stack_id, retention.requests],
    )
    source = "requests WHERE stack_id = ? AND revision <> '' ORDER BY number DESC"
    goals = [stored.load(Request, body) for body in db.bodies(source, stack_id)]
    expired = (
        each.id
        for each in _expired_goals(goals, retention.goals)
        # A sink is yet to be told its actor, or its sender may yet try again.
        if not (each.last_event > delivered or (each.fingerprint and each.created >= cutoff))
    )
    db.delete("requests", stack_id, list(expired))

    named = db.execute("SELECT revision FROM requests WHERE stack_id = ?", [stack_id]).fetchall()
    keep = {*in_use, *(each for (each,) in named)}
    revisions = db.execute("SELECT id FROM revisions WHERE stack_id = ?", [stack_id]).fetchall()
    db.delete("revisions", stack_id, [each for (each,) in revisions if deleted or each not in keep])
    old = stack_id, min(last_event - retention.events, delivered)
    db.execute("DELETE FROM events WHERE stack_id = ? AND cursor <= ?", old)
    # The feed's last entry for a stack says how far its events have been numbered.
    numbered = "SELECT MAX(cursor) FROM feed WHERE stack_id = ?"
    db.execute(
        f"DELETE FROM feed WHERE stack_id = ? AND cursor <= ? AND cursor < ({numbered})",
        [*old, stack_id],
    )

    for table in ("drafts", "plans"):
        db.execute(f"DELETE FROM {table} WHERE saved < ?", [cutoff])
    expired_stacks = "SELECT id, last_event FROM stacks WHERE deleted < ?"
    for each, last in db.execute(expired_stacks, [cutoff]).fetchall():
        if feed.delivered(db, each, cutoff) in (None, last):
            delete_stacks(db, "id = ?", each)


def delete_stacks(db: Transaction, condition: str, *parameters: object) -> None:
    """Remove the stacks that meet an SQL condition, with all of their records."""
    chosen = f"SELECT id FROM stacks WHERE {condition}"
    for table in _TABLES_OF_A_STACK:
        db.execute(f"DELETE FROM {table} WHERE stack_id IN ({chosen})", parameters)
    db.execute(f"DELETE FROM stacks WHERE {condition}", parameters)


def _expired_goals(goals: Sequence[Request], kept: int) -> list[Request]:
    """Return the goals that are neither recent nor needed for a rollback.

    `goals` comes newest first. The last success of each earlier revision stays, however often a
    later goal is repeated.
    """
    good = {each.revision: each for each in reversed(goals) if each.phase == Phase.SUCCEEDED}
    rollback_targets = sorted(good.values(), key=attrgetter("number"), reverse=True)[:kept]
    return [each for each in goals[kept:] if not each.open and each not in rollback_targets]
