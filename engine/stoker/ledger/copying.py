"""Copies a whole ledger from one store to another."""

from __future__ import annotations

from typing import Any

from stoker.errors import Conflict, Missing
from stoker.ledger.migrations import table_names
from stoker.ledger.sql import SqlStore
from stoker.ledger.tables import (
    TABLES,
    Connection,
    Format,
    make_tables,
    placeholders,
    read_format,
    write_format,
)


async def copy_ledger(source: SqlStore, target: SqlStore) -> dict[str, int]:
    """Copy every record, in one transaction, and say how many each table has.

    The source is left as it is, and the copy has its format. An encrypted one stays under its key,
    which a copy does not need. Raises `Conflict` if an engine is at work on the source, or if the
    target is not empty.
    """
    if not (isinstance(source, SqlStore) and isinstance(target, SqlStore)):
        raise TypeError("source and target are each a SQLiteStore or a PostgresStore")
    written, content = await source._read(lambda db: _read_all(db, source.location))
    if not any(content.values()):
        raise Missing(f"{source.location} is empty, or is not there")
    for stack_id, _, name, *_ in content["stacks"]:
        if await source.is_owned(stack_id):
            raise Conflict(f'an engine is at work on the stack "{name}"; stop it first')
    # A write to any other table of a stack also changes the stack's counters.
    watched = content.keys() & {"stacks", "software"}
    again = await source._read(lambda db: {name: _rows(db, name) for name in watched})
    if any(set(rows) != set(content[name]) for name, rows in again.items()):
        raise Conflict(f"{source.location} is being written to; stop its engines first")
    sent = False

    def fill(db: Connection) -> None:
        nonlocal sent
        version = read_format(db, target.location).version
        names = table_names(version)
        if any(db.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchall() for name in names):
            if sent and all(set(_rows(db, name)) == set(content.get(name, ())) for name in names):
                return  # an earlier try was committed, and its answer was lost
            raise Conflict(f"{target.location} is not empty")
        if version != written.version:
            for name in ("stoker_format", *names):
                db.execute(f"DROP TABLE {name}")
            make_tables(db, written, finish=target._finish_tables)
        for name, rows in content.items():
            if rows:  # one format has its columns in one order, whichever database holds it
                db.executemany(f"INSERT INTO {name} VALUES ({placeholders(len(rows[0]))})", rows)
        write_format(db, written)
        sent = True

    await target._prepare_for_copy()
    await target._write_exclusive(fill)
    return {name: len(content.get(name, ())) for name in TABLES}


def _read_all(db: Connection, location: str) -> tuple[Format, dict[str, list[Any]]]:
    written = read_format(db, location)
    return written, {name: _rows(db, name) for name in table_names(written.version)}


def _rows(db: Connection, table: str) -> list[Any]:
    return db.execute(f"SELECT * FROM {table}").fetchall()
