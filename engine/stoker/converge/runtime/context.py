"""What all parts of one run share: the stack's state, the plugins and the clients."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property

import anyio

from stoker.converge.runtime.fairness import RunShare
from stoker.converge.runtime.secrets import IndexedSecrets
from stoker.converge.runtime.session import EngineConfig, RunSession
from stoker.converge.runtime.size import StoredValues
from stoker.converge.runtime.status import StatusRecorder
from stoker.converge.runtime.stopping import Deadline, Stopper
from stoker.ledger.commits import GroupCommitter
from stoker.ledger.records import Row
from stoker.ledger.server import SIGNALS, signal_url
from stoker.ledger.state import StackState
from stoker.ledger.store import Store
from stoker.plugin import Json, ResourceError

_to_json = json.JSONEncoder(allow_nan=False).encode
_PLAN_SECONDS = 120
"""A plan waits this long for a service's answer, since somebody is usually waiting for the plan."""


class RunContext:
    """One run, or one plan, on one root stack.

    Args:
        session: The clients. With none, no plugin can reach a service.
        run_id: The ID of the request. A plan has none.
        committer: Writes the state to disk. A plan has none, so its changes are never stored.
        store: Is asked what other stacks hold. A validation has none.
        beside: The run that is under way, for a message that arrives during it.
        on_settled: Is called when a nested stack has come to rest.
    """

    def __init__(
        self,
        state: StackState,
        config: EngineConfig,
        session: RunSession | None = None,
        *,
        run_id: str = "",
        committer: GroupCommitter | None = None,
        store: Store | None = None,
        beside: RunContext | None = None,
        on_settled: Callable[[], None] = lambda: None,
    ) -> None:
        self.id, self.state, self.stack, self.config = run_id, state, state.stack, config
        self.session = session or RunSession(config, ())
        self.sessions: dict[str, RunSession] = {}
        """By the ID of a nested stack, the session of its members, once that has been asked for."""
        self.store, self._committer, self.on_settled = store, committer, on_settled
        self.now = config.clock
        self.share = RunShare(config.slicer)
        self.stopper: Stopper = Stopper(self.share, beside.stopper if beside else None)
        self.status = StatusRecorder(state, run_id, self.now, self.stopper)
        self.converging: set[Row] = beside.converging if beside else set()
        """The entries of the nested stacks that are being worked on."""
        self.renamed: set[Row] = set()
        """The rows whose properties are known to have the names that their plugin now uses."""
        self.unavailable: dict[tuple[str, str], Exception] = {}
        """By plugin and provider, why a type that is made on demand could not be made."""
        self.inert: dict[type, bool] = {}
        """For each type met so far, whether it has no code for a create or an update."""
        self.write_only: dict[Row, Mapping[str, Json]] = {}
        """As `Desired.write_only`, for each row that is being created or updated."""
        self.deletes = 0
        """The number of objects that the run has deleted."""
        self.updates = 0
        """The number of updates that the run has completed."""
        self.last_update: dict[Row, int] = {}
        """For each row that it has updated, what that number then was."""
        self.deleted_ids: set[str] = set()
        """The IDs of the objects that this run has deleted from a service."""
        self.has_taken_down = False
        """A take-down has changed rows that the run's plan may have found unchanged."""
        self.has_read_live = False
        """An attribute has been read from a service, and not from the ledger."""
        self.live_secrets: list[IndexedSecrets] = []
        """The secrets of each row whose secret attributes have been read in that way."""
        self.has_read_other_stack = False
        self.other_outputs: dict[str, Json] = {}
        """By name, the stored outputs of each other stack that is read. Each is read only once."""
        self.has_found_drift = False
        """A check has found a resource that is not as it should be."""
        self.readings: dict[str, Json] = {}
        """By row ID, what a plan's refresh has read of the objects that were as they should be.

        A run starts with its plan's, if they still hold.
        """
        self.warned: set[Row] = set()
        """The rows whose plugins have given a warning."""
        self.refreshed = 0.0
        """When a plan's refresh ended."""
        self._signals: str | None = None

    @cached_property
    def slots(self) -> anyio.Semaphore:
        """The limit on concurrency. Each call to a plugin takes one slot while it is in flight."""
        return anyio.Semaphore(self.config.concurrency, fast_acquire=True)

    @cached_property
    def stored_values(self) -> StoredValues:
        return StoredValues(self.state, self.config.limits)

    def make_room(self, growth: int) -> None:
        """Count what a row is about to store. Past the limit, raise `ResourceError`.

        That also stops the run, unless the fault is this one value's alone.
        """
        try:
            self.stored_values.make_room(growth)
        except ResourceError:
            if self.id and growth <= self.config.limits.stack_size:
                self.stopper.stop()
            raise

    async def new_signal_url(self, key: str) -> str | None:
        """Make a signal URL for this engine's server, or else for the last one on this ledger."""
        if url := self.config.signal_url(self.stack.id, key):
            return url
        if self._signals is None:
            self._signals = (self.store and await self.store.server.get(*SIGNALS)) or ""
        return signal_url(self._signals, self.stack.id, key) if self._signals else None

    async def flush(self) -> None:
        """Wait until every change so far is on disk."""
        if self._committer:
            await self._committer.flush()

    async def confirm_lease(self) -> None:
        if self._committer:
            await self._committer.confirm()

    def deadline(self, limit: float | None = None, last: Callable[[], str] = str) -> Deadline:
        return Deadline(self.config.resource_timeout if limit is None else limit, last)

    def question_deadline(self, last: Callable[[], str] = str) -> Deadline:
        """Start the time limit of a call that only asks something. A plan's is shorter."""
        limit = self.config.resource_timeout
        return Deadline(limit if self.id else min(_PLAN_SECONDS, limit), last)


def storable(value: object, source: str) -> Json:
    """A plugin's answer as the ledger will give it back, so that every run sees the same."""
    try:
        return json.loads(_to_json(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise ResourceError(f"{source} gave something that is not JSON: {error}") from None
