"""Translation rules, which turn the values in a template into the values that a handler sees.

`Resolve` and `Normalize` apply to one value, and go in `Annotated`. The others rearrange a map, and
go in the `rules` of its class. They are applied in order, before anything is checked:

    class Router(Resource):
        agents: list[str] = prop("Agents that host it.", default=[])
        gateway: Gateway | None = prop("Its way out.", default=None)

        rules = (Add("agents", source="agent"), Replace("network", "gateway.network"))

Their paths are template names joined by dots. A path cannot lead into a list, so put such a rule on
the class of the list's items. For a simple rename, `prop(formerly=...)` is shorter.

A subclass's `rules` replace its parent's. So that a type checker lets a subclass extend them,
annotate the parent's as `ClassVar[Sequence[Rule]]`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeAlias

from stoker.plugin.session import Session
from stoker.plugin.values import Json


class Resolve:
    """Looks up a name and replaces it with an ID, by calling `async find(session, value)`.

    `find` raises `NotFound` or `Ambiguous`. An empty value is not looked up.

    With `within="network"`, the call is `find(session, value, network)`. The last argument is that
    property after its own look-up, or None. The engine searches for that property first in the same
    map, and then in the enclosing maps.

    A resource keeps the result until the value changes or the resource is replaced. With
    `lasting=True`, it keeps the result through a replacement too.
    """

    __slots__ = ("find", "key", "lasting", "within")

    def __init__(
        self,
        find: Callable[..., Awaitable[Json]],
        *,
        within: str | Sequence[str] = (),
        lasting: bool = False,
    ) -> None:
        self.lasting = lasting
        self.within = (within,) if isinstance(within, str) else tuple(within)
        self.find: Callable[[Session, Json], Awaitable[Json]] = (
            (lambda session, values: find(session, *values)) if self.within else find
        )
        """Makes the look-up. With `within`, it takes a list of the value and those properties."""
        self.key = ""
        """The path, without indexes, of the property that uses this rule. `at` sets it."""

    def at(self, key: str) -> Resolve:
        """Return a copy of the rule for the property with that key."""
        placed = Resolve(self.find, lasting=self.lasting)
        placed.within, placed.key = self.within, key
        return placed


class Normalize:
    """Converts a value to a canonical form, so that a different spelling is not a change.

    The function must be pure and must keep the value's type. It may raise `Invalid` or
    `ValueError`. Constraints that come before it in `Annotated` see the value as it was written,
    and those after it see the result. `Custom` and `Resolve` always see the result.
    """

    __slots__ = ("function",)

    def __init__(self, function: Callable[[Json], Json]) -> None:
        self.function = function


class Replace(NamedTuple):
    """Moves the value at `old` to `new`, with a warning. Giving both is an error."""

    old: str
    new: str
    convert: Callable[[Json], Json] | None = None
    """Converts the value as it is moved, as in `lambda name: [{"class": name}]`."""


class Add(NamedTuple):
    """Appends to the list at `to` the item or list at `source`, and then the constants `values`.

    If `source` is not a property of the class, it is an old spelling, and using it gives a warning.
    """

    to: str
    source: str | None = None
    values: Sequence[Json] = ()


class Delete(NamedTuple):
    """Drops the value at `old`, with a warning."""

    old: str
    reason: str = ""


Rule: TypeAlias = Replace | Add | Delete
