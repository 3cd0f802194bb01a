"""Kills an action at each of its system calls in turn, and then does what the engine would do.

Run as a script, since it forks. It prints how many kills it tried.
"""

import asyncio
import itertools
import json
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import psutil

from stoker_local.directory import Directory
from stoker_local.file import File
from stoker_local.process import Process
from tests.core.stubs import make
from tests.local.actions import Context, delete

EFFECTS = {"open", "flush", "utime", "fchmod", "fsync", "link", "unlink", "replace", "mkdir"}
EFFECTS |= {"rename", "rmdir", "fork_exec", "sendall", "shutdown", "save"}


def run_until(step, action, ctx):
    """Run the action in a child that dies at the step. Says whether it did."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with os.fdopen(reader) as saves:
            ctx.data = json.loads([json.dumps(ctx.data), *saves][-1])
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0

    steps, save = itertools.count(), ctx.save

    def watch(frame, event, function):
        counts = event in ("c_call", "c_return") and function.__name__ in EFFECTS
        if counts and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    async def durable_save(**values):
        watch(None, "c_call", save)
        await save(**values)
        os.write(writer, json.dumps(ctx.data).encode() + b"\n")
        watch(None, "c_return", save)

    status = 1
    try:
        ctx.save = durable_save
        threading.setprofile(watch)
        asyncio.run(action(ctx))
        status = 0
    finally:
        os._exit(status)


def survivors(resource, ctx):
    found = psutil.process_iter(["environ"]) if isinstance(resource, Process) else ()
    return [each for each in found if (each.info["environ"] or {}).get("STOKER_TOKEN") == ctx.token]


async def recover(resource, ctx, folder, *, keep):
    ctx.id = ctx.id or await resource.find_created(ctx) or ""
    try:
        if keep:
            if ctx.id and isinstance(resource, File):
                await resource.handle_update(ctx, resource)
                assert Path(ctx.id).read_text() == "text"  # noqa: ASYNC240
            ctx.id = ctx.id or await resource.handle_create(ctx)
            await resource.read(ctx)
            assert len(survivors(resource, ctx)) == isinstance(resource, Process)
            assert [each.name for each in folder.iterdir()] == ["it"]
    finally:
        if ctx.id or ctx.data:
            await delete(resource, ctx)
    assert not survivors(resource, ctx)
    assert not list(folder.iterdir())


def main(case, folder):
    path = str(folder / "it")
    cls, written = {
        "directory": (Directory, {"path": path}),
        "process": (Process, {"argv": ["sleep", "60"], "log": path}),
    }.get(case, (File, {"path": path, "content": "text"}))
    resource = asyncio.run(make(cls, **written))
    for step in itertools.count():
        for keep in (True, False):
            ctx, action = Context(), resource.handle_create
            if case == "file update":
                ctx.id = asyncio.run(resource.handle_create(ctx))
                new = asyncio.run(make(cls, path=path, content="new text"))
                action = partial(new.handle_update, old=resource)
            killed = run_until(step, action, ctx)
            if cls is File and (ctx.id or Path(path).exists()):
                assert Path(path).read_text() in ("text", "new text")
            asyncio.run(recover(resource, ctx, folder, keep=keep))
        if not killed:
            break
    return step


if __name__ == "__main__":
    print(main(sys.argv[1], Path(sys.argv[2])))
