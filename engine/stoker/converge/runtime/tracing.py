"""OpenTelemetry spans, for a host that has imported it. stoker itself never does."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from stoker.converge.runtime.stopping import RunStopped


def current_context() -> object:
    """The caller's trace, to be the parent of a run that outlives the caller."""
    module = sys.modules.get("opentelemetry.context")
    return module.get_current() if module else None


def is_tracing() -> bool:
    return "opentelemetry.trace" in sys.modules


@contextlib.contextmanager
def span(name: str, parent: object = None, **attributes: str) -> Iterator[Any]:
    """Gives the span, or None. An error's message may hold a secret, so only its type is kept."""
    if not is_tracing():
        yield None
        return
    with (
        sys.modules["opentelemetry.trace"]
        .get_tracer("stoker")
        .start_as_current_span(
            name,
            parent,
            attributes={f"stoker.{key}": value for key, value in attributes.items()},
            record_exception=False,
            set_status_on_exception=False,
        ) as current
    ):
        try:
            yield current
        except RunStopped:
            raise
        except Exception as error:
            set_failed(current, type(error).__name__)
            raise


def set_failed(current: Any, description: str) -> None:
    if current is not None:
        current.set_status(sys.modules["opentelemetry.trace"].StatusCode.ERROR, description)
