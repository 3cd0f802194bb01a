"""What the engine lends to a plugin for the length of one call."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from stoker.plugin.values import Action, Json, masked_repr

if TYPE_CHECKING:
    from stoker.plugin.resource import Resource

C = TypeVar("C")


class Session(Protocol):
    """One run's access to the outside. Look-ups and constraints get this; handlers get more."""

    def client(self, kind: type[C]) -> C:
        """The run's one client of this class: the host's, or else one that is made on first use."""

    def settings(self, section: str) -> Mapping[str, str]:
        """What the command's user, or the host, has set for one plugin."""

    @property
    def may_use_host_credentials(self) -> bool:
        """Whether this run may log in with what the process has, such as variables and files.

        It is false for a tenant, unless the host has shared its credentials with that tenant.
        """

    def lock(self, key: Hashable) -> AbstractAsyncContextManager[object]:
        """Let one caller in this engine at a time work on the key, such as a parent object."""

    def limit(self, key: Hashable, calls: int) -> AbstractAsyncContextManager[object]:
        """Let at most so many callers in this engine work on the key, such as one API."""

    def now(self) -> float:
        """Seconds since the epoch, on the engine's clock, which tests replace."""


class Peer(NamedTuple):
    """Another resource of the same root stack, as the ledger has it."""

    id: str
    resource: Resource
    data: Mapping[str, Json]
    attributes: Mapping[str, Json]

    def __repr__(self) -> str:
        return masked_repr(self, "id", "data", "attributes")


class Context(Session, Protocol):
    """One resource's place in the ledger."""

    @property
    def action(self) -> Action:
        """The action that this call is a part of."""

    @property
    def id(self) -> str:
        """What `handle_create` returned. Empty until then, so also in the delete of a create
        that saved data and got no further."""

    @property
    def token(self) -> str:
        """Unique to this object, and on disk before `handle_create`. Tag the object with it."""

    @property
    def name(self) -> str:
        """The resource's name in its template."""

    @property
    def path(self) -> str:
        """Its path from the root stack, such as `web/0/server`."""

    @property
    def stack_name(self) -> str:
        """The name of the stack, root or nested, that holds it."""

    @property
    def stack_id(self) -> str:
        """That stack's ID."""

    @property
    def physical_name(self) -> str:
        """A name for an object that was given none. Unique, and the same in every call."""

    @property
    def metadata(self) -> Mapping[str, Json]:
        """The `metadata` of the resource's definition."""

    @property
    def changed(self) -> frozenset[str]:
        """In an update, the template names of the properties that may differ in the world."""

    @property
    def secret(self) -> frozenset[str]:
        """The template names of the properties that hold a secret, or did until this update."""

    @property
    def started(self) -> float:
        """When the action began, as `now()` counts. It outlasts a restart."""

    @property
    def signal_url(self) -> str | None:
        """Where a POST reaches this resource's `handle_signal`; None with no server."""

    @property
    def data(self) -> Mapping[str, Json]:
        """The resource's private data. It is never printed."""

    async def save(self, **values: Json) -> None:
        """Add to the private data, and return once that is on disk. None removes a key."""

    def peer(self, reference: str) -> Peer | None:
        """The resource of this root stack for which `get_resource` gives the reference."""

    def progress(self, message: str) -> None:
        """Say what is being waited for. It shows in `show`, and is an event when it changes."""

    def warn(self, message: str) -> None:
        """Record a warning as an event."""

    def poll_in(self, seconds: float) -> None:
        """From `check_complete`: ask again after this long, in place of the usual back-off.

        A signal to the stack ends the wait early.
        """
