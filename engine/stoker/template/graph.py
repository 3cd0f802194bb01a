"""Orders resources by their dependencies, and finds cycles among them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

_LONGEST_SHOWN = 40


def topological_ranks(
    edges: Mapping[str, Iterable[str]],
) -> tuple[dict[str, int], list[tuple[str, str, str]]]:
    """Rank each name after those that it requires, and find the edges for which that fails.

    Such an edge comes with the cycle that it closes, as text. Without them there is no cycle.
    """
    ranks: dict[str, int] = {}
    closing = []
    for start in edges:
        if start in ranks:
            continue
        stack, positions, pending = [start], {start: 0}, [iter(edges[start])]
        while stack:
            for name in pending[-1]:
                if name in positions:
                    closing.append((stack[-1], name, _shown(stack, positions[name])))
                elif name not in ranks:
                    positions[name] = len(stack)
                    stack.append(name)
                    pending.append(iter(edges[name]))
                    break
            else:
                pending.pop()
                del positions[stack[-1]]
                ranks[stack.pop()] = len(ranks)
    return ranks, closing


def _shown(stack: list[str], start: int) -> str:
    if (length := len(stack) - start) <= _LONGEST_SHOWN:
        names = stack[start:]
    else:
        names = [*stack[start : start + 10], f"({length - 20:,} more)", *stack[-10:]]
    return " -> ".join([*names, stack[start]])
