"""One bound on all the regular expressions of a template, since each has only its own."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS = 1.0


class PatternBudget:
    """Processor time for reading one template, or for binding one stack's parameters."""

    def __init__(self) -> None:
        self._left = SECONDS

    def spend(self, work: Callable[..., T], *args: Any) -> T:
        """Raises `ValueError` once it is used up."""
        if self._left <= 0:
            raise ValueError("cannot be checked: the template's patterns take too long together")
        began = time.thread_time()
        try:
            return work(*args)
        finally:
            self._left -= time.thread_time() - began
