"""A run that a person stopped waits until someone acts on its stack."""

import anyio
import pytest

from stoker import Interrupted
from tests.engine.support import hot, of, steps, thing, value

SLOW = hot(slow=of("OS::Heat::TestResource", action_wait_secs={"delete": 10}), db=thing())
SLOW["resources"]["slow"]["depends_on"] = "db"


@pytest.fixture
async def stopped_delete(lab):
    await lab.apply(SLOW)
    run = await lab.engine.delete("s")
    await lab.until("slow", "DELETE_IN_PROGRESS")
    await lab.store.set_stopped([run.id], True)
    with pytest.raises(Interrupted, match="a person stopped"):
        await run.wait()
    return run


async def test_nothing_resumes_a_stopped_run_unasked(lab, stopped_delete):
    async with lab.new_engine(resume=True) as engine:
        assert await engine.unfinished() == []
        assert await engine.attend("s") is None
        await engine.protect("s", "db")
        await anyio.sleep(60)
        assert (await engine.stack("s")).interrupted
    assert len(lab.cloud.objects) == 1


async def test_recover_continues_the_stopped_run(lab, stopped_delete):
    run = await lab.engine.recover("s")
    assert (run.id, (await run.wait()).status) == (stopped_delete.id, "DELETE_COMPLETE")


async def test_a_request_that_is_stopped_in_the_inbox_is_not_taken_up(lab):
    await lab.apply(hot(db=thing()))
    await anyio.sleep(1)  # for its owner to let go
    lease = await lab.store.claim((await lab.engine.stack("s")).id)
    with anyio.move_on_after(5):
        async with lab.new_engine() as engine:
            await engine.delete("s")
    await lab.store.set_stopped([(await lab.engine.history("s"))[-1].id], True)
    await lab.store.release(lease)
    await lab.apply(hot(db=thing(), v=value(1)))
    phases = [each.phase for each in await lab.engine.history("s")]
    assert (phases, len(lab.cloud.objects)) == (["succeeded", "superseded", "succeeded"], 1)


async def test_a_run_held_to_its_plan_spares_what_was_made_since(lab):
    await lab.apply(hot(v=value(1)))
    plan = await lab.plan(hot(v=value(2)))
    await lab.apply(hot(v=value(1), db=thing()))
    info = await (await lab.engine.start(plan, exact=False, only_listed=True)).wait()
    assert (steps(plan), info.status) == ([("v", "update")], "UPDATE_FAILED")
    assert len(lab.cloud.objects) == 1
