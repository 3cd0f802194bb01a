import pytest

from stoker import Catalog, Engine, MemoryStore
from stoker.testing.clock import VirtualClock
from tests.conformance.trial import CASES, Trial

CATALOG = Catalog()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case(case):
    with VirtualClock() as clock:
        async with Engine(MemoryStore(), catalog=CATALOG, clock=clock) as engine:
            if case.get("mistake"):
                assert (await Trial(engine).observe(case["steps"][0]))["status"] == "rejected"
            await Trial(engine, from_heat_api=case.get("mistake", False)).run(case)
