import asyncio
import json

import pytest

from tests.api.support import INNER, NESTED, ORIGIN, every_request, hot, href, refusal, thing

ECHO = hot(
    {"r": thing(value={"get_param": "word"})},
    description="Says a word.",
    parameters={
        "word": {"type": "string", "default": "hi"},
        "secret": {"type": "string", "default": "none", "hidden": True},
    },
    outputs={"a/b": {"value": {"get_attr": ["r", "output"]}}},
)


async def test_a_stack_from_create_to_delete(api):
    url = await api.create(ECHO, parameters={"secret": "s3cret"}, tags="a,b", timeout_mins=5)
    stack = await api.read(url)
    assert url == f"{ORIGIN}/v1/demo/stacks/web/{stack['id']}" == href(stack, "self")
    assert stack["parameters"] == {
        "word": "hi",
        "secret": "******",
        "OS::stack_id": stack["id"],
        "OS::stack_name": "web",
        "OS::project_id": "demo",
    }
    assert (stack["stack_status"], stack["updated_time"]) == ("CREATE_COMPLETE", None)
    assert (stack["tags"], stack["timeout_mins"], stack["disable_rollback"]) == (
        ["a", "b"],
        5,
        True,
    )
    assert "outputs" not in await api.read(url, resolve_outputs="False")
    assert (await api.read(f"{url}/outputs/a/b"))["output_value"] == "hi"
    assert await api.read(f"{url}/template") == ECHO
    assert (await api.read(f"{url}/environment"))["parameters"] == {"secret": "******"}

    gone = await api.change("DELETE", url, status=204)
    assert gone["stack_status"] == "DELETE_COMPLETE" and gone["deletion_time"]
    refusal(await api.get("/stacks/web"), 404, "EntityNotFound")


async def test_a_deleted_stack_is_found_only_to_tell_how_it_ended(api):
    url = await api.create(ECHO)
    await api.change("DELETE", url, status=204)
    names = {"project": "demo", "name": "web", "id": url.rpartition("/")[2], "resource": "r"}
    found = []
    for method, path in every_request(api.app, **names):
        address = ORIGIN + path
        if address.startswith(url) and "events/" not in path:
            body = {"mark_unhealthy": True} if path.endswith("/r") else {}
            reply = await api.request(method, address, json=body)
            if reply.status_code == 200:
                found.append(method + address.removeprefix(url))
            else:
                assert "deleted" in refusal(reply, 404, "EntityNotFound"), path
    assert found == ["GET", "GET/resources", "GET/events", "GET/resources/r/events"]


async def test_an_empty_url_asks_for_no_fetch(api):
    url = await api.create(ECHO, template_url="", files_container="")
    assert (await api.read(url))["stack_status"] == "CREATE_COMPLETE"


async def test_a_patch_keeps_what_a_put_forgets(api):
    given = {"parameters": {"word": "kept"}, "tags": ["t"], "disable_rollback": False}
    url = await api.create(ECHO, timeout_mins=5, **given)
    stack = await api.change("PATCH", url, {"parameters": {"secret": "new"}})
    assert (stack["parameters"]["word"], stack["tags"]) == ("kept", ["t"])
    stack = await api.change("PATCH", url, {"clear_parameters": ["word"]})
    assert stack["parameters"]["word"] == "hi"
    await api.change("PATCH", url, given)
    stack = await api.change("PUT", url, {"template": ECHO})
    assert (stack["parameters"]["word"], stack["tags"]) == ("hi", [])
    assert (stack["timeout_mins"], stack["disable_rollback"]) == (5, False)
    assert stack["updated_time"]


async def test_of_two_creates_of_one_name_one_wins(api):
    body = {"stack_name": "web", "template": ECHO}
    replies = await asyncio.gather(*(api.post("/stacks", json=body) for _ in range(2)))
    replies.append(await api.post("/stacks/preview", json=body))
    assert sorted(each.status_code for each in replies) == [201, 409, 409]
    refusal(await api.post("/stacks", json=body), 409, "StackExists")


async def test_environment_files_win_over_the_clients_merge(api):
    files = {"a.yaml": "parameters: {word: a}", "b.yaml": {"parameters": {"word": "b"}}}
    merged = {"parameters": {"word": "merged"}}
    url = await api.create(ECHO, files=files, environment_files=list(files), environment=merged)
    assert (await api.read(url))["parameters"]["word"] == "b"


async def test_a_name_an_id_or_an_arn_redirects(api):
    url = await api.create(ECHO)
    stack_id = url.rpartition("/")[2]
    for method, path, target in [
        ("GET", "web?resolve_outputs=False", "?resolve_outputs=False"),
        ("DELETE", stack_id, ""),
        ("GET", f"arn:openstack:heat::demo:stacks/web/{stack_id}", ""),
        ("GET", "web/resources", "/resources"),
        ("POST", "web/actions", "/actions"),
    ]:
        reply = await api.request(method, f"/stacks/{path}")
        assert (reply.status_code, reply.headers["location"]) == (302, url + target)
    refusal(await api.get(f"/stacks/other/{stack_id}"), 404)
    refusal(await api.get("/stacks/web/web"), 404)


