import pytest

from stoker.api import Api, StaticTokens
from tests.api.support import ORIGIN, hot, refusal, thing

TOKEN = "a-token-of-some-length"


def scaling(*policies):
    resources = {
        "group": thing("OS::Heat::AutoScalingGroup", min_size=1, max_size=9, resource=thing())
    }
    for name, step in policies:
        resources[name] = thing(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id={"get_resource": "group"},
            adjustment_type="change_in_capacity",
            scaling_adjustment=step,
        )
    return hot(
        resources, outputs={n: {"value": {"get_attr": [n, "alarm_url"]}} for n, _ in policies}
    )


@pytest.fixture
def api(connect):
    return connect(auth=StaticTokens({"demo": TOKEN}), headers={"X-Auth-Token": TOKEN})


@pytest.fixture
def alarm(api, connect):
    """It has no token, and comes from another machine."""
    return connect(api.app, peer="192.0.2.1")


async def signal_url(api, url, name):
    return (await api.read(f"{url}/outputs/{name}"))["output_value"]


async def size(api, url):
    await api.wait_until_idle(url)
    return len(await api.read(f"{url}/resources", nested_depth=1, type=thing()["type"]))


async def test_a_url_signals_its_own_resource_and_no_other(api, alarm):
    url = await api.create(scaling(("up", 3), ("down", -1)))
    other = await api.create(scaling(("up", 1)), "other")
    up, down = [await signal_url(api, url, name) for name in ("up", "down")]
    assert (await alarm.post(up)).status_code == 200
    assert await size(api, url) == 4
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await alarm.put(down, content='{"current": "alarm"}', headers=form)).status_code == 200
    assert await size(api, url) == 3

    key = up.rpartition("/")[2]
    assert len(key) >= 32
    for wrong in (up[:-1], f"{ORIGIN}/signals/{other.rpartition('/')[2]}/{key}"):
        assert key[:-1] not in refusal(await alarm.post(wrong), 404)
    refusal(await alarm.get(up), 405)
    refusal(await alarm.get(url, headers={"X-Auth-Token": key}), 401)
    assert "unset_hook" in refusal(await alarm.post(up, json={"unset_hook": "pre-update"}), 400)
    refusal(await alarm.post(up, content=b" " * (2**20 + 1)), 413)
    assert (await size(api, url), await size(api, other)) == (3, 1)


async def test_a_url_ends_with_its_object(api, alarm):
    url = await api.create(scaling(("up", 1)))
    old = await signal_url(api, url, "up")
    await api.patch(f"{url}/resources/up", json={"mark_unhealthy": True})
    await api.change("PATCH", url, {})
    refusal(await alarm.post(old), 404)
    new = await signal_url(api, url, "up")
    assert (await alarm.post(new)).status_code == 200
    await api.change("DELETE", url, status=204)
    refusal(await alarm.post(new), 404)


async def test_a_booting_server_ends_a_wait(api, alarm):
    waiting = thing("OS::Heat::WaitCondition", handle={"get_resource": "handle"}, timeout=600)
    waiting["metadata"] = {"url": {"get_attr": ["handle", "endpoint"]}}
    url = await api.begin(
        hot(
            {"handle": thing("OS::Heat::WaitConditionHandle"), "wait": waiting},
            outputs={"data": {"value": {"get_attr": ["wait", "data"]}}},
        )
    )
    await api.until(url, "wait", "CREATE_IN_PROGRESS")
    target = (await api.read(f"{url}/resources/wait/metadata"))["url"]
    await alarm.post(target, json={"status": "SUCCESS", "id": "1", "data": "up"})
    assert (await api.wait_until_idle(url))["outputs"][0]["output_value"] == '{"1": "up"}'


async def test_the_server_is_left_no_key_to_log(api, connect, engine):
    url = await api.create(scaling(("up", 1)))
    up, app, logged = await signal_url(api, url, "up"), Api(engine), []

    async def server(scope, receive, send):
        async def log_and_send(message):
            logged.append(scope["path"] + scope["raw_path"].decode())
            await send(message)

        await app(scope, receive, log_and_send)

    client = connect(server)
    replies = [await client.post(up), await client.get(up), await client.post(f"{up}/")]
    assert [each.status_code for each in replies] == [200, 405, 404]
    assert "/signals/" in logged[0] and up.rpartition("/")[2] not in "".join(logged)
