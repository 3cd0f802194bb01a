from tests.api.support import NESTED, TEST, hot, href, refusal, thing


def event_summaries(events):
    return [f"{each['resource_name']} {each['resource_status']}" for each in events]


async def test_resources_by_depth_and_filter(api):
    url = await api.create(**NESTED)
    first, inner = await api.read(f"{url}/resources")
    assert (first["required_by"], inner["required_by"]) == (["inner"], [])
    _, leaf = await api.read(f"{url}/resources", nested_depth=5, type=TEST, with_detail=True)
    assert (leaf["parent_resource"], leaf["attributes"]) == ("inner", {"output": "in"})
    assert href(leaf, "stack") == href(inner, "nested")
    assert await api.read(href(leaf, "self"), with_attr="output") == leaf
    assert "outptu" in refusal(await api.get(href(leaf, "self") + "?with_attr=outptu"), 400)
    for method, part in (("GET", ""), ("GET", "/metadata"), ("POST", "/signal")):
        refusal(await api.request(method, f"{url}/resources/leaf{part}"), 404, "ResourceNotFound")


async def test_a_nested_stacks_outputs_are_its_attributes(api):
    inner = hot(
        parameters={"key": {"type": "string", "default": "s3cret", "hidden": True}},
        outputs={"open": {"value": 1}, "shut": {"value": {"get_param": "key"}}},
    )
    url = await api.create(hot({"inner": thing("inner.yaml")}), files={"inner.yaml": inner})
    shown = await api.read(f"{url}/resources/inner", with_attr="open")
    assert shown["attributes"] == {"open": 1, "shut": "******"}


async def test_a_nested_stack_that_was_never_begun_has_no_attributes(api):
    resources = {"first": thing(fail=True), "inner": thing("inner.yaml") | {"depends_on": "first"}}
    url = await api.create(hot(resources), files=NESTED["files"])
    assert (await api.read(f"{url}/resources/inner"))["attributes"] == {}


async def test_metadata_is_shown_and_a_secret_attribute_is_not(api):
    url = await api.create(hot({"r": thing("OS::Heat::RandomString") | {"metadata": {"a": 1}}}))
    assert await api.read(f"{url}/resources/r/metadata") == {"a": 1}
    assert (await api.read(f"{url}/resources/r"))["attributes"] == {"value": "******"}


async def test_a_resource_marked_by_its_id_is_replaced(api):
    url = await api.create(hot({"r": thing()}))
    before = (await api.read(f"{url}/resources/r"))["physical_resource_id"]
    mark = {"mark_unhealthy": True, "resource_status_reason": "it smokes"}
    assert (await api.patch(f"{url}/resources/{before}", json=mark)).status_code == 200
    unhealthy = await api.read(f"{url}/resources/r")
    assert (unhealthy["resource_status"], unhealthy["resource_status_reason"]) == (
        "CHECK_FAILED",
        "it smokes",
    )
    await api.change("PATCH", url, {})
    assert (await api.read(f"{url}/resources/r"))["physical_resource_id"] != before


async def test_each_stack_has_its_own_events(api):
    url = await api.create(**NESTED)
    events = await api.read(f"{url}/events", sort_dir="asc")
    assert event_summaries(events) == [
        "web CREATE_IN_PROGRESS",
        "first CREATE_IN_PROGRESS",
        "first CREATE_COMPLETE",
        "inner CREATE_IN_PROGRESS",
        "inner CREATE_COMPLETE",
        "web CREATE_COMPLETE",
    ]
    assert await api.read(f"{url}/events") == events[::-1]
    nested = href(await api.read(f"{url}/resources/inner"), "nested")
    name = nested.split("/")[-2]
    assert event_summaries(await api.read(f"{nested}/events", sort_dir="asc")) == [
        f"{name} CREATE_IN_PROGRESS",
        "leaf CREATE_IN_PROGRESS",
        "leaf CREATE_COMPLETE",
        f"{name} CREATE_COMPLETE",
    ]
    deep = await api.read(f"{url}/events", nested_depth=1)
    assert len(deep) == 10 and {href(each, "root_stack") for each in deep} == {url}
    for each in deep:
        assert (await api.read(href(each, "self")))["id"] == each["id"]


