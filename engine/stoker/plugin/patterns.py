"""A template's regular expression, with a bound on its time.

`re` cannot be stopped, so it gets only the matches that are sure to be short. The rest go to
`regex`, which can be, but is slow to import.
"""

from __future__ import annotations

import functools
import re
from re import _parser  # type: ignore[attr-defined]
from typing import Any

SECONDS = 0.1
"""Of processor time, for one match."""
_LARGEST = 10_000
"""Compiling cannot be stopped either, and takes as long as the pattern is when written out."""
_FEW_STEPS = 1_000_000

_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")


class Pattern:
    def __init__(self, text: str) -> None:
        """Raises `re.error` as `re` would, and `ValueError` for one that is too large."""
        if len(text) > _LARGEST or (size := _size(tree := _parser.parse(text))) > _LARGEST:
            raise ValueError(
                f"is too large: with its repeats written out, it is past {_LARGEST:,} characters"
            )
        self._tree, self._size, self._untimed = tree, size, re.compile(text)

    def matches(self, text: str) -> bool:
        """The whole of the text. Raises `TimeoutError`."""
        if _ways(self._tree, len(text)) * (len(text) + 1) * self._size < _FEW_STEPS:
            return self._untimed.fullmatch(text) is not None
        try:
            return self._timed.fullmatch(text, timeout=SECONDS, concurrent=False) is not None
        except (MemoryError, RecursionError):
            raise TimeoutError from None

    @functools.cached_property
    def _timed(self) -> Any:
        import regex

        return regex.compile(self._untimed.pattern, regex.V0, cache_pattern=False)


def _inner(kind: str, args: Any) -> list[Any]:
    """The sequences that one node of the tree holds."""
    parts = args[1] if kind == "BRANCH" else args if isinstance(args, tuple) else [args]
    return [each for each in parts if isinstance(each, _parser.SubPattern)]


def _size(tree: Any) -> int:
    size = 0
    for kind, args in tree:
        if kind.name == "IN":  # `re` goes through a range one character at a time
            spans = (min(each[1], 0xFFFF) - each[0] for item, each in args if item.name == "RANGE")
            size += len(args) + sum(max(span, 0) for span in spans) // 100
        else:
            copies = max(args[0], 1) if kind.name in _REPEATS else 1
            size += 1 + copies * sum(map(_size, _inner(kind.name, args)))
    return size


def _ways(tree: Any, length: int) -> int:
    """At most how many paths a match can try in a text so long, counted up to `_FEW_STEPS`."""
    total = 1
    for kind, args in tree:
        ways = sum(_ways(each, length) for each in _inner(kind.name, args)) or 1
        if kind.name in _REPEATS:
            least, most = args[0], min(args[1], args[0] + length + 1)
            ways = (most - least + 1) * ways ** min(most, _FEW_STEPS.bit_length())
        total = min(total * ways, _FEW_STEPS)
    return total
