"""The engine's verbs, for a process that asks for work and does none."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from stoker import Engine, PostgresStore, Tenant
from temporalio.client import Client
from temporalio.service import RPCError

from stoker_temporal.workflows import TASK_QUEUE, start_stack

_log = logging.getLogger("stoker.temporal")


class Fleet(Engine):
    """An `Engine` whose runs are carried out by workers. Its tenants' runs are too.

    It plans, commits each request to the ledger, and then wakes the stack's workflow. If it dies
    in between, or Temporal is down, the workers' next sweep finds the request.

    Args:
        store: The ledger that the workers use.
        temporal: A connection to the Temporal namespace that they poll.
        task_queue: The name of the fleet.
        options: For `Engine`, all but `work` and `resume`.
    """

    def __init__(
        self,
        store: PostgresStore,
        temporal: Client,
        *,
        task_queue: str = TASK_QUEUE,
        **options: Any,
    ) -> None:
        self._temporal, self._task_queue = temporal, task_queue
        ledger = cast(PostgresStore, _Announcing(store, self._wake))
        super().__init__(ledger, work=False, resume=False, **options)
        self._announce_taking_up(self)

    def tenant(self, namespace: str, **terms: Any) -> Tenant:
        tenant = super().tenant(namespace, **terms)
        self._announce_taking_up(tenant)
        return tenant

    def _announce_taking_up(self, verbs: Engine | Tenant) -> None:
        """These two may post nothing, and must not leave an interrupted run to the next sweep."""

        async def wake_after(verb: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            if run := await verb(*arguments, **keywords):
                await self._wake(run.stack_id)
            return run

        for name in ("attend", "recover"):
            setattr(verbs, name, partial(wake_after, getattr(verbs, name)))

    async def _wake(self, stack_id: str) -> None:
        try:
            await start_stack(self._temporal, self._task_queue, stack_id, wake=True)
        except RPCError as error:
            # To raise would say that nothing had changed, but the request is committed.
            _log.warning("the stack %s waits for a sweep, since Temporal said: %s", stack_id, error)


class _Announcing:
    """A store that says when it has taken a request. Every verb of every tenant ends in `post`."""

    def __init__(self, store: PostgresStore, announce: Callable[[str], Awaitable[None]]) -> None:
        self._store, self._announce = store, announce

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def post(self, *arguments: Any, **keywords: Any) -> Any:
        request = await self._store.post(*arguments, **keywords)
        await self._announce(request.stack_id)
        return request
