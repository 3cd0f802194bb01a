"""The verb that shows where a run's time went."""

from __future__ import annotations

import shutil

import anyio
import click

from stoker.cli import options
from stoker.cli.invocation import Invocation
from stoker.cli.render import timelines
from stoker.cli.setup import check_safe_to_overwrite, open_engine
from stoker.cli.verbs import verb
from stoker.errors import Rejected
from stoker.render.text import clean


@verb("timeline")
@options.stack
@options.optional_path
@click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False),
    metavar="FILE",
    help="Write the chart and the dependency graph as one web page.",
)
@click.option(
    "--run",
    metavar="ID",
    help="A run's ID from `history`, or the start of one.  [default: the last run]",
)
async def timeline(
    cli: Invocation, stack: str, path: str, html: str | None, run: str | None
) -> None:
    """Draw the last run of STACK, or its part under PATH, with the critical path marked."""
    if html is not None:
        check_safe_to_overwrite(cli, html)
    async with open_engine(cli) as engine:
        found = await engine.timeline(stack, path, run=run)
    if html is not None:
        try:
            await anyio.Path(html).write_text(found.html(), "utf-8")
        except OSError as error:
            raise Rejected(f"cannot write {html}: {error.strerror}") from None
        cli.print_stderr([clean(f"wrote {html}")])
    if cli.json:
        cli.print_json(found.to_json())
    elif html is None:
        cli.print(timelines.lines(found, shutil.get_terminal_size().columns))
