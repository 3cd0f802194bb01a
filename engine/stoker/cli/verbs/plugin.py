"""The verbs under `stoker plugin`, which list plugins and start a new one."""

from __future__ import annotations

from collections.abc import Iterator

import click

from stoker.advice import command, words
from stoker.catalog.catalog import PluginInfo
from stoker.cli import options, setup
from stoker.cli.invocation import Exit, Invocation
from stoker.cli.verbs import verb
from stoker.render.text import bold, clean, count, labelled

_MOST_LISTED = 12


@click.group(subcommand_metavar="VERB [ARGS]...")
@options.common
def plugin() -> None:
    """Work with plugins, the packages that give stoker its resource types."""


@verb("list")
def list_plugins(cli: Invocation) -> Exit:
    """List each plugin with its types. If any is broken, say why and exit with 1."""
    found = setup.catalog().plugins()
    cli.answer(found, (line for each in found for line in _lines(each)))
    return Exit.FAILED if any(each.error or each.failures for each in found) else Exit.DONE


@verb("new")
@click.argument("name")
def new_plugin(cli: Invocation, name: str) -> None:
    """Write a new plugin, as the package stoker-NAME.

    It has one type, a fake of its service, and tests.
    """
    from stoker.scaffold import write_plugin

    made = write_plugin(name)
    lines = (
        f"wrote {bold(made.folder)}, with the type {made.type}. Next:",
        f"  {words('cd', made.folder)}",
        "  pip install -e '.[test]'    # or: uv pip install -e '.[test]'",
        "  pytest",
    )
    cli.answer(made, lines)


plugin.add_command(list_plugins)
plugin.add_command(new_plugin)


def _lines(info: PluginInfo) -> Iterator[str]:
    origin = clean(f"{info.distribution} {info.version}")
    has = "disabled" if info.disabled else count(len(info.types), "type")
    yield f"{bold(clean(info.name))}  {origin}, {has}"
    yield from (f"  {clean(prefix)}*, made on demand" for prefix in info.prefixes)
    if len(info.types) > _MOST_LISTED:
        yield f"  see {command('types', flags=['--plugin', info.name])}"
    else:
        yield from (f"  {clean(name)}" for name in sorted(info.types))
    problems = [f"{name}: {why}" for name, why in info.failures.items()]
    for problem in filter(None, [info.error, *problems]):
        yield from (f"  {line}" for line in labelled("error", problem))
