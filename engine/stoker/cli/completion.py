"""Finds the stack names, resource paths and type names for shell completion."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import anyio
import click

import stoker
from stoker.cli import setup
from stoker.errors import StokerError


def stack_names(ctx: click.Context) -> list[str]:
    async def query(engine: stoker.Engine) -> list[str]:
        return [stack.name for stack in await engine.stacks()]

    return _from_ledger(ctx, query)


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
