"""The one back-off loop, for handlers and for look-ups."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stoker.converge.runtime.stopping import Stopper
from stoker.plugin import Busy, OutcomeUnknown

T = TypeVar("T")

_LOST_REPLIES = 4
"""After so many calls with no answer, the step fails."""


def backoff(tries: int, first: float = 0.05, longest: float = 5.0) -> float:
    """The seconds to wait before the next try, counting tries from 0."""
    return min(first * 1.4 ** min(tries, 32), longest)


def asked_pause(error: Exception) -> float:
    """Return the seconds of an error's `retry_after`, or 0 if it has none that makes sense."""
    try:
        seconds = float(getattr(error, "retry_after", None) or 0)
    except (TypeError, ValueError):
        return 0
    return seconds if 0 < seconds < math.inf else 0


async def retry(
    stopper: Stopper,
    step: Callable[[], Awaitable[T]],
    on_error: Callable[[Busy | OutcomeUnknown], object],
) -> T:
    """Repeat a step that is safe to repeat, while its service is busy or gives no answer.

    A busy service is tried for ever, so the caller must set a deadline.
    """
    tries = lost = 0
    while True:
        try:
            return await step()
        except (Busy, OutcomeUnknown) as error:
            lost += isinstance(error, OutcomeUnknown)
            if lost == _LOST_REPLIES:
                raise
            on_error(error)
            await stopper.sleep(max(asked_pause(error), backoff(tries, 0.25, 10.0)))
            tries += 1
