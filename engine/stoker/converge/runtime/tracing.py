"""OpenTelemetry spans for runs and handler calls."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stoker.converge.runtime.stopping import RunStopped

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span


def is_tracing() -> bool:
    """Whether anything could record a span.

    A host that has not imported the API has set no provider, and the import is a tenth of a small
    command's time.
    """
    return "opentelemetry.trace" in sys.modules


def current_context() -> Context | None:
    """The caller's trace, to be the parent of a run that outlives the caller."""
    if not is_tracing():
        return None
    from opentelemetry import context

    return context.get_current()


@contextlib.contextmanager
def span(name: str, parent: Context | None = None, **attributes: str) -> Iterator[Span | None]:
    """An error's message may hold a secret, so the span records only the error's class."""
    if not is_tracing():
        yield None
        return
    from opentelemetry import trace

    with trace.get_tracer("stoker").start_as_current_span(
        name,
        parent,
        attributes={f"stoker.{key}": value for key, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except RunStopped:
            raise
        except Exception as error:
            set_failed(current, type(error).__name__)
            raise


def set_failed(current: Span | None, description: str) -> None:
    if current is not None:
        from opentelemetry.trace import StatusCode

        current.set_status(StatusCode.ERROR, description)
