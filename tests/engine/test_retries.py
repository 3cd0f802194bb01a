"""`recover` repeats a request with all its options, and destroys only what was agreed."""

import anyio
import pytest

from stoker import Conflict, InvalidInput
from stoker.plugin import Refused
from tests.engine.support import DELAY, hot, of, ref, steps, thing
from tests.engine.test_moves import unmanaged_object
from tests.simulation.cloud import Thing


@pytest.fixture
def outage(monkeypatch):
    """The calls, as `(method, path)`, that the cloud refuses for now."""
    refused = set()

    def patch(method):
        handler = getattr(Thing, method)

        async def call(self, ctx, *more):
            if (method, ctx.path) in refused:
                raise Refused("the service is down")
            return await handler(self, ctx, *more)

        monkeypatch.setattr(Thing, method, call)

    for method in ("handle_create", "handle_update", "handle_delete", "read", "handle_import"):
        patch(method)
    return refused


async def crash(self, ctx):
    raise ValueError("it went wrong")


async def recover(lab, **options):
    return (await (await lab.engine.recover("s", **options)).wait()).status


@pytest.mark.parametrize("earlier", [True, False], ids=["update", "create"])
async def test_a_failed_rollback_stays_a_rollback_and_spares_what_was_imported(
    lab, outage, earlier
):
    if earlier:
        await lab.apply(hot(old=thing()))
    imported, before = unmanaged_object(lab), set(lab.cloud.objects)
    goal = hot(db=thing(), new=thing(uses=[ref("db")]), bad=thing(uses=[ref("new")]))
    outage |= {("handle_create", "bad"), ("handle_delete", "new")}
    info = await lab.attempt(goal, imports={"db": imported}, rollback=True)
    assert [info.status, await recover(lab)] == ["ROLLBACK_FAILED"] * 2
    await (await lab.engine.check("s")).wait()
    outage.clear()
    assert await recover(lab) == "ROLLBACK_COMPLETE"
    assert set(lab.cloud.objects) == before | {imported}


async def test_a_retried_rollback_is_held_to_the_plan_of_its_request(lab, outage):
    await lab.apply(hot(db=thing(), app=thing()))
    ids = await lab.ids()
    outage.add(("handle_update", "app"))
    goal = hot(db=thing(), new=thing(), app=thing(uses=[ref("new")]))
    assert (await lab.attempt(goal, rollback=True, no_destroy=True)).status == "ROLLBACK_FAILED"
    outage.clear()
    await lab.engine.mark_unhealthy("s", "db")
    with pytest.raises(Conflict, match=r"no-destroy forbids this plan, which would replace db$"):
        await recover(lab, agree=lambda plan: True)
    await lab.engine.mark_unhealthy("s", "db", False)
    assert (await recover(lab), await lab.ids()) == ("ROLLBACK_COMPLETE", ids)


async def test_edits_that_were_not_made_yet_are_kept(lab, outage):
    await lab.apply(hot(a=thing(), b=thing(size=1), c=thing()))
    ids, imported = await lab.ids(), unmanaged_object(lab)
    lab.cloud.get(ids["c"]).fields["size"] = 9
    plan = await lab.plan(
        hot(moved=thing(), b=thing(size=1), c=thing(), new=thing()),
        moves={"a": "moved"},
        replace=["b"],
        imports={"new": imported},
        refresh=True,
    )
    outage.add(("read", "c"))
    run = await lab.engine.start(plan, tags=["x"], timeout=500, rollback=False)
    assert (await run.wait()).status == "UPDATE_FAILED"
    outage.clear()
    assert await recover(lab) == "UPDATE_COMPLETE"
    now, stack = await lab.ids(), await lab.engine.stack("s")
    assert (now["moved"], now["new"], now["c"]) == (ids["a"], imported, ids["c"])
    assert now["b"] != ids["b"] and (await lab.fields("c"))["size"] == 0
    assert (stack.tags, stack.timeout) == (("x",), 500)


async def test_edits_that_were_made_are_not_made_again(lab, outage):
    await lab.apply(hot(a=thing(), b=thing(), c=thing(), gone=thing()))
    ids = await lab.ids()
    outage.add(("handle_delete", "gone"))
    await lab.attempt(
        hot(a=thing(), b=thing(), c=thing()), moves={"a": "b", "b": "a"}, replace=["c"]
    )
    replaced = (await lab.ids())["c"]
    outage.clear()
    assert await recover(lab) == "UPDATE_COMPLETE"
    assert await lab.ids() == {"a": ids["b"], "b": ids["a"], "c": replaced}


