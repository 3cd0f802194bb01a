import asyncio
import contextlib

from tests.api.support import hot, refusal, thing


def deploying(word):
    config = thing(
        "OS::Heat::SoftwareConfig",
        group="script",
        config="echo $word",
        inputs=[{"name": "word"}],
        outputs=[{"name": "result"}],
    )
    deployment = thing(
        "Site::Deployment",
        config={"get_resource": "config"},
        server="box",
        input_values={"word": {"get_param": "word"}},
    )
    return {
        "template": hot(
            {"config": config, "deployment": deployment},
            parameters={"word": {"type": "string", "hidden": True}},
        ),
        "parameters": {"word": word},
        "environment": {"resource_registry": {"Site::Deployment": "OS::Heat::SoftwareDeployment"}},
    }


async def add(api, kind, **fields):
    reply = await api.post(f"/software_{kind}s", json=fields)
    assert reply.status_code == 200, reply.text
    return reply.json()[f"software_{kind}"]


async def test_configs_and_deployments_outside_any_stack(api, connect):
    late = await add(api, "config", name="2", config={"get_param": "x"}, inputs=[{"name": "a"}])
    early = await add(api, "config", name="1", group="script", config="true")
    assert late["inputs"] == [{"name": "a", "type": "String"}]
    made = [await add(api, "deployment", config_id=c["id"], server_id="box") for c in (late, early)]
    assert await api.read("/stacks") == []

    api = connect()  # a new app, which has only the ledger to go by
    assert await api.read("/software_deployments/metadata/box") == [early, late]
    assert await api.read("/software_deployments", server_id="other") == []
    first = await api.read("/software_configs", limit=1)
    rest = await api.read("/software_configs", marker=first[0]["id"])
    assert [each["name"] for each in first + rest] == ["1", "2"]

    config, deployment = f"/software_configs/{late['id']}", f"/software_deployments/{made[0]['id']}"
    changes = {"status": "COMPLETE"}, {"output_values": {"a": 1}}
    await asyncio.gather(*(api.put(deployment, json=each) for each in changes))
    assert (await api.read(deployment)).items() >= (changes[0] | changes[1]).items()
    refusal(await connect(project="other").get(config), 404)
    assert made[0]["id"] in refusal(await api.delete(config), 409)
    assert [(await api.delete(each)).status_code for each in (deployment, config)] == [204, 204]
    refusal(await api.get(config), 404)
    orphan = {"config_id": late["id"], "server_id": "box"}
    refusal(await api.post("/software_deployments", json=orphan), 404)


async def test_configs_are_listed_newest_first(api):
    names = [(await add(api, "config", name=str(n)))["name"] for n in range(6)]
    assert [each["name"] for each in await api.read("/software_configs")] == names[::-1]


async def test_inputs_and_outputs_are_converted_or_refused(api):
    inputs = [
        {"name": "a", "type": "Number", "default": "5", "replace_on_change": "false"},
        {"name": "b", "default": 5, "value": None},
    ]
    outputs = [{"name": "c", "description": 3, "error_output": "true"}]
    config = await add(api, "config", inputs=inputs, outputs=outputs)
    assert config["inputs"] + config["outputs"] == [
        {"name": "a", "type": "Number", "default": 5},
        {"name": "b", "type": "String", "default": 5, "value": None},
        {"name": "c", "type": "String", "description": "3", "error_output": True},
    ]
    for key in ("default", "replace_on_change", "type"):
        reply = await api.post("/software_configs", json={"inputs": [inputs[0] | {key: "many"}]})
        assert f"the {key} of a must be" in refusal(reply, 400)


async def run_as_server(api, url, status_code=0):
    """Poll, as a server's agent does, until there is something to run; then report on it."""
    async with asyncio.timeout(10):
        statuses = []
        while statuses != ["IN_PROGRESS"]:
            statuses = [each["status"] for each in await api.read("/software_deployments")]
            await asyncio.sleep(0)
    [config] = await api.read("/software_deployments/metadata/box")
    inputs = {each["name"]: each["value"] for each in config["inputs"]}
    report = {"deploy_status_code": status_code, "result": inputs["word"]}
    assert (await api.post(inputs["deploy_signal_id"], json=report)).status_code == 200
    await api.wait_until_idle(url)
    return config["id"]


async def test_a_server_finds_and_answers_a_stacks_deployment(api):
    url = await api.begin(**deploying("a"))
    ids = [await run_as_server(api, url)]
    for word, status_code in (("b", 0), ("a", 0), ("b", 3)):
        await api.put(url, json=deploying(word))
        ids.append(await run_as_server(api, url, status_code))
    assert len(set(ids)) == 4  # or the server would take one for a config that it has run

    config, deployment = [r["physical_resource_id"] for r in await api.read(f"{url}/resources")]
    shown = await api.read(f"/software_deployments/{deployment}")
    assert (shown["status"], shown["output_values"]["result"]) == ("FAILED", "b")
    assert (await api.read(f"/software_configs/{config}"))["config"] == "echo $word"
    refusal(await api.delete(f"/software_deployments/{deployment}"), 400, "NotSupported")


async def test_a_stack_that_gains_a_config_is_read_again(api):
    url = await api.create(hot())
    assert await api.read("/software_configs") == []
    await api.change("PUT", url, {"template": hot({"c": thing("OS::Heat::CloudConfig")})})
    assert len(await api.read("/software_configs")) == 1


async def test_a_template_deploys_a_config_from_the_api(api):
    ports = {"inputs": [{"name": "word", "default": "hi"}], "outputs": [{"name": "result"}]}
    config = await add(api, "config", config="echo $word", **ports)
    deployment = thing("OS::Heat::SoftwareDeployment", config=config["id"], server="box")
    outputs = {"said": {"value": {"get_attr": ["d", "result"]}}}
    url = await api.begin(hot({"d": deployment}, outputs=outputs))
    await run_as_server(api, url)
    [ran] = await api.read("/software_deployments/metadata/box")
    assert (ran["group"], ran["config"]) == ("Heat::Ungrouped", "echo $word")
    assert (await api.read(f"{url}/outputs/said"))["output_value"] == "hi"

    assert (await api.delete(f"/software_configs/{config['id']}")).status_code == 204
    assert (await api.change("DELETE", url, status=204))["stack_status"] == "DELETE_COMPLETE"


async def test_a_template_cannot_use_another_projects_config(api, connect):
    config = await add(connect(project="other"), "config", config="true")
    deployment = thing("OS::Heat::SoftwareDeployment", config=config["id"], server="box")
    stack = await api.read(await api.create(hot({"d": deployment})))
    assert "software config of this stack" in stack["stack_status_reason"]


async def test_a_mime_part_is_a_config_from_the_api_beside_the_hosts_clients(connect):
    asked = []

    @contextlib.asynccontextmanager
    async def open_clients(caller):
        asked.append(caller.stack)
        yield ()

    api = connect(terms=lambda who: {"clients": open_clients})
    config = await add(api, "config", config="echo stored")
    mime = thing("OS::Heat::MultipartMime", parts=[{"config": config["id"]}, {"config": "as is"}])
    url = await api.create(hot({"m": mime}))
    message = (await api.read(f"{url}/resources/m"))["attributes"]["config"]
    assert "echo stored" in message and "as is" in message and set(asked) == {"web"}
