"""The plan of Magnum's cluster with 50 workers, in an engine that has made it before.

python -m tests.benchmarks.own_cloud python -m tests.benchmarks.magnum [--profile]

STOKER_TEST_SHARED names the folder that has Magnum's templates. The peer is the engine's own CPU,
which leaves out the waits for the cloud.
"""

import asyncio
import cProfile
import pstats
import statistics
import sys
import time

import stoker
from tests.moving.test_from_heat import CLUSTER, CLUSTER_FEATURES, MAGNUM
from tests.openstack.live.projects import new_project

ROUNDS = 3
PARAMETERS = CLUSTER | {"number_of_minions": 50, "max_node_count": 50}


def signal_url(stack, key):
    return f"http://127.0.0.1/{stack}/{key}"


async def main():
    features = [MAGNUM / f"common/templates/environments/{each}.yaml" for each in CLUSTER_FEATURES]
    source = stoker.load(
        MAGNUM / "k8s_fedora_coreos_v1/templates/kubecluster.yaml", features, root=MAGNUM
    )
    profile, times = cProfile.Profile(), []
    async with (
        new_project() as cloud,
        stoker.Engine(stoker.MemoryStore(), clients=[cloud], signal_url=signal_url) as engine,
    ):
        for round in range(1 + ROUNDS):
            if round == 1 and "--profile" in sys.argv:
                profile.enable()
            began = time.perf_counter(), time.process_time()
            plan = await engine.plan("cluster", source, parameters=PARAMETERS, save=False)
            times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
        profile.disable()
    wall, cpu = map(statistics.median, zip(*times[1:], strict=True))
    print(
        f"{len(plan.steps)} steps: {times[0][0]:.2f} s cold; {wall:.2f} s warm, {cpu:.2f} s of CPU"
    )
    if "--profile" in sys.argv:
        pstats.Stats(profile).sort_stats("cumtime").print_stats("stoker", 60)


if __name__ == "__main__":
    asyncio.run(main())
