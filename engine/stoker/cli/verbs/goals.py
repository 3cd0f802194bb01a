"""The verbs that give a stack a new goal, and `plan`, which shows what one would do."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.advice import command
from stoker.cli import consent, inputs, options, runs
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.render import faults, stacks
from stoker.cli.setup import check_safe_to_overwrite, open_engine
from stoker.cli.verbs import verb
from stoker.converge.plan import Plan
from stoker.errors import Conflict, Rejected
from stoker.render import plans

if TYPE_CHECKING:
    from stoker import Engine, Run, RunInfo, Source

_goal_flags = options.combine(
    inputs.flags,
    click.option(
        "--existing",
        is_flag=True,
        help="Keep the template, environment and parameters that are not given again.",
    ),
    click.option(
        "--clear-parameter",
        "cleared",
        metavar="NAME",
        multiple=True,
        help="Let a parameter that the stack was given go back to its default.",
    ),
    click.option(
        "--clear-environment",
        "cleared_environments",
        metavar="NAME",
        multiple=True,
        help="Go on without an environment that the stack was given.",
    ),
    click.option(
        "--replace",
        metavar="PATH",
        multiple=True,
        shell_complete=options.resource_paths,
        help="Replace a resource, changed or not.",
    ),
    options.pairs(
        "--move",
        "moves",
        metavar="OLD=NEW",
        help="Give a resource a new path, and keep its object.",
    ),
    options.pairs(
        "--import", "imports", metavar="PATH=ID", help="Take over an object that already exists."
    ),
    click.option("--refresh", is_flag=True, help="Read the world first, and repair any drift."),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Goal(inputs.Inputs):
    """The values of the flags that `plan` and `apply` share."""

    existing: bool
    cleared: tuple[str, ...]
    cleared_environments: tuple[str, ...]
    replace: tuple[str, ...]
    moves: dict[str, str]
    imports: dict[str, str]
    refresh: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template is None and not self.existing:
            raise click.UsageError("give a template with -t, or keep the stack's with --existing")
        if self.cleared_environments:
            inputs.refuse_together("--clear-environment", "existing")
        if both := (self.values.keys() | self.value_files) & set(self.cleared):
            raise click.UsageError(f'the parameter "{min(both)}" is both given and cleared')
        if both := self.imports.keys() & self.replace:
            raise click.UsageError(f'--import and --replace both name "{min(both)}"')

    def arguments(self, cli: Invocation) -> tuple[Source | None, dict[str, Any]]:
        """Return the source and the keywords for the engine's `plan` and `apply`."""
        cli.template = self.template
        source = self.load(cli) if self.template is not None or self.environments else None
        return source, {
            "parameters": self.parameters(cli),
            "existing": self.existing,
            "refuse_omitted": True,
            "clear_parameters": self.cleared,
            "clear_environments": self.cleared_environments,
            "replace": self.replace,
            "moves": self.moves,
            "imports": self.imports,
            "refresh": self.refresh,
        }


@verb("apply")
@options.stack
@_goal_flags
@click.option(
    "--plan",
    "plan_file",
    type=options.FILE,
    help="Carry out exactly what `plan --out` saved.",
)
@click.option("--rollback", is_flag=True, help="On failure, go back to the last good revision.")
@click.option("--no-destroy", is_flag=True, help="Refuse if anything would be deleted or replaced.")
@options.timeout
@options.yes
@options.running
async def apply(
    cli: Invocation,
    stack: str,
    plan_file: str | None,
    rollback: bool,
    no_destroy: bool,
    timeout: float | None,
    yes: bool,
    **given: Any,
) -> Exit:
    """Create STACK or update it, wait, and print its outputs.

    Before it deletes or replaces anything, it shows the plan and asks. With no terminal it
    refuses, unless it is given --yes or --plan.
    """
    how: dict[str, Any] = {"rollback": rollback, "no_destroy": no_destroy, "timeout": timeout}
    if no_destroy:
        inputs.refuse_together("--no-destroy", "replace")
    if plan_file is not None:
        inputs.refuse_together("--plan", *given)
    source, goal = Goal(**given).arguments(cli) if plan_file is None else (None, {})

    async with open_engine(cli) as engine:
        starting: Awaitable[Run]
        if plan_file is not None:
            saved = _read_plan(plan_file, stack)
            if saved.destroys and not (yes or no_destroy):
                consent.confirm_if_terminal(cli, consent.question(saved), saved)
            starting = engine.start(saved, exact=True, **how)
        elif yes or no_destroy:
            starting = engine.apply(stack, source, **goal, **how)
        else:
            planning = partial(engine.plan, stack, source, **goal, save=False)
            starting = await consent.start_with_consent(
                cli, engine, planning, goal["existing"], **how
            )
        return await _report_with_outputs(
            cli, engine, stack, await runs.watch(cli, stack, starting)
        )


