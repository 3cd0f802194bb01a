"""Runs each job as soon as it is ready, and starts a new task only when a job waits."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import anyio

from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

K = TypeVar("K", bound=Hashable)
Job = Callable[[], Awaitable[object]]


class WorkerPool:
    """Runs a queue of jobs on as few tasks as it can.

    Most jobs never wait, and a task for each would cost more than the job. So a worker takes one
    job after another, and keeps one spare worker ready for the moment that a job does wait.
    """

    def __init__(self, tasks: TaskGroup, run: RunContext) -> None:
        self._tasks, self._share, self._stopper = tasks, run.share, run.stopper
        self._queue: deque[Job] = deque()
        self._workers = 0
        self._has_spare = False
        self._idle: asyncio.Event | None = None

    def submit(self, job: Job) -> None:
        self._queue.append(job)
        self._keep_spare()

    async def idle(self) -> None:
        """Wait until no job is queued or running."""
        while self._workers:
            self._idle = self._idle or asyncio.Event()
            await self._idle.wait()

    def _keep_spare(self) -> None:
        if not self._has_spare:
            self._has_spare = True
            self._workers += 1
            self._tasks.start_soon(self._work)

    async def _work(self) -> None:
        if self._queue and self._share.must_wait():
            await self._share.wait()
        self._has_spare = False
        while self._queue and not self._stopper.is_stopping:
            job = self._queue.popleft()
            if self._queue:
                self._keep_spare()
            with only_exceptions():
                await job()
            if self._queue and self._share.must_wait():
                self._keep_spare()  # the spare continues in the run's next slice
                break
        self._workers -= 1
        if self._idle and not self._workers:
            self._idle.set()
            self._idle = None


class _Graph(Generic[K]):
    """The keys that are left to visit. With a pool, each key that is ready gets one job."""

    def __init__(
        self, requires: Mapping[K, Collection[K]], visit: Callable[[K], Awaitable[bool]]
    ) -> None:
        self._visit = visit
        self._unmet = dict.fromkeys(requires, 0)
        self._dependants: dict[K, list[K]] = {}
        for key, needed in requires.items():
            for each in needed:
                if each in requires:
                    self._unmet[key] += 1
                    self._dependants.setdefault(each, []).append(key)
        self.ready = deque(key for key, count in self._unmet.items() if not count)
        self.left = len(requires)

    async def advance(self, pool: WorkerPool | None = None) -> None:
        """Visit the first key that is ready."""
        key = self.ready.popleft()
        if await self._visit(key):
            self.left -= 1
            for dependant in self._dependants.pop(key, ()):
                self._unmet[dependant] -= 1
                if not self._unmet[dependant]:
                    self.ready.append(dependant)
                    if pool:
                        pool.submit(partial(self.advance, pool))


async def run_graph(
    requires: Mapping[K, Collection[K]],
    visit: Callable[[K], Awaitable[bool]],
    run: RunContext,
    *,
    waits: bool = True,
) -> bool:
    """Visit each key once the keys that it requires have been visited with success.

    A requirement that is not itself a key counts as met. The result says whether all succeeded.
    """
    graph, share, stopper = _Graph(requires, visit), run.share, run.stopper
    # Tasks gain nothing for a chain, or where no visit waits.
    while graph.ready and (len(graph.ready) == 1 or not waits) and not stopper.is_stopping:
        await graph.advance()
        if share.must_wait():
            await share.wait()
    if graph.ready and not stopper.is_stopping:
        async with anyio.create_task_group() as tasks:
            pool = WorkerPool(tasks, run)
            job = partial(graph.advance, pool)
            for _ in graph.ready:
                pool.submit(job)
    return not graph.left
