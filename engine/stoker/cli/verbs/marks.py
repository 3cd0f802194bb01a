"""The verbs that change the ledger, and touch no object."""

from __future__ import annotations

import click

from stoker.cli import consent, options
from stoker.cli.invocation import Invocation
from stoker.cli.render import stacks
from stoker.cli.setup import open_engine
from stoker.cli.verbs import verb
from stoker.render.text import clean, count

_HOOKS = [f"{when}-{what}" for when in ("pre", "post") for what in ("create", "update", "delete")]


@verb("clear-hook")
@options.stack
@options.path
@click.option(
    "--hook",
    type=click.Choice(_HOOKS),
    metavar="HOOK",
    help="The hook, such as pre-create.  [default: the one at which it waits]",
)
@options.message
async def clear_hook(cli: Invocation, stack: str, path: str, hook: str | None) -> None:
    """Let the resource at PATH continue past the hook at which it waits."""
    async with open_engine(cli) as engine:
        await engine.clear_hook(stack, path, hook)
    cli.answer({"stack": stack, "path": path, "cleared": True}, [f"{clean(path)} may go on"])


@verb("mark-unhealthy")
@options.stack
@options.path
@click.option("--reason", default="", help="The reason to show in the resource's status.")
@click.option("--reset", is_flag=True, help="Remove the mark.")
@options.message
async def mark_unhealthy(cli: Invocation, stack: str, path: str, reason: str, reset: bool) -> None:
    """Mark the resource at PATH, so that the next apply replaces it."""
    async with open_engine(cli) as engine:
        await engine.mark_unhealthy(stack, path, not reset, reason)
    outcome = "is not marked unhealthy" if reset else "is marked; the next apply replaces it"
    cli.answer({"stack": stack, "path": path, "unhealthy": not reset}, [f"{clean(path)} {outcome}"])


@verb("protect")
@options.stack
@options.optional_path
@click.option("--lift", is_flag=True, help="Remove the protection.")
@options.message
async def protect(cli: Invocation, stack: str, path: str, lift: bool) -> None:
    """Forbid the delete of STACK, or any destruction of its resource at PATH."""
    async with open_engine(cli) as engine:
        await engine.protect(stack, path, not lift)
    line = f"{clean(path or stack)} is {'not ' if lift else ''}protected"
    cli.answer({"stack": stack, "path": path, "protected": not lift}, [line])


@verb("forget")
@options.stack
@options.optional_path
@click.option(
    "--id", "physical_id", metavar="ID", help="The object to forget, if PATH has several."
)
@options.yes
@options.message
async def forget(
    cli: Invocation, stack: str, path: str, physical_id: str | None, yes: bool
) -> None:
    """Drop the record of STACK, or of its resource at PATH, and delete nothing.

    The objects are then yours to look after, so it lists them. On a terminal, it asks first.
    """
    if physical_id is not None and not path:
        raise click.UsageError("--id needs the path of a resource")
    async with open_engine(cli) as engine:
        if not yes:
            await engine.stack(stack)
            what = f'"{path}"' if path else f'the whole stack "{stack}"'
            consent.confirm_if_terminal(
                cli, f"forget {what}, and leave what it made with no owner?"
            )
        gone = await engine.forget(stack, path, physical_id=physical_id)
    summary = f"forgot {count(len(gone), 'resource')}; no object was deleted"
    cli.answer({"stack": stack, "forgotten": gone}, [*stacks.resource_table(gone), summary])
