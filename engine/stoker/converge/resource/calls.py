"""Calls one row's plugin, within the limits on concurrency and time, with retries and polling."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from stoker.converge.resource.context import RowContext
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.readings import Reading
from stoker.converge.runtime import metrics, tracing
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.isolation import Call
from stoker.converge.runtime.retry import asked_pause, backoff, retry
from stoker.converge.runtime.secrets import secret_attributes
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import Deadline, RunStopped
from stoker.ledger.records import Row
from stoker.plugin import (
    Action,
    Busy,
    Json,
    NotFound,
    OutcomeUnknown,
    Resource,
    ResourceError,
)
from stoker.plugin.struct import build, schema_of
from stoker.plugin.values import same

_CALLS_OF_AN_ACTION = ("handle_create", "handle_update", "check_complete", "get_attributes", "read")


class PluginCaller:
    """Makes the calls of one action to one row's plugin.

    Used as a context manager, it puts a deadline on a create, an update or a delete, and marks the
    row as failed if the block raises an error.
    """

    __slots__ = (
        "_deadline",
        "_last_error",
        "action",
        "cls",
        "ctx",
        "had_no_answer",
        "is_inert",
        "reading",
        "row",
        "run",
    )

    def __init__(
        self, run: RunContext, row: Row, action: Action, changed: frozenset[str] = frozenset()
    ) -> None:
        self.run, self.row, self.action = run, row, action
        self.cls = cls = class_of(run, row)
        self.ctx = RowContext(run, row, action, changed)
        self.reading: Reading | None = None
        """If it is set, the type's `read` is called at most once."""
        self._last_error = ""
        self._deadline: Deadline | None = None
        self.had_no_answer = False
        """True once a call that was retried has had no answer, and so may have had an effect."""
        if cls not in run.inert:
            run.inert[cls] = not any(map(cls.implements, _CALLS_OF_AN_ACTION))
        self.is_inert = run.inert[cls] and action in (Action.CREATE, Action.UPDATE)
        """True if the action runs no plugin code that could wait or have an effect."""

    def __enter__(self) -> None:
        if not self.is_inert:
            try:
                self._deadline = self.deadline()
            except Exception:
                self._fail()
                raise
            self._deadline.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, RunStopped):
            self._fail()
        deadline, self._deadline = self._deadline, None
        try:
            if deadline:
                deadline.__exit__(kind, error, traceback)
        except Exception:
            self._fail()
            raise

    def _fail(self) -> None:
        self.row.fail()
        self.run.state.put(self.row)

    @property
    def resource(self) -> Resource:
        """A new instance of the type, so that a plugin can keep no state between calls."""
        updating = self.action is Action.UPDATE and self.row.attempted is not None
        values = self.row.attempted if updating else self.row.properties
        if write_only := self.run.write_only.get(self.row):
            values = {**(values or {}), **write_only}
        resource = build(self.cls, values or {}, self.row.secret)
        if self.reading:
            self.reading.lend_to(resource)
        return resource

    def deadline(self) -> Deadline:
        """Start the action's time limit. A resumed action gets the whole limit again."""
        limit = self.resource.time_limit(self.action) if self.cls.implements("time_limit") else None
        return self.run.deadline(limit, self._waiting_for)

    def _waiting_for(self) -> str:
        return self._last_error or self.row.progress

    async def call(self, method: str, *args: object, intent: bool = False) -> Any:
        """Call one method once. With `intent`, all changes so far are committed first."""
        if self.cls.traits.effect_free:
            return await self._invoke(method, args, False)
        async with self.run.slots:
            if intent:
                await self._commit_intent(method)
            return await self._invoke(method, args, intent)

    async def _commit_intent(self, method: str) -> None:
        if self.run.stopper.is_stopping:
            raise RunStopped
        # The earlier call could undo this one, but nothing can undo a delete.
        if (earlier := self.run.config.calls.still_changing(self.row.token)) and (
            method != "handle_delete"
        ):
            raise Busy(f"an earlier {earlier} is still running")
        if method == "handle_create":
            self.row.sending_create()
            self.run.state.put(self.row)
        await self.run.flush()

    async def _invoke(self, method: str, args: tuple[object, ...], changes: bool) -> Any:
        handler = partial(getattr(self.resource, method), self.ctx, *args)

        async def confirmed() -> Any:
            # The process may have been paused between the commit and the start of this task.
            await self.run.confirm_lease()
            return await handler()

        work = confirmed if changes else handler
        token, keep = self.row.token if changes else "", partial(self._keep_late_answer, changes)
        if not (tracing.is_tracing() or metrics.is_measuring()):
            return await self.run.config.calls.run(method, work, token, keep)
        about = {"resource": self.ctx.path, "type": self.row.plugin, "action": self.action}
        # A busy service is asked again, and a delete is done when its object is not found.
        expected = (Busy, NotFound) if self.action is Action.DELETE else (Busy,)
        with (
            tracing.span(f"stoker {method}", None, "", expected, **about),
            metrics.call(self.row.plugin, method, expected),
        ):
            return await self.run.config.calls.run(method, work, token, keep)

    def _keep_late_answer(self, changes: bool, call: Call[Any]) -> None:
        """Record the ID of a cancelled create, now or when it comes. No other answer is trusted."""
        ctx = self.ctx

        def made() -> str:
            gave_id = call.name == "handle_create" and call.has_returned
            return call.answer if gave_id and isinstance(call.answer, str) else ""

        if not call.has_ended:
            ctx.detach()
            self._last_error = f"{call.name} could not be stopped"
            if changes:
                call.on_end.append(lambda: ctx.record_late(physical_id=made()))
        elif made() and self.row.in_doubt:
            self.row.handler_returned()
            self.run.state.amend(self.row, physical_id=made())

    async def retry(self, step: Callable[[], Awaitable[Any]]) -> Any:
        return await retry(self.run.stopper, step, self._note_retry)

    def _note_retry(self, error: Exception) -> None:
        self.had_no_answer |= isinstance(error, OutcomeUnknown)
        self._last_error = explain(error)
        self.ctx.progress(f"trying again: {self._last_error}")

    async def query(self, method: str) -> Any:
        """Call a method that changes nothing, with retries."""
        return await self.retry(partial(self.call, method))

    async def mutate(self, method: str, *args: object) -> None:
        """Commit the intent, and call a handler that is safe to repeat, with retries."""
        await self.retry(partial(self.call, method, *args, intent=True))

    async def poll(self) -> None:
        """Call `check_complete` until it returns true, sleeping between the calls."""
        if not self.cls.implements("check_complete"):
            return
        if not self.cls.traits.effect_free:
            await self.run.flush()  # commit the ID first, since `check_complete` may have effects
        with self.run.stopper.sleeper(self.ctx.watched) as sleeper:
            for tries in itertools.count():
                self.ctx.next_poll = None
                try:
                    done = await self.call("check_complete")
                except (Busy, OutcomeUnknown) as error:
                    done, self._last_error = False, explain(error)
                    self.ctx.next_poll = asked_pause(error)
                except ResourceError:
                    await self._store_reports()
                    raise
                if done is True:
                    return
                if done is not False:
                    raise ResourceError(f"check_complete gave {type(done).__name__}, not a bool")
                await sleeper.sleep(self.ctx.next_poll or backoff(tries))

    async def _store_reports(self) -> None:
        """Keep what a signal from a mailbox reported, as its delivery would have."""
        is_change = self.action in (Action.CREATE, Action.UPDATE)
        if is_change and self.cls.implements("uses_mailboxes") and self.resource.uses_mailboxes():
            with suppress(ResourceError):
                await self.store_attributes()

    async def read_attributes(self) -> dict[str, Json]:
        if not self.cls.attributes:
            return {}
        answer = self.resource.predict() if self.is_inert else await self.query("get_attributes")
        if not isinstance(answer, Mapping):
            raise ResourceError(f"get_attributes gave {type(answer).__name__}, not a map")
        declared = self.cls.attributes.items()
        found = {
            name: answer.get(name) for name, each in declared if name in answer or not each.live
        }
        found |= answer if self.cls.traits.open_attributes else {}
        self.run.make_room(self.run.stored_values.growth(self.row.attributes, found))
        return dict(storable(found, "get_attributes"))

    async def store_attributes(self) -> None:
        """Read the object's attributes, and record them with its reference and their secrecy."""
        row, cls = self.row, self.cls
        attributes = await self.read_attributes()
        properties = row.properties if row.attempted is None else row.attempted
        if (
            secret := secret_attributes(cls, attributes, properties, row.secrecy, row.borrowed)
        ) or (row.secret_attributes):
            row.secret_attributes = secret
        row.attributes = attributes
        self.run.state.put(row)
        reference = attributes.get(cls.traits.reference) if cls.traits.reference else None
        if isinstance(reference, str) and reference != row.reference:
            self.run.state.amend(row, reference=reference)
        has_own_id = cls.traits.keeps_state and not row.external
        if has_own_id and row.data.get("id", row.physical_id) != row.physical_id:
            self.run.state.amend(row, physical_id=row.data["id"])

    async def observe(self) -> dict[str, Json]:
        """Return the properties whose real values differ from the row's, with those values."""
        answer = await self.query("observe")
        if not isinstance(answer, Mapping):
            raise ResourceError(f"observe gave {type(answer).__name__}, not a map")
        names, stored = schema_of(self.cls).properties, self.row.properties
        found = storable({name: answer[name] for name in names if name in answer}, "observe")
        return {name: value for name, value in found.items() if not same(value, stored.get(name))}
