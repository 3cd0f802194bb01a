"""A resource moves from the stack `s` to the stack `data`, in one transaction."""

import itertools

import anyio
import pytest

from stoker import Conflict, Engine, InvalidInput, Missing, Plan, StalePlan
from stoker.plugin import Resource
from tests.engine.support import DELAY, attr, failing, hot, of, ref, steps, thing
from tests.simulation.cloud import Cloud, Thing
from tests.simulation.history import CrashingStore

KEY = of("OS::Heat::RandomString")
BOTH = {"/s/db": "db", "/s/key": "key"}
WHOLE = hot(
    {"key": attr("key", "value")},
    net=thing(),
    key=KEY,
    db=thing(pinned=[ref("net")]),
    app=thing(uses=[ref("db")]),
)


def data(ids, **more):
    return hot({"key": attr("key", "value")}, key=KEY, db=thing(pinned=[ids["net"]]), **more)


async def held(lab, name):
    found = await lab.engine.resources(name)
    return {each.path: each.physical_id for each in found if each.physical_id}


@pytest.fixture
async def ids(lab):
    await lab.apply(WHOLE)
    lab.cloud.calls.clear()
    return await lab.ids()


async def test_it_keeps_its_object_its_protection_and_its_secret(lab, ids):
    key = (await lab.engine.outputs("s"))["key"].value
    await lab.engine.protect("s")
    plan = await lab.engine.plan("data", data(ids), moves=BOTH)
    assert [(each.moved_from, each.op) for each in plan.steps] == [(each, "keep") for each in BOTH]
    assert await lab.ids() == ids and key not in str(plan.to_json())

    run = await lab.engine.start(Plan.from_json(plan.to_json()))
    assert await run.outputs() == {"key": key}
    assert (await lab.engine.outputs("data"))["key"].secret
    assert await held(lab, "data") == {"db": ids["db"], "key": ids["key"]}
    assert (await lab.ids()).keys() == {"net", "app"} and not lab.cloud.calls
    with pytest.raises(Conflict, match="protected"):
        await lab.engine.delete("data")
    assert (await lab.engine.history("s"))[-1].verb == "move"


async def test_the_first_stack_does_not_make_it_again(lab, ids):
    await (await lab.engine.apply("data", data(ids), moves=BOTH)).outputs()
    with pytest.raises(InvalidInput, match='moved to the stack "data"'):
        await lab.plan(existing=True)
    await lab.apply(hot(net=thing(), app=thing(uses=[ids["db"]])))
    assert not lab.cloud.calls
    assert steps(await lab.plan(hot(net=thing(), app=thing(uses=[ids["db"]]), db=thing()))) == [
        ("db", "create")
    ]


async def test_a_nested_stack_moves_with_its_members(lab):
    files = {"tier.yaml": hot(a=thing(), b=thing(uses=[ref("a")]))}
    tier = {"type": "tier.yaml"}
    await lab.apply(hot(tier=tier, last=thing({"depends_on": "tier"})), files=files)
    before, _ = await lab.ids(), lab.cloud.calls.clear()
    outer = {"outer.yaml": hot(inner=tier), **files}
    template = hot(outer={"type": "outer.yaml"})
    run = await lab.engine.apply("data", template, files=outer, moves={"/s/tier": "outer/inner"})
    await run.outputs()
    assert (await held(lab, "data"))["outer/inner/b"] == before["tier/b"] and not lab.cloud.calls
    assert (await lab.engine.plan("data", template, files=outer)).empty
    await lab.delete()
    assert len(lab.cloud.objects) == 2
    await (await lab.engine.delete("data")).outputs()
    assert not lab.cloud.objects


@pytest.mark.parametrize("how", ["rollback=True", "cancel", "rollback"])
async def test_a_rollback_moves_it_back(lab, ids, how):
    await (await lab.engine.apply("data", hot(own=thing()))).outputs()
    last = DELAY["resources"]["d"] if how == "cancel" else failing("db")
    template, rollback = data(ids, own=thing(), last=last), how == "rollback=True"
    run = await lab.engine.apply("data", template, moves=BOTH, rollback=rollback)
    if how == "cancel":
        await anyio.sleep(1)
        run = await run.cancel()
    elif how == "rollback":
        await run.wait()
        run = await lab.engine.rollback("data")
    assert (await run.wait()).status == "ROLLBACK_COMPLETE"
    assert (await held(lab, "data")).keys() == {"own"} and await lab.ids() == ids
    assert (await lab.plan(WHOLE)).empty
    await lab.delete()  # the model cloud objects if the order has been lost
    assert len(lab.cloud.objects) == 1


