import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.converge.runtime.locks import KeyedSemaphore

TASKS = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 4), st.none() | st.integers(0, 8)), max_size=10
)
"""For each task: the turns before it enters, those that it stays, and when it is cancelled."""


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("width", [1, 3])
@given(tasks=TASKS)
def test_a_limit_holds_and_loses_no_slot_whenever_tasks_are_cancelled(width, tasks):
    locks, inside, most = KeyedSemaphore(), set(), []

    async def use(number, before, stay):
        await turns(before)
        async with locks.enter("key", width):
            inside.add(number)
            most.append(len(inside))
            try:
                await turns(stay)
            finally:
                inside.remove(number)

    async def start(number, before, stay, cancel_at):
        task = asyncio.create_task(use(number, before, stay))
        if cancel_at is not None:
            await turns(cancel_at)
            task.cancel()
        await asyncio.wait([task])

    async def main():
        everything = asyncio.gather(*(start(number, *each) for number, each in enumerate(tasks)))
        await turns(200)
        assert everything.done()

    asyncio.run(main())
    assert max(most, default=0) <= width
    assert not locks._in_use


async def test_a_limit_admits_as_many_as_it_says_and_keys_do_not_share_it():
    locks, entered, leave = KeyedSemaphore(), [], asyncio.Event()

    async def use(key):
        async with locks.enter(key, 2):
            entered.append(key)
            await leave.wait()

    async with asyncio.TaskGroup() as tasks:
        for key in "aaaab":
            tasks.create_task(use(key))
        await turns(5)
        assert entered == ["a", "a", "b"]
        leave.set()
    assert entered == ["a", "a", "b", "a", "a"]
