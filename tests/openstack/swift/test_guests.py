"""Nova's servers, other kinds of cluster, and input that is refused. These need the fake."""

import base64

import httpx
import pytest
import yaml

from stoker.api import Api, StaticTokens
from stoker.testing import Kit, Rule, get_resource
from tests.openstack.fake.nova import FakeNova
from tests.openstack.fake.swift import FakeSwift
from tests.openstack.nova.support import SERVICES
from tests.openstack.nova.test_agent import URL, boot_settings, guest
from tests.openstack.stacks import template
from tests.openstack.swift.guest import Agent, attribute, eventually, send
from tests.openstack.swift.test_stacks import container, deployment

HANDLE = "handle: {type: OS::Heat::SwiftSignalHandle}"
WAIT = """
wait: {type: OS::Heat::SwiftSignal, properties: {handle: {get_resource: handle}, timeout: 60}}
"""


@pytest.fixture
def services():
    return [*SERVICES, FakeSwift]


async def test_a_server_boots_with_its_feed_and_takes_it_along(stack, fake, cloud):
    document = template(guest("a", "POLL_TEMP_URL", "TEMP_URL_SIGNAL"))
    run = await stack.engine.apply(stack.name, document)
    agent = await Agent.of(cloud, stack, "a")
    [server] = fake[FakeNova].servers.values()
    assert boot_settings(server.request["user_data"])["request"] == {"metadata_url": agent.url}
    await agent.run()
    await run.outputs()
    assert await stack.changes(document) == {}
    await stack.delete()
    assert fake[FakeSwift].leftovers() == []


@pytest.mark.parametrize(
    "transports", [("POLL_TEMP_URL", "CFN_SIGNAL"), ("POLL_SERVER_CFN", "TEMP_URL_SIGNAL")]
)
async def test_one_transport_of_each_kind_needs_a_server(stack, fake, cloud, transports):
    document = template(deployment("one", *transports).replace(", DELETE", ""))
    assert "stoker serve" in await stack.refusal(document)
    api = Api(stack.engine, url=URL, auth=StaticTokens({}), own_credentials=True)
    mounts = {URL: httpx.ASGITransport(api)}
    async with httpx.AsyncClient(transport=fake, mounts=mounts) as http:
        run = await stack.engine.apply(stack.name, document)
        url = (await Agent.of(cloud, stack)).url

        async def poll():
            return (await http.get(url)).json()["deployments"]

        [config] = await eventually(poll)
        [to] = (each["value"] for each in config["inputs"] if each["name"] == "deploy_signal_id")
        assert url.startswith(URL) != to.startswith(URL)
        assert (await http.put(to, json={})).is_success
        await run.outputs()


async def test_an_old_cluster_needs_the_accounts_key_which_is_never_set(stack, fake, cloud):
    swift = fake[FakeSwift]
    swift.takes_container_keys, swift.digests = False, ("sha1",)
    assert "Temp-URL-Key" in await stack.failure(template(HANDLE))
    assert swift.account == {}
    swift.account["x-account-meta-temp-url-key"] = "theirs"
    await stack.apply(template(HANDLE))
    assert (await send(cloud, "PUT", await attribute(stack, "handle", "endpoint"), {})).is_success
    assert len(swift.containers) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"[secret", "not a map in JSON"),
        ({"status": "secret"}, "SUCCESS or FAILURE"),
        (b" " * 2**21, "more than"),
        (None, "0 of 1 signals"),
    ],
    ids=["text", "status", "size", "none"],
)
async def test_a_bad_signal_fails_the_wait(stack, cloud, body, reason):
    await stack.apply(template(HANDLE))
    if body:
        await send(cloud, "PUT", await attribute(stack, "handle", "endpoint"), body)
    failure = await stack.failure(template(HANDLE, WAIT))
    assert reason in failure and "secret" not in failure


