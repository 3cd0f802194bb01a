"""Starts the run of a new goal, once it is that stack's turn and a person has agreed."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

import anyio

from stoker.cli import consent
from stoker.errors import Conflict, Missing, StalePlan
from stoker.render.text import clean, timestamp

if TYPE_CHECKING:
    from stoker import Engine, Plan, Run, RunInfo
    from stoker.cli.invocation import Invocation


class Turn:
    """The wait for the runs that are in flight on one stack."""

    def __init__(self, cli: Invocation, engine: Engine, stack: str, timeout: float | None) -> None:
        self._cli, self._engine, self._stack = cli, engine, stack
        self._seconds_left = timeout or math.inf

    async def wait(self) -> bool:
        """Wait until no engine is working on the stack, and return whether one was."""
        try:
            info = await self._engine.stack(self._stack)
        except Missing:
            return False
        if info.interrupted or not info.status.endswith("_IN_PROGRESS"):
            return False
        whose = "the run that creates it"
        if info.run:
            whose = _described(await (await self._engine.run(info.run)).info())
        self._cli.print_stderr(
            [clean(f"{info.name} is busy with {whose}; waiting (--take-over would stop it)")]
        )
        began = anyio.current_time()
        with anyio.move_on_after(self._seconds_left) as scope:
            async for _ in self._engine.events(info.id, after=info.cursor, follow=True):
                pass
        if scope.cancelled_caught:
            raise Conflict(f"the time ran out while {info.name} was busy with {whose}")
        self._seconds_left -= anyio.current_time() - began
        return True


def _described(run: RunInfo) -> str:
    why = f' ("{run.message}")' if run.message else ""
    return f"the {run.verb} that {run.actor or 'someone'} began at {timestamp(run.created)}{why}"


async def start_planned(
    cli: Invocation,
    engine: Engine,
    make_plan: Callable[[], Awaitable[Plan]],
    turn: Turn | None,
    options: Mapping[str, Any],
    *,
    asks: bool,
    keeps_existing: bool = False,
) -> Run:
    """Make a plan and start it. With no `turn`, it takes the place of any run in flight."""
    while True:
        while turn and await turn.wait():
            pass
        plan = await make_plan()
        if turn and await turn.wait():
            continue
        exact = False
        if asks and plan.destroys:
            consent.require(cli, plan, can_be_saved=plan.action != "ROLLBACK")
            # The plan must still be what the person saw. A stack in progress changes too fast to
            # be held to that.
            exact = bool(turn) or "PROGRESS" not in (await engine.stack(plan.stack_id)).status
        try:
            return await engine.start(
                plan,
                exact=exact,
                only_listed=asks,
                if_unchanged=bool(turn) and not exact,
                # With --existing, a newer revision would be undone.
                if_revision=(plan.base_revision or None) if keeps_existing else None,
                **options,
            )
        except StalePlan:
            if exact and not (turn and await turn.wait()):
                raise


async def start_saved(
    engine: Engine, plan: Plan, turn: Turn | None, options: Mapping[str, Any]
) -> Run:
    """Start a saved plan, if it still holds when the stack's turn comes."""
    while True:
        while turn and await turn.wait():
            pass
        try:
            return await engine.start(plan, exact=True, **options)
        except StalePlan:
            if not (turn and await turn.wait()):
                raise
