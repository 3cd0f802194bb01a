"""A small HTTP service, and a sound plugin for it, which the tests then break in many ways."""

import itertools
import json
from typing import Annotated

import httpx

from stoker.plugin import (
    Action,
    Attribute,
    Busy,
    Client,
    NotFound,
    OutcomeUnknown,
    Refused,
    Resolve,
    Resource,
    ResourceError,
    Verdict,
    is_known,
    prop,
)

TOKEN = "tok-3f9a1c77"
COLOURS = {"c-1": "red", "c-2": "blue"}


class Service:
    """A widget is building, or deleting, until it has been read twice."""

    def __init__(self):
        self.objects = {}
        self._numbers = itertools.count(1)

    def fail(self, key):
        self.objects[key]["status"] = "error"

    def __call__(self, request):
        _, kind, *rest = request.url.path.split("/")
        body = json.loads(request.content or "{}")
        if kind == "colours":
            return httpx.Response(200, json=COLOURS)
        if body.get("colour", "c-1") not in COLOURS:
            return httpx.Response(400, text="no such colour")
        others = (each for key, each in self.objects.items() if [key] != rest)
        if body.get("label") and any(each.get("label") == body["label"] for each in others):
            return httpx.Response(400, text="that label is taken")
        if not rest and request.method == "GET":
            return httpx.Response(200, json=list(self.objects.values()))
        if not rest:
            key = f"{kind[0]}-{next(self._numbers)}"
            self.objects[key] = {**body, "id": key, "status": "building", "reads": 2}
            return httpx.Response(201, json=self.objects[key])
        found = self.objects.get(rest[0])
        if found is None:
            return httpx.Response(404, text="no such thing")
        if request.method == "GET":
            found["reads"] -= 1
            if found["reads"] < 0 and found["status"] == "deleting":
                del self.objects[rest[0]]
                return httpx.Response(404, text="no such thing")
            if found["reads"] < 0 and found["status"] != "error":
                found["status"] = "ready"
        elif request.method == "DELETE":
            found.update(status="deleting", reads=2)
        elif rest[1:] == ["grow"]:
            found["size"] += body["by"]
        else:
            found.update(body)
        return httpx.Response(200, json=found)


class Api(Client):
    def __init__(self, service):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        transport = httpx.MockTransport(service)
        self.http = httpx.AsyncClient(
            transport=transport, base_url="http://widgets.test", headers=headers
        )

    async def call(self, method, path, body=None):
        try:
            reply = await self.http.request(method, path, json=body)
        except httpx.ConnectError as error:
            raise Busy(str(error)) from error
        except httpx.TransportError as error:
            raise OutcomeUnknown(str(error)) from error
        if reply.is_error:
            kind = {404: NotFound, 400: Refused}.get(reply.status_code, OutcomeUnknown)
            raise kind(reply.text)
        return reply.json()


async def find_colour(session, value):
    for key, name in (await session.client(Api).call("GET", "/colours")).items():
        if value in (key, name):
            return key
    raise NotFound(f"no colour is named {value}")


class Widget(Resource):
    name: str = prop("Its name.", default="w")
    size: int = prop("Its size.", default=1, update_allowed=True)
    colour: Annotated[str, Resolve(find_colour)] = prop(
        "Paint.", default="red", update_allowed=True
    )
    pin: str = prop("Unlocks it.", default="", secret=True)

    attributes = {"status": Attribute("Its state.")}

    def body(self, ctx):
        return {"name": self.name, "size": self.size, "colour": self.colour, "token": ctx.token}

    async def handle_create(self, ctx):
        return (await ctx.client(Api).call("POST", "/widgets", self.body(ctx)))["id"]

    async def find_created(self, ctx):
        listed = await ctx.client(Api).call("GET", "/widgets")
        return next((each["id"] for each in listed if each.get("token") == ctx.token), None)

    async def handle_update(self, ctx, old):
        changes = {"size": self.size, "colour": self.colour}
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", changes)

    async def handle_delete(self, ctx):
        await ctx.client(Api).call("DELETE", f"/widgets/{ctx.id}")

    async def check_complete(self, ctx):
        live = await self.read(ctx)
        if live["status"] == "error":
            raise ResourceError("the widget has failed")
        return ctx.action is not Action.DELETE and live["status"] == "ready"

    async def read(self, ctx):
        return await ctx.client(Api).call("GET", f"/widgets/{ctx.id}")

    async def get_scope(self, ctx):
        return str(ctx.client(Api).http.base_url)


class Labelled(Widget):
    """No two widgets have one label, so an old one is deleted before its successor is made."""

    label: str | None = prop("It is unique.", default="one", update_allowed=True)

    def holds(self):
        return [f"label:{self.label}"] if self.label else []

    def body(self, ctx):
        return super().body(ctx) | {"label": self.label}

    async def handle_update(self, ctx, old):
        await self.patch(ctx, size=self.size, colour=self.colour, label=self.label)

    async def patch(self, ctx, **changes):
        await ctx.client(Api).call("PATCH", f"/widgets/{ctx.id}", changes)


class Releasing(Labelled):
    async def handle_release(self, ctx):
        await self.patch(ctx, label=None)


class Reclaiming(Releasing):
    async def handle_reclaim(self, ctx):
        await self.patch(ctx, label=self.label)


class Yielding(Labelled):
    def without(self, other, own):
        return {"label": None} if self.label and other.resource.label == self.label else {}


class Careful(Widget):
    """Painting it erases what it holds."""

    attributes = {**Widget.attributes, "size": Attribute("Its size.")}

    async def preflight(self, ctx, proposal):
        size = proposal.values["size"]
        if is_known(size) and size > 100:
            raise Refused("that is too large")
        return Verdict(
            erases="its content" if "colour" in proposal.changed else "",
            attributes={"size": size} if is_known(size) else {},
            certain=is_known(proposal.values["colour"]),
        )
