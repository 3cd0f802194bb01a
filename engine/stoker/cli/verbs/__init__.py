"""The verbs, and the decorator that makes one."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import click

from stoker.cli import options
from stoker.cli.invocation import Exit, Invocation

_SHOW_CURSOR = b"\x1b[?25h"
_LEFT_AS_JSON = b'{"error": {"kind": "Interrupted", "message": "interrupted"}}\n'
_SWEEP_SECONDS = 10.0


def verb(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command of a function, async or not, that takes the `Invocation` first.

    The function returns its exit code, or nothing for success.
    """

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def call(cli: Invocation, /, **given: Any) -> Any:
            with _interruptible(cli):
                if not inspect.iscoroutinefunction(function):
                    return function(cli, **given)
                import asyncio

                from stoker.cli import logs

                with logs.told(cli):
                    return asyncio.run(_swept(function(cli, **given)))

        return options.common(click.command(name)(click.pass_obj(call)))

    return decorate


async def _swept(work: Awaitable[Any]) -> Any:
    """The command's collector hardly runs, and each reply that httpx reads is left in a cycle."""
    import asyncio

    def sweep() -> None:
        gc.collect(1)
        loop.call_later(_SWEEP_SECONDS, sweep)

    loop = asyncio.get_running_loop()
    loop.call_later(_SWEEP_SECONDS, sweep)
    return await work


@contextlib.contextmanager
def _interruptible(cli: Invocation) -> Iterator[None]:
    """A plain signal handler, so that it is heard even while a plugin blocks the event loop."""

    def interrupt(number: int, frame: object) -> None:
        drain, cli.drain = cli.drain, None
        if drain:
            drain()
            return
        # The ledger is safe against a kill, so nothing needs unwinding.
        with contextlib.suppress(OSError):
            if os.isatty(2):
                os.write(2, _SHOW_CURSOR + b"\n")
            if cli.json:
                os.write(1, _LEFT_AS_JSON)
        os._exit(Exit.INTERRUPTED)

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
