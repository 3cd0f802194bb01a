"""Runs one resource's actions: record the intent, call the handler, record its answer, and poll.

Each action can be called again after a crash, and continues from the row's stage. The applier and
the clean-up first pass a row that is in doubt to `recover`.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Mapping
from functools import partial

import anyio

from stoker.advice import command, pair
from stoker.converge.resource.calls import PluginCaller
from stoker.converge.resource.ownership import check_no_other_stack, rival_in_stack
from stoker.converge.resource.plugins import class_of, instance_of
from stoker.converge.resource.scopes import check_scope
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.retry import backoff
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.ledger.records import ActionState, Row, Stage, new_id
from stoker.plugin import (
    Action,
    Busy,
    Json,
    NotFound,
    OutcomeUnknown,
    Refused,
    Resource,
    ResourceError,
    Unhealthy,
)
from stoker.plugin.struct import build
from stoker.plugin.values import same


async def create(run: RunContext, row: Row) -> None:
    """Make the object of a row whose create has been recorded, or finish making it."""
    caller = PluginCaller(run, row, Action.CREATE)
    if row.stale:
        row.stale = False  # the polls that follow read it again
    with caller:
        if caller.is_inert and row.stage is Stage.RECORDED:
            _record_id(run, row, row.physical_id or new_id())
        if row.stage is Stage.RECORDED:
            await caller.retry(partial(_send_create, caller))
        await caller.poll()
        await caller.store_attributes()
    _complete(run, row, Action.CREATE)


def own_id(row: Row, given: str) -> str:
    """Return the ID of a row that `keeps_state`, once it has imported the object of a given ID.

    No other row has it, and yet a repeated import can be recognised.
    """
    import uuid  # most commands can do without it

    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{row.token} {given}"))


async def _send_create(caller: PluginCaller) -> None:
    """Call `handle_create` once. The row is committed as in doubt before the call is made."""
    run, row = caller.run, caller.row
    try:
        answer = await caller.call("handle_create", intent=True)
        if answer is not None and (not isinstance(answer, str) or not answer):
            raise ResourceError(f"handle_create gave {type(answer).__name__}, not an ID as text")
    except (Busy, Refused, RunStopped):  # each of these says that nothing happened
        row.create_had_no_effect()
        run.state.put(row)
        raise
    except Exception as error:
        if not row.in_doubt:
            raise
        if not caller.cls.implements("find_created"):
            raise _in_doubt_error(run, row, f"{explain(error)}. ") from error
        # Anything but a lost reply is the handler's own failure, whatever is found.
        if not isinstance(error, OutcomeUnknown):
            row.fail()
        try:
            await _find_created(caller)
        except RunStopped:
            raise
        except Exception:
            if row.failed:
                raise error from None
            raise _StillInDoubt(explain(error)) from error
        if row.failed or row.stage is not Stage.POLLING:
            raise
    else:
        _record_id(run, row, answer or new_id())


class _StillInDoubt(ResourceError):
    """A create got no answer, and `find_created` failed too. The create must not be retried."""


def can_recover(cls: type[Resource], row: Row) -> bool:
    """Whether a row that is in doubt can be settled without a person."""
    is_known = cls.traits.keeps_state and bool(row.data or row.physical_id)
    return is_known or cls.implements("find_created")


async def recover(run: RunContext, row: Row) -> None:
    """Find out whether a create that got no answer made an object.

    If the type has no `find_created`, this fails, and the row stays in doubt until a person says
    what happened.
    """
    caller = PluginCaller(run, row, Action.CREATE)
    if not can_recover(caller.cls, row):
        raise _in_doubt_error(run, row)
    if caller.cls.traits.keeps_state and row.data:
        _record_id(run, row, row.data.get("id") or new_id())
        return
    await check_scope(run, row)
    with caller.deadline():
        is_named = caller.cls.traits.keeps_state and row.physical_id
        await (_import_found(run, row) if is_named else _find_created(caller))


async def _import_found(run: RunContext, row: Row) -> None:
    """Take the object that a person has named for a row, which stays in doubt if that is wrong."""
    found = row.copy()
    try:
        await PluginCaller(run, found, Action.CREATE).query("handle_import")
        found.physical_id = found.data.get("id") or own_id(row, row.physical_id)
        if other := rival_in_stack(run, found, row):
            raise Refused(f"it is the object of {run.state.path(other)}")
        await check_no_other_stack(run, found)
    except ResourceError as error:
        run.state.amend(row, physical_id="")
        cause = f"the object that was named is not taken: {explain(error)}. "
        raise _in_doubt_error(run, row, cause) from error
    row.data, row.borrowed = found.data, found.borrowed
    _record_id(run, row, found.physical_id)


async def _find_created(caller: PluginCaller) -> None:
    """Ask `find_created` for the row's token. "None" is trusted only after the grace period.

    That period does not begin while the create is still running in this engine.
    """
    run, row, grace = caller.run, caller.row, caller.cls.traits.create_grace
    trust_from = anyio.current_time() + grace
    for tries in itertools.count():
        left = trust_from - anyio.current_time()
        if run.config.calls.still_changing(row.token):
            caller.ctx.progress("its create is still running, and may yet make an object")
            left, trust_from = math.inf, anyio.current_time() + grace + backoff(tries, 0.5)
        found = await caller.query("find_created")
        if not row.in_doubt:  # its late answer has come
            return
        if found is not None:
            if not isinstance(found, str) or not found:
                raise ResourceError(f"find_created gave {type(found).__name__}, not an ID as text")
            _record_id(run, row, found)
            run.status.note(row, "found the object of a create that got no answer")
            return
        if left <= 0:
            row.create_had_no_effect()
            run.state.put(row)
            return
        await run.stopper.sleep(max(min(backoff(tries, 0.5), left), 0.001))


def _record_id(run: RunContext, row: Row, physical_id: str) -> None:
    row.handler_returned()
    run.state.amend(row, physical_id=physical_id)


def _in_doubt_error(run: RunContext, row: Row, cause: str = "") -> ResourceError:
    return ResourceError(cause + doubt_advice(run, row))


def doubt_advice(run: RunContext, row: Row) -> str:
    """Tell a person how to settle a row that is in doubt."""
    recover, path = partial(command, "recover", run.stack.name), run.state.path(row)
    found, absent = recover(flags=["--found", pair(path, "ID")]), recover(flags=["--absent", path])
    if class_of(run, row).traits.keeps_state:
        marks = "with its properties, and for the ID that would import it"
    else:
        marks = f"named {row.physical_name} or tagged {row.token}"
    return (
        f"its create got no answer, so an object may exist. Look for one ({row.type}) {marks}; "
        f"then run {found}, or {absent}"
    )


async def update(
    run: RunContext, row: Row, values: Mapping[str, Json], changed: frozenset[str], reason: str
) -> None:
    """Change a row's object in place. Until that completes, the row has both sets of values."""
    resuming = row.stage is Stage.POLLING and not row.failed and same(row.attempted, values)
    # `old` differs from the new value at every changed key, so that a handler's own diff sees it.
    stored = row.properties
    old = {**stored, **{k: v for k, v in row.unsure.items() if same(stored.get(k), values.get(k))}}
    if not resuming:
        tried = {
            key: values.get(key) for key in changed if not same(stored.get(key), values.get(key))
        }
        row.unsure, row.attempted = {**row.unsure, **tried}, values
        _begin(run, row, Action.UPDATE)
    run.status.mark(row, Action.UPDATE, ActionState.IN_PROGRESS, reason)
    caller = PluginCaller(run, row, Action.UPDATE, changed)
    with caller:
        if changed or caller.cls.implements("handle_update"):
            if not resuming and not caller.is_inert:
                await caller.mutate("handle_update", build(caller.cls, old))
                row.handler_returned()
                run.state.put(row)
            await caller.poll()
            await caller.store_attributes()
    row.properties, row.attempted, row.unsure, row.drift, row.observed = values, None, {}, {}, {}
    run.updates += 1
    run.last_update[row] = run.updates
    _complete(run, row, Action.UPDATE)


