"""A plugin that sends its requests with httpx."""

from stoker.plugin import Action, Attribute, Resource, ResourceError, prop
from tests.kit.widgets import Api, Service


def setup():
    service = Service()
    return {"clients": [Api(service)], "inventory": lambda: service.objects}, service.fail


class Thing(Resource):
    name: str = prop("Its name.")
    size: int = prop("Its size.", update_allowed=True)

    attributes = {"serial": Attribute("Its number.", key="id")}

    async def handle_create(self, ctx):
        body = {"name": self.name, "size": self.size, "token": ctx.token}
        made = await ctx.client(Api).call("POST", "/widgets", body)
        return made["id"]

    async def find_created(self, ctx):
        for each in await ctx.client(Api).call("GET", "/widgets"):
            if each.get("token") == ctx.token:
                return each["id"]
        return None

    async def handle_update(self, ctx, old):
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", {"size": self.size})

    async def handle_delete(self, ctx):
        await ctx.client(Api).call("DELETE", f"/widgets/{ctx.id}")

    async def check_complete(self, ctx):
        status = (await self.read(ctx))["status"]
        if ctx.action is Action.DELETE:
            return False
        if status == "error":
            raise ResourceError("it has failed")
        return status == "ready"

    async def read(self, ctx):
        return await ctx.client(Api).call("GET", f"/widgets/{ctx.id}")

    async def get_scope(self, ctx):
        return str(ctx.client(Api).http.base_url)


class InTwoCalls(Thing):
    async def handle_create(self, ctx):
        api = ctx.client(Api)
        made = await api.call("POST", "/widgets", {"name": self.name, "size": self.size})
        await api.call("PATCH", f"/widgets/{made['id']}", {"token": ctx.token})
        return made["id"]
