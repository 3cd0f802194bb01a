"""What a host can observe of a run: events, timelines and traces."""

import contextlib

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from stoker import (
    Missing,
    Plan,
    StalePlan,
)
from tests.engine.support import DELAY, hot, many, of, thing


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


async def test_a_slow_reader_holds_nothing_up_and_resumes_from_a_cursor(lab):
    run = await lab.engine.apply("s", many(400, of("OS::Heat::None")))
    async with contextlib.aclosing(run.events()) as events:
        first = await anext(events)
        await run.outputs()
    await lab.apply(existing=True)
    rest = [each async for each in run.events(after=first.cursor)]
    assert [each.cursor for each in rest] == list(range(2, 805))
    assert (rest[-1].resource, rest[-1].status) == ("", "CREATE_COMPLETE")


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
        await lab.engine.start(Plan.from_json(saved), if_unchanged=True)
