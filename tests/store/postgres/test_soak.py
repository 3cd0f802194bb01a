"""The example service, while its workers are killed and every request is sent twice."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import httpx

from stoker import Engine, PostgresStore
from tests.store.postgres.world import until

SEED = int(os.environ.get("STOKER_TEST_SEED", "0"))
TEAMS = [f"team{n}" for n in range(50)]
ROUNDS, KILLS = 3, 4


class Worker:
    """A process on a port that outlasts it, so that a request waits for its successor."""

    def __init__(self, exits, *arguments):
        self._socket = exits.enter_context(socket.create_server(("127.0.0.1", 0), backlog=500))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._arguments, self._process = arguments, None
        exits.callback(self.kill)

    def start(self, seed):
        descriptor = self._socket.fileno()
        command = [sys.executable, "-m", "tests.store.postgres.soak_worker", *self._arguments]
        self._process = subprocess.Popen(
            [*command, str(descriptor), str(seed)],
            cwd=Path(__file__).parents[3],
            pass_fds=[descriptor],
        )

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Team:
    def __init__(self, name, http, workers):
        self.name, self._http, self._workers = name, http, workers
        self._random, self._keys = random.Random(f"{SEED} {name}"), itertools.count()
        self.runs, self.wanted = [], 0

    async def _send(self, method, path, key="", **options):
        """Send a request to either worker until one answers."""
        headers = {"X-User": f"{self.name}-user"} | ({"Idempotency-Key": key} if key else {})
        while True:
            url = f"{self._random.choice(self._workers).url}/{self.name}{path}"
            with contextlib.suppress(httpx.TransportError):
                reply = await self._http.request(method, url, headers=headers, **options)
                if reply.status_code != 503:
                    assert reply.is_success, reply.text
                    return reply.json()
            await anyio.sleep(0.2)

    async def _run(self, method, path):
        key = f"key{next(self._keys)}"
        first, second = await asyncio.gather(*(self._send(method, path, key) for _ in "12"))
        assert first == second
        self.runs.append(first["run"])
        while not (info := await self._send("GET", f"/runs/{first['run']}"))["ended"]:  # noqa: ASYNC110
            await anyio.sleep(1)
        assert info["phase"] == "succeeded", info

    async def work(self):
        for _ in range(ROUNDS):
            self.wanted, resources = self._random.randint(1, 3), {}
            for number in range(self.wanted):
                properties = {"team": self.name, "size": self._random.randrange(3)}
                definition = {"type": "Test::Owned", "properties": properties}
                resources[f"r{number}"] = definition | {"depends_on": list(resources)}
            template = {"heat_template_version": "wallaby", "resources": resources}
            plan = await self._send("POST", "/stacks/s/plans", json=template)
            await self._run("POST", f"/plans/{plan['id']}/approval")
        if self._random.random() < 0.3:
            await self._run("DELETE", "/stacks/s")
            self.wanted = 0


def lines(path):
    return [tuple(json.loads(each)) for each in path.read_text().splitlines()]


async def test_nothing_leaks_doubles_or_crosses_tenants(postgres_url, tmp_path):
    (objects := tmp_path / "objects").mkdir()
    chance = random.Random(SEED)
    with contextlib.ExitStack() as exits, anyio.fail_after(400):
        workers = [Worker(exits, postgres_url, tmp_path) for _ in range(2)]
        for worker in workers:
            worker.start(chance.random())
        async with httpx.AsyncClient(timeout=60) as http, anyio.create_task_group() as tasks:
            teams = [Team(name, http, workers) for name in TEAMS]
            for team in teams:
                tasks.start_soon(team.work)
            for number in range(KILLS):
                due = chance.randint(10, 30) + 30 * number
                await until(lambda due=due: sum(len(each.runs) for each in teams) >= due, 200)
                workers[number % 2].kill()
                workers[number % 2].start(chance.random())

        held, events = [], set()
        async with Engine(PostgresStore(postgres_url), resume=False) as engine:
            for team in teams:
                tenant = engine.tenant(team.name)
                [stack] = await tenant.stacks(deleted=True)
                assert [each.id for each in await tenant.history(stack.id)] == team.runs
                own = [each.physical_id for each in await tenant.resources(stack.id)]
                assert len(own) == team.wanted
                held += own
                events |= {(team.name, f"{team.name}-user", n + 1) for n in range(stack.cursor)}
            fed = [(each.namespace, each.actor, each.cursor) async for each in engine.feed()]
        assert sorted(fed) == sorted(events)
        assert sorted(held) == sorted(each.name for each in objects.iterdir())
        await until(lambda: {*lines(tmp_path / "events")} == events, 90)
    assert not (tmp_path / "wrong").exists()
    outages = len(lines(tmp_path / "outages"))
    print(f"{sum(len(t.runs) for t in teams)} runs, {len(events)} events, {outages} outages")
    assert outages
