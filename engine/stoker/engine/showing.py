"""Converts the ledger's records to the views that callers see."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from stoker.converge.planner.build import path_order
from stoker.converge.planner.diff import difference
from stoker.converge.runtime.secrets import masked, shown_attributes, shown_id
from stoker.engine.views import Output, ResourceInfo, StackInfo, Wait
from stoker.errors import Conflict
from stoker.ledger import stored
from stoker.ledger.records import ActionState, Row, Stack
from stoker.ledger.state import StackState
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


def nested_info(state: StackState, entry: Row, interrupted: bool) -> StackInfo:
    if not entry.nested:
        raise Conflict(f"{state.path(entry)} is not a nested stack")
    return StackInfo(
        id=entry.physical_id,
        name=entry.physical_name,
        status=entry.status,
        reason=entry.reason,
        interrupted=interrupted and entry.action_state == ActionState.IN_PROGRESS,
        description=entry.stack_info.get("description", ""),
        parameters=entry.stack_info.get("parameters", {}),
        outputs=outputs_of(entry.stack_info.get("outputs", {})),
        revision=entry.stack_info.get("revision", ""),
        protected=entry.protected,
        created=entry.created,
        updated=entry.updated,
        run=state.stack.run,
        cursor=state.stack.last_event,
        root_id=state.stack.id,
        path=state.path(entry),
    )


def outputs_of(outputs: Mapping[str, Json]) -> dict[str, Output]:
    return {name: Output(**stored.OUTPUT.load(each)) for name, each in outputs.items()}


def waits(state: StackState, stack_id: str) -> tuple[Wait, ...]:
    """List what a stack is waiting for: hooks, and the resources that are in progress."""
    found = []
    for row in state.within(stack_id):
        path = (
            state.path(row)
            if row.action_state == ActionState.IN_PROGRESS or state.stack.waiting
            else ""
        )
        if (hook := state.stack.waiting.get(path)) and row is state.visible_row(
            row.stack_id, row.name
        ):
            found.append(Wait(path, f"the hook {hook} to be cleared", row.updated, hook))
        elif row.action_state == ActionState.IN_PROGRESS and not row.nested:
            reason = row.progress or f"its {row.action.lower()} to complete"
            found.append(Wait(path, reason, row.started))
    return tuple(sorted(found, key=lambda each: path_order(each.path)))


def resource_infos(
    state: StackState, rows: Iterable[Row], reveal: bool = False
) -> list[ResourceInfo]:
    show = _revealed if reveal else resource_info
    infos = (show(state, row) for row in rows if not (row.retired and row.has_no_object))
    return sorted(infos, key=lambda each: (path_order(each.path), each.retired))


def resource_info(state: StackState, row: Row) -> ResourceInfo:
    drift = (
        difference(name, row.observed.get(name), value, name in row.secret, drifted=True)
        for name, value in row.drift.items()
    )
    return ResourceInfo(
        path=state.path(row),
        type=row.type,
        status=row.status,
        reason=row.reason or row.progress,
        physical_id=shown_id(row),
        stack_id=row.stack_id,
        nested=row.nested,
        retired=state.is_leaving(row),
        protected=row.protected,
        in_doubt=row.in_doubt,
        deletion_policy=row.deletion_policy,
        requires=_requires(state, row),
        properties=masked(row.properties, row.secrecy),
        attributes=shown_attributes(row),
        drift=tuple(drift),
        plugin=row.plugin,
        physical_name=row.physical_name,
        created=row.created,
        updated=row.updated,
    )


def _revealed(state: StackState, row: Row) -> ResourceInfo:
    return resource_info(state, row)._replace(
        physical_id=row.physical_id,
        properties=row.properties,
        attributes=row.attributes,
        data=row.data,
        revealed=True,
    )


def _requires(state: StackState, row: Row) -> tuple[str, ...]:
    """List the paths that a row requires in its own stack, which leaves out the stack's entry."""
    prefix = state.path(row).removesuffix(row.name)
    needed = filter(None, map(state.rows.get, row.requires))
    return tuple({prefix + each.name: None for each in needed if each.stack_id == row.stack_id})
