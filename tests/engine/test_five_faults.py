"""The five faults that Heat shipped. docs/guarantees.md tells of each."""

import anyio
import pytest

from tests.engine.support import attr, hot, of, ref, steps, thing

BOOT = of("OS::Heat::Delay", {"depends_on": "server"}, min_wait=30)


async def test_a_stack_deleted_while_it_scales_out_leaves_no_server(lab):
    fleet = of("OS::Heat::AutoScalingGroup", min_size=0, max_size=9, resource=of("member.yaml"))
    grow = of(
        "OS::Heat::ScalingPolicy",
        auto_scaling_group_id=ref("web"),
        adjustment_type="change_in_capacity",
        scaling_adjustment=5,
    )
    await lab.apply(
        hot(web=fleet, grow=grow), files={"member.yaml": hot(server=thing(), boot=BOOT)}
    )
    await lab.engine.signal("s", "grow")
    await anyio.sleep(5)
    assert len(lab.cloud.objects) == 5
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize(
    ("before", "after"),
    [("My::Server", "Sim::Thing"), ("Sim::OldThing", "Sim::Thing"), ("My::Web", "My::App")],
)
async def test_a_new_name_for_the_same_type_replaces_nothing(lab, before, after):
    registry = {"My::Server": "Sim::Thing", "My::Web": "web.yaml", "My::App": "web.yaml"}
    given = {
        "environments": [{"resource_registry": registry}],
        "files": {"web.yaml": hot(t=thing())},
    }
    await lab.apply(hot(r=of(before)), **given)
    ids = await lab.ids()
    assert (await lab.plan(hot(r=of(after)), **given)).empty
    await lab.apply(hot(r=of(after)), **given)
    assert await lab.ids() == ids
    assert (await lab.engine.resource("s", "r")).type == after


async def test_an_update_finishes_a_stack_whose_nested_stack_was_never_made(lab):
    def template(fail):
        gate = of("OS::Heat::TestResource", fail=fail)
        return hot(gate=gate, app=of("app.yaml", {"depends_on": "gate"}))

    files = {"app.yaml": hot(server=thing())}
    assert (await lab.attempt(template(True), files=files)).status == "CREATE_FAILED"
    assert await lab.statuses() == {"app": "INIT_COMPLETE", "gate": "CREATE_FAILED"}
    await lab.apply(template(False), files=files)
    assert (await lab.statuses())["app/server"] == "CREATE_COMPLETE"


async def test_a_name_is_an_id_by_the_time_an_update_sees_it(lab):
    await lab.apply(hot(t=thing(zone="north")))
    await lab.apply(hot(t=thing(zone="south", size=2)))
    assert (await lab.fields("t"))["zone"] == "zone-2"
    assert (await lab.plan(hot(t=thing(zone="zone-2", size=2)))).empty


async def test_a_change_in_a_file_alone_is_applied_and_rolled_back(lab):
    def files(note, **more):
        inner = hot({"size": attr("t", "size")}, t=thing(note={"get_file": "note.txt"}), **more)
        return {"inner.yaml": inner, "note.txt": note}

    root = hot(app=of("inner.yaml"))
    await lab.apply(root, files=files("one"))
    assert steps(await lab.plan(root, files=files("two"))) == [
        ("app", "update"),
        ("app/t", "update"),
    ]
    await lab.apply(root, files=files("two"))
    assert (await lab.fields("app/t"))["note"] == "two"

    bad = of("OS::Heat::TestResource", {"depends_on": "t"}, fail=True)
    result = await lab.attempt(root, files=files("three", bad=bad), rollback=True)
    assert result.status == "ROLLBACK_COMPLETE"
    assert [each.path for each in result.failures] == ["app/bad"]
    assert (await lab.fields("app/t"))["note"] == "two"
