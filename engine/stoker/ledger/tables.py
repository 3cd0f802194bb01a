"""A transaction on the ledger's tables, and the work that is done on whole tables."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, Protocol

from stoker.errors import StoreError
from stoker.ledger import migrations
from stoker.ledger.cipher import Codec, Keyring, pages
from stoker.ledger.records import Row
from stoker.plugin.values import Json

_PAGE = 500


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """A database connection inside a transaction. Statements mark their parameters with `?`."""

    def execute(self, statement: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, statement: str, parameters: Iterable[Sequence[Any]], /) -> object: ...


class Transaction:
    """A connection, with the codec that reads and writes this ledger's records.

    Each transaction reads the format and the key check, because another engine may have migrated
    the ledger or rotated its key.
    """

    __slots__ = ("decode", "decode_all", "encode", "execute", "version")

    def __init__(self, db: Connection, keys: Keyring, location: str) -> None:
        self.version, key_check = read_format(db, location)
        codec = keys.codec(key_check, location)
        self.execute = db.execute
        self.encode, self.decode = codec.encode, codec.decode
        self.decode_all = codec.decode_all

    def bodies(self, source: str, *parameters: object) -> list[Json]:
        """Return the decoded bodies of `SELECT body FROM source`."""
        found = self.execute(f"SELECT body FROM {source}", parameters).fetchall()
        return self.decode_all([body for (body,) in found])

    def update(self, table: str, change: str, where: str, *parameters: object) -> bool:
        """Change the rows that fit, which locks them, and return whether there were any.

        A caller that needs the new values reads them next, since SQLite 3.34 has no RETURNING.
        """
        return self.execute(f"UPDATE {table} SET {change} WHERE {where}", parameters).rowcount > 0

    def value(self, query: str, *parameters: object) -> Any:
        """Return the first column of a query's first row."""
        return self.execute(query, parameters).fetchall()[0][0]

    def insert(self, table: str, rows: Iterable[Sequence[Any]], on_conflict: str) -> None:
        """Insert rows in pages, because each statement makes the thread wait for the GIL."""
        for page in pages(rows, _PAGE, _text_length):
            values = ", ".join([f"({placeholders(len(page[0]))})"] * len(page))
            statement = f"INSERT INTO {table} VALUES {values} ON CONFLICT {on_conflict}"
            self.execute(statement, list(chain.from_iterable(page)))

    def delete(self, table: str, stack_id: str, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            which = f"stack_id = ? AND id IN ({placeholders(len(page))})"
            self.execute(f"DELETE FROM {table} WHERE {which}", [stack_id, *page])


def _text_length(row: Sequence[Any]) -> int:
    return sum(map(length_hint, row))  # which is 0 for a number or a null


class Table(NamedTuple):
    key: Sequence[str]
    others: Sequence[str]


TABLES: Mapping[str, Table] = {
    "stacks": Table(
        ["id"], ["namespace", "name", "created", "deleted", "generation", "mail", "last_event"]
    ),
    "stack_bodies": Table(["stack_id"], ["body"]),
    "resources": Table(["stack_id", "id"], ["nested_id", "body", "object", "member"]),
    "revisions": Table(["stack_id", "id"], ["body"]),
    "drafts": Table(["namespace", "id"], ["saved", "body"]),
    "requests": Table(["id"], ["stack_id", "number", "revision", "is_open", "body", "stopped"]),
    "events": Table(["stack_id", "cursor"], ["body"]),
    "software": Table(["namespace", "kind", "id"], ["config_id", "created", "body", "server"]),
    "plans": Table(["namespace", "id"], ["saved", "body"]),
    "feed": Table(["place"], ["stack_id", "cursor"]),
    "readers": Table(["name"], ["place", "holder", "seen"]),
    "row_keys": Table(["stack_id", "id", "digest"], []),
    "server": Table(["namespace", "name"], ["body"]),
}
"""The tables of the newest format. Whatever may hold a secret is in a `body` column."""


SECRET_ID = -1
"""The `object_key` of every ID that is made from a secret. A checksum would help to guess it."""


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def object_key(row: Row) -> int | None:
    """Return the index key of the object that a row owns. Several objects may share a key."""
    physical_id = row.physical_id
    if not physical_id or row.nested or row.external:
        return None
    secrets = (row.properties.get(name) for name in row.secret)
    if any(each is not None and str(each) in physical_id for each in secrets):
        return SECRET_ID
    return checksum(physical_id)


def member_key(stack_id: str, name: str) -> int:
    """Return the index key of a name in a root or nested stack. Several may share a key."""
    return checksum(f"{stack_id}/{name}")


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


class Format(NamedTuple):
    """How a ledger is written."""

    version: int
    key_check: str | None
    """A known text, encrypted, which shows what key the bodies need. Its column is `seal`."""


def new_format(keys: Keyring) -> Format:
    return Format(migrations.VERSION, keys.newest.new_key_check())


def read_format(db: Connection, location: str) -> Format:
    if not (found := db.execute("SELECT version, seal FROM stoker_format").fetchall()):
        raise StoreError(f"{location} has been emptied; restore a backup")
    version, key_check = found[0]
    if version > migrations.VERSION:
        raise StoreError(
            f"{location} has format {version}, and this stoker reads up to {migrations.VERSION}; "
            "upgrade stoker"
        )
    return Format(version, None if key_check is None else str(key_check))


def write_format(db: Connection, written: Format) -> None:
    db.execute("UPDATE stoker_format SET version = ?, seal = ?", written)


def make_tables(
    db: Connection,
    written: Format,
    *,
    start: int = 0,
    finish: Callable[[Connection, int], None] = lambda db, version: None,
) -> None:
    """Make the tables of a format, from none or from those of the version `start`.

    `finish` adds what one kind of database needs. After a migration, `migrate_records` must follow.
    """
    for statement in chain.from_iterable(migrations.STEPS[start : written.version]):
        db.execute(statement)
    finish(db, written.version)
    write_format(db, written)


def reencrypt(db: Connection, keys: Keyring, location: str) -> int:
    """Write every record again with the newest key, and return how many there are."""
    key_check, count = read_format(db, location).key_check, 0
    old, new = Codec() if key_check is None else keys.codec(key_check, location), keys.newest
    for name, table in TABLES.items():
        if "body" in table.others:
            which = " AND ".join(f"{column} = ?" for column in table.key)
            for page in _pages(db, name, table.key):
                bodies = [(new.encode(old.decode(body)), *key) for *key, body in page]
                db.executemany(f"UPDATE {name} SET body = ? WHERE {which}", bodies)
                count += len(page)
    write_format(db, new_format(keys))
    return count


def _pages(db: Connection, table: str, key: Sequence[str]) -> Iterator[list[Any]]:
    columns = ", ".join(key)
    query = f"SELECT {columns}, body FROM {table} {{}} ORDER BY {columns} LIMIT {_PAGE}"
    page = db.execute(query.format("")).fetchall()
    while page:
        yield page
        after = f"WHERE ({columns}) > ({placeholders(len(key))})"
        page = db.execute(query.format(after), page[-1][:-1]).fetchall()
