import os
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from stoker import Engine, MemoryStore, Missing

collect_ignore = [] if os.environ.get("STOKER_TEST_CLOUD") else ["test_live.py"]
SETTINGS = {"heat_compat": {"plugin_dirs": str(Path(__file__).with_name("plugins"))}}


class Stack:
    def __init__(self, engine):
        self.engine = engine

    async def run(self, resources, **options):
        document = {"heat_template_version": "wallaby", "resources": resources}
        return await (await self.engine.apply("s", document, **options)).wait()

    async def apply(self, resources, **options):
        """Returns the resources by path, once a plan that reads the world finds nothing to do."""
        ended = await self.run(resources, **options)
        assert ended.phase == "succeeded", ended.reason
        assert await self.steps(resources, refresh=True) == {}
        return {each.path: each for each in await self.engine.resources("s")}

    async def steps(self, resources, **options):
        document = {"heat_template_version": "wallaby", "resources": resources}
        plan = await self.engine.plan("s", document, **options)
        return {step.path: str(step.op) for step in plan.steps}

    async def delete(self):
        await (await self.engine.delete("s")).outputs()


@pytest.fixture
def open_stack():
    @asynccontextmanager
    async def opened(**options):
        async with Engine(MemoryStore(), **{"settings": SETTINGS} | options) as engine:
            try:
                yield Stack(engine)
            finally:
                with suppress(Missing):
                    await Stack(engine).delete()

    return opened
