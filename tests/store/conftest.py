import sqlite3
from contextlib import ExitStack, aclosing, closing

import pytest

import stoker
from tests.store.server import WANTED, postgres, postgres_url  # noqa: F401

collect_ignore = [] if WANTED else ["postgres"]

DURABLE = ["sqlite", *["postgres"] * WANTED]


class Database:
    """Where one ledger is. Each store that it opens stands for another process."""

    def __init__(self, kind, request):
        self.kind, self.opened, self._exits = kind, [], ExitStack()
        if kind == "postgres":
            self.server = request.getfixturevalue("postgres")
            self.address = self._exits.enter_context(self.server.database())
        else:
            self.address = request.getfixturevalue("tmp_path_factory").mktemp("ledger") / "state.db"

    def open(self, **options):
        if self.kind == "memory":
            self.opened.append(self.opened[0] if self.opened else stoker.MemoryStore())
        elif self.kind == "sqlite":
            self.opened.append(stoker.SQLiteStore(self.address, **options))
        else:
            self.opened.append(stoker.PostgresStore(self.address, **options))
        return self.opened[-1]

    def run(self, statement):
        """Behind the stores' backs."""
        if self.kind == "sqlite":
            with closing(sqlite3.connect(self.address, isolation_level=None)) as db:
                return db.execute(statement).fetchall()
        return self.server.run(statement, self.database)

    @property
    def database(self):
        return self.address.partition("@/")[2].partition("?")[0]

    def bytes_on_disk(self):
        if self.kind == "sqlite":
            files = self.address.parent.glob("state.db*")
        else:
            self.server.run("CHECKPOINT")
            [(oid,)] = self.run("SELECT oid FROM pg_database WHERE datname = current_database()")
            files = (self.server.folder / f"data/base/{oid}").iterdir()
        return b"".join(each.read_bytes() for each in files if each.is_file())

    async def aclose(self):
        for store in self.opened:
            await store.aclose()
        self._exits.close()


@pytest.fixture(params=["memory", *DURABLE])
async def database(request):
    async with aclosing(Database(request.param, request)) as database:
        yield database


@pytest.fixture(params=DURABLE)
async def durable(request):
    async with aclosing(Database(request.param, request)) as database:
        yield database


@pytest.fixture(params=DURABLE)
async def elsewhere(request):
    async with aclosing(Database(request.param, request)) as database:
        yield database


@pytest.fixture
def store(database):
    return database.open()
