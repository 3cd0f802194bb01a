"""What a stack costs each part of a fleet: `python tests/measure.py`. See docs/fleet.md.

It counts processor time, transactions and bytes, which depend little on what else is running.
"""

import argparse
import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import servers
from conftest import Harness
from temporalio.client import Client
from test_workers import for_each
from world import web_tier

STATISTICS_LAG = 11
"""Seconds after which an idle PostgreSQL session has reported its transactions."""
TABLES = "stacks", "stack_bodies", "resources", "revisions", "requests", "events"
COUNTS = f"""
    SELECT xact_commit, pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
        pg_current_wal_insert_lsn() - '0/0',
        {" + ".join(f"pg_total_relation_size('stoker.{each}')" for each in TABLES)}
    FROM pg_stat_database WHERE datname = current_database()"""
SESSIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'stoker'"


def cpu_ms(pid, *, family=False):
    process = psutil.Process(pid)
    seconds = sum(process.cpu_times()[: 4 if family else 2])  # with the children that have ended
    for child in process.children() if family else ():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return 1000 * seconds


class Meter:
    def __init__(self, postgres, url, **pids):
        self._postgres, self._url, self._pids = postgres, url, pids

    def _cpu(self):
        used = {f"{name} CPU ms": cpu_ms(pid) for name, pid in self._pids.items()}
        return used | {"PostgreSQL CPU ms": cpu_ms(self._postgres.process.pid, family=True)}

    def _counts(self):
        names = "transactions", "of which write", "WAL bytes", "table bytes"
        return dict(zip(names, map(int, self._postgres.query(COUNTS, self._url)[0]), strict=True))

    async def cost(self, work, *, lag=STATISTICS_LAG):
        before = self._counts() | self._cpu()
        await work
        after = self._cpu()
        await asyncio.sleep(lag)
        after |= self._counts()
        return {name: after[name] - before[name] for name in after}


async def settle(names, verb, harness=None):
    """Waits through Temporal where there is one, since a client that watches a run polls."""
    runs = await for_each(names, verb)
    for run in runs.values():
        await (harness.workflow(run.stack_id).result() if harness else run.wait())
    for run in runs.values():
        assert (await run.info()).phase == "succeeded"
    return runs


async def measure_creates(title, engine, meter, count, harness=None):
    """Stacks of 1 resource and of 21 give the cost of a stack, and that of each resource in it."""
    await settle(
        [f"{title}-warm{n}" for n in range(8)], lambda n: engine.apply(n, web_tier()), harness
    )
    await asyncio.sleep(STATISTICS_LAG)
    costs = []
    for size in (1, 21):
        names, document = [f"{title}-{size}-{n}" for n in range(count)], web_tier(size - 1)
        costs.append(
            await meter.cost(settle(names, lambda n, d=document: engine.apply(n, d), harness))
        )
    print(f"\n{title + ', create':32}{'a stack':>12}{'a resource':>12}")
    for name, small in costs[0].items():
        each = (costs[1][name] - small) / 20 / count
        print(f"{name:32}{small / count - each:12.1f}{each:12.2f}", flush=True)


async def measure_waiting(fleet, meter, harness, worker, count):
    harness.world.switch("hold").touch()
    made, memory = len(harness.world.ids()), psutil.Process(worker.pid).memory_info().rss
    runs = await for_each([f"held{n}" for n in range(count)], lambda n: fleet.apply(n, web_tier(1)))
    await harness.until(lambda: len(harness.world.ids()) == made + 2 * count)
    await asyncio.sleep(25)  # until polling has backed off
    began = time.monotonic()
    cost = await meter.cost(asyncio.sleep(30), lag=0)
    minutes = (time.monotonic() - began) / 60
    print(f"\n{count} stacks, each waiting for one resource; for a stack, in a minute")
    for name, amount in cost.items():
        print(f"{name:32}{amount / count / minutes:12.1f}")
    print(f"worker memory: {memory} bytes, then {psutil.Process(worker.pid).memory_info().rss}")
    harness.world.switch("hold").unlink()
    workflow = harness.workflow(runs["held0"].stack_id)
    await workflow.result()
    events = (await workflow.fetch_history()).events
    print(f"history: {len(events)} events, {sum(each.ByteSize() for each in events)} bytes")


def measure_locks(postgres):
    """Each stack that is being worked on holds one, and they share a table of fixed size."""
    taken = 0
    db = psycopg.connect(postgres.url("postgres"), autocommit=True)
    with db, contextlib.suppress(psycopg.errors.OutOfMemory):
        while True:
            db.execute(f"SELECT pg_advisory_lock({taken} + n) FROM generate_series(1, 100) n")
            taken += 100
    print(f"advisory locks, with PostgreSQL's default settings: {taken}")


async def main(count, waiting, folder, postgres):
    address, me = servers.free_address(), psutil.Process().pid
    with servers.temporal_server(address, folder) as server:
        temporal = await Client.connect(address)
        harness = Harness(folder / "alone", postgres.new_database(), address, temporal)
        async with harness.engine() as engine:
            await measure_creates("alone", engine, Meter(postgres, harness.url, engine=me), count)
        harness = Harness(folder / "fleet", postgres.new_database(), address, temporal)
        with harness.processes(1, f"--stacks={max(count, waiting) + 1}") as (worker,):
            meter = Meter(postgres, harness.url, client=me, worker=worker.pid, Temporal=server.pid)
            async with harness.fleet() as fleet:
                await measure_creates("fleet", fleet, meter, count, harness)
                print(f"connections of a client and a worker: {postgres.query(SESSIONS)[0][0]}")
                await measure_waiting(fleet, meter, harness, worker, waiting)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", type=int, default=40)
    parser.add_argument("--waiting", type=int, default=100)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, servers.postgres_server(fsync="on") as postgres:
        asyncio.run(main(given.stacks, given.waiting, Path(name), postgres))
        measure_locks(postgres)
