"""A transaction on the ledger's tables, and the work that is done on whole tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

from stoker.errors import StoreError
from stoker.ledger import migrations
from stoker.ledger.cipher import Codec, Keyring

_PAGE = 500


class Cursor(Protocol):
    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """Inside a transaction. Statements mark their parameters with `?`."""

    def execute(self, statement: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, statement: str, parameters: Iterable[Sequence[Any]], /) -> object: ...


class Transaction:
    """A connection, with the codec that the ledger is under for as long as it lasts.

    The format and the seal are read each time, since another engine may have changed them.
    """

    __slots__ = ("decode", "decode_all", "encode", "execute")

    def __init__(self, db: Connection, keys: Keyring, where: str) -> None:
        codec = keys.codec(read_seal(db, where), where)
        self.execute = db.execute
        self.encode, self.decode = codec.encode, codec.decode
        self.decode_all = codec.decode_all

    def insert(self, table: str, rows: Sequence[Sequence[Any]], on_conflict: str) -> None:
        """Many rows to a statement: a thread has to win back the interpreter after each one."""
        for start in range(0, len(rows), _PAGE):
            page = rows[start : start + _PAGE]
            values = ", ".join([f"({marks(len(page[0]))})"] * len(page))
            statement = f"INSERT INTO {table} VALUES {values} ON CONFLICT {on_conflict}"
            self.execute(statement, list(chain.from_iterable(page)))

    def delete(self, table: str, stack_id: str, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _PAGE):
            page = ids[start : start + _PAGE]
            which = f"stack_id = ? AND id IN ({marks(len(page))})"
            self.execute(f"DELETE FROM {table} WHERE {which}", [stack_id, *page])


class Table(NamedTuple):
    key: Sequence[str]
    others: Sequence[str]

    @property
    def columns(self) -> str:
        return ", ".join([*self.key, *self.others])


TABLES: Mapping[str, Table] = {
    "stacks": Table(
        ["id"], ["namespace", "name", "created", "deleted", "generation", "mail", "last_event"]
    ),
    "stack_bodies": Table(["stack_id"], ["body"]),
    "resources": Table(["stack_id", "id"], ["nested_id", "body"]),
    "revisions": Table(["stack_id", "id"], ["body"]),
    "drafts": Table(["namespace", "id"], ["saved", "body"]),
    "requests": Table(["id"], ["stack_id", "number", "revision", "is_open", "body"]),
    "events": Table(["stack_id", "cursor"], ["body"]),
}
"""As the newest format has them. Whatever may hold a secret is in a `body`."""


def marks(count: int) -> str:
    return ", ".join("?" * count)


def migrate(db: Connection, version: int, keys: Keyring, where: str) -> None:
    """Bring a database that has this format version to the current one."""
    _check_format(version, where)
    for step in migrations.STEPS[version:]:
        for statement in step:
            db.execute(statement)
    db.execute("UPDATE stoker_format SET version = ?", [migrations.VERSION])
    if not version:
        write_seal(db, keys.newest.new_seal())


def _check_format(version: int, where: str) -> None:
    if version > migrations.VERSION:
        raise StoreError(
            f"{where} has format {version}, and this stoker reads up to {migrations.VERSION}; "
            "upgrade stoker"
        )


def read_seal(db: Connection, where: str) -> str | None:
    version, seal = db.execute("SELECT version, seal FROM stoker_format").fetchall()[0]
    _check_format(version, where)
    return None if seal is None else str(seal)


def write_seal(db: Connection, seal: str | None) -> None:
    db.execute("UPDATE stoker_format SET seal = ?", [seal])


def recode(db: Connection, keys: Keyring, where: str) -> int:
    """Write every record again under the newest key, and say how many there are."""
    seal, count = read_seal(db, where), 0
    old, new = Codec() if seal is None else keys.codec(seal, where), keys.newest
    for name, table in TABLES.items():
        if "body" in table.others:
            which = " AND ".join(f"{column} = ?" for column in table.key)
            for page in _pages(db, name, table.key):
                bodies = [(new.encode(old.decode(body)), *key) for *key, body in page]
                db.executemany(f"UPDATE {name} SET body = ? WHERE {which}", bodies)
                count += len(page)
    write_seal(db, new.new_seal())
    return count


def _pages(db: Connection, table: str, key: Sequence[str]) -> Iterator[list[Any]]:
    columns = ", ".join(key)
    query = f"SELECT {columns}, body FROM {table} {{}} ORDER BY {columns} LIMIT {_PAGE}"
    page = db.execute(query.format("")).fetchall()
    while page:
        yield page
        after = f"WHERE ({columns}) > ({marks(len(key))})"
        page = db.execute(query.format(after), page[-1][:-1]).fetchall()
