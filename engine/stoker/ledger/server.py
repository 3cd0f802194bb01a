"""What a server keeps in the ledger for others to find: its address, and its users' trusts."""

from __future__ import annotations

from typing import Final

from stoker.ledger.software import RunTransaction
from stoker.ledger.tables import Transaction
from stoker.plugin.values import Json

SIGNALS: Final = "", "signals"
"""The key of the URL of the server that takes signals."""

_ONE = "server WHERE namespace = ? AND name = ?"


def signal_url(server: str, stack_id: str, key: str) -> str:
    return f"{server.rstrip('/')}/signals/{stack_id}/{key}"


class ServerRecords:
    """The `server` table of a ledger. Each method is one transaction, and is safe to repeat."""

    def __init__(self, read: RunTransaction, write: RunTransaction) -> None:
        self._read, self._write = read, write

    async def get(self, namespace: str, name: str) -> Json:
        """Return a record, or None."""
        found = await self._read(lambda db: db.bodies(_ONE, namespace, name))
        return found[0] if found else None

    async def put(self, namespace: str, name: str, record: Json) -> None:
        """Store a record in place of any other of its name. None removes it."""

        def work(db: Transaction) -> None:
            if record is None:
                db.execute(f"DELETE FROM {_ONE}", [namespace, name])
            else:
                replace = "(namespace, name) DO UPDATE SET body = excluded.body"
                db.insert("server", [(namespace, name, db.encode(record))], replace)

        await self._write(work)
