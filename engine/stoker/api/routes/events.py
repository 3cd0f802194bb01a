"""Lists and shows a stack's events."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from stoker import Conflict, Event, Missing
from stoker.api import listing
from stoker.api.addresses import STACK, Address, addressed
from stoker.api.call import Call, Endpoint, link, off_loop_if_many, timestamp
from stoker.api.errors import not_found
from stoker.api.listing import action_of, state_of
from stoker.api.routes.resources import RESOURCE, members
from stoker.plugin import Json

_STACK_TYPE = "OS::Heat::Stack"
_FEW = 16
_PREFIX = 24
"""An event's ID is this many characters of its root stack's ID, followed by its cursor.

That makes it look like a UUID.
"""
_OWN = 1 << 47
"""A bit that is set in the ID of a nested stack's own event.

That event has the same cursor as the event of the resource that holds the nested stack.
"""
_HOOK = re.compile(
    r"waiting at (?P<held>(?:pre|post)-(?P<action>[a-z]+));|(?P<cleared>\S+) was cleared$"
)

_FILTERS: listing.Filters[Event] = {
    "resource_name": lambda each: [_name(each)],
    "resource_type": lambda each: [each.type],
    "resource_action": lambda each: [action_of(each.status)],
    "resource_status": lambda each: [each.status, state_of(each.status)],
}
_SORT_KEYS: Mapping[str, Callable[[Event], Any]] = {
    "event_time": lambda each: each.cursor,
    "id": lambda each: each.cursor,
    **dict.fromkeys(("resource_name", "logical_resource_id"), lambda each: _name(each)),
    "physical_resource_id": lambda each: each.physical_id,
    "resource_type": lambda each: each.type,
    "resource_status": lambda each: each.status,
    "resource_status_reason": lambda each: _reason(each),
}


def _name(event: Event) -> str:
    return event.resource.rpartition("/")[2]


def _id(stack: Address, event: Event) -> str:
    is_own = event.physical_id == event.stack_id != stack.root
    return f"{stack.root[:_PREFIX]}{event.cursor | _OWN * is_own:012x}"


def _cursor(stack: Address, event_id: str) -> int:
    if not re.fullmatch(f"{re.escape(stack.root[:_PREFIX])}[0-9a-f]{{12}}", event_id):
        raise not_found(f'the stack "{stack.info.name}" has no event {event_id}')
    return int(event_id[_PREFIX:], 16) & ~_OWN


def _as_own(event: Event, name: str, stack_id: str) -> Event:
    own = event._replace(resource=name, type=_STACK_TYPE, stack_id=stack_id)
    if event.kind == "status" and not event.reason and state_of(event.status) == "IN_PROGRESS":
        return own._replace(reason=f"Stack {action_of(event.status)} started")
    return own


def _as_seen_from(stack: Address, event: Event, depth: int) -> Event | None:
    """Return the event as this stack shows it, or None if it is not within `depth` of it."""
    info = stack.info
    if event.resource == stack.path:
        # A nested stack's own events are those of the resource that holds it.
        if stack.path and event.physical_id != info.id:
            return None
        return _as_own(event, info.name, info.id)
    if not event.resource.startswith(stack.member("")):
        return None
    below = len(_parent_names(stack, event))
    return event if below <= depth and (below or event.stack_id == info.id) else None


def _parent_names(stack: Address, event: Event) -> list[str]:
    return event.resource.removeprefix(stack.member("")).split("/")[:-1]


def _with_nested(
    stack: Address, events: Sequence[Event], depth: int, names: Mapping[str, str]
) -> Iterator[Event]:
    """Add the nested stacks' own events, from which the client works out `web.group.0`."""
    for event in events:
        name = names.get(event.physical_id) if event.physical_id != event.stack_id else None
        if not name or event.kind != "status" or len(_parent_names(stack, event)) >= depth:
            yield event
            continue
        own = _as_own(event, name, event.physical_id)
        if event.status == "CREATE_IN_PROGRESS":  # the client joins the two events by this name
            event = event._replace(physical_id=name)
        yield from (event, own) if state_of(event.status) == "IN_PROGRESS" else (own, event)


def _after_marker(stack: Address, events: Sequence[Event], marker: str) -> Sequence[Event]:
    """Return the events after the marker.

    `events` starts at the marker's cursor, which up to two events share.
    """
    cursor = _cursor(stack, marker)
    shared = [_id(stack, each) for each in events[:2] if each.cursor == cursor]
    return events[shared.index(marker) + 1 if marker in shared else len(shared) :]


