"""The verbs that start a run without a new template."""

from __future__ import annotations

import json
from collections.abc import Awaitable
from typing import TYPE_CHECKING

import click

from stoker.cli import consent, inputs, options, runs
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.setup import open_engine
from stoker.cli.verbs import verb
from stoker.errors import Rejected
from stoker.plugin.values import Json

if TYPE_CHECKING:
    from stoker import Run


@verb("signal")
@options.stack
@options.path
@click.option("--data", metavar="JSON", help="The signal's data.")
@click.option("--data-file", type=options.FILE, help="Read the data from FILE; - is stdin.")
@options.running
async def signal(
    cli: Invocation, stack: str, path: str, data: str | None, data_file: str | None
) -> Exit:
    """Signal the resource at PATH, and wait for any scaling that follows.

    Wait conditions' handles, deployments and scaling policies take signals.
    """
    if data_file is not None:
        inputs.refuse_together("--data-file", "data")
        data = inputs.read_text(cli, data_file)
    payload = None if data is None else _parsed(data)
    async with open_engine(cli) as engine:
        return await _run(cli, stack, engine.signal(stack, path, payload))


@verb("cancel")
@options.stack
@click.option("--no-rollback", is_flag=True, help="Only stop, and do not roll back.")
@options.running
async def cancel(cli: Invocation, stack: str, no_rollback: bool) -> Exit:
    """Stop the create or update of STACK that is in progress, and roll it back."""
    async with open_engine(cli) as engine:
        return await _run(cli, stack, engine.cancel(stack, rollback=not no_rollback))


@verb("suspend")
@options.stack
@options.running
async def suspend(cli: Invocation, stack: str) -> Exit:
    """Suspend the resources of STACK. It refuses updates until it is resumed."""
    async with open_engine(cli) as engine:
        return await _run(cli, stack, engine.suspend(stack))


@verb("resume")
@options.stack
@options.running
async def resume(cli: Invocation, stack: str) -> Exit:
    """Resume the resources of a suspended STACK. For an interrupted one, see `recover`."""
    async with open_engine(cli) as engine:
        return await _run(cli, stack, engine.resume(stack))


@verb("recover")
@options.stack
@options.pairs(
    "--found", metavar="PATH=ID", help="Say that a create with no answer made this object."
)
@options.paths("--absent", help="Say that a create with no answer made nothing.")
@options.yes
@options.running
async def recover(
    cli: Invocation, stack: str, found: dict[str, str], absent: tuple[str, ...], yes: bool
) -> Exit:
    """Go on with the interrupted run of STACK, or try its failed one again.

    Before it destroys anything that the failed run's plan did not list, it shows the plan and
    asks. With no terminal it refuses, unless it is given --yes.
    """
    if both := found.keys() & absent:
        raise click.UsageError(f'--found and --absent both name "{min(both)}"')
    async with open_engine(cli, needs_plugins=True) as engine:
        starting = engine.recover(
            stack, found=found, absent=absent, agree=lambda plan: yes or consent.require(cli, plan)
        )
        return await _run(cli, stack, starting)


async def _run(cli: Invocation, stack: str, starting: Awaitable[Run]) -> Exit:
    """Show a run's progress, and report how it ended."""
    return runs.report_result(cli, stack, await runs.watch(cli, stack, starting))


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"the signal's data is not JSON: {error}") from None
