"""Finds the types that a plugin's `add_dependencies` looks for among the other resources.

stoker shows a type no other resource. So it is shown one that notes what it is asked, and the
resource then comes after every one of those types, as far as that closes no cycle.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any


class _Other:
    """Stands for another resource, and for the name of its type. It is of no type."""

    def __init__(self) -> None:
        self.asked: set[str] = set()

    def has_interface(self, name: object) -> bool:
        self.asked.add(str(name))
        return False

    __eq__ = has_interface

    def type(self) -> _Other:
        return self


def types_before(instance: Any) -> set[str]:
    other = _Other()
    instance.stack.resources["other"] = other
    with suppress(Exception):  # as in Heat, where a property may not be known yet
        instance.add_dependencies([])
    return other.asked
