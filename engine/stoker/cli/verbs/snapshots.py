"""The verbs that take a snapshot of a stack, and restore one."""

from __future__ import annotations

from functools import partial

import click

from stoker.cli import options, runs
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.setup import open_engine
from stoker.cli.verbs import verb
from stoker.cli.verbs.goals import go_back
from stoker.engine.snapshots import new_name


@verb("snapshot")
@options.stack
@click.option(
    "--name", metavar="NAME", help="The snapshot's name.  [default: STACK-snapshot-RANDOM]"
)
@click.option("--description", default="", metavar="TEXT", help="The snapshot's description.")
@options.running
async def snapshot(cli: Invocation, stack: str, name: str | None, description: str) -> Exit:
    """Copy STACK's revision, its volumes and its servers' disks.

    The snapshot is a stack of its own, which `list` shows and `delete` removes. It outlasts STACK.
    """
    async with open_engine(cli, needs_plugins=True) as engine:
        name = name or new_name((await engine.stack(stack)).name)
        starting = engine.snapshot(stack, into=name, description=description)
        return runs.report_result(cli, name, await runs.watch(cli, name, starting))


@verb("restore")
@options.stack
@click.argument("snapshot")
@options.moves_back
@options.paths("--replace", help="Replace a resource, such as a volume that has grown since.")
@options.timeout
@options.yes
@options.running
async def restore(
    cli: Invocation,
    stack: str,
    snapshot: str,
    moves: dict[str, str],
    replace: tuple[str, ...],
    timeout: float | None,
    yes: bool,
) -> Exit:
    """Bring STACK back to SNAPSHOT: its revision, and the data that it had then.

    That erases whatever was written since, so it shows the plan and asks. With no terminal it
    refuses, unless it is given --yes.
    """
    async with open_engine(cli, needs_plugins=True) as engine:
        planning = partial(
            engine.plan_restore, stack, snapshot, moves=moves, replace=replace, save=False
        )
        return await go_back(cli, engine, stack, planning, timeout, yes)
