import pytest

from stoker import Catalog, Engine, MemoryStore
from stoker.testing.clock import VirtualClock
from tests.conformance.trial import CASES, Trial

CATALOG = Catalog()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case(case):
    with VirtualClock() as clock:
        async with Engine(MemoryStore(), catalog=CATALOG, clock=clock) as engine:
            await Trial(engine).run(case)
