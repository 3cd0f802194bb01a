"""What the engine's tests share: terse templates, and an engine on the simulation's cloud."""

import contextlib
import random

import anyio

from stoker import Catalog, Engine, MemoryStore
from tests.simulation.cloud import Cloud, Thing


def hot(outputs=None, parameters=None, **resources):
    return {
        "heat_template_version": "wallaby",
        "parameters": parameters or {},
        "resources": resources,
        "outputs": {name: {"value": value} for name, value in (outputs or {}).items()},
    }


def of(type_name, /, extra=None, **properties):
    return {"type": type_name, "properties": properties, **(extra or {})}


def thing(extra=None, **properties):
    return of("Sim::Thing", extra, **properties)


def value(held):
    return of("OS::Heat::Value", value=held)


def many(count, member):
    return hot(g=of("OS::Heat::ResourceGroup", count=count, resource_def=member))


def failing(*after):
    return of("OS::Heat::TestResource", {"depends_on": list(after)}, fail=True)


def ref(name):
    return {"get_resource": name}


def attr(*path):
    return {"get_attr": list(path)}


DELAY = hot(d=of("OS::Heat::Delay", min_wait=10))


def steps(plan):
    return [(step.path, str(step.op) + "?" * (not step.certain)) for step in plan.steps]


class Lab:
    """One store and one model cloud, which several engines can use. Its stack is called `s`."""

    def __init__(self, clock):
        self.clock, self.store = clock, MemoryStore()
        self.cloud = Cloud(random.Random(0), clock)
        self.catalog = Catalog()
        self.catalog.add_type("Sim::Thing", Thing)
        self.catalog.add_type("Sim::OldThing", Thing)
        self.engine = self.new_engine()

    def new_engine(self, **options):
        defaults = {"catalog": self.catalog, "clients": [self.cloud], "clock": self.clock}
        return Engine(self.store, **defaults | {"resume": False} | options)

    async def __aenter__(self):
        await self.engine.__aenter__()
        return self

    async def __aexit__(self, *exception):
        await self.engine.__aexit__(*exception)
        assert not self.cloud.violations

    @contextlib.asynccontextmanager
    async def crashing_engine(self):
        """An engine that is killed, not closed, when the block ends."""
        with anyio.CancelScope() as scope:
            async with self.new_engine() as engine:
                yield engine
                scope.cancel()

    async def apply(self, template=None, **options):
        """Converge, and expect success."""
        return await (await self.engine.apply("s", template, **options)).outputs()

    async def attempt(self, template=None, **options):
        return await (await self.engine.apply("s", template, **options)).wait()

    async def plan(self, template=None, **options):
        return await self.engine.plan("s", template, **options)

    async def delete(self):
        await (await self.engine.delete("s")).outputs()

    async def ids(self):
        return {each.path: each.physical_id for each in await self.engine.resources("s")}

    async def statuses(self):
        return {each.path: each.status for each in await self.engine.resources("s")}

    async def fields(self, path):
        return self.cloud.get((await self.ids())[path]).fields

    async def until(self, path, status):
        with anyio.fail_after(60):
            while (await self.statuses()).get(path) != status:  # noqa: ASYNC110
                await anyio.sleep(0.01)

    async def events(self, stack="s"):
        return [each async for each in self.engine.events(stack)]
