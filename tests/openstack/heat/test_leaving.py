"""Reading a stack from Heat and letting go of it, against a Heat that keeps what it is sent."""

import copy
import json

import pytest

from stoker.plugin import NotFound, Refused
from stoker_openstack.heat import RunningHeat

MASK = "******"
SIZES = {"min_size": 1, "max_size": 3}


def hot(**resources):
    return {"heat_template_version": "2016-10-14", "resources": resources}


class Heat:
    """Each stack's ID is its name, and a resource with a stack of its own name is nested."""

    def __init__(self, **templates):
        self.templates, self.originals = templates, copy.deepcopy(templates)
        self.environment, self.files, self.events, self.states = {}, {}, {}, {}
        self.updates, self.deleted, self.would_change, self.metadata = [], False, False, {}

    async def get(self, path, **query):
        name, *rest = path.split("/")[3:]
        if self.deleted:
            raise NotFound("gone")
        match rest:
            case []:
                status = (
                    "UPDATE_FAILED" if self.updates and self.would_change else "UPDATE_COMPLETE"
                )
                about = {"stack_status": status, "stack_status_reason": "update is restricted"}
                return {"stack": about | {"parameters": {}, "updated_time": len(self.updates)}}
            case ["resources"]:
                written = self.templates[name].get("resources", {})
                return {"resources": [self._resource(*each) for each in written.items()]}
            case ["resources", own, "metadata"]:
                return {"metadata": self.metadata.get(own, {})}
            case ["resources", own, "events"]:
                return {"events": [{"id": "e"}] if own in self.events else []}
            case ["resources", own, "events", _]:
                done = {"resource_status": "CREATE_COMPLETE"}
                return {"event": done | {"resource_properties": self.events[own]}}
        found = {"template": self.templates[name], "files": self.files}
        return copy.deepcopy(found.get(rest[0], self.environment))

    def _resource(self, name, definition):
        is_deployment = definition["type"] == "Deployment"
        return {
            "resource_name": name,
            "resource_type": definition["type"],
            "resource_status": self.states.get(name, "CREATE_COMPLETE"),
            "physical_resource_id": "" if is_deployment else f"id-{name}",
            "attributes": {"deploy_stdout": None} if is_deployment else {},
            "links": [{"rel": "nested", "href": f"/{name}/{name}"}] * (name in self.templates),
        }

    async def call(self, method, path, body=None, query=None):
        if method == "GET":
            about = {"stack_status": "CREATE_COMPLETE", "updated_time": None}
            return {"stacks": [about | {"id": "root", "stack_name": "root"}] * (not self.deleted)}
        self.updates.append((name := path.split("/")[3], body))
        self.templates[name] = body["template"]
        for each in body["template"].get("resources", {}).keys() & self.originals.keys():
            self.templates[each] = copy.deepcopy(self.originals[each])
        return None

    async def delete(self, path):
        self.deleted = True

    def let_go(self, is_adopted=lambda _: True):
        return RunningHeat(self).let_go("root", is_adopted)


@pytest.fixture
def heat(clock):
    group = {"type": "Alias", "properties": {**SIZES, "desired_capacity": 1}}
    run = {"type": "Deployment", "properties": {"server": "s"}}
    return Heat(
        root=hot(net={"type": "Net"}, run=run, group=group), group=hot(a={"type": "Server"})
    )


def restrictions(body):
    return body["environment"]["resource_registry"]["resources"]


async def test_heat_first_shows_that_it_would_change_nothing_and_then_retains_every_object(heat):
    heat.files = {"n.yaml": json.dumps(heat.templates["root"]), "notes": "desired_capacity: ["}
    assert await heat.let_go() == "" and heat.deleted
    assert [name for name, _ in heat.updates] == ["root", "root", "group"]
    (_, probe), (_, root), (_, group) = heat.updates
    nothing = {"restricted_actions": ["replace", "update"]}
    assert restrictions(probe) == {"net": nothing, "run": nothing, "group": {"a": nothing}}
    assert "Retain" not in json.dumps(probe) and "desired_capacity" not in json.dumps(probe)
    assert list(probe["files"]) == ["n.yaml"]
    assert (
        restrictions(root)["net"] == restrictions(group)["a"] == {"restricted_actions": ["replace"]}
    )
    assert root["template"]["resources"] == {
        "net": {"type": "Net", "deletion_policy": "Retain"},
        "run": {
            "type": "Deployment",
            "properties": {"server": "s", "actions": []},
            "deletion_policy": "Retain",
        },
        "group": {"type": "Alias", "properties": SIZES},
    }
    assert group["template"]["resources"]["a"]["deletion_policy"] == "Retain"
    assert await heat.let_go() == ""


async def test_an_interrupted_release_goes_on_without_undoing_a_parent(heat):
    await heat.let_go()
    heat.deleted, heat.updates, heat.templates["group"] = False, [], heat.originals["group"]
    await heat.let_go()
    assert [name for name, _ in heat.updates] == ["group", "group"] and heat.deleted


async def test_nothing_is_deleted_if_heat_would_change_something(heat):
    heat.would_change = True
    with pytest.raises(Refused, match=r"still owns.*restricted"):
        await heat.let_go()
    assert len(heat.updates) == 1 and not heat.deleted


async def test_nothing_is_sent_for_a_failed_resource_or_an_object_that_was_not_adopted(heat):
    with pytest.raises(Refused, match='"a" has an object in Heat'):
        await heat.let_go(lambda each: each != "id-a")
    heat.states["a"] = "CHECK_FAILED"
    with pytest.raises(Refused, match='"a" is CHECK_FAILED'):
        await heat.let_go()
    assert heat.updates == [] and not heat.deleted


async def test_an_empty_stack_stays_while_a_server_logs_in_as_its_user(heat):
    heat.metadata["a"] = {"os-collect-config": {"heat": {"user_id": "u"}}}
    for _ in range(2):
        assert "keeps an empty stack" in await heat.let_go()
        assert "resources" not in heat.templates["root"] and not heat.deleted


@pytest.mark.parametrize(
    ("written", "shown", "found"),
    [
        ({"get_param": "word"}, "s3cret", "s3cret"),
        ({"a": {"get_param": "word"}}, {"a": "s3cret", "b": None}, "s3cret"),
        (
            {"str_replace": {"template": "A=$w;", "params": {"$w": {"get_param": "word"}}}},
            "A=s;",
            "s",
        ),
        ({"list_join": ["", [{"get_param": "word"}, "x"]]}, "s3cretx", MASK),
        ({"get_param": "word"}, "0e1f7b0c-52a4-4d0b-9b7e-3c6f1d2a9e55", MASK),  # it was a name
    ],
)
async def test_a_hidden_value_is_recovered_only_where_it_is_certain(written, shown, found):
    heat = Heat(root=hot(r={"type": "Server", "properties": {"p": written}}))
    heat.environment, heat.events = {"parameters": {"word": MASK}}, {"r": {"p": shown}}
    exported = await RunningHeat(heat).export("root")
    assert exported["environment"]["parameters"] == {"word": found}
