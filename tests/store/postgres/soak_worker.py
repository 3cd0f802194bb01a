"""One worker of the example service, on a world of files that shows leaks and wrong credentials."""

import contextlib
import json
import os
import random
import runpy
import sys
import uuid
from pathlib import Path

import anyio
import uvicorn

from stoker import Catalog, PostgresStore
from stoker.plugin import Action, Busy, Resource, prop

SERVICE = Path(__file__).parents[3] / "docs/examples/embedding/service.py"


def append(path, line):
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")


class Login:
    def __init__(self, folder, team):
        self.folder, self.team = folder, team

    def objects_of(self, owner):
        if owner != self.team:
            append(self.folder / "wrong", [owner, self.team])
        return self.folder / "objects"


class Owned(Resource, create_grace=1):
    """A create that is sent twice makes two objects, and nothing here prevents that."""

    team: str = prop("The team whose credentials every call must have.")
    size: int = prop("A change replaces it.")

    def _objects(self, ctx):
        return ctx.client(Login).objects_of(self.team)

    async def handle_create(self, ctx):
        await anyio.sleep(0.2)
        (self._objects(ctx) / (name := f"{ctx.token}.{uuid.uuid4()}")).touch()
        await anyio.sleep(0.2)
        return name

    async def find_created(self, ctx):
        return next((each.name for each in self._objects(ctx).glob(f"{ctx.token}.*")), None)

    async def check_complete(self, ctx):
        ctx.poll_in(0.4)
        return ctx.action is Action.DELETE or ctx.now() > ctx.started + 0.6

    async def handle_delete(self, ctx):
        (self._objects(ctx) / ctx.id).unlink(missing_ok=True)
        await anyio.sleep(0.2)


def main(url, folder, descriptor, seed):
    folder, chance = Path(folder), random.Random(seed)

    @contextlib.asynccontextmanager
    async def clients(caller):
        if chance.random() < 0.15:
            append(folder / "outages", caller.namespace)
            raise Busy("the vault is down")
        yield [Login(folder, caller.namespace)]

    async def sink(event):
        append(folder / "events", [event.namespace, event.actor, event.cursor])

    catalog = Catalog()
    catalog.add_type("Test::Owned", Owned)
    catalog.add_sink(sink)
    store = PostgresStore(url, lease_seconds=2)
    app = runpy.run_path(str(SERVICE))["create_app"](store, clients, catalog)
    uvicorn.run(app, fd=os.dup(int(descriptor)), log_level="error")


if __name__ == "__main__":
    main(*sys.argv[1:])
