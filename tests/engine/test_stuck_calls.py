"""A call that ignores its cancellation fails its own resource on time, and its row stays true."""

import asyncio
import contextlib
import threading
from typing import Annotated

import anyio
import anyio.to_thread
import pytest

from stoker import Catalog, Engine, InvalidInput, MemoryStore, Rejected
from stoker.plugin import Busy, Client, Resolve, Resource, prop
from tests.engine.support import hot, of, steps, thing
from tests.simulation.cloud import Cloud, Thing

LIMIT = 10
BAD = hot(bad=of("Sim::Bad"), good=thing())


async def ignore_cancellation(seconds=1e6):
    until = anyio.current_time() + seconds
    while anyio.current_time() < until:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(until - anyio.current_time())


async def shield(seconds=1e6):
    with anyio.CancelScope(shield=True):
        await anyio.sleep(seconds)


STUCK = pytest.mark.parametrize("stick", [ignore_cancellation, shield])


def add_type(lab, **body):
    lab.catalog.add_type("Sim::Bad", type("Bad", (Thing,), body))


def impatient(lab, **options):
    return lab.new_engine(resource_timeout=LIMIT, **options)


async def ended(starting):
    return await (await starting).wait()


@STUCK
@pytest.mark.parametrize(
    ("method", "verb"),
    [
        ("handle_create", "apply"),
        ("check_complete", "apply"),
        ("get_attributes", "apply"),
        ("get_scope", "apply"),
        ("handle_update", "update"),
        ("handle_delete", "delete"),
        ("handle_suspend", "suspend"),
        ("observe", "check"),
    ],
)
async def test_a_stuck_handler_fails_alone_and_on_time(lab, stick, method, verb):
    is_stuck = verb == "apply"

    async def handler(self, ctx, *more):
        if is_stuck:
            await stick()
        return await getattr(Thing, method)(self, ctx, *more)

    add_type(lab, **{method: handler})
    async with impatient(lab) as engine:
        if verb != "apply":
            await (await engine.apply("s", BAD)).outputs()
        is_stuck, began = True, lab.clock.elapsed
        if verb in ("apply", "update"):
            info = await ended(engine.apply("s", hot(bad=of("Sim::Bad", size=1), good=thing())))
        else:
            info = await ended(getattr(engine, verb)("s"))
        assert [each.path for each in info.failures] == ["bad"]
        assert f"timed out after {LIMIT} s" in info.reason
        assert lab.clock.elapsed - began < LIMIT + 3
    is_stuck = False
    await lab.delete()
    assert not lab.cloud.objects


@STUCK
@pytest.mark.parametrize("where", ["preflight", "look-up", "refresh"])
async def test_a_plan_does_not_wait_for_a_stuck_call(lab, stick, where):
    async def stuck(*arguments):
        await stick()

    async def preflight(self, ctx, proposal):
        await stick()

    class Named(Resource):
        name: Annotated[str, Resolve(stuck)] = prop("A name.", default="a")

    several = hot(**{name: of("Sim::Bad") for name in "abcde"})
    bodies = {"preflight": {"preflight": preflight}, "refresh": {}}
    if where == "look-up":
        lab.catalog.add_type("Sim::Bad", Named)
    else:
        add_type(lab, **bodies[where])
    if where == "refresh":
        await lab.apply(several)
        lab.catalog.find("Sim::Bad").cls.get_attributes = stuck
    async with impatient(lab) as engine:
        try:
            said = (await engine.plan("s", several, refresh=where == "refresh")).warnings
        except InvalidInput as error:
            said = error.faults
    assert "timed out" in str(said) and lab.clock.elapsed < 3 * LIMIT


@STUCK
async def test_a_stuck_search_leaves_the_create_in_doubt(lab, stick):
    async def create(self, ctx):
        await Thing.handle_create(self, ctx)
        raise ConnectionError

    async def find(self, ctx):
        await stick()

    add_type(lab, handle_create=create, find_created=find)
    async with impatient(lab) as engine:
        assert "timed out" in (await ended(engine.apply("s", BAD))).reason
        assert (await engine.resource("s", "bad")).in_doubt


