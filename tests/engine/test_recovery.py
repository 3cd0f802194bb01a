"""Crashes, timeouts, and handlers that misbehave."""

import asyncio

import anyio
import pytest

from stoker import Catalog, Conflict, Interrupted, InvalidInput, Superseded
from stoker.plugin import Busy, OutcomeUnknown, Resource, prop
from tests.engine.support import hot, of, thing
from tests.simulation.cloud import Cloud, Thing

SLOW = hot(first=thing(), slow=of("OS::Heat::Delay", {"depends_on": "first"}, min_wait=100))


def hang_after_the_create(cls, monkeypatch):
    create = cls.handle_create

    async def hang(self, ctx):
        await create(self, ctx)
        await anyio.sleep_forever()

    monkeypatch.setattr(cls, "handle_create", hang)


async def crash_in_a_create(lab, cls, template):
    with pytest.MonkeyPatch.context() as patch:
        hang_after_the_create(cls, patch)
        async with lab.crashing_engine() as engine:
            await engine.apply("s", template)
            await anyio.sleep(5)


async def test_a_stack_whose_owner_died_is_interrupted_and_recovers(lab):
    await crash_in_a_create(lab, Thing, hot(t=thing()))
    stack = await lab.engine.stack("s")
    assert (stack.status, stack.interrupted) == ("CREATE_IN_PROGRESS", True)
    assert (await (await lab.engine.recover("s")).wait()).status == "CREATE_COMPLETE"
    assert list(lab.cloud.objects) == [(await lab.ids())["t"]]


async def test_an_engine_resumes_what_was_interrupted(lab):
    async with lab.new_engine() as first:
        run = await first.apply("s", SLOW)
        await lab.until("slow", "CREATE_IN_PROGRESS")
        assert [each.path for each in (await lab.engine.stack("s")).waiting] == ["slow"]
    with pytest.raises(Interrupted):
        await run.wait()
    async with lab.new_engine(resume=True) as second:
        await (await second.run(run.id)).outputs()
    assert len(lab.cloud.calls) == 1
    assert lab.clock.elapsed < 110  # the wait went on; it did not start again


class Untraceable(Thing):
    find_created = Resource.find_created


@pytest.mark.parametrize("answer", ["found", "absent", "forget"])
async def test_a_row_in_doubt_is_never_created_again_until_someone_settles_it(lab, answer):
    lab.catalog.add_type("Sim::Untraceable", Untraceable)
    template = hot(t=of("Sim::Untraceable"))
    await crash_in_a_create(lab, Untraceable, template)
    assert "stoker recover s --found t=ID" in (await lab.attempt(template)).reason
    assert (await (await lab.engine.delete("s")).wait()).status == "DELETE_FAILED"
    assert (await lab.engine.resource("s", "t")).in_doubt
    (physical_id,) = lab.cloud.objects

    if answer == "forget":
        assert [each.path for each in await lab.engine.forget("s", "t")] == ["t"]
    settled = {"found": {"found": {"t": physical_id}}, "absent": {"absent": ["t"]}}.get(answer, {})
    assert (await (await lab.engine.recover("s", **settled)).wait()).status == "DELETE_COMPLETE"
    assert bool(lab.cloud.objects) == (answer != "found")


async def test_none_found_is_trusted_only_after_the_grace_period(lab, monkeypatch):
    create = Thing.handle_create

    async def land_late(self, ctx):
        name = await create(self, ctx)
        lab.cloud.get(name).visible_at = ctx.now() + 2.5
        raise OutcomeUnknown("no answer")

    monkeypatch.setattr(Thing, "handle_create", land_late)
    await lab.apply(hot(t=thing()))
    assert len(lab.cloud.calls) == 1


async def test_busy_is_tried_again_when_the_service_says(lab, monkeypatch):
    create, times = Thing.handle_create, []

    async def busy_at_first(self, ctx):
        times.append(lab.clock.elapsed)
        if len(times) < 3:
            raise Busy("too many requests", retry_after=20)
        return await create(self, ctx)

    monkeypatch.setattr(Thing, "handle_create", busy_at_first)
    await lab.apply(hot(t=thing()))
    assert [round(each - times[0]) for each in times] == [0, 20, 40]


async def raises(self, ctx):
    raise ZeroDivisionError("oops")


async def exits(self, ctx):
    raise SystemExit(3)


async def lets_a_cancellation_escape(self, ctx):
    raise asyncio.CancelledError


async def hangs(self, ctx):
    await anyio.sleep_forever()


def gives(answer):
    async def handler(self, ctx):
        return answer

    return handler


async def saves_nonsense(self, ctx):
    await ctx.save(client=object())


