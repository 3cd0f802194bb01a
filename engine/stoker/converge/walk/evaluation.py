"""Evaluates expressions, reading again the live attributes that turn out to be needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from stoker.converge.resource.calls import Errand
from stoker.converge.runtime.context import RunContext, explain, storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.scheduler import RunStopped, run_graph
from stoker.converge.walk.stacks import Level
from stoker.converge.walk.values import Leaf, Reader, Subject, Trace
from stoker.ledger.records import Row
from stoker.plugin import Action, Json
from stoker.template import EvaluationError

T = TypeVar("T")


async def evaluate(
    run: RunContext, level: Level, heavy: bool, work: Callable[[Reader], T], secrets: list[Json]
) -> T:
    """Stale attributes read as `UNKNOWN`, so one try finds them all. `secrets` gains any read."""
    while True:
        reader = level.reader()
        try:
            result = await off_loop(True, partial(work, reader)) if heavy else work(reader)
        finally:
            secrets += reader.trace.secrets
        if not reader.trace.stale:
            return result
        await _refresh(run, reader.trace)


def expire(subjects: Iterable[Subject]) -> None:
    """Have their live attributes read again when next they are used."""
    for each in subjects:
        if isinstance(each, Leaf):
            each.fresh, each.shown = False, []


async def _refresh(run: RunContext, trace: Trace) -> None:
    errors: list[str] = []
    run.has_read_live = True

    async def read(key: tuple[Leaf, bool]) -> bool:
        leaf, whole = key
        assert leaf.row
        async with run.config.locks.enter(leaf):
            try:
                await _read(run, leaf, leaf.row, whole)
            except RunStopped:
                return False
            except Exception as error:
                reason = run.redact(explain(error), leaf.row)
                errors.append(f"{run.state.path(leaf.row)} could not be read: {reason}")
        return True

    if not await run_graph(dict.fromkeys(trace.stale, ()), read, run.share):
        raise RunStopped
    if errors:
        raise EvaluationError(errors[0], hint="if it has vanished, use --refresh")


async def _read(run: RunContext, leaf: Leaf, row: Row, whole: bool) -> None:
    errand = Errand(run, row, Action.CHECK)
    with errand.deadline():
        if whole and not leaf.shown:
            leaf.shown = [storable(await errand.ask("read") or None, "read")]
        elif not whole and not (leaf.fresh and leaf.values.keys() >= leaf.cls.attributes.keys()):
            await errand.store_attributes()
            leaf.update({**dict.fromkeys(leaf.cls.attributes), **row.attributes})
