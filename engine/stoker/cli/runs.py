"""Watches a run, and says how it ended."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, Protocol

import anyio

from stoker.advice import command
from stoker.cli.invocation import Exit, Invocation, is_terminal
from stoker.cli.render import faults, stacks
from stoker.errors import Interrupted, Rejected
from stoker.render.text import labelled

if TYPE_CHECKING:
    from stoker import Run
    from stoker.converge.plan import Plan
    from stoker.engine.views import RunInfo
    from stoker.ledger.records import Event

_FRAME_SECONDS = 0.125
_BATCH = 2_000


class Progress(Protocol):
    """Takes events one by one, and shows them from time to time."""

    def add(self, event: Event) -> None: ...

    def draw(self) -> None: ...

    def close(self) -> None: ...


class Lines:
    """Progress for a pipe or a log: a line for each event."""

    def __init__(self, cli: Invocation, stack: str) -> None:
        self._cli, self._stack = cli, stack
        self._events: list[Event] = []

    def add(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) >= _BATCH:
            self.draw()

    def draw(self) -> None:
        events, self._events = self._events, []
        self._cli.print_stderr(stacks.event_lines(events, self._stack, "%H:%M:%S"))

    close = draw


async def watch(cli: Invocation, stack: str, starting: Awaitable[Run]) -> RunInfo:
    """Start a run and show its progress until it ends, or until the first Ctrl-C."""
    with anyio.CancelScope() as scope:
        loop = asyncio.get_running_loop()  # a signal handler has no other way to wake it
        cli.drain = lambda: loop.call_soon_threadsafe(scope.cancel)
        try:
            run = await starting
            cli.started = True
            if run.plan:
                cli.print_stderr(_plan_warnings(cli, run.plan))
            if not cli.quiet:
                await _show(run, _progress(cli, stack, run.plan))
            info = await run.wait()
        finally:
            cli.drain = None
        if info.phase == "refused":
            raise Rejected(info.reason)
        return info
    cli.print_stderr(
        ["stopping: calls in flight will finish and be recorded; Ctrl-C again leaves at once"]
    )
    advice = f"; {command('recover', stack)} goes on from here" if cli.started else ""
    raise Interrupted(f"interrupted{advice}")


def result_data(stack: str, info: RunInfo) -> dict[str, object]:
    return {
        "status": info.status,
        "stack": stack,
        "stack_id": info.stack_id,
        "run": info.id,
        "revision": info.revision,
        "phase": info.phase,
        "reason": info.reason,
        "failures": info.failures,
    }


def report_result(cli: Invocation, stack: str, info: RunInfo, **more: object) -> Exit:
    """Print how a run ended. Its root causes come last, where they are easiest to find."""
    data = result_data(stack, info)
    if info.phase == "succeeded":
        cli.answer(data | more, [stacks.headline(stack, info.status)])
        return Exit.DONE
    cli.answer(data | more, [])
    cli.print_stderr(stacks.unsuccessful(stack, info))
    return Exit.FAILED


def _plan_warnings(cli: Invocation, plan: Plan) -> Iterator[str]:
    yield from faults.lines(plan.warnings, cli.source)
    for each in plan.reverted:
        message = f'the parameter "{each.name}" falls back to its default'
        yield from labelled("warning", message)


def _progress(cli: Invocation, stack: str, plan: Plan | None) -> Progress:
    if is_terminal(sys.stderr) and os.environ.get("TERM") != "dumb":
        from stoker.cli.render.live import LiveTree

        return LiveTree(stack, plan)
    return Lines(cli, stack)


async def _show(run: Run, progress: Progress) -> None:
    async def redraw() -> None:
        while True:
            await anyio.sleep(_FRAME_SECONDS)
            progress.draw()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(redraw)
            async for event in run.events():
                progress.add(event)
            tasks.cancel_scope.cancel()
    finally:
        progress.close()
