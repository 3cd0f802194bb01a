"""A resource keeps the signal URL that it was made or adopted with, whoever runs its stack."""

import pytest

from stoker import InvalidInput
from stoker.api import Api
from tests.engine.support import attr, hot, of, ref, steps, thing, value

HANDLE = of("OS::Heat::WaitConditionHandle")
NOTIFIES = hot({"url": attr("h", "endpoint")}, h=HANDLE, v=value(attr("h", "curl_cli")))


def at(host):
    return lambda stack, key: f"https://{host}/signals/{stack}/{key}"


@pytest.mark.parametrize("later", [{}, {"signal_url": at("other.test")}])
async def test_another_engine_plans_no_change(lab, later):
    async with lab.new_engine(signal_url=at("first.test")) as first:
        made = await (await first.apply("s", NOTIFIES)).outputs()
    assert made["url"].startswith("https://first.test/")
    async with lab.new_engine(**later) as other:
        assert steps(await other.plan("s", NOTIFIES)) == []
        assert await (await other.apply("s", NOTIFIES, refresh=True)).outputs() == made


async def test_the_command_learns_the_served_address_from_the_ledger(lab):
    async with lab.new_engine() as served:
        await Api(served, url="https://served.test").announce()
    stack, key = (
        (await lab.apply(NOTIFIES))["url"].split("https://served.test/signals/")[1].split("/")
    )
    assert await lab.engine.addressee(stack, key) == ("default", "h")


async def test_what_needs_a_url_that_nobody_serves_is_refused_by_the_plan(lab):
    with pytest.raises(InvalidInput, match=r'signal URL of "h".*stoker serve'):
        await lab.plan(NOTIFIES)
    by_hand = hot(h=HANDLE, w=of("OS::Heat::WaitCondition", handle=ref("h"), timeout=9))
    assert len(steps(await lab.plan(by_hand))) == 2  # `stoker signal` needs no URL


async def test_an_adopted_handle_keeps_heats_url(lab):
    command = "curl -H 'X-Auth-Token: of-heat' https://heat.test/signal"
    shown = {"curl_cli": command, "endpoint": "https://heat.test/signal", "token": "of-heat"}
    done = {"action": "CREATE", "status": "COMPLETE", "resource_data": {}, "metadata": {}}
    resources = {
        "h": {**done, "type": HANDLE["type"], "resource_id": "user", "attributes": shown},
        "v": {**done, "type": "OS::Heat::Value", "resource_id": "v"},
    }
    data = {"template": NOTIFIES, "resources": resources, "environment": {}, "files": {}}
    await (await lab.engine.adopt("s", data)).outputs()
    async with lab.new_engine(signal_url=at("served.test")) as served:
        assert steps(await served.plan("s", NOTIFIES)) == []
        assert (await (await served.apply("s", NOTIFIES)).outputs())["url"] == shown["endpoint"]
        [found] = await served.indexed("heat-token:of-heat")
    assert found.resource.path == "h"


async def test_finding_a_resource_by_its_url_loads_no_stack(lab, monkeypatch):
    template = {**NOTIFIES, "resources": {**NOTIFIES["resources"], "t": thing()}}
    async with lab.new_engine(signal_url=at("a.test")) as engine:
        *_, stack, key = (await (await engine.apply("s", template)).outputs())["url"].split("/")
        monkeypatch.setattr(lab.store, "load", None)
        assert (await engine.addressed(stack, key)).resource.path == "h"
        monkeypatch.undo()
