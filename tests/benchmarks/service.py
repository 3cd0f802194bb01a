"""Many stacks at once inside one service: how late its own tasks run, and whether memory grows.

python -m tests.benchmarks.service [ROUNDS] [--stock-collector]

Each round applies and deletes 500 stacks of 20 resources and one of 10,000. The peer is the same
loop with nothing else to do. The service sets the garbage collector as docs/embedding.md advises,
unless it is told to keep the stock one.
"""

import argparse
import asyncio
import gc
import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from stoker import Engine, SQLiteStore

STACKS, SMALL, LARGE = 500, 20, 10_000
TICK = 0.01


def template(count):
    def resource(n):
        if n % 4 == 0:
            return {
                "type": "OS::Heat::TestResource",
                "properties": {"value": "v", "wait_secs": 0.5},
            }
        held = {"get_attr": [f"r{n - n % 4}", "output"]}
        return {"type": "OS::Heat::Value", "properties": {"value": held}}

    return json.dumps(
        {
            "heat_template_version": "wallaby",
            "resources": {f"r{n}": resource(n) for n in range(count)},
            "outputs": {"last": {"value": {"get_attr": [f"r{count - 1}", "value"]}}},
        }
    )


async def lags_during(work):
    """How late each of a steady series of ticks ran, in milliseconds."""
    task, lags = asyncio.ensure_future(work), []
    while not task.done():
        due = time.monotonic() + TICK
        await asyncio.sleep(TICK)
        lags.append((time.monotonic() - due) * 1000)
    await task
    return lags


async def apply_and_delete(tenant, text):
    assert await (await tenant.apply("stack", text)).outputs() == {"last": "v"}
    await (await tenant.delete("stack")).outputs()


def percentile(lags):
    return statistics.quantiles(lags, n=100)[98]


async def main(rounds):
    small, large = template(SMALL), template(LARGE)
    print(f"idle loop: lag {percentile(await lags_during(asyncio.sleep(2))):.1f} ms")
    every = []
    with tempfile.TemporaryDirectory() as folder:
        async with Engine(SQLiteStore(Path(folder, "state.db"))) as engine:
            for number in range(1, rounds + 1):
                began = time.monotonic()
                runs = [apply_and_delete(engine.tenant(f"t{n}"), small) for n in range(STACKS)]
                lags = await lags_during(asyncio.gather(apply_and_delete(engine, large), *runs))
                seconds, every = time.monotonic() - began, every + lags
                memory = psutil.Process().memory_info().rss / 2**20
                print(
                    f"round {number}: {seconds:.1f} s, lag {percentile(lags):.0f} ms "
                    f"(worst {max(lags):.0f}), {memory:.0f} MiB",
                    flush=True,
                )
    print(f"all rounds: lag {percentile(every):.0f} ms at the 99th percentile")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("rounds", type=int, nargs="?", default=10)
    parser.add_argument("--stock-collector", action="store_true")
    given = parser.parse_args()
    if not given.stock_collector:
        gc.set_threshold(2_000, 10, 50)
    asyncio.run(main(given.rounds))
