"""Runs one connection on a thread of its own, where waiting calls share a transaction."""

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
"""The most calls in one transaction. Their callers all resume in one turn of the loop."""
_IDLE_SECONDS = 10


class _Call(NamedTuple):
    work: Work
    writing: bool
    answer: asyncio.Future[Any]


class ConnectionThread:
    """Runs calls in the order in which they were made, in batches that share one disk sync.

    A call whose caller is cancelled is dropped, unless it has begun.
    """

    def __init__(self, transact: Callable[[Work, bool], Any]) -> None:
        self._transact = transact
        self.backlog = 0
        self._calls: deque[_Call] = deque()
        # An executor would not do: it takes no work after a fork, or once the main thread has
        # ended.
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
        """Run a function outside any transaction, after the calls that were made before it."""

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
        """Queue a job for the thread, and do not wait for it."""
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
        # The whole batch was rolled back. Run each call alone, so that it gets only its own error.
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
