"""What only a real process shows: terminals, signals, pipes and imports."""

import asyncio
import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from stoker import Engine, SQLiteStore
from tests.cli.templates import group, resource, thing, write

TIMEOUT = 30

# A create that stays in flight until the test lets it go.
WITH_A_SLOW_TYPE = """
import os, time, anyio
from stoker.cli import main, setup
from stoker.plugin import Resource

class Slow(Resource):
    "Slow."
    async def handle_create(self, ctx):
        os.mkdir("called")
        while os.path.exists("block"):
            time.sleep(0.01)
        while not os.path.exists("go"):
            await anyio.sleep(0.01)
        return "made"
    async def handle_delete(self, ctx): ...

catalog = setup.catalog()
catalog.add_type("Test::Slow", Slow)
setup.catalog = lambda: catalog
main()
"""


class Process:
    """The command on a terminal of its own, or with its stderr in a pipe."""

    def __init__(self, line, terminal=False, program=("-m", "stoker"), piped=False):
        """With `piped`, the terminal controls the process, and is none of its standard streams."""
        self.reader, writer = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(writer, (12, 80))
        self.child = subprocess.Popen(
            [sys.executable, *program, *line.split()],
            stdin=writer if terminal and not piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if piped else writer,
            start_new_session=True,
            pass_fds=[writer],
            preexec_fn=(lambda: fcntl.ioctl(writer, termios.TIOCSCTTY)) if piped else None,
            env=dict(os.environ),  # without the screen size that readline exports
        )
        os.close(writer)
        self.seen = b""

    def expect(self, text):
        deadline = time.monotonic() + TIMEOUT
        while text.encode() not in self.seen:
            assert time.monotonic() < deadline, self.seen
            if select.select([self.reader], [], [], 1)[0]:
                self.seen += os.read(self.reader, 65536)

    def end(self):
        self.stdout = self.child.communicate(timeout=TIMEOUT)[0]
        return self.child.returncode


@pytest.fixture
def spawn(stoker):
    started = []
    yield lambda *args, **how: started.append(Process(*args, **how)) or started[-1]
    for process in started:
        process.child.kill()
        process.child.wait()
        process.child.stdout.close()
        os.close(process.reader)


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_terminal_gets_a_folded_tree_and_a_question(stoker, spawn):
    write(many=group(50, thing()))
    apply = spawn("apply s -t main.yaml", terminal=True)
    apply.expect("43 more: all complete")
    apply.expect("\x1b[?25h")  # the cursor is back
    assert apply.end() == 0

    delete = spawn("delete s", terminal=True)
    delete.expect('delete the stack "s"? [y/N]')
    # Python does not notice a signal that lands just before it blocks in a read, until the next.
    until(lambda: delete.child.send_signal(signal.SIGINT) or delete.child.poll() is not None)
    assert delete.end() == 130

    delete = spawn("delete s", terminal=True)
    delete.expect("[y/N]")
    os.write(delete.reader, b"y\n")
    delete.expect("\x1b[?25h")
    assert delete.end() == 0
    assert stoker.json("list") == []


@pytest.mark.parametrize(("answer", "code", "left"), [(b"n\n", 2, ["a"]), (b"y\n", 0, [])])
def test_the_controlling_terminal_is_asked_when_every_stream_is_a_pipe(
    stoker, spawn, answer, code, left
):
    write(a=thing())
    stoker("apply s -t main.yaml")
    write()
    apply = spawn("apply s -t main.yaml --json", terminal=True, piped=True)
    apply.expect("- delete")
    apply.expect("[y/N]")
    os.write(apply.reader, answer)
    assert apply.end() == code
    assert [each["path"] for each in stoker.json("resources s")] == left


@pytest.fixture
def draining(spawn):
    """An apply that has had one signal, with a call in flight."""

    def start(number):
        write(a=resource("Test::Slow"))
        apply = spawn("apply s -t main.yaml --json", program=("-c", WITH_A_SLOW_TYPE))
        until(Path("called").exists)
        apply.child.send_signal(number)
        apply.expect("Ctrl-C again")
        return apply

    return start


