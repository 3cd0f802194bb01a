"""Carries out the decision for a resource that is not a nested stack."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.plan import Op
from stoker.converge.resource import actions
from stoker.converge.resource.maintenance import resume_row
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk import row_fields
from stoker.converge.walk.decide import Decision, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.values import ObjectValue
from stoker.ledger.records import ActionState, Row
from stoker.plugin import Action, Refused
from stoker.plugin.struct import build


async def converge_leaf(
    run: RunContext, cleanup: Cleanup, node: Node, desired: Desired, decision: Decision, row: Row
) -> ObjectValue:
    state, cls, edges = run.state, desired.type.cls, row_fields.edges_of(node)
    if row.action == Action.INIT and not row.pending:
        run.mark(row, Action.CHECK if row.external else Action.ADOPT, ActionState.COMPLETE)
    if row.suspended:
        await resume_row(run, row)
    if desired.external_id is not None:
        if not row.external or row.pending:
            row.external, row.attempted, row.unsure = True, None, {}
            if row.pending:
                row.complete()
            run.mark(row, Action.UPDATE, ActionState.COMPLETE, "it is now external")
        row_fields.record(state, row, {"properties": desired.values, "metadata": desired.metadata})
    elif decision.op is not Op.KEEP:
        _prepare(run, desired, row, edges)
        await _act(run, cleanup, desired, decision, row)
    row_fields.repoint(state, row, edges, cls.traits.effect_free)
    inputs, fresh = (desired.values, desired.secret), decision.op is not Op.KEEP
    value = ObjectValue(cls, row.physical_id, row.attributes, inputs, row, fresh)
    value.anchor = row.id
    row_fields.record(
        state, row, row_fields.labels(node, desired) | {"secret_attributes": value.secret}
    )
    return value


def _prepare(run: RunContext, desired: Desired, row: Row, edges: Sequence[str]) -> None:
    """Until the action ends, the object may have what it had or what it is to have."""
    effect_free = desired.type.cls.traits.effect_free
    row_fields.repoint(
        run.state, row, edges if effect_free else [*row.requires, *edges], effect_free
    )
    if desired.secret or desired.secret_metadata:
        row.secret = sorted({*row.secret, *desired.secret})
        row.secret_metadata |= desired.secret_metadata
    if desired.lookups:
        row.lookups = {**row.lookups, **desired.lookups}


async def _act(
    run: RunContext, cleanup: Cleanup, desired: Desired, decision: Decision, row: Row
) -> None:
    cls, creating = desired.type.cls, row.pending == Action.CREATE
    holds = (
        sorted(set(map(str, build(cls, desired.values).holds()))) if cls.implements("holds") else []
    )
    if creating:
        row.metadata = desired.metadata
        run.mark(row, Action.CREATE, ActionState.IN_PROGRESS, decision.reason)
    elif row.reclaimable and row.holds:  # what a release has set going must end before it is undone
        with contextlib.suppress(Refused):
            await actions.release(run, row)
    if holds:
        await cleanup.release_conflicts(row, holds)
        run.state.amend(row, holds=sorted({*row.holds, *holds}))
    if creating:
        try:
            await actions.create(run, row)
        except Refused as error:
            rivals = [each for key in holds for each in run.state.holding(key) if each is not row]
            if not rivals:
                raise
            advice = "use --move, or remove it in an apply of its own"
            rival = run.state.path(rivals[0])
            raise Refused(f"{rival} holds what it needs; {advice} ({error})") from error
    elif decision.op is Op.UPDATE or decision.changed:
        if row.reclaimable:
            await actions.reclaim(run, row, decision.reason)
        row.metadata = desired.metadata
        await actions.update(run, row, desired.values, decision.changed, decision.reason)
    if list(row.holds) != holds:
        run.state.amend(row, holds=holds)
