import asyncio

import pytest

from stoker import MemoryStore
from stoker.ledger.commits import GroupCommitter
from stoker.ledger.state import StackState
from tests.store.records import new_stack


@pytest.mark.parametrize("turns", range(6))
async def test_it_ends_though_a_lease_is_renewed_during_the_last_commit(turns):
    async def renew():
        for _ in range(turns):
            await asyncio.sleep(0)
        state.put_stack()

    store = MemoryStore()
    lease = await store.claim((await new_stack(store)).stack_id)
    state = StackState(*await store.load(lease.stack_id))
    committer = GroupCommitter(store, lease, state, lambda writes: None)
    state.put_stack()
    tasks = asyncio.gather(committer.run(), renew())
    await committer.flush()
    committer.close()
    await asyncio.wait_for(tasks, 2)
