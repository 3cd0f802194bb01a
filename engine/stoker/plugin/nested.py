"""Types that are a nested stack: groups, chains and templates."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stoker.plugin.errors import NotFound
from stoker.plugin.resource import Peer, Resource
from stoker.plugin.values import Action, Json, did_you_mean, dig, masked_repr


class Member(NamedTuple):
    """One resource of a generated stack. Its values are data, and are not evaluated again."""

    type: str
    properties: Mapping[str, Json] = {}
    metadata: Mapping[str, Json] = {}
    depends_on: Sequence[str] = ()
    origin: tuple[str | int, ...] = ()
    """The path, in the holder's properties, of what this member's properties were made from.

    Errors point there, and the member's properties are secret if that property is.
    """

    def __repr__(self) -> str:
        return masked_repr(self, "properties", "metadata")


class Child(NamedTuple):
    """What a nested stack should hold: members, or else a template and its parameters."""

    members: Mapping[str, Member] = {}
    template: str | None = None
    """The name of a file that came with the request, as the template's author wrote it."""
    parameters: Mapping[str, Json] = {}
    data: Mapping[str, Json] | None = None
    """The holder's new private data, stored before any member is touched."""

    def __repr__(self) -> str:
        return masked_repr(self, "parameters", "data")


class Batch(NamedTuple):
    """One step of a rollout. Members that no batch has named yet stay as they are."""

    members: Sequence[str]
    spares: Mapping[str, Member] = {}
    """Members to make along with this batch, which are deleted when the rollout ends."""
    pause: float = 0.0
    """Seconds to wait before the batch."""


class MemberView(Protocol):
    """A resource of a nested stack. In a plan, its values may be `UNKNOWN`."""

    @property
    def reference(self) -> Json:
        """What `get_resource` gives for it."""

    def attribute(self, name: str, *path: Json) -> Json:
        """What `get_attr` gives for it. Raises `NotFound` for a name that it lacks."""


class Existing(NamedTuple):
    """A member that the ledger holds."""

    id: str
    reference: Json
    healthy: bool
    """Its last action completed, and it is not marked unhealthy."""
    created: float

    def __repr__(self) -> str:
        return masked_repr(self, "id", "reference")


class Before(NamedTuple):
    """A nested stack as it is before a run touches it."""

    action: Action
    """`CREATE` until the stack has completed once, then `UPDATE`."""
    members: Mapping[str, Existing]
    data: Mapping[str, Json]
    old: Any
    """The holder's instance as the last run left it, or None. `data` was made from this one."""
    update_policy: Any
    """An instance of the type's `update_policy` class, or None where it has none."""
    peer: Callable[[str], Peer | None] = lambda reference: None
    """As `Context.peer`."""
    room: int = 200_000
    """How many more resources the root stack may hold. Refuse more before building them."""

    def __repr__(self) -> str:
        return masked_repr(self, "data")


class Adopted(NamedTuple):
    """What a type makes of the members of a nested stack that Heat made."""

    data: Mapping[str, Json] = {}
    """The private data with which `child` gives those members."""
    names: Mapping[str, str] = {}
    """New names, for the members that need them."""

    def __repr__(self) -> str:
        return masked_repr(self, "data")


class After(Protocol):
    """A nested stack as others read it."""

    @property
    def id(self) -> Json:
        """The stack's ID."""

    @property
    def arn(self) -> Json:
        """The stack's address, in CloudFormation's form."""

    @property
    def members(self) -> Mapping[str, MemberView]:
        """In the order in which `child` gave them."""

    @property
    def outputs(self) -> Mapping[str, Json]:
        """The template's outputs. Reading one that could not be evaluated raises its error."""

    @property
    def data(self) -> Mapping[str, Json]:
        """The holder's private data."""


class Nested(Resource, effect_free=True):
    """A type whose object is a stack, which the engine converges along with its parent.

    It has no handlers but `handle_signal`. A signal waits until the stack is at rest; if it then
    changes the private data, the engine converges the stack again.
    """

    def child(self, before: Before) -> Child:
        """What the stack should hold in the end.

        Asked again with the `data` that it returned, it must give the same answer.
        """
        raise NotImplementedError

    def adopt(self, members: Sequence[str]) -> Adopted:
        """Asked once, before `child`, when the stack is taken over from Heat."""
        return Adopted()

    def wants_batches(self, before: Before) -> bool:
        """Whether to ask `batches`, which costs a dry run of the members."""
        return False

    def batches(self, before: Before, child: Child, outdated: Collection[str]) -> Iterable[Batch]:
        """The steps by which to get there. Whatever they leave out comes last, all at once.

        `outdated` names the existing members that would change, at any depth. After an
        interruption this is asked again, and `before.members` may then hold earlier spares.
        """
        return ()

    def get_reference(self, stack: After) -> Json:
        """What `get_resource` gives."""
        return stack.id

    def attribute_names(self, stack: After) -> Iterable[str]:
        """What a `get_attr` that names no attribute lists."""
        return self.attributes

    def get_attribute(self, stack: After, name: str, *path: Json) -> Json:
        """What `get_attr` gives. By default an output, or `resource.NAME[.ATTRIBUTE]`."""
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
