"""The verbs of the command, and the decorator that makes one.

The table in `cli.root` says which module holds each verb. Start with `goals`, which has `apply`.
"""

from __future__ import annotations

import functools
import gc
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import click

from stoker.cli import interrupts, options
from stoker.cli.invocation import Invocation

_GC_SECONDS = 10.0


def verb(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function, async or not, that takes the `Invocation` first.

    The function returns its exit code, or nothing for success.
    """

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def call(cli: Invocation, /, **given: Any) -> Any:
            cli.stack = given.get("stack") or ""
            with interrupts.handled(cli):
                if not inspect.iscoroutinefunction(function):
                    return function(cli, **given)
                import asyncio

                from stoker.cli import logs

                with logs.to_stderr(cli):
                    return asyncio.run(_with_periodic_gc(function(cli, **given)))

        return options.common(click.command(name)(click.pass_obj(call)))

    return decorate


async def _with_periodic_gc(work: Awaitable[Any]) -> Any:
    """Await the work, and collect garbage from time to time.

    The command has nearly turned the collector off, and httpx leaves each reply in a cycle.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    def collect() -> None:
        gc.collect(1)
        loop.call_later(_GC_SECONDS, collect)

    loop = asyncio.get_running_loop()
    loop.call_later(_GC_SECONDS, collect)
    try:
        return await work
    finally:
        # `asyncio.run` would wait for a plugin's call that is stuck in the loop's own threads.
        loop.set_default_executor(ThreadPoolExecutor())