async def test_deep_events_tie_a_nested_stack_to_its_holder(api):
    url = await api.create(**NESTED)
    nested = href(await api.read(f"{url}/resources/inner"), "nested")
    name, stack_id = nested.split("/")[-2:]
    deep = await api.read(f"{url}/events", nested_depth=1, sort_dir="asc")
    assert event_summaries(deep[3:5] + deep[7:9]) == [
        "inner CREATE_IN_PROGRESS",
        f"{name} CREATE_IN_PROGRESS",
        f"{name} CREATE_COMPLETE",
        "inner CREATE_COMPLETE",
    ]
    assert [each["physical_resource_id"] for each in deep[3:5]] == [name, stack_id]
    own = await api.read(f"{nested}/events", sort_dir="asc")
    assert [each["id"] for each in own] == [each["id"] for each in deep[4:8]]
    for place, each in enumerate(deep):
        query = {"nested_depth": 1, "marker": each["id"]}
        assert await api.read(f"{url}/events", sort_dir="asc", **query) == deep[place + 1 :]
        assert await api.read(f"{url}/events", **query) == deep[:place][::-1]


async def test_events_sort_by_any_column_that_the_client_shows(api):
    url = await api.create(**NESTED)
    for key in (await api.read(f"{url}/events"))[0].keys() - {"links"}:
        for spelling in ("sort_keys", "sort_key"):
            values = [
                each[key] or "" for each in await api.read(f"{url}/events", **{spelling: key})
            ]
            assert values == sorted(values), key


async def test_events_page_and_filter(api):
    url = await api.create(**NESTED)
    events = await api.read(f"{url}/events", sort_dir="asc")
    marker = events[2]["id"]
    assert await api.read(f"{url}/events", sort_dir="asc", marker=marker, limit=2) == events[3:5]
    assert await api.read(f"{url}/events", marker=marker) == [events[1], events[0]]
    assert await api.read(f"{url}/resources/first/events", resource_status="COMPLETE") == [
        events[2]
    ]
    refusal(await api.get(f"{url}/events?marker=nonsense"), 404)
    refusal(await api.get(f"{url}/resources/nobody/events"), 404)
    refusal(await api.get(f"{url}/resources/inner/events/{marker}"), 404)


async def test_hooks_are_told_in_the_words_that_clients_poll_for(api):
    registry = {"resources": {"r": {"hooks": "pre-create"}}}
    url = await api.begin(hot({"r": thing()}), environment={"resource_registry": registry})
    await api.until(url, "r", "pre-create")
    reply = await api.post(f"{url}/resources/r/signal", json={"unset_hook": "pre-create"})
    assert reply.status_code == 200
    assert (await api.wait_until_idle(url))["stack_status"] == "CREATE_COMPLETE"
    events = await api.read(f"{url}/events", sort_dir="asc")
    assert [each["resource_status_reason"] for each in events[:3]] == [
        "Stack CREATE started",
        "CREATE paused until Hook pre-create is cleared",
        "Hook pre-create is cleared",
    ]


async def test_a_deleted_nested_stack_still_tells_how_it_ended(api):
    url = await api.create(**NESTED)
    nested = href(await api.read(f"{url}/resources/inner"), "nested")
    await api.change("PUT", url, {"template": hot()})
    assert (await api.read(nested))["stack_status"] == "DELETE_COMPLETE"
    assert await api.read(f"{nested}/resources") == []
    assert "leaf DELETE_COMPLETE" in event_summaries(await api.read(f"{nested}/events"))
    for each in await api.read(f"{url}/events", nested_depth=1):
        assert (await api.read(href(each, "self")))["id"] == each["id"]
    refusal(await api.get(f"{nested}/template"), 404)
