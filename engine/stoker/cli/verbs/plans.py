"""The verbs that show a plan."""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

import click

from stoker.advice import command
from stoker.cli import goal, inputs, options
from stoker.cli.invocation import Exit, Invocation, is_terminal
from stoker.cli.plan_files import json_pieces, read_plan, write_plan
from stoker.cli.render import faults
from stoker.cli.setup import check_safe_to_overwrite, open_engine
from stoker.cli.verbs import verb
from stoker.cli.verbs.goals import deletable
from stoker.render import plans

if TYPE_CHECKING:
    from stoker import Plan

_forms = options.combine(
    click.option("--summary", is_flag=True, help="List the steps without their values."),
    click.option("--markdown", is_flag=True, help="Print Markdown, as for a pull request."),
)


@verb("plan")
@options.stack
@goal.flags
@click.option("--delete", is_flag=True, help="Plan the delete of the stack.")
@click.option("--out", type=options.FILE, help="Save the plan to FILE, for `apply --plan`.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if there are changes.")
@_forms
@options.planning
async def plan(
    cli: Invocation,
    stack: str,
    delete: bool,
    out: str | None,
    exit_code: bool,
    summary: bool,
    markdown: bool,
    **given: Any,
) -> Exit:
    """Show what `apply` would do to STACK, and change nothing."""
    if cli.json:
        inputs.refuse_together("--json", "summary", "markdown")
    if delete:
        inputs.refuse_together("--delete", *given)
    source, asked = (None, {}) if delete else goal.Goal(**given).arguments(cli)
    if is_saved := out is not None:
        check_safe_to_overwrite(cli, out)
        cli.message = ""  # so that the plan has the commit, which its run records
    async with open_engine(cli, needs_plugins=True) as engine:
        if delete:
            info, refactors = await deletable(cli, engine, stack)
            made = await engine.plan_delete(info.id, refactors=refactors, save=is_saved)
        else:
            made = await engine.plan(stack, source, **asked, save=is_saved)
    if out is not None:
        write_plan(cli, out, _located(cli, made))
    _show(cli, made, summary, markdown)
    if out is not None:
        advice = command("apply", stack, flags=["--plan", out])
        cli.print_stderr([f"saved; carry it out with {advice}"])
    return Exit.CHANGES if exit_code and not made.empty else Exit.DONE


@verb("show-plan")
@click.argument("file", type=options.FILE)
@_forms
@options.limits
def show_plan(cli: Invocation, file: str, summary: bool, markdown: bool) -> None:
    """Show the plan that `plan --out` saved in FILE. It needs no state and no secret."""
    if cli.json:
        inputs.refuse_together("--json", "summary", "markdown")
    _show(cli, read_plan(cli, file), summary, markdown)


def _located(cli: Invocation, made: Plan) -> Plan:
    """Return a plan whose warnings name their files from the current folder."""
    warnings = tuple(faults.located(each, cli.source) for each in made.warnings)
    return dataclasses.replace(made, warnings=warnings)


def _show(cli: Invocation, made: Plan, summary: bool, markdown: bool) -> None:
    shown = _located(cli, made)
    if markdown:
        cli.print([plans.plan_markdown(shown, summary=summary).removesuffix("\n")])
        return
    cli.print_stderr(faults.lines(made.warnings, cli.source))
    if cli.json and not is_terminal(sys.stdout):  # only a terminal's JSON is indented
        for piece in json_pieces(shown):
            click.echo(piece, nl=False)
    else:
        cli.answer(shown.to_json() if cli.json else None, plans.lines(made, summary=summary))
