"""Suspends, resumes, checks and refreshes a stack's objects. None of these needs a template."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence

from stoker.converge.resource import actions
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.readings import Reading, read_together
from stoker.converge.resource.scopes import check_scope
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.errors import Failure
from stoker.ledger.records import ActionState, Row, Stage
from stoker.plugin import Action, NotFound, ResourceError, Unhealthy


async def suspend(run: RunContext) -> None:
    """Suspend the stack's objects, each before the objects that it requires."""

    async def visit(row: Row) -> None:
        if row.status != "SUSPEND_COMPLETE":
            row.suspended = True
            await actions.perform(run, row, Action.SUSPEND, "handle_suspend")

    users: dict[str, list[str]] = {row_id: [] for row_id in run.state.rows}
    for row in run.state.rows.values():
        for each in row.requires:
            users.get(each, []).append(row.id)
    await _StackAction(run, Action.SUSPEND, visit).execute(users)


async def resume(run: RunContext) -> None:
    """Resume the stack's objects, each after the objects that it requires."""
    graph = {row.id: row.requires for row in run.state.rows.values()}
    await _StackAction(run, Action.RESUME, lambda row: resume_row(run, row)).execute(graph)


async def resume_row(run: RunContext, row: Row) -> None:
    if row.suspended:
        await actions.perform(run, row, Action.RESUME, "handle_resume")
        row.suspended = False


async def check(run: RunContext) -> None:
    """Fail each resource that is marked unhealthy, has vanished or has drifted.

    All are read before any is marked, so that a check with no answer changes no status.
    """
    readings = await read_together(run, _objects(run))
    findings: dict[Row, str] = {}
    """For each row that could be read, what is wrong with it, if anything."""

    async def look(row: Row) -> bool:
        try:
            findings[row] = await _finding(run, row, readings.pop(row, None))
        except RunStopped:
            return False
        except Exception as error:
            reason = run.status.redact(f"could not look: {explain(error)}", row)
            run.status.note(row, reason, "warning")
            run.status.failures.append(Failure(run.state.path(row), str(Action.CHECK), reason))
        return True

    async def mark(row: Row) -> None:
        if row in findings and not row.unhealthy:
            run.status.mark(row, Action.CHECK, ActionState.IN_PROGRESS)
        if findings.get(row):
            raise ResourceError(findings[row])
        if row in findings:
            run.status.mark(row, Action.CHECK, ActionState.COMPLETE)

    rows = (row for row in _existing_rows(run, Action.CHECK) if not row.nested)
    await run_graph(dict.fromkeys(rows, ()), look, run)
    run.has_found_drift = any(findings.values()) or bool(_incomplete(run, Action.CHECK))
    if run.has_found_drift or not run.status.failures:
        await _StackAction(run, Action.CHECK, mark).execute(dict.fromkeys(run.state.rows, ()))


async def _finding(run: RunContext, row: Row, reading: Reading | None) -> str:
    """Say how a row's object is not as it should be, or return empty text."""
    if row.unhealthy:
        return row.reason or "it is marked unhealthy"
    try:
        if not await _record_drift(run, row, reading):
            return "it has vanished"
    except Unhealthy as error:
        return explain(error)
    return f"it has drifted: {', '.join(sorted(row.drift))}" if row.drift else ""


async def refresh(run: RunContext) -> None:
    """Record the real state of each object in its row, so that converging repairs any drift."""
    rows = [row for row in _objects(run) if not row.external]
    readings = {row: Reading(run.readings.pop(row.id)) for row in rows if row.id in run.readings}
    observed = set(readings)
    readings |= await read_together(run, (row for row in rows if row not in readings))

    async def visit(row: Row) -> bool:
        reading, before = readings.pop(row, None) or Reading(), _set_by_plugin(row)
        try:
            # The run reads again whatever it is to mend, and whatever a read has left its mark on.
            is_sound = await refresh_row(run, row, reading, is_observed=row in observed)
            is_unmarked = _set_by_plugin(row) == before and row not in run.warned
            if is_sound and is_unmarked and reading.found and not run.id:
                run.readings[row.id] = reading.found[0]
        except RunStopped:
            return False
        except Exception as error:
            run.status.fail(row, Action.CHECK, error)
        return True

    # Retired rows are refreshed too, since the goal may restore one.
    await run_graph(dict.fromkeys(run.state.within(run.stack.id), ()), visit, run)
    run.refreshed = run.now()


def _set_by_plugin(row: Row) -> tuple[object, ...]:
    return row.data, row.borrowed, row.index_keys


def _objects(run: RunContext) -> list[Row]:
    return [row for row in run.state.within(run.stack.id) if _is_created(row) and not row.nested]


