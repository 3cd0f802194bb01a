"""One real server for all the tests, which each find empty."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from psycopg import sql

SETTINGS = """
listen_addresses = ''
unix_socket_directories = '{folder}'
fsync = off
log_statement = all
"""
ACCESS = """
local all admin trust
local all all scram-sha-256
"""


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := shutil.which(name) or (debian and debian[-1]):
        return found
    pytest.fail(f"{name} was not found; install PostgreSQL", pytrace=False)


class Postgres:
    def __enter__(self):
        # Not under pytest's own folder, which `nobody` cannot enter and is too deep for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="stoker-pg-"))
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.url = f"postgresql://admin@/postgres?host={self.folder}&port=5432"
        self.call("initdb", "--username=admin", "--encoding=UTF8", "--locale=C", "--no-sync")
        (self.folder / "data/postgresql.conf").write_text(SETTINGS.format(folder=self.folder))
        (self.folder / "data/pg_hba.conf").write_text(ACCESS)
        self.call("pg_ctl", "start", "--log=log")
        return self

    def __exit__(self, *exception):
        self.call("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self.folder)

    def call(self, name, *arguments):
        done = subprocess.run(
            [program(name), "--pgdata=data", *arguments],
            cwd=self.folder,
            user=self.user,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def connect(self, **parameters):
        return psycopg.connect(self.url, autocommit=True, **parameters)

    def run(self, statement, *names, dbname="postgres"):
        """Each `{}` is one of the names, quoted. Gives the first column."""
        with self.connect(dbname=dbname) as db:
            cursor = db.execute(sql.SQL(statement).format(*map(sql.Identifier, names)))
            return [row[0] for row in cursor] if cursor.description else None

    def roles(self):
        return self.run("SELECT rolname FROM pg_roles WHERE oid >= 16384 ORDER BY 1")

    def databases(self):
        return self.run("SELECT datname FROM pg_database WHERE oid >= 16384 ORDER BY 1")

    def empty(self):
        for name in self.databases():
            self.run("DROP DATABASE {} (FORCE)", name)
        for name in self.roles():
            self.run("DROP OWNED BY {}", name)
            self.run("DROP ROLE {}", name)


@pytest.fixture(scope="session")
def _server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(_server):
    yield _server
    _server.empty()


@pytest.fixture
def another_postgres():
    with Postgres() as server:
        yield server
