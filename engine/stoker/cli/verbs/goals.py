"""The verbs that give a stack a new goal."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stoker.advice import command
from stoker.cli import consent, goal, inputs, options, runs
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.plan_files import read_plan
from stoker.cli.render import stacks
from stoker.cli.setup import open_engine
from stoker.cli.starting import Turn, start_planned, start_saved
from stoker.cli.verbs import verb
from stoker.errors import Conflict

if TYPE_CHECKING:
    from stoker import Engine, Plan, Refactors, RunInfo, StackInfo


@verb("apply")
@options.stack
@goal.flags
@click.option(
    "--plan",
    "plan_file",
    type=options.FILE,
    help="Carry out exactly what `plan --out` saved.",
)
@click.option("--rollback", is_flag=True, help="On failure, go back to the last good revision.")
@click.option(
    "--no-destroy", is_flag=True, help="Refuse to delete, replace, erase or release anything."
)
@click.option(
    "--take-over", is_flag=True, help="Stop a run that is in progress, instead of waiting for it."
)
@options.timeout
@options.yes
@options.running
async def apply(
    cli: Invocation,
    stack: str,
    plan_file: str | None,
    rollback: bool,
    no_destroy: bool,
    take_over: bool,
    timeout: float | None,
    yes: bool,
    **given: Any,
) -> Exit:
    """Create STACK or update it, wait, and print its outputs.

    It first waits for any run that is in progress. Before it deletes or replaces anything, it
    shows the plan and asks. With no terminal it refuses, unless it is given --yes or --plan.
    """
    how: dict[str, Any] = {"rollback": rollback, "no_destroy": no_destroy, "timeout": timeout}
    if no_destroy:
        inputs.refuse_together("--no-destroy", "replace")
    if plan_file is not None:
        inputs.refuse_together("--plan", *given)
    source, asked = goal.Goal(**given).arguments(cli) if plan_file is None else (None, {})
    saved = None if plan_file is None else read_plan(cli, plan_file, stack)
    if saved and saved.action == "DELETE":
        inputs.refuse_together("a plan to delete", "rollback")

    async with open_engine(cli, needs_plugins=True) as engine:
        turn = None if take_over else Turn(cli, engine, stack, timeout)
        asks = not (yes or no_destroy)
        if saved:
            if saved.destroys and asks:
                consent.confirm_if_terminal(cli, consent.question(saved), saved)
            starting = start_saved(engine, saved, turn, how)
        else:
            planning = partial(engine.plan, stack, source, **asked, save=False)
            starting = start_planned(
                cli, engine, planning, turn, how, asks=asks, keeps_existing=asked["existing"]
            )
        return await _report_with_outputs(
            cli, engine, stack, await runs.watch(cli, stack, starting)
        )


@verb("rollback")
@options.stack
@click.option(
    "--to",
    metavar="REVISION",
    help="A revision's ID from `history`, or the start of one.  "
    "[default: the last good revision before the latest]",
)
@options.moves_back
@options.timeout
@options.yes
@options.running
async def rollback(
    cli: Invocation,
    stack: str,
    to: str | None,
    moves: dict[str, str],
    timeout: float | None,
    yes: bool,
) -> Exit:
    """Bring STACK back to an earlier revision: its templates, files and parameters.

    Before it deletes or replaces anything, it shows the plan and asks. With no terminal it
    refuses, unless it is given --yes.
    """
    async with open_engine(cli, needs_plugins=True) as engine:
        planning = partial(engine.plan_rollback, stack, to=to, moves=moves, save=False)
        return await go_back(cli, engine, stack, planning, timeout, yes)


@verb("delete")
@options.stack
@options.timeout
@options.yes
@options.running
async def delete(cli: Invocation, stack: str, timeout: float | None, yes: bool) -> Exit:
    """Delete STACK and every object that it made. On a terminal, it asks first."""
    async with open_engine(cli, needs_plugins=True) as engine:
        info, refactors = await deletable(cli, engine, stack)
        if not yes and consent.has_terminal(cli):
            made = await engine.plan_delete(info.id, refactors=refactors, save=False)
            # A stack in progress changes faster than a plan, so the question covers what it adds.
            is_running = info.status.endswith("_IN_PROGRESS") and not info.interrupted
            rest = ", with whatever its run in progress adds" if is_running else ""
            consent.confirm_if_terminal(cli, f'delete the stack "{info.name}"{rest}?', made)
            starting = engine.start(made, exact=not is_running, timeout=timeout)
        else:
            if any(refactors.values()):
                await engine.plan_delete(info.id, refactors=refactors, save=False)
            starting = engine.delete(stack, timeout=timeout)
        return runs.report_result(cli, stack, await runs.watch(cli, stack, starting))


async def go_back(
    cli: Invocation,
    engine: Engine,
    stack: str,
    planning: Callable[[], Awaitable[Plan]],
    timeout: float | None,
    yes: bool,
) -> Exit:
    """Carry out a rollback or a restore. Neither waits for a run that is in flight."""
    starting = start_planned(cli, engine, planning, None, {"timeout": timeout}, asks=not yes)
    return await _report_with_outputs(cli, engine, stack, await runs.watch(cli, stack, starting))


async def deletable(cli: Invocation, engine: Engine, stack: str) -> tuple[StackInfo, Refactors]:
    """Return a stack that is to be deleted, with what the project file says must be kept."""
    info = await engine.stack(stack)
    if info.status == "ADOPT_FAILED":
        raise Conflict(
            f'the adoption of "{info.name}" failed, so its objects still have their earlier '
            f"owner; go on with {command('recover', stack)}, or undo it with "
            + command("forget", stack)
        )
    return info, cli.project.refactors(info.name) if cli.project else {}


async def _report_with_outputs(cli: Invocation, engine: Engine, stack: str, info: RunInfo) -> Exit:
    outputs = (
        (await engine.stack(info.stack_id)).masked().outputs if info.phase == "succeeded" else {}
    )
    cli.print_stderr(stacks.output_errors(outputs))
    code = runs.report_result(
        cli, stack, info, outputs={name: o.value for name, o in outputs.items()}
    )
    if not cli.json:
        cli.print(f"  {line}" for line in stacks.output_lines(outputs))
    return code
