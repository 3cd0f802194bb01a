"""The records of the ledger, and the stages that a row goes through."""

import enum
import os
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self, cast, dataclass_transform

from stoker.errors import Failure
from stoker.plugin.values import Action, Json
from stoker.secrecy import Secrecy, Secrets


def new_id() -> str:
    """A random UUID, at a third of the cost of the `uuid` module's."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-a{h[17:20]}-{h[20:]}"


class ActionState(enum.StrEnum):
    """The second half of a status."""

    IN_PROGRESS = "IN_PROGRESS"
    COMPLETE = "COMPLETE"
    FAILED = "FAILED"


Status = Literal[
    "INIT_COMPLETE",
    "CREATE_IN_PROGRESS", "CREATE_COMPLETE", "CREATE_FAILED",
    "UPDATE_IN_PROGRESS", "UPDATE_COMPLETE", "UPDATE_FAILED",
    "DELETE_IN_PROGRESS", "DELETE_COMPLETE", "DELETE_FAILED",
    "ROLLBACK_IN_PROGRESS", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED",
    "SUSPEND_IN_PROGRESS", "SUSPEND_COMPLETE", "SUSPEND_FAILED",
    "RESUME_IN_PROGRESS", "RESUME_COMPLETE", "RESUME_FAILED",
    "CHECK_IN_PROGRESS", "CHECK_COMPLETE", "CHECK_FAILED",
    "SNAPSHOT_IN_PROGRESS", "SNAPSHOT_COMPLETE", "SNAPSHOT_FAILED",
    "ADOPT_IN_PROGRESS", "ADOPT_COMPLETE", "ADOPT_FAILED",
]  # fmt: skip
"""The status of a stack or a resource: an `Action`, and then an `ActionState`."""

RunPhase = Literal["queued", "running", "succeeded", "failed", "refused", "superseded"]
"""A `Phase`, as callers see it."""

EventKind = Literal["status", "note", "warning"]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """A record that holds only the fields that were set. The class supplies the rest.

    A field's value is replaced, never changed in place, so a shallow copy is a snapshot that
    another thread can encode. `stored.py` says how each field is spelt in the ledger.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        """Return a record that takes a map of its fields over, and does not copy it."""
        record = object.__new__(cls)
        record.__dict__ = fields
        return record

    def copy(self, **changes: Any) -> Self:
        return self.of(self.__dict__ | changes)


class Stage(enum.Enum):
    """How far a row's open create, update or delete has come."""

    IDLE = "idle"
    """No action is open. After a crash, the next run decides afresh."""
    RECORDED = "recorded"
    """The intent is recorded and the handler has not returned, so the next run calls it."""
    IN_DOUBT = "in doubt"
    """A create may have been sent, so the next run asks `find_created`."""
    POLLING = "polling"
    """The handler has returned, so the next run only polls `check_complete`."""


TRANSITIONS: Mapping[str, Collection[Stage]] = {
    "begin": (Stage.IDLE, Stage.RECORDED, Stage.POLLING),
    "sending_create": (Stage.RECORDED,),
    "create_had_no_effect": (Stage.RECORDED, Stage.IN_DOUBT),
    "handler_returned": (Stage.RECORDED, Stage.IN_DOUBT),
    "settle": (Stage.IN_DOUBT,),
    "repeat_handler": (Stage.POLLING,),
    "fail": (Stage.RECORDED, Stage.IN_DOUBT, Stage.POLLING),
    "delete_refused": (Stage.RECORDED,),
    "complete": (Stage.RECORDED, Stage.POLLING),
}
"""The methods that change a row's stage, each with the stages from which it may be called."""


