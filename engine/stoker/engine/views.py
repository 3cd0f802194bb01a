"""Defines what callers see of the ledger. Secrets are masked, unless they were asked for."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from stoker.converge.plan import Difference
from stoker.errors import Failure, Fault
from stoker.ledger.records import RunPhase, Status
from stoker.plugin.values import Json, masked_repr
from stoker.secrecy import mask


class Output(NamedTuple):
    """One output of a stack. `value` holds a secret as it is, and the repr masks it."""

    value: Json = None
    description: str = ""
    error: str = ""
    """The reason why the output could not be evaluated."""
    secret: bool = False
    """True if it was made from a secret. Print it only where outputs were asked for."""
    secret_parts: Mapping[str, Json] = {}
    """If only some of its parts are secret, a map that has true at the key or index of each."""

    def masked(self) -> "Output":
        return self._replace(value=mask(self.value, self.secret_parts or self.secret))

    def __repr__(self) -> str:
        return masked_repr(self.masked())


class Wait(NamedTuple):
    """Something that a stack is waiting for."""

    path: str
    reason: str
    since: float = 0.0
    hook: str = ""
    """The hook to clear, if that is what it waits for."""


class StackInfo(NamedTuple):
    """A root stack or a nested one."""

    id: str
    name: str
    status: Status
    reason: str = ""
    interrupted: bool = False
    """True if the status says that work is in progress, but no engine is doing it."""
    description: str = ""
    parameters: Mapping[str, str] = {}
    outputs: Mapping[str, Output] = {}
    revision: str = ""
    """The ID of the goal's revision."""
    good_revision: str = ""
    protected: bool = False
    tags: tuple[str, ...] = ()
    created: float = 0.0
    updated: float = 0.0
    run: str = ""
    """The ID of its current or last run."""
    cursor: int = 0
    """The cursor of its root stack's last event."""
    root_id: str = ""
    path: str = ""
    """A nested stack's path from the root stack. It is empty for a root stack."""
    waiting: tuple[Wait, ...] = ()
    failures: tuple[Failure, ...] = ()
    """The root causes, if the last run failed."""
    actor: str = ""
    """The actor who set the goal."""
    timeout: float | None = None
    rollback: bool = False
    """Whether the last apply asked for a rollback on failure."""

    def masked(self) -> "StackInfo":
        """Return a copy with its secret outputs masked, which is how `plain` gives it."""
        return self._replace(outputs={name: each.masked() for name, each in self.outputs.items()})

    def __plain__(self) -> "StackInfo":
        return self.masked()


class ResourceInfo(NamedTuple):
    """One resource. During a replacement there are two at one path, one of them retired."""

    path: str
    type: str
    status: Status
    reason: str = ""
    physical_id: str = ""
    stack_id: str = ""
    """The stack, root or nested, that holds it."""
    nested: bool = False
    """It is a nested stack, whose ID is its physical ID."""
    retired: bool = False
    """It is waiting to be deleted."""
    protected: bool = False
    in_doubt: bool = False
    """A create got no answer, so an object may exist that the ledger has no ID for."""
    deletion_policy: str = "Delete"
    requires: tuple[str, ...] = ()
    """The paths of the resources that it comes after."""
    properties: Mapping[str, Json] = {}
    attributes: Mapping[str, Json] = {}
    drift: tuple[Difference, ...] = ()
    """The drift that the last check found. `old` is the real value, and `new` the desired one."""
    created: float = 0.0
    updated: float = 0.0
    plugin: str = ""
    """The plugin's own name for the type that it resolved to, or `template`."""
    physical_name: str = ""
    """The name that stoker offered for its object; a nested stack has this name."""
    data: Mapping[str, Json] = {}
    """The data that its handlers have saved. It is given only if secrets are revealed."""
    revealed: bool = False
    """Its secrets are not masked."""

    def __repr__(self) -> str:
        hidden = ("physical_id", "properties", "attributes", "data") if self.revealed else ()
        return masked_repr(self, *hidden)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class IndexedResource(NamedTuple):
    """A resource that a server has found by a key. Its secrets are not masked."""

    namespace: str
    root_id: str
    resource: ResourceInfo
    signal_key: str
    takes_signals: bool
    """False once it has been replaced, unless its delete waits for a signal."""
    metadata: Mapping[str, Json]

    def __repr__(self) -> str:
        return masked_repr(self, "signal_key", "metadata")


class RunInfo(NamedTuple):
    """One request and what became of it."""

    id: str
    stack_id: str
    verb: str
    phase: RunPhase
    status: Status | Literal[""] = ""
    """The stack's status when the run ended."""
    reason: str = ""
    failures: tuple[Failure, ...] = ()
    revision: str = ""
    actor: str = ""
    created: float = 0.0
    ended: float = 0.0
    message: str = ""
    commit: str = ""
    path: str = ""
    """The resource that it was about, if it was not about the whole stack."""
    answer: Literal["ok", "drifted", "unknown", ""] = ""
    """What a check has found. With `unknown` it could not look, and has changed no status."""
    lifted: bool = False
    """True for a `protect` or a `mark` that took its mark away."""


class RevisionDiff(NamedTuple):
    """What differs between two revisions. Hidden parameters' values are masked."""

    old: str
    new: str
    parameters: tuple[Difference, ...]
    """The root template's parameters whose effective values differ."""
    environment: tuple[Difference, ...]
    files: Mapping[str, str]
    """For each file that differs, a unified diff."""


class Definition(NamedTuple):
    """What a stack was made from."""

    template: Json
    """The template's data. It is None for a group, which has no template."""
    files: Mapping[str, str]
    environment: Json

    def __repr__(self) -> str:
        return masked_repr(self, "template", "files")  # a key or a default may be written in them


class Validation(NamedTuple):
    """The result of validating a template that has no fault."""

    description: str
    parameters: Mapping[str, Json]
    """Each parameter's declaration, by name."""
    parameter_groups: Json
    resources: tuple[ResourceInfo, ...]
    """The resources that a create would make, with their path, type, `nested` and `requires`."""
    warnings: tuple[Fault, ...]
    skipped: tuple[str, ...]
    """The look-ups that need a service, and were left out."""
    unset: tuple[str, ...] = ()
    """The parameters that have no value, so that what depends on them was not checked."""
