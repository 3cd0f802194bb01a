"""One stack on the real engine, for tests that run whole templates against a cloud."""

import asyncio
import uuid
from contextlib import asynccontextmanager, suppress

import pytest
import yaml

from stoker import Engine, InvalidInput, MemoryStore, Missing, StackFailed, plan_text


def template(*parts, outputs=None):
    """From the YAML of some resources. A later part replaces what an earlier one names."""
    resources = {name: each for part in parts for name, each in yaml.safe_load(part).items()}
    return {
        "heat_template_version": "2021-04-16",
        "resources": resources,
        "outputs": {name: {"value": {"get_attr": path}} for name, path in (outputs or {}).items()},
    }


class Stack:
    def __init__(self, engine):
        self.engine, self.name = engine, f"test-{uuid.uuid4().hex[:8]}"
        self.ids = {}
        """By path, after the last apply."""

    async def apply(self, document, **options):
        """Returns the outputs, once a plan that reads the cloud has found nothing left to do."""
        outputs = await (await self.engine.apply(self.name, document, **options)).outputs()
        self.ids = {each.path: each.physical_id for each in await self.engine.resources(self.name)}
        left = await self.plan(document, refresh=True, parameters=options.get("parameters", {}))
        assert all(step.op == "keep" for step in left.steps), plan_text(left)
        return outputs

    async def failure(self, document, **options):
        """The reason why an apply fails."""
        with pytest.raises(StackFailed) as caught:
            await self.apply(document, **options)
        [failure] = caught.value.failures
        return failure.reason

    async def refusal(self, document, **options):
        """The reason why a plan is refused."""
        with pytest.raises(InvalidInput) as caught:
            await self.plan(document, **options)
        return str(caught.value)

    async def undo(self, document, **options):
        """Apply all of it, fail, and expect the rollback to end with the objects that it had."""
        await self._roll_back(document, **options)
        resources = await self.engine.resources(self.name)
        assert {each.path: each.physical_id for each in resources} == self.ids

    async def change(self, document, **options):
        """Apply it, after a try that is rolled back. Returns the paths that got a new object."""
        await self._roll_back(document, **options)
        before = {each.path: each.physical_id for each in await self.engine.resources(self.name)}
        await self.apply(document, **options)
        return {path for path, id in self.ids.items() if before.get(path, id) != id}

    async def _roll_back(self, document, **options):
        bad = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}
        last = {"bad": bad | {"depends_on": list(document["resources"])}}
        document = document | {"resources": document["resources"] | last}
        run = await self.engine.apply(self.name, document, rollback=True, **options)
        ended = await run.wait()
        assert ended.status == "ROLLBACK_COMPLETE", ended.reason
        assert [each.path for each in ended.failures] == ["bad"]
        assert await self.changes(None, existing=True) == {}

    async def drift(self):
        """By path, why `check` fails."""
        ended = await (await self.engine.check(self.name)).wait()
        return {each.path: each.reason for each in ended.failures}

    async def steps(self, document, **options):
        """What a plan lists for each path, such as `update`, `replace?` or `update, release`."""
        return {
            step.path: ", ".join(dict.fromkeys(filter(None, (step.op, step.harm))))
            + "?" * (not step.certain)
            for step in (await self.plan(document, **options)).steps
            if step.op != "keep"
        }

    async def plan(self, document, **options):
        return await self.engine.plan(self.name, document, save=False, **options)

    async def changes(self, document, **options):
        """What would be done to each resource that is not to be kept, drift included."""
        plan = await self.plan(document, refresh=True, **options)
        return {step.path: str(step.op) for step in plan.steps if step.op != "keep"}

    async def warnings(self, document):
        return [each.message for each in (await self.plan(document)).warnings]

    async def delete(self):
        await (await self.engine.delete(self.name)).outputs()


@asynccontextmanager
async def open_stack(cloud, clock):
    """A fixture is set up in one task and torn down in another, so the engine has its own."""
    opened, done = asyncio.Future(), asyncio.Event()

    async def host():
        async with Engine(MemoryStore(), clients=[cloud], clock=clock) as engine:
            opened.set_result(stack := Stack(engine))
            await done.wait()
            with suppress(Missing):
                await stack.delete()

    task = asyncio.create_task(host())
    await asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED)
    try:
        yield opened.result()
    finally:
        done.set()
        await task
