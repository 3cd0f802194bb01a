"""Finds the runs whose engine has died or shut down, and resumes them."""

from __future__ import annotations

import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from stoker.converge.runtime.status import explain
from stoker.engine import submit
from stoker.engine.namespace import Namespace
from stoker.engine.stacks import Stacks
from stoker.errors import StoreError
from stoker.ledger.records import Stack

_log = logging.getLogger("stoker")

Resume = Callable[[str], Stacks | Awaitable[Stacks | None] | None]

_ANSWER_SECONDS = 30
_START_SECONDS = 5
"""An engine's start waits this long for its first takeovers, which then go on beside it."""
_SENDERS_POLLS = 5
"""A live engine that has just posted a request claims its stack within this many polls."""


async def _take_over_one(space: Namespace, stack: Stack) -> None:
    try:
        await submit.take_over(space, stack)
    except Exception as error:  # one stack's trouble must not keep the others waiting
        _log.warning("%s was not resumed: %s", stack.name, explain(error))


class Takeover:
    """Resumes an engine's own namespace or, with `resume`, each one that has a tenant."""

    def __init__(self, own: Namespace, resume: Resume | None, tasks: TaskGroup) -> None:
        self._own, self._store, self._resume, self._tasks = own, own.store, resume, tasks
        self._warned: set[str] = set()
        self._asking: dict[str, anyio.Event] = {}
        """For each namespace that is being taken over, the event of the end of that."""

    async def at_start(self) -> None:
        self._take_over(await self._ownerless())
        with anyio.move_on_after(_START_SECONDS):
            for ended in list(self._asking.values()):
                await ended.wait()

    async def sweep(self, interval: float) -> None:
        """Take over from engines that have died since this one started."""
        while True:
            await anyio.sleep(interval)
            with contextlib.suppress(StoreError):
                if suspects := {each.id for each in await self._ownerless()}:
                    # Its sender has the right clients, and may be about to claim it.
                    await anyio.sleep(_SENDERS_POLLS * self._store.poll_interval)
                    self._take_over([s for s in await self._ownerless() if s.id in suspects])

    async def _ownerless(self) -> list[Stack]:
        return [
            stack
            for stack in await self._store.unfinished(None)
            if not self._own.dispatcher.is_attending(stack.id)
            if self._resume or stack.id not in self._warned
            if not await self._store.is_owned(stack.id)
        ]

    def _take_over(self, stacks: list[Stack]) -> None:
        """Give each namespace a task, so that a slow answer for one holds up no other."""
        for namespace in dict.fromkeys(each.namespace for each in stacks):
            if namespace not in self._asking:
                self._asking[namespace] = anyio.Event()
                own = [each for each in stacks if each.namespace == namespace]
                self._tasks.start_soon(self._take_over_in, namespace, own)

    async def _take_over_in(self, namespace: str, stacks: list[Stack]) -> None:
        try:
            space = await self._space_of(namespace)
            for stack in stacks:
                if not space:
                    self._warn(stack)
                elif not self._own.dispatcher.closing:
                    await _take_over_one(space, stack)
        except Exception as error:
            _log.warning("the stacks of %s were not resumed: %s", namespace, explain(error))
        finally:
            self._asking.pop(namespace).set()

    async def _space_of(self, namespace: str) -> Namespace | None:
        if not self._resume:
            return self._own if namespace == self._own.name else None
        with anyio.fail_after(_ANSWER_SECONDS):
            answer = self._resume(namespace)
            tenant = await answer if inspect.isawaitable(answer) else answer
        return tenant._space if tenant else None

    def _warn(self, stack: Stack) -> None:
        if stack.id not in self._warned:
            self._warned.add(stack.id)
            _log.warning(
                "the stack %s/%s has an interrupted run, which this engine will not resume; "
                "give Engine a `resume` function that returns the namespace's tenant",
                stack.namespace,
                stack.name,
            )
