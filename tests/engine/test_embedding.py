import contextlib
import dataclasses
import datetime
import json
import math
import pickle

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from stoker import (
    Caller,
    Conflict,
    Engine,
    InvalidInput,
    Limits,
    Missing,
    Plan,
    Retention,
    StackFailed,
    StalePlan,
    load,
    validate,
)
from stoker.plugin import Client, Resource
from tests.engine.support import attr, failing, hot, of, ref, thing

DELAY = hot(d=of("OS::Heat::Delay", min_wait=10))


def many(count, member):
    return hot(g=of("OS::Heat::ResourceGroup", count=count, resource_def=member))


async def test_a_cancelled_caller_does_not_cancel_its_run(lab):
    run = await lab.engine.apply("s", DELAY)
    with anyio.move_on_after(1):
        await run.wait()
    async with lab.new_engine() as other:
        assert (await (await other.run(run.id)).wait()).status == "CREATE_COMPLETE"


async def test_a_timeline_goes_by_the_engines_clock_and_keeps_to_its_tenant(lab):
    run = await lab.engine.apply("s", DELAY)
    await anyio.sleep(4)
    (span,) = (await lab.engine.timeline("s")).critical_path
    assert (span.path, span.status, round(span.seconds)) == ("d", "CREATE_IN_PROGRESS", 4)
    await run.wait()
    await lab.delete()
    assert (await lab.engine.timeline("s")).status == "DELETE_COMPLETE"
    assert (await lab.engine.timeline("s", run=run.id[:8])).seconds >= 10
    for name in ("s", run.stack_id):
        with pytest.raises(Missing):
            await lab.engine.tenant("other").timeline(name)


async def test_an_error_in_the_block_comes_out_as_it_is(lab):
    with pytest.raises(KeyError):
        async with lab.new_engine() as engine:
            await engine.apply("s", DELAY)
            raise KeyError


async def test_a_failure_lists_every_root_cause(lab):
    with pytest.raises(StackFailed) as failed:
        await lab.apply(many(2, of("OS::Heat::TestResource", fail=True)))
    assert [each.path for each in failed.value.failures] == ["g/0", "g/1"]


async def test_a_slow_reader_holds_nothing_up_and_resumes_from_a_cursor(lab):
    run = await lab.engine.apply("s", many(400, of("OS::Heat::None")))
    async with contextlib.aclosing(run.events()) as events:
        first = await anext(events)
        await run.outputs()
    await lab.apply(existing=True)
    rest = [each async for each in run.events(after=first.cursor)]
    assert [each.cursor for each in rest] == list(range(2, 805))
    assert (rest[-1].resource, rest[-1].status) == ("", "CREATE_COMPLETE")


async def test_a_sink_gets_every_event_and_one_that_fails_harms_nothing(lab):
    got = []

    async def keep(event):
        await anyio.sleep(0.1)
        got.append(event)

    async def broken(event):
        raise RuntimeError

    lab.catalog.add_sink(keep)
    lab.catalog.add_sink(broken)
    async with lab.new_engine() as engine:
        await (await engine.apply("s", DELAY)).outputs()
    assert got == await lab.events()


async def test_tenants_are_apart_and_have_their_own_terms(lab):
    red = lab.engine.tenant("red", actor="ann", allow=["OS::Heat::*"], limits=Limits(resources=3))
    blue = lab.engine.tenant("blue")
    run = await red.apply("s", DELAY)
    for peek in (
        blue.stack("s"),
        blue.stack(run.stack_id),
        blue.run(run.id),
        blue.locate(run.stack_id),
    ):
        with pytest.raises(Missing):
            await peek
    assert (await run.wait()).actor == "ann"
    with pytest.raises(InvalidInput, match="not allowed"):
        await red.apply("t", hot(t=thing()))
    with pytest.raises(InvalidInput, match='past the limit "resources"'):
        await red.apply("t", many(5, of("OS::Heat::None")))
    with pytest.raises(InvalidInput, match="turned off"):
        await blue.apply("t", hot(f=of("Local::Directory", path="/tmp/never")))


async def test_a_huge_stack_does_not_starve_a_small_one(lab):
    huge = await lab.engine.tenant("red").apply("s", many(3000, of("OS::Heat::None")))
    await lab.apply(hot(n=of("OS::Heat::None")))
    assert (await huge.info()).phase == "running"


