"""Encodes responses as JSON. A large one is encoded in a thread, so the loop is not held up."""

from __future__ import annotations

import json

import anyio
from starlette.responses import Response

from stoker.plugin import Json

_MANY_VALUES = 5_000


async def respond(body: Json) -> Response:
    text = await anyio.to_thread.run_sync(_in_pieces, body) if _is_large(body) else json.dumps(body)
    return Response(text, media_type="application/json")


def _is_large(body: Json) -> bool:
    values = [body]
    for each in values:  # the loop also visits what is appended below
        if isinstance(each, dict | list):
            if len(values) + len(each) > _MANY_VALUES:
                return True
            values += each.values() if isinstance(each, dict) else each
    return False


def _in_pieces(value: Json, levels: int = 2) -> str:
    """Encode a value in many small calls, because one `json.dumps` holds the GIL until it ends."""
    if isinstance(value, list):
        return f"[{', '.join(json.dumps(each) for each in value)}]"
    if isinstance(value, dict) and levels:
        pairs = (f"{json.dumps(str(k))}: {_in_pieces(v, levels - 1)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(value)
