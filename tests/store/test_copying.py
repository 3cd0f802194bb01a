import pytest

from stoker import Conflict, Engine, Missing
from stoker.ledger.cipher import new_key
from stoker.ledger.copying import copy_ledger
from stoker.ledger.software import SoftwareKind
from stoker.ledger.store import LeaseLost, Writes
from tests.store.records import SECRET, TEMPLATE, content, new_stack, populate


@pytest.mark.parametrize("keys", [[], [new_key()]], ids=["plain", "encrypted"])
async def test_a_copy_is_whole(durable, elsewhere, keys):
    source, target = durable.open(keys=keys), elsewhere.open(keys=keys)
    plan = await populate(source)
    async with Engine(source) as engine:
        await (await engine.apply("gone", TEMPLATE, parameters={"phrase": "w"})).wait()
        await (await engine.delete("gone")).wait()
    old = await source.claim((await new_stack(source, "queued", "tenant")).stack_id)
    await source.release(old)
    before = await content(source)

    counts = await copy_ledger(durable.open(), elsewhere.open())
    assert (counts["stacks"], counts["drafts"], counts["software"]) == (3, 1, 1)
    assert await content(target) == await content(source) == before
    new = await target.claim(old.stack_id)
    with pytest.raises(LeaseLost):
        await target.commit(old, Writes(0))
    await target.release(new)
    async with Engine(target) as engine:
        saved = type(plan).from_json(plan.to_json())
        assert await (await engine.start(saved)).outputs() == {"word": f"{SECRET} 2"}


async def test_a_target_must_be_empty(durable, elsewhere):
    source, target = durable.open(), elsewhere.open()
    await new_stack(source)
    await new_stack(target, "theirs")
    for occupied in (target, durable.open()):
        before = await content(occupied)
        with pytest.raises(Conflict, match="is not empty"):
            await copy_ledger(source, occupied)
        assert await content(occupied) == before


async def test_a_ledger_that_holds_only_a_software_config_is_not_empty(durable, elsewhere):
    source, target = durable.open(), elsewhere.open()
    await source.software.add("demo", SoftwareKind.CONFIG, {"id": "c"}, 1.0)
    await copy_ledger(source, target)
    assert await content(target) == [{"id": "c"}]
    with pytest.raises(Conflict, match="is not empty"):
        await copy_ledger(source, target)


async def test_a_source_must_be_there_and_at_rest(durable, elsewhere):
    engines, target = durable.open(), elsewhere.open()
    with pytest.raises(Missing, match="is empty, or is not there"):
        await copy_ledger(durable.open(), target)
    lease = await engines.claim((await new_stack(engines)).stack_id)
    with pytest.raises(Conflict, match='at work on the stack "web"'):
        await copy_ledger(durable.open(), target)
    await engines.release(lease)
    assert await target.stacks(None) == []


async def test_a_copy_is_between_stores_and_not_paths():
    with pytest.raises(TypeError, match="SQLiteStore"):
        await copy_ledger("a.db", "b.db")
