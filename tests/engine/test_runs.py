"""A run as its caller sees it: waiting for it, its failures, and its errors."""

import pickle

import anyio
import pytest

from stoker import (
    InvalidInput,
    StackFailed,
    StalePlan,
)
from tests.engine.support import DELAY, failing, hot, many, of


async def test_a_cancelled_caller_does_not_cancel_its_run(lab):
    run = await lab.engine.apply("s", DELAY)
    with anyio.move_on_after(1):
        await run.wait()
    async with lab.new_engine() as other:
        assert (await (await other.run(run.id)).wait()).status == "CREATE_COMPLETE"


async def test_an_error_in_the_block_comes_out_as_it_is(lab):
    with pytest.raises(KeyError):
        async with lab.new_engine() as engine:
            await engine.apply("s", DELAY)
            raise KeyError


async def test_a_failure_lists_every_root_cause(lab):
    with pytest.raises(StackFailed) as failed:
        await lab.apply(many(2, of("OS::Heat::TestResource", fail=True)))
    assert [each.path for each in failed.value.failures] == ["g/0", "g/1"]


async def test_an_error_can_be_sent_to_another_process(lab):
    for template in (hot(r=failing()), hot(r=of("No::Such"))):
        with pytest.raises((StackFailed, InvalidInput)) as raised:
            await lab.apply(template)
        error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


async def test_a_revision_of_a_stack_that_is_not_there_makes_none(lab):
    plan = await lab.plan(DELAY)
    with pytest.raises(StalePlan, match="there is no stack"):
        await lab.apply(DELAY, if_revision="gone")
    assert await lab.engine.stacks(deleted=True) == []
    await lab.apply(hot(), if_revision="")
    seen = (await lab.engine.stack("s")).revision
    run = await lab.engine.start(plan, exact=False, if_revision=seen)
    assert (await run.wait()).status == "UPDATE_COMPLETE"
    with pytest.raises(StalePlan):
        await lab.engine.start(await lab.engine.plan_delete("s"), if_revision=seen)
