"""Carries out the take-downs that `walk/conflicts.py` has found."""

from __future__ import annotations

from collections.abc import Sequence

from stoker.converge.applier import breakpoints
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.resource import actions, maintenance
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.preflight import changed_names
from stoker.converge.resource.scopes import check_scope
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.conflicts import Means, Prospect, TakeDown, without
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.row_index import keys_of
from stoker.ledger.records import Row
from stoker.plugin import Action, NotFound, Refused


async def take_down(
    run: RunContext, guard: Guard, cleanup: Cleanup, steps: Sequence[TakeDown]
) -> None:
    """Get objects out of the way, dependants first. None is touched unless all may be."""
    for step in steps:
        if not run.state.has(step.row):
            continue  # the clean-up has been quicker
        try:
            if step.means is Means.DELETE:
                guard.check(step.row, "delete")
            elif step.means in (Means.LET_GO, Means.RELEASE):
                guard.check(step.row, "release")
        except Refused as error:
            raise Refused(f"{run.state.path(step.row)} is in its way: {error}") from None
    for step in steps:
        is_changed = step.means in (Means.LET_GO, Means.RELEASE, Means.DELETE)
        if is_changed and step.prospect is not Prospect.LEAVES and "pre-update" in step.row.hooks:
            await breakpoints.hold(run, step.row, "pre-update")
    failed: list[str] = []

    async def carry_out(step: TakeDown) -> bool:
        try:
            # The clean-up, or another resource's take-down, may be working on the same row.
            async with run.config.locks.enter(step.row):
                if run.state.has(step.row):
                    await _carry_out(run, cleanup, step)
        except RunStopped:
            return False
        except Exception as error:
            action = Action.UPDATE if step.means is Means.LET_GO else Action.DELETE
            run.status.fail(step.row, action, error)
            failed.append(run.state.path(step.row))
            return False
        return True

    if not await run_graph({step: step.after for step in steps}, carry_out, run):
        if not failed:
            raise RunStopped
        raise Refused(f"{failed[0]} is still in its way; if it is broken, --replace it")


async def _carry_out(run: RunContext, cleanup: Cleanup, step: TakeDown) -> None:
    row = step.row
    if step.prospect is not Prospect.LEAVES and step.means is not Means.READ_AGAIN:
        run.status.mark_parents_in_progress(run.state.entry(row.stack_id))
    if step.means is Means.READ_AGAIN:
        row.stale = True
        run.state.put(row)
    elif step.means is Means.UPDATE_AGAIN:
        row.unsure = {**{name: row.properties.get(name) for name in step.changed}, **row.unsure}
        run.state.put(row)
    # The clean-up may have begun its delete since the search. An update would hide that.
    elif step.means is Means.DELETE or row.pending == Action.DELETE:
        _forget_lookups(run, row)
        await cleanup.remove(row)
    elif step.means is Means.RELEASE:
        if row.holds or not (row.released or row.reclaimable):
            await actions.release(run, row)
    else:
        try:
            await _let_go(run, row, step)
        except NotFound:
            if not await actions.has_vanished(run, row):
                raise
            row.vanished = True
            run.state.put(row)


def _forget_lookups(run: RunContext, going: Row) -> None:
    """Have the names that led to an object looked up again, so that they find its successor."""
    for row in run.state.rows.values():
        if going.physical_id in row.lookups.values():
            row.lookups = {key: id for key, id in row.lookups.items() if id != going.physical_id}
            run.state.put(row)


async def _let_go(run: RunContext, row: Row, step: TakeDown) -> None:
    """Update a row to what `without` gives. Its visit, or a rollback, then updates it back."""
    if (values := without(run, row, row.properties, step.other)) is None:
        raise Refused("it cannot let go")
    if not ((changed := changed_names(row, values).union(row.drift)) or row.pending):
        return
    await check_scope(run, row)
    await maintenance.resume_row(run, row)
    row.mask_whole(changed)  # a list may lose an item
    await actions.update(run, row, values, changed, f"it lets go, for the sake of {step.cause}")
    row.holds = keys_of(class_of(run, row), values)
    run.state.put(row)
