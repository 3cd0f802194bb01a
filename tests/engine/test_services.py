"""What a service relies on: restarts, idempotency keys, cancelling, saved plans and telemetry."""

import asyncio
import contextlib
import itertools
import typing

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import stoker
from stoker import Conflict, Engine, InvalidInput, Missing, Retention, SQLiteStore
from stoker.converge.runtime import metrics
from stoker.ledger.records import ActionState, Phase
from stoker.plugin import Action, Busy, Refused
from tests.engine.support import DELAY, failing, hot, of, thing


def failing_at_first(lab, *errors):
    left = iter(errors)

    @contextlib.asynccontextmanager
    async def clients(caller):
        if error := next(left, None):
            raise error
        yield [lab.cloud]

    return clients


async def interrupt(lab, template=DELAY, namespace="default", **options):
    async with lab.crashing_engine() as engine:
        tenant = engine.tenant(namespace, share_credentials=True)
        run = await tenant.apply("s", template, **options)
        await anyio.sleep(1)
    return run.id


# Restarts


async def test_a_takeover_asks_for_its_clients_again_and_still_rolls_back(lab):
    await lab.apply(hot(t=thing()))
    goal = hot(t=thing(size=1), d=DELAY["resources"]["d"], bad=failing("d"))
    run_id = await interrupt(lab, goal, rollback=True)
    clients = failing_at_first(lab, OSError("the vault is down"), Busy("later"))
    async with lab.new_engine(resume=True, clients=clients) as engine:
        assert (await (await engine.run(run_id)).wait()).status == "ROLLBACK_COMPLETE"
    [warning] = [each.reason for each in await lab.events() if each.kind == "warning"]
    assert warning == "waiting for the host's clients: OSError: the vault is down"


@pytest.mark.parametrize(("error", "seconds"), [(Refused("no such team"), 0), (OSError(), 100)])
async def test_a_takeover_fails_on_a_refusal_or_at_the_time_limit(lab, error, seconds):
    run_id = await interrupt(lab)
    clients, began = failing_at_first(lab, *[error] * 99), lab.clock.elapsed
    async with lab.new_engine(resume=True, clients=clients, resource_timeout=100) as engine:
        assert (await (await engine.run(run_id)).wait()).phase == "failed"
    assert seconds <= lab.clock.elapsed - began < seconds + 31


async def test_a_wait_for_clients_gives_way_to_a_newer_request_and_to_a_shutdown(lab):
    run_id = await interrupt(lab)
    async with lab.new_engine(resume=True, clients=failing_at_first(lab, *[OSError()] * 99)):
        await anyio.sleep(100)
        began = lab.clock.elapsed
    assert lab.clock.elapsed - began < 1
    async with lab.new_engine(resume=True, clients=failing_at_first(lab, *[OSError()] * 99)):
        await anyio.sleep(100)
        await lab.delete()
    assert (await (await lab.engine.run(run_id)).info()).phase == "superseded"


async def test_resume_may_be_async_and_its_absence_is_warned_of(lab, caplog):
    run_id = await interrupt(lab, namespace="red")
    async with lab.new_engine(resume=True):
        assert "the stack red/s has an interrupted run" in caplog.text

    async def resume(namespace):
        return engine.tenant(namespace)

    engine = lab.new_engine(resume=resume)
    async with engine:
        assert (await (await engine.tenant("red").run(run_id)).wait()).phase == "succeeded"


async def test_on_sqlite_a_running_engine_takes_over_all_but_what_was_stopped(tmp_path):
    def engine(**options):
        store = SQLiteStore(tmp_path / "state.db")
        store.sweep_interval, store.poll_interval = store.sweep_interval / 40, 0.01
        return Engine(store, **options)

    brief = hot(d=of("OS::Heat::Delay", min_wait=0.5))
    async with engine() as survivor:
        async with engine(resume=False, drain_timeout=0) as dying:
            left, stopped = [await dying.apply(name, brief) for name in ("left", "stopped")]
            await dying._store.set_stopped([stopped.id], True)
        with anyio.fail_after(30):
            assert (await (await survivor.run(left.id)).wait()).phase == "succeeded"
        assert (await survivor.stack("stopped")).interrupted


# Idempotency keys


