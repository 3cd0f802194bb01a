"""What the network and the server can do to a store."""

import itertools
import traceback
from contextlib import aclosing, suppress

import anyio
import psycopg
import pytest

from stoker import Engine, MemoryStore, PostgresStore, StoreError
from stoker.ledger.copying import copy_ledger
from stoker.ledger.store import LeaseLost, Writes
from tests.store.postgres.relay import Relay
from tests.store.postgres.world import LEASE, World, template, until
from tests.store.records import content, new_stack, populate, row
from tests.store.server import PASSWORD


@pytest.fixture
def relay(postgres, postgres_url):
    with Relay(postgres, postgres_url) as relay:
        yield relay


@pytest.fixture
async def other(postgres_url):
    async with aclosing(PostgresStore(postgres_url, lease_seconds=LEASE)) as store:
        yield store


async def claimed(store, stack_id):
    with anyio.fail_after(30):
        while not (lease := await store.claim(stack_id)):  # noqa: ASYNC110 - as an engine tries
            await anyio.sleep(0.05)
    return lease


@pytest.mark.parametrize("behaviour", ["drop", "lose the answer"])
async def test_every_other_commit_is_cut_short(relay, other, tmp_path, behaviour):
    world, behaviours, met = World(tmp_path), itertools.cycle([behaviour, "pass"]), []

    def meet(data):
        met.append(next(behaviours) if b"COMMIT\0" in data else "pass")
        return met[-1]

    async with world.engine(relay.url) as engine:
        relay.behaviour = meet
        with anyio.fail_after(30):
            await (await engine.apply("web", template([""], ["", ""]))).outputs()
        relay.behaviour = lambda data: "pass"
        held = [each.physical_id for each in await engine.resources("web")]
        cursors = [each.cursor async for each in engine.events("web")]
        assert len(await engine.history("web")) == 1
    assert met.count(behaviour) > 5
    assert world.objects() == sorted(held)
    assert cursors == list(range(1, 9))


async def test_a_copy_whose_answer_is_lost_is_made_once(relay):
    await populate(source := MemoryStore())
    async with aclosing(PostgresStore(relay.url)) as target:
        await target.stacks(None)
        behaviours = ["lose the answer"]
        relay.behaviour = lambda data: (
            behaviours.pop() if behaviours and b"COMMIT\0" in data else "pass"
        )
        await copy_ledger(source, target)
        assert not behaviours
        assert await content(target) == await content(source)


async def test_a_lease_outlasts_idleness_and_a_restart(postgres, postgres_url, other):
    async with aclosing(PostgresStore(postgres_url, lease_seconds=LEASE)) as store:
        lease = await store.claim((await new_stack(store)).stack_id)
        await anyio.sleep(LEASE * 1.25)
        assert store.is_fresh(lease)
        assert await other.claim(lease.stack_id) is None
        postgres.stop("fast")
        postgres.start()
        with anyio.move_on_after(LEASE):
            await claimed(other, lease.stack_id)
        await store.commit(lease, Writes(0))
        assert await other.is_owned(lease.stack_id)


async def test_an_owner_that_is_cut_off_is_replaced_and_refused(relay, other):
    async with aclosing(PostgresStore(relay.url, lease_seconds=LEASE)) as store:
        lease = await store.claim((await new_stack(store)).stack_id)
        relay.open.clear()
        successor = await claimed(other, lease.stack_id)
        assert not store.is_fresh(lease)
        relay.open.set()
        with pytest.raises(LeaseLost):
            await store.commit(lease, Writes(0, rows=[row(lease.stack_id, "late")]))
        await store.release(lease)
        assert not store.is_fresh(lease)
        assert await store.claim(lease.stack_id) is None
    await other.commit(successor, Writes(0))
    assert (await other.load(lease.stack_id))[1] == []


