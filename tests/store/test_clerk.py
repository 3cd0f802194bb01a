import asyncio
import threading

import pytest

from stoker import SQLiteStore
from stoker.ledger.store import Deposed, Writes
from tests.store.records import new_stack, row


@pytest.fixture
async def held(tmp_path):
    """A store with three leases, whose thread is busy until `go` is set, and its commits."""
    store, go, commits = SQLiteStore(tmp_path / "state.db"), threading.Event(), []
    leases = [await store.claim((await new_stack(store, name)).stack_id) for name in "abc"]
    store._db.set_trace_callback(lambda text: commits.append(text) if text == "COMMIT" else None)
    busy = asyncio.create_task(store._clerk.alone(go.wait))
    yield store, leases, go, commits
    go.set()
    await busy
    for lease in leases:
        await store.release(lease)
    await store.aclose()


async def gathered(store, leases):
    writes = (store.commit(each, Writes(0, rows=[row(each.stack_id, "r")])) for each in leases)
    tasks = [asyncio.create_task(each) for each in writes]
    await asyncio.sleep(0)
    assert store.backlog == len(leases)
    return tasks


async def rows(store, leases):
    return [len((await store.load(each.stack_id)).rows) for each in leases]


async def test_the_commits_of_several_stacks_share_a_transaction(held):
    store, leases, go, commits = held
    tasks = await gathered(store, leases)
    go.set()
    await asyncio.gather(*tasks)
    assert len(commits) == 1
    assert await rows(store, leases) == [1, 1, 1]


async def test_one_that_is_refused_takes_no_other_with_it(held):
    store, (a, b, c), go, _ = held
    tasks = await gathered(store, [a, b._replace(generation=0), c])
    go.set()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert list(map(type, outcomes)) == [type(None), Deposed, type(None)]
    assert await rows(store, [a, b, c]) == [1, 0, 1]


async def test_one_that_is_cancelled_before_its_turn_is_not_made(held):
    store, leases, go, _ = held
    tasks = await gathered(store, leases)
    tasks[0].cancel()
    go.set()
    await asyncio.wait(tasks)
    assert (await rows(store, leases), store.backlog) == ([0, 1, 1], 0)
