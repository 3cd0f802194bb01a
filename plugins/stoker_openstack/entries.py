"""Updates the lists and maps that other tools add to as well, such as tags, metadata and rules.

An update removes only the entries that the template had. It records them first, because the update
that follows a failed one is not told what that one tried to add.
"""

from __future__ import annotations

from collections.abc import Iterable

from stoker.plugin import Context, Peer


async def record(ctx: Context, name: str, *written: Iterable[str] | None) -> None:
    """In `handle_update`, record the entries that a property had, and those that it is to have."""
    known = ctx.data.get("entries", {})
    own = sorted({*known.get(name, ())}.union(*filter(None, written)))
    if own != known.get(name):
        await ctx.save(entries={**known, name: own})


def recorded(ctx: Context | Peer, name: str) -> list[str]:
    return [*ctx.data.get("entries", {}).get(name, ())]


def added_by_others(ctx: Context, name: str, present: Iterable[str]) -> set[str]:
    """Return the present entries that the template never had. With no record there are none."""
    own = ctx.data.get("entries", {}).get(name)
    return set() if own is None else {*present} - {*own}


def dropped(ctx: Context, name: str, present: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Return the present entries that the template had, and has no longer."""
    return sorted({*present}.intersection(recorded(ctx, name)).difference(wanted))


async def forget(ctx: Context) -> None:
    """Drop the record, once an update is complete."""
    if "entries" in ctx.data:
        await ctx.save(entries=None)
