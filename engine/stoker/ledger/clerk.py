"""One thread for one connection, on which the calls that have gathered share a transaction."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from stoker.ledger.tables import Connection

T = TypeVar("T")
Work = Callable[[Connection], Any]

_BATCH = 16
"""Their callers all go on in one turn of the loop, which must stay short."""


class _Call(NamedTuple):
    work: Work
    writing: bool
    answer: asyncio.Future[Any]


class Clerk:
    """Calls take effect in the order in which they were made, so many stacks share one sync.

    A call whose caller is cancelled is dropped, unless it has begun.
    """

    def __init__(self, transact: Callable[[Work, bool], Any]) -> None:
        self._transact = transact
        self.backlog = 0
        self._calls: deque[_Call] = deque()
        self._thread = ThreadPoolExecutor(1, "stoker-ledger")

    async def call(self, work: Callable[[Connection], T], writing: bool) -> T:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = loop.create_future()
        self._calls.append(_Call(work, writing, answer))
        self._thread.submit(self._serve, loop)
        self.backlog += 1
        try:
            return await answer
        finally:
            self.backlog -= 1

    async def alone(self, work: Callable[[], None]) -> None:
        """Run something that is no transaction, after the calls so far."""
        await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def dismiss(self) -> None:
        self._thread.shutdown(wait=False)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        taken = [self._calls.popleft() for _ in range(min(len(self._calls), _BATCH))]
        if batch := [call for call in taken if not call.answer.cancelled()]:
            loop.call_soon_threadsafe(_deliver, batch, self._outcomes(batch))

    def _outcomes(self, batch: Sequence[_Call]) -> list[Any]:
        writing = any(call.writing for call in batch)
        try:
            return list(self._transact(lambda db: [call.work(db) for call in batch], writing))
        except Exception as error:
            if len(batch) == 1:
                return [error]
        # All were rolled back, and one call's error must not be another's.
        return [outcome for call in batch for outcome in self._outcomes([call])]


def _deliver(batch: Sequence[_Call], outcomes: Sequence[Any]) -> None:
    for call, outcome in zip(batch, outcomes, strict=True):
        if call.answer.cancelled():
            continue
        if isinstance(outcome, Exception):
            call.answer.set_exception(outcome)
        else:
            call.answer.set_result(outcome)
