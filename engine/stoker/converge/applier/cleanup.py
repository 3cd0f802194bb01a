"""Removes the rows that the goal has no use for, each once no other row requires it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from anyio.abc import TaskGroup

from stoker.converge.applier import breakpoints
from stoker.converge.applier.detach import detach
from stoker.converge.resource import actions, preflight
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.scheduler import WorkerPool
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.decide import Fate, Removal, decide_removal
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.row_index import RowIndex
from stoker.ledger.records import ActionState, Row
from stoker.plugin import Action, Refused


class Cleanup:
    """Runs beside the applier's walk, and removes a row when three things hold.

    1. The walk has scheduled it: the goal lacks its name, or its successor is complete. Being
       retired is not enough, since this goal may yet restore a row that an earlier one retired.
    2. No row requires it, or lies within it. A dependant lets go when its own update completes.
    3. If a failure is to be rolled back, the whole goal has been reached, or the row's batch has.

    Only a take-down removes a row sooner.
    """

    def __init__(self, run: RunContext, tasks: TaskGroup, guard: Guard, *, postponed: bool) -> None:
        """With `postponed`, it waits for `begin`, so that a rollback finds the originals."""
        self._index = RowIndex(run)
        self.blocked: list[Row] = []
        """The rows on which others still stand, which wait for the walk to end."""
        self._run, self._state, self._guard = run, run.state, guard
        self._pool = WorkerPool(tasks, run)
        self._postponed: dict[Row, None] | None = {} if postponed else None
        self._waiting: set[Row] = set()
        """The scheduled rows that are still required."""
        self._scheduled: set[Row] = set()
        self._deleting: set[Row] = set()
        """The entries of the nested stacks whose delete has begun."""
        self._state.on_unused = self._consider
        for row in self._state.rows.values():
            if row.hidden:
                self._consider(row)

    def retire(self, row: Row) -> None:
        if not row.retired:
            row.retired = True
            self._state.put(row)
        if row.hidden:
            self._consider(row)

    def schedule_delete(self, row: Row) -> None:
        self.retire(row)
        if self._postponed is None:
            self._schedule(row)
        else:
            self._postponed[row] = None

    def begin(self) -> None:
        """Start on what was postponed, now that the goal has been reached."""
        rows, self._postponed = self._postponed or {}, None
        for row in rows:
            self._schedule(row)

    async def after_batch(self, entry: Row) -> None:
        """Clean up after one batch of a rollout, whose point is not to have everything twice."""
        self._retire_exit(entry)
        if self._postponed:
            for row in [row for row in self._postponed if entry in self._state.ancestors(row)]:
                del self._postponed[row]
                self._schedule(row)
        await self._pool.idle()

    async def finish(self) -> None:
        """Wait until all that can be removed has been."""
        await self._pool.idle()

    def is_scheduled(self, row: Row) -> bool:
        return row in self._scheduled or row in (self._postponed or ())

    @property
    def has_rows_left(self) -> bool:
        return any(map(self._state.has, self._scheduled))

    # Scheduling

    def _retire_exit(self, entry: Row) -> None:
        if exit_row := self._state.rows.get(entry.exit):
            entry.exit = ""
            self._state.put(entry)
            self.retire(exit_row)

    def _schedule(self, row: Row) -> None:
        if row in self._scheduled or not self._state.has(row):
            return
        self._scheduled.add(row)
        if row.nested and self._decide(row).fate is Fate.DETACH:
            self._pool.submit(partial(self._attempt, self._detach, row))
            return
        self._waiting.add(row)
        if row.nested:
            self._retire_exit(row)
            for rows in self._state.members(row.physical_id).values():
                for member in rows:
                    self._schedule(member)
        self._consider(row)

    def _consider(self, row: Row) -> None:
        """Is called for a row that is scheduled, and again when its last user lets go of it."""
        if self._state.is_used(row):
            return
        if row.hidden and row.retired:
            self._pool.submit(partial(self._drop_hidden, row))
        elif row in self._waiting:
            self._waiting.remove(row)
            self._pool.submit(partial(self._attempt, self._remove_if_free, row))

    async def _drop_hidden(self, row: Row) -> None:
        if self._state.has(row):
            self._state.drop(row)

    async def _attempt(self, work: Callable[[Row], Awaitable[None]], row: Row) -> None:
        """A removal that fails keeps its row, so the next run tries again."""
        run = self._run
        try:
            async with run.config.locks.enter(row):  # a take-down may be working on it too
                if self._state.has(row):
                    await work(row)
        except RunStopped:
            pass
        except Exception as error:
            run.status.fail(row, Action.DELETE, error)
            for entry in self._state.ancestors(row):
                if entry in self._deleting and entry.action_state != ActionState.FAILED:
                    reason = f"{self._state.path(row)} failed"
                    run.status.mark(entry, Action.DELETE, ActionState.FAILED, reason)

    # Removing

    def _decide(self, row: Row) -> Removal:
        return decide_removal(self._state, row, self._run.config.catalog, self._run.stack.action)

    async def _remove_if_free(self, row: Row) -> None:
        """Remove a row, unless its type may know of dependants that the edges do not show."""
        run, index = self._run, self._index
        is_deleted = index.is_object(row) and self._decide(row).destroys
        if not (is_deleted and preflight.takes_proposal(class_of(run, row))):
            await self.remove(row)
            return
        self._guard.check(row, "delete")
        if run.stack.goal:  # if everything is to go, only a refusal is a reason to ask
            verdict = await preflight.ask_about(
                run,
                row,
                Action.DELETE,
                row.properties,
                partial(index.managed, run.state.is_leaving),
            )
            names = (verdict and verdict.dependants) or ()
            if any(each is not row for name in names for each in index.named(row.stack_id, name)):
                self.blocked.append(row)
                return
        try:
            await self.remove(row)
        except Refused as error:
            run.status.note(row, f"it will be tried again at the end: {explain(error)}")
            self.blocked.append(row)

    def unblock(self, row: Row) -> None:
        """Remove a blocked row, now that its dependants have been taken down."""
        self._pool.submit(partial(self._attempt, self.remove, row))

    async def remove(self, row: Row) -> None:
        """Carry out `decide_removal`, and drop the row."""
        run = self._run
        if row.in_doubt:
            await actions.recover(run, row)
        if row.action != Action.INIT or not row.has_no_object:
            removal = self._decide(row)
            self._guard.check(row, "delete", destroys=removal.destroys)
            if await self._begin_nested_deletes(row):  # the ledger may have changed meanwhile
                removal = self._decide(row)
                self._guard.check(row, "delete", destroys=removal.destroys)
            if removal.destroys and not row.nested:
                row.retired = True
                await actions.delete(run, row, snapshot=removal.fate is Fate.SNAPSHOT)
            run.status.mark(row, Action.DELETE, ActionState.COMPLETE, removal.reason)
            if "post-delete" in row.hooks:
                await breakpoints.hold(run, row, "post-delete")
        self._state.forget(row)

    async def _begin_nested_deletes(self, row: Row) -> bool:
        """Mark each nested stack that goes with this row. Returns whether it paused at a hook."""
        if not (row.nested or row.hooks) and self._state.entry(row.stack_id) in self._deleting:
            return False
        going, paused = [row], False
        for entry in self._state.ancestors(row):
            if entry not in self._waiting:
                break
            going.insert(0, entry)
        for each in going:
            if each in self._deleting:
                continue
            if "pre-delete" in each.hooks and each.pending != Action.DELETE:
                await breakpoints.hold(self._run, each, "pre-delete")
                paused = True
            if each.nested and each not in self._deleting:
                self._deleting.add(each)
                each.begin(Action.DELETE)
                each.retired = True
                self._run.status.mark(each, Action.DELETE, ActionState.IN_PROGRESS)
        return paused

    async def _detach(self, entry: Row) -> None:
        self._guard.check(entry, "delete", destroys=False)
        rows = await detach(self._run, entry)
        self._retire_exit(entry)
        for row in (*rows, entry):
            self._waiting.discard(row)
            self._state.forget(row)
