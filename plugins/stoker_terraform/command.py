"""The command `stoker-terraform`."""

from __future__ import annotations

import asyncio
from pathlib import Path

import click

from stoker.plugin import Refused
from stoker_terraform import registry, settings


class _Refusal(click.ClickException):
    exit_code = 2


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Manage the Terraform providers that stoker's TF:: types run."""


@main.command()
@click.argument("source")
@click.argument("version", required=False)
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the setting terraform.providers. By default, one that is always searched.",
)
def fetch(source: str, version: str | None, into: Path | None) -> None:
    """Fetch a provider, check its checksum, and print its folder.

    SOURCE is [[HOST/]NAMESPACE/]NAME. The defaults are OpenTofu's registry, the namespace
    hashicorp, and the newest release.
    """
    try:
        address = registry.Address.parse(source)
        click.echo(asyncio.run(registry.fetch(address, version, into or settings.own_folder())))
    except (Refused, OSError) as error:
        raise _Refusal(str(error)) from None
