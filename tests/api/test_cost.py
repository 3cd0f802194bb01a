"""What guests and waiting clients ask over and over must not read the whole stack."""

import json

import pytest

from stoker.ledger import queries
from tests.api.support import hot, href, thing

HANDLE = {"type": "OS::Heat::WaitConditionHandle", "metadata": {"role": "web"}}
MEMBER = hot({"handle": HANDLE}, outputs={"url": {"value": {"get_attr": ["handle", "endpoint"]}}})


@pytest.fixture
def loads(monkeypatch):
    """The stacks whose rows have all been read."""
    seen, load = [], queries.load
    monkeypatch.setattr(queries, "load", lambda db, id: seen.append(id) or load(db, id))
    return seen


async def create_group(project, **more):
    group = thing("OS::Heat::ResourceGroup", count=3, resource_def={"type": "member.yaml"})
    template = hot(
        {"group": group, **more}, outputs={"urls": {"value": {"get_attr": ["group", "url"]}}}
    )
    url = await project.create(template, files={"member.yaml": json.dumps(MEMBER)})
    listed = await project.read(f"{url}/resources", nested_depth=2)
    return url, [href(each, "self") for each in listed if each["resource_name"] == "handle"]


async def test_metadata_and_an_empty_poll_for_events_read_only_their_own_rows(connect, loads):
    url, handles = await create_group(project := connect())
    events = await project.read(f"{url}/events", nested_depth=2)
    loads.clear()
    assert [await project.read(f"{each}/metadata") for each in handles] == [{"role": "web"}] * 3
    for left in range(8):
        marker = events[-1 - left]["id"]
        polled = await project.read(f"{url}/events", nested_depth=2, marker=marker)
        assert polled == events[len(events) - left :]
    assert loads == []


async def test_a_run_of_signals_reads_the_stack_once_and_sees_a_change_between(connect, loads):
    url, handles = await create_group(project := connect())
    loads.clear()
    for each in handles:
        assert (await project.post(f"{each}/signal", json={"status": "SUCCESS"})).is_success
        await project.wait_until_idle(url)
    assert len(loads) == 1
    await project.change("POST", f"{url}/actions", {"suspend": None}, 200)
    assert (await project.post(f"{handles[0]}/signal", json={})).is_error