@STUCK
async def test_a_stuck_client_sink_or_signal_handler_holds_nothing_up(lab, stick):
    class Api(Client):
        @classmethod
        def create(cls, session):
            return cls()

        async def aclose(self):
            await stick()

    async def stuck(*arguments):
        await stick()

    async def on_signal(self, ctx, data):
        ctx.client(Api)
        await stick()

    add_type(lab, handle_signal=on_signal)
    lab.catalog.add_sink(stuck)
    async with lab.new_engine() as engine:
        await (await engine.apply("s", BAD)).outputs()
        with pytest.raises(Rejected, match="timed out after 60 s"):
            await engine.signal("s", "bad")
    assert lab.clock.elapsed < 120


async def test_a_host_that_never_gives_its_clients(lab):
    @contextlib.asynccontextmanager
    async def clients(caller):
        await anyio.sleep_forever()
        yield []

    await lab.apply(hot(t=thing()))
    async with impatient(lab, clients=clients) as engine:
        with pytest.raises(Rejected, match="did not give its clients in time"):
            await engine.plan("s", existing=True)
        assert "clients in time" in (await ended(engine.delete("s"))).reason


@STUCK
async def test_the_timeout_of_a_run_ends_a_stuck_handler(lab, stick):
    async def poll(self, ctx):
        await stick()

    add_type(lab, check_complete=poll)
    info = await lab.attempt(BAD, timeout=LIMIT)
    assert info.status == "CREATE_FAILED" and lab.clock.elapsed < LIMIT + 35


async def test_an_update_that_swallows_its_cancellation_is_not_taken_as_done(lab):
    class Quiet(Resource):
        size: int = prop("Its size.", update_allowed=True)

        async def handle_update(self, ctx, old):
            with contextlib.suppress(asyncio.CancelledError):
                await anyio.sleep_forever()

    lab.catalog.add_type("Sim::Quiet", Quiet)
    await lab.apply(hot(q=of("Sim::Quiet", size=1)))
    assert (await lab.attempt(hot(q=of("Sim::Quiet", size=2)))).status == "UPDATE_FAILED"
    assert steps(await lab.plan(existing=True)) == [("q", "update")]


def create_after(seconds):
    """The first create takes effect only after that time, and saves something on its way."""
    delays = [seconds]

    async def create(self, ctx):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(delays.pop() if delays else 0)
            await ctx.save(step="sent")
            ctx.progress("nearly there")
            return await Thing.handle_create(self, ctx)

    return create


@pytest.mark.parametrize("late_by", [0.1, 5, 500])
async def test_a_late_id_is_recorded_although_the_type_cannot_search(lab, late_by):
    add_type(lab, handle_create=create_after(LIMIT + late_by), find_created=Resource.find_created)
    async with impatient(lab) as engine:
        await ended(engine.apply("s", hot(bad=of("Sim::Bad"))))
        assert (await engine.resource("s", "bad")).in_doubt == (late_by > 1)
        await anyio.sleep(late_by if late_by > 100 else 0)  # otherwise closing waits for it
    (row,) = await lab.engine.resources("s", reveal=True)
    assert (row.status, row.in_doubt, row.data) == ("CREATE_FAILED", False, {"step": "sent"})
    assert list(lab.cloud.objects) == [row.physical_id]
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize("verb", ["recover", "delete"])
async def test_none_found_is_not_trusted_while_the_create_is_still_running(lab, verb):
    add_type(lab, handle_create=create_after(100))
    async with impatient(lab) as engine:
        await ended(engine.apply("s", hot(bad=of("Sim::Bad"))))
        assert "create is still running" in (await ended(getattr(engine, verb)("s"))).reason
        await anyio.sleep(100)
        await (await getattr(engine, verb)("s")).outputs()
    assert len(lab.cloud.objects) == (verb == "recover")