async def delete(run: RunContext, row: Row, *, snapshot: bool = False) -> None:
    """Delete a row's object. The caller then drops the row."""
    cls = class_of(run, row)
    await check_scope(run, row)
    if snapshot and not row.snapshot_taken and _has_content(row):
        await _take_snapshot(run, row)
    before = row.copy()
    resuming = row.pending == Action.DELETE and row.stage is Stage.POLLING and not row.failed
    if not resuming:
        _begin(run, row, Action.DELETE)
    run.status.mark(row, Action.DELETE, ActionState.IN_PROGRESS)
    if not cls.implements("handle_delete") and not cls.implements("check_complete"):
        return
    caller = PluginCaller(run, row, Action.DELETE)
    try:
        with caller, contextlib.suppress(NotFound):
            if not resuming:
                await caller.mutate("handle_delete")
                row.handler_returned()
                run.state.put(row)
            await caller.poll()
        if not cls.traits.effect_free:
            run.deletes += 1
            run.deleted_ids.add(row.physical_id)
    except Refused:
        # No delete reached the object, so a later goal may restore it.
        if row.stage is Stage.RECORDED and not caller.had_no_answer:
            row.delete_refused(before)
            row.snapshot_taken = False
        raise


async def _take_snapshot(run: RunContext, row: Row) -> None:
    try:
        await perform(run, row, Action.SNAPSHOT, "handle_snapshot")
    except NotFound as error:
        if not await has_vanished(run, row):
            raise ResourceError(f"its snapshot failed: {error}") from error
    row.snapshot_taken = True


