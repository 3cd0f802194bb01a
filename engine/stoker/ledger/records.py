"""The records of the ledger."""

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, dataclass_transform

from stoker.errors import Failure
from stoker.plugin.values import Action, Json


def new_id() -> str:
    """A random UUID, at a third of the cost of the `uuid` module's."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:]}"


class ActionState(enum.StrEnum):
    """The second half of a status."""

    IN_PROGRESS = "IN_PROGRESS"
    COMPLETE = "COMPLETE"
    FAILED = "FAILED"


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """A record that holds only the fields that were set. The class supplies the rest.

    A field's value is replaced, never changed in place, so a shallow copy is a snapshot that
    another thread can encode. `stored.py` says how each field is spelt in the ledger.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    def copy(self, **changes: Any) -> Self:
        return type(self)(**self.__dict__ | changes)


class Row(Record):
    """One physical object. With its plugin, it is all that is needed to delete the object."""

    id: str
    stack_id: str
    """The stack, root or nested, that holds it."""
    name: str
    type: str = ""
    """As the template spells it; only ever shown."""
    retired: bool = False
    """The goal has no use for it, or has another row for its name."""
    hidden: bool = False
    """It stands for no object and only holds an order: a nested stack's exit, or a shadow."""
    requires: Sequence[str] = ()
    """The rows that it may be using."""

    plugin: str = ""
    provider: str = ""
    """The distribution that gave the plugin, to name when it is missing."""
    schema_version: int = 1
    scope: str = ""
    physical_id: str = ""
    physical_name: str = ""
    """Fixed at the create, so that a move changes nothing."""
    token: str = ""
    signal_key: str = ""
    """The unguessable part of its signal URL. The token will not do: objects are tagged with it."""
    holds: Sequence[str] = ()
    data: Mapping[str, Json] = {}

    properties: Mapping[str, Json] = {}
    """Translated: those of the create, or of the last update that completed."""
    attempted: Mapping[str, Json] | None = None
    """Those of an update that has not completed."""
    unsure: Mapping[str, Json] = {}
    """For each property that any such update touched, the other value that it may have."""
    lookups: Mapping[str, Json] = {}
    """What each written name was resolved to."""
    secret: Sequence[str] = ()
    """The names of the secret properties."""
    borrowed: Sequence[Json] = ()
    """The secrets of the peers that its handlers have read."""
    metadata: Mapping[str, Json] = {}
    secret_metadata: bool = False
    attributes: Mapping[str, Json] = {}
    secret_attributes: Sequence[str] = ()
    reference: str = ""
    """What `get_resource` gives, where that is not the physical ID."""
    drift: Mapping[str, Json] = {}
    """For each property that the last look at the world found changed, what it should be."""
    observed: Mapping[str, Json] = {}
    """And what it was found to be."""

    pending: str = ""
    """The create, update or delete that has begun and not completed."""
    called: bool = False
    """Its handler has returned, so only polling is left."""
    failed: bool = False
    """It failed, as opposed to being interrupted."""
    doubt: bool = False
    """A create may have been sent, and no answer is recorded."""
    started: float = 0.0

    deletion_policy: str = "Delete"
    hooks: Sequence[str] = ()
    adopted: Mapping[str, Json] | None = None
    """Set from an adoption until a plugin takes the row: what another stoker knew of it."""
    external: bool = False
    protected: bool = False
    unhealthy: bool = False
    vanished: bool = False
    released: bool = False
    """It has given up what it held, for good."""
    lent: bool = False
    """It has given that up, but can take it back."""
    suspended: bool = False
    snapshot_taken: bool = False

    nested: bool = False
    """It is the entry of the nested stack whose ID is its physical ID."""
    exit: str = ""
    earlier_data: Mapping[str, Json] | None = None
    """Its data at the last good goal, if that has changed since. It says which members it had."""
    stack_info: Mapping[str, Json] = {}
    """What is shown of that stack: revision, file, description, parameters and outputs."""

    action: str = Action.INIT
    action_state: str = ActionState.COMPLETE
    reason: str = ""
    progress: str = ""
    run: str = ""
    """The request that made it."""
    created: float = 0.0
    updated: float = 0.0

    @property
    def has_no_object(self) -> bool:
        """Nothing exists for it, for certain."""
        return not (self.physical_id or self.data or self.doubt)

    @property
    def status(self) -> str:
        return f"{self.action}_{self.action_state}"


