"""The kit's steps, its teardown and its options."""

import asyncio
import subprocess
import sys
import time

import anyio.to_thread
import httpx
import pytest

from stoker import InvalidInput, StackFailed
from stoker.plugin import Action, Resource, ResourceError
from stoker.testing import Change, Kit, Rule, Stored, Violation, get_attr
from stoker.testing.clock import VirtualClock
from tests.kit.widgets import Api, Widget

TEMPLATE = """
heat_template_version: 2021-04-16
parameters:
  count: {type: number}
resources:
  group:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def: {type: OS::Heat::TestResource, properties: {value: v%index%, wait_secs: 500}}
outputs:
  values: {value: {get_attr: [group, output]}}
"""


class Undeletable(Widget):
    async def handle_delete(self, ctx):
        pass

    async def check_complete(self, ctx):
        return ctx.action is Action.DELETE or await super().check_complete(ctx)


async def test_steps_say_what_changed(kit, service):
    widget = await kit.create(Widget(colour="blue"))
    first = widget.id
    assert widget.properties["colour"] == service.objects[first]["colour"] == "c-2"
    assert widget.attributes == {"status": "ready"}
    assert await widget.update(Widget(colour="c-2")) is Change.NONE
    assert await widget.update(Widget(size=2)) is Change.IN_PLACE
    assert await widget.update(Widget(name="other")) is Change.REPLACED
    assert list(service.objects) == [widget.id] != [first]
    await widget.delete()
    assert service.objects == {}


async def test_drift_and_vanishing_are_repaired(kit, service):
    widget = await kit.create(Widget())
    service.objects[widget.id]["size"] = 7
    assert await widget.drift() == {"size": 7}
    assert await widget.repair() is Change.IN_PLACE
    assert service.objects[widget.id]["size"] == 1
    await widget.vanish()
    assert service.objects == {}
    assert await widget.repair() is Change.REPLACED


async def test_a_sample_reads_what_is_beside_it(kit):
    beside = {"first": Widget()}
    widget = await kit.create(Widget(name=get_attr("first", "status")), beside=beside)
    assert widget.properties["name"] == "ready"


async def test_whole_template_on_virtual_time(kit):
    began = kit.now()
    stack = await kit.apply(TEMPLATE, parameters={"count": 2})
    assert stack.outputs == {"values": ["v0", "v1"]}
    assert kit.now() - began >= 500
    plan = await stack.update(TEMPLATE, parameters={"count": 1})
    assert [step.path for step in plan.destroys] == ["group/1"]
    assert list(stack.resources) == ["group", "group/0"]
    assert stack.events[-1].status == "UPDATE_COMPLETE"


async def test_a_failed_step_raises_what_the_engine_does(kit):
    class Failing(Widget):
        async def check_complete(self, ctx):
            if ctx.action is Action.CREATE:
                raise ResourceError("it broke")
            return await super().check_complete(ctx)

    with pytest.raises(InvalidInput, match="no colour is named green"):
        await kit.create(Widget(colour="green"))
    with pytest.raises(StackFailed, match="it broke"):
        await kit.create(Failing())


async def test_each_step_is_planned_again(kit):
    class IgnoresUpdates(Widget):
        async def handle_update(self, ctx, old):
            pass

    widget = await kit.create(IgnoresUpdates())
    with pytest.raises(Violation, match=r"update subject \(size is 1, not 2\)"):
        await widget.update(IgnoresUpdates(size=2))


@pytest.mark.parametrize("with_inventory", [True, False])
async def test_teardown_finds_leftovers(service, with_inventory):
    inventory = (lambda: service.objects) if with_inventory else None
    with pytest.raises(Violation, match=r"(?s)rule 12 .*still there: .*w-1"):
        async with Kit(clients=[Api(service)], inventory=inventory) as kit:
            await kit.create(Undeletable())


async def test_teardown_spares_the_tests_objects_and_removes_the_retained(service, kit_options):
    async with Kit(**kit_options) as kit:
        service.objects["seed"] = {}
        made = await kit.create(Widget())
        kept = {"type": made.stack.resources["subject"].type, "deletion_policy": "Retain"}
        await (await kit.create(kept)).delete()
        assert len(service.objects) == 3
    assert list(service.objects) == ["seed"]


