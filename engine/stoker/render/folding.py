"""Folds what repeats in a plan, so that a person reads it once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from stoker.converge.plan import Difference, Step
from stoker.errors import Fault
from stoker.plugin.values import Json

_LEAST = 3
"""Fewer than this many alike are clearer one by one."""
_PLACES_NAMED = 3
_MEMBER = re.compile(r"(?<=/)\d+(?=/|$)")


def key_of(value: Step | Difference) -> bytes:
    """Return a short key for what is to be printed once, since each may hold a long list."""
    import hashlib  # it loads OpenSSL, which most commands can do without

    return hashlib.sha256(repr(value).encode()).digest()


def alike_steps(steps: Iterable[Step]) -> Iterator[tuple[Step, Sequence[str]]]:
    """Yield each step, with the other members' paths at which exactly the same happens."""
    steps = list(steps)
    unprinted: Json = {"id": "", "before": None, "after": None, "unknown": ()}
    keys = [key_of(step._replace(path=_MEMBER.sub("*", step.path), **unprinted)) for step in steps]
    paths: dict[bytes, list[str]] = {}
    for key, step in zip(keys, steps, strict=True):
        paths.setdefault(key, []).append(step.path)
    for key, step in zip(keys, steps, strict=True):
        if len(paths[key]) < _LEAST or not _MEMBER.search(step.path):
            yield step, ()
        elif paths[key][0] == step.path:
            yield step, [path for path in paths[key] if path != step.path]


def path_ranges(paths: Iterable[str]) -> str:
    """Name every path, with consecutive members as one, such as `web/1..9/server`."""
    runs: list[tuple[str, int, int, str]] = []
    for path in paths:
        *_, member = _MEMBER.finditer(path)
        before, number, after = path[: member.start()], int(member[0]), path[member.end() :]
        if runs and (runs[-1][0], runs[-1][2] + 1, runs[-1][3]) == (before, number, after):
            runs[-1] = before, runs[-1][1], number, after
        else:
            runs.append((before, number, number, after))
    return ", ".join(
        f"{before}{first}{f'..{last}' * (last > first)}{after}"
        for before, first, last, after in runs
    )


def alike_faults(faults: Iterable[Fault]) -> Iterator[tuple[Fault, str]]:
    """Yield each fault, with a line about the other places that have the same warning."""
    faults = list(faults)
    keys = [(re.sub(r" \(in \S+\)$", "", each.message), each.hint, each.warning) for each in faults]
    alike: dict[tuple[str, str, bool], list[Fault]] = {}
    for key, fault in zip(keys, faults, strict=True):
        alike.setdefault(key, []).append(fault)
    for key, fault in zip(keys, faults, strict=True):
        first, *others = alike[key]
        if not fault.warning or len(others) + 1 < _LEAST:
            yield fault, ""
        elif fault is first:
            files = [f"{e.location.file.rpartition('/')[2]}:{e.location.line}" for e in others]
            places = ", ".join(files[:_PLACES_NAMED]) + ", ..." * (len(files) > _PLACES_NAMED)
            yield fault, f"the same in {len(others):,} more places: {places}"
