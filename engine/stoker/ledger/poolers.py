"""Finds out whether a pooler stands before PostgreSQL, and whether its clients share sessions."""

from __future__ import annotations

from collections.abc import Callable

from stoker.ledger.leases import Session
from stoker.ledger.records import new_id


def is_pooled(session: Session) -> bool:
    """Return whether a pooler answered. It greets each client with a process ID of its own."""
    [(server_process,)] = session.execute("SELECT pg_backend_pid()").fetchall()
    return bool(server_process != session.info.backend_pid)


def shares_sessions(session: Session, connect: Callable[[], Session]) -> bool:
    """Return whether one client's transactions may run in the session of another.

    It marks the session with a setting that means nothing to anyone else. A proxy that gives a
    client a session of its own as soon as it sets something therefore passes.
    """
    if not is_pooled(session):
        return False
    mark = new_id()
    session.execute("SELECT set_config('stoker.session', %s, false)", [mark])
    # While the other client keeps a session busy, a pooler has to give this one a different one.
    with connect() as other, other.transaction():
        return _mark(other) == mark or _mark(session) != mark


def _mark(session: Session) -> str | None:
    [(mark,)] = session.execute("SELECT current_setting('stoker.session', true)").fetchall()
    return str(mark) if mark else None
