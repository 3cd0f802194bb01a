"""What a server's agent is told at boot, and what the API gives it."""

import base64
import email
import json

import anyio
import httpx
import pytest

from stoker.api import Api, StaticTokens
from tests.openstack.fake.nova import FakeNova
from tests.openstack.stacks import template

URL = "https://stoker.test"


def guest(name, transport="POLL_SERVER_CFN", signal="CFN_SIGNAL"):
    return f"""
    {name}:
      type: OS::Nova::Server
      properties:
        image: tiny
        flavor: m1.tiny
        networks: [{{allocate_network: none}}]
        user_data_format: SOFTWARE_CONFIG
        software_config_transport: {transport}
    {name}_config:
      type: OS::Heat::SoftwareConfig
      properties: {{group: script, config: "script of {name}"}}
    {name}_run:
      type: OS::Heat::SoftwareDeployment
      properties:
        server: {{get_resource: {name}}}
        config: {{get_resource: {name}_config}}
        signal_transport: {signal}
    """


@pytest.fixture
async def http(stack):
    api = Api(stack.engine, url=URL, auth=StaticTokens({}), own_credentials=True)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(api)) as http:
        yield http


def boot_settings(user_data):
    parts = email.message_from_bytes(base64.b64decode(user_data)).walk()
    [found] = (each for each in parts if each.get_filename() == "cfn-init-data")
    return json.loads(found.get_payload(decode=True))["os-collect-config"]


@pytest.mark.parametrize(
    "transports",
    [
        ("POLL_SERVER_CFN", "CFN_SIGNAL"),
        ("POLL_SERVER_HEAT", "HEAT_SIGNAL"),
        ("POLL_TEMP_URL", "TEMP_URL_SIGNAL"),
        ("ZAQAR_MESSAGE", "ZAQAR_SIGNAL"),
    ],
)
async def test_each_agent_gets_its_own_deployments_and_reports(stack, fake, http, transports):
    document = template(guest("a", *transports), guest("b", *transports))
    run = await stack.engine.apply(stack.name, document)
    await anyio.sleep(600)
    for name in "ab":
        server_id = (await stack.engine.resource(stack.name, name)).physical_id
        settings = boot_settings(fake[FakeNova].servers[server_id].request["user_data"])
        assert "request" in settings["collectors"]
        [config] = (await http.get(url := settings["request"]["metadata_url"])).json()[
            "deployments"
        ]
        assert config["config"] == f"script of {name}"
        assert (await http.post(url, json={})).is_client_error
        given = {each["name"]: each["value"] for each in config["inputs"]}
        report = {"deploy_status_code": 0, "deploy_stdout": name}
        assert (await http.get(given["deploy_signal_id"])).status_code == 405
        await http.request(given["deploy_signal_verb"], given["deploy_signal_id"], json=report)
    assert (await run.wait()).phase == "succeeded"


async def test_a_report_that_comes_twice_does_not_end_the_next_round(stack, http):
    async def start(word):
        run = await stack.engine.apply(stack.name, template(guest("a").replace("of a", word)))
        await anyio.sleep(600)
        rows = await stack.engine.resources(stack.name, reveal=True)
        [settings] = (each.data["agent"] for each in rows if each.path == "a")
        [config] = (await http.get(settings["request"]["metadata_url"])).json()["deployments"]
        return run, next(e["value"] for e in config["inputs"] if e["name"] == "deploy_signal_id")

    run, first = await start("one")
    await http.put(first, json={"deploy_stdout": "one"})
    await run.wait()
    run, second = await start("two")
    assert (await http.put(first, json={"deploy_stdout": "one"})).is_success
    await http.put(second, json={"deploy_stdout": "two"})
    await run.wait()
    assert (await stack.engine.resource(stack.name, "a_run")).attributes["deploy_stdout"] == "two"


async def test_a_failed_script_shows_its_status_and_no_secret_that_it_was_given(stack, http):
    joined = "{list_join: ['', [login, {get_attr: [word, value]}]]}"
    parts = guest("a").replace('"script of a"', joined), "word: {type: OS::Heat::RandomString}"
    run = await stack.engine.apply(stack.name, template(*parts))
    await anyio.sleep(600)
    rows = {each.path: each for each in await stack.engine.resources(stack.name, reveal=True)}
    word = rows["word"].attributes["value"]
    await stack.engine.signal(stack.name, "a_run", {"deploy_status_code": 3, "deploy_stderr": word})
    await run.wait()
    shown = await stack.engine.resource(stack.name, "a_run")
    assert "exit status 3" in shown.reason and shown.attributes["deploy_status_code"] == 3
    assert word not in str([shown, *[each async for each in stack.engine.events(stack.name)]])


async def test_a_deployment_that_no_server_could_hear_of_is_refused(stack):
    assert "stoker serve" in await stack.refusal(template(guest("a")))
    await stack.apply(template(guest("a", signal="NO_SIGNAL")))