async def test_a_retry_rolls_back_if_the_request_was_to(lab, outage):
    await lab.apply(hot(a=thing()))
    slow = hot(a=thing(), d=DELAY["resources"]["d"], bad=thing({"depends_on": "d"}))
    await lab.engine.apply("s", slow, rollback=True)
    await (await lab.engine.cancel("s", rollback=False)).wait()
    outage.add(("handle_create", "bad"))
    assert await recover(lab) == "ROLLBACK_COMPLETE"


async def test_a_failed_adoption_stays_an_adoption(lab, outage):
    await lab.apply(hot(a=thing(), b=thing()))
    ids, data = await lab.ids(), await lab.engine.abandon("s")
    del data["resources"]["b"]["stoker"]
    outage.add(("handle_import", "b"))
    assert (await (await lab.engine.adopt("s", data)).wait()).status == "ADOPT_FAILED"
    assert await recover(lab) == "ADOPT_FAILED"
    outage.clear()
    assert (await recover(lab), await lab.ids()) == ("ADOPT_COMPLETE", ids)


@pytest.mark.parametrize("verb", ["delete", "suspend"])
async def test_another_verb_is_repeated_with_its_timeout(lab, verb, monkeypatch):
    async def slow(self, ctx):
        await anyio.sleep(1000)

    await lab.apply(hot(a=thing()))
    for method in ("handle_delete", "handle_suspend"):
        monkeypatch.setattr(Thing, method, slow)
    await (await getattr(lab.engine, verb)("s", timeout=5)).wait()
    info = await (await lab.engine.recover("s")).wait()
    assert (info.verb, info.reason) == (verb, "timed out after 5 s")


async def test_what_the_failed_run_was_to_destroy_needs_no_new_consent(lab, outage):
    await lab.apply(hot(a=thing(), gone=thing()))
    outage |= {("handle_create", "a"), ("handle_delete", "gone")}
    await lab.attempt(hot(a=thing(shape=1)))
    assert await recover(lab) == "UPDATE_FAILED"
    outage.clear()
    assert (await recover(lab), len(lab.cloud.objects)) == ("UPDATE_COMPLETE", 1)


async def test_a_failed_create_is_replaced_without_consent(lab):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Thing, "check_complete", crash)
        await lab.attempt(hot(t=thing(), after=thing(pinned=[ref("t")])), no_destroy=True)
    run = await lab.engine.recover("s")
    assert ("t", "replace") in steps(run.plan)
    assert (await run.wait()).phase == "succeeded" and len(lab.cloud.objects) == 2


@pytest.mark.parametrize("failure", ["update", "replacement", "rollback"])
async def test_a_mark_that_came_later_needs_consent(lab, outage, failure):
    await lab.apply(hot(db=thing(), app=thing()))
    goal = hot(db=thing(shape=int(failure == "replacement")), app=thing(size=1))
    outage.add(("handle_update", "app"))
    await lab.attempt(goal, rollback=failure == "rollback")
    outage.clear()
    await lab.engine.mark_unhealthy("s", "db")
    ids = await lab.ids()
    for agree in (None, lambda plan: False):
        with pytest.raises(Conflict, match="would replace db, which the failed run was not to do"):
            await recover(lab, agree=agree)
    assert await lab.ids() == ids
    assert (await recover(lab, agree=lambda plan: True)).endswith("_COMPLETE")
    assert (await lab.ids())["db"] != ids["db"]