async def test_each_run_gets_its_clients_from_the_host(lab):
    callers = []

    @contextlib.asynccontextmanager
    async def lend(caller):
        callers.append(caller)
        if caller.namespace == "red" and len(callers) > 1:
            raise PermissionError("the tenant is locked")
        yield [lab.cloud]

    async with lab.new_engine(clients=lend) as engine:
        result = await (await engine.tenant("red", actor="ann").apply("s", hot(t=thing()))).wait()
    assert callers == [Caller("red", "s", "ann")] * 2
    assert (result.status, result.reason) == (
        "CREATE_FAILED",
        "PermissionError: the tenant is locked",
    )


async def test_a_plugin_makes_one_client_for_a_run_and_it_is_closed(lab):
    story = []

    class Api(Client):
        @classmethod
        def create(cls, session):
            story.append(session.settings("api")["url"])
            return cls()

        async def aclose(self):
            story.append("closed")

    class Remote(Resource):
        async def handle_create(self, ctx):
            ctx.client(Api)

    lab.catalog.add_type("Sim::Remote", Remote)
    async with lab.new_engine(settings={"api": {"url": "here"}}) as engine:
        await (await engine.apply("s", many(3, of("Sim::Remote")))).outputs()
    assert story == ["here", "closed"]


@pytest.mark.parametrize(("bound", "most"), [("run", 4), ("lock", 1), ("limit", 2)])
async def test_calls_are_bounded_but_waiting_holds_no_slot(lab, bound, most):
    inside, peak = set(), set()

    class Counted(Resource):
        async def handle_create(self, ctx):
            gates = {"lock": ctx.lock("k"), "limit": ctx.limit("k", 2)}
            async with gates.get(bound, contextlib.nullcontext()):
                inside.add(ctx.path)
                peak.add(len(inside))
                await anyio.sleep(0.1)
                inside.remove(ctx.path)

        async def check_complete(self, ctx):
            return ctx.now() > ctx.started + 100

    lab.catalog.add_type("Sim::Counted", Counted)
    async with lab.new_engine(concurrency=4) as engine:
        await (await engine.apply("s", many(20, of("Sim::Counted")))).outputs()
    assert max(peak) == most
    assert lab.clock.elapsed < 110


async def test_other_namespaces_are_resumed_on_their_own_terms(lab):
    async with lab.crashing_engine() as engine:
        run = await engine.tenant("red").apply("s", DELAY)
    async with lab.new_engine(resume=True):
        assert (await lab.engine.tenant("red").stack("s")).interrupted
    engine = lab.new_engine(resume=lambda namespace: engine.tenant(namespace))
    async with engine:
        await (await engine.tenant("red").run(run.id)).outputs()


async def test_a_signal_url_is_good_for_one_resource(lab):
    handle = of("AWS::CloudFormation::WaitConditionHandle")
    async with lab.new_engine(signal_url=lambda stack, key: f"{stack} {key}") as engine:
        url = (await (await engine.apply("s", hot({"u": ref("h")}, h=handle, i=handle))).outputs())[
            "u"
        ]
        stack_id, key = url.split()
        assert await engine.addressee(stack_id, key) == ("default", "h")
        await (await engine.apply("s", existing=True, replace=["h"])).outputs()
        for wrong in (key, "", "é"):
            with pytest.raises(Missing):
                await engine.addressee(stack_id, wrong)