class Row(Record):
    """One physical object. The row and its plugin are all that is needed to delete the object."""

    id: str
    stack_id: str
    """The stack, root or nested, that holds it."""
    name: str
    type: str = ""
    """The type as the template spells it. It is only ever shown."""
    retired: bool = False
    """The goal no longer has its name, or has another row under that name."""
    hidden: bool = False
    """It stands for no object and only keeps an order: a nested stack's exit, or a shadow."""
    requires: Sequence[str] = ()
    """The IDs of the rows that it may be using."""

    plugin: str = ""
    provider: str = ""
    """The distribution that gave the plugin, to name when the plugin is missing."""
    schema_version: int = 1
    scope: str = ""
    """Where the object was made, such as a cloud, region and project."""
    physical_id: str = ""
    physical_name: str = ""
    """It is fixed at the create, so that a move changes nothing."""
    token: str = ""
    """The object is tagged with this, so that it can be found if its create gets no answer."""
    signal_key: str = ""
    """The unguessable part of its signal URL. The token would not do, since others can see it."""
    signal_url: str = ""
    """It is fixed once it is made, since other objects hold it."""
    index_keys: Sequence[str] = ()
    """The keys by which a server finds it."""
    holds: Sequence[str] = ()
    """Keys for the things that it has and no other object can, such as a name or an address."""
    data: Mapping[str, Json] = {}
    """What its handlers have saved."""
    signalled: int = 0
    """The bytes by which signals have made that data grow."""

    properties: Mapping[str, Json] = {}
    """The translated properties of its create, or of the last update that completed."""
    attempted: Mapping[str, Json] | None = None
    """The properties of an update that has not completed."""
    unsure: Mapping[str, Json] = {}
    """For each property that an unfinished update touched, the other value that it may have."""
    lookups: Mapping[str, Json] = {}
    """The ID that each name in its properties was resolved to."""
    explicit: Sequence[str] = ()
    """Of the properties whose default has changed, those that its template sets."""
    restored: Mapping[str, Sequence[Json]] = {}
    """For a property that a restore has set: the copy's ID, and the template's value then."""
    restoring: bool = False
    restored_by: str = ""
    """The request that last restored it."""
    secret: Sequence[str] = ()
    """The names of the properties that hold a secret."""
    secret_parts: Secrets = {}
    """For those of them that are not secret as a whole, the parts that are."""
    borrowed: Sequence[Json] = ()
    """The secrets of the peers that its handlers have read."""
    metadata: Mapping[str, Json] = {}
    secret_metadata: Secrecy = False
    attributes: Mapping[str, Json] = {}
    secret_attributes: Sequence[str] = ()
    reference: str = ""
    """What `get_resource` gives, where that is not the physical ID."""
    drift: Mapping[str, Json] = {}
    """For each property that the last check found changed, the value that it should have."""
    observed: Mapping[str, Json] = {}
    """For the same properties, the value that was found."""

    # The stage is computed from these four, and only the methods below change them.
    _pending: str = ""
    _called: bool = False
    _doubt: bool = False
    _failed: bool = False
    started: float = 0.0
    """When the open action began."""

    deletion_policy: str = "Delete"
    hooks: Sequence[str] = ()
    adopted: Mapping[str, Json] | None = None
    """From an adoption until a plugin takes the row, this is what another stoker knew of it."""
    external: bool = False
    protected: bool = False
    unhealthy: bool = False
    vanished: bool = False
    released: bool = False
    """It has given up what it held, and cannot take that back."""
    reclaimable: bool = False
    """It has given up what it held, but can take that back."""
    stale: bool = False
    """An object that it requires was deleted under it, so its next visit reads it again."""
    suspended: bool = False
    snapshot_taken: bool = False

    nested: bool = False
    """It is the entry of a nested stack, whose ID is this row's physical ID."""
    exit: str = ""
    """The ID of that stack's exit row."""
    earlier_data: Mapping[str, Json] | None = None
    """Its data at the last good goal, if that has changed since. A rollback puts it back."""
    stack_info: Mapping[str, Json] = {}
    """What is shown of that stack: its revision, file, description, parameters and outputs."""

    action: str = Action.INIT
    action_state: str = ActionState.COMPLETE
    """With `action`, this is the status that users see. `decide` never reads it."""
    reason: str = ""
    progress: str = ""
    run: str = ""
    """The request that made its object. It is empty for one that was imported or adopted."""
    created: float = 0.0
    ready: float = 0.0
    """For a nested stack, when its create completed."""
    updated: float = 0.0

    @property
    def status(self) -> Status:
        return cast(Status, f"{self.action}_{self.action_state}")

    @property
    def secrecy(self) -> Secrets:
        """The secrecy of its properties. In one that has drifted, a secret may be anywhere."""
        parts, drift = self.secret_parts, self.drift
        return {name: name in drift or parts.get(name, True) for name in self.secret}

    @property
    def has_no_object(self) -> bool:
        """Whether it is certain that nothing exists for it."""
        return not (self.physical_id or self.data or self._doubt)

    @property
    def pending(self) -> str:
        """The create, update or delete that has begun and not completed. It is empty if idle."""
        return self._pending

    @property
    def stage(self) -> Stage:
        if not self._pending:
            return Stage.IDLE
        if self._doubt:
            return Stage.IN_DOUBT
        return Stage.POLLING if self._called and not self.nested else Stage.RECORDED

    @property
    def in_doubt(self) -> bool:
        return self._doubt

    @property
    def failed(self) -> bool:
        """Whether the open action failed. If not, it is running or was interrupted."""
        return self._failed and bool(self._pending)

    @property
    def was_entered(self) -> bool:
        """Whether a run has begun to converge this nested stack's members."""
        return self.nested and self._called

    def begin(self, action: Action) -> None:
        """Open an action, in place of any that is open."""
        self._check("begin")
        self._pending = action
        if not self.nested and (self._called or self._failed):
            self._called = self._failed = False

    def sending_create(self) -> None:
        """The create is about to be sent. This must be on disk before it is."""
        self._check("sending_create")
        self._doubt = True

    def create_had_no_effect(self) -> None:
        self._check("create_had_no_effect")
        self._doubt = False

    def handler_returned(self) -> None:
        """The handler has returned, or the object of an unanswered create has been found."""
        self._check("handler_returned")
        self._doubt, self._called = False, True

    def settle(self, *, found: bool) -> None:
        """A person has said whether a create in doubt made an object."""
        self._check("settle")
        self._doubt, self._failed, self._called = False, False, found

    def take_observed(self, observed: Mapping[str, Json]) -> None:
        """Record an object's own values."""
        self.properties = {**self.properties, **observed}
        self.mask_whole(observed)

    def mask_whole(self, names: Container[str]) -> None:
        """Treat secret properties as secret throughout, since a secret may have moved in them."""
        self.secret_parts = {k: v for k, v in self.secret_parts.items() if k not in names}

    def repeat_handler(self) -> None:
        """The object has drifted since the handler returned, so polling would not be enough."""
        self._check("repeat_handler")
        self._called = False

    def fail(self) -> None:
        self._check("fail")
        self._failed = True

    def delete_refused(self, before: "Row") -> None:
        """The service refused the delete outright, so the row goes back to an earlier copy."""
        self._check("delete_refused")
        self._pending, self._called, self._failed = before._pending, before._called, before._failed

    def complete(self) -> None:
        self._check("complete")
        self._pending = ""
        if not self.nested:
            self._called = False

    def enter(self) -> None:
        """Record that a run has begun to converge this nested stack's members."""
        assert self.nested
        self._called = True

    def _check(self, transition: str) -> None:
        if self.stage not in TRANSITIONS[transition]:
            raise AssertionError(
                f"{transition} is not allowed for a row that is {self.stage.value}"
            )


