import json

import pytest

from stoker.template.dialects import DIALECTS
from tests.api.support import INNER, ORIGIN, TEST, hot, href, refusal, thing


async def test_validate_describes_parameters_at_every_depth(api):
    size = {"type": "number", "default": 2, "constraints": [{"range": {"min": 1}}]}
    group = thing("OS::Heat::ResourceGroup", count=2, resource_def=thing("inner.yaml"))
    body = {
        "template": hot(
            {"inner": thing("inner.yaml", word={"get_param": "key"}), "group": group},
            parameters={"size": size, "key": {"type": "string", "hidden": True}},
        ),
        "files": {"inner.yaml": json.dumps(INNER)},
        "parameters": {"size": 3, "key": "s3cret"},
    }
    assert "NestedParameters" not in (await api.post("/validate", json=body)).json()
    reply = await api.post("/validate?show_nested=true", json=body)
    found = reply.json()
    assert found["Parameters"]["size"] == {
        "Type": "Number",
        "Label": "size",
        "Description": "",
        "NoEcho": "false",
        "Default": 2,
        "Value": 3,
        "MinValue": 1,
    }
    nested = found["NestedParameters"]
    assert nested["inner"]["Parameters"]["word"]["Value"] == "******"
    assert list(nested["group"]["NestedParameters"]) == ["0"]
    assert "s3cret" not in reply.text


async def test_validate_shows_values_and_defaults_as_they_were_given(api):
    declared = {
        "size": {"type": "number", "default": 1},
        "names": {"type": "comma_delimited_list"},
        "word": {"type": "string", "default": "own"},
        "key": {"type": "string", "hidden": True},
    }
    body = {
        "template": hot({"inner": thing("inner.yaml", names=["a", "b"])}, parameters=declared),
        "files": {"inner.yaml": hot(parameters=declared)},
        "parameters": {"size": "3", "names": "c,d"},
        "environment": {"parameter_defaults": {"word": "shared", "key": "s3cret"}},
    }
    reply = await api.post("/validate?show_nested=true", json=body)
    root, inner = (
        reply.json()["Parameters"],
        reply.json()["NestedParameters"]["inner"]["Parameters"],
    )
    assert (root["size"]["Value"], root["names"]["Value"]) == ("3", "c,d")
    assert inner["names"]["Value"] == "a,b"
    assert root["word"]["Default"] == inner["word"]["Default"] == "shared"
    assert "s3cret" not in reply.text


async def test_validate_gives_every_fault_with_its_place(api):
    text = "heat_template_version: rocky\nresources:\n  a: {type: No::A}\n  b: {type: No::B}\n"
    message = refusal(await api.post("/validate", json={"template": text}), 400)
    assert ":3:" in message and "No::A" in message and "No::B" in message


async def test_types_are_those_that_the_caller_may_use(connect):
    api = connect(terms=lambda who: {"allow": ["OS::Heat::*Resource*", "Local::*"]})
    assert await api.read("/resource_types", name=".*Test") == [TEST]
    assert all("Resource" in name for name in await api.read("/resource_types"))
    [described] = await api.read("/resource_types", name=f"^{TEST}$", with_description=True)
    assert described["resource_type"] == TEST and described["description"]
    for name in ("OS::Heat::Value", "Local::File"):
        refusal(await api.get(f"/resource_types/{name}"), 404, "EntityNotFound")
    refusal(await api.get("/resource_types?name=(a*)*b"), 400, "NotSupported")


async def test_every_type_has_a_schema(api):
    schemas = {n: await api.read(f"/resource_types/{n}") for n in await api.read("/resource_types")}
    length = schemas["OS::Heat::RandomString"]["properties"]["length"]
    assert (length["type"], length["default"]) == ("integer", 32)
    assert length["constraints"] == [{"range": {"min": 1, "max": 512}}]
    item = schemas["OS::Heat::RandomString"]["properties"]["character_classes"]["schema"]["*"]
    assert item["required"] is False


@pytest.mark.parametrize("style", ["hot", "cfn"])
async def test_a_types_template_can_be_created(api, style):
    template = await api.read(f"/resource_types/{TEST}/template", template_type=style)
    parameters = {"value": "made", "update_replace_value": "", "action_wait_secs": {}}
    stack = await api.read(await api.create(template, parameters=parameters))
    assert stack["outputs"][0]["output_value"] == "made"


@pytest.mark.parametrize("style", ["hot", "cfn"])
async def test_a_types_template_stands_in_for_it(api, style):
    path = "/resource_types/OS::Heat::RandomString/template"
    files = {"random.yaml": await api.read(path, template_type=style)}
    random = thing("random.yaml", length=5, salt="")
    template = hot({"r": random}, outputs={"o": {"value": {"get_resource": "r"}}})
    [output] = (await api.read(await api.create(template, files=files)))["outputs"]
    assert len(output["output_value"]) == 5
    random["properties"]["length"] = 0
    reply = await api.post("/validate", json={"template": template, "files": files})
    assert 'parameter "length"' in refusal(reply, 400)


@pytest.mark.parametrize("style", ["hot", "cfn"])
async def test_every_types_template_declares_sound_parameters(api, style):
    for name in await api.read("/resource_types"):
        template = await api.read(f"/resource_types/{name}/template", template_type=style)
        bare = {k: v for k, v in template.items() if k.lower() not in ("resources", "outputs")}
        reply = await api.post("/validate", json={"template": bare})
        assert reply.status_code == 200, (name, reply.text)


async def test_every_version_lists_its_functions(api):
    functions = {}
    for each in await api.read("/template_versions"):
        for name in (each["version"], *each["aliases"]):
            listed = await api.read(
                f"/template_versions/{name}/functions", with_condition_func=True
            )
            functions[name.partition(".")[2]] = {one["functions"] for one in listed}
    assert functions.keys() == {name for dialects in DIALECTS.values() for name in dialects}
    assert "Fn::Join" in functions["2013-05-23"] - functions["2014-10-16"]
    assert "equals" in functions["newton"] - functions["2016-04-08"]
    refusal(await api.get("/template_versions/heat_template_version.1999/functions"), 404)


async def test_the_server_says_what_it_is(api):
    assert (await api.read("/build_info"))["engine"]["revision"].startswith("stoker ")
    for path in ("/", "/versions"):
        reply = await api.get(ORIGIN + path)
        assert (reply.status_code, reply.json()["versions"][0]["id"]) == (300, "v1.0")
    assert (await api.get(f"{ORIGIN}/healthcheck")).status_code == 200
    for path in ("/v1", "/v1/"):
        assert href(await api.read(ORIGIN + path), "self") == f"{ORIGIN}/v1/"


async def test_an_unknown_version_is_refused(api):
    reply = await api.post("/validate", json={"template": {"heat_template_version": "invalid"}})
    assert "heat_template_version" in refusal(reply, 400)


async def test_validate_shows_what_a_nested_template_still_needs(api):
    files = {"inner.yaml": hot(parameters={"needed": {"type": "string"}})}
    body = {"template": hot({"inner": thing("inner.yaml")}), "files": files}
    found = (await api.post("/validate?show_nested=true", json=body)).json()
    assert "Value" not in found["NestedParameters"]["inner"]["Parameters"]["needed"]
    assert "needed" in refusal(await api.post("/stacks", json=body | {"stack_name": "web"}), 400)
