"""The `Store` protocol, which is all that the engine needs of a database, and its arguments."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from stoker.errors import StoreError
from stoker.ledger.feed import Feed
from stoker.ledger.records import Event, Request, Revision, Row, Stack
from stoker.ledger.row_keys import KeyedRow
from stoker.ledger.server import ServerRecords
from stoker.ledger.software import SoftwareRecords
from stoker.plugin.values import Json

RECORDS_LOST = (
    "the state has lost the records of this run, as when it is emptied or restored from a backup"
)


class LeaseLost(StoreError):
    """Another owner has claimed the stack, so this one's writes are refused."""


class Lease(NamedTuple):
    """The right to write one root stack."""

    stack_id: str
    generation: int


class DetachedStack(NamedTuple):
    """A retained nested stack that becomes a root stack, with the rows that go with it."""

    stack: Stack
    rows: Sequence[Row]
    revision: Revision | None


class Writes(NamedTuple):
    """What an owner writes in one transaction. The records are copies that no longer change."""

    last_event: int
    stack: Stack | None = None
    rows: Sequence[Row] = ()
    dropped: Sequence[str] = ()
    events: Sequence[Event] = ()
    requests: Sequence[Request] = ()
    detached: Sequence[DetachedStack] = ()
    others: Sequence[tuple[Lease, "Writes"]] = ()
    """The writes to other stacks whose leases the owner holds, as for a move between two."""


class ChangeCounters(NamedTuple):
    """Two counters of a stack, which show whether there is anything new to read."""

    requests: int
    """Grows when a request is posted or changes."""
    events: int


class Holder(NamedTuple):
    """A row, with the root stack that it belongs to."""

    stack: Stack
    row: Row


class Loaded(NamedTuple):
    """A stack and all of its rows, as of one instant."""

    stack: Stack
    rows: list[Row]
    counters: ChangeCounters | None
    """None if a request was open. Otherwise no row can change unless these counters do too."""
    shared: list[Holder]
    """Other stacks' rows for objects that this one imported or adopted, as when two imports race.
    """


class Retention(NamedTuple):
    """What pruning keeps of one stack. Open requests, and revisions in use, are always kept."""

    goals: int = 20
    """How many of the latest requests that name a revision, and how many different good revisions.
    """
    requests: int = 1_000
    """How many of the latest other requests."""
    events: int = 10_000
    """How many of the latest events, on top of the number that the last run made."""
    seconds: float = 7 * 24 * 3600
    """How long saved plans and the records of deleted stacks are kept."""
    history: int = 10_000
    """How many older requests stay in the history, with no revision. Signals and checks do not."""


class Store(Protocol):
    """A database that holds a ledger.

    Each method is one transaction, is durable when it returns, and raises only `StoreError`.
    """

    linger: float
    """Seconds to delay writes that nobody waits for, so that they share a commit."""
    poll_interval: float
    """Seconds between polls for what other processes have written."""
    sweep_interval: float | None
    """Seconds between searches for stacks whose owner has died. None means only at start-up."""

    @property
    def backlog(self) -> int:
        """The number of calls that are waiting for the database."""

    @property
    def software(self) -> SoftwareRecords:
        """The software configs and deployments that belong to no stack."""

    @property
    def server(self) -> ServerRecords:
        """What a server keeps beside the stacks."""

    @property
    def feed(self) -> Feed:
        """The events of all stacks, in one sequence."""

    async def aclose(self) -> None:
        """Close the connections. A later call opens them again."""

    async def find(self, namespace: str, name: str) -> Stack | None:
        """Return the live stack of that name, or else the live or deleted stack with that ID."""

    async def stack(self, stack_id: str) -> Stack | None: ...

    async def stacks(
        self, namespace: str | None, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[Stack]:
        """Return stacks, oldest first. None stands for every namespace, or for any name."""

    async def names(self, namespace: str, limit: int) -> list[str]:
        """Return the first names of live stacks in sorted order, without reading their records."""

    async def unfinished(self, namespace: str | None) -> list[Stack]:
        """Return the live stacks that have an open request which no person has stopped."""

    async def holders(self, physical_ids: Collection[str], except_stack: str) -> list[Holder]:
        """Return the rows of other root stacks that own an object with one of these IDs."""

    async def keyed(self, key: str, namespace: str | None) -> list[KeyedRow]:
        """Return the rows that are indexed by a key. None stands for every namespace."""

    async def load(self, stack_id: str) -> Loaded | None: ...

    async def load_path(self, stack_id: str, path: str) -> Loaded | None:
        """Load a stack with only the rows at a path, and those of the nested stacks on the way."""

    async def locate(self, nested_id: str) -> tuple[Stack, str] | None:
        """Return the root stack that holds the nested stack with this ID, and the path to it."""

    async def revision(self, stack_id: str, revision_id: str) -> Revision | None: ...

    async def events(self, stack_id: str, after: int, limit: int) -> list[Event]: ...

    async def request(self, request_id: str) -> Request | None: ...

    async def requests(self, stack_id: str, *, only_open: bool = False) -> list[Request]:
        """Return a stack's requests, in the order in which they were posted."""

    async def counters(self, stack_ids: Collection[str]) -> dict[str, ChangeCounters]: ...

    async def save_draft(self, namespace: str, revision: Revision, now: float) -> None:
        """Keep the revision of a plan, so that the plan itself need hold no secret."""

    async def draft(self, namespace: str, revision_id: str) -> Revision | None: ...

    async def save_plan(self, namespace: str, plan_id: str, plan: Json, now: float) -> None: ...

    async def plan(self, namespace: str, plan_id: str) -> Json:
        """Return what `save_plan` was given, or None."""

    async def post(
        self, request: Request, revision: Revision | None = None, stack: Stack | None = None
    ) -> Request:
        """Put a request in its stack's inbox. This needs no lease, and is safe to repeat.

        If `stack` is given it is added, unless a live stack has its name. The request that is
        returned has the ID of the stack that received it.
        """

    async def set_stopped(self, request_ids: Collection[str], stopped: bool) -> None:
        """Record that a person has stopped these open requests, or wants them to go on.

        It needs no lease, and an owner's commits leave it as it is.
        """

    async def claim(self, stack_id: str) -> Lease | None:
        """Become the stack's owner, unless it has one. An owner's death ends its lease."""

    async def release(self, lease: Lease) -> None: ...

    async def is_owned(self, stack_id: str) -> bool: ...

    def is_fresh(self, lease: Lease) -> bool:
        """Return whether the lease was confirmed a moment ago. Each commit confirms it.

        A process that has been paused must not act on a commit from before its pause.
        """

    async def commit(self, lease: Lease, writes: Writes) -> None:
        """Store an owner's writes. It is safe to repeat the last commit.

        Raises `LeaseLost`, and writes nothing, if another owner has claimed the stack since.
        """

    async def prune(
        self, lease: Lease, retention: Retention, in_use: Collection[str], now: float
    ) -> None:
        """Drop what `retention` does not keep. `in_use` names the revisions that must stay."""
