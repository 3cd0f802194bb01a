"""The verbs that only read the ledger."""

from __future__ import annotations

import sys

import click

from stoker.advice import command
from stoker.cli import options
from stoker.cli.invocation import Exit, Invocation, is_terminal
from stoker.cli.render import stacks
from stoker.cli.setup import open_engine
from stoker.cli.verbs import verb
from stoker.errors import Missing
from stoker.plugin.values import did_you_mean
from stoker.render import plans
from stoker.render.text import block, clean, labelled, value_text


@verb("list")
async def list_stacks(cli: Invocation) -> None:
    """List the stacks of the namespace in $STOKER_NAMESPACE, or else of `default`."""
    async with open_engine(cli) as engine:
        found = await engine.stacks()
        others = [] if found else await engine.namespaces()
    cli.answer(found, stacks.stack_table(found))
    if not found and not cli.json:
        hint = f" here; STOKER_NAMESPACE can name another, such as {others[0]}" if others else ""
        cli.print_stderr([clean(f"there are no stacks{hint}")])


@verb("show")
@options.stack
@options.optional_path
@click.option(
    "--metadata", is_flag=True, help="Print the resource's metadata, with no secret masked."
)
async def show(cli: Invocation, stack: str, path: str, metadata: bool) -> None:
    """Show STACK, or its resource at PATH, such as web/0/server. Secrets are masked."""
    if metadata and not path:
        raise click.UsageError("--metadata needs the path of a resource")
    async with open_engine(cli) as engine:
        if metadata:
            cli.print_json(await engine.metadata(stack, path))
        elif not path:
            info = await engine.stack(stack)
            cli.answer(info, stacks.stack_details(info))
        else:
            resource = await engine.resource(stack, path)
            made = resource.nested and resource.physical_id
            inner = await engine.stack(stack, path) if made else None
            cli.answer(
                {**resource._asdict(), "stack": inner},
                stacks.resource_details(resource, inner, stack),
            )


@verb("outputs")
@options.stack
@options.optional_path
@click.option("--value", "name", metavar="NAME", help="Print this output alone, with no quotes.")
async def outputs(cli: Invocation, stack: str, path: str, name: str | None) -> Exit:
    """Print the outputs of STACK, or of its nested stack at PATH, with no secret masked."""
    async with open_engine(cli) as engine:
        found = await engine.outputs(stack, path)
    if name is None:
        cli.print_stderr(stacks.output_errors(found))
        cli.answer({key: each.value for key, each in found.items()}, stacks.output_lines(found))
        return Exit.DONE
    if name not in found:
        hint = did_you_mean(name, found)
        raise Missing(f'there is no output "{name}"' + (f" ({hint})" if hint else ""))
    value, error = found[name].value, found[name].error
    if error:
        cli.print_stderr(labelled("error", f'the output "{name}" has no value: {error}'))
        cli.answer({"error": {"kind": "Failed", "message": error}}, [])
        return Exit.FAILED
    if not isinstance(value, str):
        cli.answer(value, [value_text(value)])
    elif cli.json or is_terminal(sys.stdout):
        cli.answer(value, block(value))
    else:
        click.echo(value, nl=not value.endswith("\n"), color=True)  # a file gets every byte
    return Exit.DONE


@verb("resources")
@options.stack
@options.optional_path
@click.option(
    "--depth",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many levels of nested stacks to list.  [default: all]",
)
async def resources(cli: Invocation, stack: str, path: str, depth: int | None) -> None:
    """List the resources of STACK, or those under PATH."""
    async with open_engine(cli) as engine:
        found = await engine.resources(stack, path, depth=depth)
    cli.answer(found, stacks.resource_table(found))


@verb("events")
@options.stack
@options.optional_path
@click.option("-f", "--follow", is_flag=True, help="Keep printing until no run is in progress.")
@click.option(
    "--after",
    type=click.IntRange(min=0, max=2**63 - 1),
    default=0,
    metavar="CURSOR",
    help="Print only the events after this one. --json gives each event's cursor.",
)
async def events(cli: Invocation, stack: str, path: str, follow: bool, after: int) -> None:
    """Print the events of STACK, or those at and under PATH.

    With --follow, --json prints one object on each line.
    """
    async with open_engine(cli) as engine:
        stream = engine.events(stack, path, after=after, follow=follow)
        if not follow:
            found = [event async for event in stream]
            cli.answer(found, stacks.event_lines(found, stack))
            return
        async for event in stream:
            if cli.json:
                cli.print_json(event, one_line=True)
            else:
                cli.print(stacks.event_lines([event], stack))


@verb("history")
@options.stack
async def history(cli: Invocation, stack: str) -> None:
    """List the requests made of STACK, oldest first, with who made each and how it ended."""
    async with open_engine(cli) as engine:
        found = await engine.history(stack)
        namesakes = await engine.stacks(deleted=True, names=[stack])
    cli.answer(found, stacks.history_table(found))
    for each in namesakes[:-1]:
        cli.print_stderr([f"an earlier stack had this name; see {command('history', each.id)}"])


@verb("diff")
@options.stack
@click.argument("old", required=False)
@click.argument("new", required=False)
async def diff(cli: Invocation, stack: str, old: str | None, new: str | None) -> None:
    """Compare two revisions of STACK: by default, the previous one and the latest."""
    async with open_engine(cli) as engine:
        found = await engine.diff(stack, old, new)
    cli.answer(found, plans.revision_lines(found))