def test_the_first_signal_lets_a_call_finish_and_records_it(stoker, draining):
    apply = draining(signal.SIGTERM)
    Path("go").touch()
    assert apply.end() == 130
    assert json.loads(apply.stdout)["error"]["kind"] == "Interrupted"
    assert stoker.json("show s a")["physical_id"] == "made"


def test_the_second_leaves_at_once(stoker, draining):
    apply = draining(signal.SIGINT)
    apply.child.send_signal(signal.SIGINT)
    assert apply.end() == 130
    assert json.loads(apply.stdout)["error"]["kind"] == "Interrupted"
    assert "`stoker recover s`" in stoker("show s").stdout
    assert "interrupted" in stoker("list").stdout  # looking at it has not resumed it


def unfinished():
    """The stacks that an engine would resume on being opened."""

    async def query():
        async with Engine(SQLiteStore(".stoker/state.db"), resume=False) as engine:
            return await engine.unfinished()

    return asyncio.run(query())


@pytest.mark.parametrize(("number", "resumed"), [(signal.SIGINT, 0), (signal.SIGTERM, 1)])
def test_ctrl_c_keeps_a_run_stopped_and_a_shutdown_does_not(draining, number, resumed):
    apply = draining(number)
    Path("go").touch()
    assert apply.end() == 130
    assert len(unfinished()) == resumed


def test_ctrl_c_is_recorded_while_a_plugin_blocks_the_loop(stoker, spawn):
    write(a=resource("Test::Slow"))
    Path("block").touch()
    apply = spawn("apply s -t main.yaml", program=("-c", WITH_A_SLOW_TYPE))
    until(Path("called").exists)
    until(lambda: apply.child.send_signal(signal.SIGINT) or apply.child.poll())
    assert apply.end() == 130
    assert not unfinished()
    assert "interrupted" in stoker("list").stdout


def test_steering_a_stack_that_another_process_is_working_on(stoker, spawn):
    write(
        first=thing(),
        handle=resource("OS::Heat::WaitConditionHandle"),
        wait=resource("OS::Heat::WaitCondition", handle={"get_resource": "handle"}, timeout=60),
        outputs={"data": {"get_attr": ["wait", "data"]}},
    )
    Path("env.yaml").write_text("resource_registry: {resources: {first: {hooks: pre-create}}}")
    apply = spawn("apply s -t main.yaml -e env.yaml --json")
    apply.expect("  wait")
    until(lambda: "stoker clear-hook s first" in stoker("show s").stdout)
    stoker("clear-hook s first --hook pre-create")
    stoker("""signal s handle --data '{"data": "ready"}'""")
    assert apply.end() == 0
    assert "ready" in json.loads(apply.stdout)["outputs"]["data"]


@pytest.mark.parametrize(("flag", "left"), [("", []), ("--no-rollback", ["a"])])
def test_cancel_ends_another_processes_run(stoker, spawn, flag, left):
    write()
    stoker("apply s -t main.yaml")
    write(a=thing(action_wait_secs={"create": -1}))
    apply = spawn("apply s -t main.yaml")
    apply.expect("  a\n")
    stoker(f"cancel s {flag}")
    assert apply.end() == 1
    assert [each["path"] for each in stoker.json("resources s")] == left


def test_a_closed_pipe(stoker, spawn):
    write(many=group(20, thing()))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "stoker"]
    applied = subprocess.run(
        [*command, "apply", "s", "-t", "main.yaml"], stdout=writer, stderr=writer
    )
    listed = subprocess.run([*command, "events", "s"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (applied.returncode, stoker.json("show s")["status"]) == (141, "CREATE_COMPLETE")
    assert (listed.returncode, listed.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"anyio", "asyncio", "pluggy", "rich", "sqlite3", "yaml", "stoker.plugin"}),
        ("validate -t main.yaml", {"httpx", "psutil", "rich", "sqlite3", "yaql"}),
        ("apply s -t main.yaml", {"httpx", "psutil", "rich", "yaql"}),
        ("types --plugin local", {"rich"}),
    ],
)
def test_a_verb_imports_only_what_it_needs(stoker, line, unwanted):
    write(a=thing())
    command = [sys.executable, "-X", "importtime", "-m", "stoker", *line.split()]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {each.rpartition("|")[2].strip() for each in report.splitlines()}
    assert "click" in imported
    assert not imported & unwanted
