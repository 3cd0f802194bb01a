"""The real command is killed during a web tier's create, and a delete must then leave nothing.

STOKER_TEST_KILLS says how many times.
"""

import asyncio
import os
import random
import sys
import tempfile
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path

from tests.openstack.nova.support import TEMPLATES, everything
from tests.openstack.session import BareSession

TURNS = int(os.environ.get("STOKER_TEST_KILLS", "2"))
_LAST_EVENT = 22
"""Of those that a create prints, the last after which a server is always left to finish."""


async def check(turn, cloud):
    # A moment is counted from an event, so that it is within the create on a cloud of any speed.
    dice = random.Random(turn)
    events, pause = dice.randint(2, _LAST_EVENT), dice.uniform(0, 0.5)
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
        status = await process.wait()

        deleting = await stoker("delete", "web", "--yes")
        said = (await deleting.communicate())[0].decode()
    print(f"kill {turn}: {pause:.2f} s after {seen[-1].split(maxsplit=1)[1].strip()}")
    assert status == -9, "".join(seen)
    assert deleting.returncode == 0, said
    assert await everything(BareSession(cloud)) == []
