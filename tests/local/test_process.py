import os
import socket
import subprocess
import sys
from contextlib import closing

import anyio
import psutil
import pytest

from stoker.plugin import Action, NotFound, Refused, ResourceError
from stoker_local.process import Process
from tests.core.stubs import make, problems
from tests.local.actions import Context, create, delete, finish

LISTEN = "import socket, time; s = socket.create_server(('127.0.0.1', {})); time.sleep(60)"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
async def start(tmp_path):
    """Calls `handle_create`, and deletes the process when the test ends."""
    started = []

    async def start(*argv, **written):
        written = {"cwd": str(tmp_path), "log": str(tmp_path / "log"), **written}
        process, ctx = await make(Process, argv=list(argv), **written), Context()
        started.append((process, ctx))
        ctx.id = await process.handle_create(ctx.begin(Action.CREATE))
        return process, ctx

    yield start
    for process, ctx in started:
        await delete(process, ctx)


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as process:
        yield process
        process.kill()


async def until(condition):
    with anyio.fail_after(10):
        while not condition():  # noqa: ASYNC110 - another process gives no event
            await anyio.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_server_answers_and_leaves_nothing(start, port, tmp_path):
    argv = sys.executable, "-m", "http.server", "-b", "127.0.0.1", port
    process, ctx = await start(*argv, url=f"http://127.0.0.1:{port}/")
    await finish(process, ctx)
    assert '"GET / HTTP/1.1" 200' in (tmp_path / "log").read_text()
    assert list(process.holds()) == [f"port:{port}", f"path:{tmp_path}/log"]
    for _ in range(2):
        await delete(process, ctx)
    assert not psutil.pid_exists(ctx.data["pid"])
    assert not list(tmp_path.iterdir())


async def test_it_is_detached_and_gets_its_words_as_they_are(start, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_PASSWORD", "made-up")
    with closing(socket.socket()) as held:
        held.set_inheritable(True)
        script = 'echo "$1|$A|$OS_PASSWORD"; exec sleep 60'
        _, ctx = await start("sh", "-c", script, "sh", "$(x) *", env={"A": 1})
    running = psutil.Process(ctx.data["pid"])
    await until(lambda: running.name() == "sleep" and running.num_fds() == 3)
    assert (tmp_path / "log").read_text() == "$(x) *|1|\n"
    assert os.getsid(running.pid) == running.pid


async def test_an_early_death_shows_its_status_and_only_its_own_log(start, port, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    process, ctx = await start("sh", "-c", r"printf 'bad \033[1mconfig' >&2; exit 3", port=port)
    with pytest.raises(ResourceError, match=r"status 3; .* ends:\n  bad  \[1mconfig$"):
        await finish(process, ctx)
    with pytest.raises(NotFound):
        await process.observe(ctx)
    await delete(process, ctx)
    assert (tmp_path / "log").read_text().startswith("earlier\n")


async def test_a_start_that_fails_leaves_nothing(start, tmp_path):
    with pytest.raises(Refused, match=r"cannot run \./absent: no such file"):
        await start("./absent")
    with pytest.raises(Refused, match="cannot enter"):
        await start("true", cwd=str(tmp_path / "absent"))
    assert not list(tmp_path.iterdir())


async def test_anothers_port_does_not_count(start, port):
    process, ctx = await start("sleep", "60", port=port, start_timeout=0.1)
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(ResourceError, match=f"to listen on port {port}"):
            await finish(process, ctx)
        with pytest.raises(Refused, match="already listening"):
            await start("sleep", "60", port=port)


async def test_a_child_that_ignores_term_is_killed(start, port):
    child = "import signal; signal.signal(15, signal.SIG_IGN); " + LISTEN.format(port)
    argv = "sh", "-c", 'env -u STOKER_TOKEN "$@" & wait', "sh", sys.executable, "-c", child
    process, ctx = await start(*argv, port=port, stop_timeout=0.2)
    await finish(process, ctx)
    (listener,) = psutil.Process(ctx.data["pid"]).children()
    await delete(process, ctx)
    assert is_gone(listener.pid)


async def test_orphans_of_a_dead_leader_are_stopped(start, tmp_path):
    process, ctx = await start("sh", "-c", "sleep 60 & echo $!")
    with pytest.raises(ResourceError, match="status 0"):
        await finish(process, ctx)
    orphan = int((tmp_path / "log").read_text())
    assert not is_gone(orphan)
    await delete(process, ctx)
    assert is_gone(orphan)


async def test_a_reused_pid_is_never_signalled(start, bystander):
    process, ctx = await start("true", stop_timeout=0)
    await delete(process, ctx)
    (start_time,) = set(ctx.data["births"].values())
    await ctx.save(pid=bystander.pid, start_times={str(bystander.pid): start_time + "0"})
    with pytest.raises(NotFound):
        await process.handle_suspend(ctx)
    await delete(process, ctx)
    assert await process.find_created(ctx) is None
    assert bystander.poll() is None


async def test_suspend_resume_and_delete_while_suspended(tmp_path):
    process = await make(Process, argv=["sleep", "60"], stop_timeout=600)
    ctx = await create(process)
    running, log = psutil.Process(ctx.data["pid"]), anyio.Path(ctx.data["log"][0])
    try:
        for hook in (process.handle_suspend, process.handle_resume, process.handle_suspend):
            await hook(ctx)
            stops = hook == process.handle_suspend
            await until(lambda stops=stops: (running.status() == psutil.STATUS_STOPPED) == stops)
        assert await log.exists()
    finally:
        await delete(process, ctx)
    assert is_gone(running.pid)
    assert not await log.exists()


async def test_it_waits_for_its_directories_and_its_script():
    process = await make(Process, argv=["python3", "app.py"], cwd="/srv", log="/logs/app")
    assert set(process.needs()) >= {"path:/srv", "path:/logs", "path:/srv/app.py"}


async def test_import(bystander):
    process, ctx = await make(Process, argv=["sleep", "60"]), Context()
    ctx.id = str(bystander.pid)
    await process.handle_import(ctx)
    assert (await process.read(ctx))["pid"] == bystander.pid
    await delete(process, ctx)
    assert is_gone(bystander.pid)


@pytest.mark.parametrize(
    "written", [{"url": "ftp://a"}, {"url": "http://a:b"}, {"env": {"A=B": ""}}, {"argv": ["a\0"]}]
)
async def test_bad_properties(written):
    (name,) = written
    assert name in await problems(Process, **{"argv": ["true"], **written})


@pytest.mark.parametrize("is_host", [True, False])
async def test_a_tenants_process_is_not_led_to_the_hosts_home(
    start, tmp_path, monkeypatch, is_host
):
    monkeypatch.setattr(Context, "may_use_host_credentials", is_host)
    for name in ("HOME", "USER", "LOGNAME", "OS_PASSWORD"):
        monkeypatch.setenv(name, "host")
    await start("sh", "-c", 'echo "$HOME,$USER,$LOGNAME,$OS_PASSWORD"')
    await until((tmp_path / "log").read_text)
    expected = "host,host,host,\n" if is_host else "/nonexistent,,,\n"
    assert (tmp_path / "log").read_text() == expected


async def test_a_file_that_has_taken_the_logs_place_is_left(tmp_path):
    log = tmp_path / "log"
    process, ctx = await make(Process, argv=["sleep", "60"], log=str(log)), Context()
    ctx.id = await process.handle_create(ctx)
    log.rename(tmp_path / "rotated")
    log.write_text("another's")
    await delete(process, ctx)
    assert log.read_text() == "another's" and ctx.said[-1].startswith(f"left {log}")
