"""The verb that shows where a run's time went."""

from __future__ import annotations

import shutil
import time
from typing import TYPE_CHECKING

import anyio
import click

from stoker.cli import options
from stoker.cli.invocation import Invocation
from stoker.cli.render.text import clean
from stoker.cli.setup import open_engine
from stoker.cli.timeline import chart, page
from stoker.cli.timeline.model import Timeline
from stoker.cli.verbs import verb
from stoker.errors import Conflict, Missing, Rejected

if TYPE_CHECKING:
    from stoker import Engine, RunInfo, StackInfo


@verb("timeline")
@options.stack
@options.optional_path
@click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False),
    metavar="FILE",
    help="Write the chart and the dependency graph as one web page.",
)
@click.option("--run", metavar="ID", help="A run from `history`.  [default: the last]")
async def timeline(
    cli: Invocation, stack: str, path: str, html: str | None, run: str | None
) -> None:
    """Draw the last run of STACK, or its part under PATH, with the critical path marked."""
    async with open_engine(cli) as engine:
        found = await _read(engine, await _find(engine, stack), path, run)
    if html is not None:
        try:
            await anyio.Path(html).write_text(page.html(found), "utf-8")
        except OSError as error:
            raise Rejected(f"cannot write {html}: {error.strerror}") from None
        cli.tell([clean(f"wrote {html}")])
    if cli.json:
        cli.print_json(found.data())
    elif html is None:
        cli.print(chart.lines(found, shutil.get_terminal_size().columns))


async def _find(engine: Engine, name: str) -> StackInfo:
    """A name that no stack has now means the last one that had it, whose delete is of interest."""
    try:
        return await engine.stack(name)
    except Missing:
        if gone := [each for each in await engine.stacks(deleted=True) if each.name == name]:
            return gone[-1]
        raise


async def _read(engine: Engine, stack: StackInfo, path: str, run_id: str | None) -> Timeline:
    history = [each for each in await engine.history(stack.id) if each.phase != "refused"]
    run = _choose(history, stack, run_id)
    # Reading by path first makes a misspelt one an error.
    await anext(engine.events(stack.id, path), None)
    events = [event async for event in engine.events(stack.id) if event.run == run.id]
    goals = [each.revision for each in history[: history.index(run) + 1] if each.revision]
    # The ledger's edges are those of today's goal, and say nothing of a run towards another.
    resources = await engine.resources(stack.id) if goals[-1:] == [stack.revision] else []
    live = run.phase == "running" and not stack.interrupted
    return Timeline(stack.name, run, events, resources, path=path, now=time.time() * live)


def _choose(history: list[RunInfo], stack: StackInfo, start: str | None) -> RunInfo:
    if start is None and not stack.run:
        raise Missing(f'the stack "{stack.name}" has had no run yet')
    fitting = [each for each in history if each.id.startswith(start or stack.run)]
    if len(fitting) > 1:
        raise Conflict(f'several runs start with "{start}": {", ".join(e.id for e in fitting)}')
    if not fitting:
        raise Missing(
            f'the stack "{stack.name}" has no run "{start or stack.run}"; '
            "`stoker history` lists those that the ledger still has"
        )
    return fitting[0]
