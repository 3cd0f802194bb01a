"""Format versions, and the ledger's file."""

import sqlite3
import stat
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from stoker import Engine, SQLiteStore, StoreError
from stoker.ledger import migrations
from stoker.ledger.cipher import new_key
from stoker.ledger.copying import copy_ledger
from stoker.ledger.store import Writes
from stoker.ledger.tables import TABLES
from tests.cli.conftest import stoker  # noqa: F401
from tests.store.records import SECRET, TEMPLATE, new_stack

KEY_OF_THE_FIXTURE = "c3Rva2VyJ3MgdGVzdHMgb25seTogbm8gc2VjcmV0ISE="
SCHEMA = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"


def restore(name, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).with_name("formats") / name).read_text())
    return path


@pytest.mark.parametrize(
    ("name", "keys"), [("1.sql", []), ("1-encrypted.sql", [KEY_OF_THE_FIXTURE])]
)
async def test_a_ledger_of_every_format_opens_whole(durable, tmp_path, name, keys):
    """The fixtures are what a release wrote, so they never change."""
    old = SQLiteStore(restore(name, tmp_path / "old.db"))
    await copy_ledger(old, durable.open())
    await old.aclose()
    async with Engine(durable.open(keys=keys)) as engine:
        assert (await engine.stack("web")).status == "CREATE_COMPLETE"
        assert (await engine.outputs("web"))["word"].value == SECRET
        paths = {each.path for each in await engine.resources("web")}
        assert paths == {"word", "group", "group/0"}
        assert [each.verb for each in await engine.history("web")] == ["apply", "signal"]
        done = [e.resource async for e in engine.events("web") if e.status == "CREATE_COMPLETE"]
        assert done[:4] == ["word", "group/0", "group", ""]
        for goal in [{"existing": True}, {"template": TEMPLATE, "parameters": {"phrase": SECRET}}]:
            assert {step.op for step in (await engine.plan("web", **goal)).steps} <= {"keep"}
        assert (await (await engine.delete("web")).wait()).status == "DELETE_COMPLETE"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        schema = {" ".join(sql.split()) for (sql,) in db.execute(SCHEMA)}
        return schema, {name: set(db.execute(f"SELECT * FROM {name}")) for (name,) in tables}


@pytest.mark.parametrize("name", ["1.sql", "1-encrypted.sql"])
async def test_a_copy_has_the_format_of_its_source_which_is_left_alone(durable, tmp_path, name):
    before = restore(name, tmp_path / "old.db").read_bytes()
    old, backup = SQLiteStore(tmp_path / "old.db"), SQLiteStore(tmp_path / "backup.db")
    async with aclosing(old), aclosing(backup):
        await copy_ledger(old, durable.open())
        await copy_ledger(durable.open(), backup)
    assert (tmp_path / "old.db").read_bytes() == before
    assert dump(tmp_path / "backup.db") == dump(tmp_path / "old.db")


@pytest.mark.parametrize(
    ("name", "keys", "words"),
    [
        ("1-encrypted.sql", [], "no key was given"),
        ("1-encrypted.sql", [new_key()], "another key"),
        ("1.sql", [new_key()], "is not encrypted"),
        ("1.sql", [], "damaged"),
    ],
)
async def test_an_opening_that_fails_changes_nothing(durable, tmp_path, name, keys, words):
    async with aclosing(SQLiteStore(restore(name, tmp_path / "old.db"))) as old:
        await copy_ledger(old, durable.open())
    if words == "damaged":
        durable.run("UPDATE resources SET body = '{'")
    store = durable.open(keys=keys)
    with pytest.raises(StoreError, match=words):
        await store.stacks(None)
    if words == "another key":
        with pytest.raises(StoreError, match=words):
            await store.rotate_key()
    assert durable.run("SELECT version FROM stoker_format") == [(1,)]
    assert len(durable.run("SELECT * FROM requests")[0]) == 6


async def test_an_old_plain_ledger_can_be_encrypted_at_once(tmp_path):
    store = SQLiteStore(restore("1.sql", tmp_path / "old.db"), keys=[new_key()])
    await store.rotate_key()
    async with Engine(store) as engine:
        assert (await engine.outputs("web"))["word"].value == SECRET


def test_neither_completion_nor_a_refusal_touches_an_old_file(stoker, tmp_path):  # noqa: F811
    for name in ("1.sql", "1-encrypted.sql"):
        path = restore(name, tmp_path / f"{name}.db")
        before = path.read_bytes(), path.stat().st_mode
        words = {"COMP_WORDS": "stoker show w", "COMP_CWORD": "2", "STOKER_STATE": str(path)}
        stoker([], env=words | {"_STOKER_COMPLETE": "bash_complete"})
        if "encrypted" in name:
            assert "no key" in stoker.refusal(f"list --state {path}")
        assert (path.read_bytes(), path.stat().st_mode) == before


async def test_a_migration_gives_new_ids_to_revisions_that_hold_a_secret(tmp_path):
    with closing(sqlite3.connect(restore("1.sql", tmp_path / "old.db"))) as db:
        guessable = {each for (each,) in db.execute("SELECT id FROM revisions")}
    async with Engine(SQLiteStore(tmp_path / "old.db")) as engine:
        goal = (await engine.stack("web")).revision
        plan = await engine.plan("web", TEMPLATE, parameters={"phrase": SECRET})
        assert plan.revision == plan.base_revision == goal
        assert (await engine.stack("web", "group")).revision == goal
        assert (await engine.history("web"))[0].revision == goal
        assert guessable and goal not in guessable


