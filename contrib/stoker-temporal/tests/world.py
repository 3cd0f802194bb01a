"""A cloud in a folder, which every process shares and a test can count.

Like a real one, it makes a second object if it is asked twice.
"""

import json
import os
import uuid
from pathlib import Path

import anyio
from stoker.plugin import Action, Context, Resource, hookimpl, prop


class World:
    def __init__(self, folder):
        self._folder = Path(folder)

    def begin(self):
        (self._folder / "objects").mkdir(parents=True)
        (self._folder / "journal").touch()
        return self

    def record(self, what, **facts):
        with (self._folder / "journal").open("a") as records:
            records.write(json.dumps({"what": what, "pid": os.getpid(), **facts}) + "\n")

    def records(self, what):
        lines = (self._folder / "journal").read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if each["what"] == what]

    def file(self, object_id):
        return self._folder / "objects" / object_id

    def ids(self):
        return {each.name for each in (self._folder / "objects").iterdir()}

    def objects(self):
        return {each: json.loads(self.file(each).read_text()) for each in self.ids()}

    def switch(self, name):
        """While `hold` exists no server gets ready; `mute-PID` keeps replies from a process."""
        return self._folder / name


class Thing(Resource, create_grace=1.0):
    """An object that may stand on another."""

    label: str = prop("To change it makes a new object.", default="")
    base: str = prop("The ID of the object that it stands on, if it is a server.", default="")

    async def handle_create(self, ctx: Context) -> str:
        world, made = _world(ctx), f"{ctx.token}.{uuid.uuid4().hex[:8]}"
        facts = {"stack": ctx.stack_name, "path": ctx.path, "label": self.label, "base": self.base}
        draft = world.switch(made)
        draft.write_text(json.dumps(facts))
        draft.rename(world.file(made))
        world.record("made", id=made, token=ctx.token, **facts)
        if self.base and world.switch(f"mute-{os.getpid()}").exists():
            world.record("unanswered", id=made, **facts)
            await anyio.sleep_forever()
        return made

    async def check_complete(self, ctx: Context) -> bool:
        held = self.base and _world(ctx).switch("hold").exists()
        return ctx.action is Action.DELETE or not held

    async def handle_delete(self, ctx: Context) -> None:
        world = _world(ctx)
        if self.base and world.file(ctx.id).exists() and not world.file(self.base).exists():
            world.record("undermined", id=ctx.id)
        world.file(ctx.id).unlink(missing_ok=True)

    async def find_created(self, ctx: Context) -> str | None:
        found = next((each for each in _world(ctx).ids() if each.startswith(ctx.token)), None)
        _world(ctx).record("sought", id=found)
        return found


def _world(ctx):
    return World(ctx.settings("world")["folder"])


@hookimpl
def stoker_types():
    return {"World::Thing": "world:Thing"}


def catalog():
    from stoker import Catalog

    found = Catalog()
    found.add_type("World::Thing", Thing)
    return found


def web_tier(servers=2, label="one"):
    """A network, and servers on it."""
    properties = {"label": label, "base": {"get_resource": "network"}}
    return template(
        network={"type": "World::Thing"},
        **{
            f"server{n}": {"type": "World::Thing", "properties": properties} for n in range(servers)
        },
    )


def template(**resources):
    return {"heat_template_version": "wallaby", "resources": resources}