async def has_vanished(run: RunContext, row: Row) -> bool:
    """Whether a `NotFound` was about a row's own object, and not about something that it names."""
    caller = PluginCaller(run, row, Action.CHECK)
    await check_scope(run, row)
    try:
        with caller.deadline(), contextlib.suppress(Unhealthy):
            await caller.query("observe")
    except NotFound:
        return True
    return False


def _has_content(row: Row) -> bool:
    return row.pending not in (Action.CREATE, Action.DELETE) and not row.vanished


async def perform(run: RunContext, row: Row, action: Action, handler: str) -> None:
    """Run an action that leaves the properties as they are: suspend, resume or snapshot."""
    row.started = run.now()
    run.status.mark(row, action, ActionState.IN_PROGRESS)
    caller = PluginCaller(run, row, action)
    if caller.cls.implements(handler):
        await check_scope(run, row)
        with caller.deadline():
            await caller.mutate(handler)
            await caller.poll()
    run.status.mark(row, action, ActionState.COMPLETE)


def can_release(run: RunContext, row: Row) -> bool:
    """Whether an object can give up what it holds without being deleted."""
    resource, intact = (
        instance_of(run, row),
        row.pending in ("", Action.UPDATE) and not row.vanished,
    )
    return intact and resource.implements("handle_release") and resource.can_release()


async def release(run: RunContext, row: Row) -> None:
    """Make an object give up what it holds. It can be restored only if its type can reclaim."""
    await check_scope(run, row)
    caller = PluginCaller(run, row, Action.DELETE)
    row.reclaimable = caller.cls.implements("handle_reclaim")
    row.released = not row.reclaimable
    run.state.put(row)
    run.status.note(row, "releasing what it holds")
    with caller.deadline(), contextlib.suppress(NotFound):
        await caller.mutate("handle_release")
    row.holds = ()
    run.state.put(row)


async def reclaim(run: RunContext, row: Row, reason: str) -> None:
    """Undo a finished release. The caller must follow with an update, which awaits the result."""
    run.status.mark(row, Action.UPDATE, ActionState.IN_PROGRESS, reason)
    row.started = run.now()
    caller = PluginCaller(run, row, Action.UPDATE)
    with caller.deadline():
        await caller.mutate("handle_reclaim")
        await caller.store_attributes()
    row.reclaimable = False


def _begin(run: RunContext, row: Row, action: Action) -> None:
    row.begin(action)
    row.started = run.now()


def _complete(run: RunContext, row: Row, action: Action) -> None:
    row.complete()
    run.status.mark(row, action, ActionState.COMPLETE)
