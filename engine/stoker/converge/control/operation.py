"""One request from start to end: converge, roll back if that fails, and report."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial

import anyio

from stoker.converge.applier import breakpoints
from stoker.converge.applier.applier import Applier
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.applier.rescale import Rescaler
from stoker.converge.control.endings import close, fail_stack
from stoker.converge.control.requests import Cancel, GoalVerb, Rollback, RunVerb, verb_of
from stoker.converge.plan import Edits
from stoker.converge.planner.cache import PlanCache
from stoker.converge.resource import maintenance
from stoker.converge.resource.plugins import load_types
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.defaults import read_earlier_goals
from stoker.converge.walk.edits import clear_undo_records, make_edits, record_edits_done
from stoker.converge.walk.goal import NOTHING, Goal
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.other_stacks import other_stacks
from stoker.errors import Rejected, StoreError
from stoker.ledger.records import ActionState, Phase, Request
from stoker.ledger.store import Store
from stoker.plugin import Action

_CAUSES_IN_REASON = 5
_MOST_WALKS = 8


class Operation:
    """Runs one request that its owner has taken up.

    All that it needs to go on is in the ledger, so any engine can run it again after a crash.
    """

    def __init__(
        self, run: RunContext, store: Store, request: Request, cache: PlanCache | None
    ) -> None:
        self.run, self.request, self._store, self._cache = run, request, store, cache
        self._stack, self._status = run.stack, run.status
        self._is_preempted = self._timed_out = False
        self._edits = Edits()
        if cache:
            run.share.follow(cache.goal.share)

    def preempt(self) -> None:
        """Stop at a point from which the run can resume.

        Handlers in flight record their results, and waits end. The statuses are left for the next
        run to set.
        """
        self._is_preempted = True
        self.run.stopper.stop()

    async def execute(self) -> None:
        stack, status, verb = self._stack, self._status, verb_of(self.request)
        assert isinstance(verb, RunVerb)
        if isinstance(verb, Cancel) and not verb.rollback:
            status.fail_stack("it was cancelled")
            self._report(succeeded=True)
            return
        async with self._guarded(verb.timeout):
            await load_types(self.run)
            if isinstance(verb, GoalVerb):
                await self._converge(verb)
            else:
                await maintenance.ACTIONS[stack.action](self.run)
        if self._is_preempted:
            return
        if self.run.stopper.is_stopping and not status.failures:
            status.fail_stack("it was stopped by a limit on the stack's size")
        is_emptied = isinstance(verb, GoalVerb) and not (stack.goal or status.failures)
        if is_emptied and self.run.state.members(stack.id):
            status.fail_stack("an abandoned create has made an object meanwhile; try again")
        if status.failures and self._will_roll_back(verb) and not stack.reached:
            self._begin_rollback()
            await self.execute()
        else:
            self._report(succeeded=not status.failures and not self.request.failures)

    async def rescale(self, signals: Sequence[Request]) -> None:
        """Converge what signals have changed. The stack's status stays as it is."""
        run, stack = self.run, self._stack
        guard = Guard(run.state, run.id, None)
        async with self._guarded(None):
            rescaler = partial(Rescaler, run, guard=guard, focus=set(stack.rescale))
            await self._walk_and_clean_up(rescaler, guard, is_rescale=True)
        if self._is_preempted:
            return
        self._end_actions()
        done = {each.id for each in signals}
        stack.signals = [each for each in stack.signals if each not in done]
        if not stack.signals:
            stack.rescale = {}
        run.state.put_stack()
        for each in signals:
            each.failures = self._status.failures
            close(run, each, Phase.FAILED if each.failures else Phase.SUCCEEDED, self._reason())

    def _will_roll_back(self, verb: RunVerb) -> bool:
        """Whether a failure is to be undone. A rollback itself never is."""
        asked = isinstance(verb, GoalVerb) and verb.rollback
        return asked and self._stack.action != Action.ROLLBACK

    @contextlib.asynccontextmanager
    async def _guarded(self, timeout: float | None) -> AsyncIterator[None]:
        """Make a timeout, or an error that is no one resource's, the stack's failure."""

        async def watch(seconds: float, scope: anyio.CancelScope) -> None:
            await anyio.sleep(seconds)
            self._timed_out = True
            self._status.fail_stack(f"timed out after {seconds:g} s")
            self.run.stopper.stop()
            await anyio.sleep(self.run.config.drain_timeout)
            scope.cancel()

        async with anyio.create_task_group() as tasks:
            if timeout is not None:
                tasks.start_soon(watch, timeout, tasks.cancel_scope)
            try:
                with only_exceptions():
                    yield
            except* StoreError:
                raise
            except* RunStopped:
                pass
            except* Exception as error:
                self._status.fail_stack(redact(explain(error), self._stack.secrets))
            tasks.cancel_scope.cancel()

    # Converging

    async def _converge(self, verb: GoalVerb) -> None:
        run, stack, request = self.run, self._stack, self.request
        is_undoing = stack.action == Action.ROLLBACK
        if isinstance(verb, Rollback):
            is_undoing = bool(verb.undoing)
        self._edits = edits = Edits(undo=True) if is_undoing else verb.edits
        run.other_outputs = dict(verb.outputs or {})
        guard = Guard(run.state, request.id, verb.allowed, undoing=is_undoing)
        if not request.prepared:
            run.readings = self._cache.take_readings(run) if self._cache else {}
            async with other_stacks(run, edits) as others:
                await make_edits(run, edits, others)
                if run.stopper.is_stopping or self._status.failures:
                    return
                request.prepared = True
                if edits.adopt:  # it is in the rows now, and need not be written with each change
                    request.options = replace(verb, edits=Edits()).options()
                run.state.put_request(request)
        self._status.stop_on_failure = self._will_roll_back(verb)
        unchanged = self._cache.unchanged_values(stack) if self._cache else {}
        applier = partial(Applier, run, guard=guard, edits=edits, unchanged=unchanged)
        await self._walk_and_clean_up(applier, guard, postpone=self._will_roll_back(verb))

    async def _walk_and_clean_up(
        self,
        make_applier: Callable[[Goal, Cleanup], Applier],
        guard: Guard,
        *,
        postpone: bool = False,
        is_rescale: bool = False,
    ) -> None:
        """With `postpone`, the clean-up waits until the whole goal is reached."""
        run, goal = self.run, await self._load_goal()
        await read_earlier_goals(run, goal)
        async with anyio.create_task_group() as tasks:
            cleanup = Cleanup(run, tasks, guard, postponed=postpone)
            try:
                new_applier = partial(make_applier, goal, cleanup)
                reached = await self._reach(new_applier, cleanup, not is_rescale)
            except Exception:  # deletes in flight must still record their results
                run.stopper.stop()
                await cleanup.finish()
                raise
            await cleanup.finish()
        is_explained = is_rescale or self._status.failures or run.stopper.is_stopping
        if not is_explained and (not reached or cleanup.has_rows_left):
            raise Rejected("some resources could be neither converged nor deleted")

    async def _reach(
        self, make_applier: Callable[[], Applier], cleanup: Cleanup, is_whole_goal: bool
    ) -> bool:
        """Walk the goal, and clean up. Another walk brings back what was taken down too late."""
        walks_left = _MOST_WALKS
        while walks_left:
            applier, walks_left = make_applier(), walks_left - 1
            if not self._stack.goal:
                applier.remove_all()
            elif not await applier.converge_root():
                has_ended = self._status.failures or self.run.stopper.is_stopping
                if has_ended or not applier.progress.is_cut_short:
                    return False
            walks_left += applier.has_deleted_older_object  # there are only so many of those
            if applier.must_walk_again:
                continue
            if is_whole_goal and not self.run.stopper.is_stopping:
                self._record_goal_reached()
                cleanup.begin()
            await cleanup.finish()
            await applier.remove_blocked()
            if not applier.must_walk_again:
                if self.run.deleted_ids:
                    await applier.read_outputs_again()
                return True
        raise Rejected("some resources keep getting in each other's way")

    async def _load_goal(self) -> Goal:
        stack = self._stack
        if not stack.goal:
            return Goal(NOTHING, self.run.config)
        if self._cache and (goal := self._cache.goal_for(self.request.revision, stack)):
            return goal
        if (revision := await self._store.revision(stack.id, stack.goal)) is None:
            raise Rejected(f"the state has lost the revision {stack.goal}; apply again")
        return Goal(revision, self.run.config)

    def _record_goal_reached(self) -> None:
        """From here on there is no rollback, so a failed delete does not stop the others."""
        stack = self._stack
        stack.reached = True
        if stack.action != Action.DELETE:
            stack.good, stack.fallback = stack.goal, ""
        record_edits_done(self.run.state, self._edits)
        clear_undo_records(self.run.state)
        if stack.action != Action.ROLLBACK:
            stack.imported = ()
        self.run.state.put_stack()
        self._status.stop_on_failure = False

    # Ending

    def _begin_rollback(self) -> None:
        stack, status, request = self._stack, self._status, self.request
        self._end_actions()
        request.failures, request.reason, request.prepared = status.failures, self._reason(), False
        self.run.state.put_request(request)
        status.mark_stack(stack.action, ActionState.FAILED, request.reason)
        stack.goal, stack.waiting, stack.cleared = stack.good or stack.fallback, {}, ()
        status.mark_stack(Action.ROLLBACK, ActionState.IN_PROGRESS)
        status.reset()
        self._cache = None
        self.run.stopper.is_stopping = self._timed_out = False

    def _report(self, succeeded: bool) -> None:
        """Set the stack's last status, and close the request."""
        stack, status, request = self._stack, self._status, self.request
        self._end_actions()
        complete = not status.failures
        stack.waiting, stack.cleared = {} if complete else breakpoints.lasting(stack.waiting), ()
        if stack.arrived and stack.reached:
            stack.arrived = {}
        if complete and stack.action == Action.RESUME:
            stack.suspended = False
        if complete and stack.action == Action.ROLLBACK:
            stack.imported = ()
        if complete and stack.action == Action.DELETE:
            stack.deleted, stack.secrets, stack.parameters = True, (), {}
            stack.good = stack.fallback = ""
        reason = self._reason() or request.reason
        if complete:
            status.mark_stack(stack.action, ActionState.COMPLETE, reason)
        else:
            fail_stack(self.run, request, reason)
        request.failures = [*request.failures, *status.failures]
        close(self.run, request, Phase.SUCCEEDED if succeeded else Phase.FAILED, reason)

    def _end_actions(self) -> None:
        """Show no row as in progress. The next run takes up an action that was only stopped."""
        reason = "the stack timed out" if self._timed_out else "it was stopped"
        for row in list(self.run.state.rows.values()):
            if row.action_state == ActionState.IN_PROGRESS:
                # An object that outlasted the whole stack's time is unlikely to complete.
                if self._timed_out and row.pending and not row.nested:
                    row.fail()
                self._status.mark(row, row.action, ActionState.FAILED, reason)

    def _reason(self) -> str:
        failures = self._status.failures
        causes = [str(each) for each in failures[:_CAUSES_IN_REASON]]
        if len(failures) > _CAUSES_IN_REASON:
            causes.append(f"and {len(failures) - _CAUSES_IN_REASON} more")
        return "; ".join(causes)
