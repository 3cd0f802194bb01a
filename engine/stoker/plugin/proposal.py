"""`Proposal`, which is what a type's `preflight` is asked about."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from stoker.plugin.resource import Peer, Resource
from stoker.plugin.values import Action, Json, masked_repr


class Relatives:
    """Finds the stack's other resources that bear on a proposal. This base class finds none."""

    def users(self) -> Sequence[Peer]:
        """Return the objects that require the current one, even through a value or a stack."""
        return ()

    def used(self) -> Sequence[Peer]:
        """Return the objects that the current one requires, likewise."""
        return ()

    def replaced(self) -> Sequence[Peer]:
        """For a create, return the object of any type that is to be deleted in its favour."""
        return ()

    def earlier(self, kind: type[Resource]) -> Sequence[Peer]:
        """Return the resources of a class that its definition requires, as they are to be.

        If there are none, it returns those that its own stack requires, and so on outwards. In a
        plan their properties may be unknown, and a new one has no ID.
        """
        return ()


class Proposal(NamedTuple):
    """An action that the engine means to take on one resource."""

    action: Action
    """One of `CREATE`, `UPDATE`, `DELETE` and, for an import, `ADOPT`."""
    values: Mapping[str, Json]
    """The wanted properties by template name. In a plan, any part of them may be `UNKNOWN`."""
    current: Peer | None = None
    """The object to update, delete or import. For a create, it is the one to replace, if any."""
    changed: frozenset[str] = frozenset()
    """For an update, the properties whose values differ from those of `current`, or may."""
    forcing: frozenset[str] = frozenset()
    """Those of `changed` for which the engine would replace the object, if they really change."""
    release: bool = False
    """For a delete, true if the engine would only call `handle_release`."""
    peer: Callable[[str], Peer | None] = lambda reference: None
    """As `Context.peer`. It raises `NotYetKnown` for a resource that the plan changes first."""
    managed: Callable[[str], Sequence[Peer]] = lambda name: ()
    """Gives the stack's own objects that have an ID or hold a key, with their stored properties."""
    secret: frozenset[str] = frozenset()
    """For a create or an update, the properties whose wanted values hold a secret."""
    after_create: bool = False
    """True in a plan that first creates something which this resource comes after."""
    restoring: bool = False
    """As `Context.restoring`."""
    restored: Mapping[str, Json] = {}
    """The template's own value of each property that names a snapshot's copy in `values`."""
    relatives: Relatives = Relatives()
    """For a create, an update or an import of a definition, the resources around it."""
    after_change: bool = False
    """True in a plan that first makes or changes an object which this resource comes after."""

    def __repr__(self) -> str:
        return masked_repr(self, "values", "restored")
