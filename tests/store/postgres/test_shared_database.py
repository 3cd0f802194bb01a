"""A database that is also someone else's: behind their pooler, or under their replication."""

import subprocess
import time
from contextlib import aclosing, contextmanager

import psycopg
import pytest

from stoker import Engine, PostgresStore, SQLiteStore, StoreError, copy_ledger, new_key
from stoker.ledger import postgres as store_module
from tests.store.records import content, populate
from tests.store.server import PASSWORD, program

VALUE = {
    "heat_template_version": "2021-04-16",
    "resources": {"v": {"type": "OS::Heat::Value", "properties": {"value": 1}}},
}
POOLER = """
[databases]
* = host={folder} port=5432
[pgbouncer]
listen_addr =
listen_port = 6432
unix_socket_dir = {folder}
auth_type = scram-sha-256
auth_file = {folder}/users
pool_mode = {mode}
"""
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'"


@contextmanager
def pooler(postgres, url, mode):
    folder = postgres.folder
    (folder / "users").write_text(f'"engine" "{PASSWORD}"\n')
    (folder / "pooler.ini").write_text(POOLER.format(folder=folder, mode=mode))
    command = [program("pgbouncer"), "--quiet", "pooler.ini"]
    with subprocess.Popen(command, cwd=folder, user=postgres.user) as process:
        try:
            while not (folder / ".s.PGSQL.6432").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield url.replace("port=5432", "port=6432")
        finally:
            process.terminate()


def settings(url):
    with psycopg.connect(url) as db:
        return db.execute(SETTINGS).fetchall()


async def apply(url, **options):
    async with aclosing(PostgresStore(url, **options)) as store, Engine(store) as engine:
        return (await (await engine.apply("web", VALUE)).wait()).status


async def test_a_pool_in_session_mode_works(postgres, postgres_url):
    with pooler(postgres, postgres_url, "session") as url:
        assert await apply(url) == "CREATE_COMPLETE"


async def test_a_pool_in_transaction_mode_is_refused_and_left_as_it_was(postgres, postgres_url):
    with pooler(postgres, postgres_url, "transaction") as url:
        before = settings(url)
        with pytest.raises(StoreError, match="pooler in transaction mode"):
            await apply(url)
        assert settings(url) == before


async def test_no_setting_outlasts_its_transaction(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(store_module, "shares_sessions", lambda *_: False)
    with pooler(postgres, postgres_url, "transaction") as url:
        before = settings(url)
        async with aclosing(PostgresStore(url)) as store:
            await store.save_plan("default", "id", {"steps": []}, 1.0)
            assert await store.plan("default", "id") == {"steps": []}
            assert settings(url) == before


@pytest.fixture
def published(postgres, postgres_url):
    database = postgres_url.partition("@/")[2].partition("?")[0]
    postgres.run("CREATE PUBLICATION everything FOR ALL TABLES", database)
    yield postgres_url
    postgres.run("DROP PUBLICATION everything", database)


async def test_every_table_can_be_published(published):
    assert await apply(published) == "CREATE_COMPLETE"
    async with aclosing(PostgresStore(published, keys=[new_key()])) as store:
        assert await store.rotate_key() > 0


async def test_a_ledger_is_copied_into_a_publication(published, tmp_path):
    source, target = SQLiteStore(tmp_path / "state.db"), PostgresStore(published)
    async with aclosing(source), aclosing(target):
        await populate(source)
        await copy_ledger(source, target)
        assert await content(target) == await content(source)