async def test_runs_and_handlers_are_spans_of_the_callers_trace(lab, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer", provider.get_tracer)
    with provider.get_tracer("host").start_as_current_span("request"):
        run = await lab.engine.apply("s", hot(r=of("OS::Heat::TestResource", fail=True)))
    await run.wait()
    spans = {each.name: each for each in exporter.get_finished_spans()}
    handler, whole = spans["stoker handle_create"], spans["stoker apply"]
    assert (handler.parent, whole.parent) == (whole.context, spans["request"].context)
    assert (handler.attributes["stoker.resource"], handler.status.description) == ("r", "Refused")


async def test_an_abandoned_stack_is_adopted_with_its_objects_and_secrets(lab):
    inner = hot({"key": attr("key", "value")}, key=of("OS::Heat::RandomString"), t=thing())
    fleet = of("OS::Heat::AutoScalingGroup", min_size=2, max_size=2, resource=of("inner.yaml"))
    template = hot(
        {"keys": attr("g", "outputs_list", "key")},
        {"n": {"type": "number"}},
        g=fleet,
        t=thing(size={"get_param": "n"}),
    )
    outputs = await lab.apply(template, files={"inner.yaml": inner}, parameters={"n": 2})
    data, calls = json.loads(json.dumps(await lab.engine.abandon("s"))), len(lab.cloud.calls)
    assert not await lab.engine.stacks()

    run = await lab.engine.adopt("s", data)
    assert await run.outputs() == outputs
    assert (await run.info()).status == "ADOPT_COMPLETE"
    assert (await lab.plan(existing=True)).empty
    assert len(lab.cloud.calls) == calls
    with pytest.raises(Conflict):
        await lab.engine.adopt("s", data)
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ({}, "has no object for it"),
        (
            {"t": {"resource_id": "a"}, "u": {"resource_id": "b"}},
            "has u, which the template does not",
        ),
        ({"t": {"resource_id": 7}}, "malformed"),
    ],
)
async def test_data_that_does_not_fit_its_template_is_not_adopted(lab, resources, words):
    with pytest.raises(InvalidInput, match=words):
        await lab.engine.adopt("s", {"template": hot(t=thing()), "resources": resources})


async def test_an_engine_that_does_no_work_leaves_its_goals_to_one_that_attends(lab):
    async with lab.new_engine(work=False) as front:
        run = await front.apply("s", hot(t=thing()))
        await anyio.sleep(10)
        assert (await front.stack("s")).interrupted and not lab.cloud.calls
        assert (await lab.engine.attend("s")).id == run.id
        await run.outputs()
    assert await lab.engine.attend("s") is None


@pytest.mark.parametrize("deleting", [True, False])
async def test_a_plan_from_json_cannot_name_another_tenants_stack(lab, deleting):
    red, blue = lab.engine.tenant("red"), lab.engine.tenant("blue")
    theirs = await red.apply("s", DELAY)
    await theirs.wait()
    plan = await (red.plan_delete("s") if deleting else blue.plan("s", hot()))
    edited = plan.to_json() | {"namespace": "blue", "stack_id": theirs.stack_id}
    with pytest.raises(Missing):
        await blue.start(Plan.from_json(edited), exact=False)
    assert len(await red.history("s")) == 1


@pytest.mark.parametrize(
    "edit",
    [
        {"stack": "no such/name"},
        {"stack": None},
        {"action": []},
        {"revision": {}},
        {"cursor": "1"},
        {"edits": {"moves": 1}},
        {"edits": {"imports": {"d": 1}}},
        {"edits": {"adopt": {"d": {}}}},
    ],
    ids=str,
)
async def test_a_damaged_plan_is_refused(lab, edit):
    plan = await lab.engine.plan("s", DELAY)
    with pytest.raises(InvalidInput):
        await lab.engine.start(Plan.from_json(plan.to_json() | edit))


async def test_an_argument_of_the_wrong_kind_is_not_taken_for_something_else(lab):
    for name in ("tags", "replace", "clear_parameters", "environments"):
        with pytest.raises(TypeError, match=f"{name} is a list"):
            await lab.engine.apply("s", DELAY, **{name: "dd"})
    with pytest.raises(TypeError, match="namespace"):
        lab.engine.tenant(None)


@pytest.mark.parametrize(
    "options",
    [
        *({"timeout": each} for each in ("5", True, -1, 0, math.nan, math.inf, 10**400)),
        *({name: "no"} for name in ("rollback", "no_destroy", "refresh", "existing")),
        *({name: [1]} for name in ("tags", "replace", "parameters", "files", "if_revision")),
        *({name: {"d": 1}} for name in ("moves", "imports")),
    ],
    ids=lambda options: str(options)[:24],
)
async def test_a_bad_option_is_refused_before_anything_is_stored(lab, options):
    (name,) = options
    with pytest.raises((TypeError, InvalidInput), match=name):
        await lab.engine.apply("s", DELAY, **options)
    assert await lab.engine.stacks(deleted=True) == []


async def test_an_adopt_with_a_bad_timeout_or_tag_stores_nothing(lab):
    data = {"template": hot(), "resources": {}}
    with pytest.raises(InvalidInput, match="timeout"):
        await lab.engine.adopt("s", data, timeout=-1)
    with pytest.raises(InvalidInput, match="tags"):
        await lab.engine.adopt("s", data | {"tags": [1]})
    assert await lab.engine.stacks(deleted=True) == []