def _reason(event: Event) -> str:
    """Return an event's reason, in Heat's words where `openstack stack hook poll` needs them."""
    if event.kind != "note" or not (hook := _HOOK.match(event.reason)):
        return event.reason
    if hook["held"]:
        return f"{hook['action'].upper()} paused until Hook {hook['held']} is cleared"
    return f"Hook {hook['cleared']} is cleared"


def _describe(
    call: Call, stack: Address, event: Event, names: Mapping[str, str]
) -> dict[str, Json]:
    parent_stack = ("stacks", names[event.stack_id], event.stack_id)
    name, event_id = _name(event), _id(stack, event)
    links = [
        link(call.url(*parent_stack, "resources", name, "events", event_id)),
        link(call.url(*parent_stack, "resources", name), "resource"),
        link(call.url(*parent_stack), "stack"),
    ]
    if call.query.count("nested_depth"):
        links.append(link(call.url("stacks", stack.info.name, stack.info.id), "root_stack"))
    return {
        "id": event_id,
        "event_time": timestamp(event.time),
        "resource_name": name,
        "logical_resource_id": name,
        "physical_resource_id": event.physical_id or None,
        "resource_status": event.status,
        "resource_status_reason": _reason(event),
        "links": links,
    }


async def _nested_names(
    call: Call, stack: Address, events: Sequence[Event], depth: int
) -> dict[str, str]:
    """Name, by ID, the nested stacks that events are of or in. A poll reads only those."""
    if len(events) <= _FEW and not stack.gone:
        paths = {each.stack_id: each.resource.rpartition("/")[0] for each in events}
        paths |= {each.physical_id: each.resource for each in events if each.physical_id}
        paths.pop(stack.info.id, None)
        found = {}
        with contextlib.suppress(Missing):
            for stack_id, path in paths.items():
                with contextlib.suppress(Conflict):  # it is no nested stack
                    found[stack_id] = await call.tenant.stack(stack.root, path, waiting=False)
            if all(info.id == stack_id for stack_id, info in found.items()):  # none was replaced
                return {info.id: info.name for info in found.values()}
    return (await members(call, stack, depth)).stack_names


async def _index(call: Call) -> Json:
    stack = await addressed(call, or_gone=True)
    query, name = call.query, call.params.get("resource")
    depth, after = query.count("nested_depth") or 0, 0
    forward = not listing.descends(query) and set(listing.sort_keys(query)) <= {"event_time"}
    if marker := query.get("marker", str):
        cursor = _cursor(stack, marker)
        if forward:  # a waiting client polls like this, so read only the new events
            after = max(cursor - 1, 0)
            del query.values["marker"]
    events = [
        seen
        async for event in call.tenant.events(stack.root, after=after)
        if (seen := _as_seen_from(stack, event, depth))
    ]
    names = {stack.info.id: stack.info.name}
    if depth:
        names |= await _nested_names(call, stack, events, depth)

    def answer() -> Json:
        for each in events:
            # The name of a deleted nested stack is no longer known, so its path stands in.
            if each.stack_id not in names:
                names[each.stack_id] = "-".join([stack.info.name, *_parent_names(stack, each)])
        with_nested = list(_with_nested(stack, events, depth, names))
        new = _after_marker(stack, with_nested, marker) if marker and forward else with_nested
        found = [each for each in new if name in (None, _name(each))]
        if name and not found and not marker:
            raise not_found(f'the stack "{stack.info.name}" has no events of a resource "{name}"')
        ordered, fits = listing.ordered(found, query, _SORT_KEYS), listing.matcher(query, _FILTERS)
        shown = listing.page(ordered, query, lambda each: _id(stack, each), fits)
        return {"events": [_describe(call, stack, each, names) for each in shown]}

    return await off_loop_if_many(events, answer)


async def _show(call: Call) -> Json:
    stack = await addressed(call, or_gone=True)
    name, event_id = call.params["resource"], call.params["event"]
    cursor = _cursor(stack, event_id)
    reading = call.tenant.events(stack.root, after=max(cursor - 1, 0))
    async with contextlib.aclosing(reading):
        first = await anext(reading, None)
    event = _as_seen_from(stack, first, 0) if first and first.cursor == cursor else None
    if event is None or _name(event) != name:
        raise not_found(f'the resource "{name}" has no event {event_id}')
    described = _describe(call, stack, event, {stack.info.id: stack.info.name})
    return {"event": described | {"resource_type": event.type, "resource_properties": {}}}


_QUERY = (*_FILTERS, *listing.PAGING, *listing.SORTING, "nested_depth")

ENDPOINTS = (
    Endpoint("GET", f"{STACK}/events", _index, _QUERY),
    Endpoint("GET", f"{RESOURCE}/events", _index, _QUERY),
    Endpoint("GET", f"{RESOURCE}/events/{{event}}", _show),
)
