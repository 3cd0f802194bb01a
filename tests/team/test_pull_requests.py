"""Follows docs/team.md, with two clones and a real PostgreSQL. The clouds are fakes."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import stoker
from tests.openstack.fake import FakeCloud
from tests.openstack.fake import cloud as fake_cloud
from tests.openstack.fake.neutron import FakeNeutron
from tests.openstack.fake.served import served
from tests.store.server import PASSWORD, Postgres

ROOT = Path(__file__).parents[2]
SECRETS = {
    "DEV_DB_PASSWORD": "dev-s3cret-of-the-shop",
    "PROD_DB_PASSWORD": "prod-s3cret-of-the-shop",
}
# It leaves the tests' own environment as it is, and prints only if it fails.
PIP = '() { said=$(python -m pip "$@" --target "$PYTHONPATH" 2>&1) || ! echo "$said"; }'
THE_MOVE = "stoker apply prod-data -q"


class Shell:
    """Runs one line at a time, and keeps its folder, its variables and all that was printed."""

    def __init__(self, folder, variables):
        self.variables, self.log = variables | {"PWD": str(folder)}, ""
        self._saved = folder / "variables"

    def run(self, line, code=0):
        script = f"{line}\ncode=$?; env -0 > {shlex.quote(str(self._saved))}; exit $code"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.variables["PWD"],
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # so that it has no terminal
        )
        self.log += done.stdout
        assert code is None or done.returncode == code, f"$ {line}\n{done.stdout}"
        pairs = self._saved.read_text().split("\0")[:-1]
        self.variables, self.code = dict(each.split("=", 1) for each in pairs), done.returncode
        return done.stdout


@pytest.fixture
def service():
    """The server on which the stacks make their databases. It is not the state's."""
    with Postgres() as server:
        yield server


@pytest.fixture
def shell(tmp_path, service):
    own = {name: value for name, value in os.environ.items() if not re.match("STOKER_|OS_", name)}
    with served(FakeCloud(FakeNeutron)) as dev, served(FakeCloud(FakeNeutron)) as prod:
        (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"dev": dev, "prod": prod}}))
        (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(tmp_path / "installed"),
            "BASH_FUNC_pip%%": PIP,
            "GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"),
            "OS_CLIENT_CONFIG_FILE": str(tmp_path / "clouds.yaml"),
            "REPOSITORY": str(tmp_path / "origin.git"),
            "PGPASSWORD": PASSWORD,
            "STOKER_POSTGRES__URL": f"postgresql://admin@/postgres?host={service.folder}",
        }
        shell = Shell(tmp_path, own | variables | SECRETS)
        shell.run("git init -q --bare origin.git")
        shell.run(f"pip install -q --no-deps {shlex.quote(str(ROOT / 'contrib/stoker-postgres'))}")
        yield shell


def steps_of(page):
    """Yields (file, text) for a block with a title, and (None, (line, output)) for a command."""
    for kind, title, text in re.findall(
        r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', page, re.M | re.S
    ):
        assert title or kind == "console"
        commands = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M)
        yield from [(title, text)] if title else ((None, each) for each in commands)


def holders(url):
    """For each of the two resources that move, the stacks that have it and what they know of it."""

    async def read():
        async with stoker.Engine(stoker.PostgresStore(url), resume=False) as engine:
            return [
                (stack.name, each)
                for stack in await engine.stacks(names=["prod", "prod-data"])
                for each in await engine.resources(stack.id, reveal=True)
                if each.name in ("database", "owner") and each.physical_id
            ]

    found = asyncio.run(read())
    facts = {(e.name, e.physical_id, e.protected, e.properties.get("password")) for _, e in found}
    return [stack for stack, _ in found], facts