@pytest.mark.parametrize("mode", [0o644, 0o660])
async def test_a_mode_that_is_too_wide_is_tightened(tmp_path, mode):
    restore("1.sql", tmp_path / "state.db").chmod(mode)
    async with Engine(SQLiteStore(tmp_path / "state.db")) as engine:
        await engine.stacks()
        files = [each for each in tmp_path.iterdir() if each.is_file()]
        assert {stat.S_IMODE(each.stat().st_mode) for each in files} == {0o600}


async def test_a_newer_format_is_refused_by_name(durable):
    running = durable.open()
    await new_stack(running)
    durable.run(f"UPDATE stoker_format SET version = {migrations.VERSION + 1}")
    for store in (running, durable.open()):
        with pytest.raises(
            StoreError, match=f"has format {migrations.VERSION + 1}.*upgrade stoker"
        ):
            await new_stack(store, "another")
    assert durable.run("SELECT name FROM stacks") == [("web",)]


async def test_an_older_format_is_migrated_whole_or_not_at_all(durable, monkeypatch):
    await new_stack(durable.open())
    steps, version = migrations.STEPS, migrations.VERSION + 1
    step = ["ALTER TABLE stacks ADD COLUMN colour TEXT DEFAULT 'red'"]
    monkeypatch.setattr(migrations, "VERSION", version)
    monkeypatch.setattr(migrations, "STEPS", [*steps, [*step, "DROP TABLE nothing_such"]])
    with pytest.raises(StoreError, match="nothing_such"):
        await durable.open().stacks(None)
    monkeypatch.setattr(migrations, "STEPS", [*steps, step])
    assert len(await durable.open().stacks(None)) == 1
    assert durable.run("SELECT version, colour FROM stoker_format, stacks") == [(version, "red")]


async def test_no_migration_cuts_an_older_engines_run_short(durable, monkeypatch):
    older, version = durable.open(), migrations.VERSION
    lease = await older.claim((await new_stack(older)).stack_id)
    with monkeypatch.context() as newer:
        newer.setattr(migrations, "VERSION", version + 1)
        newer.setattr(migrations, "STEPS", [*migrations.STEPS, []])
        with pytest.raises(StoreError, match='an older stoker is working on the stack "web"'):
            await durable.open().stacks(None)
    await older.commit(lease, Writes(last_event=0))
    await older.release(lease)  # its request stays open, as after a crash
    monkeypatch.setattr(migrations, "VERSION", version + 1)
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, []])
    assert len(await durable.open().stacks(None)) == 1
    assert durable.run("SELECT version FROM stoker_format") == [(version + 1,)]


async def test_a_damaged_record_is_named_as_such(durable):
    await new_stack(durable.open())
    durable.run("UPDATE stack_bodies SET body = '{'")
    with pytest.raises(StoreError, match="damaged"):
        await durable.open().stacks(None)


@pytest.mark.parametrize("body", ["''", "'1,2'", "'[1'", "x'ff00'"])
async def test_a_damaged_record_among_many_is_named_as_such(tmp_path, body):
    store = SQLiteStore(tmp_path / "state.db")
    stack_id = (await new_stack(store)).stack_id
    store._file.db.execute(f"UPDATE requests SET body = {body}")
    with pytest.raises(StoreError, match="damaged"):
        await store.requests(stack_id)
    await store.aclose()


async def test_copying_and_rotation_know_every_column(tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    await new_stack(store)
    await store.aclose()
    query = """
        SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
        WHERE t.type = 'table' AND t.name <> 'stoker_format'"""
    known = {(name, each) for name, table in TABLES.items() for each in [*table.key, *table.others]}
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        assert set(db.execute(query)) == known


async def test_the_file_is_made_by_the_first_write_for_its_owner_alone(tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    assert await store.stacks(None) == []
    assert not any(tmp_path.iterdir())
    await new_stack(store)
    assert {each.name: stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {
        "state.db": 0o600,
        "state.db-shm": 0o600,
        "state.db-wal": 0o600,
        "state.db.locks": 0o700,
    }
    await store.aclose()


async def test_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    before = (tmp_path / "theirs.db").read_bytes()
    with pytest.raises(StoreError, match="another program's"):
        await new_stack(SQLiteStore(tmp_path / "theirs.db"))
    assert (tmp_path / "theirs.db").read_bytes() == before


async def test_a_migration_keeps_the_secrets_of_a_retained_stack(tmp_path):
    """Such a stack has no request, and only its shown parameters say what is secret."""
    with closing(sqlite3.connect(restore("1.sql", tmp_path / "old.db"))) as db, db:
        db.execute("DELETE FROM requests")
        db.execute("UPDATE revisions SET body = replace(body, 'hidden: true', 'hidden: false')")
    async with Engine(SQLiteStore(tmp_path / "old.db")) as engine:
        assert (await engine.definition("web")).template["parameters"]["phrase"]["hidden"] is False
        await (await engine.apply("web", existing=True)).outputs()
        assert SECRET not in str((await engine.stack("web")).parameters)
