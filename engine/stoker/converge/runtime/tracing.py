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


def current_span_id() -> str:
    """Return the current span's trace and its own ID as text, or empty text if there is none."""
    if not is_tracing():
        return ""
    from opentelemetry import trace

    own = trace.get_current_span().get_span_context()
    return f"{own.trace_id:x}-{own.span_id:x}" if own.is_valid else ""


@contextlib.contextmanager
def span(
    name: str,
    parent: Context | None = None,
    earlier: str = "",
    expected: tuple[type[Exception], ...] = (),
    /,
    **attributes: str,
) -> Iterator[Span | None]:
    """Open a span that is linked to an `earlier` one, and fails for an error that is unexpected.

    An error's message may hold a secret, so the span records only the error's class.
    """
    if not is_tracing():
        yield None
        return
    from opentelemetry import trace

    links = []
    if earlier:
        trace_id, span_id = (int(each, 16) for each in earlier.split("-"))
        links.append(trace.Link(trace.SpanContext(trace_id, span_id, is_remote=True)))
    with trace.get_tracer("stoker").start_as_current_span(
        name,
        parent,
        attributes={f"stoker.{key}": value for key, value in attributes.items()},
        links=links,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            if not isinstance(error, (RunStopped, *expected)):
                set_failed(current, type(error).__name__)
            raise


def set_failed(current: Span | None, description: str) -> None:
    if current is not None:
        from opentelemetry.trace import StatusCode

        current.set_status(StatusCode.ERROR, description)