@contextlib.contextmanager
def undone(postgres, database):
    postgres.run(f"CREATE DATABASE saved TEMPLATE {database}")
    yield
    postgres.run(f"DROP DATABASE {database} WITH (FORCE)")
    postgres.run(f"ALTER DATABASE saved RENAME TO {database}")
    postgres.run(f"ALTER DATABASE {database} OWNER TO engine")


def kill_the_move_at_each_write(shell, postgres, url):
    stacks, facts = holders(url)
    assert stacks == ["prod"] * 2 and {each[2] for each in facts} == {True, False}
    killed, seen = f"python {shlex.quote(str(Path(__file__).with_name('killed.py')))}", set()
    for writes in itertools.count(1):
        with undone(postgres, url.partition("@/")[2].partition("?")[0]):
            shell.run(f"{killed} {writes} {THE_MOVE.removeprefix('stoker')}", code=None)
            if not shell.code:
                break
            assert shell.code == 128 + signal.SIGKILL, shell.log[-2000:]
            stacks, now = holders(url)
            assert stacks in (["prod"] * 2, ["prod-data"] * 2) and now == facts
            seen.add(stacks[0])
            if (
                "CREATE_COMPLETE"
                not in shell.run("stoker show prod-data", code=None).split("\n")[0]
            ):
                shell.run(THE_MOVE)
            assert holders(url) == (["prod-data"] * 2, facts)
    assert seen == {"prod", "prod-data"}
    print(f"the move was killed after each of its {writes - 1} writes")


@contextlib.contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def test_the_page(shell, service, postgres, postgres_url, tmp_path, request):
    request.addfinalizer((outage := contextlib.ExitStack()).close)
    page = (ROOT / "docs/team.md").read_text()
    state = postgres_url.replace(f":{PASSWORD}", "")
    page = page.replace("postgresql://stoker@db.example.com/stoker", state)
    commits = []
    for file, step in steps_of(page):
        if file:
            (path := Path(shell.variables["PWD"], file)).parent.mkdir(exist_ok=True)
            path.write_text(step)
            continue
        line, expected = step
        if line == "stoker plan prod-data --summary":
            outage.enter_context(stopped(service))  # so neither the move nor its plan can call it
        if line == THE_MOVE:
            kill_the_move_at_each_write(shell, postgres, postgres_url)
        printed = shell.run(line, int((re.findall(r"# exits with (\d)", line) or "0")[0]))
        # "..." stands for anything, and columns may be of any width.
        pieces = (re.escape(" ".join(piece.split())) for piece in expected.split("..."))
        assert re.fullmatch(".*".join(pieces), " ".join(printed.split())), f"$ {line}\n{printed}"
        if line == THE_MOVE:
            commits.append(shell.run("git rev-parse HEAD~").strip())
            outage.close()

    assert service.run("SELECT 1 FROM pg_database WHERE datname = 'shop_prod'")
    history = json.loads(shell.run("stoker history prod --json"))
    [approved] = (each for each in history if each["message"] == "Approved in review 12")
    assert (approved["actor"], [approved["commit"]]) == ("pipeline", commits)
    assert "move" in {each["verb"] for each in history}

    # A colleague whose login is wrong changes no status.
    shell.run("OS_PASSWORD=wrong stoker check prod", code=4)
    assert "UPDATE_COMPLETE" in shell.run("stoker show prod")

    for stack in ("dev", "prod", "prod-data"):
        for verb in ("show", "events", "history", "resources", "check", "plan"):
            shell.run(f"stoker {verb} {stack} --json")
    shell.run("PROD_DB_PASSWORD=next-s3cret stoker plan prod-data --json --out ../next.plan")
    shell.run("stoker plan prod --delete --json")
    posted = [(tmp_path / each).read_text() for each in ("prod.plan", "next.plan", "comment.md")]
    assert "203.0.113.0/24" in posted[-1]
    for secret in (*SECRETS.values(), "next-s3cret", PASSWORD, fake_cloud.PASSWORD):
        assert secret not in "".join([shell.log, *posted])
