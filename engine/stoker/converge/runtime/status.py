"""The one place where statuses are set, events are made and failures are collected."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

from stoker.catalog.catalog import Unavailable
from stoker.converge.runtime.secrets import IndexedSecrets, redact, secrets_of, shown_id
from stoker.converge.runtime.stopping import Stopper
from stoker.errors import Failure, StokerError
from stoker.ledger.records import ActionState, Event, EventKind, Row
from stoker.ledger.state import StackState
from stoker.plugin import Action, Json, ResourceError
from stoker.template import EvaluationError

_log = logging.getLogger("stoker")
_EXPECTED = (ResourceError, StokerError, EvaluationError, Unavailable)
_LONGEST_REASON = 8_000


class StatusRecorder:
    """Records what one run has to say, with its secrets masked."""

    def __init__(
        self, state: StackState, run_id: str, now: Callable[[], float], stopper: Stopper
    ) -> None:
        self._state, self._run_id, self._now, self._stopper = state, run_id, now, stopper
        self.failures: list[Failure] = []
        """The root causes so far."""
        self.causes: dict[Row, Failure] = {}
        """For a nested stack's entry, the first failure within it."""
        self.in_progress: set[Row] = set()
        """The entries of the nested stacks in which this run has changed something."""
        self.secrets: dict[Row, Json] = {}
        """For a row that is being worked on, the secrets that its properties were made from."""
        self.stop_on_failure = False
        self._indexed: tuple[Sequence[Json], IndexedSecrets] = (), IndexedSecrets()

    def reset(self) -> None:
        """Forget a failed attempt, before its rollback."""
        self.failures, self.causes, self.in_progress = [], {}, set()

    def mark(self, row: Row, action: str, action_state: ActionState, reason: str = "") -> None:
        row.action, row.action_state, row.updated = action, action_state, self._now()
        if reason or row.reason or row.progress:
            row.reason, row.progress = self.redact(reason, row), ""
        self._state.put(row)
        self._log(row, row.reason, "status")

    def mark_parents_in_progress(self, entry: Row | None) -> None:
        """Show a nested stack, and those around it, as in progress before a member changes."""
        if entry and entry not in self.in_progress:
            self.mark_parents_in_progress(self._state.entry(entry.stack_id))
            self.in_progress.add(entry)
            entry.begin(Action(entry.pending or Action.UPDATE))
            entry.started = self._now()
            self.mark(entry, entry.pending, ActionState.IN_PROGRESS)

    def note(self, row: Row, message: str, kind: EventKind = "note") -> None:
        """Make an event that leaves the row's status as it is."""
        self._log(row, self.redact(message, row), kind)

    def mark_stack(self, action: str, action_state: ActionState, reason: str = "") -> None:
        stack = self._state.stack
        stack.action, stack.action_state = action, action_state
        stack.reason, stack.updated = reason, self._now()
        self._state.put_stack()
        self.note_stack(reason, "status")

    def note_stack(self, message: str, kind: EventKind = "note") -> None:
        state, stack = self._state, self._state.stack
        when = state.next_cursor(), self._now(), self._run_id
        state.log(Event(*when, "", "", stack.id, stack.status, message, kind, stack.id))

    def _log(self, row: Row, reason: str, kind: EventKind) -> None:
        state = self._state
        when = state.next_cursor(), self._now(), self._run_id
        about = state.path(row), row.type, shown_id(row), row.status, reason, kind, row.stack_id
        state.log(Event._make(when + about))

    def fail(self, row: Row, action: str, error: Exception) -> None:
        """Record a resource's failure as a root cause."""
        self.mark(row, action, ActionState.FAILED, explain(error))
        self.failures.append(Failure(self._state.path(row), str(action), row.reason))
        for entry in self._state.ancestors(row):
            self.causes.setdefault(entry, self.failures[-1])
        if not isinstance(error, _EXPECTED) and _log.isEnabledFor(logging.DEBUG):
            import traceback

            _log.debug("%s", self.redact("".join(traceback.format_exception(error)), row))
        if self.stop_on_failure:
            self._stopper.stop()

    def fail_stack(self, reason: str) -> None:
        """Record a root cause that belongs to no one resource."""
        self.failures.append(Failure("", self._state.stack.action, reason))

    def stack_secrets(self) -> IndexedSecrets:
        """Return the secrets that the stack records, which a new goal replaces as a whole."""
        if (secrets := self._state.stack.secrets) is not self._indexed[0]:
            self._indexed = secrets, IndexedSecrets(secrets)
        return self._indexed[1]

    def redact(self, text: str, row: Row) -> str:
        if not text:
            return text
        own = secrets_of(row), self.secrets.get(row), row.signal_key
        text = redact(text, [self.stack_secrets(), own])
        half = _LONGEST_REASON // 2
        return text if len(text) <= _LONGEST_REASON else f"{text[:half]} [...] {text[-half:]}"


def explain(error: BaseException) -> str:
    """An error as a status's reason. An unexpected one is given with the name of its class."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, EvaluationError):
        return str(error.fault)
    try:
        text = str(error).encode(errors="replace").decode()
    except Exception:  # a plugin's own class may fail even at this
        text = ""
    if isinstance(error, _EXPECTED) and text:
        hint = getattr(error, "hint", "")
        return f"{text} ({hint})" if hint else text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
