"""One resource's actions: record the intent, call the handler, record the answer, poll."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import anyio

from stoker.converge import tracing
from stoker.converge.context import RowContext
from stoker.converge.decide import same
from stoker.converge.scheduler import Halt
from stoker.converge.secrets import secret_attributes
from stoker.converge.site import Site, explain, storable
from stoker.ledger.records import Row, State, new_id
from stoker.plugin import (
    Action,
    Busy,
    Json,
    NotFound,
    OutcomeUnknown,
    Refused,
    Resource,
    ResourceError,
)
from stoker.plugin.struct import build, schema_of

T = TypeVar("T")

_CALLS_OF_AN_ACTION = ("handle_create", "handle_update", "check_complete", "get_attributes", "read")
_LOST_REPLIES = 4
"""Unanswered calls in one step, after which the action fails."""


def _pauses(first: float = 0.05, longest: float = 5.0) -> Iterator[float]:
    return itertools.accumulate(itertools.repeat(first), lambda last, _: min(last * 1.4, longest))


class Errand:
    """The calls that one action makes to one row's plugin."""

    def __init__(
        self, site: Site, row: Row, action: Action, changed: frozenset[str] = frozenset()
    ) -> None:
        self.site, self.row, self.action = site, row, action
        self.cls = site.class_of(row)
        self._changed, self._setback = changed, ""
        self.lost = False
        """Some call got no answer."""
        if self.cls not in site.inert:
            site.inert[self.cls] = not any(map(self.cls.implements, _CALLS_OF_AN_ACTION))
        self.is_inert = site.inert[self.cls] and action in (Action.CREATE, Action.UPDATE)
        """The action runs none of the plugin's code that could wait or have an effect."""

    @cached_property
    def ctx(self) -> RowContext:
        return RowContext(self.site, self.row, self.action, self._changed)

    @property
    def resource(self) -> Resource:
        """A new instance, so that nothing can hide in one between calls."""
        updating = self.action is Action.UPDATE and self.row.attempted is not None
        return build(self.cls, (self.row.attempted if updating else self.row.properties) or {})

    def deadline(self) -> contextlib.AbstractContextManager[None]:
        """Time during which no engine watched the action is not held against it."""
        limit = self.resource.time_limit(self.action) if self.cls.implements("time_limit") else None
        return self.site.deadline(limit, lambda: self._setback or self.row.progress)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """A create, update or delete: an error here is the action's failure."""
        try:
            with contextlib.nullcontext() if self.is_inert else self.deadline():
                yield
        except Halt:
            raise
        except Exception:
            self.row.failed = True
            self.site.book.put(self.row)
            raise

    async def call(self, method: str, *args: object, intent: bool = False) -> Any:
        """Call one method once. With `intent`, the ledger is on disk first."""
        if self.cls.traits.effect_free:
            return await self._invoke(method, args)
        async with self.site.slots:
            if intent:
                await self._commit_intent(method)
            return await self._invoke(method, args)

    async def _commit_intent(self, method: str) -> None:
        if self.site.pace.stopping:
            raise Halt
        if method == "handle_create":
            self.row.doubt = True
            self.site.book.put(self.row)
        await self.site.flush()

    async def _invoke(self, method: str, args: tuple[object, ...]) -> Any:
        try:
            if not tracing.is_tracing():
                return await getattr(self.resource, method)(self.ctx, *args)
            about = {"resource": self.ctx.path, "type": self.row.plugin, "action": self.action}
            with tracing.span(f"stoker {method}", None, **about):
                return await getattr(self.resource, method)(self.ctx, *args)
        except SystemExit as error:
            raise ResourceError(f"{method} tried to end the process") from error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ResourceError(f"{method} let another task's cancellation escape") from error

    async def insist(self, step: Callable[[], Awaitable[T]]) -> T:
        """Repeat a step that is safe to repeat, while the service is busy or gives no answer."""
        pauses, lost = _pauses(0.25, 10.0), 0
        while True:
            try:
                return await step()
            except (Busy, OutcomeUnknown) as error:
                lost += isinstance(error, OutcomeUnknown)
                self.lost = self.lost or bool(lost)
                if lost == _LOST_REPLIES:
                    raise
                self._setback = explain(error)
                self.ctx.progress(f"trying again: {self._setback}")
                await self.site.sleep(max(getattr(error, "retry_after", 0) or 0, next(pauses)))

    async def ask(self, method: str) -> Any:
        """Call a method that changes nothing."""
        return await self.insist(lambda: self.call(method))

    async def tell(self, method: str, *args: object) -> None:
        """Call a handler that is safe to repeat."""
        await self.insist(lambda: self.call(method, *args, intent=True))

    async def poll(self) -> None:
        if not self.cls.implements("check_complete"):
            return
        if not self.cls.traits.effect_free:
            await self.site.flush()  # the ID: `check_complete` may take steps of its own
        with self.site.sleeper() as sleeper:
            sleeper.keys = self.ctx.watched
            for pause in _pauses():
                self.ctx.next_poll = None
                try:
                    done = await self.call("check_complete")
                except (Busy, OutcomeUnknown) as error:
                    done, self._setback = False, explain(error)
                    self.ctx.next_poll = getattr(error, "retry_after", None)
                if done is True:
                    return
                if done is not False:
                    raise ResourceError(f"check_complete gave {type(done).__name__}, not a bool")
                await sleeper.sleep(self.ctx.next_poll or pause)

    async def read_attributes(self) -> dict[str, Json]:
        if not self.cls.attributes:
            return {}
        answer = self.resource.predict() if self.is_inert else await self.ask("get_attributes")
        if not isinstance(answer, Mapping):
            raise ResourceError(f"get_attributes gave {type(answer).__name__}, not a map")
        declared = self.cls.attributes.items()
        found = {
            name: answer.get(name) for name, each in declared if name in answer or not each.live
        }
        found |= answer if self.cls.traits.open_attributes else {}
        return dict(storable(found, "get_attributes"))

    async def store_attributes(self) -> None:
        row, cls = self.row, self.cls
        attributes = await self.read_attributes()
        properties = row.properties if row.attempted is None else row.attempted
        if (secret := secret_attributes(cls, attributes, properties, row.secret, row.borrowed)) or (
            row.secret_attributes
        ):
            row.secret_attributes = secret
        row.attributes = attributes
        self.site.book.put(row)
        reference = attributes.get(cls.traits.reference) if cls.traits.reference else None
        if isinstance(reference, str) and reference != row.reference:
            self.site.book.amend(row, reference=reference)

    async def observe(self) -> dict[str, Json]:
        """The properties that differ in the world, with the values found there."""
        answer = await self.ask("observe")
        if not isinstance(answer, Mapping):
            raise ResourceError(f"observe gave {type(answer).__name__}, not a map")
        names, stored = schema_of(self.cls).properties, self.row.properties
        found = storable({name: answer[name] for name in names if name in answer}, "observe")
        return {name: value for name, value in found.items() if not same(value, stored.get(name))}


