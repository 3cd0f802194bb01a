"""Limits the total time of a template's regular expressions. Each also has a limit of its own."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS = 1.0


class PatternBudget:
    """The processor time for patterns while one template is read, or one stack's values bound."""

    def __init__(self) -> None:
        self._left = SECONDS

    def spend(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work`, and deduct its time. Raises `ValueError` if no time is left."""
        if self._left <= 0:
            raise ValueError("cannot be checked: the template's patterns take too long together")
        began = time.thread_time()
        try:
            return work(*args)
        finally:
            self._left -= time.thread_time() - began
