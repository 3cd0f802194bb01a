"""Finds the deployments whose server has its feed where their own clients cannot write."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from stoker.converge.plan import Op
from stoker.converge.planner.signals import mailbox_scope, uses_mailboxes
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import NestedStackValue, ObjectValue, ResourceValue
from stoker.plugin import Busy, NotYetKnown
from stoker.plugin.struct import build


async def new_feed_scope(run: RunContext, node: Node, desired: Desired) -> str:
    """Return where a new machine's feed would be, or empty text if it may have none."""
    with contextlib.suppress(NotYetKnown, Busy):
        if uses_mailboxes(desired.type.cls, desired.values):
            return await mailbox_scope(run, node.stack.address.stack_id) or ""
    return ""


async def distant_feed(run: RunContext, node: Node, desired: Desired, choice: Choice) -> str:
    """Say why a change could not reach its machine's feed, or return empty text."""
    cls = desired.type.cls
    if choice.decision.op is Op.IMPORT or not cls.implements("deploys_to"):
        return ""
    try:
        if not (run.store and (machine := build(cls, desired.values).deploys_to())):
            return ""
        found = await run.store.keyed(f"feed:{machine}", run.stack.namespace)
        scopes: Iterator[str] = (each.row.data["feed"]["scope"] for each in found)
    except NotYetKnown:
        scopes = _new_feeds_before(node.stack, node.name)
    if not (first := next(scopes, "")):
        return ""
    with contextlib.suppress(Busy):
        reachable = ("", await mailbox_scope(run, node.stack.address.stack_id))
        if first not in reachable and not any(each in reachable for each in scopes):
            return (
                f"its server polls the object store in {first}, which it cannot write to; put it "
                "in a stack with the server's region and credentials"
            )
    return ""


def _new_feeds_before(stack: StackContext, name: str) -> Iterator[str]:
    """Yield the feed's scope for each machine that an unknown ID could be that of."""
    names, seen = [name], {name}
    for each in names:
        for earlier in stack.requires(each):
            if earlier not in seen:
                seen.add(earlier)
                names.append(earlier)
                yield from _new_feeds_in(stack.resources.get(earlier))
    if stack.parent:
        yield from _new_feeds_before(stack.parent, stack.address.prefix.split("/")[-2])


def _new_feeds_in(value: ResourceValue | None) -> Iterator[str]:
    if isinstance(value, NestedStackValue):
        for member in value.members.values():
            yield from _new_feeds_in(member)
    elif not isinstance(value, ObjectValue):
        yield ""  # a nested stack whose members are not known yet
    elif value.cls.traits.polls:
        yield value.feed_scope  # which is empty for a machine that exists
