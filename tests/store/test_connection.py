import asyncio
import subprocess
import sys
import threading

import pytest

from stoker import SQLiteStore, StoreError
from stoker.ledger.connection import ConnectionThread
from stoker.ledger.store import LeaseLost, Writes
from tests.store.records import new_stack, row


@pytest.fixture
async def held(tmp_path):
    """A store with three leases, whose thread is busy until `go` is set, and its commits."""
    store, go, commits = SQLiteStore(tmp_path / "state.db"), threading.Event(), []
    leases = [await store.claim((await new_stack(store, name)).stack_id) for name in "abc"]
    store._file.db.set_trace_callback(
        lambda text: commits.append(text) if text == "COMMIT" else None
    )
    busy = asyncio.create_task(store._thread.call_without_transaction(go.wait))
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
    assert list(map(type, outcomes)) == [type(None), LeaseLost, type(None)]
    assert await rows(store, [a, b, c]) == [1, 0, 1]


async def test_one_that_is_cancelled_before_its_turn_is_not_made(held):
    store, leases, go, _ = held
    tasks = await gathered(store, leases)
    tasks[0].cancel()
    go.set()
    await asyncio.wait(tasks)
    assert (await rows(store, leases), store.backlog) == ([0, 1, 1], 0)


async def test_one_that_is_cancelled_while_its_batch_fails_is_not_tried_again():
    tried, loop = [], asyncio.get_running_loop()
    begun, go = asyncio.Event(), threading.Event()

    def locked(work, writing):
        tried.append(work)
        loop.call_soon_threadsafe(begun.set)
        go.wait()
        raise StoreError("locked")

    thread, gate = ConnectionThread(locked), threading.Event()
    tasks = [asyncio.create_task(thread.call_without_transaction(gate.wait))]
    tasks += [asyncio.create_task(thread.call(id, True)) for _ in range(3)]
    await asyncio.sleep(0)
    gate.set()
    await begun.wait()
    for task in tasks:
        task.cancel()
    go.set()
    await thread.call_without_transaction(int)
    assert len(tried) == 1


async def test_a_cancelled_claim_keeps_the_lock_until_it_can_depose_nobody(tmp_path):
    first, second = SQLiteStore(tmp_path / "state.db"), SQLiteStore(tmp_path / "state.db")
    stack_id = (await new_stack(first)).stack_id
    begun, go = threading.Event(), threading.Event()
    first._file.db.set_trace_callback(
        lambda text: (begun.set(), go.wait())
    )  # as if the file were busy
    claim = asyncio.create_task(first.claim(stack_id))
    await asyncio.to_thread(begun.wait)
    claim.cancel()
    await asyncio.wait([claim])
    lease = await second.claim(stack_id)
    go.set()
    await first.aclose()
    lease = lease or await second.claim(stack_id)
    await second.commit(lease, Writes(0))
    await second.release(lease)
    await second.aclose()


async def test_a_call_made_while_the_store_closes_keeps_its_place(tmp_path):
    """As when two engines share a store, and one of them leaves."""
    store, order, go = SQLiteStore(tmp_path / "state.db"), [], threading.Event()
    await new_stack(store)
    closing = asyncio.create_task(store.aclose())
    await asyncio.sleep(0)
    early = asyncio.create_task(store._write(lambda db: go.wait() and order.append("early")))
    await closing
    late = asyncio.create_task(store._write(lambda db: order.append("late")))
    await asyncio.wait([late], timeout=0.05)
    go.set()
    await asyncio.gather(early, late)
    await store.aclose()
    assert order == ["early", "late"]


def test_a_loop_that_left_a_call_behind_does_not_take_the_answers_of_the_next(tmp_path):
    store, go = SQLiteStore(tmp_path / "state.db"), threading.Event()

    async def leave():
        asyncio.create_task(store._thread.call_without_transaction(go.wait))  # noqa: RUF006
        asyncio.create_task(store.stacks(None))  # noqa: RUF006
        await asyncio.sleep(0)

    async def send_request():
        asyncio.get_running_loop().call_later(0.01, go.set)
        return await asyncio.wait_for(store.stacks(None), 5)

    asyncio.run(leave())
    assert asyncio.run(send_request()) == []


_HOST = """
import asyncio, os, sys, threading
from stoker import SQLiteStore
store = SQLiteStore(sys.argv[1])
def ask(): print(asyncio.run(asyncio.wait_for(store.stacks(None), 5)), flush=True)
ask()
if child := os.fork():
    os.waitpid(child, 0)
    threading.Thread(target=lambda: (threading.main_thread().join(), ask())).start()
else:
    ask()
    os._exit(0)
"""


def test_it_answers_after_a_fork_and_after_the_main_thread_has_ended(tmp_path):
    command = [sys.executable, "-c", _HOST, tmp_path / "state.db"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert done.stdout.split() == ["[]"] * 3, done.stderr
