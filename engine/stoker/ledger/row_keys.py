"""The index by which a server finds a few rows, however many their stacks have."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from stoker.ledger import stored
from stoker.ledger.records import Row, Stack
from stoker.ledger.tables import Transaction
from stoker.plugin.values import Json


class KeyedRow(NamedTuple):
    """A row that has a key, with as much of its stack as gives it a path."""

    stack: Stack
    """It has only an ID, a namespace and a name."""
    row: Row
    ancestors: list[Row]


def of_signal(signal_key: str) -> str:
    return f"signal:{signal_key}"


def urls_in(value: Json) -> set[str]:
    """Return each URL in a value. The first release kept a signal URL only where it was used."""
    return set(re.findall(r"\w+://[^\s'\"\\]+", json.dumps(value, ensure_ascii=False)))


def url_with(signal_key: str, urls: Iterable[str]) -> str:
    return min((each for each in urls if signal_key in each), key=len, default="")


def _keys(row: Row) -> list[str]:
    return [*row.index_keys, of_signal(row.signal_key)] if row.signal_key else [*row.index_keys]


def _digest(key: str) -> str:
    """A key may be a secret, and only bodies are encrypted."""
    import hashlib  # it loads OpenSSL, which most commands can do without

    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]


def add(db: Transaction, stack_id: str, rows: Iterable[Row]) -> None:
    """Index rows. An entry goes with its row, and until then `find` skips one that is stale."""
    keyed = (row for row in rows if row.signal_key or row.index_keys)
    entries = ((stack_id, row.id, _digest(key)) for row in keyed for key in _keys(row))
    db.insert("row_keys", entries, "DO NOTHING")


def find(db: Transaction, key: str, namespace: str | None) -> list[KeyedRow]:
    query = (
        "SELECT s.id, s.namespace, s.name, r.body FROM row_keys k "
        "JOIN resources r ON r.stack_id = k.stack_id AND r.id = k.id "
        "JOIN stacks s ON s.id = k.stack_id WHERE k.digest = ?"
    )
    own = ("", []) if namespace is None else (" AND s.namespace = ?", [namespace])
    found = []
    for stack_id, space, name, body in db.execute(
        query + own[0], [_digest(key), *own[1]]
    ).fetchall():
        if key in _keys(row := stored.load(Row, db.decode(body))):
            stack = Stack(id=stack_id, namespace=space, name=name)
            found.append(KeyedRow(stack, row, ancestors(db, stack_id, row)))
    return found


def ancestors(db: Transaction, stack_id: str, row: Row) -> list[Row]:
    """Return the entries of the nested stacks that a row is in, innermost first."""
    # With the stack's ID in the condition, a planner may choose to scan that stack's rows.
    found: list[Row] = []
    while row.stack_id != stack_id:
        (body,) = db.bodies("resources WHERE nested_id = ?", row.stack_id)[:1]
        found.append(row := stored.load(Row, body))
    return found
