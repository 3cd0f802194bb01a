"""What groups share: how their members are defined, named and read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import count, islice
from typing import Any

from stoker.plugin import (
    After,
    Before,
    Invalid,
    Json,
    Member,
    MemberView,
    NotFound,
    Struct,
    dig,
    dump,
    prop,
)


class Definition(Struct):
    type: str = prop("The members' type.")
    properties: dict[str, Json] = prop("Their properties.", default={}, partial=True)
    metadata: dict[str, Json] = prop("Their metadata.", default={}, partial=True)


def real_changes(new: Struct, old: Struct, changed: Iterable[str]) -> list[str]:
    """Leave out a property in which only the folder or URL of a template's name has changed.

    Heat's client makes each name a URL. Members are compared with the file's content in any case.
    """
    now, before = _without_folders(dump(new)), _without_folders(dump(old))
    return [name for name in changed if now[name] != before[name]]


def _without_folders(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    found = {key: _without_folders(each) for key, each in value.items()}
    if isinstance(kind := found.get("type"), str) and kind.endswith((".yaml", ".template")):
        found["type"] = kind.rpartition("/")[2]
    return found


class NumberedMembers(Mapping[str, Member]):
    """A mapping of `size` members, numbered from `first` and leaving out the `skipped` names.

    Members are built on demand, so that a large group is not held in memory twice.
    """

    def __init__(
        self, make: Callable[[str], Member], size: int, skipped: Set[str], first: int = 0
    ) -> None:
        self._make, self._size, self._skipped, self._first = make, size, skipped, first
        self._end = first + size
        for number in sorted(n for n in map(number_of, skipped) if n >= first):
            self._end += number < self._end

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return islice(self._names_from(self._first), self._size)

    def __contains__(self, name: Any) -> bool:
        return self._first <= number_of(name) < self._end and name not in self._skipped

    def __getitem__(self, name: str) -> Member:
        if name not in self:
            raise KeyError(name)
        return self._make(name)

    def spares(self, size: int) -> dict[str, Member]:
        """The members that would come next."""
        return {name: self._make(name) for name in islice(self._names_from(self._end), size)}

    def _names_from(self, start: int) -> Iterator[str]:
        return (name for name in map(str, count(start)) if name not in self._skipped)


def number_of(name: str) -> int:
    """The number that a name spells, or -1."""
    spells = name.isdecimal() and len(name) < 20 and str(int(name)) == name
    return int(name) if spells else -1


def check_resource_limit(before: Before, size: int, *path: str) -> None:
    if size > before.room + len(before.members):
        raise Invalid(f'{size:,} members go past the limit "resources" on a stack\'s size', *path)


def reference_list(stack: After, path: Sequence[Json]) -> Json:
    """The part at a path of the list of the members' references. An index reads one member."""
    if not path:
        return [member.reference for member in stack.members.values()]
    try:
        name = stack.names[path[0]]
    except (IndexError, TypeError):
        return None
    return dig(stack.members[name].reference, path[1:])


def member_map(stack: After, path: Sequence[Json], *attribute: str) -> Json:
    """The part at a path of the map from each member's name to its reference, or an attribute."""
    if not path:
        return {name: read_member(member, *attribute) for name, member in stack.members.items()}
    if not isinstance(path[0], str) or path[0] not in stack.members:
        return None
    return dig(read_member(stack.members[path[0]], *attribute), path[1:])


def attribute_by_member(stack: After, name: str, path: tuple[Json, ...]) -> dict[str, Json]:
    """For `get_attr: [group, name, *path]`, where the path starts with a member's attribute."""
    if not path or not isinstance(path[0], str):
        raise NotFound(f'"{name}" must be followed by the name of an attribute of the members')
    return {key: member.attribute(*path) for key, member in stack.members.items()}


def read_member(member: MemberView, *path: Json) -> Json:
    return member.attribute(*path) if path else member.reference
