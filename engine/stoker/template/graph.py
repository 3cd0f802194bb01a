"""Cycles among resources."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

_LONGEST_SHOWN = 40


def search(edges: Mapping[str, Iterable[str]]) -> tuple[dict[str, int], list[tuple[str, str, str]]]:
    """Rank each name after those that it requires, and find the edges for which that fails.

    Such an edge comes with the cycle that it closes, as text. Without them there is no cycle.
    """
    ranks: dict[str, int] = {}
    closing = []
    for start in edges:
        if start in ranks:
            continue
        trail, places, pending = [start], {start: 0}, [iter(edges[start])]
        while trail:
            for name in pending[-1]:
                if name in places:
                    closing.append((trail[-1], name, _shown(trail, places[name])))
                elif name not in ranks:
                    places[name] = len(trail)
                    trail.append(name)
                    pending.append(iter(edges[name]))
                    break
            else:
                pending.pop()
                del places[trail[-1]]
                ranks[trail.pop()] = len(ranks)
    return ranks, closing


def _shown(trail: list[str], start: int) -> str:
    if (length := len(trail) - start) <= _LONGEST_SHOWN:
        names = trail[start:]
    else:
        names = [*trail[start : start + 10], f"({length - 20:,} more)", *trail[-10:]]
    return " -> ".join([*names, trail[start]])
