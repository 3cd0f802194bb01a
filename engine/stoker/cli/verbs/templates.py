"""The verbs that can work from a template alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import stoker
from stoker.cli import inputs, options, setup
from stoker.cli.invocation import Invocation
from stoker.cli.render import faults
from stoker.cli.verbs import verb
from stoker.render.text import clean, count

if TYPE_CHECKING:
    from stoker.engine.views import Validation


@verb("validate")
@options.optional_stack
@inputs.flags
@click.option("--strict", is_flag=True, help="Treat warnings as errors.")
@options.settings
@options.limits
async def validate(cli: Invocation, stack: str | None, strict: bool, **given: Any) -> None:
    """Report every fault in a template and in the files that it names.

    The template is that of -t, or that of STACK in stoker.toml. It needs no state and no secret,
    and calls no service.
    """
    files = inputs.Inputs(**given).with_project(cli, needs_secrets=False)
    if stack and not cli.project:
        raise click.UsageError(f'there is no stoker.toml to find "{stack}" in; give -t FILE')
    if files.template is None or (stack and cli.project and stack not in cli.project.stacks):
        raise inputs.no_template(cli)
    found = await _validated(cli, files, strict)
    warnings = tuple(faults.located(each, cli.source) for each in found.warnings)
    summary = count(len(found.resources), "resource")
    if warnings:
        summary += f", {count(len(warnings), 'warning')}"
    lines = [f"{files.template} is valid: {summary}"]
    if found.unset:
        lines = [
            f"{files.template} was checked only in part, and that part has no fault: {summary}",
            f"to check the rest, give a value to: {', '.join(found.unset)}",
        ]
    if found.skipped:
        lines.append(f"look-ups that are left to plan and apply: {', '.join(found.skipped)}")
    cli.answer({"valid": True, **found._replace(warnings=warnings)._asdict()}, map(clean, lines))


@verb("graph")
@options.optional_stack
@options.optional_path
@click.option(
    "--format",
    "language",
    type=click.Choice(["mermaid", "dot"]),
    help="The drawing's language.  [default: mermaid]",
)
@inputs.flags
@options.settings
@options.limits
async def graph(
    cli: Invocation, stack: str | None, path: str, language: str | None, **given: Any
) -> None:
    """Draw STACK, its nested stack at PATH, or the stack that a template would make.

    An arrow leads from a resource to those that come after it.
    """
    if cli.json:
        inputs.refuse_together("--json", "language")
    if stack is not None:
        inputs.refuse_together("a stack's name", *given)
        async with setup.open_engine(cli) as engine:
            resources = await engine.resources(stack, path)
    elif given["template"] is not None:
        resources = list((await _validated(cli, inputs.Inputs(**given))).resources)
    else:
        raise click.UsageError("give a stack's name, or a template with -t")
    drawing = stoker.Graph(resources)
    text = drawing.dot() if language == "dot" else drawing.mermaid()
    cli.answer(drawing.to_json(), text.splitlines())


async def _validated(cli: Invocation, given: inputs.Inputs, strict: bool = False) -> Validation:
    found = await stoker.validate(
        given.load(cli),
        parameters=given.parameters(cli),
        catalog=setup.catalog(cli),
        limits=setup.limits(cli),
    )
    # It reads no secret, so one that has no value is no fault.
    secrets = cli.project.get(cli.stack, "secrets", {}) if cli.project and cli.stack else {}
    unread = {f"parameters.{name}" for name in found.unset if name in secrets}
    if strict and (errors := [each for each in found.warnings if each.location.path not in unread]):
        raise stoker.InvalidInput(each._replace(warning=False) for each in errors)
    cli.print_stderr(faults.lines(found.warnings, cli.source))
    return found
