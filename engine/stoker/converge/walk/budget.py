"""Bounds the total size of the values that a goal's definitions evaluate to."""

from __future__ import annotations

from stoker.converge.runtime.size import FREE, stored_size
from stoker.template import EvaluationError, Limits


class TooMany(EvaluationError):
    """The stack is past a limit on its size, so the walk cannot go on."""


class ValueBudget:
    """The sizes of one goal's values. Each path counts once, however often a walk visits it."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._left = limits, limits.stack_size
        self._sizes: dict[str, int] = {}

    def count(self, path: str, *values: object, earlier: int = 0) -> int:
        """Count the values at a path, and raise `TooMany` past the limit.

        It returns their size. To count a path's values in parts, pass that back as `earlier`.
        """
        counted = self._sizes.get(path, FREE)
        size = earlier + len(path) + stored_size(values, self._left + counted)
        if size > counted:
            self._sizes[path], self._left = size, self._left - (size - counted)
        self.check()
        return size

    def check(self) -> None:
        if self._left < 0:
            raise TooMany(
                f"the stack's values go {self._limits.past('stack_size')} bytes",
                hint="a value counts once for each resource and nested stack that has it",
            )
