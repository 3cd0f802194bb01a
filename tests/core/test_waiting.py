import json
import shlex

import pytest

from stoker.plugin import Invalid, Peer, Refused, ResourceError
from stoker_core.waiting import (
    AwsWaitCondition,
    AwsWaitConditionHandle,
    WaitCondition,
    WaitConditionHandle,
)
from tests.core.stubs import Context, make


async def signalled(*signals, cls=WaitConditionHandle):
    """The context of a wait condition whose handle, "h", has had these signals."""
    handle, ctx = await make(cls), Context()
    for each in signals:
        await handle.handle_signal(ctx, each)
    return Context(peers={"h": Peer("h", handle, ctx.data, {})})


async def test_signals_count_by_their_id():
    wait = await make(WaitCondition, handle="h", timeout=30, count=2)
    assert not await wait.check_complete(await signalled({"id": 2}, {"id": "2"}))
    ctx = await signalled({"id": 2, "data": "x"}, None)
    assert await wait.check_complete(ctx)
    assert json.loads((await wait.get_attributes(ctx))["data"]) == {"2": "x", "3": None}


async def test_the_ways_to_fail():
    wait = await make(WaitCondition, handle="h", timeout=30, count=2)
    with pytest.raises(ResourceError, match="disk full"):
        await wait.check_complete(await signalled({"status": "FAILURE", "reason": "disk full"}))
    ctx = await signalled(None)
    ctx.time += 30
    with pytest.raises(ResourceError, match="1 of 2"):
        await wait.check_complete(ctx)
    with pytest.raises(Refused, match="not a wait condition handle"):
        await wait.check_complete(Context())


@pytest.mark.parametrize("signal", ["done", {"status": "OK"}, {"Status": "SUCCESS"}])
async def test_a_malformed_signal_is_refused(signal):
    with pytest.raises(Invalid):
        await signalled(signal)


async def test_cloudformations_signal():
    signal = {"Status": "SUCCESS", "Reason": "", "Data": "d", "UniqueId": "u"}
    ctx = await signalled(None, signal, cls=AwsWaitConditionHandle)
    wait = await make(AwsWaitCondition, Handle="h", Timeout="30")
    assert await wait.check_complete(ctx)
    assert await wait.get_attributes(ctx) == {"Data": '{"u": "d"}'}


async def test_a_url_is_null_with_no_server_and_quoted_in_a_command():
    handle, url = await make(WaitConditionHandle), "https://stoker.test/s?a=1&b='2'"
    assert set((await handle.get_attributes(Context())).values()) == {None}
    assert (
        shlex.split((await handle.get_attributes(Context(signal_url=url)))["curl_cli"])[-1] == url
    )
