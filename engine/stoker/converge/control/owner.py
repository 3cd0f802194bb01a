"""The one engine that works on a root stack: it reads the inbox, and runs what that asks for."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from stoker.converge.control import requests
from stoker.converge.control.operation import Operation, close
from stoker.converge.control.signals import NotYet, deliver
from stoker.converge.planner.cache import PlanCache
from stoker.converge.runtime import tracing
from stoker.converge.runtime.context import RunContext, explain
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.session import EngineConfig, RunSession, open_session
from stoker.converge.walk.goal import Goal
from stoker.errors import Failure, Rejected, StoreError
from stoker.ledger import stored
from stoker.ledger.commits import GroupCommitter
from stoker.ledger.records import ActionState, Phase, Request
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, Retention, Store, Writes
from stoker.ledger.watch import Notifier

_log = logging.getLogger("stoker")


class Submission(NamedTuple):
    """A request that this engine was asked for, and so has the clients for."""

    config: EngineConfig
    goal: Goal | None = None
    trace: object = None
    steady: PlanCache | None = None


class Owner:
    """Any owner takes a request up, but only the engine that was asked runs it.

    So when a goal comes from another process, the owner commits it, drains, and lets go of the
    stack; the sender, which keeps trying the lock, then finds the goal waiting.
    """

    def __init__(
        self,
        store: Store,
        lease: Lease,
        state: StackState,
        config: EngineConfig,
        submissions: Mapping[str, Submission],
        notifier: Notifier,
        on_commit: Callable[[Writes], None],
        retention: Retention,
    ) -> None:
        self._store, self._lease, self._state, self._stack = store, lease, state, state.stack
        self._config, self._submissions, self._notifier, self._retention = (
            config,
            submissions,
            notifier,
            retention,
        )
        self._committer = GroupCommitter(store, lease, state, on_commit)
        self._requests: dict[str, Request] = {}
        """The open ones, as they are here; the store may be a commit behind."""
        self._working = False
        self._operation: Operation | None = None
        self._leaving = False
        self._last_number = 0
        self._first_event = state.stack.last_event

    def leave(self) -> None:
        """The engine is closing: take up nothing more, and drain."""
        self._leaving = True
        self._halt()
        self._notifier.notify()

    def _halt(self) -> None:
        if self._operation:
            self._operation.halt()

    async def serve(self) -> None:
        """Returns when there is nothing left for this engine to do."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._committer.run)
            while True:
                if not self._leaving:
                    await self._read_inbox()
                if not self._working and not self._start_work(tasks):
                    break
                self._committer.hurry()
                await self._notifier.wait()
            await self._committer.flush()
            self._committer.close()
        await self._prune()

    def _context(
        self, run_id: str, config: EngineConfig | None = None, session: RunSession | None = None
    ) -> RunContext:
        config = config or self._config
        session = session or RunSession(config, ())
        return RunContext(self._state, config, session, run_id, self._committer.flush, self._store)

    # The inbox

    async def _read_inbox(self) -> None:
        if closed := [key for key, each in self._requests.items() if not each.open]:
            await self._committer.flush()
            for key in closed:
                del self._requests[key]
        for each in await self._store.requests(self._stack.id, only_open=True):
            self._requests.setdefault(each.id, each).stopped = each.stopped
            self._last_number = each.number
            if each.stopped and self._operation and self._operation.run.id == each.id:
                self._halt()
        for request in [each for each in self._requests.values() if each.phase == Phase.QUEUED]:
            if request.stopped or not request.open:
                continue
            run = self._context(request.id)
            request.first_event = self._stack.last_event
            try:
                if request.verb in requests.GOALS:
                    self._take_goal(run, request)
                else:
                    await self._take_message(request)
            except NotYet:
                continue
            except Rejected as error:
                request.refusal = stored.dump_refusal(error)
                close(run, request, Phase.REFUSED, str(error))

    def _take_goal(self, run: RunContext, request: Request) -> None:
        if request.verb == "delete" and self._stack.deleted:
            close(run, request, Phase.SUCCEEDED)
            return
        requests.check(self._state, request)
        self._halt()
        who = f" by {request.actor}" if request.actor else ""
        self._supersede(run, f"a newer {request.verb}{who} took its place")
        requests.take_up(run, request)
        request.phase = Phase.RUNNING
        self._state.put_request(request)

    def _supersede(self, run: RunContext, reason: str) -> None:
        for each in self._requests.values():
            if each.phase == Phase.QUEUED and each.stopped:
                close(run, each, Phase.SUPERSEDED, reason)
            elif each.phase == Phase.RUNNING:
                # What a signal changed is in the ledger, and the new goal converges that too.
                close(
                    run,
                    each,
                    Phase.SUCCEEDED if each.verb == "signal" else Phase.SUPERSEDED,
                    reason,
                )
        self._stack.signals, self._stack.rescale = (), {}

    async def _take_message(self, request: Request) -> None:
        submission = self._submissions.get(request.id)
        config = submission.config if submission else self._config
        run = self._context(request.id, config)
        if request.verb == "signal":
            try:
                async with open_session(config, self._stack.name) as session:
                    run = self._joined(self._context(request.id, config, session))
                    unconverged = await deliver(run, request, self._working)
            except (Rejected, NotYet):
                raise
            except Exception as error:  # the host could not give its clients
                raise Rejected(explain(error)) from None
        else:
            unconverged = await deliver(self._joined(run), request, self._working)
        if unconverged:
            self._stack.signals = [*self._stack.signals, request.id]
            request.phase = Phase.RUNNING
            self._state.put_stack()
            self._state.put_request(request)
        else:
            close(run, request, Phase.SUCCEEDED)
        if self._stack.deleted:
            self._supersede(run, "the stack was forgotten")

    def _joined(self, run: RunContext) -> RunContext:
        return run.join(self._operation.run) if self._operation else run

    # The work

    def _start_work(self, tasks: TaskGroup) -> bool:
        if self._leaving:
            return False
        goal = self._requests.get(self._stack.run)
        signals = [self._requests[key] for key in self._stack.signals if key in self._requests]
        if goal and goal.open:
            if self._is_ours(goal):
                return self._begin(tasks, goal, None)
        elif self._stack.reached and not self._stack.suspended:
            ours = next((each for each in signals if self._is_ours(each)), None)
            return ours is not None and self._begin(tasks, ours, signals)
        for each in signals:
            close(
                self._context(each.id), each, Phase.SUCCEEDED, "it takes effect with the next apply"
            )
            self._stack.signals, self._stack.rescale = (), {}
            self._state.put_stack()
        return False

    def _is_ours(self, request: Request) -> bool:
        submission = self._submissions.get(request.id)
        return submission is not None and submission.config.works and not request.stopped

    def _begin(self, tasks: TaskGroup, request: Request, signals: list[Request] | None) -> bool:
        self._working = True
        tasks.start_soon(self._work, request, self._submissions[request.id], signals)
        return True

    async def _work(
        self, request: Request, submission: Submission, signals: list[Request] | None
    ) -> None:
        try:
            async with open_session(submission.config, self._stack.name) as session:
                if request.open and not self._leaving:
                    run = self._context(request.id, submission.config, session)
                    run.on_settled = self._retry_signals
                    goal = submission.goal if request.revision == self._stack.goal else None
                    self._operation = operation = Operation(
                        run, self._store, goal, submission.steady
                    )
                    await self._traced(operation, request, submission, signals)
        except* StoreError:
            raise
        except* Exception as error:  # the host could not give its clients
            self._abort(request, redact(explain(error), self._stack.secrets))
        finally:
            self._working, self._operation = False, None
            self._state.on_unused = lambda row: None
            self._notifier.notify()

    async def _traced(
        self,
        operation: Operation,
        request: Request,
        submission: Submission,
        signals: list[Request] | None,
    ) -> None:
        stack = self._stack
        about = {"namespace": stack.namespace, "stack": stack.name, "run": request.id}
        _log.info("%s of %s/%s begins", request.verb, stack.namespace, stack.name)
        with tracing.span(f"stoker {request.verb}", submission.trace, **about) as span:
            await (operation.rescale(signals) if signals else operation.execute(request))
            if request.phase == Phase.FAILED:
                tracing.set_failed(span, request.status)
        _log.info("%s of %s/%s: %s", request.verb, stack.namespace, stack.name, request.phase)

    def _retry_signals(self) -> None:
        if any(each.phase == Phase.QUEUED for each in self._requests.values()):
            self._notifier.notify()

    def _abort(self, request: Request, reason: str) -> None:
        if not request.open:
            return
        run, stack = self._context(request.id), self._stack
        if request.id == stack.run:
            run.mark_stack(stack.action, ActionState.FAILED, reason)
        stack.signals = [each for each in stack.signals if each != request.id]
        self._state.put_stack()
        request.failures = [Failure("", stack.action, reason)]
        close(run, request, Phase.FAILED, reason)

    async def _prune(self) -> None:
        stack, keep = self._stack, self._retention
        if stack.deleted or stack.last_event > keep.events or self._last_number > keep.goals:
            in_use = {
                row.stack_info.get("revision", "")
                for row in self._state.rows.values()
                if row.nested
            }
            keep = keep._replace(events=keep.events + stack.last_event - self._first_event)
            in_use |= {stack.goal, stack.good, stack.fallback}
            await self._store.prune(self._lease, keep, in_use, self._config.clock())