@pytest.mark.parametrize(
    ("method", "handler", "words"),
    [
        ("handle_create", raises, "ZeroDivisionError: oops"),
        ("handle_create", exits, "tried to end the process"),
        ("handle_create", lets_a_cancellation_escape, "cancellation escape"),
        ("handle_create", hangs, "timed out after 3600 s"),
        ("handle_create", gives(7), "gave int, not an ID"),
        ("handle_create", saves_nonsense, "not JSON"),
        ("check_complete", gives(None), "gave NoneType, not a bool"),
        ("check_complete", gives(False), "timed out"),
        ("get_attributes", gives([]), "gave list, not a map"),
        ("get_attributes", gives({"size": {1, 2}}), "not JSON"),
    ],
)
async def test_a_handler_that_misbehaves_fails_alone_and_leaks_nothing(lab, method, handler, words):
    async def after_its_work(self, ctx):
        await getattr(Thing, method)(self, ctx)
        return await handler(self, ctx)

    lab.catalog.add_type("Sim::Bad", type("Bad", (Thing,), {method: after_its_work}))
    (failure,) = (await lab.attempt(hot(bad=of("Sim::Bad"), good=thing()))).failures
    assert (failure.path, (await lab.statuses())["good"]) == ("bad", "CREATE_COMPLETE")
    assert words in failure.reason
    assert len(lab.cloud.objects) == 2
    async with lab.new_engine(catalog=catalog_with("Sim::Bad", Thing)) as mended:
        await (await mended.delete("s")).outputs()
    assert not lab.cloud.objects


def catalog_with(name, cls):
    catalog = Catalog()
    catalog.add_type("Sim::Thing", Thing)
    catalog.add_type(name, cls)
    return catalog


async def test_a_stack_times_out_and_rolls_back(lab):
    result = await lab.attempt(SLOW, timeout=10, rollback=True)
    assert (result.status, result.reason) == ("ROLLBACK_COMPLETE", "timed out after 10 s")
    assert lab.clock.elapsed < 20 and not lab.cloud.objects


async def test_a_goal_from_another_engine_supersedes_and_is_run_by_that_engine(lab):
    first = await lab.engine.apply("s", SLOW)
    await lab.until("slow", "CREATE_IN_PROGRESS")
    async with lab.new_engine(
        catalog=catalog_with("Sim::Theirs", Untraceable), actor="bo"
    ) as other:
        await (await other.apply("s", hot(t=of("Sim::Theirs")))).outputs()
    with pytest.raises(Superseded, match="apply by bo"):
        await first.outputs()
    assert list(await lab.ids()) == ["t"]


async def test_a_forbidden_type_is_not_called_missing(lab):
    await lab.apply(hot(t=thing()))
    result = await (await lab.engine.tenant("default", allow=["OS::*"]).delete("s")).wait()
    assert '"Sim::Thing" is not allowed here; ask the operator, or drop' in result.reason


async def test_a_missing_plugin_fails_only_its_own_rows(lab):
    async with lab.new_engine(catalog=catalog_with("Sim::Rare", Untraceable)) as other:
        await (await other.apply("s", hot(rare=of("Sim::Rare"), t=thing()))).outputs()
    result = await (await lab.engine.delete("s")).wait()
    assert "its plugin is missing" in result.reason and "Sim::Rare" in result.reason
    assert await lab.statuses() == {"rare": "DELETE_FAILED"}
    lab.catalog.add_type("Sim::Rare", Untraceable)
    await lab.delete()
    assert not lab.cloud.objects


async def test_another_scope_is_refused_since_everything_would_seem_gone(lab):
    class Scoped(Thing):
        async def get_scope(self, ctx):
            return ctx.settings("sim").get("project", "home")

    lab.catalog.add_type("Sim::Scoped", Scoped)
    await lab.apply(hot(t=of("Sim::Scoped")))
    async with lab.new_engine(settings={"sim": {"project": "away"}}) as away:
        assert (await away.plan("s", existing=True)).empty
        with pytest.raises(InvalidInput, match="made in home, but this run is in away"):
            await away.apply("s", existing=True, refresh=True)
        with pytest.raises(InvalidInput, match="made in home, but this run is in away"):
            await away.apply("s", hot(t=of("Sim::Scoped"), more=of("Sim::Scoped")))
        assert (await (await away.delete("s")).wait()).status == "DELETE_FAILED"
    assert len(lab.cloud.objects) == 1


async def test_rows_of_an_older_schema_are_upgraded_and_not_replaced(lab):
    class First(Resource):
        megabytes: int = prop("Its size.")

    class Second(Resource, schema_version=2):
        kilobytes: int = prop("Its size.")
        colour: str = prop("New in this version.", default="red")

        @classmethod
        def upgrade(cls, version, properties, data):
            return {"kilobytes": properties["megabytes"] * 1000}, data

        async def handle_delete(self, ctx):
            ctx.client(Cloud).calls.append(self.kilobytes)

    lab.catalog.add_type("Sim::Disk", First)
    await lab.apply(hot(d=of("Sim::Disk", megabytes=2)))
    async with lab.new_engine(catalog=catalog_with("Sim::Disk", Second)) as newer:
        assert (await newer.plan("s", hot(d=of("Sim::Disk", kilobytes=2000)))).empty
        await (await newer.delete("s")).outputs()
    assert lab.cloud.calls == [2000]


async def test_there_is_nothing_to_recover_or_forget_while_all_is_well_or_busy(lab):
    await lab.apply(hot())
    with pytest.raises(Conflict, match="nothing to recover"):
        await lab.engine.recover("s")
    await lab.engine.apply("s", SLOW)
    await lab.until("slow", "CREATE_IN_PROGRESS")
    with pytest.raises(Conflict, match="being worked on"):
        await lab.engine.forget("s", "first")
