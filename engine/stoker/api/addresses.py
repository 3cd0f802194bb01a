"""Resolves `/stacks/NAME/ID` to a root stack and a path within it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from stoker import Conflict, Missing, StackInfo
from stoker.api.call import Call
from stoker.api.errors import Refusal, not_found, unsupported

STACK = "/stacks/{name}/{id}"
DELETED = "DELETE_COMPLETE"


class Address(NamedTuple):
    """Where a root or nested stack is: the ID of its root stack, and its path within that."""

    root: str
    path: str
    info: StackInfo
    gone: bool = False
    """True for a nested stack that was deleted or replaced, of which only events remain."""

    def member(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name

    @contextlib.contextmanager
    def conflict_if_in_progress(self) -> Iterator[None]:
        """Turn a `Conflict` into a 409 if the stack is in progress, so the client tries again."""
        try:
            yield
        except Conflict as error:
            if self.info.status.endswith("IN_PROGRESS"):
                raise Refusal(409, str(error), "ActionInProgress") from None
            raise


async def look_up(call: Call, name_or_id: str) -> Address:
    root, path = await call.tenant.locate(name_or_id)
    info = await call.tenant.stack(root, path, waiting=False)
    # A secret, such as a password or a signal URL, would let a reader do more than read.
    return Address(root, path, info.masked() if call.who.read_only else info)


async def addressed(call: Call, *, or_gone: bool = False) -> Address:
    """Return the stack that the URL names. A deleted one is found only with `or_gone`."""
    name, stack_id = call.params["name"], call.params["id"]
    with contextlib.suppress(Missing):
        stack = await look_up(call, stack_id)
        if (stack.info.name, stack.info.id) == (name, stack_id):
            if stack.info.status == DELETED and not or_gone:
                raise not_found(f'the stack "{name}" has been deleted', "EntityNotFound")
            return stack
        if stack.info.id == stack_id:
            or_gone = False  # the stack exists, under another name
    if or_gone and (former := await _find_deleted_nested(call, name, stack_id)):
        return former
    raise not_found(f'there is no stack "{name}" with the ID {stack_id}', "EntityNotFound")


async def _find_deleted_nested(call: Call, name: str, stack_id: str) -> Address | None:
    """Work out how a nested stack ended, from the events of its root stack.

    The root stack is found by name, because a nested stack's name starts with that of its root.
    """
    starts = [name[:at] for at, letter in enumerate(name[:256]) if letter == "-"]
    for root in reversed(await call.tenant.stacks(deleted=True, names=starts)):
        own, had_members = [], False
        async for event in call.tenant.events(root.id):
            had_members |= event.stack_id == stack_id
            if event.physical_id == stack_id:
                own.append(event)
        if own and had_members:
            last = own[-1]
            info = StackInfo(stack_id, name, last.status, created=own[0].time, updated=last.time)
            return Address(root.id, last.resource, info, gone=True)
    return None


async def addressed_root(call: Call, doing: str) -> Address:
    stack = await addressed(call)
    if stack.path:
        raise unsupported(f"{doing} a nested stack", f"ask that of its root stack, {stack.root}")
    return stack
