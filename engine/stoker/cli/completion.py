"""Finds the stack names, resource paths and type names for shell completion."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import anyio
import click
from click.shell_completion import BashComplete, CompletionItem, add_completion_class

import stoker
from stoker.cli import setup
from stoker.errors import StokerError


class _Bash(BashComplete):
    """Bash cuts a word at each `::`, and replaces only what follows the last one."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, incomplete = super().get_completion_args()
        words: list[str] = []
        for word in (*before, incomplete):
            if words and word and (not word.strip(":") or words[-1].endswith(":")):
                words[-1] += word
            elif word or not (words and words[-1].endswith(":")):
                words.append(word)
        self._kept = len(words[-1]) - len(incomplete.strip(":") and incomplete)
        return words[:-1], words[-1]

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value[self._kept :]}"


def mend_bash() -> None:
    add_completion_class(_Bash)


def stack_names(ctx: click.Context) -> list[str]:
    async def query(engine: stoker.Engine) -> list[str]:
        return [stack.name for stack in await engine.stacks()]

    try:
        planned = ctx.obj.project.stacks if ctx.obj.project else ()
    except StokerError:
        return []
    return sorted({*_from_ledger(ctx, query), *planned})


def resource_paths(ctx: click.Context) -> list[str]:
    # While a flag lacks its value, click leaves the arguments unassigned.
    stack = ctx.params.get("stack") or next(iter(ctx.args), "")

    async def query(engine: stoker.Engine) -> list[str]:
        return [each.path for each in await engine.resources(stack) if not each.retired]

    return _from_ledger(ctx, query)


def type_names(ctx: click.Context) -> list[str]:
    return setup.catalog().names()


def _from_ledger(
    ctx: click.Context, query: Callable[[stoker.Engine], Awaitable[list[str]]]
) -> list[str]:
    async def read() -> list[str]:
        async with setup.open_engine(ctx.obj, migrates=False) as engine:
            return await query(engine)

    try:
        return [word for word in anyio.run(read) if word.isprintable()]
    except StokerError:
        return []