async def test_an_owner_that_stalls_within_a_write_does_not_block_its_successor(relay, other):
    def stall(data):
        if b"doomed" not in data:
            return "pass"
        relay.open.clear()
        return "stall"

    async def write():
        with pytest.raises(LeaseLost):
            await store.commit(lease, Writes(0, rows=[row(lease.stack_id, "doomed")]))

    async with aclosing(PostgresStore(relay.url, lease_seconds=LEASE)) as store:
        lease = await store.claim((await new_stack(store)).stack_id)
        relay.behaviour = stall
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write)
            try:
                await claimed(other, lease.stack_id)
            finally:
                relay.open.set()
    assert (await other.load(lease.stack_id))[1] == []


async def test_an_owner_that_only_waits_learns_of_a_takeover(relay, other, tmp_path, caplog):
    world = World(tmp_path)
    async with world.engine(relay.url) as engine:
        run = await engine.apply("web", template(["first"], [""]))
        await until(world.objects)
        await anyio.sleep(0.5)  # for its last write
        relay.open.clear()
        try:
            lease = await claimed(other, run.stack_id)
        finally:
            relay.open.set()
        await until(lambda: "taken over by another engine" in caplog.text)
        await other.release(lease)
        world.open("first")
        await run.outputs()
    assert len(world.objects()) == 2


async def test_an_intent_from_before_a_pause_is_not_carried_out(relay, postgres_url, tmp_path):
    world = World(tmp_path)

    class PausedStore(PostgresStore):
        async def commit(self, lease, writes):
            await super().commit(lease, writes)
            if any(each.in_doubt for each in writes.rows):
                relay.open.clear()
                try:
                    async with world.engine(postgres_url):
                        await until(world.objects)
                finally:
                    relay.open.set()

    async with world.engine(relay.url, PausedStore) as engine:
        await (await engine.apply("web", template([""]))).outputs()
    assert len(world.objects()) == 1


async def test_patience_has_an_end(postgres, postgres_url):
    async with aclosing(PostgresStore(postgres_url, patience=0.3)) as store:
        await new_stack(store)
        postgres.stop()
        try:
            with pytest.raises(StoreError, match="cannot use the state in PostgreSQL"):
                await store.stacks(None)
        finally:
            postgres.start()
        assert len(await store.stacks(None)) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PASSWORD, f"{PASSWORD}x", "password authentication failed"),
        ("/ledger", "/absent", "does not exist"),
        ("port=5432", "port=5433", "No such file"),
        ("port=5432", "colour=red", "not a connection URL"),
        (PASSWORD, f"a@{PASSWORD}", "write @ as %40"),
        (PASSWORD, f"a/{PASSWORD}", "/ as %2F"),
        (PASSWORD, f"{PASSWORD}%zz", "% as %25"),
    ],
)
async def test_a_bad_url_fails_at_once_and_is_not_shown(postgres_url, old, new, message):
    with anyio.fail_after(10), pytest.raises(StoreError, match=message) as failure:
        async with Engine(PostgresStore(postgres_url.replace(old, new))):
            pass
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


async def test_a_ledger_keeps_to_its_schema(postgres_url, other):
    with psycopg.connect(postgres_url) as db:
        db.execute("CREATE TABLE public.stacks (theirs text)")
    await new_stack(other)
    async with aclosing(PostgresStore(postgres_url, schema='a"; b?%s')) as second:
        assert await second.stacks(None) == []
    with pytest.raises(StoreError, match="another program's"):
        await PostgresStore(postgres_url, schema="public").stacks(None)


async def drop_schema(url):
    """The drop locks one table after another, so it can lose a deadlock to an engine's query."""
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as db:
        while True:
            with suppress(psycopg.errors.DeadlockDetected):
                return await db.execute("DROP SCHEMA stoker CASCADE")


async def test_a_schema_that_is_dropped_and_made_again_stops_the_run(postgres_url, other, tmp_path):
    world = World(tmp_path)
    async with world.engine(postgres_url) as engine:
        run = await engine.apply("web", template(["gate"], [""]))
        await until(world.objects)
        await drop_schema(postgres_url)
        await new_stack(other)
        world.open("gate")
        with anyio.fail_after(30), pytest.raises(StoreError, match="has lost"):
            await run.wait()
    assert len(world.objects()) == 1
