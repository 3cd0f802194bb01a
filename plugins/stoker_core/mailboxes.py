"""A resource's mailbox in the cloud's object store, which its data has under `mailbox`."""

import json
from contextlib import suppress

from stoker.plugin import Context, Json, Mailboxes, NotFound, Refused, ResourceError

TRANSPORTS = ("TEMP_URL_SIGNAL", "ZAQAR_SIGNAL")
"""The signal transports that use a mailbox, if the cloud has an object store."""


async def open_own(ctx: Context, *, keeps_all: bool) -> Json:
    """Make the mailbox, unless it exists. It is recorded first, so that a delete finds it."""
    mailboxes = ctx.client(Mailboxes)
    if "mailbox" not in ctx.data:
        await ctx.save(mailbox={"name": f"stoker-{ctx.token}", "scope": await mailboxes.scope()})
    await ctx.save(mailbox=await mailboxes.open(ctx.data["mailbox"], keeps_all=keeps_all))
    return ctx.data["mailbox"]


async def is_possible(ctx: Context) -> bool:
    with suppress(Refused):
        return "mailbox" in ctx.data or bool(await ctx.client(Mailboxes).scope())
    return False


async def close_own(ctx: Context) -> None:
    if mailbox := ctx.data.get("mailbox"):
        await ctx.client(Mailboxes).close(mailbox)
        await ctx.save(mailbox=None)


async def signals_in(ctx: Context, mailbox: Json, topic: str) -> list[dict[str, Json]]:
    """Return a topic's signals, each a map."""
    try:
        bodies = await ctx.client(Mailboxes).read(mailbox, topic)
    except NotFound:  # which must not pass for a finished delete
        raise ResourceError("the container for its signals has been deleted") from None
    with suppress(ValueError, RecursionError):
        signals = [json.loads(each) if each.strip() else None for each in bodies]
        if all(each is None or isinstance(each, dict) for each in signals):
            return [each or {} for each in signals]
    raise ResourceError("a signal's data is not a map in JSON")


def pause(ctx: Context) -> float:
    """Return the seconds until a mailbox is read again, which grow with the wait."""
    return min(1 + (ctx.now() - ctx.started) / 30, 10)
