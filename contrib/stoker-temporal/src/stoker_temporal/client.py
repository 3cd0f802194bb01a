"""`Fleet`, an engine that submits requests for workers to carry out."""

from __future__ import annotations

import logging
from typing import Any

from stoker import Engine, PostgresStore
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
        options: For `Engine`, all but `work`, `wake` and `resume`.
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
        super().__init__(store, work=False, wake=self._start_workflow, resume=False, **options)

    async def _start_workflow(self, stack_id: str) -> None:
        try:
            await start_stack(self._temporal, self._task_queue, stack_id, wake=True)
        except RPCError as error:
            _log.warning("the stack %s waits for a sweep, since Temporal said: %s", stack_id, error)