async def test_a_rollback_that_cannot_move_it_back_deletes_nothing(lab):
    await lab.apply(hot(db=thing()))
    await (await lab.engine.apply("data", hot())).outputs()
    template = hot(db=thing(), last=failing("db"))
    await (await lab.engine.apply("data", template, moves={"/s/db": "db"})).wait()
    await lab.delete()
    with pytest.raises(Missing, match="or back to"):
        await lab.engine.rollback("data")
    assert len(lab.cloud.objects) == 1


async def test_it_goes_back_with_its_deletion_policy(lab):
    await lab.apply(hot(db=thing({"deletion_policy": "Retain"})))
    template = hot(db=thing(), last=failing("db"))
    await (await lab.engine.apply("data", template, moves={"/s/db": "db"}, rollback=True)).wait()
    assert "db" in await lab.ids()
    await lab.delete()
    assert len(lab.cloud.objects) == 1


async def test_it_does_not_go_back_to_a_stack_that_would_delete_it(lab):
    await lab.apply(hot(db=thing()))
    await (await lab.engine.apply("data", hot())).outputs()
    template = hot(db=thing(), last=failing("db"))
    await (await lab.engine.apply("data", template, moves={"/s/db": "db"})).wait()
    await lab.apply(hot())
    with pytest.raises(Conflict, match="has been applied without it"):
        await lab.engine.rollback("data")


async def test_a_rollback_to_a_goal_that_has_it_makes_no_second_one(lab):
    await lab.apply(hot(db=thing()))
    options = {"refactors": {"moves": {"/s/db": "db"}}}
    first, second = (hot(db=thing(), last=failing("db"), **more) for more in ({}, {"b": thing()}))
    await (await lab.engine.apply("data", first, **options)).wait()
    await (await lab.engine.apply("data", second, rollback=True, **options)).wait()
    assert [*(await held(lab, "data")).values()] == [*lab.cloud.objects] == ["object-0"]


@pytest.mark.parametrize("change", [{"size": 2}, {"shape": 2}])
@pytest.mark.parametrize("path", ["db", "tier"])
async def test_it_cannot_change_in_the_apply_that_moves_it(lab, path, change):
    template = hot(db=thing(), tier={"type": "tier.yaml"})
    await lab.apply(template, files={"tier.yaml": hot(a=thing())})
    template = hot(**{path: thing(**change) if path == "db" else {"type": "tier.yaml"}})
    files = {"tier.yaml": hot(a=thing(**change))}
    with pytest.raises(InvalidInput, match="comes from another stack"):
        await lab.engine.plan("data", template, files=files, moves={f"/s/{path}": path})


async def test_the_revision_that_had_it_stays_refused(lab):
    await lab.apply(old := hot(db=thing()))
    await (await lab.engine.apply("data", old, moves={"/s/db": "db"})).outputs()
    await lab.apply(hot())
    for request in (lambda: lab.plan(old), lambda: lab.engine.plan_rollback("s")):
        with pytest.raises(InvalidInput, match='moved to the stack "data"'):
            await request()


async def test_a_signal_url_outlasts_the_move_and_the_first_stack(lab):
    lab.engine.set_signal_url(lambda stack, key: f"{stack}|{key}")
    template = hot(
        {"url": attr("up", "alarm_url")},
        group=of("OS::Heat::AutoScalingGroup", min_size=1, max_size=5, resource=thing()),
        up=of(
            "OS::Heat::ScalingPolicy",
            auto_scaling_group_id=ref("group"),
            adjustment_type="change_in_capacity",
            scaling_adjustment=1,
        ),
    )
    outputs, moves = await lab.apply(template), {"/s/group": "group", "/s/up": "up"}
    assert await (await lab.engine.apply("data", template, moves=moves)).outputs() == outputs
    await lab.delete()
    assert await lab.engine.addressee(*outputs["url"].split("|")) == ("default", "up")


