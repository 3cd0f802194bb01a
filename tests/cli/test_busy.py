"""`apply` waits for a run that is in flight, unless it is told to take over."""

import asyncio
import contextlib
import threading
from pathlib import Path

import anyio
import pytest

from stoker import Engine, SQLiteStore, load
from stoker.cli.invocation import Invocation
from tests.cli.templates import thing, write

HOOK = {"resource_registry": {"resources": {"theirs": {"hooks": "pre-create"}}}}


class Colleague(threading.Thread):
    """Applies the stack `s`, and is held at a hook until `go` is set."""

    def __init__(self):
        super().__init__()
        self.is_held, self.go = threading.Event(), threading.Event()

    def run(self):
        asyncio.run(self._apply())

    async def _apply(self):
        store = SQLiteStore(Path(".stoker/state.db"))
        async with Engine(store, actor="colleague", message="a big one", resume=False) as engine:
            text = load("theirs.yaml").files["theirs.yaml"]
            run = await engine.apply("s", text, environments=[HOOK])
            while not (await engine.stack("s")).waiting:  # noqa: ASYNC110
                await anyio.sleep(0.01)
            self.is_held.set()
            while not self.go.is_set() and (await run.info()).phase == "running":  # noqa: ASYNC110
                await anyio.sleep(0.01)
            if (await run.info()).phase == "running":
                await engine.clear_hook("s", "theirs")
            self.phase = (await run.wait()).phase


@contextlib.contextmanager
def in_flight():
    (colleague := Colleague()).start()
    try:
        assert colleague.is_held.wait(30)
        yield colleague
    finally:
        colleague.go.set()
        colleague.join()


@pytest.fixture(autouse=True)
def stack(stoker):
    write(first=thing())
    stoker("apply s -t main.yaml")
    write("theirs.yaml", first=thing(), theirs=thing())
    write(first=thing(), ours=thing())


def go_on_once_waited_for(monkeypatch, colleague):
    def print_stderr(cli, lines, real=Invocation.print_stderr):
        real(cli, lines := list(lines))
        if "is busy" in "".join(lines):
            colleague.go.set()

    monkeypatch.setattr(Invocation, "print_stderr", print_stderr)


def test_it_waits_says_whose_run_it_is_and_plans_afresh(stoker, monkeypatch):
    with in_flight() as colleague:
        go_on_once_waited_for(monkeypatch, colleague)
        said = stoker.refusal("apply s --existing -t main.yaml")
    assert "busy with the apply that colleague began at" in said and "a big one" in said
    assert colleague.phase == "succeeded"
    assert "would delete theirs" in said


def test_a_saved_plan_waits_and_is_then_judged(stoker, monkeypatch):
    stoker("plan s -t main.yaml --out ours.plan")
    with in_flight() as colleague:
        go_on_once_waited_for(monkeypatch, colleague)
        said = stoker.refusal("apply s --plan ours.plan")
    assert colleague.phase == "succeeded" and "theirs: the plan was to leave it alone" in said


def test_the_wait_ends_with_the_timeout(stoker):
    with in_flight() as colleague:
        assert "the time ran out" in stoker.refusal("apply s --existing --timeout 0.05")
    assert colleague.phase == "succeeded"


@pytest.mark.parametrize("line", ["apply s --existing -t main.yaml --take-over", "delete s"])
def test_it_can_take_over(stoker, line):
    with in_flight() as colleague:
        assert "busy" not in stoker(line).stderr
    assert colleague.phase == "superseded"
