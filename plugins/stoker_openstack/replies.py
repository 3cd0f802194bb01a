"""Hands an object from one call of an action to the next, which then need not read it."""

from __future__ import annotations

from stoker.plugin import Client, Context, Json


def remember(ctx: Context, live: Json) -> None:
    ctx.client(_Replies).latest[id(ctx)] = (ctx, live)


def recall(ctx: Context) -> Json:
    """Return what `remember` was given, once; or None."""
    return ctx.client(_Replies).latest.pop(id(ctx), (ctx, None))[1]


class _Replies(Client):
    """The last reply of each action, by the `id` of its context.

    The context is stored too, so that Python cannot reuse its `id`.
    """

    needs_credentials = False

    def __init__(self) -> None:
        self.latest: dict[int, tuple[Context, Json]] = {}