async def test_a_kill_at_any_write_leaves_one_owner(lab):
    owners = set()
    for writes in itertools.count():
        await lab.apply(hot(db=thing(), key=KEY))
        before, store = await lab.ids(), CrashingStore(lab.store)
        store.writes_left, template = writes, hot(db=thing(), key=KEY)
        with store.crash_scope:
            options = {"catalog": lab.catalog, "clients": [lab.cloud], "clock": lab.clock}
            async with Engine(store, resume=False, **options) as engine:
                await (await engine.apply("data", template, moves=BOTH)).outputs()
        found = [await held(lab, name) for name in ("s", "data")]
        assert found in ([before, {}], [{}, before])
        owners.add(found.index(before))
        if store.crash_scope.cancel_called:
            await (await lab.engine.attend("data") or await lab.engine.check("data")).outputs()
        assert await held(lab, "data") == before and len(lab.cloud.objects) == 1
        await lab.delete()
        await (await lab.engine.delete("data")).outputs()
        if not store.crash_scope.cancel_called:
            break
    assert owners == {0, 1}


async def test_a_run_waits_for_the_other_stack_and_a_plan_does_not(lab):
    await lab.apply(hot(db=thing()))
    plan = await lab.engine.plan("data", hot(db=thing()), moves={"/s/db": "db"})
    busy = await lab.engine.apply("s", hot(db=thing(), **DELAY["resources"]))
    with pytest.raises(Conflict, match="being worked on"):
        await lab.engine.plan("data", hot(db=thing()), moves={"/s/db": "db"})
    await (await lab.engine.start(plan, exact=False)).outputs()
    assert (await busy.info()).phase == "succeeded" and "db" in await held(lab, "data")


async def test_a_saved_move_is_stale_once_the_resource_is_another(lab):
    await lab.apply(hot(db=thing()))
    plan = await lab.engine.plan("data", hot(db=thing()), moves={"/s/db": "db"})
    await lab.apply(existing=True, replace=["db"])
    with pytest.raises(StalePlan, match="db: its object was"):
        await lab.engine.start(plan)


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ({"/nobody/db": "db"}, 'no stack "nobody"'),
        ({"/s/bd": "db"}, 'no resource "bd"'),
        ({"/s": "db"}, "no resource"),
        ({"/": "db"}, "no stack"),
        ({"/data/own": "db"}, "same stack"),
        ({"/s/db": "own"}, "a resource already"),
        ({"own": "/s/new"}, "the stack that receives it"),
    ],
)
async def test_a_move_that_cannot_be_made_changes_nothing(lab, ids, moves, message):
    await (await lab.engine.apply("data", hot(own=thing()))).outputs()
    with pytest.raises((Conflict, Missing), match=message):
        await lab.engine.apply("data", hot(own=thing(), db=thing()), moves=moves)
    assert await lab.ids() == ids


async def test_a_tenant_cannot_take_from_another(lab, ids):
    with pytest.raises(Missing):
        await lab.engine.tenant("other").plan("data", hot(key=KEY), moves={"/s/key": "key"})
    stack_id = (await lab.engine.stack("s")).id
    with pytest.raises(Missing):
        await lab.engine.tenant("other").plan("d", hot(key=KEY), moves={f"/{stack_id}/key": "key"})


@pytest.mark.parametrize("way_on", ["attend", "apply"])
async def test_a_run_that_stops_just_short_of_its_end_asks_no_service_later(lab, way_on):
    class Scoped(Thing):
        async def get_scope(self, ctx):
            ctx.client(Cloud).calls.append("scope")
            return "home"

    class SlowToDelete(Resource, effect_free=True):
        async def handle_delete(self, ctx):
            deleting.set()
            await may_end.wait()

    deleting, may_end = anyio.Event(), anyio.Event()
    lab.catalog.add_type("Sim::Scoped", Scoped)
    lab.catalog.add_type("Sim::Slow", SlowToDelete)
    await lab.apply(template := hot(db=of("Sim::Scoped")))
    await (await lab.engine.apply("data", hot(old=of("Sim::Slow")))).outputs()
    lab.cloud.calls.clear()
    async with lab.new_engine(drain_timeout=1) as engine:
        await engine.apply("data", template, moves={"/s/db": "db"})
        await deleting.wait()
    may_end.set()
    again = lab.engine.attend("data") if way_on == "attend" else lab.engine.apply("data", template)
    await (await again).outputs()
    assert not lab.cloud.calls
    await lab.engine.plan("data", hot(db=of("Sim::Scoped"), more=of("Sim::Slow")))
    assert lab.cloud.calls == ["scope"]
