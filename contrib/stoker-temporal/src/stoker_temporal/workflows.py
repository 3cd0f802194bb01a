"""The Temporal workflows. No argument, message or result holds more than a stack's ID.

The names here are stored in the histories of running workflows, so they must never change.
"""

from __future__ import annotations

from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy

TASK_QUEUE = "stoker"
CONVERGE, FIND_UNFINISHED, WAKE = "converge", "find_unfinished", "wake"

HEARTBEAT_TIMEOUT = timedelta(seconds=30)
"""Heartbeats are most of what a waiting stack costs, so a shorter one is dear."""
_NO_LIMIT = timedelta(days=3650)  # a run's own timeout is in the ledger, with its goal
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=30))
_CALL_TIMEOUT = timedelta(seconds=10)


@workflow.defn(name="stoker.stack")
class StackWorkflow:
    """Keeps one worker on a root stack while it has open requests, and then ends."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """There is a new request. The activity may already have taken its last look."""
        self._woken = True

    @workflow.run
    async def run(self, stack_id: str) -> None:
        while True:
            self._woken = False
            converging = workflow.start_activity(
                CONVERGE,
                stack_id,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRY,
            )
            await workflow.wait_condition(lambda: converging.done() or _history_is_long())  # noqa: B023
            if _history_is_long():  # the run belongs to its engine, and goes on meanwhile
                workflow.continue_as_new(stack_id)
            await converging
            if not self._woken:
                return


@workflow.defn(name="stoker.sweep")
class SweepWorkflow:
    """Looks for open requests, and then sleeps.

    Every worker keeps trying to start it. While it sleeps it holds its workflow ID, so only one
    sweep runs in each period.
    """

    @workflow.run
    async def run(self, seconds: float) -> None:
        await workflow.execute_activity(
            FIND_UNFINISHED,
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=_RETRY,
        )
        await workflow.sleep(seconds)


def _history_is_long() -> bool:
    return workflow.info().is_continue_as_new_suggested()


async def start_stack(temporal: Client, task_queue: str, stack_id: str, *, wake: bool) -> None:
    """Start a stack's workflow. One that is running is told to look again, or is left alone."""
    await temporal.start_workflow(
        StackWorkflow.run,
        stack_id,
        id=f"{task_queue}/stack/{stack_id}",
        task_queue=task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        start_signal=WAKE if wake else None,
        rpc_timeout=_CALL_TIMEOUT,
    )


async def start_sweep(temporal: Client, task_queue: str, seconds: float) -> None:
    await temporal.start_workflow(
        SweepWorkflow.run,
        seconds,
        id=f"{task_queue}/sweep",
        task_queue=task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        rpc_timeout=_CALL_TIMEOUT,
    )
