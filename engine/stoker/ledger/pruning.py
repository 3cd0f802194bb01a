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
_ROUTINE_VERBS = ("signal", "check", "late_answer")
_HISTORY_ONLY = "-"
"""The `revision` column of a request that is kept only to say who did what."""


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
    which = f"is_open = 0 AND revision = '' AND id NOT IN ({latest})"
    others = _requests(db, stack_id, which, stack_id, retention.requests)
    goals = _requests(db, stack_id, "revision NOT IN ('', ?)", _HISTORY_ONLY)
    expired = (
        each
        for each in _expired_goals(goals, retention.goals)
        # A sink is yet to be told its actor, or its sender may yet try again.
        if not (each.last_event > delivered or (each.fingerprint and each.created >= cutoff))
    )
    _shorten_history(db, stack_id, [*others, *expired], retention.history)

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


def _requests(db: Transaction, stack_id: str, which: str, *parameters: object) -> list[Request]:
    source = f"requests WHERE stack_id = ? AND {which} ORDER BY number DESC"
    return [stored.load(Request, body) for body in db.bodies(source, stack_id, *parameters)]


def _shorten_history(db: Transaction, stack_id: str, old: Sequence[Request], kept: int) -> None:
    """Drop the old requests that changed nothing, and keep of the others only who did what."""
    dropped = []
    for each in old:
        if each.verb in _ROUTINE_VERBS or each.phase == Phase.REFUSED:
            dropped.append(each.id)
        else:
            line = each.copy(revision="", options={}, failures=()) if each.revision else each
            body = db.encode(stored.dump(line))
            db.update("requests", "revision = ?, body = ?", "id = ?", _HISTORY_ONLY, body, each.id)
    db.delete("requests", stack_id, dropped)
    if len(dropped) < len(old):
        lines = "requests WHERE stack_id = ? AND revision = ?"
        latest = f"SELECT id FROM {lines} ORDER BY number DESC LIMIT ?"
        db.execute(
            f"DELETE FROM {lines} AND id NOT IN ({latest})",
            [stack_id, _HISTORY_ONLY, stack_id, _HISTORY_ONLY, kept],
        )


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
