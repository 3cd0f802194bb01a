"""The verbs under `stoker state`, which encrypt and copy the ledger."""

from __future__ import annotations

from contextlib import aclosing

import click

from stoker.cli import options, setup
from stoker.cli.invocation import Invocation
from stoker.cli.verbs import verb
from stoker.ledger import cipher
from stoker.ledger.copying import copy_ledger
from stoker.render.text import clean, count, labelled


@click.group(subcommand_metavar="VERB [ARGS]...")
@options.common
def state() -> None:
    """Encrypt or copy the state, which records all that stoker has made."""


@verb("new-key")
def new_key(cli: Invocation) -> None:
    """Print a random key, for the file that $STOKER_KEY_FILE names."""
    key = cipher.new_key()
    cli.answer({"key": key}, [key])


@verb("rotate-key")
async def rotate_key(cli: Invocation) -> None:
    """Encrypt the state with the first key in $STOKER_KEY_FILE.

    The state may be unencrypted, or encrypted with any key of that file.
    """
    async with aclosing(setup.open_state(cli)) as store:
        records = await store.rotate_key()
    line = f"{clean(store.location)} is under the first key, with its {count(records, 'record')}"
    if not records:  # as after a misspelt path, when the real state is still under the old key
        cli.print_stderr(
            labelled("warning", "this state is empty; check --state before you drop a key")
        )
    cli.answer({"records": records}, [line])


@verb("copy")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
async def copy(cli: Invocation, source: str, target: str) -> None:
    """Copy the whole state to another store.

    FROM and TO are each a file or a postgresql:// URL. TO must be empty.
    """
    if cli.state:
        raise click.UsageError("--state has no meaning here; give FROM and TO")
    async with (
        aclosing(setup.open_store(source)) as old,
        aclosing(setup.open_store(target)) as new,
    ):
        copied = await copy_ledger(old, new)
    what = f"{count(copied['stacks'], 'stack')} and {count(copied['resources'], 'resource')}"
    cli.answer(
        copied, [f"copied {what} to {clean(new.location)}; use only one of the two from now on"]
    )


for each in (new_key, rotate_key, copy):
    state.add_command(each)