async def test_a_key_gives_the_same_run_in_any_engine_and_at_any_time(lab):
    def send(engine):
        return engine.apply("s", hot(t=thing()), idempotency_key="k")

    async with lab.new_engine(retention=Retention(goals=1)) as other:
        runs = await asyncio.gather(send(lab.engine), send(other), send(other))
        await runs[0].outputs()
        for size in (1, 2, 3):
            await (await other.apply("s", hot(t=thing(size=size)))).outputs()
        runs.append(await send(other))
        assert {(await each.wait()).id for each in runs} == {runs[0].id}
    assert (len(lab.cloud.objects), (await lab.fields("t"))["size"]) == (1, 3)


async def test_a_repeated_approval_or_delete_does_nothing_more(lab):
    plan = await lab.plan(hot(t=thing()))
    started = await asyncio.gather(*(lab.engine.start(plan, idempotency_key="a") for _ in "12"))
    await started[0].outputs()
    assert (await lab.engine.start(plan, idempotency_key="a")).id == started[1].id
    await (deleted := await lab.engine.delete("s", idempotency_key="d")).outputs()
    await lab.apply(hot(t=thing()))
    assert (await lab.engine.delete("s", idempotency_key="d")).id == deleted.id
    assert (await lab.engine.stack("s")).status == "CREATE_COMPLETE"


async def test_a_key_is_for_one_request_of_one_tenant(lab):
    run = await lab.engine.apply("s", DELAY, idempotency_key="k")
    for other in (
        lambda: lab.engine.apply("s", DELAY, timeout=5, idempotency_key="k"),
        lambda: lab.engine.delete("s", idempotency_key="k"),
    ):
        with pytest.raises(Conflict, match="used for another request"):
            await other()
    assert (await lab.engine.tenant("red").apply("s", DELAY, idempotency_key="k")).id != run.id
    with pytest.raises(InvalidInput, match="from 1 to 255"):
        await lab.engine.check("s", idempotency_key="")


async def test_a_key_is_bound_to_what_was_asked_and_not_to_its_order(lab):
    template = hot(None, {name: {"type": "string"} for name in "ab"})
    run = await lab.engine.apply("s", template, parameters={"a": 1, "b": 2}, idempotency_key="k")
    again = await lab.engine.apply("s", template, parameters={"b": 2, "a": 1}, idempotency_key="k")
    assert again.id == run.id
    await lab.engine.apply("t", stoker.Source.of(hot()), idempotency_key="l")
    with pytest.raises(Conflict, match="used for another request"):
        await lab.engine.apply("t", stoker.Source.of(DELAY), idempotency_key="l")


async def test_an_update_that_loses_a_race_plans_again_under_its_key(lab):
    await lab.apply(hot(None, {name: {"type": "string", "default": ""} for name in "ab"}))

    def send(name):
        return lab.engine.apply("s", existing=True, parameters={name: "x"}, idempotency_key=name)

    runs = await asyncio.gather(*map(send, "ab"))
    assert [(await send(name)).id for name in "ab"] == [each.id for each in runs]
    await asyncio.gather(*(each.wait() for each in runs))
    assert {"a": "x", "b": "x"}.items() <= (await lab.engine.stack("s")).parameters.items()


async def test_a_repeated_cancellation_gives_the_same_run(lab):
    run = await lab.engine.apply("s", DELAY)
    await (first := await run.cancel(idempotency_key="k")).wait()
    assert (await run.cancel(idempotency_key="k")).id == first.id


async def test_nothing_waits_for_busy_clients_longer_than_it_must(lab):
    asked = []

    @contextlib.asynccontextmanager
    async def busy(caller):
        asked.append(lab.clock())
        raise Busy("not now", retry_after=10)
        yield

    await lab.apply(hot(h=of("OS::Heat::WaitConditionHandle")))
    async with lab.new_engine(clients=busy, resource_timeout=35) as engine:
        with anyio.fail_after(3):
            assert (await (await engine.check("s", timeout=2)).wait()).phase == "failed"
            stopped = await (await engine.check("s")).cancel(rollback=False)
            assert (await stopped.wait()).phase == "succeeded"
        asked.clear()
        with anyio.fail_after(36), pytest.raises(stoker.Rejected, match="not now"):
            await engine.signal("s", "h")
    assert len(asked) == 5