async def refresh_row(
    run: RunContext, row: Row, reading: Reading | None = None, *, is_observed: bool = False
) -> bool:
    """Return whether its object was read, and is as the row describes it.

    `is_observed` says that the run's plan has just found no drift in this reading.
    """
    reading, is_sound = reading or Reading(), False
    if row.nested or row.external or not _is_created(row):
        return False
    try:
        if not await _record_drift(run, row, reading, is_observed):
            row.vanished = True
            run.status.note(row, "it has vanished", "warning")
        elif row.drift:
            row.take_observed(row.observed)
            if row.stage is Stage.POLLING:
                row.repeat_handler()
            run.status.note(row, f"it has drifted: {', '.join(sorted(row.drift))}", "warning")
        else:
            caller = PluginCaller(run, row, Action.UPDATE)
            caller.reading = reading
            with caller.deadline():
                await caller.store_attributes()
            is_sound = True
            if row.status == "CHECK_FAILED" and not row.unhealthy:
                run.status.mark(row, Action.CHECK, ActionState.COMPLETE)
    except Unhealthy as error:
        run.status.note(row, str(error), "warning")
    if row.stale:
        row.stale = False
    return is_sound


async def _record_drift(
    run: RunContext, row: Row, reading: Reading | None, is_observed: bool = False
) -> bool:
    """Record how an object differs from its row, and return whether it still exists."""
    caller = PluginCaller(run, row, Action.CHECK)
    caller.reading = reading
    await check_scope(run, row)
    run.state.put(row)
    try:
        with caller.deadline():
            observed = {} if is_observed else await caller.observe()
    except NotFound:
        return False
    row.vanished = False
    row.observed = {} if row.external or row.reclaimable else observed
    row.drift = {name: row.properties.get(name) for name in row.observed}
    run.state.put(row)
    return True


def _is_created(row: Row) -> bool:
    """Whether a row has an object whose create has completed and whose delete has not begun."""
    return bool(row.physical_id) and (row.nested or row.pending in ("", Action.UPDATE))


def _existing_rows(run: RunContext, action: Action) -> list[Row]:
    """Return the rows that an action visits. Only a check visits external ones."""
    return [
        row
        for row in run.state.within(run.stack.id)
        if _is_created(row)
        and not run.state.is_leaving(row)
        and (action is Action.CHECK or not row.external)
    ]


def _incomplete(run: RunContext, action: Action) -> list[Row]:
    """Return the rows that the last goal left unfinished. A check accepts a half-updated one."""

    def is_complete(row: Row) -> bool:
        is_settled = not row.pending or row.nested or action is Action.CHECK
        return _is_created(row) and is_settled and not (row.released or row.reclaimable)

    rows = run.state.within(run.stack.id)
    return [row for row in rows if not (is_complete(row) or run.state.is_leaving(row))]


class _StackAction:
    """Runs one action on every object. A nested stack is in progress while its members are."""

    def __init__(
        self, run: RunContext, action: Action, visit: Callable[[Row], Awaitable[None]]
    ) -> None:
        self._run, self._action, self._visit = run, action, visit
        self._rows = set(_existing_rows(run, action))
        self._left = Counter(row.stack_id for row in self._rows)
        self._begun: set[Row] = set()

    async def execute(self, graph: Mapping[str, Sequence[str]]) -> None:
        run = self._run
        await run_graph(graph, self._visit_row, run)
        # Unfinished rows fail the action, or its status would hide the earlier failure.
        for row in _incomplete(run, self._action):
            reason = "it is not complete; apply again"
            run.status.failures.append(Failure(run.state.path(row), str(self._action), reason))
            self._fail_parents(row)

    def _fail_parents(self, row: Row) -> None:
        run = self._run
        for entry in run.state.ancestors(row):
            if entry.action_state != ActionState.FAILED:
                run.status.mark(
                    entry, self._action, ActionState.FAILED, f"{run.state.path(row)} failed"
                )

    async def _visit_row(self, row_id: str) -> bool:
        run, row = self._run, self._run.state.rows.get(row_id)
        if row is None or row not in self._rows or (row.nested and row.physical_id in self._left):
            return True
        entries = list(run.state.ancestors(row))
        for entry in reversed(entries):
            if entry not in self._begun:
                self._begun.add(entry)
                run.status.mark(entry, self._action, ActionState.IN_PROGRESS)
        try:
            if row.nested:
                run.status.mark(row, self._action, ActionState.COMPLETE)
            else:
                await self._visit(row)
        except RunStopped:
            return False
        except Exception as error:
            run.status.fail(row, self._action, error)
            self._fail_parents(row)
            return False
        for entry in entries:
            self._left[entry.physical_id] -= 1
            if self._left[entry.physical_id]:
                break
            run.status.mark(entry, self._action, ActionState.COMPLETE)
        return True


ACTIONS: Mapping[str, Callable[[RunContext], Awaitable[None]]] = {
    Action.SUSPEND: suspend,
    Action.RESUME: resume,
    Action.CHECK: check,
}
