"""Translation rules: how what an author wrote becomes what a handler sees.

`Resolve` and `Normalize` belong to a value, and go in `Annotated`. The others rearrange a map, and
go in the `rules` of its class, where they apply in order and before anything is checked:

    class Router(Resource):
        agents: list[str] = prop("Agents that host it.", default=[])
        gateway: Gateway | None = prop("Its way out.", default=None)

        rules = (Add("agents", source="agent"), Replace("network", "gateway.network"))

Their paths are template names joined by dots. A path does not enter a list: the class of the
list's items has rules of its own. For a plain change of name, `prop(formerly=...)` is shorter.

A subclass's `rules` take the place of its parent's. To extend them under a type checker, annotate
the parent's as `ClassVar[Sequence[Rule]]`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeAlias

from stoker.plugin.session import Session
from stoker.plugin.values import Json


class Resolve:
    """Turn a name into an ID with `async find(session, value)`. An empty value is left alone.

    `find` raises `NotFound` or `Ambiguous`. With `within="network"` it is called as
    `find(session, value, network)`, with that property as resolved, or None. The property is
    looked for beside this one, and then in the maps around it.

    A resource keeps its answer until it is replaced or the value changes; a `lasting` answer
    outlives a replacement too.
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
        """Answers one whole question: the value, or a list of it and those it is `within`."""
        self.key = ""
        """Where a type uses the rule: the property's path, without indexes. Set by `at`."""

    def at(self, key: str) -> Resolve:
        """The same rule, as used by one property."""
        placed = Resolve(self.find, lasting=self.lasting)
        placed.within, placed.key = self.within, key
        return placed


class Normalize:
    """Bring a value to its one spelling with a pure function, so that a respelling is no change.

    The function keeps the value's type, and may raise `Invalid` or `ValueError`. Constraints that
    stand before it in `Annotated` see the value as written; those after it, the result, as
    `Custom` and `Resolve` always do.
    """

    __slots__ = ("function",)

    def __init__(self, function: Callable[[Json], Json]) -> None:
        self.function = function


class Replace(NamedTuple):
    """What is written at `old` moves to `new`, with a warning. Giving both is an error."""

    old: str
    new: str
    convert: Callable[[Json], Json] | None = None
    """Reshapes the value as written, as in `lambda name: [{"class": name}]`."""


class Add(NamedTuple):
    """The list at `to` gains what is written at `source`, an item or a list, and then `values`.

    A source that is no property of the class is an old spelling, and gets a warning.
    """

    to: str
    source: str | None = None
    values: Sequence[Json] = ()


class Delete(NamedTuple):
    """What is written at `old` is dropped, with a warning."""

    old: str
    reason: str = ""


Rule: TypeAlias = Replace | Add | Delete
