"""A ledger that is lost is an error, and never a fresh start."""

import os
import shutil
import sqlite3
import sys
from contextlib import aclosing, closing

import anyio
import pytest

from stoker import Engine, SQLiteStore, StoreError
from stoker.ledger.copying import copy_ledger
from stoker.ledger.tables import TABLES
from tests.store.records import new_stack

WAITING = """
heat_template_version: wallaby
resources:
  made: {type: OS::Heat::RandomString}
  handle: {type: OS::Heat::WaitConditionHandle, depends_on: made}
  wait: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: handle}, timeout: 600}}
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "state.db"


async def make(path, *names):
    async with aclosing(SQLiteStore(path)) as store:
        for name in names:
            await store.release(await store.claim((await new_stack(store, name)).stack_id))
    return path


async def names_in(path):
    async with aclosing(SQLiteStore(path)) as store:
        return [each.name for each in await store.stacks(None)]


async def error_of_a_run(store, damage):
    async with Engine(store) as engine:
        run = await engine.apply("web", WAITING)
        with anyio.fail_after(60), pytest.raises(StoreError) as caught:
            async for event in run.events():
                if (event.resource, event.kind) == ("wait", "note"):
                    await damage()
    return str(caught.value)


@pytest.mark.parametrize("size", [0, 1, 50, 4096, 20_000])
async def test_a_file_that_is_cut_short_is_refused_and_left(path, size):
    os.truncate(await make(path, "web"), size)
    for use in (names_in(path), make(path, "web")):
        with pytest.raises(StoreError, match="restore a backup"):
            await use
    assert path.stat().st_size == size


async def test_a_backup_can_be_copied_into_an_empty_file(path, tmp_path):
    os.truncate(await make(path, "web"), 0)
    backup = await make(tmp_path / "backup.db", "web")
    async with aclosing(SQLiteStore(backup)) as source, aclosing(SQLiteStore(path)) as target:
        await copy_ledger(source, target)
    assert await names_in(path) == ["web"]


async def test_a_log_without_its_file_is_refused(path):
    (await make(path, "web")).unlink()
    path.with_name("state.db-wal").write_bytes(b"what a killed process left")
    with pytest.raises(StoreError, match="is gone, though its log is still there"):
        await make(path, "web")
    assert not path.exists()


async def test_a_failure_to_make_the_file_leaves_none(path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr("stoker.ledger.migrations.STEPS", [["CREATE TABLE a (b)", "NONSENSE"]])
        await make(path, "web")
    assert await names_in(await make(path, "web")) == ["web"]


MOVES = {
    "removed": lambda path, other: path.unlink(),
    "its folder removed": lambda path, other: shutil.rmtree(path.parent),
    "its log removed": lambda path, other: path.with_name("state.db-wal").unlink(),
    "renamed": lambda path, other: path.replace(other),
    "replaced": lambda path, other: other.replace(path),
}


@pytest.mark.parametrize("how", MOVES)
async def test_a_file_that_goes_during_a_run_is_saved_and_the_run_goes_on_from_it(
    path, tmp_path, how
):
    other = await make(tmp_path / "other.db", "other")

    async def damage():
        MOVES[how](path, other)

    error = await error_of_a_run(SQLiteStore(path), damage)
    assert "while it was in use" in error
    with pytest.raises(StoreError, match="was lost while it was in use"):
        await make(path, "web")
    await anyio.run_process(error.split("`")[1])
    async with Engine(SQLiteStore(path)) as engine:
        assert (await engine.resource("web", "made")).status == "CREATE_COMPLETE"
        await engine.signal("web", "handle")
        await (await engine.run((await engine.stack("web")).run)).outputs()


@pytest.mark.parametrize("how", ["nothing", "half", "another ledger", "an earlier copy"])
async def test_a_file_that_is_overwritten_during_a_run_stops_it_and_is_left(path, tmp_path, how):
    earlier = (await make(path, "first")).read_bytes()
    whole = (await make(path, "second")).read_bytes()
    other = (await make(tmp_path / "other.db", "a", "b", "c", "d")).read_bytes()
    content = {"half": whole[: len(whole) // 2], "another ledger": other}
    content |= {"nothing": b"", "an earlier copy": earlier}
    store = SQLiteStore(path)

    async def damage():  # on the store's thread, so that no transaction is under way
        await store._thread.call_without_transaction(lambda: path.write_bytes(content[how]))

    assert "while it was in use; restore a backup" in await error_of_a_run(store, damage)
    assert path.read_bytes() == content[how]
    path.write_bytes(other)
    assert sorted(await names_in(path)) == ["a", "b", "c", "d"]


async def test_what_other_processes_do_to_the_file_is_no_loss_and_its_locks_hold(path):
    async with aclosing(SQLiteStore(await make(path, "first"))) as store:
        for number, statement in enumerate(["SELECT * FROM stacks", "VACUUM"] * 2):
            await new_stack(store, f"s{number}")
            script = f"{statement}; PRAGMA wal_checkpoint(TRUNCATE)"
            program = f"import sqlite3; sqlite3.connect({str(path)!r}).executescript({script!r})"
            await anyio.run_process([sys.executable, "-S", "-c", program])
        assert len(await store.stacks(None)) == 5


@pytest.mark.parametrize("statement", ["DROP TABLE", "DELETE FROM"])
@pytest.mark.parametrize("tables", [["stoker_format", *TABLES], TABLES], ids=["all", "records"])
async def test_tables_that_go_during_a_run_stop_it(durable, statement, tables):
    script = "".join(f"{statement} {name};" for name in tables)

    async def damage():
        if durable.kind == "postgres":
            await anyio.to_thread.run_sync(durable.run, script)
        else:
            with closing(sqlite3.connect(durable.address)) as db:
                db.executescript(f"BEGIN IMMEDIATE; {script} COMMIT")

    assert "backup" in await error_of_a_run(durable.open(), damage)
    if "stoker_format" in tables:
        with pytest.raises(StoreError, match="restore a backup"):
            await new_stack(durable.open())
