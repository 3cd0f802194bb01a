import json
import re

import httpx

ORIGIN = "http://127.0.0.1:8004"
TEST = "OS::Heat::TestResource"


def hot(resources=None, **sections):
    return {"heat_template_version": "2021-04-16", "resources": resources or {}, **sections}


def thing(type=TEST, **properties):
    return {"type": type, "properties": properties}


INNER = hot(
    {"leaf": thing(value={"get_param": "word"})},
    parameters={"word": {"type": "string", "default": "in"}},
    outputs={"said": {"value": {"get_attr": ["leaf", "output"]}}},
)
NESTED = {
    "template": hot(
        {"first": thing(value="one"), "inner": thing("inner.yaml") | {"depends_on": "first"}}
    ),
    "files": {"inner.yaml": json.dumps(INNER)},
}


def href(described, rel):
    return next(each["href"] for each in described["links"] if each["rel"] == rel)


def refusal(reply, status, kind=None):
    """The message of an error, which must have Heat's shape."""
    body = reply.json()
    assert (reply.status_code, body["code"]) == (status, status), reply.text
    assert body.keys() == {"code", "title", "explanation", "error"}
    assert kind in (None, body["error"]["type"]), reply.text
    return body["error"]["message"]


def every_request(app, **values):
    """Each method and path of a project in the app's own table, with the values filled in."""
    for route in app.routes:
        if route.path.startswith("/v1/{project}"):
            path = re.sub(r"{(\w+)(:path)?}", lambda m: values.get(m[1], "x"), route.path)
            yield from ((method, path) for method in sorted(route.methods - {"HEAD"}))


class Project(httpx.AsyncClient):
    """A client that can also wait, through the engine, for a stack to rest."""

    async def read(self, url, **params):
        reply = await self.get(url, params=params or None)
        assert reply.status_code == 200, reply.text
        body = reply.json()
        return next(iter(body.values())) if len(body) == 1 else body

    async def begin(self, template=None, name="web", **fields):
        body = {"stack_name": name, "template": template, **fields}
        reply = await self.post("/stacks", json=body)
        assert reply.status_code == 201, reply.text
        return reply.headers["location"]

    async def create(self, template=None, name="web", **fields):
        url = await self.begin(template, name, **fields)
        await self.wait_until_idle(url)
        return url

    async def change(self, method, url, body=None, status=202):
        reply = await self.request(method, url, json=body)
        assert reply.status_code == status, reply.text
        return await self.wait_until_idle(url.removesuffix("/actions"))

    async def wait_until_idle(self, url):
        async for _ in self.tenant.events(url.rpartition("/")[2], follow=True):
            pass
        return await self.read(url)

    async def until(self, url, path, words):
        """Wait for an event of a resource that has these words in its status or reason."""
        async for event in self.tenant.events(url.rpartition("/")[2], follow=True):
            if event.resource == path and words in f"{event.status} {event.reason}":
                return
        raise AssertionError(f"{path} never said {words}")
