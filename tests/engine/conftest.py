import asyncio

import anyio
import pytest

from stoker.testing.clock import VirtualClock
from tests.engine.support import Lab


@pytest.fixture
async def lab():
    """A fixture's two halves run in different tasks, so the engine lives in a third."""
    started, finished = anyio.Event(), anyio.Event()

    async def live():
        async with lab:
            started.set()
            await finished.wait()

    with VirtualClock() as clock:
        lab = Lab(clock)
        life = asyncio.create_task(live())
        await started.wait()
        yield lab
        finished.set()
        await life