class Stack(Record):
    """A root stack. A nested one has no record but its entry row."""

    id: str
    namespace: str
    name: str
    goal: str = ""
    """The revision to converge to; empty for no definitions."""
    good: str = ""
    """The last goal that was reached."""
    fallback: str = ""
    """Until a goal has been reached, the one before this: a rollback undoes only the last."""
    reached: bool = False
    """Every definition of the goal has its object; clean-up may remain."""
    run: str = ""
    """The request that set the goal, or the last suspend, resume or check."""
    signals: Sequence[str] = ()
    """The signals whose effect is yet to be converged."""
    rescale: Mapping[str, Json] = {}
    """The nested stacks whose data they changed, each with the data that it had."""
    waiting: Mapping[str, str] = {}
    """For each path that is held at a hook, that hook."""
    cleared: Sequence[str] = ()
    """The hooks that this run has passed, as `hook:path`."""
    moved: Mapping[str, str] = {}
    """By token, where each row that has moved since the last good goal was, for a rollback."""
    to_replace: Sequence[str] = ()
    """The tokens of the rows that requests since then have asked to replace."""
    imported: Sequence[str] = ()
    """The tokens of the rows imported since then, which a rollback must not delete."""
    suspended: bool = False
    protected: bool = False
    deleted: bool = False

    action: str = Action.INIT
    action_state: str = ActionState.COMPLETE
    reason: str = ""
    description: str = ""
    parameters: Mapping[str, str] = {}
    """As they are shown, with hidden ones masked."""
    secrets: Sequence[Json] = ()
    """The hidden parameters' values, to keep them out of a delete's errors."""
    outputs: Mapping[str, Json] = {}
    """Each as a map of `value`, `description`, `error` and `secret`."""
    tags: Sequence[str] = ()
    actor: str = ""
    timeout: float | None = None
    rollback: bool = False
    """These three are as the last apply asked."""
    created: float = 0.0
    updated: float = 0.0
    last_event: int = 0

    @property
    def status(self) -> str:
        return f"{self.action}_{self.action_state}"


class Phase(enum.StrEnum):
    """How far a request has come."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    SUPERSEDED = "superseded"


class Request(Record):
    """Something asked of a stack. Queued ones are its inbox, and the rest its history."""

    id: str
    stack_id: str
    verb: str
    revision: str = ""
    options: Mapping[str, Json] = {}
    actor: str = ""
    number: int = 0
    """Its place among the stack's requests, given by the store."""
    phase: str = Phase.QUEUED
    stopped: bool = False
    """A person interrupted it, so it waits until someone acts on its stack. The store sets this."""
    prepared: bool = False
    """Its moves, marks and refresh are in the ledger, and are not made again on resuming."""
    status: str = ""
    """The stack's, when the request ended."""
    reason: str = ""
    refusal: str = ""
    """The name of the exception that a refusal is."""
    failures: Sequence[Failure] = ()
    first_event: int = 0
    """Its events come after this one."""
    last_event: int = 0
    created: float = 0.0
    ended: float = 0.0

    @property
    def open(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)


class Revision(NamedTuple):
    """All that a goal is made from. It never changes, and its ID is a hash of its content."""

    template: str
    """The name of the root template among the files."""
    files: Mapping[str, str]
    environment: Json
    parameters: Mapping[str, Json]
    salt: str = ""
    """Random, and never shown, so that the ID cannot confirm a guess at a secret."""
    environments: list[str] = []
    """The names of the files that the environment was merged from. They are no part of the ID."""

    def __repr__(self) -> str:
        return f"<Revision of {self.template}>"  # the rest may hold secrets

    def has_same_content(self, other: "Revision") -> bool:
        blank: dict[str, Any] = {"salt": "", "environments": []}
        return self._replace(**blank) == other._replace(**blank)


class Event(NamedTuple):
    """Something that happened to a resource or, with an empty `resource`, to the root stack."""

    cursor: int
    """Counts from 1 within the root stack."""
    time: float
    run: str
    resource: str
    """The path from the root stack."""
    type: str
    physical_id: str
    status: str
    reason: str = ""
    kind: str = "status"
    """`status` for a change of status; `note` and `warning` leave the status as it is."""
    stack_id: str = ""
    """The stack, root or nested, that holds the resource."""


TEMPLATE = "template"
"""The one identity of all template resources, so that no change of file replaces one."""