async def create(site: Site, row: Row) -> None:
    """Make the object of a row whose create has been recorded, or finish making it."""
    errand = Errand(site, row, Action.CREATE)
    with errand.attempt():
        if errand.is_inert:
            _identify(site, row, row.physical_id or new_id())
        if not row.called:
            await errand.insist(lambda: _send_create(errand))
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
        site.book.put(row)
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
    for pause in _pauses(0.5):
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
            site.book.put(row)
            return
        await site.sleep(max(min(pause, left), 0.001))


def _identify(site: Site, row: Row, physical_id: str) -> None:
    site.book.amend(row, physical_id=physical_id, doubt=False, called=True)


def _in_doubt(site: Site, row: Row, cause: str = "") -> ResourceError:
    return ResourceError(cause + doubt_advice(site, row))


def doubt_advice(site: Site, row: Row) -> str:
    command, path = f"stoker recover {site.stack.name}", site.book.path(row)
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
    site.mark(row, Action.UPDATE, State.IN_PROGRESS, reason)
    errand = Errand(site, row, Action.UPDATE, changed)
    with errand.attempt():
        if changed or errand.cls.implements("handle_update"):
            if not resuming and not errand.is_inert:
                await errand.tell("handle_update", build(errand.cls, old))
                row.called = True
                site.book.put(row)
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
    site.mark(row, Action.DELETE, State.IN_PROGRESS)
    if not cls.implements("handle_delete") and not cls.implements("check_complete"):
        return
    errand = Errand(site, row, Action.DELETE)
    try:
        with errand.attempt(), contextlib.suppress(NotFound):
            if not resuming:
                await errand.tell("handle_delete")
                row.called = True
                site.book.put(row)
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
    site.mark(row, action, State.IN_PROGRESS)
    errand = Errand(site, row, action)
    if errand.cls.implements(handler):
        await site.check_scope(row)
        with errand.deadline():
            await errand.tell(handler)
            await errand.poll()
    site.mark(row, action, State.COMPLETE)


def can_release(site: Site, row: Row) -> bool:
    """If not, an object lets go of what it holds only by being deleted."""
    resource, whole = site.instance(row), row.pending in ("", Action.UPDATE) and not row.vanished
    return whole and resource.implements("handle_release") and resource.can_release()


async def release(site: Site, row: Row) -> None:
    """Have an object give up what it holds. From here on it cannot be restored."""
    await site.check_scope(row)
    row.released = True
    site.book.put(row)
    site.note(row, "releasing what its successor needs")
    errand = Errand(site, row, Action.DELETE)
    with errand.deadline(), contextlib.suppress(NotFound):
        await errand.tell("handle_release")
    site.book.amend(row, holds=())


def _begin(site: Site, row: Row, action: Action) -> None:
    row.pending, row.called, row.failed, row.started = action, False, False, site.now()


def _settle(site: Site, row: Row, action: Action) -> None:
    row.pending, row.called = "", False
    site.mark(row, action, State.COMPLETE)
