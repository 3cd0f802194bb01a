"""Copies a whole ledger from one store to another."""

from __future__ import annotations

from typing import Any

from stoker.errors import Conflict, Missing
from stoker.ledger.sql import SqlStore
from stoker.ledger.tables import TABLES, Connection, placeholders, read_format, write_format


async def copy_ledger(source: SqlStore, target: SqlStore) -> dict[str, int]:
    """Copy every record, in one transaction, and say how many each table has.

    The source is left as it is. An encrypted one stays under its key, which a copy does not need.
    Raises `Conflict` if an engine is at work on the source, or if the target is not empty.
    """
    if not (isinstance(source, SqlStore) and isinstance(target, SqlStore)):
        raise TypeError("source and target are each a SQLiteStore or a PostgresStore")
    written, content = await source._read(
        lambda db: (read_format(db, source.location), {name: _all(db, name) for name in TABLES})
    )
    if not any(content.values()):
        raise Missing(f"{source.location} is empty, or is not there")
    for stack_id, _, name, *_ in content["stacks"]:
        if await source.is_owned(stack_id):
            raise Conflict(f'an engine is at work on the stack "{name}"; stop it first')
    # A write to any other table of a stack also changes the stack's counters.
    again = await source._read(lambda db: {name: _all(db, name) for name in ("stacks", "software")})
    if any(set(rows) != set(content[name]) for name, rows in again.items()):
        raise Conflict(f"{source.location} is being written to; stop its engines first")
    sent = False

    def fill(db: Connection) -> None:
        nonlocal sent
        read_format(db, target.location)
        if any(db.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchall() for name in TABLES):
            if sent and all(set(_all(db, name)) == set(content[name]) for name in TABLES):
                return  # an earlier try was committed, and its answer was lost
            raise Conflict(f"{target.location} is not empty")
        for name, rows in content.items():
            if rows:
                insert = f"INSERT INTO {name} ({TABLES[name].columns})"
                db.executemany(f"{insert} VALUES ({placeholders(len(rows[0]))})", rows)
        write_format(db, written)
        sent = True

    await target._write_exclusive(fill)
    return {name: len(rows) for name, rows in content.items()}


def _all(db: Connection, table: str) -> list[Any]:
    return db.execute(f"SELECT {TABLES[table].columns} FROM {table}").fetchall()