class Stack(Record):
    """A root stack. A nested stack has no record but its entry row."""

    id: str
    namespace: str
    name: str
    goal: str = ""
    """The ID of the revision to converge to. It is empty if the goal is to have nothing."""
    good: str = ""
    """The last goal that was reached."""
    fallback: str = ""
    """The goal before this one. A stack that has never reached a goal rolls back to it."""
    reached: bool = False
    """Every definition of the goal has its object, though clean-up may remain."""
    run: str = ""
    """The request that set the goal, or the last suspend, resume or check."""
    signals: Sequence[str] = ()
    """The signal requests whose effect is yet to be converged."""
    rescale: Mapping[str, Json] = {}
    """The nested stacks whose data those signals changed, each with the data that it had."""
    waiting: Mapping[str, str] = {}
    """For each path that is paused at a hook, the name of that hook."""
    cleared: Sequence[str] = ()
    """The hooks that this run has passed, as `hook:path`."""

    # A rollback undoes these five. They count from the last good goal, and name rows by token.
    moved: Mapping[str, str] = {}
    """The path that each row had before it was moved. `/STACK/PATH` is one in another stack."""
    arrived: Mapping[str, Mapping[str, Json]] = {}
    """For each row that has come from another stack, what that stack's template gave it.

    It lasts until a run ends at its goal, so that a resumed move asks no service either.
    """
    pending_refactors: Sequence[str] = ()
    """The keys of the refactors that have been begun."""
    to_replace: Sequence[str] = ()
    """The rows that a request has asked to replace."""
    imported: Sequence[str] = ()
    """The rows that were imported, whose objects a rollback must not delete."""

    refactors: Sequence[str] = ()
    """The keys of the refactors that are done."""
    moved_out: Mapping[str, Sequence[str]] = {}
    """For each path that has moved to another stack: that stack, and `good` and `goal` then."""
    before_check: Sequence[Json] = ()
    """Its action, state, reason, run and time of change, from before the last check began."""
    defaults: Mapping[str, Mapping[str, Sequence[Json]]] = {}
    """By plugin and property, each default that it has had, unless that was always null."""
    heat_id: str = ""
    """If it was adopted from Heat, its ID there."""
    suspended: bool = False
    protected: bool = False
    deleted: bool = False
    action: str = Action.INIT
    action_state: str = ActionState.COMPLETE
    reason: str = ""
    description: str = ""
    parameters: Mapping[str, str] = {}
    """The parameters as they are shown, with hidden ones masked."""
    secrets: Sequence[Json] = ()
    """The hidden parameters' values, which are kept to mask them in a delete's errors."""
    outputs: Mapping[str, Json] = {}
    tags: Sequence[str] = ()
    actor: str = ""
    timeout: float | None = None
    rollback: bool = False
    """The actor, the timeout and this are as the last apply gave them."""
    created: float = 0.0
    updated: float = 0.0
    last_event: int = 0

    @property
    def status(self) -> Status:
        return cast(Status, f"{self.action}_{self.action_state}")


