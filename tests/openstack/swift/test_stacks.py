"""Whole templates, on the fake Swift and on the real one. No `stoker serve` runs."""

import json

import pytest

from stoker import StackFailed
from stoker_openstack.apis.swift import Swift, path_of
from tests.openstack.stacks import template
from tests.openstack.swift.guest import Agent, attribute, eventually, send

BUCKET = "bucket: {type: AWS::S3::Bucket, properties: {AccessControl: PublicRead}}"


def container(properties=""):
    return f"box: {{type: OS::Swift::Container, properties: {{{properties}}}}}"


def deployment(word="one", config="POLL_TEMP_URL", signal="TEMP_URL_SIGNAL", more=""):
    return f"""
    server:
      type: OS::Heat::DeployedServer
      properties: {{software_config_transport: {config}, {more}}}
      metadata: {{word: {word}}}
    config:
      type: OS::Heat::SoftwareConfig
      properties: {{config: echo, inputs: [{{name: word}}], outputs: [{{name: result}}]}}
    run:
      type: OS::Heat::SoftwareDeployment
      properties:
        server: {{get_resource: server}}
        config: {{get_resource: config}}
        input_values: {{word: {word}}}
        actions: [CREATE, UPDATE, DELETE]
        signal_transport: {signal}
    """


async def names(cloud):
    return [each["name"] for each in await Swift(cloud).get("", format="json") or ()]


async def test_a_changed_container_keeps_its_objects(stack, cloud):
    def shop(colour, purge):
        meta = f"X-Container-Read: '.r:*', X-Container-Meta: {{Colour: {colour}}}"
        outputs = {"url": ["box", "WebsiteURL"], "count": ["box", "ObjectCount"]}
        return template(container(f"{meta}, PurgeOnDelete: {purge}"), BUCKET, outputs=outputs)

    swift, outputs = Swift(cloud), await stack.apply(shop("red", False))
    box = stack.ids["box"]
    for name in ("a", "b//../c?", "é/"):
        await swift.put(path_of(box, name), b"kept")
    await swift.set(path_of(box), {"X-Container-Meta-Other": "tool"})
    assert await stack.steps(shop("blue", False)) == {"box": "update"}
    assert (await (await stack.engine.apply(stack.name, shop("blue", False))).outputs())[
        "count"
    ] == 3
    held = await swift.head(path_of(box))
    assert (held["x-container-meta-colour"], held["x-container-meta-other"]) == ("blue", "tool")
    assert outputs["url"] == await cloud.endpoint(Swift.types) + path_of(box)
    assert [*await stack.drift()] == ["box"]

    for losing in (template(BUCKET), template(container("name: other"), BUCKET)):
        assert "PurgeOnDelete" in await stack.refusal(losing)
    with pytest.raises(StackFailed, match="holds objects"):
        await stack.delete()
    await stack.apply(shop("blue", True), refresh=True)
    assert stack.ids["box"] == box and len(await swift.objects(box)) == 3
    assert (await stack.steps(template(container("name: other"), BUCKET)))["box"] == "replace"
    await stack.delete()
    assert await names(cloud) == []


async def test_someone_elses_container_is_neither_taken_nor_deleted(stack, cloud):
    swift, document = Swift(cloud), template(container("name: shop, PurgeOnDelete: true"))
    await swift.put("/shop")
    assert "exists already" in await stack.refusal(document)
    await swift.delete("/shop")
    await stack.apply(document)
    await swift.delete("/shop")
    await swift.put("/shop")
    await swift.put("/shop/theirs", b"data")
    await stack.delete()
    await swift.delete("/shop/theirs")
    await swift.delete("/shop")


async def test_signals_arrive_through_swift(stack, cloud):
    def waits(count):
        return template(
            f"""
            handle: {{type: OS::Heat::SwiftSignalHandle}}
            wait:
              type: OS::Heat::SwiftSignal
              properties: {{handle: {{get_resource: handle}}, count: {count}, timeout: 300}}
            """,
            outputs={"data": ["wait", "data"]},
        )

    run = await stack.engine.apply(stack.name, waits(2))
    url = await attribute(stack, "handle", "endpoint")
    for body in ({"id": "a", "data": "old"}, {"id": "a", "data": "new"}, b""):
        assert (await send(cloud, "PUT", url, body)).is_success
    assert json.loads((await run.outputs())["data"]) == {"a": "new", "2": None}
    assert (await send(cloud, "GET", url)).status_code == 401
    await send(cloud, "PUT", url, {"id": "c", "data": 3})
    assert json.loads((await stack.apply(waits(3)))["data"]) == {"a": "new", "2": None, "c": 3}
    await send(cloud, "PUT", url, {"status": "FAILURE", "reason": "no disk"})
    assert "no disk" in await stack.failure(waits(4))
    assert "temp_url_sig" not in str([each async for each in stack.engine.events(stack.name)])
    await stack.delete()
    assert await names(cloud) == []