async def test_a_slow_answer_for_one_namespace_holds_up_no_other(lab, caplog):
    async with lab.crashing_engine() as engine:
        runs = {team: await engine.tenant(team).apply("s", DELAY) for team in ("slow", "no", "ok")}

    async def resume(namespace):
        await anyio.sleep(25 * (namespace == "slow"))
        return None if namespace == "no" else engine.tenant(namespace)

    engine, began = lab.new_engine(resume=resume), lab.clock()
    async with engine:
        await (await engine.tenant("ok").run(runs["ok"].id)).outputs()
        assert lab.clock() - began < 20
        await (await engine.tenant("slow").run(runs["slow"].id)).outputs()
    assert caplog.text.count("no/s has an interrupted run") == 1


async def test_a_repeat_goes_on_with_a_run_whose_first_sender_has_died(lab):
    run_id = await interrupt(lab, idempotency_key="k")
    run = await lab.engine.apply("s", DELAY, idempotency_key="k")
    assert (run.id, (await run.wait()).phase) == (run_id, "succeeded")


# Runs and plans


async def test_a_run_cancels_only_itself(lab):
    first = await lab.engine.apply("s", hot(t=thing()))
    await first.wait()
    second = await lab.engine.apply("s", DELAY)
    with pytest.raises(Conflict, match="is not the current run"):
        await first.cancel()
    assert (await (await second.cancel()).wait()).status == "ROLLBACK_COMPLETE"
    assert (await second.wait()).phase == "superseded"


async def test_a_saved_plan_is_found_by_its_id_in_its_own_namespace(lab):
    plan = await lab.plan(hot(t=thing()))
    assert (await lab.plan(hot(), save=False)).id == ""
    with pytest.raises(Missing):
        await lab.engine.tenant("red").saved_plan(plan.id)
    async with lab.new_engine() as other:
        found = await other.saved_plan(plan.id)
        assert found == plan
        await (await other.start(found)).outputs()
        removal = await other.saved_plan((await lab.engine.plan_delete("s")).id)
        assert (await (await other.start(removal)).wait()).status == "DELETE_COMPLETE"


async def test_a_plan_is_rendered_as_text_and_as_markdown_that_no_value_breaks_out_of(lab):
    await lab.apply(hot(gone=thing()))
    plan = await lab.plan(hot(v=of("OS::Heat::Value", value="a\n````\n# b \x1b[2J")))
    text, markdown = stoker.plan_text(plan), stoker.plan_markdown(plan)
    assert text.startswith("- delete gone (Sim::Thing)\n+ create v")
    assert "\x1b" not in text
    assert markdown == (
        "**s**: 1 to create, 1 to delete\n\n"
        "> **Warning:** it may destroy something, in 1 step.\n\n"
        f"`````diff\n{text}`````\n"
    )


def test_the_literal_types_have_every_value():
    statuses = {"_".join(each) for each in itertools.product(Action, ActionState)}
    assert statuses - {*typing.get_args(stoker.Status)} == {"INIT_IN_PROGRESS", "INIT_FAILED"}
    assert typing.get_args(stoker.RunPhase) == tuple(Phase)


# Telemetry


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


async def test_a_resumed_runs_span_is_linked_to_the_first(lab, spans):
    run_id = await interrupt(lab)
    async with lab.new_engine(resume=True) as engine:
        await (await engine.run(run_id)).wait()
    first, second = (each for each in spans() if each.name == "stoker apply")
    assert [each.context.span_id for each in second.links] == [first.context.span_id]


async def test_a_delete_that_succeeds_shows_no_error(lab, spans):
    await lab.apply(hot(t=thing()))
    lab.cloud.objects.clear()
    await lab.delete()
    assert "stoker handle_delete" in {each.name for each in spans()}
    assert [each.name for each in spans() if not each.status.is_ok] == []


async def test_runs_and_calls_are_measured(lab, monkeypatch):
    reader = InMemoryMetricReader()
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    monkeypatch.setattr(metrics, "_instruments", metrics._instruments.__wrapped__)
    await lab.attempt(hot(bad=failing()))
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {each.name: each.data.data_points for each in scope.metrics}
    assert [each.value for each in points["stoker.run.active"]] == [0]
    assert [dict(each.attributes) for each in points["stoker.run.duration"]] == [
        {"stoker.verb": "apply", "stoker.phase": "failed", "stoker.resumed": False}
    ]
    assert "Refused" in [
        each.attributes.get("error.type") for each in points["stoker.call.duration"]
    ]
