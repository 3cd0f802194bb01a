"""A stranger's regular expression, with the meaning that `re` gives it and a bound on its time.

`re` cannot be stopped, so it gets only the matches that are sure to be short. The rest go to
`regex`, which can be. That reads the same text differently (`[[:alpha:]]`, `a{e}`, `\\w`), so it is
given a new text, written from the tree that `re` has parsed.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

SECONDS = 0.1
"""Of processor time, for one match."""
_LARGEST = 10_000
"""Compiling cannot be stopped either, and takes as long as the pattern is when written out."""
_FEW_STEPS = 1_000_000

_REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_CLASSES = {  # for Unicode, and for ASCII
    "DIGIT": (r"\p{Nd}", "0-9"),
    "SPACE": (r"\s\x1c-\x1f", r"\t-\r\x20"),
    "WORD": (r"\p{L}\p{N}_", "0-9A-Za-z_"),
}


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

        text = _written(self._tree, self._tree.state.flags)
        if len(text) > 5 * _LARGEST:
            raise TimeoutError
        return regex.compile(f"(?-f:{text})", regex.V1, cache_pattern=False)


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


def _written(tree: Any, flags: int) -> str:
    return "".join(_node(kind.name, args, flags) for kind, args in tree)


def _node(kind: str, args: Any, flags: int) -> str:
    if kind == "SUBPATTERN":
        group, added, removed, inside = args
        flags = (flags & ~re.ASCII if added & re.UNICODE else flags) & ~removed | added
        return f"({'' if group else '?:'}{_written(inside, flags)})"
    inner = "|".join(_written(each, flags) for each in _inner(kind, args))
    match kind:
        case "LITERAL" | "NOT_LITERAL":
            return _set([(_parser.LITERAL, args)], kind == "NOT_LITERAL", flags)
        case "IN":
            return _set(args, args[0][0].name == "NEGATE", flags)
        case "ANY":
            return "(?s:.)" if flags & re.DOTALL else "."
        case "AT":
            return _anchor(args.name, flags)
        case "BRANCH":
            return f"(?:{inner})"
        case "ATOMIC_GROUP":
            return f"(?>{inner})"
        case "ASSERT" | "ASSERT_NOT":
            return f"(?{'<' * (args[0] < 0)}{'=' if kind == 'ASSERT' else '!'}{inner})"
        case "GROUPREF":
            return f"(?{'i' * bool(flags & re.IGNORECASE)}:\\g<{args}>)"
        case "GROUPREF_EXISTS":
            return f"(?({args[0]}){inner})"
        case "FAILURE":
            return "(?!)"
    most = "" if args[1] == _parser.MAXREPEAT else args[1]
    return f"(?:{inner}){{{args[0]},{most}}}{_REPEATS[kind]}"


def _anchor(name: str, flags: int) -> str:
    if name.endswith("BOUNDARY"):
        word = f"[{_CLASSES['WORD'][bool(flags & re.ASCII)]}]"
        edge = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
        return f"(?!{edge})" if "NON" in name else f"(?:{edge})"
    if name.endswith("STRING"):
        return r"\A" if "BEGINNING" in name else r"\Z"
    return f"(?{'m' * bool(flags & re.MULTILINE)}:{'^' if 'BEGINNING' in name else '$'})"


def _set(items: Any, negated: bool, flags: int) -> str:
    return f"[{'^' * negated}{''.join(_members(items, flags))}]"


def _members(items: Any, flags: int) -> Iterator[str]:
    for kind, args in items:
        if kind.name == "CATEGORY":
            members = _CLASSES[args.name.rpartition("_")[2]][bool(flags & re.ASCII)]
            yield f"[^{members}]" if "_NOT_" in args.name else members
        elif kind.name != "NEGATE":
            first, last = args if kind.name == "RANGE" else (args, args)
            span = _letter(first) + f"-{_letter(last)}" * (last > first)
            yield span
            if flags & re.IGNORECASE:  # the two pair letters differently, so `re` is asked
                alike = re.findall(f"[{span}]", _cased(), flags & (re.IGNORECASE | re.ASCII))
                yield from (each for each in alike if not first <= ord(each) <= last)


def _letter(code: int) -> str:
    return chr(code) if chr(code).isalnum() else rf"\U{code:08x}"


@functools.cache
def _cased() -> str:
    """Every character that has another case. All are in the first two planes."""
    return "".join(c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c)
