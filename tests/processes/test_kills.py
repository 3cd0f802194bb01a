"""`kill -9` at random moments. STOKER_TEST_KILLS sets how many; docs/guarantees.md used 200."""

import itertools
import os
import random
import signal
import time

KILLS = int(os.environ.get("STOKER_TEST_KILLS", "3"))
FILES = 200


def test_the_same_command_mends_whatever_a_kill_leaves(workspace):
    rng, kills = random.Random(KILLS), 0
    durations = {}
    for step in itertools.cycle(["create", "update", "delete"]):
        if step == "create" and kills >= KILLS:
            break
        words = ["delete", "s"] if step == "delete" else workspace.apply(FILES, step)
        killed = workspace.start(words)
        # Time the kill from the first event, or most would fall while Python is starting.
        killed.stderr.readline()
        began = time.monotonic()
        if step in durations:
            time.sleep(rng.random() * durations[step])
            killed.kill()
        killed.communicate()
        if killed.returncode == -signal.SIGKILL:
            kills += 1
        else:
            durations[step] = time.monotonic() - began

        status, output = workspace.run(words)
        if step == "delete":
            assert status == 0 or "there is no stack" in output, output
            workspace.assert_empty()
        else:
            assert status == 0, output
            workspace.assert_holds(FILES, step)
    print(f"{kills} kills")
