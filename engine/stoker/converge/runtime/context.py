"""What all the parts of one run share, and the one place where statuses and events are made."""

from __future__ import annotations

import copy
import json
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Self

import anyio

from stoker.catalog.catalog import Unavailable
from stoker.catalog.registry import Unknown
from stoker.converge.runtime.fairness import RunShare
from stoker.converge.runtime.scheduler import RunStopped
from stoker.converge.runtime.secrets import redact, secrets_of, shown_id
from stoker.converge.runtime.session import EngineConfig, RunSession
from stoker.errors import Failure, StokerError
from stoker.ledger.records import ActionState, Event, Row
from stoker.ledger.state import StackState
from stoker.ledger.store import Store
from stoker.ledger.watch import Notifier
from stoker.plugin import Action, Json, Refused, Resource, ResourceError, dump
from stoker.plugin.struct import build
from stoker.template import EvaluationError

_log = logging.getLogger("stoker")
_to_json = json.JSONEncoder(allow_nan=False).encode


class Sleeper(Notifier):
    """Within `with`, a wait that ends early when a key is woken, even before the wait began."""

    __slots__ = ("_among", "_share", "keys")

    def __init__(self, share: RunShare, among: dict[Sleeper, None], keys: Collection[str]) -> None:
        super().__init__()
        self._share, self._among, self.keys = share, among, keys

    def __enter__(self) -> Self:
        self._among[self] = None
        return self

    def __exit__(self, *exception: object) -> None:
        del self._among[self]

    async def sleep(self, seconds: float | None) -> None:
        if not self._share.stopping:
            await self.wait(seconds)
            if self._share.must_wait():  # thousands may wake at once
                await self._share.wait(polling=True)
        if self._share.stopping:
            raise RunStopped


class Deadline:
    """Within `with`, bounds a plugin's code. `last` says what it was waiting for."""

    __slots__ = ("_last", "_limit", "_scope")

    def __init__(self, limit: float, last: Callable[[], str]) -> None:
        self._limit, self._last, self._scope = limit, last, anyio.move_on_after(limit)

    def __enter__(self) -> None:
        self._scope.__enter__()

    def __exit__(self, *exception: Any) -> None:
        if self._scope.__exit__(*exception):
            last = self._last() and f"; last: {self._last()}"
            raise ResourceError(f"timed out after {self._limit:g} s{last}") from None


