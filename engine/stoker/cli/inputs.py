"""The flags that name a template, its environments and its parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from stoker.cli import options, setup
from stoker.errors import Rejected

if TYPE_CHECKING:
    from stoker.cli.invocation import Invocation
    from stoker.template.source import Source

flags = options.bundle(
    click.option("-t", "--template", type=options.FILE, help="The root template."),
    click.option(
        "-e",
        "--environment",
        "environments",
        type=options.FILE,
        multiple=True,
        help="An environment file. A later one wins.",
    ),
    options.pairs("-P", "--parameter", "values", metavar="NAME=VALUE", help="A parameter."),
    options.pairs(
        "--parameter-file",
        "value_files",
        metavar="NAME=FILE",
        help="A parameter whose value is in a file, or on stdin for -. Use it for secrets.",
    ),
    click.option("--allow-urls", is_flag=True, help="Fetch the files that are named by URL."),
)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What those flags said."""

    template: str | None
    environments: tuple[str, ...]
    values: dict[str, str]
    value_files: dict[str, str]
    allow_urls: bool

    def __post_init__(self) -> None:
        if both := self.values.keys() & self.value_files:
            raise click.UsageError(f'-P and --parameter-file both give "{min(both)}"')
        if list(self.value_files.values()).count("-") > 1:
            raise click.UsageError("only one --parameter-file can read stdin")

    def load(self, cli: Invocation) -> Source:
        from stoker.loader import load

        cli.source = load(
            self.template, self.environments, allow_urls=self.allow_urls, limits=setup.limits(cli)
        )
        return cli.source

    def parameters(self, cli: Invocation) -> dict[str, str]:
        texts = {name: read_text(cli, path) for name, path in self.value_files.items()}
        return self.values | {name: _as_value(text) for name, text in texts.items()}


def read_text(cli: Invocation, path: str) -> str:
    """The content of a file that a flag names, or of stdin for `-`."""
    limits = setup.limits(cli)
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            text: str = file.read(limits.file_size + 1)
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Rejected(f"cannot read {path}: it is not UTF-8 text") from None
    if len(text) > limits.file_size:
        raise Rejected(f"{path} is {limits.past('file_size')} bytes")
    return text


def _as_value(text: str) -> str:
    # An editor ends a password with a newline that is no part of it; a key's last one is.
    return text.removesuffix("\n") if text.count("\n") == 1 else text


def refuse_beside(flag: str, *names: str) -> None:
    """Refuse the named parameters of the current verb, which `flag` contradicts."""
    ctx = click.get_current_context()
    for param in ctx.command.params:
        if param.name in names and ctx.params[param.name]:
            other = param.opts[-1] if isinstance(param, click.Option) else param.human_readable_name
            raise click.UsageError(f"{flag} cannot be used with {other}")