class Phase(enum.StrEnum):
    """How far a request has come."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    SUPERSEDED = "superseded"


class Request(Record):
    """Something asked of a stack. The queued requests are its inbox, and the rest its history."""

    id: str
    stack_id: str
    verb: str
    revision: str = ""
    options: Mapping[str, Json] = {}
    actor: str = ""
    message: str = ""
    commit: str = ""
    """The version of the files, in the actor's version control."""
    number: int = 0
    """Its position among the stack's requests, which the store assigns."""
    phase: str = Phase.QUEUED
    stopped: bool = False
    """The store sets this if a person interrupted the run. It waits until someone acts."""
    prepared: bool = False
    """True once its edits are in the ledger, so that a resumed run does not repeat them."""
    attempts: Sequence[int] = ()
    """For each resumption that has not ended in good order, the stack's last event before it."""
    status: Status | Literal[""] = ""
    """The stack's status when the request ended."""
    reason: str = ""
    refusal: str = ""
    """For a refused request, the stored name of the exception to raise."""
    failures: Sequence[Failure] = ()
    inconclusive: bool = False
    """It is a check that found nothing wrong, but could not look at everything."""
    first_event: int = 0
    """The cursor of the last event before this request's own."""
    last_event: int = 0
    created: float = 0.0
    ended: float = 0.0
    fingerprint: str = ""
    """If it has an idempotency key, a hash of what was asked."""
    span: str = ""
    """The trace span that last worked on it, to which the next engine's span is linked."""

    @property
    def open(self) -> bool:
        return self.phase in (Phase.QUEUED, Phase.RUNNING)


class Revision(NamedTuple):
    """A template with its files, environment and parameters. Its ID is a hash of its content."""

    template: str
    """The name of the root template among the files."""
    files: Mapping[str, str]
    environment: Json
    parameters: Mapping[str, Json]
    salt: str = ""
    """Random text that is never shown, so that the ID cannot confirm a guess at a secret."""
    environments: list[str] = []
    """The names of the files that the environment was merged from. They do not affect the ID."""
    secret: list[str] = []
    """The parameters that are secret because a parent stack once gave them a secret."""

    def __repr__(self) -> str:
        return f"<Revision of {self.template}>"  # the rest may hold secrets

    def has_same_content(self, other: "Revision") -> bool:
        ignored: dict[str, Any] = {"salt": "", "environments": [], "secret": []}
        return self._replace(**ignored) == other._replace(**ignored)


class Event(NamedTuple):
    """Something that happened to a resource or, with an empty `resource`, to the root stack."""

    cursor: int
    """The event's number within its root stack, counted from 1."""
    time: float
    run: str
    resource: str
    """The path from the root stack."""
    type: str
    physical_id: str
    status: Status
    reason: str = ""
    kind: EventKind = "status"
    """This is `status` for a change of status. A `note` or a `warning` changes no status."""
    stack_id: str = ""
    """The stack, root or nested, that holds the resource."""


TEMPLATE = "template"
"""The one identity of all template resources, so that no change of file replaces one."""
