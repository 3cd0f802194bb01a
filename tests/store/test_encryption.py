import anyio
import pytest

from stoker import Engine, Rejected, SQLiteStore, StoreError
from stoker.ledger.cipher import new_key
from stoker.ledger.store import Writes
from stoker.ledger.tables import TABLES
from tests.store.records import SECRET, content, events, new_stack, populate, row

OLD, NEW = new_key(), new_key()


def bodies(database):
    names = [name for name, table in TABLES.items() if "body" in table.others]
    return {name: [body for (body,) in database.run(f"SELECT body FROM {name}")] for name in names}


async def test_no_secret_reaches_the_disk(durable):
    plan = await populate(durable.open(keys=[OLD]))
    assert all(bodies(durable).values())
    assert SECRET.encode() not in durable.bytes_on_disk()
    store = durable.open(keys=[OLD])
    assert (await store.draft("default", plan.revision)).parameters == {"phrase": f"{SECRET} 2"}
    async with Engine(store) as engine:
        assert (await engine.outputs("web"))["word"].value == SECRET


@pytest.mark.parametrize(
    ("made_with", "opened_with", "message"),
    [
        ([OLD], [], "is encrypted, and no key was given"),
        ([OLD], [NEW], "is encrypted with another key"),
        ([], [NEW], "is not encrypted; `stoker state rotate-key` encrypts it"),
    ],
)
async def test_keys_that_do_not_fit_neither_read_nor_write(
    durable, made_with, opened_with, message
):
    await new_stack(durable.open(keys=made_with))
    before, store = bodies(durable), durable.open(keys=opened_with)
    with pytest.raises(StoreError, match=message):
        await store.stacks(None)
    with pytest.raises(StoreError, match=message):
        await new_stack(store, "another")
    if made_with:
        with pytest.raises((StoreError, Rejected), match=r"another key|no key"):
            await store.rotate_key()
    assert bodies(durable) == before


@pytest.mark.parametrize("key", ["hunter2", "hunter2é", "", "csmt0WnTU1_WnwcMzacH"])
def test_a_malformed_key_is_refused_unquoted(tmp_path, key):
    with pytest.raises(StoreError, match=r"^key 2 is not a key; `stoker state new-key` makes one$"):
        SQLiteStore(tmp_path / "state.db", keys=[OLD, key])


async def test_encrypting_leaves_no_plain_text_behind(durable):
    plain = durable.open()
    await populate(plain)
    lease = await plain.claim((await new_stack(plain, "big")).stack_id)
    rows = [row(lease.stack_id, f"r{n}", data={"word": SECRET}) for n in range(1_200)]
    await plain.commit(lease, Writes(600, rows=rows, events=events(1, 600)))
    await plain.commit(lease, Writes(600, dropped=[each.id for each in rows[:150]]))
    await plain.release(lease)
    durable.run("ANALYZE resources")
    before = await content(plain)  # it stays open, so SQLite keeps its log
    assert SECRET.encode() in durable.bytes_on_disk()

    store = durable.open(keys=[NEW])
    assert await store.rotate_key() == sum(map(len, bodies(durable).values()))
    assert SECRET.encode() not in durable.bytes_on_disk()
    assert await content(store) == before
    with pytest.raises(StoreError, match="no key was given"):
        await new_stack(plain, "leak")


async def test_a_store_with_both_keys_works_through_a_rotation(durable):
    stale, running = durable.open(keys=[OLD]), durable.open(keys=[NEW, OLD])
    await populate(stale)
    await new_stack(running, "before")
    assert len(await stale.stacks(None)) == 2
    await durable.open(keys=[NEW, OLD]).rotate_key()
    await new_stack(running, "after")
    assert await content(durable.open(keys=[NEW])) == await content(running)
    with pytest.raises(StoreError, match="another key"):
        await new_stack(stale, "too late")


async def test_no_write_slips_past_a_rotation_under_the_old_key(durable):
    await populate(durable.open(keys=[OLD]))
    running, rotated = durable.open(keys=[NEW, OLD]), anyio.Event()

    async def write(name):
        while not rotated.is_set():
            await new_stack(running, name)
            await anyio.sleep(0.005)  # SQLite's writers do not queue

    async with anyio.create_task_group() as tasks:
        for name in "abc":
            tasks.start_soon(write, name)
        try:
            await durable.open(keys=[NEW, OLD]).rotate_key()
        finally:
            rotated.set()
    assert len(await durable.open(keys=[NEW]).stacks(None)) == 4
    assert await content(durable.open(keys=[NEW])) == await content(running)


async def test_a_rotation_that_fails_changes_nothing(durable):
    await populate(durable.open(keys=[OLD]))
    durable.run("UPDATE events SET body = substr(body, 1, 99) WHERE cursor = 3")
    before = bodies(durable)
    with pytest.raises(StoreError, match="damaged"):
        await durable.open(keys=[NEW, OLD]).rotate_key()
    assert bodies(durable) == before
    assert len(await durable.open(keys=[OLD]).stacks(None)) == 1
