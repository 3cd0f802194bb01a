"""One template, created and deleted under Heat and under stoker: wall time and API requests.

python -m tests.benchmarks.against_heat [ROUNDS]

It starts a cloud of its own, so that every request is one of these runs'. A request is counted by
the service that receives it, whoever sent it, so Nova's calls to Neutron count for both; those to
Heat do not. stoker's time is its command's, with start-up and login. Heat's is from the request
until a poll, twice a second, sees the end. The first round also warms the services up, so
the last lines give medians.
"""

import asyncio
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import anyio

from stoker_openstack import Cloud, Config
from stoker_openstack.apis.neutron import Neutron
from stoker_openstack.apis.nova import Nova
from tests.benchmarks.own_cloud import PEERS, own_cloud
from tests.openstack.live.heat import Heat

TEMPLATE = PEERS.parent / "cloud-templates" / "web-tier.yaml"
MADE = {"servers": 3, "routers": 1, "floatingips": 1}


class UnderHeat:
    name = "Heat"

    def __init__(self, cloud):
        self.heat = Heat(cloud)

    async def create(self):
        self.path = await self.heat.create_stack("web", TEMPLATE.read_text())
        await self.heat.reaches(self.path, "CREATE_COMPLETE")

    async def delete(self):
        await self.heat.delete(self.path)
        await self.heat.reaches(self.path, "DELETE_COMPLETE")


class UnderStoker:
    name = "stoker"

    def __init__(self, variables, folder):
        self.variables = variables | {"STOKER_STATE": str(Path(folder, "state.db"))}

    async def create(self):
        await self.run("apply", "web", "-t", TEMPLATE)

    async def delete(self):
        await self.run("delete", "web", "--yes")

    async def run(self, *words):
        command = [Path(sys.executable).with_name("stoker"), *words, "--quiet"]
        await anyio.run_process(command, env=self.variables, stderr=None)


async def count_objects(cloud):
    return {
        kind: len((await service(cloud).get(f"/{kind}"))[kind])
        for service, kind in ((Nova, "servers"), (Neutron, "routers"), (Neutron, "floatingips"))
    }


async def measure(step, log):
    """Seconds, and the requests that each service but Heat received."""
    offset, began = log.stat().st_size, time.monotonic()
    await step()
    seconds, lines = time.monotonic() - began, log.read_text()[offset:].splitlines()
    return seconds, Counter(line for line in lines if line != "heat")


async def compare(variables, log, folder, rounds):
    figures = defaultdict(list)
    async with Cloud(Config.load({}, variables)) as cloud:
        await cloud.token()
        for number in range(1, rounds + 1):
            for engine in (UnderHeat(cloud), UnderStoker(variables, folder)):
                creating, asked = await measure(engine.create, log)
                assert await count_objects(cloud) == MADE
                deleting, more = await measure(engine.delete, log)
                assert not any((await count_objects(cloud)).values())
                figures[engine.name].append((creating + deleting, (asked + more).total()))
                each = ", ".join(f"{name} {n}" for name, n in sorted((asked + more).items()))
                print(
                    f"round {number}, {engine.name}: {creating + deleting:.1f} s "
                    f"(create {creating:.1f}, delete {deleting:.1f}), "
                    f"{(asked + more).total()} requests ({each})",
                    flush=True,
                )
    for name, each in figures.items():
        seconds, requests = map(median, zip(*each, strict=True))
        print(f"median of {rounds}, {name}: {seconds:.1f} s, {requests:.0f} requests")


if __name__ == "__main__":
    with own_cloud("nova", "heat") as (variables, log), tempfile.TemporaryDirectory() as folder:
        asyncio.run(compare(variables, log, folder, int(sys.argv[1]) if sys.argv[1:] else 5))
