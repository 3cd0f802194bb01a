"""`Nested`, the base class of types that contain a stack, and the values that it exchanges.

Groups, chains and nested templates are such types. The resource that contains the stack is its
*holder*, and the resources in the stack are its *members*.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stoker.plugin.errors import NotFound, Refused
from stoker.plugin.resource import Peer, Resource
from stoker.plugin.session import Session
from stoker.plugin.values import Action, Json, did_you_mean, dig, masked_repr


class Member(NamedTuple):
    """The definition of one member. Its values are plain data, and are not evaluated again."""

    type: str
    properties: Mapping[str, Json] = {}
    metadata: Mapping[str, Json] = {}
    depends_on: Sequence[str] = ()
    origin: tuple[str | int, ...] = ()
    """The path of the holder's property that this member's properties were made from.

    Errors point to that property. If it is secret, the member's properties are secret too.
    """

    def __repr__(self) -> str:
        return masked_repr(self, "properties", "metadata")


class Child(NamedTuple):
    """The desired content of a nested stack: either members, or a template and its parameters."""

    members: Mapping[str, Member] = {}
    template: str | None = None
    """The name of a file that came with the request, as the template's author wrote it."""
    parameters: Mapping[str, Json] = {}
    data: Mapping[str, Json] | None = None
    """The holder's new private data. The engine stores it before it changes any member."""
    template_text: str | None = None
    """The template itself, in place of a file's name."""

    def __repr__(self) -> str:
        return masked_repr(self, "parameters", "data", "template_text")


class Batch(NamedTuple):
    """One step of a rollout. A member is not changed until a batch names it."""

    members: Sequence[str]
    spares: Mapping[str, Member] = {}
    """Temporary members that are created with this batch, and deleted when the rollout ends."""
    pause: float = 0.0
    """Seconds to wait before the batch."""


class MemberView(Protocol):
    """A read-only view of one member. In a plan, its values may be `UNKNOWN`."""

    @property
    def reference(self) -> Json:
        """The value that `get_resource` gives for the member."""

    def attribute(self, name: str, *path: Json) -> Json:
        """Return what `get_attr` gives for the member. Raises `NotFound` for an unknown name."""


class Existing(NamedTuple):
    """A member that already exists, as the ledger records it."""

    id: str
    reference: Json
    healthy: bool
    """Whether its last action completed and it is not marked unhealthy."""
    created: float

    def __repr__(self) -> str:
        return masked_repr(self, "id", "reference")


class Before(NamedTuple):
    """The state of a nested stack before a run changes it."""

    action: Action
    """`CREATE` until the stack has completed once, then `UPDATE`."""
    members: Mapping[str, Existing]
    data: Mapping[str, Json]
    old: Any
    """The holder as the last run left it, or None. `data` was computed from this instance."""
    update_policy: Any
    """An instance of the type's `update_policy` class, or None if there is none."""
    peer: Callable[[str], Peer | None] = lambda reference: None
    """Finds another resource of the root stack, as `Context.peer` does."""
    room: int = 200_000
    """How many more resources the root stack may hold. Check it before building many members."""

    def __repr__(self) -> str:
        return masked_repr(self, "data")


class Adopted(NamedTuple):
    """The result of `Nested.adopt`, for a nested stack that Heat created."""

    data: Mapping[str, Json] = {}
    """The private data that makes `child` return the adopted members."""
    names: Mapping[str, str] = {}
    """The new name of each member that must be renamed, by its old name."""

    def __repr__(self) -> str:
        return masked_repr(self, "data")


class After(Protocol):
    """A read-only view of a nested stack, from which the holder's attributes are computed."""

    @property
    def id(self) -> Json:
        """The stack's ID."""

    @property
    def arn(self) -> Json:
        """The stack's ARN, which is CloudFormation's form of address."""

    @property
    def members(self) -> Mapping[str, MemberView]:
        """The members, in the order in which `child` returned them."""

    @property
    def names(self) -> Sequence[str]:
        """The members' names in that order, to find one by its position."""

    @property
    def outputs(self) -> Mapping[str, Json]:
        """The template's outputs. Reading one that could not be evaluated raises its error."""

    @property
    def data(self) -> Mapping[str, Json]:
        """The holder's private data."""


class Nested(Resource, effect_free=True):
    """The base class of a type whose object is a stack.

    The engine converges that stack together with its parent, so the type's only handler is
    `handle_signal`. A signal is delivered once no run is changing the stack. If the handler changes
    the private data, the engine converges the stack again.
    """

    def child(self, before: Before) -> Child:
        """Return what the stack should contain when the run ends.

        If it is called again with the `data` that it returned, it must return the same result.
        """
        raise NotImplementedError

    def member_access(self) -> Json:
        """Return what decides the members' clients, such as a region, or None for the holder's."""
        return None

    def member_clients(self, session: Session) -> Iterable[object]:
        """Return the clients that the members use in place of those of the holder's `session`.

        A run calls it once for each `member_access`, and closes the clients at its end.
        """
        return ()

    def snapshot_holder(self, template_text: str) -> Member:
        """Return a resource that runs a template with the clients of this one's members.

        A snapshot holds their copies in it, so it must still work when this stack is gone.
        """
        raise Refused("its nested stack has clients of its own")

    def adopt(self, members: Sequence[str]) -> Adopted:
        """Describe the members of a stack adopted from Heat. It is called once, before `child`."""
        return Adopted()

    def wants_batches(self, before: Before) -> bool:
        """Return whether the engine should call `batches`, which needs a dry run of the members."""
        return False

    def batches(self, before: Before, child: Child, outdated: Collection[str]) -> Iterable[Batch]:
        """Return the steps of a rollout. Members that no batch names are changed last, together.

        `outdated` names the existing members in which something would change, at any depth. After
        an interruption the engine calls this again, and `before.members` may then include spares
        from the earlier attempt.
        """
        return ()

    def get_reference(self, stack: After) -> Json:
        """Return what `get_resource` gives for the holder. By default, it is the stack's ID."""
        return stack.id

    def attribute_names(self, stack: After) -> Iterable[str]:
        """Return the attributes that `get_attr` lists when it is given no attribute's name."""
        return self.attributes

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        """Return what `get_attr` gives: by default an output, or `resource.NAME[.ATTRIBUTE]`."""
        if not name.startswith("resource."):
            if name not in stack.outputs:
                hint = did_you_mean(name, stack.outputs)
                raise NotFound(f'it has no output "{name}"' + (f"; {hint}" if hint else ""))
            return dig(stack.outputs[name], path)
        _, member, *attribute = name.split(".", 2)
        rest = [*attribute, *path]
        if member not in stack.members:
            raise NotFound(f'it has no resource "{member}"')
        return stack.members[member].attribute(*rest) if rest else stack.members[member].reference
