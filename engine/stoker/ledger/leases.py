"""Ownership in PostgreSQL: advisory locks, on a session that ends when its heartbeat does."""

from __future__ import annotations

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import sql

from stoker.ledger.store import Lease

Session = psycopg.Connection[Any]

IS_LOCKED = """
    SELECT 1 FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::bigint << 32 | objid::bigint) = ?"""


class Leases:
    """The advisory locks of one store.

    Every method blocks, except `is_fresh`, `confirm` and `note_lost_connection`.

    The server ends the session once it has been idle for `seconds`, so a process that is paused or
    cut off loses its locks as a dead one does. The heartbeat has its own thread, so that a busy
    event loop does not lose a stack. A lock only keeps engines out of each other's way. It is the
    generation that makes a write safe.
    """

    def __init__(self, connect: Callable[[], Session], schema: str, seconds: float) -> None:
        self._connect, self._schema, self._seconds = connect, schema, seconds
        self._heartbeat_seconds = min(1.0, seconds / 5)
        self._mutex = threading.Lock()
        self._session: Session | None = None
        self._stop: threading.Event | None = None
        self._owned: set[str] = set()
        self._locked: set[str] = set()
        """The owned stacks that the current session has locked. A new session starts with none."""
        self._confirmed: dict[Lease, float] = {}
        self._claim_from = 0.0

    def key(self, stack_id: str) -> int:
        digest = hashlib.sha256(f"stoker:{self._schema}:{stack_id}".encode()).digest()
        return int.from_bytes(digest[:8]) >> 1

    def confirm(self, lease: Lease, when: float) -> None:
        """Record a `time.time()` at which the lease held. That clock runs during a suspend."""
        self._confirmed[lease] = when

    def is_fresh(self, lease: Lease) -> bool:
        return 0 <= time.time() - self._confirmed.get(lease, 0) < 2 * self._heartbeat_seconds

    def note_lost_connection(self) -> None:
        """Delay claims, unless this store has a lock session that will notice a restart itself."""
        if self._stop is None:
            self._delay_claims()

    def _delay_claims(self) -> None:
        """Claim nothing for a moment, so that owners can take their locks back after a restart."""
        self._claim_from = time.monotonic() + 2 * self._heartbeat_seconds

    def acquire(self, stack_id: str) -> bool:
        with self._mutex:
            if self._stop is None:
                self._stop = threading.Event()
                threading.Thread(
                    target=self._run_heartbeat, args=[self._stop], name="stoker leases", daemon=True
                ).start()
            if stack_id in self._owned or time.monotonic() < self._claim_from:
                return False
            if locked := self._lock(stack_id):
                self._owned.add(stack_id)
            return locked

    def release(self, stack_id: str, lease: Lease | None) -> None:
        with self._mutex:
            self._owned.discard(stack_id)
            if lease:
                self._confirmed.pop(lease, None)
            if stack_id in self._locked:
                self._locked.remove(stack_id)
                with contextlib.suppress(psycopg.Error):  # an ended session has no lock
                    self._query("SELECT pg_advisory_unlock(%s)", self.key(stack_id))

    def close(self) -> None:
        with self._mutex:
            if self._stop:
                self._stop.set()
            self._stop = None
            self._owned.clear()
            self._confirmed.clear()
            self._disconnect()

    def _run_heartbeat(self, stop: threading.Event) -> None:
        while not stop.wait(
            self._heartbeat_seconds if self._session else self._heartbeat_seconds / 4
        ):
            with self._mutex, contextlib.suppress(psycopg.Error):  # the next heartbeat tries again
                if not stop.is_set():
                    self._renew()

    def _renew(self) -> None:
        when = time.time()
        query = sql.SQL("SELECT id, generation FROM {}.stacks WHERE id = ANY(%s)").format(
            sql.Identifier(self._schema.replace("%", "%%"))
        )
        for lease in map(Lease._make, self._query(query, list(self._owned))):
            if lease in self._confirmed:
                self.confirm(lease, when)
                if lease.stack_id not in self._locked:
                    self._lock(lease.stack_id)

    def _lock(self, stack_id: str) -> bool:
        if self._query("SELECT pg_try_advisory_lock(%s)", self.key(stack_id))[0][0]:
            self._locked.add(stack_id)
        return stack_id in self._locked

    def _query(self, query: Any, value: object) -> list[Any]:
        try:
            if self._session is None:
                self._session = self._connect()
                self._session.execute(f"SET idle_session_timeout = {int(self._seconds * 1000)}")
            # Send it as one message. A prepared statement takes several, and the server's idle
            # timeout does not run between them.
            return psycopg.ClientCursor(self._session).execute(query, [value]).fetchall()
        except psycopg.Error:
            self._disconnect()
            self._delay_claims()
            raise

    def _disconnect(self) -> None:
        self._locked.clear()
        if self._session:
            self._session.close()
        self._session = None
