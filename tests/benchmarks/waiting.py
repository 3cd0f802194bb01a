"""The CPU that it costs to poll 10,000 resources which are all waiting.

python -m tests.benchmarks.waiting [COUNT]

The peer is as many bare tasks that wake as often and do nothing.
"""

import asyncio
import sys
import time

from stoker import Catalog, Engine, MemoryStore
from stoker.plugin import Resource

SETTLE, WATCH = 16, 10
"""The polls after which the back-off has reached its longest pause, and the seconds to measure."""


class Stuck(Resource):
    polls = 0

    async def check_complete(self, ctx):
        Stuck.polls += 1
        return False


async def share_of_a_core(seconds):
    began = time.process_time()
    await asyncio.sleep(seconds)
    return (time.process_time() - began) / seconds


async def main(count):
    catalog = Catalog()
    catalog.add_type("Bench::Stuck", Stuck)
    group = {"count": count, "resource_def": {"type": "Bench::Stuck"}}
    resources = {"g": {"type": "OS::Heat::ResourceGroup", "properties": group}}
    async with Engine(MemoryStore(), catalog=catalog) as engine:
        await engine.apply("s", {"heat_template_version": "wallaby", "resources": resources})
        while Stuck.polls < SETTLE * count:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        Stuck.polls = 0
        ours = await share_of_a_core(WATCH)
        rate = Stuck.polls / WATCH

    async def poll_idly(first):
        await asyncio.sleep(first)
        while True:  # noqa: ASYNC110
            await asyncio.sleep(count / rate)

    tasks = [asyncio.create_task(poll_idly(n / rate)) for n in range(count)]
    await asyncio.sleep(0.5)
    bare = await share_of_a_core(WATCH)
    print(f"{len(tasks)} waiting, {rate:.0f} polls/s: stoker {ours:.1%} of a core, bare {bare:.1%}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
