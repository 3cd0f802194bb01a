"""A real PostgreSQL for tests. Import both fixtures, and ask for `postgres_url`.

Tests that use it are collected only when `WANTED`, and then fail if PostgreSQL is not installed.
"""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

WANTED = bool(os.environ.get("STOKER_TEST_POSTGRES"))
PASSWORD = "hunter2-of-the-ledger"

# The tests end the server's processes, never the machine, so they lose nothing without fsync.
SETTINGS = """
listen_addresses = '{address}'
port = {port}
unix_socket_directories = '{folder}'
fsync = off
"""


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    path = f"{os.environ['PATH']}:/usr/sbin"
    if found := shutil.which(name, path=path) or (debian and debian[-1]):
        return found
    pytest.fail(f"{name} was not found; install PostgreSQL and PgBouncer", pytrace=False)


class Postgres:
    """In a temporary folder, and reached by a socket there. Its ledgers' role is no admin."""

    def __init__(self, *, tcp=False):
        """With `tcp` it also listens on a free `port` of loopback, where a login has a password."""
        self.address, self.port = "", 5432
        if tcp:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.address, self.port = probe.getsockname()

    def __enter__(self):
        # Not under pytest's own folder, which `nobody` cannot enter and is too deep for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="stoker-pg-"))
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._numbers, self._spare = itertools.count(), []
        self._call("initdb", "--username=admin", "--encoding=UTF8", "--locale=C", "--no-sync")
        (self.folder / "data/postgresql.conf").write_text(SETTINGS.format(**vars(self)))
        (self.folder / "data/pg_hba.conf").write_text(
            "local all admin trust\nlocal all all scram-sha-256\n"
            "host all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()
        self.run(f"CREATE ROLE engine LOGIN PASSWORD '{PASSWORD}'")
        self.run(f"ALTER ROLE admin PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._call("pg_ctl", "start", "--log=log")

    def stop(self, mode="immediate"):
        """By default as a crash would, so that the next start has to recover."""
        self._call("pg_ctl", "stop", f"--mode={mode}")

    def _call(self, name, *arguments):
        done = subprocess.run(
            [program(name), "--pgdata=data", *arguments],
            cwd=self.folder,
            user=self.user,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def run(self, statement, database="postgres"):
        import psycopg

        where = {"host": str(self.folder), "port": self.port, "user": "admin", "dbname": database}
        with psycopg.connect(**where, autocommit=True) as db:
            db.execute("SET search_path = stoker")
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextlib.contextmanager
    def database(self):
        """The URL of an empty one. It is emptied and lent again, as a new one is slow to make."""
        if self._spare:
            name = self._spare.pop()
        else:
            name = f"ledger{next(self._numbers)}"
            self.run(f"CREATE DATABASE {name} OWNER engine")
        yield f"postgresql://engine:{PASSWORD}@/{name}?host={self.folder}&port={self.port}"
        self.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        self.run("DROP OWNED BY engine", name)
        self._spare.append(name)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    with postgres.database() as url:
        yield url
