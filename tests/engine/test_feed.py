"""The feed of all stacks' events, and the sinks that read it."""

import contextlib
from functools import partial

import anyio

from stoker import Catalog, Retention, plain
from tests.engine.support import DELAY, hot, thing


async def fed(engine, after=None):
    return [each async for each in engine.feed(after=after)]


async def test_the_feed_has_every_tenants_events_and_goes_on_from_a_position(lab):
    for team, user in (("red", "one"), ("blue", "two")):
        await (await lab.engine.tenant(team, actor=user).apply("web", DELAY)).outputs()
    first = await fed(lab.engine)
    assert [(e.namespace, e.stack, e.actor, e.cursor) for e in first if not e.resource] == [
        ("red", "web", "one", 1),
        ("red", "web", "one", len(first) // 2),
        ("blue", "web", "two", 1),
        ("blue", "web", "two", len(first) // 2),
    ]
    assert plain(first[0])["position"] == first[0].position

    await (await lab.engine.tenant("red").delete("web")).outputs()
    async with lab.new_engine() as other:
        rest = await fed(other, first[-1].position)
    assert ({each.namespace for each in rest}, rest[-1].status) == ({"red"}, "DELETE_COMPLETE")
    assert await fed(lab.engine) == first + rest


async def test_a_follower_sees_another_engines_events(lab):
    async with lab.new_engine() as other, contextlib.aclosing(other.feed(follow=True)) as feed:
        await lab.engine.apply("s", DELAY)
        seen = [await anext(feed)]
        while (seen[-1].resource, seen[-1].status) != ("", "CREATE_COMPLETE"):
            seen.append(await anext(feed))
    assert seen == await lab.events()


async def test_a_sink_that_fails_gets_the_event_again_and_holds_up_no_other(lab):
    steady, shaky, failures = [], [], iter([True, False, True, True])

    async def keep(event):
        steady.append(event)

    async def fail_at_times(event):
        if next(failures, False):
            raise RuntimeError
        shaky.append(event)

    async def broken(event):
        raise RuntimeError

    for sink in (keep, fail_at_times, broken):
        lab.catalog.add_sink(sink)
    async with lab.new_engine() as engine:
        await (await engine.apply("s", DELAY)).outputs()
    assert steady == shaky == await lab.events()


async def test_a_sink_keeps_its_position_and_a_deleted_stacks_events(lab):
    got = []

    async def post(to, event):
        if to is None:
            raise RuntimeError
        to.append(event)

    def engine(**sinks):
        catalog = Catalog()
        for name, to in sinks.items():
            catalog.add_sink(partial(post, to), name=name)
        return lab.new_engine(catalog=catalog, retention=Retention(seconds=100))

    async with engine(audit=[], billing=None) as first:
        for name in ("old", "new"):
            await anyio.sleep(200)
            await (await first.apply(name, hot())).outputs()
            await (await first.delete(name)).outputs()
    async with engine(billing=got):
        pass
    assert [each.stack for each in got] == ["old"] * 4 + ["new"] * 4


async def test_a_slow_sink_gets_the_rest_from_the_next_engine_despite_pruning(lab):
    got = []

    async def slow(event):
        await anyio.sleep(3)
        got.append(event)

    lab.catalog.add_sink(slow)
    small = Retention(goals=1, events=0)
    async with lab.new_engine(drain_timeout=4, retention=small, actor="me") as engine:
        for size in range(3):
            await (await engine.apply("s", hot(t=thing(size=size)))).outputs()
        last = (await engine.stack("s")).cursor
    assert len(got) < last
    async with lab.new_engine(resume=True):
        await anyio.sleep(100)
    assert [(each.cursor, each.actor) for each in got] == [(n + 1, "me") for n in range(last)]


async def test_a_sink_outlasts_a_crash_and_is_fed_by_one_engine_at_a_time(lab):
    await lab.apply(hot(old=thing()))
    before, got = len(await lab.events()), []

    async def slow(event):
        await anyio.sleep(2)
        got.append(event.cursor)

    lab.catalog.add_sink(slow)
    async with lab.crashing_engine() as engine:
        await engine.apply("s", hot(**{f"t{n}": thing() for n in range(9)}))
        await anyio.sleep(9)
    crashed_at = len(got)
    async with lab.new_engine(resume=True), lab.new_engine(resume=True):
        await anyio.sleep(300)
    assert sorted({*got}) == [each.cursor for each in await lab.events()][before:]
    assert len(got[crashed_at:]) == len({*got[crashed_at:]})
