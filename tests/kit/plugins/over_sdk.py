"""A plugin that calls a blocking SDK on a thread."""

import itertools

import anyio.to_thread

from stoker.plugin import (
    Action,
    Attribute,
    Client,
    NotFound,
    OutcomeUnknown,
    Resource,
    ResourceError,
    prop,
)


class SdkError(Exception):
    def __init__(self, status):
        super().__init__(status)
        self.status = status


class Things:
    """An object is creating, or deleting, until it has been read twice."""

    def __init__(self):
        self._objects, self._numbers = {}, itertools.count(1)

    def _find(self, id):
        if id not in self._objects:
            raise SdkError(404)
        return self._objects[id]

    def create(self, fields):
        id = f"t{next(self._numbers)}"
        self._objects[id] = {**fields, "id": id, "state": "CREATING", "reads": 2}
        return id

    def list(self):
        return [dict(each) for each in self._objects.values()]

    def get(self, id):
        found = self._find(id)
        found["reads"] -= 1
        if found["reads"] < 0 and found["state"] == "DELETING":
            del self._objects[id]
        elif found["reads"] < 0 and found["state"] == "CREATING":
            found["state"] = "ACTIVE"
        return dict(self._find(id))

    def update(self, id, fields):
        self._find(id).update(fields)

    def delete(self, id):
        self._find(id).update(state="DELETING", reads=2)


class Sdk:
    def __init__(self):
        self.region, self.things = "north", Things()


class Api(Client):
    def __init__(self):
        self.sdk = Sdk()

    async def call(self, work):
        try:
            return await anyio.to_thread.run_sync(work, self.sdk.things)
        except SdkError as error:
            raise (NotFound if error.status == 404 else OutcomeUnknown)(str(error)) from None
        except OSError as error:
            raise OutcomeUnknown(str(error)) from None


def setup():
    api = Api()
    objects = api.sdk.things._objects
    options = {"clients": [api], "inventory": lambda: objects, "client_errors": [SdkError(503)]}
    return options, lambda id: objects[id].update(state="FAILED")


class Thing(Resource):
    name: str = prop("Its name.")
    size: int = prop("Its size.", update_allowed=True)

    attributes = {"serial": Attribute("Its number.", key="id")}

    async def handle_create(self, ctx):
        fields = {"name": self.name, "size": self.size, "token": ctx.token}
        return await ctx.client(Api).call(lambda things: things.create(fields))

    async def find_created(self, ctx):
        listed = await ctx.client(Api).call(lambda things: things.list())
        return next((each["id"] for each in listed if each.get("token") == ctx.token), None)

    async def handle_update(self, ctx, old):
        await ctx.client(Api).call(lambda things: things.update(ctx.id, {"size": self.size}))

    async def handle_delete(self, ctx):
        await ctx.client(Api).call(lambda things: things.delete(ctx.id))

    async def check_complete(self, ctx):
        state = (await self.read(ctx))["state"]
        if state == "FAILED" and ctx.action is not Action.DELETE:
            raise ResourceError("it has failed")
        return state == "ACTIVE" and ctx.action is not Action.DELETE

    async def read(self, ctx):
        return await ctx.client(Api).call(lambda things: things.get(ctx.id))

    async def get_scope(self, ctx):
        return ctx.client(Api).sdk.region


class InTwoCalls(Thing):
    """Both calls are on one thread, with no `await` between them."""

    async def handle_create(self, ctx):
        def create(things):
            id = things.create({"name": self.name, "size": self.size})
            things.update(id, {"token": ctx.token})
            return id

        return await ctx.client(Api).call(create)
