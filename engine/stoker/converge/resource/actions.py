"""One resource's actions: record the intent, call the handler, record the answer, poll."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping

import anyio

from stoker.converge.resource.calls import Errand, pause_after
from stoker.converge.runtime.context import Site, explain
from stoker.converge.runtime.scheduler import Halt
from stoker.ledger.records import ActionState, Row, new_id
from stoker.plugin import (
    Action,
    Busy,
    Json,
    NotFound,
    OutcomeUnknown,
    Refused,
    ResourceError,
)
from stoker.plugin.struct import build
from stoker.plugin.values import same


async def create(site: Site, row: Row) -> None:
    """Make the object of a row whose create has been recorded, or finish making it."""
    errand = Errand(site, row, Action.CREATE)
    with errand:
        if errand.is_inert:
            _identify(site, row, row.physical_id or new_id())
        if not row.called:
            await errand.insist(_send_create, errand)
        await errand.poll()
        await errand.store_attributes()
    _settle(site, row, Action.CREATE)


async def _send_create(errand: Errand) -> None:
    site, row = errand.site, errand.row
    try:
        answer = await errand.call("handle_create", intent=True)
        if answer is not None and (not isinstance(answer, str) or not answer):
            raise ResourceError(f"handle_create gave {type(answer).__name__}, not an ID as text")
    except (Busy, Refused, Halt):
        row.doubt = False
        site.state.put(row)
        raise
    except Exception as error:
        if not row.doubt:
            raise
        if not errand.cls.implements("find_created"):
            raise _in_doubt(site, row, f"{explain(error)}. ") from error
        # Anything but a lost reply is the handler's own failure, whatever is found.
        row.failed = not isinstance(error, OutcomeUnknown)
        try:
            await _look_for(errand)
        except Halt:
            raise
        except Exception:
            if row.failed:
                raise error from None
            raise _Unsettled(explain(error)) from error
        if row.failed or not row.called:
            raise
    else:
        _identify(site, row, answer or new_id())


class _Unsettled(ResourceError):
    """A create got no answer, nor did the search for it. It must not be sent again."""


async def recover(site: Site, row: Row) -> None:
    """Settle whether a create that got no answer made anything."""
    errand = Errand(site, row, Action.CREATE)
    if not errand.cls.implements("find_created"):
        raise _in_doubt(site, row)
    await site.check_scope(row)
    with errand.deadline():
        await _look_for(errand)


async def _look_for(errand: Errand) -> None:
    site, row = errand.site, errand.row
    trust_from = anyio.current_time() + errand.cls.traits.create_grace
    for tries in itertools.count():
        left = trust_from - anyio.current_time()
        found = await errand.ask("find_created")
        if found is not None:
            if not isinstance(found, str) or not found:
                raise ResourceError(f"find_created gave {type(found).__name__}, not an ID as text")
            _identify(site, row, found)
            site.note(row, "found the object of a create that got no answer")
            return
        if left <= 0:
            row.doubt = False
            site.state.put(row)
            return
        await site.sleep(max(min(pause_after(tries, 0.5), left), 0.001))


def _identify(site: Site, row: Row, physical_id: str) -> None:
    site.state.amend(row, physical_id=physical_id, doubt=False, called=True)


def _in_doubt(site: Site, row: Row, cause: str = "") -> ResourceError:
    return ResourceError(cause + doubt_advice(site, row))


def doubt_advice(site: Site, row: Row) -> str:
    command, path = f"stoker recover {site.stack.name}", site.state.path(row)
    return (
        f"its create got no answer, so an object may exist. Look for a {row.type} named "
        f"{row.physical_name} or tagged {row.token}; then run `{command} --found {path}=ID`, "
        f"or `{command} --absent {path}`"
    )


async def update(
    site: Site, row: Row, values: Mapping[str, Json], changed: frozenset[str], reason: str
) -> None:
    resuming = row.pending and row.called and not row.failed and same(row.attempted, values)
    # `old` differs from the new value at every changed key, so that a handler's own diff sees it.
    stored = row.properties
    old = {**stored, **{k: v for k, v in row.unsure.items() if same(stored.get(k), values.get(k))}}
    if not resuming:
        tried = {
            key: values.get(key) for key in changed if not same(stored.get(key), values.get(key))
        }
        row.unsure, row.attempted = {**row.unsure, **tried}, values
        _begin(site, row, Action.UPDATE)
    site.mark(row, Action.UPDATE, ActionState.IN_PROGRESS, reason)
    errand = Errand(site, row, Action.UPDATE, changed)
    with errand:
        if changed or errand.cls.implements("handle_update"):
            if not resuming and not errand.is_inert:
                await errand.tell("handle_update", build(errand.cls, old))
                row.called = True
                site.state.put(row)
            await errand.poll()
            await errand.store_attributes()
    row.properties, row.attempted, row.unsure, row.drift, row.observed = values, None, {}, {}, {}
    _settle(site, row, Action.UPDATE)


async def delete(site: Site, row: Row) -> None:
    """Delete a row's object. The row itself is the caller's to drop."""
    cls = site.class_of(row)
    await site.check_scope(row)
    if row.deletion_policy == "Snapshot" and not row.snapshot_taken and _has_content(row):
        await _take_snapshot(site, row)
    before = row.pending, row.called, row.failed
    resuming = row.pending == Action.DELETE and row.called and not row.failed
    if not resuming:
        _begin(site, row, Action.DELETE)
    site.mark(row, Action.DELETE, ActionState.IN_PROGRESS)
    if not cls.implements("handle_delete") and not cls.implements("check_complete"):
        return
    errand = Errand(site, row, Action.DELETE)
    try:
        with errand, contextlib.suppress(NotFound):
            if not resuming:
                await errand.tell("handle_delete")
                row.called = True
                site.state.put(row)
            await errand.poll()
    except Refused:
        if not row.called and not errand.lost:  # the object is whole, so a goal may take it back
            (row.pending, row.called, row.failed), row.snapshot_taken = before, False
        raise


async def _take_snapshot(site: Site, row: Row) -> None:
    try:
        await perform(site, row, Action.SNAPSHOT, "handle_snapshot")
    except NotFound as error:
        # Only the object's own absence excuses the snapshot, and not any 404 along the way.
        errand = Errand(site, row, Action.SNAPSHOT)
        with errand.deadline(), contextlib.suppress(NotFound):
            await errand.ask("read")
            raise ResourceError(f"its snapshot failed: {error}") from error
    row.snapshot_taken = True


def _has_content(row: Row) -> bool:
    return row.pending not in (Action.CREATE, Action.DELETE) and not row.vanished


async def perform(site: Site, row: Row, action: Action, handler: str) -> None:
    """An action that leaves the properties as they are: suspend, resume or snapshot."""
    row.started = site.now()
    site.mark(row, action, ActionState.IN_PROGRESS)
    errand = Errand(site, row, action)
    if errand.cls.implements(handler):
        await site.check_scope(row)
        with errand.deadline():
            await errand.tell(handler)
            await errand.poll()
    site.mark(row, action, ActionState.COMPLETE)


def can_release(site: Site, row: Row) -> bool:
    """If not, an object lets go of what it holds only by being deleted."""
    resource, whole = site.instance(row), row.pending in ("", Action.UPDATE) and not row.vanished
    return whole and resource.implements("handle_release") and resource.can_release()


async def release(site: Site, row: Row) -> None:
    """Have an object give up what it holds. Only if it can reclaim that can it be restored."""
    await site.check_scope(row)
    errand = Errand(site, row, Action.DELETE)
    row.lent = errand.cls.implements("handle_reclaim")
    row.released = not row.lent
    site.state.put(row)
    site.note(row, "releasing what it holds")
    with errand.deadline(), contextlib.suppress(NotFound):
        await errand.tell("handle_release")
    site.state.amend(row, holds=())


async def reclaim(site: Site, row: Row, reason: str) -> None:
    """Undo a release that has ended. An update must follow, which waits for the result."""
    site.mark(row, Action.UPDATE, ActionState.IN_PROGRESS, reason)
    row.started = site.now()
    errand = Errand(site, row, Action.UPDATE)
    with errand.deadline():
        await errand.tell("handle_reclaim")
        await errand.store_attributes()
    row.lent = False


def _begin(site: Site, row: Row, action: Action) -> None:
    row.pending, row.called, row.failed, row.started = action, False, False, site.now()


def _settle(site: Site, row: Row, action: Action) -> None:
    row.pending, row.called = "", False
    site.mark(row, action, ActionState.COMPLETE)
