"""Writes a ledger that is full of unfinished work, and the world that goes with it.

Run it once for each release that has a new format, with that release's Python:

    PATH/TO/RELEASE/bin/python -m tests.released.write_ledger tests/released/ledgers/FORMAT
"""

import asyncio
import contextlib
import json
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

import anyio
import httpx

from stoker import Engine, Rejected, SQLiteStore
from stoker.api import Api, StaticTokens
from tests.released.world import SCALING, World, catalog, group, hot, thing

PAUSE = 0.4
"""Seconds in which a run gets as far as it can."""
ONE, TWO = hot(a=thing()), hot(a=thing(size=2))


class Scene:
    def __init__(self, engine, store, world):
        self.engine, self.store, self.world = engine, store, world

    async def apply(self, name, template, **options):
        self.world.trouble = {}
        await (await self.engine.apply(name, template, **options)).outputs()

    async def leave(self, starting, **trouble):
        """Start a run that meets trouble, given as `NAME="step: trouble"`."""
        parts = {name: each.split(": ") for name, each in trouble.items()}
        self.world.trouble = {(name, step): what for name, (step, what) in parts.items()}
        await starting
        await anyio.sleep(PAUSE)

    async def queue(self, name, asking):
        """Leave a request in the inbox, by holding the stack as an owner that never reads it."""
        await anyio.sleep(PAUSE)
        assert await self.store.claim((await self.engine.stack(name)).id)
        with anyio.move_on_after(PAUSE):
            await asking

    async def rows_in_every_stage(self):
        engine, leave = self.engine, self.leave
        names = ("recorded", "made", "unmade", "polling")
        goal = hot(**{n: thing() for n in names}, later=thing("polling"), many=group(2, thing()))
        await leave(
            engine.apply("creating", goal),
            recorded="create: busy",
            made="created: hang",
            unmade="create: hang",
            polling="poll create: hang",
            **{"1": "poll create: hang"},
        )

        names = ("recorded", "polling", "replaced", "old", "marked")
        await self.apply("updating", hot(**{n: thing() for n in names}, keyed=thing(key="k")))
        self.world.objects["theirs"] = {"stack": "updating", "name": "imported", "key": None}
        self.world.objects["theirs"] |= {"size": 0, "shape": 0, "note": ""}
        goal = hot(recorded=thing(size=1), polling=thing(size=1), replaced=thing(shape=1))
        goal["resources"] |= {n: thing() for n in ("new", "marked", "imported")}
        goal["resources"]["keyed"] = thing(key="k", shape=1)
        edits = {"moves": {"old": "new"}, "replace": ["marked"], "imports": {"imported": "theirs"}}
        await leave(
            engine.apply("updating", goal, rollback=True, **edits),
            recorded="update: hang",
            polling="poll update: hang",
            replaced="poll create: hang",
            keyed="create: busy",
        )

        await self.apply("deleting", hot(base=thing(), recorded=thing("base"), polling=thing()))
        await leave(engine.delete("deleting"), recorded="delete: hang", polling="poll delete: hang")

        await self.apply("failed", hot(updated=thing(), deleted=thing()))
        await leave(
            engine.apply("failed", hot(updated=thing(size=1), created=thing(), unsent=thing())),
            updated="poll update: fail",
            deleted="poll delete: fail",
            created="poll create: fail",
            unsent="create: fail",
        )

        goal = hot(a=thing(size=1), b=thing("a"))
        await self.apply("rolling_back", ONE)
        await leave(engine.apply("rolling_back", goal), b="poll create: busy")
        await leave(engine.cancel("rolling_back"), a="update: hang")

        await self.apply("scaling", SCALING)
        await leave(engine.signal("scaling", "up"), **{"1": "created: hang"})

    async def a_request_of_every_verb(self):
        engine, queue = self.engine, self.queue
        for name in ("apply", "rollback", "delete", "suspend", "resume", "check"):
            await self.apply(name, ONE)
        for name in ("mark", "protect", "forget"):
            await self.apply(name, hot(a=thing(), b=thing()))
        await queue("apply", engine.apply("apply", TWO, timeout=60, tags=["x"], no_destroy=True))
        await self.apply("rollback", TWO)
        await queue("rollback", engine.rollback("rollback"))
        await queue("delete", engine.delete("delete"))
        await queue("suspend", engine.suspend("suspend"))
        await (await engine.suspend("resume")).wait()
        await queue("resume", engine.resume("resume"))
        await queue("check", engine.check("check"))
        await queue("mark", engine.mark_unhealthy("mark", "a", reason="it smells"))
        await queue("protect", engine.protect("protect", "a"))
        await queue("forget", engine.forget("forget", "a"))
        await self.apply("signal", SCALING)
        await queue("signal", engine.signal("signal", "up"))

        goal = hot(a=thing(type="Test::Blind"), b=thing(type="Test::Blind"))
        await self.leave(engine.apply("settle", goal), a="created: fail", b="create: fail")
        (made,) = (key for key, each in self.world.objects.items() if each["stack"] == "settle")
        await queue("settle", engine.recover("settle", found={"a": made}, absent=["b"]))

        await self.apply("adopt", hot(a=thing(), many=group(1, thing())))
        data = await engine.abandon("adopt")
        self.world.trouble = {}
        async with Engine(self.store, catalog=catalog(), clients=[self.world], work=False) as idle:
            await idle.adopt("adopt", data)

    async def requests_to_a_run_that_waits(self):
        hooks = {"resource_registry": {"resources": {"a": {"hooks": "pre-update"}}}}
        for name in ("clear_hook", "cancel"):
            await self.apply(name, ONE)
            async with Engine(
                self.store, catalog=catalog(), clients=[self.world], resume=False
            ) as other:
                await other.apply(name, TWO, environments=[hooks])
                await anyio.sleep(PAUSE)
        await self.queue("clear_hook", self.engine.clear_hook("clear_hook", "a"))
        await self.queue("cancel", self.engine.cancel("cancel"))

    async def records_at_rest(self):
        """Gives a saved plan, and the IDs of what was made through the API."""
        await self.apply("saved", ONE)
        await self.engine.protect("saved")
        with contextlib.suppress(Rejected):
            await self.engine.delete("saved")
        plan = await self.engine.plan("saved", TWO)
        api = Api(self.engine, auth=StaticTokens({"demo": "t" * 16}))
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(api),
            base_url="http://localhost/v1/demo",
            headers={"X-Auth-Token": "t" * 16},
        ) as client:
            reply = await client.post("/software_configs", json={"name": "c", "config": "echo"})
            config = reply.json()["software_config"]
            body = {"config_id": config["id"], "server_id": "s"}
            reply = await client.post("/software_deployments", json=body)
        return {"plan": plan.to_json(), "config": config, **reply.json()}


async def write():
    with tempfile.TemporaryDirectory() as folder:
        path, world = Path(folder, "state.db"), World()
        store = SQLiteStore(path)
        async with Engine(store, catalog=catalog(), clients=[world], drain_timeout=0) as engine:
            scene = Scene(engine, store, world)
            known = await scene.records_at_rest()
            await scene.requests_to_a_run_that_waits()
            await scene.a_request_of_every_verb()
            await scene.rows_in_every_stage()
            with contextlib.closing(sqlite3.connect(path)) as db:  # as if it were killed now
                dump = "\n".join(db.iterdump())
    return dump + "\n", json.dumps(
        known | {"time": time.time(), "objects": world.objects}, indent=1
    ) + "\n"


if __name__ == "__main__":
    for suffix, text in zip((".sql", ".json"), asyncio.run(write()), strict=True):
        Path(sys.argv[1] + suffix).write_text(text)
