import asyncio
import contextlib
import time

import anyio
import pytest

from stoker.converge.runtime.fairness import RunShare, TimeSlicer
from stoker.plugin import Resource
from tests.engine.support import hot, many, of


async def per_turn(done, work):
    """How much `done` grew in each turn of the loop, while the work went on."""
    work, sizes = asyncio.ensure_future(work), [0]
    while not work.done():
        await asyncio.sleep(0)
        sizes.append(len(done))
    await work
    return [after - before for before, after in zip(sizes, sizes[1:], strict=False)]  # noqa: RUF007


async def take_steps(slicer, steps, done, name=None):
    share = RunShare(slicer)
    for _ in range(steps):
        await share.step()
        done.append(name)


async def test_a_turn_of_the_loop_is_short_however_many_stacks_are_at_work(lab):
    seen = []

    class Counted(Resource, effect_free=True):
        def validate(self):
            seen.append(None)

    async def apply(number):
        await (await lab.engine.apply(f"s{number}", template)).outputs()

    lab.catalog.add_type("Test::Counted", Counted)
    template = hot(**{f"r{n}": of("Test::Counted") for n in range(20)})
    sizes = await per_turn(seen, asyncio.gather(*map(apply, range(30))))
    assert sum(sizes) == 2 * 20 * 30
    assert max(sizes) <= 130


async def test_a_huge_stack_does_not_starve_a_small_one(lab):
    huge = await lab.engine.tenant("red").apply("s", many(3000, of("OS::Heat::None")))
    await lab.apply(hot(n=of("OS::Heat::None")))
    assert (await huge.info()).phase == "running"


@pytest.mark.parametrize(("bound", "most"), [("run", 4), ("lock", 1), ("limit", 2)])
async def test_calls_are_bounded_but_waiting_holds_no_slot(lab, bound, most):
    inside, peak = set(), set()

    class Counted(Resource):
        async def handle_create(self, ctx):
            gates = {"lock": ctx.lock("k"), "limit": ctx.limit("k", 2)}
            async with gates.get(bound, contextlib.nullcontext()):
                inside.add(ctx.path)
                peak.add(len(inside))
                await anyio.sleep(0.1)
                inside.remove(ctx.path)

        async def check_complete(self, ctx):
            return ctx.now() > ctx.started + 100

    lab.catalog.add_type("Sim::Counted", Counted)
    async with lab.new_engine(concurrency=4) as engine:
        await (await engine.apply("s", many(20, of("Sim::Counted")))).outputs()
    assert max(peak) == most
    assert lab.clock.elapsed < 110


async def test_small_runs_end_one_by_one_and_long_before_a_huge_one():
    slicer, done = TimeSlicer(), []
    small = [take_steps(slicer, 100, done, number) for number in range(3)]
    await asyncio.gather(take_steps(slicer, 5_000, done, "huge"), *small)
    assert [each for each in done if each != "huge"] == [0] * 100 + [1] * 100 + [2] * 100
    assert set(done[1_000:]) == {"huge"}


@pytest.mark.parametrize("turns_before", range(1, 7))
async def test_a_run_that_is_cancelled_in_the_queue_blocks_no_other(turns_before):
    slicer, done = TimeSlicer(), []
    first, second, third = (asyncio.create_task(take_steps(slicer, 150, done, n)) for n in range(3))
    for _ in range(turns_before):
        await asyncio.sleep(0)
    first.cancel()
    second.cancel()
    await asyncio.wait_for(third, 10)
    assert done.count(2) == 150


async def test_runs_rest_while_the_store_is_behind_but_still_progress(lab):
    async def seconds(backlog):
        share, began = RunShare(TimeSlicer(lambda: backlog)), lab.clock.elapsed
        for _ in range(10):
            await share.step()
            lab.clock.elapsed += 0.005
        return lab.clock.elapsed - began

    assert await seconds(0) == pytest.approx(0.05)
    assert 0.2 < await seconds(1_000) < 0.3


def test_a_loop_that_ends_during_a_rest_blocks_no_later_loop():
    async def work(seconds):
        async with asyncio.timeout(2):
            await RunShare(slicer).step()
        time.sleep(seconds)  # noqa: ASYNC251

    slicer = TimeSlicer(lambda: 1_000)
    asyncio.run(work(0.005))
    asyncio.run(work(0))


async def test_no_poll_times_out_in_the_queue_behind_a_busy_host(lab):
    shared = {}

    class Slow(Resource, effect_free=True):
        async def check_complete(self, ctx):
            due = shared.setdefault("due", ctx.now() + 30)
            ctx.poll_in(due - ctx.now())
            return ctx.now() >= due

    async def host():
        while True:
            lab.clock.elapsed += 0.05
            await asyncio.sleep(0)

    lab.catalog.add_type("Test::Slow", Slow)
    template = hot(**{f"r{n}": of("Test::Slow") for n in range(400)})
    async with lab.new_engine(resource_timeout=40) as engine:
        busy = asyncio.create_task(host())
        info = await (await engine.apply("s", template)).wait()
        busy.cancel()
    assert len(info.failures) == 0
