"""Runs one action of a resource to its end, on the real clock."""

import time

import anyio

from stoker.plugin import Action
from tests.core import stubs


class Context(stubs.Context):
    def now(self):
        return time.time()


async def finish(resource, ctx):
    with anyio.fail_after(20):
        while not await resource.check_complete(ctx):  # noqa: ASYNC110 - as the engine polls
            await anyio.sleep(ctx.next_poll)


async def create(resource, ctx=None):
    ctx = (ctx or Context()).begin(Action.CREATE)
    ctx.id = await resource.handle_create(ctx)
    await finish(resource, ctx)
    return ctx


async def delete(resource, ctx):
    await resource.handle_delete(ctx.begin(Action.DELETE))
    await finish(resource, ctx)
