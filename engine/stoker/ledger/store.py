"""What the engine needs of a database."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from stoker.errors import StoreError
from stoker.ledger.records import Event, Request, Revision, Row, Stack
from stoker.ledger.software import SoftwareRecords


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
    """One transaction of an owner. Its records are copies, which nothing changes any more."""

    last_event: int
    stack: Stack | None = None
    rows: Sequence[Row] = ()
    dropped: Sequence[str] = ()
    events: Sequence[Event] = ()
    requests: Sequence[Request] = ()
    detached: Sequence[DetachedStack] = ()


class ChangeCounters(NamedTuple):
    """Two counters, which show whether there is anything new to read."""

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
    """None if a request was open. Otherwise no row can change unless this does too."""
    shared: list[Holder]
    """The `holders` of the objects that the stack imported or adopted. Two imports may race."""


class Retention(NamedTuple):
    """What pruning keeps of one stack. Open requests, and revisions in use, are always kept."""

    goals: int = 20
    """So many of the latest requests that name a revision, and of the different good revisions."""
    requests: int = 1_000
    """So many of the latest requests of any kind."""
    events: int = 10_000
    """So many of the latest events, on top of the number that the last run made."""
    seconds: float = 7 * 24 * 3600
    """Saved plans, and the events of deleted stacks, for this long."""


class Store(Protocol):
    """Each method is one transaction, durable when it returns, and raises only `StoreError`."""

    linger: float
    """Seconds for which writes that nobody waits for may gather."""
    poll_interval: float
    """Seconds between looks for what other processes have written."""
    sweep_interval: float | None
    """Seconds between looks for stacks whose owner has died. None: only when an engine starts."""

    @property
    def backlog(self) -> int:
        """The number of calls that are waiting for the database."""

    @property
    def software(self) -> SoftwareRecords:
        """The software configs and deployments that belong to no stack."""

    async def aclose(self) -> None:
        """Let go of connections. A later call opens them again."""

    async def find(self, namespace: str, name: str) -> Stack | None:
        """The live stack of that name, or else the stack, live or deleted, with that ID."""

    async def stack(self, stack_id: str) -> Stack | None: ...

    async def stacks(
        self, namespace: str | None, *, deleted: bool = False, names: Collection[str] | None = None
    ) -> list[Stack]:
        """Oldest first. None stands for every namespace, and for any name."""

    async def names(self, namespace: str, limit: int) -> list[str]:
        """Those of the first live stacks, in the order of the names. No body is read."""

    async def unfinished(self, namespace: str | None) -> list[Stack]:
        """Those of `stacks` that have an open request which no person has stopped."""

    async def holders(self, physical_ids: Collection[str], except_stack: str) -> list[Holder]:
        """The rows that own an object with one of these IDs, in every root stack but one."""

    async def root_of(self, nested_id: str) -> Stack | None:
        """The root stack that holds the nested stack with this ID."""

    async def load(self, stack_id: str) -> Loaded | None: ...

    async def revision(self, stack_id: str, revision_id: str) -> Revision | None: ...

    async def events(self, stack_id: str, after: int, limit: int) -> list[Event]: ...

    async def request(self, request_id: str) -> Request | None: ...

    async def requests(self, stack_id: str, *, only_open: bool = False) -> list[Request]:
        """In the order in which they were posted."""

    async def counters(self, stack_ids: Collection[str]) -> dict[str, ChangeCounters]: ...

    async def save_draft(self, namespace: str, revision: Revision, now: float) -> None:
        """Keep the revision of a plan, so that the plan itself need hold no secret."""

    async def draft(self, namespace: str, revision_id: str) -> Revision | None: ...

    async def post(
        self, request: Request, revision: Revision | None = None, stack: Stack | None = None
    ) -> Request:
        """Put a request in its stack's inbox, with no need of a lease.

        Where `stack` is given it is added, unless a live stack has its name. The request that is
        returned names the stack that it reached. To post it again changes nothing.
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
        """Whether the lease was seen to hold a moment ago. A commit makes it so, or is refused.

        A process that has been paused must not act on a commit from before its pause.
        """

    async def commit(self, lease: Lease, writes: Writes) -> None:
        """Raises `LeaseLost`, and writes nothing, if the stack has been claimed since.

        To make the last commit again changes nothing.
        """

    async def prune(
        self, lease: Lease, retention: Retention, in_use: Collection[str], now: float
    ) -> None:
        """Drop what `retention` does not keep. `in_use` names the revisions that must stay."""
