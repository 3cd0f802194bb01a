"""Turns an idempotency key into the ID of a request, which the ledger takes only once."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Mapping
from typing import NamedTuple

from stoker.converge.plan import Plan
from stoker.engine.arguments import check_name
from stoker.errors import Fault, InvalidInput, StalePlan
from stoker.ledger import stored
from stoker.ledger.records import Phase, Request
from stoker.ledger.store import Store
from stoker.plugin import Json
from stoker.template import Source

_IDS = uuid.UUID("5d0c1a0e-6f0b-4a57-9a52-3f1f0c7b9e21")
_LONGEST_KEY = 255


class Key(NamedTuple):
    """What an idempotency key makes of a request."""

    first_id: str
    fingerprint: str

    @classmethod
    def of(cls, namespace: str, key: str, asked: object) -> Key:
        """`asked` is the request's verb and its arguments."""
        check_name(key, "an idempotency key")
        if not 0 < len(key) <= _LONGEST_KEY:
            message = f"an idempotency key has from 1 to {_LONGEST_KEY} characters"
            raise InvalidInput([Fault(message)])
        # The ledger does not hold the key, so the hash cannot confirm a guess at a secret.
        text = json.dumps([key, _as_data(asked)], sort_keys=True)
        first_id = uuid.uuid5(_IDS, json.dumps([namespace, key]))
        return cls(str(first_id), hashlib.sha256(text.encode()).hexdigest())

    async def find(self, store: Store) -> tuple[str, Request | None]:
        """Return the ID that the request is to have, and the request if it has been sent.

        One that was refused because the stack had just changed does not use the key up, since it
        may be planned again.
        """
        request_id = self.first_id
        while (earlier := await store.request(request_id)) and self._was_stale(earlier):
            request_id = str(uuid.uuid5(_IDS, request_id))
        return request_id, earlier

    def _was_stale(self, request: Request) -> bool:
        is_refused = request.phase == Phase.REFUSED and request.fingerprint == self.fingerprint
        return is_refused and isinstance(stored.load_refusal(request), StalePlan)


def _as_data(value: object) -> Json:
    if isinstance(value, Plan):
        return value.to_json()
    if isinstance(value, Source):
        return [value.template, dict(value.files), value.environments]
    if isinstance(value, Mapping):
        return {str(key): _as_data(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, list | tuple):
        return [*map(_as_data, value)]
    return value if isinstance(value, str | int | float | None) else repr(value)
