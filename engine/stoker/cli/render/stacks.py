"""Prints stacks, resources, events and runs."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from stoker.advice import command
from stoker.plugin.values import MASK, Json
from stoker.render import plans
from stoker.render.text import (
    DATE_AND_TIME,
    block,
    bold,
    clean,
    duration,
    indented,
    labelled,
    section,
    status_text,
    table,
    timestamp,
    value_text,
)

if TYPE_CHECKING:
    from stoker.engine.views import Output, ResourceInfo, RunInfo, StackInfo
    from stoker.errors import Failure
    from stoker.ledger.records import Event

_WAITS_SHOWN = 20


def headline(stack: str, status: str) -> str:
    return f"{bold(clean(stack))}: {status_text(status)}"


def unsuccessful(stack: str, info: RunInfo) -> Iterator[str]:
    if info.phase == "superseded":
        yield f"{bold(clean(stack))}: superseded by a newer request"
        return
    if info.answer == "unknown":
        yield f"{bold(clean(stack))}: could not look, so it stays {status_text(info.status)}"
    else:
        yield headline(stack, info.status)
    yield from indented(_failures(info.failures) if info.failures else block(info.reason))


def event_lines(events: Iterable[Event], stack: str, layout: str = DATE_AND_TIME) -> Iterator[str]:
    # A batch has many events, and few distinct seconds and statuses.
    clock = functools.cache(lambda second: timestamp(second, layout))
    label = functools.cache(lambda word: status_text(word) + " " * (20 - len(word)))
    for event in events:
        what = event.status if event.kind == "status" else event.kind
        about = event.resource or f"stack {stack}"
        rest = f"{about}: {event.reason}" if event.reason else about
        yield f"{clock(int(event.time))}  {label(what)}  {clean(rest)}"


def output_lines(outputs: Mapping[str, Output]) -> Iterator[str]:
    return _values({name: each.value for name, each in outputs.items()})


def output_errors(outputs: Mapping[str, Output]) -> Iterator[str]:
    for name, each in outputs.items():
        if each.error:
            yield from labelled("warning", f'the output "{name}" has no value: {each.error}')


def stack_table(stacks: Iterable[StackInfo]) -> Iterator[str]:
    def row(info: StackInfo) -> list[str]:
        notes = _flags(interrupted=info.interrupted, waiting=info.waiting, protected=info.protected)
        return [info.name, info.status, timestamp(info.updated or info.created), notes]

    return table(["NAME", "STATUS", "CHANGED", ""], map(row, stacks))


def resource_table(resources: Iterable[ResourceInfo]) -> Iterator[str]:
    rows = ([r.path, r.type, r.status, r.physical_id, _resource_flags(r)] for r in resources)
    return table(["PATH", "TYPE", "STATUS", "ID", ""], rows)


def history_table(runs: Iterable[RunInfo]) -> Iterator[str]:
    def row(run: RunInfo) -> list[str]:
        took = duration(run.ended - run.created) if run.ended else ""
        return [
            run.id[:8],
            timestamp(run.created),
            f"{run.verb} {run.path}".strip() + " (lifted)" * run.lifted,
            run.revision[:12],
            run.answer or run.phase,
            run.status,
            took,
            run.actor,
            re.sub("(?<=^[0-9a-f]{10})[0-9a-f]{30,}", "", run.commit),
            run.message.partition("\n")[0],
        ]

    headings = ["RUN", "WHEN", "VERB", "REVISION", "OUTCOME", "STATUS", "TOOK", "BY"]
    return table([*headings, "COMMIT", "MESSAGE"], map(row, runs))


def stack_details(info: StackInfo) -> Iterator[str]:
    yield headline(info.name, info.status)
    if info.interrupted:
        yield f"  interrupted: nothing is working on it; {command('recover', info.name)} goes on"
    yield from _facts(
        reason="" if info.failures else info.reason,
        description=info.description,
        id=info.id,
        revision=info.revision[:12],
        last_good="" if info.good_revision == info.revision else info.good_revision[:12],
        created=timestamp(info.created),
        updated=timestamp(info.updated),
        tags=", ".join(info.tags),
        marks=_flags(protected=info.protected),
    )
    yield from _stack_sections(info, info.name)


def resource_details(info: ResourceInfo, inner: StackInfo | None, stack: str) -> Iterator[str]:
    """Yield all about one resource. If it is a nested stack, `inner` describes that stack."""
    yield headline(info.path, info.status)
    yield from _facts(
        reason=info.reason,
        type=info.type,
        id=info.physical_id,
        requires=", ".join(info.requires),
        on_delete="" if info.deletion_policy == "Delete" else info.deletion_policy,
        created=timestamp(info.created),
        updated=timestamp(info.updated),
        marks=_resource_flags(info),
    )
    yield from section("properties", _values(info.properties))
    yield from section("attributes", _values(info.attributes))
    if inner:
        yield from _stack_sections(inner, stack)
    if info.drift:
        yield ""
        yield from plans.drift_lines({info.path: info.drift})


def _stack_sections(info: StackInfo, root: str) -> Iterator[str]:
    outputs = info.masked().outputs
    yield from section("parameters", _values(info.parameters))
    yield from section("outputs", [*output_lines(outputs), *output_errors(outputs)])
    yield from section("waiting for", _waits(info, root))
    yield from section("failures", _failures(info.failures))


def _waits(info: StackInfo, root: str) -> Iterator[str]:
    waits = sorted(info.waiting, key=lambda wait: not wait.hook)  # hooks first: they need the user
    for wait in waits[:_WAITS_SHOWN]:
        since = f" (since {timestamp(wait.since)})" if wait.since else ""
        yield clean(f"{wait.path}: {wait.reason}{since}")
        if wait.hook and "clear-hook" not in wait.reason:
            yield f"  {command('clear-hook', root, wait.path)} lets it go on"
    if len(waits) > _WAITS_SHOWN:
        yield f"... and {len(waits) - _WAITS_SHOWN:,} more, which --json lists"


def _failures(failures: Iterable[Failure]) -> Iterator[str]:
    for failure in failures:
        first, *rest = block(failure.reason)
        yield f"{bold(clean(failure.path))}: {first}" if failure.path else first
        yield from indented(rest)


def _values(values: Mapping[str, Json]) -> Iterator[str]:
    for name, value in values.items():
        yield f"{clean(name)} = {MASK if value == MASK else value_text(value)}"


def _facts(**facts: str) -> Iterator[str]:
    for name, text in facts.items():
        for number, line in enumerate(block(text.strip()) if text else ()):
            yield f"  {'' if number else name.replace('_', ' '):12} {line}"


def _resource_flags(info: ResourceInfo) -> str:
    return _flags(
        retired=info.retired, in_doubt=info.in_doubt, drifted=info.drift, protected=info.protected
    )


def _flags(**flags: object) -> str:
    return ", ".join(name.replace("_", " ") for name, holds in flags.items() if holds)
