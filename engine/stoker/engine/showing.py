"""Records to views."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from stoker.converge.planner.build import path_order
from stoker.converge.planner.diff import difference
from stoker.converge.runtime.secrets import masked, shown_attributes, shown_id
from stoker.engine.views import Output, ResourceInfo, StackInfo, Wait
from stoker.errors import Conflict
from stoker.ledger import stored
from stoker.ledger.records import Row, Stack, State
from stoker.ledger.state import Book
from stoker.plugin import Json


def root_info(stack: Stack, interrupted: bool) -> StackInfo:
    return StackInfo(
        id=stack.id,
        name=stack.name,
        status=stack.status,
        reason=stack.reason,
        interrupted=interrupted,
        description=stack.description,
        parameters=stack.parameters,
        outputs=outputs_of(stack.outputs),
        revision=stack.goal,
        good_revision=stack.good,
        protected=stack.protected,
        tags=tuple(stack.tags),
        created=stack.created,
        updated=stack.updated,
        run=stack.run,
        cursor=stack.last_event,
        root_id=stack.id,
        actor=stack.actor,
        timeout=stack.timeout,
        rollback=stack.rollback,
    )


def nested_info(book: Book, entry: Row, interrupted: bool) -> StackInfo:
    if not entry.nested:
        raise Conflict(f"{book.path(entry)} is not a nested stack")
    return StackInfo(
        id=entry.physical_id,
        name=entry.physical_name,
        status=entry.status,
        reason=entry.reason,
        interrupted=interrupted and entry.state == State.IN_PROGRESS,
        description=entry.stack.get("description", ""),
        parameters=entry.stack.get("parameters", {}),
        outputs=outputs_of(entry.stack.get("outputs", {})),
        revision=entry.stack.get("revision", ""),
        protected=entry.protected,
        created=entry.created,
        updated=entry.updated,
        run=book.stack.run,
        cursor=book.stack.last_event,
        root_id=book.stack.id,
        path=book.path(entry),
    )


def outputs_of(outputs: Mapping[str, Json]) -> dict[str, Output]:
    return {name: Output(**stored.OUTPUT.load(each)) for name, each in outputs.items()}


def waits(book: Book, stack_id: str) -> tuple[Wait, ...]:
    """What is holding a stack up: hooks, and the resources at the front of the work."""
    found = []
    for row in book.within(stack_id):
        path = book.path(row) if row.state == State.IN_PROGRESS or book.stack.waiting else ""
        if (hook := book.stack.waiting.get(path)) and row is book.foremost(row.stack_id, row.name):
            found.append(Wait(path, f"the hook {hook} to be cleared", row.updated, hook))
        elif row.state == State.IN_PROGRESS and not row.nested:
            reason = row.progress or f"its {row.action.lower()} to complete"
            found.append(Wait(path, reason, row.started))
    return tuple(sorted(found, key=lambda each: path_order(each.path)))


def resource_infos(book: Book, rows: Iterable[Row], reveal: bool = False) -> list[ResourceInfo]:
    show = _revealed if reveal else resource_info
    infos = (show(book, row) for row in rows if not (row.retired and row.blank))
    return sorted(infos, key=lambda each: (path_order(each.path), each.retired))


def resource_info(book: Book, row: Row) -> ResourceInfo:
    drift = (
        difference(name, row.observed.get(name), value, name in row.secret, drifted=True)
        for name, value in row.drift.items()
    )
    return ResourceInfo(
        path=book.path(row),
        type=row.type,
        status=row.status,
        reason=row.reason or row.progress,
        physical_id=shown_id(row),
        stack_id=row.stack_id,
        nested=row.nested,
        retired=book.is_leaving(row),
        protected=row.protected,
        in_doubt=row.doubt,
        deletion_policy=row.deletion_policy,
        requires=_requires(book, row),
        properties=masked(row.properties, row.secret),
        attributes=shown_attributes(row),
        drift=tuple(drift),
        plugin=row.plugin,
        physical_name=row.physical_name,
        created=row.created,
        updated=row.updated,
    )


def _revealed(book: Book, row: Row) -> ResourceInfo:
    return resource_info(book, row)._replace(
        physical_id=row.physical_id,
        properties=row.properties,
        attributes=row.attributes,
        data=row.data,
        revealed=True,
    )


def _requires(book: Book, row: Row) -> tuple[str, ...]:
    # An edge to another stack is to the row's own entry, which is no news to anyone.
    prefix = book.path(row).removesuffix(row.name)
    needed = filter(None, map(book.rows.get, row.requires))
    return tuple({prefix + each.name: None for each in needed if each.stack_id == row.stack_id})
