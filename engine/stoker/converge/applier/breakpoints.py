"""Holds a resource at a hook of the environment until someone clears it."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.converge.runtime.context import Site
from stoker.errors import Conflict
from stoker.ledger.records import Row

AFTERWARDS = ("post-create", "post-update")
"""The hooks that outlast a new goal, since the action that they follow is not made again."""


def lasting(waiting: Mapping[str, str]) -> dict[str, str]:
    return {path: hook for path, hook in waiting.items() if hook in AFTERWARDS}


async def hold(site: Site, row: Row, hook: str) -> None:
    stack, path = site.stack, site.state.path(row)
    if f"{hook}:{path}" in stack.cleared:
        return
    stack.waiting = {**stack.waiting, path: hook}
    site.state.put_stack()
    site.note(row, f"waiting at {hook}; go on with `stoker clear-hook {stack.name} {path}`")
    with site.sleeper([f"hook:{path}"]) as sleeper:
        while stack.waiting.get(path) == hook:
            await sleeper.sleep(None)
    if site.pace.stopping:
        await site.sleep(0)


def clear(site: Site, path: str, hook: str | None) -> None:
    stack = site.stack
    if path not in stack.waiting or hook not in (None, stack.waiting[path]):
        raise Conflict(f"{path} is not waiting at {hook or 'a hook'}")
    waiting = dict(stack.waiting)
    hook = waiting.pop(path)
    stack.waiting, stack.cleared = waiting, [*stack.cleared, f"{hook}:{path}"]
    site.state.put_stack()
    for row in site.state.at(path)[:1]:
        site.note(row, f"{hook} was cleared")
    site.wake(f"hook:{path}")