async def test_teardown_hides_no_error_of_the_test(kit_options):
    with pytest.raises(ZeroDivisionError):
        async with Kit(**kit_options) as kit:
            await kit.create(Undeletable())
            raise ZeroDivisionError


async def test_kits_share_one_clock(kit):
    async with Kit() as inner:
        await inner.apply(TEMPLATE, parameters={"count": 1})
        assert inner.now() == kit.now()
    with pytest.raises(RuntimeError, match="real_time"):
        await Kit(real_time=True).__aenter__()


async def test_an_exemption_needs_a_reason_and_is_reported(service):
    async with Kit(clients=[Api(service)]) as kit:
        for exempt in ({12: " "}, {1: "no"}, {99: "no"}):
            with pytest.raises(ValueError, match=r"reason|no type is exempt|not a valid"):
                await kit.check_contract(Undeletable(), exempt=exempt)
        with pytest.warns(UserWarning, match="Undeletable is exempt from rule (9|12): by design"):
            report = await kit.check_contract(
                Undeletable(), exempt={9: "by design", 12: "by design"}, faults=1
            )
    assert report.unchecked[Rule.UPDATE] == "no sample changes colour, size"
    assert report.unchecked[Rule.CREATE_ONCE] == "only 1 of the faults in each step"


async def test_each_older_version_needs_a_row(kit):
    class Renamed(Widget, schema_version=2):
        @classmethod
        def upgrade(cls, version, properties, data):
            return {"name": properties["title"]}, data

    with pytest.raises(Violation, match="no row of schema version 1"):
        await kit.check_contract(Renamed(), faults=0)
    await kit.check_contract(Renamed(), older=[Stored(1, {"title": "w"})], faults=0)


async def test_an_author_may_say_how_an_object_vanishes(kit, service):
    removed = []

    def vanish(key):
        removed.append(service.objects.pop(key))

    await kit.check_contract(Widget(), vanish=vanish, faults=0)
    assert len(removed) == 2


async def test_a_blocking_client_on_a_thread_meets_faults_and_blocks_nothing(kit, service):
    class Threaded(Widget):
        async def handle_create(self, ctx):
            def post():
                time.sleep(0)
                with httpx.Client(transport=httpx.MockTransport(service)) as http:
                    return http.post("http://widgets.test/widgets", json=self.body(ctx)).json()

            return (await anyio.to_thread.run_sync(post))["id"]

    report = await kit.check_contract(Threaded(), faults=2)
    assert "create: the reply was lost to POST /widgets in Threaded.handle_create" in report.faults


async def test_faults_reach_respx(service, respx_mock):
    respx_mock.route(host="widgets.test").mock(side_effect=service)
    api = Api(service)
    async with httpx.AsyncClient(base_url="http://widgets.test", verify=False) as api.http:
        async with Kit(clients=[api], inventory=lambda: service.objects) as kit:
            report = await kit.check_contract(Widget(), faults=3)
        assert any("the reply was lost to POST" in each for each in report.faults)
        assert await api.call("GET", "/widgets") == []


async def test_a_stop_loses_what_was_not_saved(kit):
    """Or the faults would prove nothing."""
    calls = []

    class Counting(Resource, create_grace=0):
        async def handle_create(self, ctx):
            calls.append("create")
            return "c"

        async def handle_delete(self, ctx):
            pass

        async def find_created(self, ctx):
            calls.append(("find", ctx.id))

    await kit.check_contract(Counting(), faults=1)
    assert calls[-3:] == ["create", ("find", ""), "create"]


def test_pytest_lists_exemptions_and_loads_the_kit_only_on_demand(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "assert 'stoker.testing.kit' not in sys.modules and 'stoker.plugin' not in sys.modules\n"
        "async def test_it(kit):\n"
        "    await kit.check_contract({'type': 'OS::Heat::None'}, exempt={13: 'why not'})\n"
    )
    plugins = ("-p", "pytest_asyncio.plugin", "-p", "stoker.testing.fixtures")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--asyncio-mode=auto", *plugins],
        cwd=tmp_path,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "Nothing is exempt from rule 13: why not" in done.stdout


def test_a_virtual_clock_refuses_a_loop_that_has_no_selector(monkeypatch):
    monkeypatch.setattr(asyncio, "get_running_loop", asyncio.AbstractEventLoop)
    with pytest.raises(RuntimeError, match="asyncio's own loop, and not AbstractEventLoop"):
        VirtualClock().__enter__()