async def test_a_feed_does_not_overwrite_an_object(stack, fake):
    fake[FakeSwift].containers["c"], fake[FakeSwift].objects["c"] = {}, {"o": ({}, b"theirs")}
    document = template(deployment(more="deployment_swift_data: {container: c, object: o}"))
    assert "exists already" in await stack.refusal(document)


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ('X-Container-Meta: {a: "b\\r\\nX-Container-Read: .r:*"}', "one line"),
        ("X-Container-Meta: {a b: c}", "header's name"),
        ("X-Container-Meta: {a_b: c, A-B: d}", "differ only"),
        (f"X-Account-Meta: {{a: {'b' * 257}}}", "allows 256"),
        ("X-Container-Write: '.r:*'", "referrer"),
        ("X-Container-Read: '.x:y'", "designator"),
        ("name: a/b", "slash"),
    ],
    ids=range(7),
)
async def test_what_swift_would_refuse_is_refused_by_the_plan(stack, properties, reason):
    assert reason in await stack.refusal(template(container(properties)))


async def test_what_heat_put_in_swift_is_adopted(stack, fake, cloud):
    swift = fake[FakeSwift]
    swift.containers |= {"stack": {"x-versions-location": "stack"}, "feed": {}}
    signals = {"h": ({}, b'{"data": 1}'), "001h/1": ({}, b"in progress"), "other": ({}, b"")}
    swift.objects |= {"stack": signals, "feed": {"o": ({}, b'{"deployments": []}')}}
    urls = [f"{swift.url}{swift.prefix}/{each}?temp_url_sig=a" for each in ("stack/h", "feed/o")]
    server = "server: {type: OS::Heat::DeployedServer, properties: {software_config_transport: %s}}"
    document = template(HANDLE, WAIT, server % "POLL_TEMP_URL", outputs={"data": ["wait", "data"]})
    resources = {
        name: {"type": each["type"], "action": "CREATE", "status": "COMPLETE", "resource_id": name}
        for name, each in document["resources"].items()
    }
    resources["handle"]["resource_data"] = {"endpoint": urls[0]}
    resources["server"]["metadata"] = {"os-collect-config": {"request": {"metadata_url": urls[1]}}}
    run = await stack.engine.adopt(stack.name, {"template": document, "resources": resources})
    assert await run.outputs() == {"data": '{"1": 1}'}
    assert await stack.changes(document) == {}
    assert (await Agent.of(cloud, stack)).url == urls[1]
    await stack.delete()
    assert {name: [*each] for name, each in swift.objects.items()} == {"stack": ["other"]}


async def test_cfn_tools_are_told_where_the_server_is(stack, fake):
    Api(stack.engine, url=URL, auth=StaticTokens({}), own_credentials=True)
    document = template(guest("a").replace("SOFTWARE_CONFIG", "HEAT_CFNTOOLS"))
    await stack.apply(document | {"resources": {"a": document["resources"]["a"]}})
    [server] = fake[FakeNova].servers.values()
    text = base64.b64decode(server.request["user_data"]).decode()
    assert f"{URL}:443" in text and "cfn_region_endpoint = stoker.test" in text


async def test_a_swift_signal_keeps_the_contract(fake, cloud):
    async def signal(engine, call):
        handle = [e for e in await engine.resources(call.stack, reveal=True) if e.path == "handle"]
        url = handle[0].attributes["endpoint"]
        fake.handle(httpx.Request("PUT", url, json={"id": call.action}))

    def wait(count):
        properties = {"handle": get_resource("handle"), "timeout": 60, "count": count}
        return {"type": "OS::Heat::SwiftSignal", "properties": properties}

    options = {"clients": [cloud], "inventory": fake.leftovers, "on_report": lambda report: None}
    async with Kit(on_wait=signal, **options) as kit:
        exempt = {Rule.SCOPE: "it reads its handle's mailbox, which records its own scope"}
        await kit.check_contract(
            wait(1), wait(2), beside=yaml.safe_load(HANDLE), faults=2, exempt=exempt
        )


@pytest.mark.parametrize(
    "text",
    [
        guest("a", "POLL_TEMP_URL", "TEMP_URL_SIGNAL"),
        deployment(),
        "h: {type: OS::Heat::WaitConditionHandle, properties: {signal_transport: TEMP_URL_SIGNAL}}",
    ],
    ids=["server", "deployed server", "handle"],
)
async def test_a_container_that_takes_no_temporary_url_is_not_left(stack, fake, text):
    fake[FakeSwift].takes_container_keys = False
    assert "Temp-URL-Key" in await stack.failure(template(text))
    await stack.delete()
    assert fake[FakeSwift].leftovers() == []
