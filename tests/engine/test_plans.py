import asyncio
import gc
import json

import pytest

from stoker import Conflict, Difference, InvalidInput, Missing, Plan, StalePlan
from stoker.ledger.records import Row
from stoker.plugin import Refused
from tests.engine.support import attr, hot, of, ref, steps, thing, value
from tests.simulation import cloud


def through_json(plan):
    return Plan.from_json(json.loads(json.dumps(plan.to_json())))


async def test_a_plan_says_which_property_forces_a_replacement(lab):
    await lab.apply(hot(t=thing()))
    (step,) = (await lab.plan(hot(t=thing(size=1, shape=2)))).steps
    assert step.differences == (
        Difference("shape", 0, 2, forces_replacement=True),
        Difference("size", 0, 1),
    )


async def test_what_depends_on_an_unknown_value_may_change(lab):
    def template(shape):
        users = {"soft": thing(uses=[ref("t")]), "hard": thing(pinned=[ref("t")])}
        return hot(
            {"id": ref("t")}, t=thing(shape=shape), after=thing({"depends_on": "t"}), **users
        )

    await lab.apply(template(0))
    plan = await lab.plan(template(1))
    assert steps(plan) == [("hard", "replace?"), ("soft", "update?"), ("t", "replace")]
    assert [(each.new, each.known) for each in plan.outputs] == [("(known after apply)", False)]


async def test_a_value_that_can_be_predicted_makes_the_plan_certain(lab):
    await lab.apply(hot(v=value(1), t=thing(shape=attr("v", "value"))))
    plan = await lab.plan(hot(v=value(2), t=thing(shape=attr("v", "value"))))
    assert steps(plan) == [("t", "replace"), ("v", "update")]


async def test_a_group_of_unknown_size_is_open(lab):
    def template(size):
        group = of("OS::Heat::ResourceGroup", count=attr("t", "size"), resource_def=thing())
        return hot(t=thing(size=size), g=group)

    await lab.apply(template(1))
    plan = await lab.plan(template(2))
    assert steps(plan) == [("g", "update?"), ("g/0", "delete?"), ("t", "update")]
    assert plan.steps[0].open
    await (await lab.engine.start(plan)).outputs()
    assert len(lab.cloud.objects) == 3


async def test_true_is_not_one(lab):
    await lab.apply(hot(v=value([1])))
    assert await lab.apply(hot({"o": attr("v", "value", 0)}, v=value([True]))) == {"o": True}
    assert (await lab.engine.outputs("s"))["o"].value is True


async def test_a_plan_lists_parameters_that_fall_back_and_policies_that_change(lab):
    parameters = {"n": {"type": "number", "default": 1}, "m": {"type": "number", "default": 1}}
    await lab.apply(hot(None, parameters, t=thing()), parameters={"n": "5", "m": 1})
    plan = await lab.plan(hot(None, parameters, t=thing({"deletion_policy": "Retain"})))
    assert plan.reverted == (Difference("n", 5, 1),)
    assert plan.steps[0].differences == (Difference("(deletion_policy)", "Delete", "Retain"),)


async def test_a_saved_plan_is_carried_out_by_another_engine(lab):
    await lab.apply(hot(t=thing()))
    plan = await lab.plan(hot(t=thing(shape=1)))
    assert through_json(plan) == plan
    async with lab.new_engine() as other:
        await (await other.start(through_json(plan))).outputs()
    assert (await lab.fields("t"))["shape"] == 1


async def test_a_stale_plan_says_what_moved(lab):
    await lab.apply(hot(t=thing()))
    plan = await lab.plan(hot())
    await lab.apply(hot(t=thing(size=1)))
    with pytest.raises(StalePlan, match="t: size was 0, and is now 1"):
        await lab.engine.start(plan)


async def test_a_saved_plan_is_refused_if_a_name_has_changed_its_meaning(lab, monkeypatch):
    plan = through_json(await lab.plan(hot(t=thing())))
    monkeypatch.setitem(cloud.ZONES, "north", "zone-9")
    with pytest.raises(StalePlan, match=r't: zone was to .*"zone-1", and would now .*"zone-9"'):
        await lab.engine.start(plan)


async def test_a_plan_needs_its_own_ledger(lab):
    with pytest.raises(Missing, match="another state"):
        await lab.engine.start(through_json(await lab.plan(hot(), save=False)))
    with pytest.raises(InvalidInput, match="not a saved plan"):
        Plan.from_json({"format": 1})


def corrupted(data):
    """Copies in each of which one value, at any depth, has become a list of lists."""
    for key in data if isinstance(data, dict) else range(len(data)):
        is_checked = isinstance(data[key], dict | list) and key not in ("before", "after")
        inner = corrupted(data[key]) if is_checked else ()
        for wrong in ([[]], *inner) if key not in ("old", "new") else ():
            copy = data.copy()
            copy[key] = wrong
            yield copy


