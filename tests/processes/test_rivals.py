"""Eight processes send updates and a delete to one stack at once."""

import os

import pytest

from stoker import Engine, SQLiteStore

ROUNDS = int(os.environ.get("STOKER_TEST_RIVALS", "1"))


@pytest.mark.parametrize("turn", range(ROUNDS))
async def test_the_world_matches_the_last_goal_that_was_accepted(workshop, turn):
    assert workshop.run(workshop.apply(20, "first"))[0] == 0
    commands = [workshop.apply(10 + number, f"text {number}") for number in range(7)]
    commands.insert((7 + turn) % 8, ["delete", "s"])
    rivals = [workshop.start(words) for words in commands]
    for rival in rivals:
        said = "".join(rival.communicate(timeout=120))
        assert "Traceback" not in said and "locked" not in said, said
        excuses = ("took its place", "being deleted", "been deleted", "superseded")
        assert rival.returncode == 0 or any(each in said for each in excuses), said

    # The delete ends a stack, and an apply after that starts another of the same name.
    async with Engine(SQLiteStore(workshop.state), resume=False) as engine:
        latest = (await engine.stacks(deleted=True))[-1]
        accepted = [each for each in await engine.history(latest.id) if each.phase != "refused"]
        assert accepted[-1].phase == "succeeded"
        if accepted[-1].verb == "delete":
            workshop.assert_empty()
        else:
            assert latest.revision == accepted[-1].revision
            workshop.assert_holds(int(latest.parameters["count"]), latest.parameters["text"])
