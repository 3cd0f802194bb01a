"""The verb that lists resource types and prints their manuals."""

from __future__ import annotations

import click

from stoker.catalog.catalog import Catalog
from stoker.catalog.manual import TypeManual
from stoker.cli import inputs, options, setup
from stoker.cli.invocation import Invocation
from stoker.cli.render import manuals
from stoker.cli.verbs import verb
from stoker.errors import Missing
from stoker.plugin import did_you_mean
from stoker.render.text import clean


@verb("types")
@click.argument("name", required=False, shell_complete=options.type_names)
@click.option(
    "--plugin",
    "plugins",
    metavar="NAME",
    multiple=True,
    help="List only this plugin's types. It can be repeated.",
)
@click.option("--markdown", is_flag=True, help="Print whole manuals, as a Markdown page.")
@click.option(
    "--json-schema", is_flag=True, help="Print a JSON Schema of templates, for an editor."
)
@click.option(
    "--environment-schema", is_flag=True, help="Print a JSON Schema of environments, for an editor."
)
@options.settings
def types(
    cli: Invocation,
    name: str | None,
    plugins: tuple[str, ...],
    markdown: bool,
    json_schema: bool,
    environment_schema: bool,
) -> None:
    """List the resource types, or print the manual of the one called NAME.

    A NAME that ends in * lists the names that begin so, with those that are made on demand.
    """
    if cli.json:
        inputs.refuse_together("--json", "markdown")
    catalog = setup.catalog(cli)
    if environment_schema:
        inputs.refuse_together("--environment-schema", "name", "plugins", "markdown", "json_schema")
        cli.print_json(catalog.environment_schema())
    elif json_schema:
        inputs.refuse_together("--json-schema", "name", "plugins", "markdown")
        cli.print_json(catalog.json_schema())
    elif name is not None and name.endswith("*"):
        inputs.refuse_together("a prefix", "plugins", "markdown")
        names = _names_from(catalog, name.removesuffix("*"))
        cli.answer(names, map(clean, names))
    elif name is not None:
        inputs.refuse_together("a type's name", "plugins")
        manual = catalog.manual(name)
        cli.answer(manual, manuals.as_markdown(manual) if markdown else manuals.details(manual))
    else:
        found = _listed(catalog, plugins)
        cli.answer(found, manuals.page(found) if markdown else manuals.listing(found))


def _names_from(catalog: Catalog, start: str) -> list[str]:
    prefixes = {prefix for each in catalog.plugins() for prefix in each.prefixes}
    fitting = (each for each in prefixes if each.startswith(start) or start.startswith(each))
    names = {
        *catalog.names(),
        *(name for each in fitting for name in catalog.names_on_demand(each)),
    }
    return sorted(name for name in names if name.startswith(start))


def _listed(catalog: Catalog, plugins: tuple[str, ...]) -> list[TypeManual]:
    offers = {each.name: each.types for each in catalog.plugins()}
    for plugin in plugins:
        if plugin not in offers:
            hint = did_you_mean(plugin, offers) or "see `stoker plugin list`"
            raise Missing(f'there is no plugin "{plugin}" ({hint})')
    wanted = {name for plugin in plugins or offers for name in offers[plugin]}
    return [
        catalog.manual(name)
        for name, found in catalog.usable().items()
        if name == found.identity and name in wanted and not found.cls.traits.hidden
    ]
