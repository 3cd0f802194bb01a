"""Makes a request that is sent again with the same key give the run that it gave before."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Awaitable, Callable, Mapping

from stoker.converge.plan import Plan
from stoker.engine.arguments import check_name
from stoker.engine.namespace import Key, Namespace
from stoker.engine.run import Run, accepted
from stoker.errors import Fault, InvalidInput, Rejected
from stoker.plugin import Json

_IDS = uuid.UUID("5d0c1a0e-6f0b-4a57-9a52-3f1f0c7b9e21")
_LONGEST_KEY = 255


async def once(
    space: Namespace, key: str | None, asked: object, send: Callable[[Namespace], Awaitable[Run]]
) -> Run:
    """Send a request, unless its key has been used. `asked` is its verb and its arguments.

    The key decides the request's ID, and the ledger takes each ID only once.
    """
    if key is None:
        return await send(space)
    check_name(key, "an idempotency key")
    if not 0 < len(key) <= _LONGEST_KEY:
        raise InvalidInput([Fault(f"an idempotency key has from 1 to {_LONGEST_KEY} characters")])
    request_id = str(uuid.uuid5(_IDS, json.dumps([space.name, key])))
    text = json.dumps(asked, default=_as_data, skipkeys=True)
    space = space.with_key(Key(request_id, hashlib.sha256(text.encode()).hexdigest()))
    if (earlier := await space.store.request(request_id)) is None:
        try:
            return await send(space)
        except Rejected:  # as when the first copy has made this one's plan stale
            if (earlier := await space.store.request(request_id)) is None:
                raise
    return await accepted(space, earlier)


def _as_data(value: object) -> Json:
    if isinstance(value, Plan):
        return value.to_json()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return getattr(value, "__dict__", None) or str(value)
