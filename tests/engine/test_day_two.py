"""Drift, hooks, signals, history and the order that types add."""

import anyio
import pytest

from stoker import Conflict, Difference, InvalidInput, Limits, Missing, Rejected, Retention
from stoker.plugin import Attribute
from tests.engine.support import attr, failing, hot, of, ref, steps, thing, value
from tests.simulation.cloud import Thing


def registry(**resources):
    return [{"resource_registry": {"resources": resources}}]


async def waiting(lab):
    await anyio.sleep(5)
    return [(each.path, each.hook) for each in (await lab.engine.stack("s")).waiting]


async def test_check_shows_drift_and_refresh_repairs_it(lab):
    await lab.apply(hot(drifts=thing(), goes=thing(), user=thing(uses=[ref("goes")])))
    (await lab.fields("drifts"))["size"] = 9
    lab.cloud.vanish((await lab.ids())["goes"])
    result = await (await lab.engine.check("s")).wait()
    assert sorted(map(str, result.failures)) == [
        "drifts: it has drifted: size",
        "goes: it has vanished",
    ]
    assert (await lab.engine.resource("s", "drifts")).drift == (
        Difference("size", 9, 0, drifted=True),
    )

    assert (await lab.plan(existing=True)).empty
    plan = await lab.plan(existing=True, refresh=True)
    assert steps(plan) == [("drifts", "update"), ("goes", "replace"), ("user", "update?")]
    await (await lab.engine.start(plan)).outputs()
    assert (await lab.fields("drifts"))["size"] == 0
    assert (await lab.fields("user"))["uses"] == [(await lab.ids())["goes"]]
    assert (await (await lab.engine.check("s")).wait()).status == "CHECK_COMPLETE"


async def test_a_live_attribute_is_read_again_only_where_it_is_used(lab):
    reads = []

    class Gauge(Thing):
        attributes = {"size": Attribute("It moves.", live=True)}

        async def read(self, ctx):
            reads.append(ctx.path)
            return await super().read(ctx)

    lab.catalog.add_type("Sim::Gauge", Gauge)
    template = hot(
        {"o": attr("v", "value")},
        a=of("Sim::Gauge"),
        b=of("Sim::Gauge"),
        v=value(attr("a", "size")),
    )
    await lab.apply(template)
    (await lab.fields("a"))["size"], reads[:] = 5, []
    assert await lab.apply(template) == {"o": 5}
    assert set(reads) == {"a"}


@pytest.mark.parametrize("when", ["pre", "post"])
async def test_hooks_hold_each_action_until_they_are_cleared(lab, when):
    hooks = registry(t={"hooks": [f"{when}-{action}" for action in ("create", "update", "delete")]})
    for done, (action, size) in enumerate([("create", 0), ("update", 1), ("delete", None)]):
        template = hot() if size is None else hot(t=thing(size=size))
        run = await lab.engine.apply("s", template, environments=hooks)
        assert await waiting(lab) == [("t", f"{when}-{action}")]
        assert len(lab.cloud.calls) == done + (when == "post")
        with pytest.raises(Conflict, match="not waiting"):
            await lab.engine.clear_hook("s", "other")
        await lab.engine.clear_hook("s", "t")
        await run.outputs()


async def test_a_hook_on_a_nested_stack_holds_a_change_that_is_only_within_it(lab):
    hooks, root = registry(c={"hooks": "pre-update"}), hot(c=of("c.yaml"))
    await lab.apply(root, environments=hooks, files={"c.yaml": hot(t=thing())})
    run = await lab.engine.apply("s", existing=True, files={"c.yaml": hot(t=thing(size=1))})
    assert await waiting(lab) == [("c", "pre-update")]
    await lab.engine.signal("s", "c", {"unset_hook": "pre-update"})
    await run.outputs()