async def test_every_verb_checks_its_options(lab):
    await lab.apply(hot(t=thing()))
    await lab.apply(hot(t=thing(), u=thing()))
    engine, before = lab.engine, await lab.engine.history("s")
    for verb in (engine.delete, engine.rollback, engine.suspend, engine.resume, engine.check):
        for timeout in ("5", -1, math.nan):
            with pytest.raises((TypeError, InvalidInput), match="timeout"):
                await verb("s", timeout=timeout)
    for verb, options in (
        (engine.cancel, {"rollback": "no"}),
        (engine.protect, {"protected": "no"}),
        (engine.recover, {"absent": "t"}),
        (engine.mark_unhealthy, {"path": "t", "reason": 5}),
    ):
        with pytest.raises(TypeError, match=[*options][-1]):
            await verb("s", **options)
    assert await engine.history("s") == before
    for name in ("concurrency", "resource_timeout", "drain_timeout"):
        with pytest.raises(ValueError, match=name):
            lab.new_engine(**{name: math.nan})


async def test_a_misspelt_name_gets_a_hint_from_its_tenants_names_alone(lab, monkeypatch):
    await (await lab.engine.apply("shop", hot())).wait()
    monkeypatch.setattr(lab.store, "stacks", None)
    with pytest.raises(Missing, match='did you mean "shop"'):
        await lab.engine.stack("shpo")
    with pytest.raises(Missing, match=r'"shpo"$'):
        await lab.engine.tenant("other").stack("shpo")


async def test_a_runs_events_never_include_an_earlier_runs(lab):
    await lab.apply(hot(t=thing()))
    run = await lab.engine.apply("s", hot(t=thing(), u=thing()))
    own = [each async for each in run.events()]
    assert {each.run for each in own} == {run.id}
    assert [each async for each in run.events(after=0)] == own


async def test_a_cursor_is_any_whole_number_or_none(lab):
    run = await lab.engine.apply("s", hot(t=thing()))
    await run.wait()
    for read in (run.events, lambda after: lab.engine.events("s", after=after)):
        for after, count in ((None, 4), (-(10**30), 4), (3, 1), (10**30, 0)):
            assert len([each async for each in read(after)]) == count
        for after in ("2", 2.5, True):
            with pytest.raises(TypeError, match="cursor"):
                await anext(read(after))
    saved = (await lab.plan(hot())).to_json() | {"cursor": 10**30}
    with pytest.raises(StalePlan):
        await lab.engine.start(Plan.from_json(saved))


async def test_a_revision_of_a_stack_that_is_not_there_makes_none(lab):
    plan = await lab.plan(DELAY)
    with pytest.raises(StalePlan, match="there is no stack"):
        await lab.apply(DELAY, if_revision="gone")
    assert await lab.engine.stacks(deleted=True) == []
    await lab.apply(hot(), if_revision="")
    seen = (await lab.engine.stack("s")).revision
    run = await lab.engine.start(plan, exact=False, if_revision=seen)
    assert (await run.wait()).status == "UPDATE_COMPLETE"
    with pytest.raises(StalePlan):
        await lab.engine.start(await lab.engine.plan_delete("s"), if_revision=seen)


@pytest.mark.parametrize(
    ("name", "error"), [(5, TypeError), ("a\0", InvalidInput), ("a\ud800", InvalidInput)], ids=ascii
)
async def test_a_name_that_no_database_takes_is_refused_by_every_verb(lab, name, error):
    await lab.apply(hot())
    engine, plan = lab.engine, await lab.plan(DELAY)
    for asking in (
        *(verb(name) for verb in (engine.stack, engine.timeline, engine.run, engine.locate)),
        engine.delete(name),
        engine.stacks(names=[name]),
        engine.apply(name, DELAY),
        engine.adopt(name, {"template": hot(), "resources": {}}),
        engine.addressee(name, "key"),
        engine.rollback("s", name),
        engine.start(dataclasses.replace(plan, stack=name)),
        engine.start(dataclasses.replace(plan, revision=name)),
    ):
        with pytest.raises(error, match=r"text|valid Unicode"):
            await asking


