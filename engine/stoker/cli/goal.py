"""The flags that give a stack its goal, which `plan` and `apply` share."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import inputs, options

if TYPE_CHECKING:
    from stoker import Source
    from stoker.cli.invocation import Invocation

flags = options.combine(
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
    options.paths("--replace", help="Replace a resource, changed or not."),
    options.pairs(
        "--move",
        "moves",
        metavar="OLD=NEW",
        help="Give a resource a new path, and keep its object. OLD may be /STACK/PATH.",
    ),
    options.pairs(
        "--import", "imports", metavar="PATH=ID", help="Take over an object that already exists."
    ),
    options.paths("--retain", help="Let a resource leave the stack, and keep its object."),
    click.option(
        "--refresh", is_flag=True, help="Read each real object first, and repair any drift."
    ),
)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class Goal(inputs.Inputs):
    """The values of the flags that `plan` and `apply` share."""

    existing: bool
    cleared: tuple[str, ...]
    cleared_environments: tuple[str, ...]
    replace: tuple[str, ...]
    moves: dict[str, str]
    imports: dict[str, str]
    retain: tuple[str, ...]
    refresh: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cleared_environments:
            inputs.refuse_together("--clear-environment", "existing")
        if both := (self.values.keys() | self.value_files) & set(self.cleared):
            raise click.UsageError(f'the parameter "{min(both)}" is both given and cleared')
        if both := self.imports.keys() & self.replace:
            raise click.UsageError(f'--import and --replace both name "{min(both)}"')

    def arguments(self, cli: Invocation) -> tuple[Source | None, dict[str, Any]]:
        """Return the source and the keywords for the engine's `plan` and `apply`."""
        given = self if self.existing else self.with_project(cli, cleared=self.cleared)
        if given.template is None and not self.existing:
            raise inputs.no_template(cli, ", or keep the stack's with --existing")
        cli.template, project = given.template, cli.project
        source = given.load(cli) if given.template is not None or given.environments else None
        keywords = {
            "parameters": given.parameters(cli),
            "existing": self.existing,
            "refuse_omitted": True,
            "clear_parameters": self.cleared,
            "clear_environments": self.cleared_environments,
            "replace": self.replace,
            "moves": self.moves,
            "imports": self.imports,
            "retain": self.retain,
            "refresh": self.refresh,
        }
        if project and cli.stack in project.stacks:
            keywords["secret_parameters"] = [*project.get(cli.stack, "secrets", {})]
            if given.template is not None:
                keywords["refactors"] = project.refactors(cli.stack)
        return source, keywords
