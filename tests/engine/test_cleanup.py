"""The three rules that keep clean-up safe. The model cloud records any delete of what is in use."""

import pytest

from stoker.plugin import NotFound, Refused
from tests.engine.support import attr, hot, of, ref, steps, thing, value
from tests.simulation.cloud import Thing

GIVEN = {"given": {"type": "json", "default": []}}


async def refuse(self, ctx, *_):
    raise Refused("not today")


async def test_a_failed_update_still_guards_what_it_used_and_what_it_was_to_use(lab, monkeypatch):
    await lab.apply(hot(a=thing(), b=thing(), user=thing(uses=[ref("a")])))
    monkeypatch.setattr(Thing, "handle_update", refuse)
    await lab.attempt(hot(b=thing(), user=thing(uses=[ref("b")])))
    assert (await lab.engine.resource("s", "user")).requires == ("a", "b")
    assert len(lab.cloud.objects) == 3
    await lab.delete()
    assert not lab.cloud.objects


async def test_a_kept_resource_drops_the_edges_that_it_no_longer_needs(lab):
    await lab.apply(hot(a=thing(), b=thing({"depends_on": "a"})))
    await lab.apply(hot(b=thing()))
    assert len(lab.cloud.objects) == 1


async def test_an_original_outlives_a_successor_that_fails(lab, monkeypatch):
    await lab.apply(hot(t=thing()))
    original = await lab.ids()
    with monkeypatch.context() as patch:
        patch.setattr(Thing, "handle_create", refuse)
        await lab.attempt(hot(t=thing(shape=1)))
    assert steps(await lab.plan(hot(t=thing()))) == [("t", "restore")]
    await lab.apply(hot(t=thing()))
    assert await lab.ids() == original


@pytest.mark.parametrize("between", ["value", "entry", "exit"])
async def test_an_id_that_a_value_passed_on_is_safe_until_its_last_user_is_updated(lab, between):
    slow = of("OS::Heat::TestResource", value={"get_param": "shape"}, wait_secs=10)
    parameters = {"shape": {"type": "number"}}
    port = thing(shape={"get_param": "shape"})

    def user(ids):
        return {"slow": slow, "user": thing({"depends_on": "slow"}, uses=ids)}

    child, passed = of("child.yaml", shape={"get_param": "shape"}), [ref("port")]
    resources, inner = {
        "value": ({"port": port, "v": value(passed), **user(attr("v", "value"))}, hot()),
        "entry": (
            {"port": port, "c": of("child.yaml", shape={"get_param": "shape"}, given=passed)},
            hot(None, parameters | GIVEN, **user({"get_param": "given"})),
        ),
        "exit": (
            {"c": child, **user(attr("c", "ids"))},
            hot({"ids": passed}, parameters, port=port),
        ),
    }[between]
    template = hot(None, parameters, **resources)
    for shape in (0, 10):
        await lab.apply(template, files={"child.yaml": inner}, parameters={"shape": shape})
    assert len(lab.cloud.objects) == 2


async def test_something_unique_is_released_before_its_successor_is_made(lab):
    await lab.apply(hot(t=thing(key="k"), user=thing(uses=[ref("t")])))
    await lab.apply(hot(t=thing(key="k", shape=1), user=thing(uses=[ref("t")])))
    assert [each.fields["key"] for each in lab.cloud.objects.values()] == [None, "k"]


async def test_a_renamed_resource_takes_what_the_old_name_held(lab):
    await lab.apply(hot(old=thing(key="k")))
    await lab.apply(hot(new=thing(key="k")))
    assert list(await lab.ids()) == ["new"]


async def test_an_id_that_the_successor_shares_is_not_deleted(lab, monkeypatch):
    await lab.apply(hot(t=thing()))
    (physical_id,) = lab.cloud.objects

    async def create_the_same(self, ctx):
        return physical_id

    monkeypatch.setattr(Thing, "handle_create", create_the_same)
    await lab.apply(hot(t=thing(shape=1)))
    assert list(lab.cloud.objects) == [physical_id]