async def test_a_hook_outlasts_a_crash(lab):
    request = {"template": hot(t=thing()), "environments": registry(t={"hooks": "post-create"})}
    async with lab.crashing_engine() as engine:
        await engine.apply("s", **request)
        await anyio.sleep(5)
    await lab.engine.apply("s", **request)
    assert await waiting(lab) == [("t", "post-create")]


async def test_a_signal_from_another_engine_ends_a_wait(lab):
    wait = of("OS::Heat::WaitCondition", handle=ref("handle"), timeout=600)
    template = hot(
        {"data": attr("wait", "data")}, handle=of("OS::Heat::WaitConditionHandle"), wait=wait
    )
    run = await lab.engine.apply("s", template)
    assert await waiting(lab) == [("wait", "")]
    async with lab.new_engine() as other:
        with pytest.raises(Rejected, match="takes no signals"):
            await other.signal("s", "wait")
        await other.signal("s", "handle", {"data": "ready"})
    assert await run.outputs() == {"data": '{"1": "ready"}'}
    assert lab.clock.elapsed < 20


async def test_a_deployment_waits_for_its_outputs(lab):
    config = of("OS::Heat::SoftwareConfig", config="run", outputs=[{"name": "result"}])
    deployment = of("OS::Heat::SoftwareDeployment", config=ref("config"), server="a-server")
    run = await lab.engine.apply("s", hot({"o": attr("d", "result")}, config=config, d=deployment))
    assert await waiting(lab) == [("d", "")]
    await lab.engine.signal("s", "d", {"result": 42, "deploy_status_code": 0})
    assert await run.outputs() == {"o": 42}


async def test_an_update_handle_is_made_anew_by_each_goal(lab):
    await lab.apply(hot(h=of("OS::Heat::UpdateWaitConditionHandle")))
    ids = await lab.ids()
    await lab.apply(existing=True)
    assert await lab.ids() != ids


async def test_scaling_updates_what_reads_the_group_and_replaces_nothing(lab):
    policy = {"auto_scaling_group_id": ref("g"), "adjustment_type": "exact_capacity"}
    template = hot(
        g=of("OS::Heat::AutoScalingGroup", min_size=1, max_size=3, resource=thing()),
        up=of("OS::Heat::ScalingPolicy", scaling_adjustment=3, **policy),
        down=of("OS::Heat::ScalingPolicy", scaling_adjustment=1, **policy),
        pool=thing(uses=attr("g", "refs")),
        sick=thing(),
    )
    await lab.apply(template)
    await lab.engine.mark_unhealthy("s", "sick")
    ids = await lab.ids()
    for direction, size in (("up", 3), ("down", 1), ("up", 3)):
        await (await lab.engine.signal("s", direction)).outputs()
        assert len((await lab.fields("pool"))["uses"]) == size == len(lab.cloud.objects) - 2
    assert (await lab.ids())["sick"] == ids["sick"]
    assert steps(await lab.plan(template)) == [("sick", "replace")]


