"""What a provider may answer: errors that come with state, crashes, and upgrades of state."""

import os

import msgpack
import pytest

from stoker import SQLiteStore, StackFailed
from tests.openstack.stacks import Stack, template
from tests.terraform.real.parity.terraform import Terraform
from tests.terraform.real.services import PROVIDERS
from tests.terraform.real.support import document, engine_with, open_stack


def thing(name="a", **more):
    properties = {"name": name, **more}
    text = f"thing: {{type: TF::fake_thing, properties: {properties}}}"
    return document(text, outputs={"all": ["thing", "show"]})


def things(folder):
    return {each.stem: msgpack.unpackb(each.read_bytes()) for each in folder.glob("*.thing")}


FIRST = {
    "anything": {"a": [1, "two", True], "b": 0.1},
    "one": {"port": 1},
    "list": [{"port": 2}, {"port": 3}],
    "set": [{"port": 4}, {"port": 5}],
    "map": {"x": {"port": 6}},
}
SECOND = {
    "anything": [2**70],
    "list": [{"port": 3}],
    "set": [{"port": 5}, {"port": 7}],
    "map": {"x": {"port": 8}, "y": {"port": 6}},
}


async def test_a_provider_is_asked_just_what_terraform_asks_it(fakes, folder):
    def last_plan(where):
        *_, last = msgpack.Unpacker((where / "plans.log").open("rb"))
        for each in last:
            each["set"].sort(key=lambda item: item["port"])
        return last

    terraform = Terraform(folder / "terraform", fakes["providers"], {"fake": "example.test/tests"})
    terraform.variables["TF_DISABLE_PLUGIN_TLS"] = "1"  # the fake has no certificate
    async with open_stack(**fakes) as stack:
        for properties in (FIRST, SECOND):
            terraform.write({"resource": {"fake_thing": {"a": {"name": "a", **properties}}}})
            terraform.run("apply", "-auto-approve")
            outputs = await (await stack.engine.apply(stack.name, thing(**properties))).outputs()
            assert last_plan(folder) == last_plan(terraform.folder)
            assert outputs["all"]["anything"] == properties["anything"]
            assert await stack.changes(thing(**properties)) == {}
        assert await stack.steps(thing(**SECOND | {"set": SECOND["set"][::-1]})) == {}


async def test_the_object_of_a_failed_create_is_kept_track_of(fakes, folder):
    async with open_stack(**fakes) as stack:
        assert await stack.failure(thing(fail="nothing")) == "nothing was made"
        assert await stack.failure(thing(fail="halfway")) == "it went wrong halfway"
        assert [*things(folder)] == ["a"]
        await stack.apply(thing("b"))
        assert [*things(folder)] == ["b"]


async def test_a_failed_update_is_not_believed_but_its_object_is_found(fakes, folder):
    async with open_stack(**fakes) as stack:
        await stack.apply(thing())
        assert "halfway" in await stack.failure(thing("b", list=[{"port": 1}], fail="halfway"))
        await stack.apply(thing("b", list=[{"port": 1}]))
        assert {name: len(each["list"]) for name, each in things(folder).items()} == {"b": 1}
    assert things(folder) == {}


async def test_a_provider_that_dies_in_a_create_leaves_it_in_doubt(fakes, folder):
    async with open_stack(**fakes) as stack:
        reason = await stack.failure(thing(fail="crash"))
        assert "died (panic: on demand)" in reason and "an object may exist" in reason
        (folder / "a.thing").unlink()
        with pytest.raises(StackFailed, match="may exist"):
            await stack.delete()
        await (await stack.engine.recover(stack.name, absent=["thing"])).outputs()


async def test_a_newer_provider_upgrades_the_state_and_an_older_one_is_refused():
    wanted = document(
        "text: {type: TF::random_string, properties: {length: 8}}",
        outputs={"a": ["text", "result"]},
    )
    older = os.environ["STOKER_TEST_OLDER_PROVIDERS"]
    async with engine_with(SQLiteStore("state.db"), providers=older) as engine:
        made = await (stack := Stack(engine)).apply(wanted)
    async with engine_with(SQLiteStore("state.db"), providers=PROVIDERS) as stack.engine:
        assert await stack.steps(wanted) == {}
        assert await stack.apply(wanted, refresh=True) == made
        assert (await stack.engine.resource(stack.name, "text")).attributes["numeric"] is True
    async with engine_with(SQLiteStore("state.db"), providers=older) as stack.engine:
        for asked in ({"refresh": True}, {"replace": ["text"]}):
            assert "provider random 3.9.0, and" in await stack.refusal(wanted, **asked)
        assert "provider random 3.9.0, and" in await stack.refusal(template("{}"))


async def test_groups_nested_stacks_moves_and_adoption(api):
    def wanted(count, group="things"):
        member = {"provider": {"get_resource": "restapi"}, "id": "%index%"}
        definition = {"count": count, "resource_def": {"type": "member.yaml", "properties": member}}
        text = f"{group}: {{type: OS::Heat::ResourceGroup, properties: {definition}}}"
        return document(text, restapi=api.settings)

    member = """
    heat_template_version: wallaby
    parameters: {provider: {type: string}, id: {type: string}}
    resources:
      thing:
        type: TF::restapi_object
        properties:
          provider: {get_param: provider}
          path: /things
          data: {str_replace: {template: '{"id":"N"}', params: {N: {get_param: id}}}}
    """
    files = {"files": {"member.yaml": member}}
    async with open_stack() as stack:
        engine, name = stack.engine, stack.name
        for count in (3, 2):
            await (await engine.apply(name, wanted(count), **files)).outputs()
            assert len(api.objects) == count
        api.on_write = lambda: pytest.fail("no object is to be made again")
        renamed = wanted(2, "group")
        await (await engine.apply(name, renamed, moves={"things": "group"}, **files)).outputs()
        await (await engine.adopt(name, await engine.abandon(name))).outputs()
        assert await stack.changes(renamed, **files) == {}
    assert api.objects == {}
