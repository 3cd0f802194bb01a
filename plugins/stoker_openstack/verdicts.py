"""Helpers with which a type reads a `Proposal`, and names other objects in its `Verdict`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Self

from stoker.plugin import UNKNOWN, Json, NotYetKnown, Peer, Proposal, Refused, is_known


def are_known(proposal: Proposal, *names: str) -> bool:
    """Return whether these properties can be read. In a plan, some may not be known yet."""
    return all(is_known(proposal.values.get(name)) for name in names)


def known_items(value: Json) -> list[Json]:
    """Return the items of a list that are known at least in part. The list may be unknown too."""
    return [each for each in value if each is not UNKNOWN] if isinstance(value, list) else []


def first_managed(proposal: Proposal, *names: str) -> str | None:
    """Return the first of these IDs and keys that a resource of the stack has."""
    return next((name for name in names if name and proposal.managed(name)), None)


def of_kind(proposal: Proposal, kind: type, id: str) -> list[str]:
    """Name the stack's objects of one type that have an ID. Another type's may have that ID too."""
    peers = proposal.managed(id)
    tokens = [each.token for each in peers if isinstance(each.resource, kind)]
    return [id] if peers and len(tokens) == len(peers) else tokens


def conflict(proposal: Proposal, *names: str, problem: str) -> str:
    """Return the name of an object that is in the way, and refuse if it is someone else's."""
    if name := first_managed(proposal, *names):
        return name
    raise Refused(problem)


def dependant(proposal: Proposal, *names: str, called: str) -> str:
    """Return the name of a dependant. The engine refuses someone else's by what it is `called`."""
    return first_managed(proposal, *names) or called


def dependants(proposal: Proposal, noun: str, objects: Iterable[Json]) -> list[str]:
    """Name each of these objects, as their service lists them, as a dependant."""
    return [dependant(proposal, each["id"], called=f"the {noun} {each['id']}") for each in objects]


def only_managed(proposal: Proposal, objects: Iterable[Json]) -> list[str]:
    """Name the stack's own among the objects that a service deletes along with another."""
    return [each["id"] for each in objects if proposal.managed(each["id"])]


def only_unmanaged(proposal: Proposal, names: Iterable[str]) -> list[str]:
    """Filter the dependants of an object that is never deleted early, so that the stack's leave."""
    return [name for name in names if not proposal.managed(name)]


def foreign(proposal: Proposal, noun: str, ids: Iterable[str]) -> list[str]:
    """As `only_unmanaged`, for the IDs of one kind of object."""
    return [f"the {noun} {id}" for id in ids if not proposal.managed(id)]


def is_leaving(proposal: Proposal, id: str) -> bool:
    """Return whether an object is known to be removed or replaced, by this action or another."""
    return any(each.leaving for each in proposal.managed(id))


class Claims(NamedTuple):
    """The keys that another resource holds or wants, for `without`."""

    known: frozenset[str]
    is_complete: bool
    """False in a plan, if the resource has more keys that are not known yet."""

    @classmethod
    def of(cls, other: Peer) -> Self:
        known: set[str] = set()
        try:
            for key in other.resource.holds():
                known.add(key)
        except NotYetKnown:
            return cls(frozenset(known), False)
        return cls(frozenset(known), True)

    def may_include(self, keys: Iterable[str]) -> bool:
        return any(key in self.known or not self.is_complete for key in keys)
