"""Writes an encrypted ledger of format 1, which kept the API's software records as empty stacks.

It was run once, with the Python of the release that has that format:

    PATH/TO/RELEASE/bin/python -m tests.released.write_software_ledger
"""

import asyncio
import contextlib
import sqlite3
import tempfile
from pathlib import Path

import anyio
import httpx

from stoker import Engine, SQLiteStore
from stoker.api import Api, StaticTokens

DUMP = Path(__file__).with_name("ledgers") / "1-software.sql"
KEY = "c3Rva2VyJ3MgdGVzdHMgb25seTogbm8gc2VjcmV0ISE="
USERS_STACK = "team/software_config", "record-00000000-0000-4000-a000-000000000000"
"""The namespace and the name of a stack that only looks like a record."""


@contextlib.asynccontextmanager
async def serving(engine):
    """Enter the engine, and yield a client of its project `demo`."""
    transport = httpx.ASGITransport(Api(engine, auth=StaticTokens({"demo": "t" * 16})))
    url, headers = "http://localhost/v1/demo", {"X-Auth-Token": "t" * 16}
    async with engine, httpx.AsyncClient(transport=transport, base_url=url, headers=headers) as api:
        yield api


async def add(api, kind, **fields):
    """Make a config or a deployment, and return its path."""
    reply = await api.post(f"/software_{kind}s", json=fields)
    return f"/software_{kind}s/{reply.json()[f'software_{kind}']['id']}"


async def write(path):
    engine = Engine(SQLiteStore(path, keys=[KEY]))
    async with serving(engine) as api:
        namespace, name = USERS_STACK
        run = await engine.tenant(namespace).apply(name, {"heat_template_version": "wallaby"})
        await run.outputs()
        kept, deleted, deleting = [
            await add(api, "config", name=name) for name in ("kept", "deleted", "deleting")
        ]
        changed, changing = [
            await add(api, "deployment", config_id=kept.rpartition("/")[2], server_id=server)
            for server in ("changed", "changing")
        ]
        await api.delete(deleted)
        await api.put(changed, json={"status": "COMPLETE"})

    # This engine commits each request and carries none out, as if it had been killed at once.
    async with serving(Engine(SQLiteStore(path, keys=[KEY]), work=False)) as api:
        for request in (
            api.delete(deleting),
            api.put(changing, json={"status": "FAILED"}),
            add(api, "config", name="creating"),
        ):
            with anyio.move_on_after(0.5):
                await request


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(write(Path(folder, "state.db")))
        with contextlib.closing(sqlite3.connect(Path(folder, "state.db"))) as db:
            DUMP.write_text("\n".join(db.iterdump()) + "\n")
