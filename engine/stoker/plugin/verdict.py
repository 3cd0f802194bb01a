"""`Verdict`, which is what a type's `preflight` answers."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from stoker.plugin.values import Json, masked_repr


class Verdict(NamedTuple):
    """What a type has found out about a proposed action. Every field may be left out.

    A verdict names another object by its ID, or by a key that its resource `holds`. A conflict or a
    dependant that no resource of the stack has is in the way for good, so it refuses the plan.
    """

    changed: Collection[str] | None = None
    """For an update, the properties that really change. Leave out a new spelling of a value."""
    replace: str = ""
    """For an update, the reason why it takes a new object."""
    forcing: Collection[str] = ()
    """For an update, the properties whose change takes a new object."""
    erases: str = ""
    """For an update, the data that it loses, such as "its root disk"."""
    conflicts: Collection[str] = ()
    """For a create or an update, the objects that have something it needs."""
    dependants: Collection[str] | None = None
    """For an update or a delete, all the objects that must let go of this one first.

    With None, an update has none, and the engine works out those of a delete from the template.
    """
    outdates: Mapping[str, Collection[str]] = {}
    """For a create or an update, other objects and the properties that they must then apply again.

    It is for an object that takes a default or an attribute from this one.
    """
    attributes: Mapping[str, Json] = {}
    """For a create or an update, the attributes whose coming values are known."""
    id: str = ""
    """For an import, the object's ID as `handle_create` would have spelt it."""
    certain: bool = True
    """False if this rests on an unknown value, and so is the most that may happen."""

    def __repr__(self) -> str:
        return masked_repr(self, "attributes", "id")