@pytest.mark.parametrize(
    "terms",
    [
        {"namespace": None},
        {"actor": 5},
        {"limits": {"resources": 1}},
        {"settings": {"api.url": "here"}},
    ],
)
async def test_an_engine_and_a_tenant_check_their_terms_alike(lab, terms):
    for make in (lab.new_engine, lab.engine.tenant):
        with pytest.raises(TypeError, match=next(iter(terms))):
            make(**{"namespace": "red"} | terms)


async def test_a_near_miss_is_told_what_to_give(lab):
    await lab.apply(hot())
    with pytest.raises(TypeError, match="SQLiteStore"):
        Engine("stacks.db")
    with pytest.raises(TypeError, match="from_json"):
        await lab.engine.start((await lab.plan(DELAY)).to_json())
    with pytest.raises(TypeError, match="names is a list"):
        await lab.engine.stacks(names="stacks")
    for depth in (-1, "1"):
        with pytest.raises(TypeError, match="depth"):
            await lab.engine.resources("s", depth=depth)
    for retention in (Retention(goals=0), Retention(requests=0), Retention(seconds=-1)):
        with pytest.raises(ValueError, match="retention"):
            lab.new_engine(retention=retention)


async def test_an_error_can_be_sent_to_another_process(lab):
    for template in (hot(r=failing()), hot(r=of("No::Such"))):
        with pytest.raises((StackFailed, InvalidInput)) as raised:
            await lab.apply(template)
        error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


async def test_the_host_is_woken_for_each_open_request_and_can_find_those_it_lost(lab, caplog):
    woken = []

    async def wake(stack_id):
        woken.append(stack_id)
        raise ConnectionError("the queue is down")

    async with lab.new_engine(work=False, wake=wake) as front:
        red = front.tenant("red")
        run = await red.apply("s", DELAY)
        await red.protect("s")
        await red.attend("s")
        await red.recover("s")
        assert woken == [run.stack_id] * 4 and "the queue is down" in caplog.text
        assert await lab.engine.unfinished() == [run.stack_id]
        assert await lab.engine.namespace_of(run.stack_id) == "red"
        await (await lab.engine.tenant("red").attend("s")).outputs()
        assert (await red.attend("s"), await front.unfinished(), len(woken)) == (None, [], 4)
    with pytest.raises(Missing):
        await lab.engine.namespace_of("s")
    with pytest.raises(ValueError, match="work=False"):
        lab.new_engine(wake=wake)


async def test_a_tenants_clients_outlast_its_plan(lab):
    red = lab.engine.tenant("red", clients=iter([lab.cloud]))
    await (await red.apply("s", hot(t=thing()))).outputs()
    assert len(lab.cloud.objects) == 1


async def test_validate_and_load_check_their_arguments_as_the_verbs_do():
    for name in ("environments", "files", "parameters", "limits"):
        with pytest.raises(TypeError, match=f"{name} is a"):
            await validate(DELAY, **{name: "env.yaml"})
    with pytest.raises(TypeError, match="environments is a list"):
        load(None, "env.yaml")


async def test_a_mapping_to_a_type_that_is_turned_off_is_not_passed_over(lab):
    mapped = {"resource_registry": {"OS::Heat::None": "Local::Directory"}}
    with pytest.raises(InvalidInput, match=r"turned off.*OS::Heat::None"):
        await lab.plan(hot(d=of("OS::Heat::None", path="d")), environments=[mapped])


async def test_a_template_as_data_holds_only_what_yaml_would_give(lab):
    dated = hot(t=thing()) | {"heat_template_version": datetime.date(2021, 4, 16)}
    assert len((await lab.plan(dated)).steps) == 1
    for held in ({1}, b"text", object()):
        with pytest.raises(TypeError, match=type(held).__name__):
            await lab.plan(hot(v=of("OS::Heat::Value", value=held)))


async def test_a_negative_capacity_is_the_only_fault_it_causes():
    sizes = {"min_size": 2, "max_size": 1, "desired_capacity": -1}
    with pytest.raises(InvalidInput) as caught:
        await validate(hot(g=of("OS::Heat::AutoScalingGroup", resource=of("T"), **sizes)))
    blamed = {each.location.path.rpartition(".")[2] for each in caught.value.faults}
    assert blamed == {"min_size", "desired_capacity"}