@pytest.mark.parametrize("member", [thing(), of("three.yaml")], ids=["leaves", "templates"])
async def test_a_signal_that_goes_past_a_limit_is_undone(lab, member):
    fleet = hot(g=of("OS::Heat::AutoScalingGroup", min_size=1, max_size=50, resource=member))
    files = {"three.yaml": hot(a=thing(), b=thing(), c=thing())}
    tenant = lab.engine.tenant("default", limits=Limits(resources=9), share_credentials=True)

    async def grow(by):
        signal = {"adjustment_type": "change_in_capacity", "scaling_adjustment": by}
        return await (await tenant.signal("s", "g", signal)).wait()

    await (await tenant.apply("s", fleet, files=files)).outputs()
    each = len(lab.cloud.objects)
    for _ in range(2):
        assert "limit" in (await grow(8 // each)).reason
    await (await tenant.apply("s", fleet, files=files)).outputs()
    assert len(lab.cloud.objects) == each
    assert not (await grow(1)).failures
    assert len(lab.cloud.objects) == 2 * each


async def test_a_scale_in_keeps_a_member_whose_user_cannot_be_updated(lab):
    fleet = of(
        "OS::Heat::AutoScalingGroup", min_size=0, max_size=2, desired_capacity=2, resource=thing()
    )
    await lab.apply(hot(g=fleet, rigid=thing(pinned=attr("g", "refs"))))
    shrink = {"adjustment_type": "exact_capacity", "scaling_adjustment": 1}
    await (await lab.engine.signal("s", "g", shrink)).outputs()
    assert len(lab.cloud.objects) == 3
    assert steps(await lab.plan(existing=True)) == [("g/0", "delete"), ("rigid", "replace")]
    await lab.apply(existing=True)
    assert len(lab.cloud.objects) == 2


async def test_a_rolling_update_cleans_up_after_each_batch(lab):
    def template(shape):
        policy = {"update_policy": {"rolling_update": {"max_batch_size": 1}}}
        return hot(
            g=of("OS::Heat::ResourceGroup", policy, count=3, resource_def=thing(shape=shape))
        )

    await lab.apply(template(0))
    lab.cloud.calls.clear()
    await lab.apply(template(1), rollback=True)
    assert [action for action, _ in lab.cloud.calls] == ["CREATE", "DELETE"] * 3


async def test_history_diff_and_rollback(lab):
    template = hot(
        None, {"n": {"type": "number"}}, t=thing(size={"get_param": "n"}, note={"get_file": "f"})
    )
    for n in (1, 2, 3):
        await lab.apply(template, parameters={"n": n}, files={"f": f"text {n}"})
    first = (await lab.engine.history("s"))[0].revision
    diff = await lab.engine.diff("s")
    assert diff.parameters == (Difference("n", 2, 3),)
    assert diff.files["f"].endswith("-text 2\n+text 3")
    await (await lab.engine.rollback("s")).outputs()
    assert (await lab.fields("t"))["note"] == "text 2"
    await (await lab.engine.rollback("s", first[:6])).outputs()
    assert (await lab.fields("t"))["size"] == 1
    with pytest.raises(Missing, match="no revision"):
        await lab.engine.rollback("s", "zzz")


async def test_old_revisions_and_events_are_pruned_but_not_the_last_good_one(lab):
    async with lab.new_engine(retention=Retention(goals=2, events=5)) as engine:
        await (await engine.apply("s", hot(t=thing()))).outputs()
        for n in range(6):
            await (
                await engine.apply("s", hot(t=of("OS::Heat::TestResource", fail=True, value=n)))
            ).wait()
    history = await lab.engine.history("s")
    assert [each.phase for each in history] == ["succeeded", *["failed"] * 6]
    assert [bool(each.revision) for each in history] == [True, *[False] * 4, True, True]
    assert 5 <= len(await lab.events()) < 15
    await (await lab.engine.rollback("s")).outputs()
    assert len(lab.cloud.calls) == 1


async def test_repeated_and_failed_goals_push_no_good_revision_out_of_reach(lab):
    async with lab.new_engine(retention=Retention(goals=3)) as engine:
        for word in ["first", "second", *["third"] * 5]:
            await (await engine.apply("s", hot({"word": word}))).outputs()
        for n in range(4):
            await (await engine.apply("s", hot({"word": n}, bad=failing()))).wait()
        await (await engine.apply("s", hot({"word": "third"}))).outputs()
        first = (await engine.history("s"))[0].revision
        assert await (await engine.rollback("s")).outputs() == {"word": "second"}
        assert await (await engine.rollback("s", first)).outputs() == {"word": "first"}


async def test_types_add_edges_but_never_a_cycle(lab):
    class Subnet(Thing):
        def provides(self):
            return [f"subnet of {self.uses[0]}"]

        def completes(self):
            return self.uses

    class Port(Thing):
        def needs(self):
            return [f"subnet of {self.uses[0]}"]

    lab.catalog.add_type("Sim::Subnet", Subnet)
    lab.catalog.add_type("Sim::Port", Port)
    on = {"uses": [ref("net")]}
    await lab.apply(
        hot(
            net=thing(),
            group=of("OS::Heat::ResourceGroup", resource_def=thing(**on)),
            far=thing(),
            port=of("Sim::Port", **on),
            subnet=of("Sim::Subnet", **on),
            elsewhere=of("Sim::Subnet", uses=[ref("far")]),
            later=of("Sim::Subnet", {"depends_on": "port"}, **on),
        )
    )
    assert (await lab.engine.resource("s", "port")).requires == ("net", "subnet")
    assert (await lab.engine.resource("s", "group")).requires == ("net", "subnet", "later")


async def test_a_restriction_on_a_nested_stack_covers_its_members(lab):
    root, fixed = hot(c=of("c.yaml")), registry(c={"restricted_actions": "update"})
    await lab.apply(root, environments=fixed, files={"c.yaml": hot(t=thing())})
    with pytest.raises(InvalidInput, match="restricted_actions"):
        await lab.apply(existing=True, files={"c.yaml": hot(t=thing(size=1))})


async def test_a_hook_outlasts_a_timeout(lab):
    request = {"template": hot(t=thing()), "environments": registry(t={"hooks": "post-create"})}
    for status in ("CREATE_FAILED", "UPDATE_FAILED"):
        assert (await lab.attempt(**request, timeout=5)).status == status


async def test_what_has_vanished_is_made_again_under_no_destroy(lab):
    await lab.apply(hot(t=thing({"deletion_policy": "Retain"}, key="k")))
    lab.cloud.vanish((await lab.ids())["t"])
    await lab.apply(existing=True, refresh=True, no_destroy=True)
    assert len(lab.cloud.objects) == 1


async def test_a_check_does_not_cut_a_scaling_short(lab):
    member = of("OS::Heat::Delay", min_wait=20)
    await lab.apply(
        hot(g=of("OS::Heat::AutoScalingGroup", min_size=0, max_size=2, resource=member))
    )
    await lab.engine.signal(
        "s", "g", {"adjustment_type": "exact_capacity", "scaling_adjustment": 2}
    )
    with pytest.raises(Conflict, match="is scaling"):
        await lab.engine.check("s")


async def test_no_action_hides_a_failed_create(lab):
    files = {"inner.yaml": hot(sound=thing(), bad=failing())}
    template = hot(inner=of("inner.yaml"), after=thing({"depends_on": "inner"}))
    await lab.attempt(template, files=files)
    for verb in ("check", "suspend", "resume"):
        result = await (await getattr(lab.engine, verb)("s")).wait()
        assert {each.path for each in result.failures} == {"inner/bad", "after"}
        assert await lab.statuses() == {
            "inner": f"{verb.upper()}_FAILED",
            "inner/sound": f"{verb.upper()}_COMPLETE",
            "inner/bad": "CREATE_FAILED",
            "after": "INIT_COMPLETE",
        }
    await lab.engine.mark_unhealthy("s", "after")
    assert "needs no mark" in (await lab.events())[-1].reason
    await lab.apply(template, files={"inner.yaml": hot(sound=thing())})
    await (await lab.engine.check("s")).outputs()


async def test_a_resume_may_be_repeated(lab):
    await lab.apply(hot(t=thing()))
    with pytest.raises(Conflict, match="not suspended"):
        await lab.engine.resume("s")
    for verb in (lab.engine.suspend, lab.engine.resume, lab.engine.resume):
        await (await verb("s")).outputs()
    assert await lab.statuses() == {"t": "RESUME_COMPLETE"}


async def test_a_suspend_does_not_hide_a_failed_update(lab):
    await lab.apply(hot(t=of("OS::Heat::TestResource")))
    await lab.attempt(hot(t=failing()))
    assert (await (await lab.engine.suspend("s")).wait()).status == "SUSPEND_FAILED"
