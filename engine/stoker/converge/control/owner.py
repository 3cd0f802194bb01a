"""The one engine that works on a root stack. It reads the inbox, and runs what that asks for."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from stoker.converge.control.endings import abort, close
from stoker.converge.control.operation import Operation
from stoker.converge.control.requests import (
    Apply,
    Cancel,
    Delete,
    Forget,
    Rollback,
    RunVerb,
    Signal,
    Verb,
    being_deleted,
    verb_of,
)
from stoker.converge.control.signals import NotYet, deliver
from stoker.converge.planner.cache import PlanCache
from stoker.converge.runtime import metrics, tracing
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.retry import asked_pause, backoff
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.session import EngineConfig, RunSession, open_session
from stoker.converge.runtime.size import FREE, stored_size
from stoker.converge.runtime.status import explain
from stoker.converge.walk.stack_outputs import check_unread
from stoker.errors import Conflict, Rejected, StoreError
from stoker.ledger import stored
from stoker.ledger.commits import GroupCommitter
from stoker.ledger.records import Phase, Request
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, Retention, Store, Writes
from stoker.ledger.watch import Notifier
from stoker.plugin import Busy, Refused

_log = logging.getLogger("stoker")

_SIGNAL_SECONDS = 600
"""A signal waits at most this long for the host to give its clients."""


class Submission(NamedTuple):
    """What an engine keeps in memory for a request that it was asked to run."""

    config: EngineConfig
    """It has the caller's clients and plugins, which are never stored."""
    cache: PlanCache | None = None
    trace: Any = None
    is_resumed: bool = False
    """True if the engine has taken the request over with nobody asking, so its attempts count."""
    is_last_attempt: bool = False


def _may_pass(error: Exception, submission: Submission) -> bool:
    """Whether to ask the host for its clients again. Nobody is there to repeat a resumed run."""
    return isinstance(error, Busy) or (submission.is_resumed and not isinstance(error, Refused))


