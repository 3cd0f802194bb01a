"""A check has three answers, and the third changes no status."""

import contextlib

import anyio
import pytest

from stoker import Catalog
from stoker.plugin import Refused, Unhealthy
from tests.engine.support import failing, hot, thing
from tests.simulation.cloud import Thing

FILES = {"inner.yaml": hot(b=thing(size=2))}
STACK = hot(a=thing(size=1), n={"type": "inner.yaml"})


def fail_to_read(monkeypatch, error, size=2):
    async def read(self, ctx, read=Thing.read):
        if self.size == size:
            raise error
        return await read(self, ctx)

    monkeypatch.setattr(Thing, "read", read)


async def check(engine, **options):
    return await (await engine.check("s", **options)).wait()


async def shown(lab):
    return (await lab.engine.stack("s"))._replace(cursor=0), await lab.engine.resources("s")


@contextlib.asynccontextmanager
async def no_clients(caller):
    raise Refused("the token has expired")
    yield


@pytest.mark.parametrize("obstacle", ["token", "plugin", "clients", "timeout", "cancel"])
async def test_a_check_that_cannot_look_changes_no_status(lab, monkeypatch, obstacle):
    await lab.apply(STACK, files=FILES)
    before = await shown(lab)
    options = {"plugin": {"catalog": Catalog()}, "clients": {"clients": no_clients}}
    if obstacle == "token":
        fail_to_read(monkeypatch, Refused("the token has expired"))
    elif obstacle in ("timeout", "cancel"):
        monkeypatch.setattr(Thing, "read", lambda self, ctx: anyio.sleep(20))
    async with lab.new_engine(**options.get(obstacle, {})) as engine:
        run = await engine.check("s", timeout=10)
        if obstacle == "cancel":
            await (await run.cancel(rollback=False)).wait()
        info = await run.wait()
    assert info.answer == "unknown" and info.phase != "succeeded"
    assert await shown(lab) == before


async def test_the_failures_of_the_last_run_stay_in_view(lab, monkeypatch):
    await lab.apply(hot(a=thing(size=2)))
    template = hot(a=thing(size=2), last=failing())
    await lab.attempt(template, rollback=True)
    before = await shown(lab)
    fail_to_read(monkeypatch, Refused("no"))
    assert (await check(lab.engine)).answer == "unknown"
    assert await shown(lab) == before and before[0].failures


async def test_drift_is_an_answer_even_if_something_else_cannot_be_read(lab, monkeypatch):
    await lab.apply(STACK, files=FILES)
    assert (await check(lab.engine)).answer == "ok"
    (await lab.fields("a"))["note"] = "by hand"
    fail_to_read(monkeypatch, Refused("no"))
    info = await check(lab.engine)
    assert (info.answer, info.status) == ("drifted", "CHECK_FAILED")
    assert {each.path for each in info.failures} == {"a", "n/b"}
    assert (await lab.statuses())["n/b"] == "CHECK_COMPLETE"


async def test_a_broken_object_has_drifted(lab, monkeypatch):
    await lab.apply(STACK, files=FILES)
    fail_to_read(monkeypatch, Unhealthy("it is in ERROR"))
    assert (await check(lab.engine)).answer == "drifted"
    assert (await lab.statuses())["n"] == "CHECK_FAILED"
