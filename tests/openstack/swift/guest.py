"""Plays a guest, which has URLs and no login."""

import json
from contextlib import suppress

import anyio

from stoker import Missing


async def send(cloud, method, url, body=None):
    content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    return await cloud._pool.send("a guest's URL", method, url, headers={}, content=content)


async def eventually(find):
    with anyio.fail_after(120):
        while not (found := await find()):  # noqa: ASYNC110
            await anyio.sleep(0.5)
    return found


async def attribute(stack, path, name):
    """Wait until a resource has an attribute."""

    async def find():
        with suppress(Missing):
            listed = await stack.engine.resources(stack.name, reveal=True)
            return next((e.attributes.get(name) for e in listed if e.path == path), None)

    return await eventually(find)


class Agent:
    """Runs each config of a feed once, as os-collect-config and heat-config do."""

    def __init__(self, cloud, url):
        self.cloud, self.url, self.ran, self.modified = cloud, url, set(), None
        self.document = {"deployments": []}

    @classmethod
    async def of(cls, cloud, stack, path="server"):
        settings = await attribute(stack, path, "os_collect_config")
        return cls(cloud, settings["request"]["metadata_url"])

    async def poll(self):
        reply = await send(self.cloud, "GET", self.url)
        if reply.headers["last-modified"] != self.modified:
            self.modified, self.document = reply.headers["last-modified"], reply.json()
        return next((e for e in self.document["deployments"] if e["id"] not in self.ran), None)

    async def run(self, **report):
        """Report on the next config, and return its inputs."""
        config = await eventually(self.poll)
        self.ran.add(config["id"])
        given = {each["name"]: each["value"] for each in config["inputs"]}
        reply = await send(
            self.cloud, given["deploy_signal_verb"], given["deploy_signal_id"], report
        )
        assert reply.is_success
        return given
