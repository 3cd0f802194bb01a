"""Finds the runs whose engine has died or shut down, and resumes them."""

from __future__ import annotations

import contextlib
import inspect
import logging
from collections.abc import Awaitable, Callable

import anyio

from stoker.converge.runtime.status import explain
from stoker.engine import submit
from stoker.engine.namespace import Namespace
from stoker.engine.stacks import Stacks
from stoker.errors import StoreError
from stoker.ledger.records import Stack

_log = logging.getLogger("stoker")

Resume = Callable[[str], Stacks | Awaitable[Stacks | None] | None]

_ANSWER_SECONDS = 30
_SENDERS_POLLS = 5
"""A live engine that has just posted a request claims its stack within this many polls."""


class Takeover:
    """Resumes an engine's own namespace or, with `resume`, each one that has a tenant."""

    def __init__(self, own: Namespace, resume: Resume | None) -> None:
        self._own, self._store, self._resume = own, own.store, resume
        self._warned: set[str] = set()

    async def at_start(self) -> None:
        await self._take_over(await self._ownerless())

    async def sweep(self, interval: float) -> None:
        """Take over from engines that have died since this one started."""
        while True:
            await anyio.sleep(interval)
            with contextlib.suppress(StoreError):
                if suspects := {each.id for each in await self._ownerless()}:
                    # Its sender has the right clients, and may be about to claim it.
                    await anyio.sleep(_SENDERS_POLLS * self._store.poll_interval)
                    await self._take_over([s for s in await self._ownerless() if s.id in suspects])

    async def _ownerless(self) -> list[Stack]:
        return [
            stack
            for stack in await self._store.unfinished(None)
            if not (self._own.dispatcher.is_attending(stack.id) or stack.id in self._warned)
            if not await self._store.is_owned(stack.id)
        ]

    async def _take_over(self, stacks: list[Stack]) -> None:
        for stack in stacks:
            try:
                if space := await self._space_for(stack):
                    await submit.take_over(space, stack)
            except Exception as error:  # one stack's trouble must not keep the others waiting
                _log.warning("%s was not resumed: %s", stack.name, explain(error))

    async def _space_for(self, stack: Stack) -> Namespace | None:
        if self._resume:
            with anyio.fail_after(_ANSWER_SECONDS):
                answer = self._resume(stack.namespace)
                tenant = await answer if inspect.isawaitable(answer) else answer
            return tenant._space if tenant else None
        if stack.namespace == self._own.name:
            return self._own
        self._warned.add(stack.id)
        _log.warning(
            "the stack %s/%s has an interrupted run, which this engine will not resume; "
            "give Engine a `resume` function that returns the namespace's tenant",
            stack.namespace,
            stack.name,
        )
        return None
