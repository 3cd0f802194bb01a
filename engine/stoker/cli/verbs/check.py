"""The verb that compares stacks with the world."""

from __future__ import annotations

from typing import Any

import click

from stoker.cli import options, runs
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.render import stacks
from stoker.cli.setup import open_engine
from stoker.cli.verbs import verb
from stoker.errors import InvalidInput, Missing, Rejected, StoreError
from stoker.render import plans
from stoker.render.text import block, bold, clean, indented

_EXITS = {"drifted": Exit.FAILED, "unknown": Exit.UNKNOWN, "ok": Exit.DONE}
"""By answer. Of several stacks' answers, the first here is that of them all."""


@verb("check")
@options.optional_stack
@click.option(
    "--all", "every", is_flag=True, help="Check each stack of stoker.toml, or else of the state."
)
@options.running
async def check(cli: Invocation, stack: str | None, every: bool) -> Exit:
    """Read each object of STACK, and show how it has drifted. `apply --refresh` repairs drift.

    It exits with 0 if all is as it should be, 1 if something has drifted, and 4 if it could not
    look. In that last case no status changes.
    """
    if bool(stack) == every:
        raise click.UsageError("give either a stack's name or --all")
    project = cli.project  # a mistake in it is a refusal, and no answer
    if stack:
        result = await _check(cli, stack, (StoreError, InvalidInput))
    else:
        names = list(project.stacks) if project else await _stored_names(cli)
        if not names:
            raise Missing("there are no stacks to check")
        found = {name: await _check(cli, name, (StoreError, Rejected)) for name in names}
        answers = {each["answer"] for each in found.values()}
        result = {"answer": next(each for each in _EXITS if each in answers), "stacks": found}
    cli.answer(result, [])
    return _EXITS[result["answer"]]


async def _stored_names(cli: Invocation) -> list[str]:
    async with open_engine(cli) as engine:
        return [each.name for each in await engine.stacks()]


async def _check(
    cli: Invocation, stack: str, obstacles: tuple[type[Exception], ...]
) -> dict[str, Any]:
    """Check one stack, and print its text. One of the `obstacles` means that it could not look."""
    cli.stack = stack
    try:
        async with open_engine(cli, needs_plugins=True) as engine:
            info = await runs.watch(cli, stack, engine.check(stack))
            found = await engine.resources(info.stack_id) if info.answer == "drifted" else []
    except obstacles as error:
        cli.print_stderr([f"{bold(clean(stack))}: could not look", *indented(block(str(error)))])
        return {"stack": stack, "answer": "unknown", "reason": str(error), "drift": {}}
    drift = {each.path: each.drift for each in found if each.drift and not each.retired}
    if not cli.json:
        cli.print([stacks.headline(stack, info.status)] if info.answer == "ok" else ())
        cli.print(plans.drift_lines(drift))
    if info.answer != "ok":
        cli.print_stderr(stacks.unsuccessful(stack, info))
    return runs.result_data(stack, info) | {"answer": info.answer, "drift": drift}
