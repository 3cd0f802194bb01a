import json

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from stoker import StoreError
from stoker.api import Api
from tests.api.support import ORIGIN, TEST, every_request, hot, refusal, thing

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"template": None, "template_url": "http://templates.invalid/t.yaml"}, "template_url"),
        ({"files_container": "box"}, "files_container"),
        ({"paramters": {}}, "paramters"),
        ({"converge": True}, "converge"),
        ({"stack_name": None}, "stack_name"),
        ({"stack_name": "9 lives"}, "9 lives"),
        ({"template": None}, "template"),
        ({"timeout_mins": -1}, "timeout_mins"),
        ({"disable_rollback": "maybe"}, "disable_rollback"),
        ({"tags": ["a,b"]}, "tags"),
        ({"files": {"a": 5}}, '"a"'),
        ({"environment_files": ["absent.yaml"]}, "absent.yaml"),
        ({"template": None, "adopt_stack_data": "{"}, "adopt_stack_data"),
        ({"template": hot({"f": thing("Local::File", path="made")})}, "Local::File"),
    ],
)
async def test_a_create_is_refused_by_name(api, fields, named):
    reply = await api.post("/stacks", json={"stack_name": "web", "template": hot()} | fields)
    assert named in refusal(reply, 400)
    assert await api.read("/stacks") == []


@pytest.mark.parametrize("route", ["/stacks", "/stacks/preview", "/validate"])
async def test_no_request_reads_a_file(api, tmp_path, route):
    file = tmp_path / "on-the-server.yaml"
    file.write_text(json.dumps(hot(description="private words")))
    for name in (str(file), file.as_uri()):
        mapped = {"resource_registry": {"My::Type": name}}
        for body in (
            {"template_url": name},
            {"template": hot({"r": thing(name)})},
            {"template": hot({"r": thing(value={"get_file": name})})},
            {"template": hot({"r": thing("My::Type")}), "environment": mapped},
            {"template": hot(), "environment_files": [name]},
        ):
            named = {} if route == "/validate" else {"stack_name": "web"}
            message = refusal(await api.post(route, json=body | named), 400)
            assert "template_url" in message or "did not come with the request" in message


@pytest.mark.parametrize(
    "content",
    [b"", b"{", b"[]", b"\xff\xfe\xfa", b'{"tags": NaN}', b'{"tags": "\\ud800"}', b"[" * 10**5],
)
async def test_a_body_that_is_no_json_object(api, content):
    assert "body" in refusal(await api.post("/stacks", content=content, headers=JSON), 400)


async def test_no_value_of_any_field_is_a_fault_of_the_server(api):
    url = await api.create(hot({"r": thing()}))
    source = "template parameters files environment environment_files"
    goal = f"{source} stack_name timeout_mins disable_rollback tags"
    routes = [
        ("POST", "/stacks", {"stack_name": "new"}, f"{goal} adopt_stack_data"),
        ("POST", "/stacks/preview", {"stack_name": "other", "template": hot()}, goal),
        ("PATCH", f"{url}/preview", {}, f"{goal} converge clear_parameters"),
        ("POST", "/validate", {"template": hot()}, source),
        ("PATCH", f"{url}/resources/r", {"mark_unhealthy": True}, "resource_status_reason"),
        ("POST", "/software_configs", {}, "name group config options inputs outputs"),
        ("POST", "/software_deployments", {"server_id": "s"}, "config_id input_values status"),
    ]
    odd = {"template": 5, "resources": 5, "files": 5, "name": [], "type": []}
    for method, path, base, names in routes:
        for name in names.split():
            for value in (True, -1.5, "\0", "", [odd], [None], odd, {"": None}):
                reply = await api.request(method, path, json=base | {name: value})
                assert reply.status_code < 500, (path, name, value)


async def test_every_route_refuses_a_query_that_it_does_not_know(api):
    for method, path in every_request(api.app, project="demo"):
        reply = await api.request(method, f"{ORIGIN}{path}?colour=red")
        is_redirect = reply.status_code == 404 and "stack" in refusal(reply, 404)
        assert is_redirect or "colour" in refusal(reply, 400, "NotSupported"), path


async def test_what_stoker_lacks_is_refused_by_name(api):
    url = await api.create(hot())
    assert "colour" in refusal(await api.post(f"{url}/snapshots", json={"colour": 1}), 400)
    assert "services" in refusal(await api.get("/services"), 400)
    assert "colour" in refusal(await api.get("/stacks?sort_keys=colour"), 400)
    assert "123" in refusal(await api.post("/validate?ignore_errors=123", json={}), 400)
    refusal(await api.get("/nowhere"), 404)
    refusal(await api.delete("/stacks"), 405)


@pytest.mark.parametrize(("headers", "read"), [({"Content-Length": "5000"}, 0), ({}, 2)])
async def test_a_large_body_is_refused_unread(connect, headers, read):
    sent = []

    async def chunks():
        for _ in range(5):
            sent.append(1000)
            yield b" " * 1000

    reply = await connect(max_body=1500).post("/stacks", content=chunks(), headers=JSON | headers)
    assert "1,500" in refusal(reply, 413)
    assert len(sent) == read


async def test_names_stay_text_in_links(api):
    name = "a b?c#d%2Fé"
    url = await api.create(hot({name: thing()}))
    [resource] = await api.read(f"{url}/resources", type=TEST)
    assert (await api.read(resource["links"][0]["href"]))["resource_name"] == name


async def test_links_follow_the_mount(connect, engine):
    host = Starlette(routes=[Mount("/heat", Api(engine))])
    api = connect(host)
    api.base_url = f"{ORIGIN}/heat/v1/demo"
    url = await api.create(hot())
    assert url.startswith(f"{ORIGIN}/heat/v1/demo/stacks/web/")
    refusal(await api.get("/nowhere"), 404)


@pytest.mark.parametrize(("error", "status"), [(StoreError, 503), (KeyError, 500)])
async def test_the_servers_own_trouble_is_logged_and_not_told(connect, caplog, error, status):
    def terms(who):
        raise error("/private/place")

    assert "private" not in refusal(await connect(terms=terms).get("/stacks"), status)
    assert "/private/place" in caplog.text


async def test_a_large_answer_is_the_same_json(api):
    template = hot(outputs={'a "b"': {"value": [{"n": n} for n in range(3000)]}})
    url = await api.create(template)
    assert await api.read(f"{url}/template") == template
    assert (await api.read(url))["outputs"][0]["output_value"][-1] == {"n": 2999}