@verb("plan")
@options.stack
@_goal_flags
@click.option("--out", type=options.FILE, help="Save the plan for `apply --plan`.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if there are changes.")
@click.option("--summary", is_flag=True, help="List the steps without their values.")
@options.planning
async def plan(
    cli: Invocation, stack: str, out: str | None, exit_code: bool, summary: bool, **given: Any
) -> Exit:
    """Show what `apply` would do to STACK, and change nothing."""
    if cli.json:
        inputs.refuse_together("--json", "summary")
    source, goal = Goal(**given).arguments(cli)
    if out is not None:
        check_safe_to_overwrite(cli, out)
    async with open_engine(cli) as engine:
        made = await engine.plan(stack, source, **goal, save=out is not None)
    if out is not None:
        _write_plan(out, made)
    cli.print_stderr(faults.lines(made.warnings, cli.source))
    warnings = tuple(faults.located(each, cli.source) for each in made.warnings)
    shown = dataclasses.replace(made, warnings=warnings)
    cli.answer(shown.to_json() if cli.json else None, plans.lines(made, summary=summary))
    if out is not None:
        cli.print_stderr(
            [f"saved; carry it out with {command('apply', stack, flags=['--plan', out])}"]
        )
    return Exit.CHANGES if exit_code and not made.empty else Exit.DONE


@verb("rollback")
@options.stack
@click.option(
    "--to",
    metavar="REVISION",
    help="A revision from `history`.  [default: the last good one before the goal]",
)
@options.timeout
@options.yes
@options.running
async def rollback(
    cli: Invocation, stack: str, to: str | None, timeout: float | None, yes: bool
) -> Exit:
    """Bring STACK back to an earlier revision: its templates, files and parameters.

    Before it deletes or replaces anything, it shows the plan and asks. With no terminal it
    refuses, unless it is given --yes.
    """
    async with open_engine(cli) as engine:
        starting: Awaitable[Run]
        if yes:
            starting = engine.rollback(stack, to=to, timeout=timeout)
        else:
            planning = partial(engine.plan_rollback, stack, to=to, save=False)
            starting = await consent.start_with_consent(
                cli, engine, planning, False, timeout=timeout
            )
        return await _report_with_outputs(
            cli, engine, stack, await runs.watch(cli, stack, starting)
        )


@verb("delete")
@options.stack
@options.timeout
@options.yes
@options.running
async def delete(cli: Invocation, stack: str, timeout: float | None, yes: bool) -> Exit:
    """Delete STACK and every object that it made. On a terminal, it asks first."""
    async with open_engine(cli) as engine:
        info = await engine.stack(stack)
        if info.status == "ADOPT_FAILED":
            raise Conflict(
                f'the adoption of "{info.name}" failed, so its objects still have their earlier '
                f"owner; go on with {command('recover', stack)}, or undo it with "
                + command("forget", stack)
            )
        if not yes and consent.has_terminal(cli):
            made = await engine.plan_delete(info.id, save=False)
            # A stack in progress changes faster than a plan, so the question covers what it adds.
            is_running = info.status.endswith("_IN_PROGRESS") and not info.interrupted
            rest = ", with whatever its run in progress adds" if is_running else ""
            consent.confirm_if_terminal(cli, f'delete the stack "{info.name}"{rest}?', made)
            starting = engine.start(made, exact=not is_running, timeout=timeout)
        else:
            starting = engine.delete(stack, timeout=timeout)
        return runs.report_result(cli, stack, await runs.watch(cli, stack, starting))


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


def _read_plan(path: str, stack: str) -> Plan:
    try:
        saved = Plan.from_json(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise Rejected(f"{path} is not a saved plan (save one with `stoker plan --out`)") from None
    if stack not in (saved.stack, saved.stack_id):
        raise Rejected(f'{path} is a plan for the stack "{saved.stack}", not for "{stack}"')
    return saved


def _write_plan(path: str, made: Plan) -> None:
    target = Path(path)
    if target.exists() and not target.is_file():
        raise Rejected(f"cannot write {path}: it is not a file")
    try:
        # Only its owner can read the temporary file, so the plan is private even if it replaces a
        # file that was not.
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".plan-")
        try:
            with os.fdopen(descriptor, "w") as file:
                file.write(json.dumps(made.to_json()) + "\n")
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise Rejected(f"cannot write {path}: {error.strerror}") from None