class RunContext:
    """A book, and the means to work on it. With no `flush`, nothing here reaches the store."""

    def __init__(
        self,
        state: StackState,
        config: EngineConfig,
        session: RunSession,
        run_id: str = "",
        flush: Callable[[], Awaitable[None]] | None = None,
        store: Store | None = None,
    ) -> None:
        self.state, self.stack, self.config, self.session = state, state.stack, config, session
        self.id, self._flush = run_id, flush
        self.store = store
        """For what other stacks hold. A validation has none."""
        self.now = config.clock
        self.share = RunShare(config.slicer)
        self.failures: list[Failure] = []
        self.causes: dict[Row, Failure] = {}
        """For a nested stack's entry, the first failure within it."""
        self.stop_on_failure = False
        self.has_read_live = False
        self.inert: dict[type[Resource], bool] = {}
        self.secrets: dict[Row, Json] = {}
        """For a row that is being worked on, the secrets that its properties were made from."""
        self.converging: set[Row] = set()
        """The entries of the nested stacks that are being worked on."""
        self.on_settled: Callable[[], None] = lambda: None
        self._sleepers: dict[Sleeper, None] = {}

    @cached_property
    def slots(self) -> anyio.Semaphore:
        """One for each call to a plugin that is in flight."""
        return anyio.Semaphore(self.config.concurrency, fast_acquire=True)

    def join(self, other: RunContext) -> Self:
        """Share the waits of the run that is under way, so that a message can end them."""
        self._sleepers, self.converging = other._sleepers, other.converging
        return self

    async def flush(self) -> None:
        if self._flush:
            await self._flush()

    # Waiting and stopping

    def sleeper(self, keys: Collection[str] = ()) -> Sleeper:
        return Sleeper(self.share, self._sleepers, keys)

    def deadline(self, limit: float | None = None, last: Callable[[], str] = str) -> Deadline:
        return Deadline(self.config.resource_timeout if limit is None else limit, last)

    async def sleep(self, seconds: float) -> None:
        with self.sleeper() as sleeper:
            await sleeper.sleep(seconds)

    def wake(self, key: str) -> None:
        for sleeper in self._sleepers:
            if key in sleeper.keys:
                sleeper.notify()

    def stop(self) -> None:
        """Start nothing more, and end every wait. Calls in flight go on to record their results."""
        self.share.stopping = True
        for sleeper in self._sleepers:
            sleeper.notify()

    # Rows and their plugins

    def class_of(self, row: Row) -> type[Resource]:
        """A row's plugin. The row is brought to that plugin's identity and schema version."""
        try:
            info = self.config.catalog.find(row.plugin)
        except Unavailable as error:
            if isinstance(error, Unknown):
                why = f"its plugin is missing ({error})"
                mend = f"it came from {row.provider}; install that, or " if row.provider else ""
            else:
                why, mend = str(error), f"{error.hint or 'mend the plugin'}, or "
            raise Refused(
                f"{why}; {mend}drop the resource from the ledger with "
                f"`stoker forget {self.stack.name} {self.state.path(row)}`"
            ) from None
        cls: type[Resource] = info.cls
        row.plugin = info.identity
        if row.schema_version != cls.traits.schema_version:
            _upgrade(row, cls)
        return cls

    def instance(self, row: Row, values: Mapping[str, Json] | None = None) -> Resource:
        return build(self.class_of(row), row.properties if values is None else values)

    async def scope_of(self, resource: Resource) -> str:
        with self.deadline():
            return str(await resource.get_scope(self.session))

    async def check_scope(self, row: Row) -> None:
        if row.scope and (scope := await self.scope_of(self.instance(row))) != row.scope:
            raise Refused(
                f"it was made in {row.scope}, but this run is in {scope}; "
                "use the credentials of the first"
            )

    # Statuses and events

    def mark(self, row: Row, action: str, action_state: ActionState, reason: str = "") -> None:
        row.action, row.action_state, row.updated = action, action_state, self.now()
        if reason or row.reason or row.progress:
            row.reason, row.progress = self.redact(reason, row), ""
        self.state.put(row)
        self._log(row, row.reason, "status")

    def note(self, row: Row, message: str, kind: str = "note") -> None:
        self._log(row, self.redact(message, row), kind)

    def mark_stack(self, action: str, action_state: ActionState, reason: str = "") -> None:
        stack = self.stack
        stack.action, stack.action_state, stack.reason, stack.updated = (
            action,
            action_state,
            reason,
            self.now(),
        )
        self.state.put_stack()
        self.note_stack(reason, "status")

    def note_stack(self, message: str, kind: str = "note") -> None:
        stack = self.stack
        cursor, now = self.state.next_cursor(), self.now()
        self.state.log(
            Event(cursor, now, self.id, "", "", stack.id, stack.status, message, kind, stack.id)
        )

    def _log(self, row: Row, reason: str, kind: str) -> None:
        state = self.state
        when = state.next_cursor(), self.now(), self.id
        about = state.path(row), row.type, shown_id(row), row.status, reason, kind, row.stack_id
        state.log(Event._make(when + about))

    def fail(self, row: Row, action: str, error: Exception) -> None:
        """Record a root cause."""
        self.mark(row, action, ActionState.FAILED, explain(error))
        self.failures.append(Failure(self.state.path(row), str(action), row.reason))
        for entry in self.state.ancestors(row):
            self.causes.setdefault(entry, self.failures[-1])
        if not isinstance(error, _EXPECTED) and _log.isEnabledFor(logging.DEBUG):
            import traceback

            _log.debug("%s", self.redact("".join(traceback.format_exception(error)), row))
        if self.stop_on_failure:
            self.stop()

    def redact(self, text: str, row: Row) -> str:
        return text and redact(text, [self.stack.secrets, secrets_of(row), self.secrets.get(row)])


_EXPECTED = (ResourceError, StokerError, EvaluationError, Unavailable)


def explain(error: BaseException) -> str:
    """An error as a reason: one that was meant to be raised speaks for itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, EvaluationError):
        return str(error.fault)
    text = str(error).encode(errors="replace").decode()
    if isinstance(error, _EXPECTED) and text:
        hint = getattr(error, "hint", "")
        return f"{text} ({hint})" if hint else text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def storable(value: object, source: str) -> Json:
    """A plugin's answer as the ledger will give it back, so this run sees what the next does."""
    try:
        return json.loads(_to_json(value))
    except (TypeError, ValueError) as error:
        raise ResourceError(f"{source} gave something that is not JSON: {error}") from None


def action_of(row: Row) -> Action:
    """The action that a failure before any handler is counted against."""
    return Action(row.pending or (Action.CREATE if row.has_no_object else Action.UPDATE))


def _upgrade(row: Row, cls: type[Resource]) -> None:
    desired = cls.traits.schema_version
    if row.schema_version > desired:
        raise Refused(
            f"it was stored by a newer {row.plugin} (schema {row.schema_version}, and the "
            f"installed one is {desired}); upgrade {row.provider or 'the plugin'}"
        )

    def upgraded(stored: Mapping[str, Json]) -> tuple[dict[str, Json], dict[str, Json]]:
        values, data = copy.deepcopy((dict(stored), dict(row.data)))
        for version in range(row.schema_version, desired):
            values, data = storable(cls.upgrade(version, values, data), "upgrade")
        return dump(build(cls, values)), data

    properties, data = upgraded(row.properties)
    if row.attempted is not None:
        tried = upgraded({**row.properties, **row.unsure})[0]
        row.unsure = {name: each for name, each in tried.items() if each != properties[name]}
        row.attempted = upgraded(row.attempted)[0]
    if row.secret:  # a secret may have moved to another name
        was = secrets_of(row)
        texts = {name: json.dumps(each, ensure_ascii=False) for name, each in properties.items()}
        row.secret = [
            n for n, text in texts.items() if n in row.secret or redact(text, was) != text
        ]
    row.properties, row.data, row.schema_version = properties, data, desired
