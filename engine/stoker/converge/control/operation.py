"""One request's way from being taken up to its end: converge, perhaps roll back, and say so."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

import anyio

from stoker.converge.applier import breakpoints
from stoker.converge.applier.applier import Applier
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.applier.rescale import Rescaler
from stoker.converge.plan import Edits
from stoker.converge.planner.cache import PlanCache
from stoker.converge.resource import maintenance
from stoker.converge.runtime.context import RunContext, explain
from stoker.converge.runtime.scheduler import RunStopped
from stoker.converge.runtime.secrets import redact
from stoker.converge.walk import evaluation
from stoker.converge.walk.edits import forget_the_way_back, make_edits
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.row_fields import shown_parameters, stored_outputs
from stoker.converge.walk.stacks import StackContext, identity_of
from stoker.errors import Failure, InvalidInput, Rejected, StoreError
from stoker.ledger.records import ActionState, Phase, Request, Revision
from stoker.ledger.store import Store
from stoker.plugin import Action, Json
from stoker.template import Report

_TOURS = {"suspend": maintenance.suspend, "resume": maintenance.resume, "check": maintenance.check}
_CAUSES_IN_REASON = 5


class Operation:
    """All that it needs to go on is in the ledger, so any engine can run it again after a crash."""

    def __init__(
        self, run: RunContext, store: Store, goal: Goal | None, steady: PlanCache | None
    ) -> None:
        """The last two are what the plan parsed and found, if it was made in this engine."""
        self.run, self.stack, self._store, self._goal = run, run.stack, store, goal
        self._steady = steady
        if goal:
            run.share.follow(goal.share)
        self._root: StackContext | None = None
        self._halted = False
        self._timed_out = False

    def halt(self) -> None:
        """Stop at a point from which to resume, and leave the last word to whoever comes next."""
        self._halted = True
        self.run.stop()

    async def execute(self, request: Request) -> None:
        run, stack, options = self.run, self.stack, request.options
        if request.verb == "cancel" and not options.get("rollback"):
            run.failures.append(Failure("", stack.action, "it was cancelled"))
            self._conclude(request, succeeded=True)
            return
        async with self._limited(options.get("timeout")):
            if request.verb in _TOURS:
                await _TOURS[request.verb](run)
            else:
                await self._converge(request)
        if self._halted:
            return
        undoable = options.get("rollback") and stack.action != Action.ROLLBACK
        if run.failures and undoable and not stack.reached:
            self._begin_rollback(request)
            await self.execute(request)
        else:
            self._conclude(request, succeeded=not run.failures and not request.failures)

    async def _converge(self, request: Request) -> None:
        run, stack, options = self.run, self.stack, request.options
        edits = Edits(**options.get("edits", {}))
        guard = Guard(run.state, request.id, options.get("allowed"))
        undoing = stack.action == Action.ROLLBACK and request.verb != "rollback"
        if undoing:
            edits, guard = Edits(undo=True), guard.unplanned()
        if not request.prepared:
            await make_edits(run, edits)
            if run.share.stopping or run.failures:
                return
            request.prepared = True
            if edits.adopt:  # it is in the rows now, and need not be written with each change
                request.options = {**options, "edits": {}}
            run.state.put_request(request)
        run.stop_on_failure = postponed = (
            bool(options.get("rollback")) and stack.action != Action.ROLLBACK
        )
        # Nothing may have happened since the plan but this request's being taken up.
        steady = (
            self._steady if self._steady and self._steady.cursor + 1 == stack.last_event else None
        )

        def walk(goal: Goal, cleanup: Cleanup) -> Applier:
            applier = Applier(run, goal, edits.imports, guard, cleanup)
            applier.steady = steady.resources if steady else {}
            return applier

        await self._walk_and_clean_up(walk, guard, postponed)

    async def rescale(self, signals: Sequence[Request]) -> None:
        """Converge what signals have changed. The stack's status stays as it is."""
        run, stack = self.run, self.stack
        guard, focus = Guard(run.state, run.id, None), stack.rescale

        def walk(goal: Goal, cleanup: Cleanup) -> Applier:
            rescaler = Rescaler(run, goal, {}, guard, cleanup)
            rescaler.focus = set(focus)
            return rescaler

        async with self._limited(None):
            await self._walk_and_clean_up(walk, guard, postponed=False, quiet=True)
        if self._halted:
            return
        self._end_actions()
        done = {each.id for each in signals}
        stack.signals = [each for each in stack.signals if each not in done]
        if not stack.signals:
            stack.rescale = {}
        run.state.put_stack()
        for each in signals:
            each.failures = run.failures
            close(run, each, Phase.FAILED if run.failures else Phase.SUCCEEDED, self._reason())

    @contextlib.asynccontextmanager
    async def _limited(self, timeout: float | None) -> AsyncIterator[None]:
        """Turns a timeout, or an error that is no one resource's, into the stack's failure."""
        run = self.run

        async def watch(seconds: float, scope: anyio.CancelScope) -> None:
            await anyio.sleep(seconds)
            self._timed_out = True
            run.failures.append(Failure("", self.stack.action, f"timed out after {seconds:g} s"))
            run.stop()
            await anyio.sleep(run.config.drain_timeout)
            scope.cancel()

        async with anyio.create_task_group() as tasks:
            if timeout is not None:
                tasks.start_soon(watch, timeout, tasks.cancel_scope)
            try:
                yield
            except* StoreError:
                raise
            except* RunStopped:
                pass
            except* Exception as error:
                reason = redact(explain(error), self.stack.secrets)
                run.failures.append(Failure("", self.stack.action, reason))
            tasks.cancel_scope.cancel()

    async def _revision(self, revision_id: str) -> Revision | None:
        return await self._store.revision(self.stack.id, revision_id)

    async def _load_goal(self) -> Goal | None:
        if not self.stack.goal:
            return None
        goal, self._goal = self._goal, None
        if goal is None:
            if (revision := await self._revision(self.stack.goal)) is None:
                raise Rejected(f"the ledger has lost the revision {self.stack.goal}; apply again")
            goal = Goal(revision, self.run.config)
        return goal

    async def _walk_and_clean_up(
        self,
        walk: Callable[[Goal, Cleanup], Applier],
        guard: Guard,
        postponed: bool,
        quiet: bool = False,
    ) -> None:
        run, stack = self.run, self.stack
        goal = await self._load_goal()
        async with anyio.create_task_group() as tasks:
            cleanup = Cleanup(run, tasks, guard, self._revision, postponed=postponed)
            applier = walk(goal, cleanup) if goal else None
            try:
                reached = await (self._walk(applier) if applier else self._empty(cleanup))
            except Exception:  # deletes in flight must still record their results
                run.stop()
                await cleanup.finish()
                raise
            if reached and not quiet and not run.share.stopping:
                stack.reached, stack.good, stack.fallback = True, stack.goal, ""
                forget_the_way_back(run.state)
                if stack.action != Action.ROLLBACK:
                    stack.imported = ()
                run.state.put_stack()
                run.stop_on_failure = False
                cleanup.begin()
            await cleanup.finish()
            if applier and reached and cleanup.has_deleted:
                await self._read_outputs_again(applier)
        if not (quiet or run.failures or run.share.stopping or (reached and not cleanup.left)):
            raise Rejected("some resources could be neither converged nor deleted")

    async def _empty(self, cleanup: Cleanup) -> bool:
        for rows in list(self.run.state.members(self.stack.id).values()):
            for row in rows:
                cleanup.schedule_delete(row)
        self.stack.outputs = {}
        return True

    async def _walk(self, applier: Applier) -> bool:
        stack, goal, report = self.stack, applier.goal, Report()
        try:
            root = await applier.open_root(
                identity_of(stack.namespace, stack.name, stack.id), report
            )
        except Unreadable:
            raise InvalidInput(goal.report.faults) from None
        if report.errors:
            raise InvalidInput(report.faults)
        if self._halted:
            return False
        stack.description, stack.parameters = root.template.description, shown_parameters(root)
        stack.secrets = [
            *root.secrets,
            *(each for each in stack.secrets if each not in root.secrets),
        ][:100]
        self.run.state.put_stack()

        self._root = root
        reached = await applier.converge(root)
        if not self.run.share.stopping:
            outputs: dict[str, Json] = stored_outputs(await applier.outputs(root, report))
            if not reached:  # an output of a resource that was not reached keeps its last value
                outputs |= {
                    k: v for k, v in stack.outputs.items() if outputs.get(k, {}).get("error")
                }
            stack.outputs = outputs
            self.run.state.put_stack()
        return reached

    async def _read_outputs_again(self, applier: Applier) -> None:
        """A live attribute may have listed what the clean-up has since deleted."""
        if self._root is None or self.run.share.stopping:
            return
        evaluation.expire(self._root.resources.values())
        outputs = await applier.outputs(self._root, Report())
        readable = {name: each for name, each in outputs.items() if not each.error}
        self.stack.outputs = {**self.stack.outputs, **stored_outputs(readable)}
        self.run.state.put_stack()

    def _begin_rollback(self, request: Request) -> None:
        run, stack = self.run, self.stack
        self._end_actions()
        request.failures, request.reason, request.prepared = run.failures, self._reason(), False
        run.state.put_request(request)
        run.mark_stack(stack.action, ActionState.FAILED, request.reason)
        stack.goal, stack.waiting, stack.cleared = stack.good or stack.fallback, {}, ()
        run.mark_stack(Action.ROLLBACK, ActionState.IN_PROGRESS)
        run.causes, run.failures, run.share.stopping, self._timed_out = {}, [], False, False

    def _reason(self) -> str:
        failures = self.run.failures
        more = len(failures) - _CAUSES_IN_REASON
        causes = [*map(str, failures[:_CAUSES_IN_REASON]), *[f"and {more} more"] * (more > 0)]
        return "; ".join(causes)

    def _end_actions(self) -> None:
        """Nothing is in progress any more. What merely stopped is taken up by the next run."""
        run = self.run
        for row in list(run.state.rows.values()):
            if row.action_state == ActionState.IN_PROGRESS:
                # An object that outlasted the whole stack's time is unlikely to complete.
                if self._timed_out and row.pending and not row.nested:
                    row.fail()
                reason = "the stack timed out" if self._timed_out else "it was stopped"
                run.mark(row, row.action, ActionState.FAILED, reason)

    def _conclude(self, request: Request, succeeded: bool) -> None:
        run, stack = self.run, self.stack
        self._end_actions()
        complete = not run.failures
        stack.waiting, stack.cleared = {} if complete else breakpoints.lasting(stack.waiting), ()
        if complete and stack.action == Action.RESUME:
            stack.suspended = False
        if complete and stack.action == Action.ROLLBACK:
            stack.imported = ()
        if complete and stack.action == Action.DELETE:
            stack.deleted, stack.secrets, stack.parameters = True, (), {}
        reason = self._reason() or request.reason
        run.mark_stack(
            stack.action, ActionState.COMPLETE if complete else ActionState.FAILED, reason
        )
        request.failures = [*request.failures, *run.failures]
        close(run, request, Phase.SUCCEEDED if succeeded else Phase.FAILED, reason)


def close(run: RunContext, request: Request, phase: Phase, reason: str = "") -> None:
    request.phase, request.reason, request.ended = phase, reason, run.now()
    request.status, request.last_event = run.stack.status, run.stack.last_event
    run.state.put_request(request)
