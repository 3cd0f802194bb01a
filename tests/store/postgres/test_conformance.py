"""The conformance cases and a short simulation, with the ledger in PostgreSQL."""

import anyio.to_thread
import pytest

from stoker import Catalog, Engine, PostgresStore
from stoker.testing.clock import VirtualClock
from tests.conformance.runner import CASES, CaseRunner
from tests.simulation import history

CATALOG = Catalog()


class OnVirtualTime(PostgresStore):
    poll_interval = 1.0

    async def _in_thread(self, call, limiter):
        async with limiter:  # the clock waits only for the default threads
            return await anyio.to_thread.run_sync(call)


@pytest.fixture(scope="module")
def url(postgres):
    with postgres.database() as url:
        yield url


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case(case, url):
    with VirtualClock() as clock:
        engine = Engine(OnVirtualTime(url), catalog=CATALOG, clock=clock, namespace=case["id"])
        async with engine:
            await CaseRunner(engine, from_heat_api=case.get("mistake", False)).run(case)


@pytest.mark.parametrize("seed", range(20))
async def test_history(seed, postgres):
    with postgres.database() as url:
        await history.play(history.random_history(seed), lambda: OnVirtualTime(url))
