"""Holds a resource at a hook of the environment until someone clears it."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.converge.runtime.context import RunContext
from stoker.errors import Conflict
from stoker.ledger.records import Row

AFTERWARDS = ("post-create", "post-update")
"""The hooks that outlast a new goal, since the action that they follow is not made again."""


def lasting(waiting: Mapping[str, str]) -> dict[str, str]:
    return {path: hook for path, hook in waiting.items() if hook in AFTERWARDS}


async def hold(run: RunContext, row: Row, hook: str) -> None:
    stack, path = run.stack, run.state.path(row)
    if f"{hook}:{path}" in stack.cleared:
        return
    stack.waiting = {**stack.waiting, path: hook}
    run.state.put_stack()
    run.note(row, f"waiting at {hook}; go on with `stoker clear-hook {stack.name} {path}`")
    with run.sleeper([f"hook:{path}"]) as sleeper:
        while stack.waiting.get(path) == hook:
            await sleeper.sleep(None)
    if run.share.stopping:
        await run.sleep(0)


def clear(run: RunContext, path: str, hook: str | None) -> None:
    stack = run.stack
    if path not in stack.waiting or hook not in (None, stack.waiting[path]):
        raise Conflict(f"{path} is not waiting at {hook or 'a hook'}")
    waiting = dict(stack.waiting)
    hook = waiting.pop(path)
    stack.waiting, stack.cleared = waiting, [*stack.cleared, f"{hook}:{path}"]
    run.state.put_stack()
    for row in run.state.at(path)[:1]:
        run.note(row, f"{hook} was cleared")
    run.wake(f"hook:{path}")