class Owner:
    """Holds one stack's lease, takes its requests up in order, and preempts the run for a new one.

    Any owner takes a request up, but only the engine that was asked has the clients to run it. So
    when a goal comes from another process, the owner commits that goal, lets its own run stop, and
    gives up the lease. The sender, which keeps trying for the lease, then finds the goal waiting.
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
        self._config, self._submissions = config, submissions
        self._notifier, self._retention = notifier, retention
        self._committer = GroupCommitter(store, lease, state, on_commit)
        self._requests: dict[str, Request] = {}
        """The open requests as they are here. The store may be one commit behind."""
        self._is_running = False
        self._operation: Operation | None = None
        self._is_closing = False
        self._preempted = Notifier()
        self._signals_due: dict[str, float] = {}
        """For each signal that waits for the host's clients, when to ask for them again."""
        self.has_only_signalled = True
        """False once it has met a request that is not a signal."""
        self._last_number = 0
        self._first_event = state.stack.last_event

    async def serve(self) -> None:
        """Work on the stack until there is nothing left for this engine to do."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._committer.run)
            while True:
                if not self._is_closing:
                    await self._read_inbox()
                # A new run starts only when the last one has stopped and recorded its results.
                pause = self._until_next_signal()
                if not self._is_running and not self._start_run(tasks):
                    goal = self._requests.get(self._stack.run)
                    if pause is None or (goal and goal.open):  # its engine needs the lease
                        break
                self._committer.commit_soon()
                await self._notifier.wait(pause)
            for request in self._requests.values():
                if request.open and request.attempts and self._has_attempted(request):
                    request.attempts = ()
                    self._state.put_request(request)
            await self._committer.flush()
            self._committer.close()
        await self._prune()

    def _until_next_signal(self) -> float | None:
        due = [
            when
            for key, when in self._signals_due.items()
            if key in self._requests and self._requests[key].phase == Phase.QUEUED
            if not self._requests[key].stopped
        ]
        return None if self._is_closing or not due else max(min(due) - anyio.current_time(), 0)

    def _has_attempted(self, request: Request) -> bool:
        return request.phase == Phase.QUEUED or self._is_ours(request)

    def close(self) -> None:
        """Take up nothing more and stop the run, because the engine is closing."""
        self._is_closing = True
        self._preempt()
        self._notifier.notify()

    def _preempt(self) -> None:
        self._preempted.notify()
        if self._operation:
            self._operation.preempt()

    def _context(
        self,
        request: Request,
        config: EngineConfig | None = None,
        session: RunSession | None = None,
    ) -> RunContext:
        return RunContext(
            self._state,
            config or self._config,
            session,
            run_id=request.id,
            committer=self._committer,
            store=self._store,
            beside=self._operation.run if self._operation else None,
            on_settled=self._retry_signals,
        )

    # The inbox

    async def _read_inbox(self) -> None:
        if closed := [key for key, each in self._requests.items() if not each.open]:
            await self._committer.flush()
            for key in closed:
                del self._requests[key]
        for each in await self._store.requests(self._stack.id, only_open=True):
            self._requests.setdefault(each.id, each).stopped = each.stopped
            self._last_number = each.number
            self.has_only_signalled &= each.verb == Signal.name
            if (
                each.stopped
                and (self._operation.run.id if self._operation else self._stack.run) == each.id
            ):
                self._preempt()
        limits, waiting = self._config.limits, 0
        for request in list(self._requests.values()):
            if request.phase == Phase.QUEUED and not request.stopped:
                await self._take_up(request)
            if request.phase == Phase.QUEUED and request.verb == Signal.name:
                size = stored_size(request.options, limits.signal_size) - FREE
                waiting += max(size, 0)
                if size > 0 and waiting > limits.signal_size:
                    reason = f"the signals that are waiting go {limits.past('signal_size')} bytes"
                    abort(self._context(request), request, reason)

    async def _take_up(self, request: Request) -> None:
        request.first_event = self._stack.last_event
        try:
            verb = verb_of(request)
            ends_stack = isinstance(verb, Delete) or (isinstance(verb, Forget) and not verb.path)
            if ends_stack and not self._stack.deleted:
                await check_unread(self._store, self._stack)
                request.first_event = self._stack.last_event
            if isinstance(verb, RunVerb):
                self._take_goal(request, verb)
            elif isinstance(verb, Signal):
                await self._take_signal(request, verb)
            else:
                self._take_message(request, verb)
        except NotYet:
            pass
        except Rejected as error:
            request.refusal = stored.dump_refusal(error)
            close(self._context(request), request, Phase.REFUSED, str(error))

    def _take_goal(self, request: Request, verb: RunVerb) -> None:
        """Commit a new goal. The run that it replaces stops, and its caller is told why."""
        run = self._context(request)
        if isinstance(verb, Delete) and self._stack.deleted:
            close(run, request, Phase.SUCCEEDED)
            return
        running = self._requests.get(self._stack.run)
        is_deleting = running and running.open and running.verb == Delete.name
        if (
            isinstance(verb, Apply | Rollback)
            and running
            and is_deleting
            and self._is_ours(running)
        ):
            raise being_deleted(self._stack)
        verb.check(self._state)
        self._preempt()
        who = f" by {request.actor}" if request.actor else ""
        self._supersede(run, f"a newer {request.verb}{who} took its place")
        verb.commit(run, request)
        request.phase = Phase.RUNNING
        self._state.put_request(request)

    def _supersede(self, run: RunContext, reason: str) -> None:
        for each in self._requests.values():
            if each.phase == Phase.RUNNING and each.verb == Signal.name:
                # What the signal changed is in the ledger, and the new goal converges that too.
                close(run, each, Phase.SUCCEEDED, reason)
            elif each.phase == Phase.RUNNING or (each.open and each.stopped):
                close(run, each, Phase.SUPERSEDED, reason)
        self._stack.signals, self._stack.rescale = (), {}

    def _take_message(self, request: Request, verb: Verb) -> None:
        if verb.needs_rest and self._is_running:
            name = self._stack.name
            raise Conflict(f'the stack "{name}" is being worked on; wait, or cancel that first')
        verb.check(self._state)
        run = self._context(request)
        verb.commit(run, request)
        close(run, request, Phase.SUCCEEDED)
        if self._stack.deleted:
            self._supersede(run, "the stack was forgotten")

    async def _take_signal(self, request: Request, signal: Signal) -> None:
        signal.check(self._state)
        if anyio.current_time() < self._signals_due.get(request.id, 0):
            raise NotYet
        self._signals_due.pop(request.id, None)
        submission = self._submissions.get(request.id)
        config = submission.config if submission else self._config
        run = None
        try:
            async with open_session(config, self._stack.name) as session:
                run = self._context(request, config, session)
                needs_rescale = await deliver(run, signal, self._is_running)
        except (Rejected, NotYet):
            raise
        except Exception as error:  # the host could not give its clients
            waited = config.clock() - request.created
            left = min(_SIGNAL_SECONDS, config.resource_timeout) - waited
            if run is None and left > 0 and submission and _may_pass(error, submission):
                pause = max(asked_pause(error), min(waited / 2, 30.0), 0.25)
                self._signals_due[request.id] = anyio.current_time() + min(pause, left + 0.01)
                raise NotYet from None
            raise Rejected(explain(error)) from None
        if needs_rescale:
            self._stack.signals = [*self._stack.signals, request.id]
            request.phase, request.options = Phase.RUNNING, Signal(path=signal.path).options()
            self._state.put_stack()
            self._state.put_request(request)
        else:
            close(run, request, Phase.SUCCEEDED)

    def _retry_signals(self) -> None:
        if any(each.phase == Phase.QUEUED for each in self._requests.values()):
            self._notifier.notify()

    # The run

    def _start_run(self, tasks: TaskGroup) -> bool:
        """Start the goal's run, or else the rescale that signals call for, if it is ours to run."""
        if self._is_closing:
            return False
        stack = self._stack
        goal = self._requests.get(stack.run)
        signals = [self._requests[key] for key in stack.signals if key in self._requests]
        if goal and goal.open:
            if self._is_ours(goal):
                return self._start(tasks, goal, [])
        elif stack.reached and not stack.suspended:
            ours = next(filter(self._is_ours, signals), None)
            return ours is not None and self._start(tasks, ours, signals)
        for each in signals:
            close(self._context(each), each, Phase.SUCCEEDED, "it takes effect with the next apply")
            stack.signals, stack.rescale = (), {}
            self._state.put_stack()
        return False

    def _is_ours(self, request: Request) -> bool:
        submission = self._submissions.get(request.id)
        return submission is not None and submission.config.works and not request.stopped

    def _start(self, tasks: TaskGroup, request: Request, signals: list[Request]) -> bool:
        self._is_running = True
        tasks.start_soon(self._run, request, self._submissions[request.id], signals)
        return True

    async def _run(self, request: Request, submission: Submission, signals: list[Request]) -> None:
        try:
            async with AsyncExitStack() as exits:
                verb = verb_of(request)
                only_stops = isinstance(verb, Cancel) and not verb.rollback
                session = (
                    None if only_stops else await self._open_session(exits, request, submission)
                )
                if self._may_go_on(request):
                    run = self._context(request, submission.config, session)
                    self._operation = Operation(run, self._store, request, submission.cache)
                    await self._traced(self._operation, submission, signals)
        except* StoreError:
            raise
        except* Exception as error:  # the host could not give its clients
            if request.open:
                abort(self._context(request), request, redact(explain(error), self._stack.secrets))
        finally:
            self._is_running, self._operation = False, None
            self._state.on_unused = lambda row: None
            self._notifier.notify()

    def _may_go_on(self, request: Request) -> bool:
        return request.open and not (request.stopped or self._is_closing)

    async def _open_session(
        self, exits: AsyncExitStack, request: Request, submission: Submission
    ) -> RunSession | None:
        """Ask the host for its clients until it gives them, or the run is no longer wanted."""
        config, tries = submission.config, 0
        limit = getattr(verb_of(request), "timeout", None) or config.resource_timeout
        deadline = anyio.current_time() + min(limit, config.resource_timeout)
        while self._may_go_on(request):
            try:
                return await exits.enter_async_context(open_session(config, self._stack.name))
            except Exception as error:
                if not _may_pass(error, submission) or anyio.current_time() >= deadline:
                    raise
                if not tries:
                    reason = redact(explain(error), self._stack.secrets)
                    status = self._context(request).status
                    status.note_stack(f"waiting for the host's clients: {reason}", "warning")
                    self._committer.commit_soon()
                pause = max(asked_pause(error), backoff(tries, 0.25, 30.0))
                await self._preempted.wait(min(pause, deadline - anyio.current_time()))
                tries += 1
        return None

    async def _traced(
        self, operation: Operation, submission: Submission, signals: list[Request]
    ) -> None:
        stack, request = self._stack, operation.request
        about = {"namespace": stack.namespace, "stack": stack.name, "run": request.id}
        _log.info("%s of %s/%s begins", request.verb, stack.namespace, stack.name)
        with (
            tracing.span(f"stoker {request.verb}", submission.trace, request.span, **about) as span,
            metrics.run(request, submission.is_resumed),
        ):
            if span_id := tracing.current_span_id():
                request.span = span_id
                self._state.put_request(request)
            await (operation.rescale(signals) if signals else operation.execute())
            if request.phase == Phase.FAILED:
                tracing.set_failed(span, request.status)
        _log.info("%s of %s/%s: %s", request.verb, stack.namespace, stack.name, request.phase)

    async def _prune(self) -> None:
        stack, keep = self._stack, self._retention
        if stack.deleted or stack.last_event > keep.events or self._last_number > keep.goals:
            entries = (row for row in self._state.rows.values() if row.nested)
            in_use = {row.stack_info.get("revision", "") for row in entries}
            in_use |= {stack.goal, stack.good, stack.fallback}
            keep = keep._replace(events=keep.events + stack.last_event - self._first_event)
            await self._store.prune(self._lease, keep, in_use, self._config.clock())
