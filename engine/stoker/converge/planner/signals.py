"""Finds the resources that would wait for a signal which nothing could send."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from stoker.converge.plan import Op
from stoker.converge.resource.scopes import session_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.values import ObjectValue
from stoker.plugin import Busy, Json, Mailboxes, NotYetKnown, Refused, Resource
from stoker.plugin.struct import build

_NO_SERVER = (
    "no server takes signals for this state; start `stoker serve` on it, or give the engine a "
    "signal_url"
)


async def may_get_url(run: RunContext) -> bool:
    """Whether a new resource may get a signal URL. An engine that does no work cannot tell."""
    return not run.config.works or bool(await run.new_signal_url("-"))


async def mailbox_scope(run: RunContext, stack_id: str) -> str | None:
    """Return where the members of a stack have their mailboxes, or None if they can have none."""
    try:
        with run.question_deadline():
            mailboxes = session_of(run, stack_id).client(Mailboxes)
            return str(await run.config.calls.run("scope", mailboxes.scope))
    except Refused:
        return None


def uses_mailboxes(cls: type[Resource], values: Mapping[str, Json]) -> bool:
    return cls.implements("uses_mailboxes") and build(cls, values).uses_mailboxes()


async def may_get_mailbox(
    run: RunContext, node: Node, cls: type[Resource], values: Mapping[str, Json]
) -> bool:
    """Whether a resource in a node's stack may reach its guest through the cloud, with no URL."""
    with contextlib.suppress(NotYetKnown, Busy):
        stack_id = node.stack.address.stack_id
        return uses_mailboxes(cls, values) and await mailbox_scope(run, stack_id) is not None
    return True


async def _may_have_feed(run: RunContext, node: Node, guest: ObjectValue) -> bool:
    """A server that was made with a feed has a key in the index."""
    is_fed = guest.row is None or bool(guest.row.index_keys)
    return is_fed and await may_get_mailbox(run, node, guest.cls, guest.inputs[0])


async def missing_url(run: RunContext, node: Node, desired: Desired, choice: Choice) -> str:
    """Say why a change needs a signal URL that there will not be, or return empty text."""
    cls = desired.type.cls
    if cls.traits.ignores_properties:
        return ""
    for value, attribute in node.missing_urls:
        # A wait condition, or a template on the way to one, needs only its handle's identity.
        is_identity = attribute == value.cls.traits.reference and cls.traits.effect_free
        if is_identity or not (choice.is_new or value.row is None):
            continue
        name = next((k for k, each in node.stack.resources.items() if each is value), "")
        if not await may_get_url(run):
            return f'it reads the signal URL of "{name}", but {_NO_SERVER}'
        return f'it reads the signal URL of "{name}", which was made with none; replace that too'
    guests = [
        each for each in node.after if isinstance(each, ObjectValue) and each.cls.traits.polls
    ]
    has_url = not choice.is_new and choice.row and choice.row.signal_url
    if guests and not has_url and choice.decision.op is not Op.IMPORT:
        with contextlib.suppress(NotYetKnown):
            if build(cls, desired.values).awaits_signal() and not await may_get_url(run):
                if not await may_get_mailbox(run, node, cls, desired.values):
                    return f"it waits for a signal from its server, but {_NO_SERVER}"
                if not any([await _may_have_feed(run, node, each) for each in guests]):
                    return f"its server does not poll the object store, and {_NO_SERVER}"
    return ""
