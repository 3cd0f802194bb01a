"""Gives a row its signal URL, which is then a stored fact, since other objects may hold it."""

from __future__ import annotations

from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.ledger.records import Row
from stoker.plugin import Resource


def takes_url(cls: type[Resource]) -> bool:
    return cls.traits.polls or cls.implements("handle_signal")


def url_of(run: RunContext, row: Row) -> str | None:
    """Return a row's URL or, if it has none stored, any that this engine can make for it."""
    if row.signal_url or not row.signal_key or _keeps_none(run, row):
        return row.signal_url or None
    return run.config.signal_url(run.stack.id, row.signal_key)


async def record_url(run: RunContext, row: Row, *, is_changing: bool) -> None:
    """Store a URL for a row that has none, if there is a server and no dependant would change."""
    if row.signal_url or (not is_changing and _keeps_none(run, row)):
        return
    if url := await run.new_signal_url(row.signal_key):
        row.signal_url = url
        run.state.put(row)


def _keeps_none(run: RunContext, row: Row) -> bool:
    """Whether other resources may have been made from its lack of a URL."""
    attributes = class_of(run, row).attributes.values()
    return any(each.signal_url for each in attributes) and run.state.is_used(row)
