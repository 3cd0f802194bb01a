import asyncio
import contextlib
import functools
import os

import httpx
import pytest

from stoker import Engine, MemoryStore
from stoker.api import Api, peers
from tests.api.support import ORIGIN, Project

collect_ignore = []
if not os.environ.get("STOKER_TEST_SHARED"):
    collect_ignore += ["live/test_suites.py", "live/test_client.py"]
if not os.environ.get("STOKER_TEST_CLOUD"):
    collect_ignore += ["live/test_keystone.py"]


@pytest.fixture
async def running():
    """Enters engines. A fixture's set-up and tear-down are two tasks, and an engine needs one."""
    stop, engine_tasks = asyncio.Event(), []

    async def enter(engine):
        entered = asyncio.Event()

        async def keep():
            async with engine:
                entered.set()
                await stop.wait()

        engine_tasks.append(asyncio.create_task(keep()))
        await entered.wait()
        return engine

    yield enter
    stop.set()
    await asyncio.gather(*engine_tasks)


@pytest.fixture
async def engine(running):
    return await running(Engine(MemoryStore(), drain_timeout=0))


@pytest.fixture
async def connect(engine, monkeypatch):
    """Gives a client of the project `demo`, on an app made with the given options."""
    # Listing the machine's sockets for each request is slow while other suites have many open.
    for name in ("_has_socket_on", "_is_held_by_own_process"):
        monkeypatch.setattr(peers, name, functools.cache(getattr(peers, name)))
    async with contextlib.AsyncExitStack() as exits:

        def connect(app=None, project="demo", headers=None, peer="127.0.0.1", **options):
            app = app or Api(engine, url=ORIGIN, **options)
            client = Project(
                transport=httpx.ASGITransport(app, client=(peer, 1)),
                base_url=f"{ORIGIN}/v1/{project}",
                headers=headers,
            )
            client.app, client.tenant = app, engine.tenant(project)
            exits.push_async_callback(client.aclose)
            return client

        yield connect


@pytest.fixture
def api(connect):
    return connect()
