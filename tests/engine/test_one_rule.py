"""Counting, retrying and removing each have one rule, which a plan and its run share."""

import copy
import dataclasses
import gc
import pickle
from typing import Annotated

import pytest

from stoker import InvalidInput, Limits, Missing
from stoker.converge.planner import cache
from stoker.plugin import Ambiguous, Busy, Resolve, prop
from tests.engine.support import hot, of, steps, thing
from tests.simulation.cloud import Thing


def groups(*counts):
    member = {"type": "OS::Heat::None"}
    return {
        f"g{number}": of("OS::Heat::ResourceGroup", count=count, resource_def=member)
        for number, count in enumerate(counts)
    }


@pytest.mark.parametrize("order", [1, -1])
async def test_a_stack_within_the_limit_passes_in_any_order(lab, order):
    goal = hot(**groups(*[*[100] * 3, *[1] * 8][::order]))
    plan = await lab.engine.tenant("t", limits=Limits(resources=319)).plan("s", goal)
    assert len(plan.steps) == 319
    with pytest.raises(InvalidInput, match='"resources"'):
        await lab.engine.tenant("t", limits=Limits(resources=318)).plan("s", goal)


async def test_one_template_is_counted_again_under_another_registry(lab):
    files = {"holder.yaml": hot(x=of("Site::Part")), "big.yaml": hot(**groups(100))}
    registry = {
        "Site::Part": "OS::Heat::None",
        "resources": {"a": {"x": {"Site::Part": "big.yaml"}}},
    }
    goal = hot(**{name: of("holder.yaml") for name in "abcd"})
    tenant = lab.engine.tenant("t", limits=Limits(resources=109))
    plan = await tenant.plan("s", goal, files=files, environments=[{"resource_registry": registry}])
    assert len(plan.steps) == 109


@pytest.fixture
def busy_until(lab):
    """Sets the time until which the look-up of `Slow`'s name is busy, from its first call."""
    seconds = []

    async def find(session, name):
        seconds.append(session.now())
        if session.now() < seconds[1] + seconds[0]:
            raise Busy("the service is away")
        return "id"

    class Slow(Thing):
        name: Annotated[str, Resolve(find)] = prop("A name.")

    lab.catalog.add_type("Sim::Slow", Slow)
    return seconds.append


async def test_a_look_up_waits_for_a_busy_service_as_a_handler_does(lab, busy_until):
    busy_until(10)
    await lab.apply(hot(a=of("Sim::Slow", name="n")))
    assert (await lab.fields("a"))["name"] == "id"


async def test_a_run_waits_for_a_busy_look_up_until_the_time_limit(lab, busy_until):
    busy_until(1000)
    await lab.apply(hot(first=thing(), a=of("Sim::Slow", name={"get_resource": "first"})))
    assert lab.clock.elapsed > 1000


async def test_a_plan_waits_for_a_busy_look_up_for_two_minutes(lab, busy_until):
    busy_until(1000)
    with pytest.raises(InvalidInput, match="timed out after 120 s; last: the service is away"):
        await lab.plan(hot(a=of("Sim::Slow", name="n")))


@pytest.mark.parametrize(("stale", "status"), [(1, "CREATE_COMPLETE"), (9, "CREATE_FAILED")])
async def test_a_name_that_two_own_objects_seem_to_have_is_asked_for_once_more(lab, stale, status):
    """One of them may have been renamed while the first answer was on its way."""
    answers = []

    async def find(session, both):
        answers.append(both.split())
        if len(answers) <= stale:
            raise Ambiguous("thing", "shared", both.split())
        return both.split()[0]

    class User(Thing):
        name: Annotated[str, Resolve(find)] = prop("A name.")

    lab.catalog.add_type("Sim::User", User)
    both = {"list_join": [" ", [{"get_resource": "a"}, {"get_resource": "b"}]]}
    await lab.attempt(hot(a=thing(), b=thing(), user=of("Sim::User", name=both)))
    assert ((await lab.statuses())["user"], len(answers)) == (status, 2)


@pytest.fixture
async def external(lab):
    """The stack has `a`, and `b` has the same object as its `external_id`."""
    await lab.apply(hot(a=thing()))
    definition = thing({"external_id": (await lab.ids())["a"]})
    await lab.apply(hot(a=thing(), b=definition))
    return definition


async def test_a_row_whose_object_lives_on_is_no_destruction(lab, external):
    assert steps(await lab.plan(hot(b=external))) == [("a", "retain")]
    await lab.apply(hot(b=external), no_destroy=True)
    assert len(lab.cloud.objects) == 1


async def test_a_shared_object_is_deleted_if_both_its_rows_leave(lab, external):
    plan = await lab.plan(hot())
    assert steps(plan) == [("a", "delete"), ("b", "retain")]
    await (await lab.engine.start(plan)).outputs()
    assert not lab.cloud.objects


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
async def test_a_plan_is_plain_data(lab, duplicate):
    plan, unsaved = await lab.plan(hot(a=thing())), await lab.plan(hot(b=thing()), save=False)
    assert dataclasses.asdict(plan)["steps"][0].path == "a"
    assert set(vars(plan)) == plan.to_json().keys() - {"format"}
    assert duplicate(plan) == plan
    with pytest.raises(Missing, match="plan again"):
        await lab.engine.start(duplicate(unsaved))
    await (await lab.engine.start(duplicate(plan))).outputs()


async def test_a_plans_cache_is_freed_with_the_plan(lab):
    key = id(plan := await lab.plan(hot(a=thing())))
    assert key in cache._BY_PLAN
    del plan
    gc.collect()
    assert key not in cache._BY_PLAN
