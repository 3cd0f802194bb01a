"""The feed, on each kind of store, while several engines write and read it."""

import anyio

from stoker import Engine

GROUP = {"count": 20, "resource_def": {"type": "OS::Heat::TestResource"}}
TEMPLATE = {
    "heat_template_version": "wallaby",
    "resources": {"g": {"type": "OS::Heat::ResourceGroup", "properties": GROUP}},
}


async def test_readers_miss_nothing_and_agree_while_engines_write(database):
    seen, names = ([], []), [f"s{n}" for n in range(6)]

    async def read(engine, into):
        async for event in engine.feed(follow=True):
            into.append((event.position, event.stack, event.cursor))
            if sum(each[2] == 44 for each in into) == len(names):
                return

    async with Engine(database.open()) as one, Engine(database.open()) as two:
        with anyio.fail_after(120):
            async with anyio.create_task_group() as tasks:
                for engine, into in zip((one, two), seen, strict=True):
                    tasks.start_soon(read, engine, into)
                for name, engine in zip(names, [one, two] * 3, strict=True):
                    tasks.start_soon(engine.apply, name, TEMPLATE)
    assert seen[0] == seen[1]
    for name in names:
        assert [cursor for _, stack, cursor in seen[0] if stack == name] == list(range(1, 45))
