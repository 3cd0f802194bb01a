"""Filters, sorts and pages a list, by the query parameters that Heat has for that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from stoker.api.errors import Refusal, not_found
from stoker.api.inputs import Query, check_names

T = TypeVar("T")

PAGING = ("limit", "marker")
SORTING = ("sort_keys", "sort_key", "sort_dir")

Filters = Mapping[str, Callable[[T], Iterable[str]]]
"""For each query parameter, a function that gives the values by which an item matches."""


def action_of(status: str) -> str:
    return status.partition("_")[0]


def state_of(status: str) -> str:
    return status.partition("_")[2]


def owner(query: Query, project: str) -> dict[str, str]:
    """Return the `project` field, which an item has only in a list of all projects."""
    return {"project": project} if query.flag("global_tenant") else {}


def matcher(query: Query, filters: Filters[T]) -> Callable[[T], bool]:
    """Return a test that an item passes if, for every filter given, it has one of the values."""
    asked = [(set(query.all(name)), filters[name]) for name in filters if query.all(name)]
    return lambda item: all(not wanted.isdisjoint(values(item)) for wanted, values in asked)


def sort_keys(query: Query) -> list[str]:
    """Return the keys to sort by. `sort_key` is how openstacksdk spells `sort_keys`."""
    return query.all("sort_keys", "sort_key")


def descends(query: Query) -> bool:
    """Return whether the order is descending. If the query gives no order, the newest is first."""
    direction = query.get("sort_dir", str, "asc" if sort_keys(query) else "desc")
    if direction not in ("asc", "desc"):
        raise Refusal(400, "sort_dir must be asc or desc")
    return bool(direction == "desc")


def ordered(items: Sequence[T], query: Query, keys: Mapping[str, Callable[[T], Any]]) -> list[T]:
    """Sort items as the query asks. They must come oldest first, which is how ties are broken."""
    names = sort_keys(query)
    check_names(names, keys, "sort key")
    result = sorted(items, key=lambda item: [keys[name](item) for name in names])
    return result[::-1] if descends(query) else result


def page(
    items: Sequence[T], query: Query, id_of: Callable[[T], str], fits: Callable[[T], bool]
) -> list[T]:
    """Return the items after the marker that fit the filter, up to the limit.

    The marker is found before filtering, because its item may no longer fit the filter.
    """
    if marker := query.get("marker", str):
        index = next((n for n, item in enumerate(items) if id_of(item) == marker), None)
        if index is None:
            raise not_found("the marker is not the ID of anything in this list")
        items = items[index + 1 :]
    return [item for item in items if fits(item)][: query.count("limit")]
