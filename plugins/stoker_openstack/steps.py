"""Helpers for Nova's and Cinder's actions that take several requests, with waits between them.

These services accept a step, and if it then fails they silently return to the earlier state. So the
resource records each step that it requests, to tell a failed step from one that is still due.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from stoker.plugin import Context, Json


async def begin(ctx: Context, **data: Json) -> None:
    """Start an action with no step asked for, and save what its steps will need."""
    if data or ctx.data.keys() & {"asked", "sent"}:
        await ctx.save(asked=None, sent=None, **data)


def was_requested(ctx: Context, step: str) -> bool:
    """Whether the service has accepted the step, in this action."""
    return step in ctx.data.get("asked", ())


async def record_requested(ctx: Context, step: str) -> None:
    """Record that the service has accepted the step."""
    await ctx.save(asked=[*ctx.data.get("asked", ()), step])


async def new_copies(ctx: Context, copies: Sequence[Json]) -> list[Json]:
    """Return those of an object's images or backups that this action made.

    Call it first before making one. A copy from an earlier attempt has the same name, but lacks the
    data that was written since.
    """
    if ctx.data.get("copies", {}).get("before") != ctx.started:
        await ctx.save(copies={"before": ctx.started, "ids": [each["id"] for each in copies]})
    earlier = ctx.data["copies"]["ids"]
    return [each for each in copies if each["id"] not in earlier]


def align_next_poll(ctx: Context) -> None:
    """Schedule the next poll for the same moment as other resources', to share one list call."""
    waited = ctx.now() - ctx.started
    interval = 1 if waited < 20 else 2 if waited < 60 else 4
    left = interval - ctx.now() % interval
    ctx.poll_in(left if left > interval / 4 else left + interval)


def as_metadata(values: Mapping[str, Json]) -> dict[str, str]:
    """Metadata holds only text, so other values are written as JSON."""
    return {
        key: each if isinstance(each, str) else json.dumps(each) for key, each in values.items()
    }


def metadata_seen(own: Mapping[str, Json], live: Mapping[str, str]) -> dict[str, Json]:
    """What an object holds, with each value that agrees as the template wrote it."""
    sent = as_metadata(own)
    return {key: own[key] if sent.get(key) == each else each for key, each in live.items()}
