"""The real command is killed during a web tier's create, and a delete must then leave nothing.

STOKER_TEST_KILLS says how many times.
"""

import asyncio
import os
import random
import re
import sys
import tempfile
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path

from tests.openstack.nova.support import TEMPLATES, everything
from tests.openstack.session import BareSession

KILLS = int(os.environ.get("STOKER_TEST_KILLS", "2"))
_LAST_EVENT = 21
"""Of those that a create prints, the last after which a server is left to finish."""


async def check(seed, cloud):
    # A moment is counted from an event, so that it is within the create on a cloud of any speed.
    rng = random.Random(seed)
    for _ in range(5):
        if await _kill_and_delete(cloud, rng.randint(2, _LAST_EVENT), rng.uniform(0, 0.5)):
            return
    raise AssertionError("every create ended before its kill")


async def _kill_and_delete(cloud, events, pause):
    """Whether the kill came within the create."""
    env = {
        key: each for key, each in os.environ.items() if key not in ("OS_CLOUD", "OS_PROJECT_NAME")
    }
    env["OS_PROJECT_ID"] = (await cloud.token()).project_id

    def stoker(*arguments):
        command = Path(sys.executable).with_name("stoker")
        return asyncio.create_subprocess_exec(
            command, *arguments, env=env, stdout=PIPE, stderr=STDOUT
        )

    with tempfile.TemporaryDirectory() as folder:
        env["STOKER_STATE"] = f"{folder}/state.db"
        process, seen = await stoker("apply", "web", "-t", TEMPLATES / "web-tier.yaml"), []
        while len(seen) < events and (line := await process.stdout.readline()):
            seen.append(line.decode())
        await asyncio.sleep(pause)
        if process.returncode is None:
            process.kill()
        printed = "".join(seen) + (await process.communicate())[0].decode()

        deleting = await stoker("delete", "web", "--yes")
        said = (await deleting.communicate())[0].decode()
    assert process.returncode in (0, -9), printed
    assert deleting.returncode == 0, said
    await asyncio.sleep(5)  # for a request that outlived its sender
    left = await everything(BareSession(cloud))
    assert not left, f"left: {left}\n{printed}{said}"
    if re.search(r"CREATE_COMPLETE +stack web", printed):
        return False
    print(f"killed {pause:.2f} s after {seen[-1].split(maxsplit=1)[1].strip()}")
    return True
