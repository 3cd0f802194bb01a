"""The software configs and deployments that are made through Heat's API, outside any stack."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from stoker.errors import Conflict, Missing
from stoker.ledger.tables import Transaction
from stoker.plugin.values import Json

T = TypeVar("T")

SoftwareRecord = dict[str, Json]
"""A config or a deployment as the API shows it. It has an `id`, and a deployment a `config_id`."""

_OF_KIND = "namespace = ? AND kind = ?"
_ONE = f"{_OF_KIND} AND id = ?"


class SoftwareKind(enum.StrEnum):
    """The values are stored in the `kind` column."""

    CONFIG = "config"
    DEPLOYMENT = "deployment"


class RunTransaction(Protocol):
    def __call__(self, work: Callable[[Transaction], T], /) -> Awaitable[T]: ...


class SoftwareRecords:
    """The `software` table of a ledger. Each method is one transaction, and is safe to repeat.

    A write locks the records that it depends on. So when several servers share the ledger, no
    change undoes another, and no deployment is left without its config.
    """

    def __init__(self, read: RunTransaction, write: RunTransaction) -> None:
        self._read, self._write = read, write

    async def namespaces(self) -> list[str]:
        """Return the namespaces that have a record."""
        query = "SELECT DISTINCT namespace FROM software"
        return [each for (each,) in await self._read(lambda db: db.execute(query).fetchall())]

    async def all(self, namespace: str, kind: SoftwareKind) -> list[SoftwareRecord]:
        """Return the records of one kind, oldest first."""
        source = f"software WHERE {_OF_KIND} ORDER BY created, id"
        return await self._read(lambda db: db.bodies(source, namespace, kind.value))

    async def get(
        self, namespace: str, kind: SoftwareKind, record_id: str
    ) -> SoftwareRecord | None:
        source = f"software WHERE {_ONE}"
        found = await self._read(lambda db: db.bodies(source, namespace, kind.value, record_id))
        return found[0] if found else None

    async def deployed_to(self, namespace: str, server_id: str) -> list[SoftwareRecord]:
        """Return the configs that a server's deployments name."""
        named = "SELECT config_id FROM software WHERE namespace = ? AND server = ?"
        source = f"software WHERE {_OF_KIND} AND id IN ({named})"
        key = namespace, SoftwareKind.CONFIG.value, namespace, server_id
        return await self._read(lambda db: db.bodies(source, *key))

    async def add(
        self, namespace: str, kind: SoftwareKind, record: SoftwareRecord, now: float
    ) -> None:
        """Store a new record. Raises `Missing` for a deployment whose config is not there."""

        def work(db: Transaction) -> None:
            if kind is SoftwareKind.DEPLOYMENT:
                _lock_config(db, namespace, record["config_id"])
            insert_record(db, namespace, kind, record, now)

        await self._write(work)

    async def update_deployment(
        self, namespace: str, deployment_id: str, changes: SoftwareRecord
    ) -> SoftwareRecord:
        """Set some fields of a deployment, and return all of them.

        Raises `Missing` if the deployment, or the config that it is given, is not there.
        """
        key = namespace, SoftwareKind.DEPLOYMENT.value, deployment_id

        def work(db: Transaction) -> SoftwareRecord:
            if (body := _lock(db, *key)) is None:
                raise Missing(f"there is no software deployment {deployment_id}")
            if "config_id" in changes:
                _lock_config(db, namespace, changes["config_id"])
            record: SoftwareRecord = db.decode(body) | changes
            update = f"UPDATE software SET config_id = ?, body = ? WHERE {_ONE}"
            db.execute(update, [record["config_id"], db.encode(record), *key])
            return record

        return await self._write(work)

    async def delete(self, namespace: str, kind: SoftwareKind, record_id: str) -> None:
        """Remove a record, if it is there. Raises `Conflict` for a config that is in use."""

        def work(db: Transaction) -> None:
            # The delete comes first because it waits for whoever has locked the config. The query
            # after it then sees any deployment that they made, and an error undoes the delete.
            db.execute(f"DELETE FROM software WHERE {_ONE}", [namespace, kind.value, record_id])
            query = "SELECT id FROM software WHERE namespace = ? AND config_id = ? LIMIT 1"
            users = db.execute(query, [namespace, record_id]).fetchall()
            if users and kind is SoftwareKind.CONFIG:
                raise Conflict(f"the software deployment {users[0][0]} still uses this config")

        await self._write(work)


def insert_record(
    db: Transaction, namespace: str, kind: SoftwareKind, record: SoftwareRecord, created: float
) -> None:
    key = namespace, kind.value, record["id"]
    columns = *key, record.get("config_id"), created, db.encode(record), record.get("server_id")
    db.insert("software", [columns], "DO NOTHING")


def _lock(db: Transaction, namespace: str, kind: str, record_id: str) -> str | None:
    """Lock a record until the transaction ends, and return its body if it exists."""
    # An update that changes nothing takes the lock in both databases. SQLite has no FOR UPDATE.
    key = namespace, kind, record_id
    if not db.update("software", "created = created", _ONE, *key):
        return None
    return str(db.value(f"SELECT body FROM software WHERE {_ONE}", *key))


def _lock_config(db: Transaction, namespace: str, config_id: str) -> None:
    if _lock(db, namespace, SoftwareKind.CONFIG.value, config_id) is None:
        raise Missing(f"there is no software config {config_id}")
