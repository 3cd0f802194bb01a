"""Numbers the events of all stacks in one sequence, and records how far each sink has read it.

Owners commit events side by side, so a number taken at that time could become visible after a
later one. A reader therefore numbers the events that are already committed, under one lock that no
owner takes. A ledger that nobody reads in this way does no extra work.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from stoker.ledger import stored
from stoker.ledger.records import Event, Request
from stoker.ledger.tables import Transaction, placeholders

Transact = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

_END = ""
"""The reader of this name holds the last position that was given out. Its row is the lock."""
_NUMBERED_AT_ONCE = 5_000
_POSITION = "SELECT place FROM readers WHERE name = ?"
_BEHIND = """
    SELECT id, numbered, last_event FROM (
        SELECT id, created, last_event,
            COALESCE((SELECT MAX(cursor) FROM feed WHERE stack_id = stacks.id), 0) AS numbered
        FROM stacks) AS counted
    WHERE last_event > numbered ORDER BY created, id LIMIT ?"""
_PAGE = """
    SELECT place, namespace, name, events.body FROM feed
        JOIN events ON events.stack_id = feed.stack_id AND events.cursor = feed.cursor
        JOIN stacks ON id = feed.stack_id
    WHERE place > ? ORDER BY place LIMIT ?"""


class FeedEvent(Event):
    """An `Event`, with whose it is and its place among the events of all stacks."""

    position: int
    """Its number in the feed. A reader goes on from it with `after`."""
    namespace: str
    stack: str
    """The root stack's name."""
    actor: str
    """The actor who asked for its run. It is empty once that request has been pruned."""

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | vars(self)


class Feed:
    """The feed of one ledger."""

    def __init__(self, read: Transact, write: Transact) -> None:
        self._read, self._write = read, write

    async def page(self, after: int, limit: int) -> list[FeedEvent]:
        """Return the first events after a position. None means that the reader is up to date."""
        while True:
            events: list[FeedEvent] = await self._read(lambda db: _page(db, after, limit))
            if events or not await self._number():
                return events

    async def _number(self) -> bool:
        """Give some new events their positions, and return whether there were any."""
        if is_behind := await self._read(lambda db: db.execute(_BEHIND, [1]).fetchall()):
            await self._write(_number)
        return bool(is_behind)

    async def add_reader(self, name: str, now: float) -> None:
        """Begin to keep events for a sink. One that is new starts after those that there are."""
        known = "SELECT 1 FROM readers WHERE name = ?"
        if not await self._read(lambda db: db.execute(known, [name]).fetchall()):
            while await self._write(_number):
                pass
            await self._write(
                lambda db: db.insert("readers", [(name, _lock(db), "", now)], "DO NOTHING")
            )

    async def hold(
        self, name: str, holder: str, now: float, lasts: float, reached: int = 0
    ) -> int | None:
        """Take or keep the turn to feed a sink, record its position, and return that.

        It returns None if another holder has had the turn within the last `lasts` seconds.
        """
        change = "holder = ?, seen = ?, place = CASE WHEN place < ? THEN ? ELSE place END"
        is_free = "name = ? AND (holder IN ('', ?) OR seen < ?)"
        values = holder, now, reached, reached, name, holder, now - lasts

        def work(db: Transaction) -> int | None:
            is_held = db.update("readers", change, is_free, *values)
            return db.value(_POSITION, name) if is_held else None

        position: int | None = await self._write(work)
        return position

    async def let_go(self, name: str, holder: str, reached: int) -> None:
        """Record a sink's position, and leave it to any engine."""
        statement = "UPDATE readers SET holder = '', place = ? WHERE name = ? AND holder = ?"
        await self._write(lambda db: db.execute(statement, [reached, name, holder]))

    async def position(self, name: str) -> int:
        """Return how far a sink has read."""
        found = await self._read(lambda db: db.execute(_POSITION, [name]).fetchall())
        return int(found[0][0]) if found else 0


def delivered(db: Transaction, stack_id: str, since: float) -> int | None:
    """Return the cursor of a stack's last event that every sink has had, or None with no sink.

    A sink counts only if some engine has tried to feed it since the given time.
    """
    query = "SELECT MIN(place) FROM readers WHERE name <> ? AND seen >= ?"
    if (position := db.value(query, _END, since)) is None:
        return None
    query = "SELECT MAX(cursor) FROM feed WHERE stack_id = ? AND place <= ?"
    return db.value(query, stack_id, position) or 0


def _lock(db: Transaction) -> int:
    """Wait for any other transaction that numbers events, and return the last position."""
    db.insert("readers", [(_END, 0, "", 0.0)], "DO NOTHING")
    db.update("readers", "place = place", "name = ?", _END)
    return int(db.value(_POSITION, _END))


def _number(db: Transaction) -> bool:
    """Number some of the events that have no position, and return whether more may be left."""
    last = _lock(db)
    new: list[tuple[str, int]] = []
    for stack_id, numbered, last_event in db.execute(_BEHIND, [_NUMBERED_AT_ONCE]).fetchall():
        oldest = "SELECT MIN(cursor) FROM events WHERE stack_id = ? AND cursor > ?"
        first = db.value(oldest, stack_id, numbered) or last_event
        cursors = range(first, last_event + 1)[: _NUMBERED_AT_ONCE - len(new)]
        new += ((stack_id, cursor) for cursor in cursors)
        if len(new) == _NUMBERED_AT_ONCE:
            break
    db.insert("feed", ((at, *each) for at, each in enumerate(new, last + 1)), "DO NOTHING")
    db.execute("UPDATE readers SET place = ? WHERE name = ?", [last + len(new), _END])
    return len(new) == _NUMBERED_AT_ONCE


def _page(db: Transaction, after: int, limit: int) -> list[FeedEvent]:
    found = db.execute(_PAGE, [after, limit]).fetchall()
    bodies = db.decode_all([body for *_, body in found])
    events = [FeedEvent(*stored.load_list(Event, body)) for body in bodies]
    actors = _actors(db, [*{each.run for each in events}])
    for event, (position, namespace, stack, _) in zip(events, found, strict=True):
        event.position, event.namespace, event.stack = position, namespace, stack
        event.actor = actors.get(event.run, "")
    return events


def _actors(db: Transaction, runs: list[str]) -> dict[str, str]:
    bodies = db.bodies(f"requests WHERE id IN ({placeholders(len(runs))})", *runs) if runs else ()
    return {each.id: each.actor for each in (stored.load(Request, body) for body in bodies)}