async def test_a_failed_delete_keeps_its_row_and_stops_only_what_it_uses(lab, monkeypatch):
    await lab.apply(hot(base=thing(), top=thing(uses=[ref("base")], size=1), other=thing()))
    delete = Thing.handle_delete

    async def refuse_the_top(self, ctx):
        await (refuse if self.size else delete)(self, ctx)

    with monkeypatch.context() as patch:
        patch.setattr(Thing, "handle_delete", refuse_the_top)
        result = await (await lab.engine.delete("s")).wait()
    assert [str(each) for each in result.failures] == ["top: not today"]
    assert await lab.statuses() == {"base": "CREATE_COMPLETE", "top": "DELETE_FAILED"}
    await (await lab.engine.recover("s")).outputs()
    assert not lab.cloud.objects


async def test_a_retained_nested_stack_lives_on_as_a_root_stack(lab):
    files = {
        "c.yaml": hot(
            {"size": attr("t", "size")}, {"n": {"type": "number"}}, t=thing(size={"get_param": "n"})
        )
    }
    await lab.apply(hot(c=of("c.yaml", {"deletion_policy": "Retain"}, n=3)), files=files)
    ids = await lab.ids()
    await lab.delete()
    (freed,) = await lab.engine.stacks()
    assert (freed.id, freed.outputs["size"].value) == (ids["c"], 3)
    assert (await lab.engine.plan(freed.name, existing=True)).empty
    await (await lab.engine.delete(freed.name)).outputs()
    assert not lab.cloud.objects


async def test_a_snapshot_comes_before_the_delete(lab):
    class Disk(Thing):
        async def handle_snapshot(self, ctx):
            lab.cloud.calls.append((ctx.action, ctx.path))

    lab.catalog.add_type("Sim::Disk", Disk)
    await lab.apply(hot(d=of("Sim::Disk", {"deletion_policy": "Snapshot"})))
    await lab.delete()
    assert [action for action, _ in lab.cloud.calls] == ["CREATE", "SNAPSHOT", "DELETE"]


async def test_a_plan_says_where_the_old_object_must_go_first(lab):
    class Rigid(Thing):
        def can_release(self):
            return False

    lab.catalog.add_type("Sim::Rigid", Rigid)
    await lab.apply(hot(t=of("Sim::Rigid", key="k")))
    plan = await lab.plan(existing=True, replace=["t"])
    assert plan.steps[0].deleted_for == "t"
    await (await lab.engine.start(plan)).outputs()
    assert [action for action, _ in lab.cloud.calls] == ["CREATE", "DELETE", "CREATE"]


@pytest.mark.parametrize("mishap", ["no snapshot", "no delete"])
async def test_no_delete_goes_ahead_without_a_snapshot_of_its_own(lab, mishap):
    story = []

    class Disk(Thing):
        async def handle_snapshot(self, ctx):
            story.append("snapshot")
            if mishap == "no snapshot" and len(story) == 1:
                raise NotFound("there is no backup service")

        async def handle_delete(self, ctx):
            await (refuse if len(story) == 1 else Thing.handle_delete)(self, ctx)

    lab.catalog.add_type("Sim::Disk", Disk)
    await lab.apply(hot(d=of("Sim::Disk", {"deletion_policy": "Snapshot"})))
    assert (await (await lab.engine.delete("s")).wait()).status == "DELETE_FAILED"
    await lab.delete()
    assert story == ["snapshot"] * 2


async def test_an_object_that_refused_its_delete_can_be_restored(lab, monkeypatch):
    await lab.apply(hot(c=of("c.yaml")), files={"c.yaml": hot(t=thing())})
    ids = await lab.ids()
    monkeypatch.setattr(Thing, "handle_delete", refuse)
    await (await lab.engine.delete("s")).wait()
    await lab.apply(existing=True)
    assert await lab.ids() == ids


async def test_a_retained_nested_stack_blocks_no_other_delete(lab):
    kept = of("kept.yaml", {"deletion_policy": "Retain", "depends_on": "base"})
    files = {"kept.yaml": hot(t=thing()), "outer.yaml": hot(base=thing(), kept=kept)}
    await lab.apply(hot(outer=of("outer.yaml")), files=files)
    await lab.delete()
    assert len(lab.cloud.objects) == 1


async def test_a_key_is_taken_from_a_dependant(lab):
    await lab.apply(hot(a=thing(), b=thing({"depends_on": "a"}, key="k")))
    await lab.apply(hot(a=thing(key="k"), b=thing({"depends_on": "a"})))
    assert [(await lab.fields(path))["key"] for path in "ab"] == ["k", None]