async def test_a_wait_handle_takes_its_signals_through_swift(stack, cloud):
    document = template(
        """
        handle: {type: OS::Heat::WaitConditionHandle, properties: {signal_transport: ZAQAR_SIGNAL}}
        reader: {type: OS::Heat::Value, properties: {value: {get_attr: [handle, signal]}}}
        wait:
          type: OS::Heat::WaitCondition
          properties: {handle: {get_resource: handle}, timeout: 300}
        """,
        outputs={"data": ["wait", "data"]},
    )
    run = await stack.engine.apply(stack.name, document)
    url = json.loads(await attribute(stack, "reader", "value"))["alarm_url"]
    await send(cloud, "PUT", url, {"data": "up"})
    assert await run.outputs() == {"data": '{"1": "up"}'}
    assert await stack.changes(document) == {}
    await stack.delete()
    assert await names(cloud) == []


async def test_deployments_go_through_swift(stack, cloud):
    async def start(*given):
        outputs = {"result": ["run", "result"], "code": ["run", "deploy_status_code"]}
        return await stack.engine.apply(stack.name, template(deployment(*given), outputs=outputs))

    run = await start("one")
    agent = await Agent.of(cloud, stack)
    first = await agent.run(result="ONE")
    assert (first["word"], (await run.outputs())["result"]) == ("one", "ONE")
    assert await stack.changes(None, existing=True) == {}

    run = await start("two", "ZAQAR_MESSAGE")
    await eventually(agent.poll)
    await send(cloud, "PUT", first["deploy_signal_id"], {"result": "late"})
    assert (await agent.run(result="TWO"))["deploy_action"] == "UPDATE"
    assert ((await run.outputs())["result"], agent.document["word"]) == ("TWO", "two")
    assert "--replace" in await stack.refusal(template(deployment("two", "POLL_SERVER_CFN")))

    run = await start("three")
    await agent.run(deploy_status_code=3)
    assert "exit status 3" in (await run.wait()).failures[0].reason
    assert (await stack.engine.resource(stack.name, "run")).attributes["deploy_status_code"] == 3

    run = await start("four")
    assert [(await agent.run())["deploy_action"] for _ in "ab"] == ["CREATE", "DELETE"]
    await run.outputs()
    assert len((await send(cloud, "GET", agent.url)).json()["deployments"]) == 1

    run = await stack.engine.delete(stack.name)
    assert (await agent.run())["deploy_action"] == "DELETE"
    await run.outputs()
    assert await names(cloud) == []


async def test_a_group_in_another_stack_reaches_a_server_in_its_own_container(stack, cloud):
    server = """
    server:
      type: OS::Heat::DeployedServer
      properties:
        software_config_transport: ZAQAR_MESSAGE
        deployment_swift_data: {container: racks, object: rack/1}
    """
    await stack.apply(template(server, container("name: racks")))
    agent, id = await Agent.of(cloud, stack), stack.ids["server"]
    group = f"""
    component:
      type: OS::Heat::SoftwareComponent
      properties: {{configs: [{{actions: [CREATE], tool: script, config: echo}}]}}
    group:
      type: OS::Heat::SoftwareDeploymentGroup
      properties:
        servers: {{a: {id}, b: {id}}}
        config: {{get_resource: component}}
        signal_transport: ZAQAR_SIGNAL
    """
    run = await stack.engine.apply(
        "other", template(group, outputs={"o": ["group", "deploy_stdouts"]})
    )
    assert {(await agent.run(deploy_stdout="x"))["deploy_resource_name"] for _ in "ab"} == {*"ab"}
    assert await run.outputs() == {"o": {"a": "x", "b": "x"}}
    await (await stack.engine.delete("other")).outputs()
    assert (await send(cloud, "GET", agent.url)).json() == {"deployments": []}
    await stack.apply(template(BUCKET))
    assert await names(cloud) == [stack.ids["bucket"]]
