"""A type whose calls can be made to hang or fail, and the stacks of the stored ledgers."""

import anyio

from stoker import Catalog
from stoker.plugin import Action, Busy, NotFound, Refused, Resource, ResourceError, prop

PASSWORD = "correct-horse-battery"


class World:
    """The objects by ID. `trouble` maps a name and a step to what goes wrong there."""

    def __init__(self, objects=None):
        self.objects, self.trouble, self.calls = objects or {}, {}, []

    async def reach(self, name, step):
        match self.trouble.get((name, step)):
            case "hang":
                await anyio.sleep_forever()
            case "busy":
                raise Busy("try later", retry_after=3000)
            case "fail":
                raise ResourceError("it broke")

    def get(self, object_id):
        if object_id not in self.objects:
            raise NotFound(object_id)
        return self.objects[object_id]

    def of(self, stack):
        """What exists for a stack, as `name:size:shape`."""
        own = (each for each in self.objects.values() if each["stack"].split("-")[0] == stack)
        return sorted(f"{each['name']}:{each['size']}:{each['shape']}" for each in own)


class Blind(Resource, create_grace=0):
    """An object that cannot be found after a create that got no answer."""

    size: int = prop("Changes in place.", default=0, update_allowed=True)
    shape: int = prop("Needs a new object.", default=0)
    key: str | None = prop("No two objects have the same.", default=None)
    note: str = prop("May be secret.", default="", update_allowed=True)

    async def handle_create(self, ctx):
        world = ctx.client(World)
        await world.reach(ctx.name, "create")
        if self.key and any(each["key"] == self.key for each in world.objects.values()):
            raise Refused("the key is taken")
        world.calls.append(("create", ctx.stack_name, ctx.name))
        world.objects[f"id-{ctx.token}"] = {"stack": ctx.stack_name, "name": ctx.name, **vars(self)}
        await world.reach(ctx.name, "created")
        return f"id-{ctx.token}"

    async def handle_update(self, ctx, old):
        await ctx.client(World).reach(ctx.name, "update")
        ctx.client(World).get(ctx.id).update(size=self.size, note=self.note)

    async def handle_delete(self, ctx):
        await ctx.client(World).reach(ctx.name, "delete")
        ctx.client(World).get(ctx.id)["going"] = True

    async def check_complete(self, ctx):
        world = ctx.client(World)
        await world.reach(ctx.name, f"poll {ctx.action.lower()}")
        if ctx.action is Action.DELETE and world.get(ctx.id).get("going"):
            del world.objects[ctx.id]
        return ctx.action is not Action.DELETE or ctx.id not in world.objects

    async def read(self, ctx):
        return ctx.client(World).get(ctx.id)

    async def handle_release(self, ctx):
        ctx.client(World).get(ctx.id)["key"] = None

    async def handle_reclaim(self, ctx):
        ctx.client(World).get(ctx.id)["key"] = self.key

    def holds(self):
        return [self.key] if self.key else []


class Thing(Blind):
    """An object that can."""

    async def find_created(self, ctx):
        return f"id-{ctx.token}" if f"id-{ctx.token}" in ctx.client(World).objects else None


def catalog():
    made = Catalog()
    made.add_type("Test::Thing", Thing)
    made.add_type("Test::Blind", Blind)
    return made


def thing(*after, type="Test::Thing", **properties):
    return {"type": type, "properties": properties, "depends_on": list(after)}


def hot(**resources):
    """Each stack has a hidden parameter, and gives it as an output."""
    return {
        "heat_template_version": "wallaby",
        "parameters": {"pw": {"type": "string", "hidden": True, "default": PASSWORD}},
        "resources": resources,
        "outputs": {"pw": {"value": {"get_param": "pw"}}},
    }


def group(count, member):
    properties = {"count": count, "resource_def": {k: member[k] for k in ("type", "properties")}}
    return {"type": "OS::Heat::ResourceGroup", "properties": properties}


SCALING = hot(
    fleet={
        "type": "OS::Heat::AutoScalingGroup",
        "properties": {"min_size": 1, "max_size": 3, "resource": {"type": "Test::Thing"}},
    },
    up={
        "type": "OS::Heat::ScalingPolicy",
        "properties": {
            "auto_scaling_group_id": {"get_resource": "fleet"},
            "adjustment_type": "change_in_capacity",
            "scaling_adjustment": 1,
        },
    },
)
