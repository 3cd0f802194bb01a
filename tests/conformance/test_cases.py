import pytest

from stoker import Catalog, Engine, MemoryStore
from stoker.testing.clock import VirtualClock
from tests.conformance.runner import CASES, CaseRunner

CATALOG = Catalog()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case(case):
    with VirtualClock() as clock:
        async with Engine(MemoryStore(), catalog=CATALOG, clock=clock) as engine:
            if case.get("mistake"):
                assert (await CaseRunner(engine).observe(case["steps"][0]))["status"] == "rejected"
            await CaseRunner(engine, from_heat_api=case.get("mistake", False)).run(case)
