import asyncio

import anyio
import pytest

from stoker.testing.clock import VirtualClock
from tests.engine.support import Lab


@pytest.fixture
async def lab():
    """A fixture's two halves run in different tasks, so the engine lives in a third."""
    started, finished = anyio.Event(), anyio.Event()

    async def run_engine():
        async with lab:
            started.set()
            await finished.wait()

    with VirtualClock() as clock:
        lab = Lab(clock)
        engine_task = asyncio.create_task(run_engine())
        await started.wait()
        yield lab
        finished.set()
        await engine_task
