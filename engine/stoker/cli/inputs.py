"""The flags that name a template, its environments and its parameters."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import click

from stoker.cli import options, setup
from stoker.cli.project import project_root
from stoker.errors import Rejected
from stoker.plugin.files import read_text as read_file
from stoker.plugin.values import did_you_mean

if TYPE_CHECKING:
    from stoker.cli.invocation import Invocation
    from stoker.template.source import Source

root_flag = click.option(
    "--root",
    "roots",
    metavar="FOLDER",
    type=click.Path(exists=True, file_okay=False),
    multiple=True,
    help="Let templates read from this folder too, besides the project and their own.",
)

parameter_flags = options.combine(
    options.pairs("-P", "--parameter", "values", metavar="NAME=VALUE", help="A parameter."),
    options.pairs(
        "--parameter-file",
        "value_files",
        metavar="NAME=FILE",
        help="A parameter whose value is in a file, or on stdin for -. Use it for secrets.",
    ),
)

flags = options.combine(
    click.option("-t", "--template", type=options.FILE, help="The root template."),
    click.option(
        "-e",
        "--environment",
        "environments",
        type=options.FILE,
        multiple=True,
        help="An environment file. A later one wins.",
    ),
    parameter_flags,
    click.option("--allow-urls", is_flag=True, help="Fetch the files that are named by URL."),
    root_flag,
)


@dataclass(kw_only=True, eq=False, repr=False)
class Inputs:
    """The values of the flags above."""

    template: str | None
    environments: tuple[str, ...]
    values: dict[str, str] = field(repr=False)
    value_files: dict[str, str]
    allow_urls: bool
    roots: tuple[str, ...]

    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The parameters whose values the project file's variables hold."""

    def __post_init__(self) -> None:
        if both := self.values.keys() & self.value_files:
            raise click.UsageError(f'-P and --parameter-file both give "{min(both)}"')
        if list(self.value_files.values()).count("-") > 1:
            raise click.UsageError("only one --parameter-file can read stdin")

    def with_project(
        self, cli: Invocation, *, cleared: Collection[str] = (), needs_secrets: bool = True
    ) -> Self:
        """Fill in, from the project file, what no flag gives for the verb's stack."""
        project, stack = cli.project, cli.stack
        if project is None or stack not in project.stacks:
            return self
        given = {*self.values, *self.value_files, *cleared}
        return replace(
            self,
            template=self.template or project.files(stack, "template")[0],
            environments=self.environments or project.files(stack, "environments"),
            secrets=project.secrets(stack, given) if needs_secrets else {},
            roots=(*self.roots, *map(str, _narrow([project.folder]))),
        )

    def load(self, cli: Invocation) -> Source:
        from stoker.loader import load

        if cli.project and cli.stack in cli.project.stacks:
            for each in filter(None, (self.template, *self.environments)):
                cli.project.check_not_anothers(cli.stack, each)
        cli.source = load(
            self.template,
            self.environments,
            allow_urls=self.allow_urls,
            limits=setup.limits(cli),
            root=self._readable(),
        )
        return cli.source

    def _readable(self) -> list[Path]:
        """Return what templates may read: the project, the given files, and their folders."""
        from stoker.loader import is_file

        given = filter(None, (self.template, *self.environments))
        files = [Path(each) for each in given if is_file(Path(each))]
        folders = [project_root(), *(each.parent for each in files)]
        return [*_narrow(folders), *files, *map(Path, self.roots)]

    def parameters(self, cli: Invocation) -> dict[str, str]:
        files = self.value_files.items()
        read = {name: _read_value(cli, name, path) for name, path in files}
        return self.secrets | self.values | read


def _narrow(folders: Iterable[Path]) -> list[Path]:
    # A command may be run in the home folder, but that does not make all of it a project.
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (it never raises)
    return [each for each in folders if not home.is_relative_to(each.resolve())]


def no_template(cli: Invocation, other_way: str = "") -> click.UsageError:
    """Return the error for a verb that has a template neither from -t nor from the project file."""
    advice = f"give a template with -t{other_way}"
    if cli.stack and cli.project:
        hint = did_you_mean(cli.stack, cli.project.stacks) or f"add it there, or {advice}"
        return click.UsageError(f'{cli.project.file} has no stack "{cli.stack}"; {hint}')
    return click.UsageError(advice)


def read_text(cli: Invocation, path: str, limit: str = "file_size") -> str:
    """Return the content of a file that a flag names, or of stdin for `-`, within a named limit."""
    limits = setup.limits(cli)
    if path == "-" and sys.stdin is None:
        raise Rejected("cannot read stdin: it is closed")
    try:
        file = sys.stdin.buffer if path == "-" else Path(path)
        return read_file(file, getattr(limits, limit), limits.past(limit))
    except OSError as error:
        raise Rejected(
            f"cannot read {'stdin' if path == '-' else path}: {error.strerror}"
        ) from None


def _read_value(cli: Invocation, name: str, path: str) -> str:
    text = read_text(cli, path)
    # A command that fails to fetch a secret prints nothing, or only a newline.
    if not text.strip():
        raise Rejected(
            f'{"stdin" if path == "-" else path} is empty, so it gives no value for "{name}"; '
            f"if the value is meant to be empty, write -P {name}="
        )
    # Drop the newline that an editor adds after a one-line password. A key of several lines needs
    # its last newline.
    return text.removesuffix("\n") if text.count("\n") == 1 else text


def refuse_together(flag: str, *names: str) -> None:
    """Refuse the named parameters of the current verb, which `flag` contradicts."""
    ctx = click.get_current_context()
    for param in ctx.command.params:
        if param.name in names and ctx.params[param.name]:
            other = param.opts[-1] if isinstance(param, click.Option) else param.human_readable_name
            raise click.UsageError(f"{flag} cannot be used with {other}")
