"""Posts an engine's requests, and claims each one's stack whenever no other engine owns it."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from stoker.converge.control.owner import Owner, Submission
from stoker.converge.runtime.fairness import MANY_ROWS, off_loop
from stoker.errors import Interrupted, Missing, StokerError, StoreError
from stoker.ledger.records import Request, Revision, Stack
from stoker.ledger.state import StackState
from stoker.ledger.store import Lease, LeaseLost, Retention, Store, Writes
from stoker.ledger.watch import Notifier, Watch

_log = logging.getLogger("stoker")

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
        self.closing = self.closed = False
        self._tasks, self._retention, self._wake = tasks, retention, wake
        self._submissions: dict[str, Submission] = {}
        self._attended: dict[str, set[str]] = {}
        """For each stack that has a task, the IDs of the requests that the task is for."""
        self._owners: dict[str, Owner] = {}
        self._errors: dict[str, StokerError] = {}
        """The errors that left requests unfinished, which `check` raises to their waiters."""
        self._busy = 0
        self._idle = Notifier()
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
            self._submissions[request.id] = submission
            try:
                posted = await self.store.post(request, revision, stack)
                await self.wake(posted.stack_id)
                self.attend(posted, submission)
                result.append(posted)
            except Exception as error:
                del self._submissions[request.id]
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

    async def close(self, seconds: float) -> None:
        """Let the runs stop at a safe point. After `seconds`, give up, which counts as a crash."""
        self.closing = True
        for owner in self._owners.values():
            owner.close()
        self.watch.notify_all()
        try:
            with anyio.move_on_after(seconds):
                while self._busy:
                    await self._idle.wait()
        finally:
            self.closed = True
            self.watch.notify_all()

    async def _attend(self, stack_id: str) -> None:
        requests = self._attended[stack_id]
        try:
            with self.watch.notifier(stack_id, "requests") as notifier:
                notified = True
                while requests and not self.closing:
                    submission = self._submissions[next(iter(requests))]
                    if lease := await self.store.claim(stack_id):
                        await self._own(lease, submission)
                    if requests and (lease or notified):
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

    def _finish(self, stack_id: str, request_ids: set[str]) -> None:
        for each in request_ids & self._attended[stack_id]:
            self._attended[stack_id].remove(each)
            del self._submissions[each]

    async def _own(self, lease: Lease, submission: Submission) -> None:
        """Load the stack and serve its inbox as its owner. Then release the lease."""
        stack_id = lease.stack_id

        def on_commit(writes: Writes) -> None:
            if writes.events:
                self.watch.notify(stack_id, "events")
            if writes.requests:
                self.watch.notify(stack_id, "requests")

        try:
            cache = submission.cache
            state = (cache and await cache.take_state(self.store)) or await self.load(stack_id)
            if state is None or self.closing:
                return
            with self.watch.notifier(stack_id, "requests") as notifier:
                self._owners[stack_id] = owner = Owner(
                    self.store,
                    lease,
                    state,
                    submission.config,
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
        except* LeaseLost:
            _log.warning("the stack %s was taken over by another engine", stack_id)
        finally:
            self._owners.pop(stack_id, None)
            with anyio.CancelScope(shield=True):
                await self.store.release(lease)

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
