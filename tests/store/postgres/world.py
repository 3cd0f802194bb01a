"""A world that can be counted: a folder, with a file for each object that was ever asked for."""

import os
import signal
import sys
import uuid
from pathlib import Path

import anyio

from stoker import Catalog, Engine, PostgresStore
from stoker.plugin import Action, Resource, prop

LEASE = 2


class World:
    def __init__(self, folder, after_create=lambda: None):
        self.folder, self.after_create = Path(folder), after_create
        (self.folder / "objects").mkdir(exist_ok=True)

    def objects(self):
        return sorted(each.name for each in (self.folder / "objects").iterdir())

    def open(self, gate):
        (self.folder / gate).touch()

    def engine(self, url, kind=PostgresStore, **options):
        catalog = Catalog()
        catalog.add_type("Test::Thing", Thing)
        store = kind(url, lease_seconds=LEASE)
        return Engine(store, catalog=catalog, clients=[self], **options)


class Thing(Resource, create_grace=1):
    """A create that is sent twice makes two objects, and nothing here prevents that."""

    gate: str = prop("Its create is not complete until this is open.", default="")

    async def handle_create(self, ctx):
        world, name = ctx.client(World), f"{ctx.token}.{uuid.uuid4()}"
        (world.folder / "objects" / name).touch()
        world.after_create()
        return name

    async def find_created(self, ctx):
        return next((n for n in ctx.client(World).objects() if n.startswith(ctx.token)), None)

    async def check_complete(self, ctx):
        ctx.poll_in(0.25)
        return ctx.action is not Action.CREATE or (ctx.client(World).folder / self.gate).exists()

    async def handle_delete(self, ctx):
        (ctx.client(World).folder / "objects" / ctx.id).unlink(missing_ok=True)


def template(*layers):
    """Each layer is a list of gates, and comes after the one before it."""
    resources, before = {}, []
    for depth, gates in enumerate(layers):
        layer = {
            f"r{depth}{n}": {"type": "Test::Thing", "properties": {"gate": g}, "depends_on": before}
            for n, g in enumerate(gates)
        }
        resources, before = resources | layer, list(layer)
    return {"heat_template_version": "2021-04-16", "resources": resources}


FLEET = template(["first"], ["", "", ""], ["second"], ["", "third"], [""])


async def until(condition, seconds=60):
    with anyio.fail_after(seconds):
        while not condition():  # noqa: ASYNC110 - it is other processes that are waited for
            await anyio.sleep(0.02)


async def work(url, folder, behaviour, *names):
    """One engine of a fleet. It may send itself a signal in the middle of a create."""
    made = 0

    def after_create():
        nonlocal made
        if behaviour != "none" and (world.folder / "first").exists() and (made := made + 1) == 40:
            os.kill(os.getpid(), signal.Signals[behaviour])

    world = World(folder, after_create)
    async with world.engine(url) as engine:
        for run in [await engine.apply(name, FLEET) for name in names]:
            await run.outputs()
        await until((world.folder / "end").exists)


if __name__ == "__main__":
    anyio.run(work, *sys.argv[1:])
