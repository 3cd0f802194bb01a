"""`kill -9` at random moments. STOKER_TEST_KILLS sets how many; docs/guarantees.md used 200."""

import itertools
import os
import random
import signal
import time

KILLS = int(os.environ.get("STOKER_TEST_KILLS", "3"))
FILES = 200


def test_the_same_command_mends_whatever_a_kill_leaves(workshop):
    chance, kills = random.Random(KILLS), 0
    lasted = {}
    for step in itertools.cycle(["create", "update", "delete"]):
        if step == "create" and kills >= KILLS:
            break
        words = ["delete", "s"] if step == "delete" else workshop.apply(FILES, step)
        victim = workshop.start(words)
        # Time the kill from the first event, or most would fall while Python is starting.
        victim.stderr.readline()
        began = time.monotonic()
        if step in lasted:
            time.sleep(chance.random() * lasted[step])
            victim.kill()
        victim.communicate()
        if victim.returncode == -signal.SIGKILL:
            kills += 1
        else:
            lasted[step] = time.monotonic() - began

        status, said = workshop.run(words)
        if step == "delete":
            assert status == 0 or "there is no stack" in said, said
            workshop.assert_empty()
        else:
            assert status == 0, said
            workshop.assert_holds(FILES, step)
    print(f"{kills} kills")