async def test_a_nested_stack_has_an_address_but_takes_no_goal(api):
    url = await api.create(**NESTED)
    nested = href(await api.read(f"{url}/resources/inner"), "nested")
    stack = await api.read(nested)
    assert stack["parent"] == url.rpartition("/")[2]
    assert stack["outputs"][0]["output_value"] == "in"
    assert await api.read(f"{nested}/template") == INNER
    assert (await api.get(f"{url}/files")).json() == NESTED["files"]
    for key in ("id", "stack_name"):
        assert (await api.get(f"/stacks/{stack[key]}")).headers["location"] == nested
    listed = await api.read("/stacks", show_nested=True, parent=stack["parent"])
    assert [href(each, "self") for each in listed] == [nested]
    assert "root stack" in refusal(await api.delete(nested), 400, "NotSupported")


async def test_lists_filter_sort_and_page(api):
    await api.create(hot(), "b", tags="x,y")
    await api.create(hot({"r": thing(fail=True)}), "c", tags="x")
    last = await api.create(hot(), "a")

    async def names(**query):
        listed = (await api.get("/stacks", params=query)).json()["stacks"]
        return "".join(each["stack_name"] for each in listed)

    assert await names() == "acb"
    assert await names(sort_keys="stack_name") == "abc"
    assert await names(sort_keys="stack_name", sort_dir="desc", name=["a", "c"]) == "ca"
    assert await names(status="FAILED") == await names(stack_status="CREATE_FAILED") == "c"
    tags = ("tags", "tags_any", "not_tags", "not_tags_any")
    assert [await names(**{kind: "x,y"}) for kind in tags] == ["b", "cb", "ac", "a"]

    first = await api.read("/stacks", limit=1, with_count=True)
    assert first["count"] == 3
    await api.change("DELETE", last, status=204)
    assert (await api.read(href(first, "next")))["stacks"][0]["stack_name"] == "c"
    assert (await names(), await names(show_deleted=True)) == ("cb", "acb")
    assert [each["stack_name"] for each in await api.read("/stacks/detail")] == ["c", "b"]


async def test_actions(api):
    url = await api.create(ECHO)
    for action in ("suspend", "resume", "check"):
        stack = await api.change("POST", f"{url}/actions", {action: None}, 200)
        assert stack["stack_status"] == f"{action.upper()}_COMPLETE"
    refusal(await api.post(f"{url}/actions", json={"cancel_update": None}), 400, "NotSupported")
    assert "dance" in refusal(await api.post(f"{url}/actions", json={"dance": None}), 400)

    slow = {"template": hot({"slow": thing("OS::Heat::Delay", min_wait=600)})}
    for action, status in (
        ("cancel_update", "ROLLBACK_COMPLETE"),
        ("cancel_without_rollback", "UPDATE_FAILED"),
    ):
        assert (await api.put(url, json=slow)).status_code == 202
        refusal(await api.post(f"{url}/actions", json={"suspend": None}), 409, "ActionInProgress")
        stack = await api.change("POST", f"{url}/actions", {action: None}, 200)
        assert stack["stack_status"] == status


async def test_cancel_update_does_not_undo_a_create(api):
    url = await api.begin(hot({"slow": thing("OS::Heat::Delay", min_wait=600)}))
    reply = await api.post(f"{url}/actions", json={"cancel_update": None})
    assert "CREATE_IN_PROGRESS" in refusal(reply, 400, "NotSupported")
    stack = await api.change("POST", f"{url}/actions", {"cancel_without_rollback": None}, 200)
    assert stack["stack_status"] == "CREATE_FAILED"


async def test_what_is_abandoned_can_be_adopted(api):
    url = await api.create(**NESTED)

    async def leaves(url):
        found = await api.read(f"{url}/resources", nested_depth=1, name=["first", "leaf"])
        return [each["physical_resource_id"] for each in found]

    before, exported = await leaves(url), await api.read(f"{url}/export")
    assert (await api.delete(f"{url}/abandon")).json() == exported
    assert await api.read("/stacks") == []
    url = await api.create(adopt_stack_data=json.dumps(exported), tags="mine", timeout=7)
    stack = await api.read(url)
    assert (stack["stack_status"], stack["tags"]) == ("ADOPT_COMPLETE", ["mine"])
    assert stack["timeout_mins"] == 7
    assert await leaves(url) == before and len(before) == 2


async def test_a_stack_stays_if_its_export_could_not_be_sent_back(connect):
    api = connect(max_body=20_000)
    member = thing(value="x" * 1000)
    group = thing("OS::Heat::ResourceGroup", count=30, resource_def=member)
    url = await api.create(hot({"group": group}))
    for reply in await api.get(f"{url}/export"), await api.delete(f"{url}/abandon"):
        assert "--max-body" in refusal(reply, 413, "RequestLimitExceeded")
    assert len(await api.read("/stacks")) == 1


