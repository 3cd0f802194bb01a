"""One thread for one connection, on which the calls that have gathered share a transaction."""

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from stoker.ledger.tables import Connection

T = TypeVar("T")
Work = Callable[[Connection], Any]
_Answer = tuple[asyncio.Future[Any], Any]
"""A caller's future, and its result or error."""

_BATCH = 16
"""Their callers all go on in one turn of the loop, which must stay short."""
_IDLE_SECONDS = 10


class _Call(NamedTuple):
    work: Work
    writing: bool
    answer: asyncio.Future[Any]


class ConnectionThread:
    """Calls take effect in the order in which they were made, so many stacks share one sync.

    A call whose caller is cancelled is dropped, unless it has begun.
    """

    def __init__(self, transact: Callable[[Work, bool], Any]) -> None:
        self._transact = transact
        self.backlog = 0
        self._calls: deque[_Call] = deque()
        # Not an executor, which takes no work after a fork, or once the main thread has ended.
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    async def call(self, work: Callable[[Connection], T], writing: bool) -> T:
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.append(_Call(work, writing, answer))
        self.submit(self._serve)
        self.backlog += 1
        try:
            return await answer
        finally:
            self.backlog -= 1

    async def call_without_transaction(self, work: Callable[[], object]) -> None:
        """Run something that is no transaction, after the calls so far."""

        def job() -> None:
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            _send([(answer, outcome)])

        answer = asyncio.get_running_loop().create_future()
        self.submit(job)
        await answer

    def submit(self, job: Callable[[], None]) -> None:
        """As `call_without_transaction`, but nobody waits for it."""
        with self._starting:
            self._jobs.put(job)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="stoker-ledger", daemon=True)
                self._thread.start()

    def stop_when_idle(self) -> None:
        """Let the thread end, if nothing is left to do. A later call starts another."""
        self._jobs.put(None)

    def _run(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                while job := self._jobs.get(timeout=_IDLE_SECONDS):
                    job()
            with self._starting:
                if self._jobs.empty():
                    self._thread = None
                    return

    def _serve(self) -> None:
        taken = [self._calls.popleft() for _ in range(min(len(self._calls), _BATCH))]
        _send(self._answers(taken))

    def _answers(self, calls: Sequence[_Call]) -> list[_Answer]:
        if not (batch := [call for call in calls if not call.answer.cancelled()]):
            return []
        writing = any(call.writing for call in batch)
        try:
            return list(
                self._transact(lambda db: [(call.answer, call.work(db)) for call in batch], writing)
            )
        except Exception as error:
            if len(batch) == 1:
                return [(batch[0].answer, error)]
        # All were rolled back, and one call's error must not be another's.
        return [each for call in batch for each in self._answers([call])]


def _send(answers: Sequence[_Answer]) -> None:
    for loop in {future.get_loop() for future, _ in answers}:
        its_own = [each for each in answers if each[0].get_loop() is loop]
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_deliver, its_own)


def _deliver(answers: Sequence[_Answer]) -> None:
    for future, outcome in answers:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
