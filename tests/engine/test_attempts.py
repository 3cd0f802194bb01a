"""A run that kills its process is not resumed for ever."""

import anyio
import pytest

from tests.engine.support import DELAY, hot, of, thing
from tests.simulation.cloud import Thing


class Process:
    """Restarts an engine that resumes runs, as a supervisor does. A `Killer` ends that engine."""

    def __init__(self, lab):
        self.lab, self.is_mended, self.deaths = lab, False, 0

    async def kill(self):
        if not self.is_mended:
            self.deaths += 1
            self.scope.cancel()
            await anyio.sleep_forever()

    async def run(self, work=None, seconds=500):
        with anyio.CancelScope() as self.scope:
            async with self.lab.new_engine(resume=True, clients=[self.lab.cloud, self]) as engine:
                if work:
                    await work(engine)
                await anyio.sleep(seconds)
                self.scope.cancel()


class Killer(Thing):
    async def check_complete(self, ctx):
        await anyio.sleep(1)
        await ctx.client(Process).kill()
        return await super().check_complete(ctx)


class Listener(Thing):
    async def handle_signal(self, ctx, data):
        await ctx.client(Process).kill()


@pytest.fixture
def process(lab):
    lab.catalog.add_type("Sim::Killer", Killer)
    lab.catalog.add_type("Sim::Listener", Listener)
    return Process(lab)


async def restart(process, times=8):
    for _ in range(times):
        await process.run()


@pytest.mark.parametrize("way_on", ["recover", "delete"])
async def test_it_is_set_aside_and_says_how_to_go_on(lab, process, way_on):
    await process.run(lambda engine: engine.apply("s", hot(k=of("Sim::Killer"))))
    await restart(process)
    stack = await lab.engine.stack("s")
    assert (process.deaths, stack.status, stack.interrupted) == (4, "CREATE_FAILED", False)
    assert "set aside" in stack.reason and "`stoker recover s`" in stack.reason
    process.is_mended = True
    await process.run(lambda engine: getattr(engine, way_on)("s"))
    assert (await lab.engine.stack(stack.id)).status.endswith("_COMPLETE")
    assert len(lab.cloud.objects) == (way_on == "recover")


@pytest.mark.parametrize("names", ["ks", "sk"])
async def test_a_run_that_only_shared_the_process_goes_on(lab, process, names):
    async def start(engine):
        for name in names:
            await engine.apply(name, hot(k=of("Sim::Killer")) if name == "k" else DELAY)
            await anyio.sleep(0.1)

    await process.run(start)
    await restart(process)
    statuses = {each.name: each.status for each in await lab.engine.stacks()}
    assert statuses == {"k": "CREATE_FAILED", "s": "CREATE_COMPLETE"}


async def test_a_signal_that_kills_is_refused_in_the_end(lab, process):
    await lab.apply(hot(k=of("Sim::Listener")))
    await anyio.sleep(1)
    await process.run(lambda engine: engine.signal("s", "k"))
    await restart(process)
    last = (await lab.engine.history("s"))[-1]
    assert (process.deaths, last.phase) == (4, "refused") and "set aside" in last.reason
    assert (await lab.engine.stack("s")).status == "CREATE_COMPLETE"


async def test_a_stack_that_cannot_even_be_loaded_is_set_aside(lab, process, monkeypatch):
    await process.run(lambda engine: engine.apply("s", DELAY), seconds=1)
    with monkeypatch.context() as patch:
        patch.setattr(lab.store, "load", lambda stack_id: process.kill())
        await restart(process)
    assert (process.deaths, (await lab.engine.stack("s")).status) == (3, "CREATE_FAILED")


@pytest.mark.parametrize(("length", "status"), [(12, "CREATE_COMPLETE"), (40, "CREATE_FAILED")])
async def test_a_run_that_gets_further_each_time_has_more_attempts(lab, process, length, status):
    chain = {
        f"d{n}": of("OS::Heat::Delay", {"depends_on": [f"d{n - 1}"] * bool(n)}, min_wait=10)
        for n in range(length)
    }
    await process.run(lambda engine: engine.apply("s", hot(**chain)), seconds=1)
    for _ in range(25):
        await process.run(seconds=11)
    assert (await lab.engine.stack("s")).status == status


async def test_a_shutdown_is_no_attempt(lab):
    async with lab.new_engine() as engine:
        await engine.apply("s", hot(d=of("OS::Heat::Delay", min_wait=1000), t=thing()))
    for _ in range(6):
        async with lab.new_engine(resume=True):
            await anyio.sleep(5)
    assert (await lab.engine.stack("s")).status == "CREATE_IN_PROGRESS"
