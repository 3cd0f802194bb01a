import asyncio

import pytest

from stoker import MemoryStore
from stoker.ledger.commits import Journal
from stoker.ledger.state import Book
from tests.store.records import new_stack


@pytest.mark.parametrize("turns", range(6))
async def test_it_ends_though_a_lease_is_renewed_during_the_last_commit(turns):
    async def renew():
        for _ in range(turns):
            await asyncio.sleep(0)
        book.put_stack()

    store = MemoryStore()
    lease = await store.claim((await new_stack(store)).stack_id)
    book = Book(*await store.load(lease.stack_id))
    journal = Journal(store, lease, book, lambda writes: None)
    book.put_stack()
    tasks = asyncio.gather(journal.run(), renew())
    await journal.flush()
    journal.close()
    await asyncio.wait_for(tasks, 2)