async def test_a_replacement_that_the_failure_itself_calls_for_needs_consent(lab):
    class Brittle(Thing, replace_failed_update=True):
        pass

    lab.catalog.add_type("Sim::Brittle", Brittle)
    await lab.apply(hot(db=of("Sim::Brittle")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Thing, "check_complete", crash)
        await lab.attempt(hot(db=of("Sim::Brittle", size=1)))
    with pytest.raises(Conflict, match="would replace db"):
        await recover(lab)


@pytest.mark.parametrize("work", [True, False])
@pytest.mark.parametrize("verb", ["recover", "attend"])
async def test_a_request_that_is_refused_behind_a_dead_run_does_not_hide_it(lab, verb, work):
    async with lab.crashing_engine() as engine:
        first = await engine.apply("s", DELAY)
    lease = await lab.store.claim(first.stack_id)
    with anyio.move_on_after(1):
        async with lab.new_engine() as engine:
            await engine.suspend("s")
    await lab.store.release(lease)
    async with lab.new_engine(work=work) as engine:
        assert (await getattr(engine, verb)("s")).id == first.id
    assert [each.phase for each in await lab.engine.history("s")] == ["running", "refused"]


async def test_a_message_in_the_inbox_does_not_take_the_place_of_a_retry(lab, outage):
    outage.add(("handle_create", "a"))
    info = await lab.attempt(hot(a=thing()))
    await anyio.sleep(1)
    lease = await lab.store.claim(info.stack_id)
    with anyio.move_on_after(1):
        async with lab.new_engine() as engine:
            await engine.protect("s")
    await lab.store.release(lease)
    outage.clear()
    assert await recover(lab) == "UPDATE_COMPLETE"


# After a delete

SLOW = of("OS::Heat::TestResource", {"depends_on": "db"}, action_wait_secs={"delete": 10})
APP = hot(db=thing(), slow=SLOW)


async def interrupt_a_delete(lab, how):
    async with lab.new_engine() if how != "kill" else lab.crashing_engine() as engine:
        run = await engine.delete("s")
        await lab.until("slow", "DELETE_IN_PROGRESS")
        if how == "ctrl-c":
            await lab.store.set_stopped([run.id], True)
        elif how == "cancel":
            await (await engine.cancel("s", rollback=False)).wait()


@pytest.mark.parametrize("how", ["kill", "shutdown", "ctrl-c", "cancel"])
async def test_apply_goes_on_after_a_delete_that_nothing_is_running(lab, how):
    await lab.apply(APP)
    db = (await lab.ids())["db"]
    await interrupt_a_delete(lab, how)
    await lab.apply(existing=True)
    assert (await lab.ids())["db"] == db and (await lab.plan(APP)).empty


@pytest.mark.parametrize("was_complete", [True, False])
async def test_a_rollback_does_not_finish_an_interrupted_delete(lab, outage, was_complete):
    outage.add(("handle_create", "bad"))
    broken = hot(**APP["resources"], bad=thing())
    await lab.attempt(APP if was_complete else broken)
    db = (await lab.ids())["db"]
    await interrupt_a_delete(lab, "kill")
    assert (await lab.attempt(broken, rollback=True)).status.startswith("ROLLBACK")
    assert db in lab.cloud.objects


async def test_what_was_given_before_a_delete_is_still_asked_for(lab):
    template = APP | {"parameters": {"p": {"type": "string", "default": "a"}}}
    await lab.apply(template, parameters={"p": "b"})
    await interrupt_a_delete(lab, "kill")
    with pytest.raises(InvalidInput, match='leaves out the parameter "p"'):
        await lab.plan(template, refuse_omitted=True)


async def test_an_update_is_refused_while_a_delete_runs(lab):
    await lab.apply(APP)
    earlier = await lab.plan(APP)
    run = await lab.engine.delete("s")
    async with lab.new_engine() as other:
        for asking in (lambda: other.plan("s", APP), lambda: other.start(earlier, exact=False)):
            with pytest.raises(Conflict, match="is being deleted; wait, or stop that"):
                await asking()
    assert (await run.wait()).status == "DELETE_COMPLETE"


@pytest.mark.parametrize("hold", ["no_destroy", "only_listed"])
async def test_a_held_rollback_does_not_replace_what_was_to_be_updated(lab, monkeypatch, hold):
    class Brittle(Thing, replace_failed_update=True):
        pass

    lab.catalog.add_type("Sim::Brittle", Brittle)
    await lab.apply(hot(db=of("Sim::Brittle")))
    ids = await lab.ids()
    monkeypatch.setattr(Thing, "handle_update", crash)
    ended = await lab.attempt(hot(db=of("Sim::Brittle", size=1)), rollback=True, **{hold: True})
    assert (ended.status, await lab.ids()) == ("ROLLBACK_FAILED", ids)
    assert "db: it would be replaced, but" in ended.reason
