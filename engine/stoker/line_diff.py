"""Compares two texts line by line, in close to linear time.

`difflib` alone is quadratic or worse when many lines differ. So it is given only the short
stretches that lie between *anchors*, which are lines that the two texts have in the same order.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

_SHORT = 40
"""A stretch of at most this many lines on each side is left to `difflib`."""
_ROUNDS = 6
"""Anchors are looked for between anchors this often. What is left then counts as changed."""

_Pair = tuple[int, int]


def hunks(old: Sequence[str], new: Sequence[str], context: int = 3) -> Iterator[str]:
    """Yield the lines of a unified diff, without the two that name the files."""
    for group in _Matcher(old, new).get_grouped_opcodes(context):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@"
        for kind, old_start, old_end, new_start, new_end in group:
            sign = " " if kind == "equal" else "-"
            yield from (sign + line for line in old[old_start:old_end])
            if kind != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    """Has `difflib` group the matches that `_matches` has found."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        blocks: list[Match] = []
        for i, j in sorted(_matches(old, new, range(len(old)), range(len(new)), _ROUNDS)):
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (i, j):
                blocks[-1] = Match(last.a, last.b, last.size + 1)
            else:
                blocks.append(Match(i, j, 1))
        return [*blocks, Match(len(old), len(new), 0)]


def _matches(
    old: Sequence[str], new: Sequence[str], left: range, right: range, rounds: int
) -> Iterator[_Pair]:
    """Yield the positions of the lines that two stretches share, in any order."""
    while left and right and old[left[0]] == new[right[0]]:
        yield left[0], right[0]
        left, right = left[1:], right[1:]
    while left and right and old[left[-1]] == new[right[-1]]:
        yield left[-1], right[-1]
        left, right = left[:-1], right[:-1]
    if not (left and right):
        return
    if max(len(left), len(right)) <= _SHORT:
        matcher = SequenceMatcher(None, old[left.start : left.stop], new[right.start : right.stop])
        for i, j, size in matcher.get_matching_blocks():
            yield from zip(left[i : i + size], right[j : j + size], strict=True)
    elif rounds and (anchors := _anchors(_positions(old, left), _positions(new, right))):
        yield from anchors
        fences = [(left.start - 1, right.start - 1), *anchors, (left.stop, right.stop)]
        for (i, j), (next_i, next_j) in pairwise(fences):
            yield from _matches(old, new, range(i + 1, next_i), range(j + 1, next_j), rounds - 1)


def _positions(lines: Sequence[str], stretch: range) -> dict[str, list[int]]:
    found = defaultdict(list)
    for position in stretch:
        found[lines[position]].append(position)
    return found


def _anchors(old: dict[str, list[int]], new: dict[str, list[int]]) -> list[_Pair]:
    """Pair the lines that each side has once or, if there are none, the nth with the nth."""
    shared = [(old[line], new[line]) for line in old if line in new]
    unique = [each for each in shared if len(each[0]) == len(each[1]) == 1]
    pairs = (pair for each in unique or shared for pair in zip(*each, strict=False))
    return _longest_rising(sorted(pairs))


def _longest_rising(pairs: Sequence[_Pair]) -> list[_Pair]:
    """Return the longest subsequence in which the second positions rise too."""
    ends: list[int] = []  # for each length, the lowest position at which a subsequence ends
    ranks = []
    for _, position in pairs:
        ranks.append(rank := bisect_left(ends, position))
        ends[rank : rank + 1] = [position]
    found: list[_Pair] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(ends) - len(found) - 1:
            found.append(pair)
    return found[::-1]