async def test_the_preview_of_a_create_makes_nothing(api):
    reply = await api.post("/stacks/preview", json={"stack_name": "web", **NESTED})
    first, [leaf] = reply.json()["stack"]["resources"]
    assert (first["properties"]["value"], first["required_by"]) == ("one", ["inner"])
    assert (leaf["stack_name"], leaf["properties"]["value"]) == ("web-inner", "in")
    assert await api.read("/stacks") == []


@pytest.mark.parametrize(("nested", "updated"), [(False, "inner"), (True, "inner leaf")])
async def test_the_preview_of_an_update(api, nested, updated):
    same = {"kept": thing(), "inner": thing("inner.yaml")}
    old = hot(same | {"old": thing(), "key": thing("OS::Heat::RandomString")})
    url = await api.create(old, files=NESTED["files"])
    new = same | {"new": thing(), "key": thing("OS::Heat::RandomString", length=5)}
    new["inner"] = thing("inner.yaml", word="other")
    reply = await api.patch(f"{url}/preview?show_nested={nested}", json={"template": hot(new)})
    changes = reply.json()["resource_changes"]
    assert {k: " ".join(r["resource_name"] for r in found) for k, found in changes.items()} == {
        "unchanged": "kept",
        "updated": updated,
        "replaced": "key",
        "added": "new",
        "deleted": "old",
    }
    assert (await api.read(url))["stack_status"] == "CREATE_COMPLETE"


async def test_a_nested_outputs_error_is_that_outputs_alone(api):
    inner = hot(outputs={"good": {"value": 1}, "bad": {"value": {"get_param": "absent"}}})
    outputs = {name: {"value": {"get_attr": ["inner", name]}} for name in ("good", "bad")}
    template = hot({"inner": thing("inner.yaml")}, outputs=outputs)
    url = await api.create(template, files={"inner.yaml": inner})
    stack = await api.change("PATCH", url, {})
    good, bad = stack["outputs"]
    assert (stack["stack_status"], good["output_value"]) == ("UPDATE_COMPLETE", 1)
    assert bad["output_value"] is None and "absent" in bad["output_error"]


async def test_a_refusal_does_not_read_every_stack(api, engine, monkeypatch):
    await api.create(name="my-web", **NESTED)
    nested = (await api.tenant.stack("my-web", "inner")).name
    stacks = engine._store.stacks
    monkeypatch.setattr(
        engine._store, "stacks", lambda *args, names, **more: stacks(*args, names=[*names], **more)
    )
    for url in (
        "/stacks/my-wbe",
        "/stacks/my-wbe/7",
        "/stacks/my-wbe/7/events",
        "/stacks/my-web-x",
    ):
        refusal(await api.get(url), 404)
    refusal(await api.post("/stacks", json={"stack_name": "new", "template": {}}), 400)
    assert (await api.get(f"/stacks/{nested}")).status_code == 302


async def test_what_horizon_asks_for(api):
    members = thing("OS::Heat::ResourceGroup", count=2, resource_def=thing(value="v"))
    template = hot({"first": thing(), "group": members | {"depends_on": "first"}})
    url, _ = await api.create(template, "one"), await api.create(hot(), "two")
    reply = await api.get("/stacks", params={"sort_keys": "created_at", "sort_dir": "desc"})
    assert [each["stack_name"] for each in reply.json()["stacks"]] == ["two", "one"]
    assert reply.headers["x-openstack-request-id"].startswith("req-")
    group = href(await api.read(f"{url}/resources/group"), "nested")
    written = (await api.get(f"{group}/template")).json()["resources"]
    assert [each["properties"]["value"] for each in written.values()] == ["v", "v"]
    assert (await api.read(f"{url}/resources/first"))["required_by"] == ["group"]
    preview = await api.post("/stacks/preview", json={"stack_name": "new", "template": template})
    assert preview.json()["stack"]["resources"][0]["required_by"] == ["group"]
    assert (await api.options("/stacks")).headers["allow"] == "GET,HEAD,OPTIONS,POST"


async def test_a_snapshot_is_taken_shown_restored_and_deleted(api):
    url = await api.create(old := hot({"r": thing(value="old")}))
    taken = (await api.post(f"{url}/snapshots", json={"name": "first"})).json()
    assert (taken["name"], taken["action"]) == ("first", "CREATE")
    snapshot = f"{url}/snapshots/{taken['id']}"
    own = (await api.get(f"{url.rsplit('/', 2)[0]}/{taken['id']}")).headers["location"]
    await api.wait_until_idle(own)
    assert (await api.read(snapshot))["status"] == "COMPLETE"
    [listed] = await api.read(f"{url}/snapshots")
    assert (listed["id"], listed["name"]) == (taken["id"], "first")

    await api.change("PUT", url, {"template": hot({"r": thing(value="new")})})
    assert (await api.post(f"{snapshot}/restore")).status_code == 202
    await api.wait_until_idle(url)
    assert await api.read(f"{url}/template") == old

    assert (await api.delete(snapshot)).status_code == 204
    await api.wait_until_idle(own)
    refusal(await api.get(snapshot), 404)
