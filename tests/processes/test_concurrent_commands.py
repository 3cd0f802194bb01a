"""Eight processes send updates and a delete to one stack at once."""

import os

import pytest

from stoker import Engine, SQLiteStore

ROUNDS = int(os.environ.get("STOKER_TEST_ROUNDS", "1"))


@pytest.mark.parametrize("turn", range(ROUNDS))
@pytest.mark.parametrize("flags", [[], ["--take-over"]])
async def test_the_world_matches_the_last_goal_that_was_accepted(workspace, turn, flags):
    assert workspace.run(workspace.apply(20, "first"))[0] == 0
    commands = [workspace.apply(10 + number, f"text {number}") + flags for number in range(7)]
    commands.insert((7 + turn) % 8, ["delete", "s"])
    processes = [workspace.start(words) for words in commands]
    for process in processes:
        output = "".join(process.communicate(timeout=120))
        assert "Traceback" not in output and "locked" not in output, output
        allowed_errors = ("took its place", "being deleted", "been deleted", "superseded")
        assert process.returncode == 0 or any(each in output for each in allowed_errors), output

    # The delete ends a stack, and an apply after that starts another of the same name.
    async with Engine(SQLiteStore(workspace.state), resume=False) as engine:
        latest = (await engine.stacks(deleted=True))[-1]
        accepted = [each for each in await engine.history(latest.id) if each.phase != "refused"]
        assert accepted[-1].phase == "succeeded"
        assert flags or not any("newer apply" in each.reason for each in accepted)
        if accepted[-1].verb == "delete":
            workspace.assert_empty()
        else:
            assert latest.revision == accepted[-1].revision
            workspace.assert_holds(int(latest.parameters["count"]), latest.parameters["text"])