async def test_every_field_of_a_saved_plan_is_checked(lab):
    await lab.apply(hot(v=value(1), t=thing()))
    template = hot({"o": 1}, v=value(2), u=thing())
    plan = await lab.plan(template, environments=[{"parameter_defaults": {"unused": 1}}])
    assert plan.warnings and plan.outputs and plan.suggested_moves
    for each in [*corrupted(plan.to_json()), plan.to_json() | {"_goal": 1}]:
        with pytest.raises(InvalidInput):
            Plan.from_json(each)


async def test_a_run_destroys_nothing_that_its_plan_did_not_list(lab, monkeypatch):
    await lab.apply(hot(t=thing()))
    ids, plan = await lab.ids(), await lab.plan(hot(t=thing(size=1)))
    monkeypatch.setattr(cloud.Thing, "needs_replacement", lambda self, old: "a change of heart")
    result = await (await lab.engine.start(plan)).wait()
    assert "the plan did not list that" in result.reason
    assert await lab.ids() == ids


async def test_a_name_keeps_its_id_until_a_new_object_is_made(lab, monkeypatch):
    await lab.apply(hot(t=thing()))
    monkeypatch.setitem(cloud.ZONES, "north", "zone-9")
    monkeypatch.setitem(cloud.ZONES, "old", "zone-1")
    await lab.apply(hot(t=thing(size=1)))
    assert (await lab.fields("t"))["zone"] == "zone-1"
    await lab.apply(hot(t=thing(shape=1)))
    assert (await lab.fields("t"))["zone"] == "zone-9"


async def test_the_short_preflight_refuses_a_plan(lab):
    class Named(cloud.Thing):
        async def preflight(self, ctx):
            raise Refused("the name is taken")

    lab.catalog.add_type("Sim::Named", Named)
    with pytest.raises(InvalidInput) as refusal:
        await lab.plan(hot(t=of("Sim::Named")))
    (fault,) = refusal.value.faults
    assert fault.message == "its create would fail: the name is taken"
    assert fault.location.path == "resources.t"


async def test_no_destroy_refuses_what_is_certain_and_stops_what_was_possible(lab):
    def template(size):
        return hot(t=thing(size=size), user=thing(shape=attr("t", "size")))

    await lab.apply(template(0))
    ids = await lab.ids()
    with pytest.raises(Conflict, match="delete user"):
        await lab.apply(hot(t=thing()), no_destroy=True)
    assert "--no-destroy" in (await lab.attempt(template(1), no_destroy=True)).reason
    assert await lab.ids() == ids


async def test_a_goal_can_be_conditional_on_the_last_one(lab):
    await lab.apply(hot(), if_revision="")
    seen = (await lab.engine.stack("s")).revision
    await lab.apply(hot(t=thing()), if_revision=seen)
    for stale in (seen, ""):
        with pytest.raises(StalePlan):
            await lab.apply(hot(), if_revision=stale)


async def test_a_new_environment_beats_a_stored_parameter(lab):
    template = hot({"n": {"get_param": "n"}}, {"n": {"type": "number"}})
    await lab.apply(template, parameters={"n": 1})
    assert await lab.apply(existing=True, environments=[{"parameters": {"n": 2}}]) == {"n": 2}


async def test_an_unknown_option_is_refused(lab):
    with pytest.raises(TypeError, match="rolback"):
        await lab.apply(hot(), rolback=True)


async def test_an_update_reads_the_ledger_once(lab, monkeypatch):
    await lab.apply(hot(a=value(1), b=value(2)))
    loads, load = [], lab.store.load
    monkeypatch.setattr(lab.store, "load", lambda key: loads.append(key) or load(key))
    assert await lab.apply(hot({"b": attr("b", "value")}, a=value(1), b=value(3))) == {"b": 3}
    assert len(loads) == 1


async def test_a_run_sees_what_was_done_since_its_plan(lab):
    await lab.apply(hot(a=value(1), b=value(2)))
    plan = await lab.plan(hot(a=value(1)))
    async with lab.new_engine() as other:
        await other.protect("s", "b")
    result = await (await lab.engine.start(plan, exact=False)).wait()
    assert "it is protected" in result.reason


async def test_a_plan_that_is_started_twice_starts_from_the_ledger_each_time(lab):
    await lab.apply(hot(a=value(1)))
    plan = await lab.plan(hot({"a": attr("a", "value")}, a=value(1), b=value(2)))
    await (await lab.engine.start(plan)).outputs()
    await lab.apply(hot(a=value(5)))
    assert await (await lab.engine.start(plan, exact=False)).outputs() == {"a": 1}
    assert (await lab.ids()).keys() == {"a", "b"}


async def test_a_runs_rows_are_freed_without_the_garbage_collector(lab):
    def rows():
        return sum(isinstance(each, Row) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = rows()
        await lab.apply(hot(a=thing(), b=thing(), c=value(ref("a"))))
        await asyncio.sleep(1)
        assert rows() == before
    finally:
        gc.enable()
