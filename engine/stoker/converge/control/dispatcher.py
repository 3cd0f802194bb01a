"""Posts an engine's requests, and claims each one's stack whenever no other engine owns it."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from stoker.converge.control.attempts import count_attempt
from stoker.converge.control.owner import Owner, Submission
from stoker.converge.control.requests import RecordLate, Signal
from stoker.converge.control.sinks import FeedReaders
from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.converge.runtime.isolation import PluginCalls
from stoker.converge.runtime.secrets import shown_id
from stoker.converge.runtime.session import EngineConfig, LateAnswer
from stoker.errors import Interrupted, Missing, StokerError, StoreError
from stoker.ledger import stored
from stoker.ledger.records import Phase, Request, Revision, Stack, new_id
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, LeaseLost, Retention, Store, Writes
from stoker.ledger.watch import Notifier, Watch

_log = logging.getLogger("stoker")

_LATE_CREATE_SECONDS = 10
"""Closing waits this long for the ID of an abandoned create. The row then stays in doubt."""
_TURN_SECONDS = 60
"""A last attempt waits at most this long for another to end."""
_SIGNALLED_KEPT = 8
_STOPPED = "a person stopped the run; `recover` goes on with it"


class Dispatcher:
    """Keeps one task for each stack that has an open request from this engine.

    The task tries to claim the stack's lease, and runs an `Owner` while it holds that lease.
    """

    def __init__(
        self,
        store: Store,
        tasks: TaskGroup,
        retention: Retention,
        wake: Callable[[str], Awaitable[object]] | None,
    ) -> None:
        self.store, self.watch = store, Watch(store)
        self.readers = FeedReaders(store, tasks)
        self.closing = self.closed = False
        self._tasks, self._retention, self._wake = tasks, retention, wake
        self._submissions: dict[str, Submission] = {}
        self._attended: dict[str, set[str]] = {}
        """For each stack that has a task, the IDs of the requests that the task is for."""
        self._owners: dict[str, Owner] = {}
        self._signalled: dict[Lease, StackState] = {}
        """The rows of the stacks that were last signalled, by the lease that they are good for."""
        self._errors: dict[str, StokerError] = {}
        """The errors that left requests unfinished, which `check` raises to their waiters."""
        self._busy = 0
        self._idle = Notifier()
        self._on_last_attempt: set[str] = set()
        """The stacks that are at work on a request which may have killed earlier engines."""
        tasks.start_soon(self.watch.run)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run work that belongs to the engine, whatever becomes of the task that asked for it."""

        async def counted() -> None:
            try:
                await work()
            finally:
                self._busy -= 1
                self._idle.notify()

        self._busy += 1
        self._tasks.start_soon(counted)

    async def post(
        self,
        request: Request,
        submission: Submission,
        revision: Revision | None,
        stack: Stack | None,
    ) -> Request:
        """Store a request and attend to it. Cancelling the caller never separates the two."""
        if self.closing:
            raise Interrupted("the engine is closing")
        result: list[Request | Exception] = []
        done = anyio.Event()

        async def post() -> None:
            # This comes first, since an owner may see the request as soon as it is stored.
            is_first = self._submissions.setdefault(request.id, submission) is submission
            try:
                posted = await self.store.post(request, revision, stack)
                await self.wake(posted.stack_id)
                self.attend(posted, submission)
                result.append(posted)
            except Exception as error:
                if is_first and request.id not in self._attended.get(request.stack_id, ()):
                    self._submissions.pop(request.id, None)
                result.append(error)
            finally:
                done.set()

        self.spawn(post)
        await done.wait()
        if not result or isinstance(result[0], Exception):
            raise result[0] if result else Interrupted("the engine has closed")  # type: ignore[misc]
        return result[0]

    async def wake(self, stack_id: str) -> None:
        """Tell the host that a stack has a request for another engine."""
        try:
            if self._wake:
                await self._wake(stack_id)
        except Exception:  # raising would suggest that the request was not posted
            _log.exception("the stack %s has a request, but `wake` failed", stack_id)

    def attend(self, request: Request, submission: Submission) -> None:
        """Run a request here, whenever its stack has no owner."""
        stack_id = request.stack_id
        self._submissions.setdefault(request.id, submission)
        self._errors.pop(request.id, None)
        if stack_id not in self._attended:
            self._attended[stack_id] = set()
            self.spawn(lambda: self._attend(stack_id))
        self._attended[stack_id].add(request.id)
        self.watch.notify(stack_id, "requests")

    def dismiss(self, request: Request) -> None:
        """Leave a request to other engines."""
        if request.stack_id in self._attended:
            self._finish(request.stack_id, {request.id})

    def is_submitted(self, request_id: str) -> bool:
        return request_id in self._submissions

    def is_attending(self, stack_id: str) -> bool:
        return stack_id in self._attended

    def check(self, request_id: str) -> None:
        """Raise an error if this engine can take an open request no further."""
        if error := self._errors.get(request_id):
            raise error
        if self.closed:
            raise Interrupted("the engine closed before the run ended; the next one resumes it")

    async def request(self, request_id: str) -> Request:
        if (request := await self.store.request(request_id)) is None:
            raise Missing(f"there is no run {request_id}")
        return request

    async def load(self, stack_id: str) -> StackState | None:
        if (loaded := await self.store.load(stack_id)) is None:
            return None
        return await off_loop(len(loaded.rows) > MANY_ROWS, lambda: StackState(*loaded))

    def record_late(self, answer: LateAnswer, config: EngineConfig) -> anyio.Event:
        """Post an abandoned call's answer, even while closing, and return the event of its end."""
        options = RecordLate(
            row=stored.dump(answer.row), data=answer.saved, physical_id=answer.physical_id
        ).options()
        request = Request(
            id=new_id(),
            stack_id=answer.stack_id,
            verb=RecordLate.name,
            options=options,
            created=config.clock(),
        )
        submission, posted = Submission(config._replace(works=False)), anyio.Event()

        async def record() -> None:
            try:
                await self.store.post(request)
                posted.set()
                if not self.closing:
                    self.attend(request, submission)
                elif lease := await self.store.claim(answer.stack_id):
                    await self._own(lease, submission, while_closing=True)
                stack = await self.store.stack(answer.stack_id)
                problem = "" if stack and not stack.deleted else "its stack has been deleted"
            except Exception as error:
                problem = str(_as_stoker_error(error))
            finally:
                posted.set()
            if problem and answer.physical_id:
                made = shown_id(answer.row.copy(physical_id=answer.physical_id))
                _log.error(
                    "a late create has made the %s %s, but %s", answer.row.type, made, problem
                )

        if self.closed:
            posted.set()
        else:
            self.spawn(record)
        return posted

    async def close(self, seconds: float, calls: PluginCalls) -> None:
        """Let the runs stop at a safe point. After `seconds`, give up, which counts as a crash."""
        self.closing = True
        for owner in self._owners.values():
            owner.close()
        self.watch.notify_all()
        try:
            with anyio.move_on_after(seconds):
                await self._until_idle()
                with anyio.move_on_after(_LATE_CREATE_SECONDS):
                    await calls.wait_for_creates()
                await self._until_idle()
                await self.readers.drain()
        finally:
            self.closed = True
            self.readers.close()
            self.watch.notify_all()

    async def _until_idle(self) -> None:
        while self._busy:
            await self._idle.wait()

    async def _attend(self, stack_id: str) -> None:
        requests = self._attended[stack_id]
        try:
            with self.watch.notifier(stack_id, "requests") as notifier:
                notified, alone_until = True, anyio.current_time() + _TURN_SECONDS
                while requests and not self.closing:
                    has_owned = await self._try_to_own(stack_id, alone_until)
                    if requests and (has_owned or notified):
                        known = set(requests)
                        still_open = await self.store.requests(stack_id, only_open=True)
                        stopped = known & {each.id for each in still_open if each.stopped}
                        self._errors.update(dict.fromkeys(stopped, Interrupted(_STOPPED)))
                        self._finish(stack_id, known - {each.id for each in still_open} | stopped)
                        if stopped:
                            self.watch.notify(stack_id, "requests")
                    if requests:
                        notified = await notifier.wait(self.store.poll_interval)
        except Exception as error:  # it must not reach the host's task
            failure = _as_stoker_error(error)
            self._errors.update(dict.fromkeys(requests, failure))
        finally:
            self._finish(stack_id, set(requests))
            del self._attended[stack_id]
            self.watch.notify(stack_id, "requests")

    async def _try_to_own(self, stack_id: str, alone_until: float) -> bool:
        """Serve a stack if its lease can be had, and return whether it could.

        Last attempts take turns, so that only the run that kills the process is set aside.
        """
        submissions = [self._submissions[each] for each in self._attended[stack_id]]
        if all(each.is_last_attempt for each in submissions):
            if self._on_last_attempt and anyio.current_time() < alone_until:
                return False
            self._on_last_attempt.add(stack_id)
        try:
            if lease := await self.store.claim(stack_id):
                await self._own(lease, submissions[0])
        finally:
            self._on_last_attempt.discard(stack_id)
        return lease is not None

    def _is_counted(self, request: Request) -> bool:
        """Whether an owner here would work on a request that an earlier engine left."""
        if submission := self._submissions.get(request.id):
            return submission.is_resumed and not request.stopped
        return request.verb == Signal.name and request.phase == Phase.QUEUED and not request.stopped

    def _finish(self, stack_id: str, request_ids: set[str]) -> None:
        for each in request_ids & self._attended[stack_id]:
            self._attended[stack_id].remove(each)
            del self._submissions[each]

    async def _own(self, lease: Lease, submission: Submission, while_closing: bool = False) -> None:
        """Load the stack and serve its inbox as its owner. Then release the lease."""
        stack_id = lease.stack_id

        def on_commit(writes: Writes) -> None:
            if writes.events:
                self.watch.notify(stack_id, "events")
                self.readers.notify()
            if writes.requests:
                self.watch.notify(stack_id, "requests")

        try:
            cache, config = submission.cache, submission.config
            # A plan's rows are given out only if no other request is open.
            state = await cache.take_state(self.store) if cache else None
            kept = self._signalled.pop(lease, None)
            if state is None and lease.generation > 1 and not self.closing:
                writes = await count_attempt(self.store, lease, config, self._is_counted)
                if writes:
                    kept = None
                    on_commit(writes)
                    if not all(each.open for each in writes.requests):
                        return  # the next turn loads the rows only if another request needs them
            state = state or kept or await self.load(stack_id)
            if state is None or (self.closing and not while_closing):
                return
            with self.watch.notifier(stack_id, "requests") as notifier:
                self._owners[stack_id] = owner = Owner(
                    self.store,
                    lease,
                    state,
                    config,
                    self._submissions,
                    notifier,
                    on_commit,
                    self._retention,
                )
                async with anyio.create_task_group() as tasks:
                    if self.store.sweep_interval is not None:
                        tasks.start_soon(self._check_lease, lease, state, self.store.sweep_interval)
                    await owner.serve()
                    tasks.cancel_scope.cancel()
            if owner.has_only_signalled and state.is_untouched:
                self._keep_for_next_signal(lease, state)
        except* LeaseLost:
            _log.warning("the stack %s was taken over by another engine", stack_id)
        finally:
            self._owners.pop(stack_id, None)
            with anyio.CancelScope(shield=True):
                await self.store.release(lease)

    def _keep_for_next_signal(self, lease: Lease, state: StackState) -> None:
        """Signals come in runs. No row changes without a lease, so the next one may have these."""
        self._signalled[lease._replace(generation=lease.generation + 1)] = state
        if len(self._signalled) > _SIGNALLED_KEPT:
            del self._signalled[next(iter(self._signalled))]

    async def _check_lease(self, lease: Lease, state: StackState, interval: float) -> None:
        """Force a write when the lease is stale, so that a waiting owner learns of a takeover."""
        while True:
            await anyio.sleep(interval)
            if not self.store.is_fresh(lease):
                state.put_stack()


def _as_stoker_error(error: BaseException) -> StokerError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, StokerError):
        return error
    _log.error("a fault in stoker ended a run", exc_info=error)
    return StoreError(f"a fault in stoker ended the run: {type(error).__name__}")
