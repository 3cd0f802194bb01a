"""OpenTelemetry metrics of runs and handler calls. No label names a stack or a tenant."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, UpDownCounter

    from stoker.ledger.records import Request


class _Instruments(NamedTuple):
    active_runs: UpDownCounter
    run_duration: Histogram
    call_duration: Histogram


def is_measuring() -> bool:
    """Whether anything could record a metric. See `tracing.is_tracing`."""
    return "opentelemetry.metrics" in sys.modules


@functools.cache
def _instruments() -> _Instruments:
    from opentelemetry import metrics

    meter = metrics.get_meter("stoker")
    return _Instruments(
        meter.create_up_down_counter("stoker.run.active", "{run}", "Runs that are under way"),
        meter.create_histogram("stoker.run.duration", "s", "Time that an engine spent on a run"),
        meter.create_histogram("stoker.call.duration", "s", "Time of one call to a plugin"),
    )


@contextlib.contextmanager
def run(request: Request, is_resumed: bool) -> Iterator[None]:
    """Measure an engine's work on a request. Its phase is still `running` if it was interrupted."""
    if not is_measuring():
        yield
        return
    instruments, began, labels = _instruments(), time.monotonic(), {"stoker.verb": request.verb}
    instruments.active_runs.add(1, labels)
    try:
        yield
    finally:
        instruments.active_runs.add(-1, labels)
        ending: dict[str, str | bool] = {"stoker.phase": str(request.phase)}
        ending["stoker.resumed"] = is_resumed
        instruments.run_duration.record(time.monotonic() - began, {**labels, **ending})


@contextlib.contextmanager
def call(type_name: str, method: str, expected: tuple[type[Exception], ...]) -> Iterator[None]:
    """Measure one call to a type's method. An unexpected error is named by its class alone."""
    if not is_measuring():
        yield
        return
    began, labels = time.monotonic(), {"stoker.type": type_name, "stoker.method": method}
    try:
        yield
    except Exception as error:
        if not isinstance(error, expected):
            labels["error.type"] = type(error).__name__
        raise
    finally:
        _instruments().call_duration.record(time.monotonic() - began, labels)