@pytest.mark.parametrize("verb", ["recover", "delete"])
async def test_an_object_that_comes_after_another_engine_gave_up_is_not_lost(lab, verb, caplog):
    add_type(lab, handle_create=create_after(100))
    async with impatient(lab) as engine:
        await ended(engine.apply("s", hot(bad=of("Sim::Bad"))))
        await (await getattr(lab.engine, verb)("s")).outputs()
        before = set(lab.cloud.objects)
        await anyio.sleep(100)
    (late,) = lab.cloud.objects.keys() - before
    if verb == "delete":
        assert f"{late}, but its stack has been deleted" in caplog.text
    else:
        await lab.apply(existing=True)
        assert set(lab.cloud.objects) == before


@pytest.mark.parametrize("is_same_engine", [True, False])
async def test_a_late_update_does_not_undo_a_later_one_unnoticed(lab, is_same_engine):
    async def update(self, ctx, old):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(15 if self.size == 1 else 0)
            ctx.client(Cloud).update(ctx.id, {"size": self.size})

    add_type(lab, handle_update=update)
    await lab.apply(hot(bad=of("Sim::Bad")))
    async with impatient(lab) as engine:
        await ended(engine.apply("s", hot(bad=of("Sim::Bad", size=1))))
        second = engine if is_same_engine else lab.engine
        await (await second.apply("s", hot(bad=of("Sim::Bad", size=2)))).outputs()
        await anyio.sleep(10)
    assert (await lab.fields("bad"))["size"] == (2 if is_same_engine else 1)
    await lab.apply(existing=True)
    assert (await lab.fields("bad"))["size"] == 2


class Custom(BaseException):
    pass


class Speechless(Exception):
    def __str__(self):
        raise RuntimeError


ERRORS = [KeyboardInterrupt(), Custom(), Speechless(), BaseExceptionGroup("", [SystemExit()])]


@pytest.mark.parametrize("error", [*ERRORS, GeneratorExit()], ids=lambda e: type(e).__name__)
async def test_whatever_a_handler_raises_fails_it_alone(lab, error):
    async def create(self, ctx):
        await Thing.handle_create(self, ctx)
        raise error

    add_type(lab, handle_create=create)
    (failure,) = (await lab.attempt(BAD)).failures
    assert failure.path == "bad" and type(error).__name__ in failure.reason
    await lab.delete()
    assert not lab.cloud.objects


@pytest.mark.parametrize("method", ["validate", "holds", "time_limit"])
async def test_a_pure_method_cannot_end_the_process(lab, method):
    def leave(self, *arguments):
        raise SystemExit

    add_type(lab, **{method: leave})
    try:
        reason = (await lab.attempt(BAD)).reason
    except InvalidInput as error:
        reason = str(error)
    assert "bad: a plugin tried to end the process" in reason


@pytest.mark.parametrize("pause", ["2", "soon", float("nan"), float("inf"), -1])
async def test_a_pause_that_makes_no_sense_is_ignored(lab, pause):
    errors = [Busy("later", retry_after=pause)]

    async def poll(self, ctx):
        if errors:
            raise errors.pop()
        return True

    add_type(lab, check_complete=poll)
    await lab.apply(BAD)


async def test_threads_that_are_stuck_leave_room_for_others(monkeypatch):
    monkeypatch.setattr("stoker.converge.runtime.isolation._UNWIND_SECONDS", 0)
    threads, release = anyio.to_thread.current_default_thread_limiter(), threading.Event()
    threads.total_tokens = 2

    class Blocking(Resource):
        def time_limit(self, action):
            return 0.5

        async def check_complete(self, ctx):
            return await anyio.to_thread.run_sync(release.wait)

    catalog = Catalog(installed=False)
    catalog.add_type("Sim::Blocking", Blocking)
    try:
        async with Engine(MemoryStore(), catalog=catalog) as engine:
            info = await ended(engine.apply("s", hot(a=of("Sim::Blocking"), b=of("Sim::Blocking"))))
            assert len(info.failures) == 2
            with anyio.fail_after(30):
                await engine.export("s")  # which uses a thread
    finally:
        release.set()
