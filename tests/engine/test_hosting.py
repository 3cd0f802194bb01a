"""What a host gives an engine in order to serve it: workers, wake-ups and signal URLs."""

import anyio
import pytest

from stoker import (
    Missing,
)
from tests.engine.support import DELAY, hot, of, ref, thing


async def test_an_engine_that_does_no_work_leaves_its_goals_to_one_that_attends(lab):
    async with lab.new_engine(work=False) as front:
        run = await front.apply("s", hot(t=thing()))
        await anyio.sleep(10)
        assert (await front.stack("s")).interrupted and not lab.cloud.calls
        assert (await lab.engine.attend("s")).id == run.id
        await run.outputs()
    assert await lab.engine.attend("s") is None


async def test_the_host_is_woken_for_each_open_request_and_can_find_those_it_lost(lab, caplog):
    woken = []

    async def wake(stack_id):
        woken.append(stack_id)
        raise ConnectionError("the queue is down")

    async with lab.new_engine(work=False, wake=wake) as front:
        red = front.tenant("red")
        run = await red.apply("s", DELAY)
        await red.protect("s")
        await red.attend("s")
        await red.recover("s")
        assert woken == [run.stack_id] * 4 and "the queue is down" in caplog.text
        assert await lab.engine.unfinished() == [run.stack_id]
        assert await lab.engine.namespace_of(run.stack_id) == "red"
        await (await lab.engine.tenant("red").attend("s")).outputs()
        assert (await red.attend("s"), await front.unfinished(), len(woken)) == (None, [], 4)
    with pytest.raises(Missing):
        await lab.engine.namespace_of("s")
    with pytest.raises(ValueError, match="work=False"):
        lab.new_engine(wake=wake)


async def test_a_signal_url_is_good_for_one_resource(lab):
    handle = of("AWS::CloudFormation::WaitConditionHandle")
    async with lab.new_engine(signal_url=lambda stack, key: f"{stack} {key}") as engine:
        url = (await (await engine.apply("s", hot({"u": ref("h")}, h=handle, i=handle))).outputs())[
            "u"
        ]
        stack_id, key = url.split()
        assert await engine.addressee(stack_id, key) == ("default", "h")
        await (await engine.apply("s", existing=True, replace=["h"])).outputs()
        for wrong in (key, "", "é"):
            with pytest.raises(Missing):
                await engine.addressee(stack_id, wrong)


async def test_a_paused_engine_sends_no_create_that_it_had_committed_but_not_begun(
    lab, monkeypatch
):
    """The pause comes during the first create, and another engine has the lease afterwards."""
    commit = lab.store.commit

    async def fenced(lease, writes):
        if lab.cloud.calls:
            await anyio.sleep_forever()
        await commit(lease, writes)

    monkeypatch.setattr(lab.store, "is_fresh", lambda lease: not lab.cloud.calls)
    monkeypatch.setattr(lab.store, "commit", fenced)
    async with lab.crashing_engine() as paused:
        await paused.apply("s", hot(**{name: thing() for name in "abcde"}))
        await anyio.sleep(10)
    assert len(lab.cloud.calls) == 1
