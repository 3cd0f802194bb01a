"""An engine that works on the stacks that Temporal hands it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from stoker import Engine, Missing, PostgresStore, StokerError, Tenant
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from stoker_temporal import workflows
from stoker_temporal.workflows import HEARTBEAT_TIMEOUT, TASK_QUEUE

_log = logging.getLogger("stoker.temporal")

_HEARTBEAT_INTERVAL = HEARTBEAT_TIMEOUT / 2


@contextlib.asynccontextmanager
async def working(
    store: PostgresStore,
    temporal: Client,
    *,
    task_queue: str = TASK_QUEUE,
    stacks: int = 100,
    sweep: float = 60.0,
    tenant: Callable[[Engine, str], Tenant] | None = None,
    **options: Any,
) -> AsyncIterator[None]:
    """Be one of a fleet's workers for as long as the block lasts.

    Leaving hands its stacks back to Temporal, and lets the handlers in flight finish.

    Args:
        store: The fleet's ledger. It is closed on leaving.
        temporal: A connection to the fleet's Temporal namespace.
        task_queue: The name of the fleet.
        stacks: How many it works on at once. One that is only waiting counts too.
        sweep: Seconds between the fleet's looks for requests that Temporal never heard of.
        tenant: Gives the terms on which the stacks of a namespace are run. By default only the
            engine's own namespace has the worker's credentials.
        options: For `Engine`, all but `work`, `wake` and `resume`.
    """
    if stacks < 1 or sweep <= 0:
        raise ValueError("stacks and sweep must each be more than 0")
    tenant = tenant or partial(_default_tenant, options.get("namespace", "default"))
    async with Engine(store, work=True, resume=False, **options) as engine:
        await engine.unfinished()  # a worker that cannot read the ledger must not take any stack
        activities = _Activities(engine, temporal, task_queue, tenant)
        worker = Worker(
            temporal,
            task_queue=task_queue,
            workflows=[workflows.StackWorkflow, workflows.SweepWorkflow],
            activities=[activities.converge, activities.find_unfinished],
            # The sandbox would import the engine again for each workflow, to guard a dozen lines.
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=stacks,
            max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
        )
        try_start_sweep = partial(_try_start_sweep, temporal, task_queue, sweep)
        async with worker, _repeating(try_start_sweep, sweep / 2):
            await try_start_sweep()
            yield


def _default_tenant(own_namespace: str, engine: Engine, namespace: str) -> Tenant:
    return engine.tenant(namespace, share_credentials=namespace == own_namespace)


class _Activities:
    """The Temporal activities of one worker."""

    def __init__(
        self,
        engine: Engine,
        temporal: Client,
        task_queue: str,
        tenant: Callable[[Engine, str], Tenant],
    ) -> None:
        self._engine, self._tenant = engine, tenant
        self._temporal, self._queue = temporal, task_queue

    @activity.defn(name=workflows.CONVERGE)
    async def converge(self, stack_id: str) -> None:
        """Carry out a stack's open requests. A failed run is recorded in the ledger, not raised."""
        async with _attempt(f"the stack {stack_id}"):
            try:
                namespace = await self._engine.namespace_of(stack_id)
            except Missing:
                _log.warning("there is no stack %s; is this the ledger of its client?", stack_id)
                return
            tenant = self._tenant(self._engine, namespace)
            while run := await tenant.attend(stack_id):
                await run.wait()

    @activity.defn(name=workflows.FIND_UNFINISHED)
    async def find_unfinished(self) -> None:
        async with _attempt("the sweep"):
            for stack_id in await self._engine.unfinished():
                # To begin again at each slow call might never reach the end of a long list.
                with contextlib.suppress(RPCError):
                    await workflows.start_stack(self._temporal, self._queue, stack_id, wake=False)


@contextlib.asynccontextmanager
async def _attempt(subject: str) -> AsyncIterator[None]:
    """Send heartbeats, and keep all of an error but its class out of Temporal's history."""

    async def beat() -> None:
        activity.heartbeat()

    try:
        async with _repeating(beat, _HEARTBEAT_INTERVAL.total_seconds()):
            yield
    except Exception as error:
        expected = isinstance(error, StokerError | RPCError)
        _log.warning("%s will be tried again: %s", subject, error, exc_info=not expected)
        raise ApplicationError("see the worker's log", type=type(error).__name__) from None


async def _try_start_sweep(temporal: Client, task_queue: str, seconds: float) -> None:
    try:
        await workflows.start_sweep(temporal, task_queue, seconds)
    except RPCError as error:
        _log.warning("no sweep was started, since Temporal said: %s", error)


@contextlib.asynccontextmanager
async def _repeating(call: Callable[[], Awaitable[None]], seconds: float) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await anyio.sleep(seconds)
            await call()

    failure = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(repeat)
        try:
            yield
        except Exception as error:  # or it would come out wrapped in a group
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure
