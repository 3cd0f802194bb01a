"""Evaluates expressions, and refreshes the live attributes that they need."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from stoker.converge.resource.calls import PluginCaller
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.secrets import IndexedSecrets, secrets_of
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import ObjectValue, Reader, ResourceValue, Trace
from stoker.ledger.records import Row
from stoker.plugin import Action, Json
from stoker.template import EvaluationError

T = TypeVar("T")


async def evaluate(
    run: RunContext,
    stack: StackContext,
    heavy: bool,
    work: Callable[[Reader], T],
    secrets: list[Json],
) -> T:
    """Call `work` until it reads no stale attribute, and add the secrets it read to `secrets`.

    A stale attribute reads as `UNKNOWN`, so one try finds them all and they are refreshed together.
    """
    while True:
        reader = stack.reader()
        try:
            if heavy:
                # One at a time, so that each result is counted before the next takes memory.
                async with run.config.locks.enter((run, "evaluation")):
                    if run.stopper.is_stopping:
                        raise RunStopped
                    result = await off_loop(True, partial(work, reader))
            else:
                result = work(reader)
        finally:
            secrets += reader.trace.secrets
        if not reader.trace.stale:
            return result
        await _refresh(run, reader.trace)


def expire(resources: Iterable[ResourceValue]) -> None:
    """Mark the resources' live attributes as stale, so that their next use reads them again."""
    for each in resources:
        if isinstance(each, ObjectValue):
            each.fresh, each.shown = False, []


async def _refresh(run: RunContext, trace: Trace) -> None:
    errors: list[str] = []
    run.has_read_live = True

    async def read(key: tuple[ObjectValue, bool]) -> bool:
        value, is_show = key
        assert value.row
        async with run.config.locks.enter(value):
            try:
                await _read(run, value, value.row, is_show)
            except RunStopped:
                return False
            except Exception as error:
                reason = run.status.redact(explain(error), value.row)
                errors.append(f"{run.state.path(value.row)} could not be read: {reason}")
        return True

    if not await run_graph(dict.fromkeys(trace.stale, ()), read, run):
        raise RunStopped
    if errors:
        raise EvaluationError(errors[0], hint="if it has vanished, use --refresh")


async def _read(run: RunContext, value: ObjectValue, row: Row, is_show: bool) -> None:
    caller = PluginCaller(run, row, Action.CHECK)
    with caller.deadline():
        if is_show and not value.shown:
            value.shown = [storable(await caller.query("read") or None, "read")]
        elif not is_show and not (
            value.fresh and value.values.keys() >= value.cls.attributes.keys()
        ):
            await caller.store_attributes()
            if row.secret_attributes:
                run.live_secrets.append(IndexedSecrets(secrets_of(row)))
            value.update({**dict.fromkeys(value.cls.attributes), **row.attributes})
