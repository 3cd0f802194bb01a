"""The tables of docs/performance.md, from what `bench --json` wrote.

python -m tests.benchmarks.ratios RESULTS.json...

A ratio is taken within one file, and so within one run. Over several files it is the median.
"""

import json
import operator
import statistics
import sys
from collections import defaultdict
from pathlib import Path

STEPS = {"create": "Create", "noop": "No change", "update": "One change", "delete": "Delete"}


def gather(names):
    """By peer, case and step: stoker's time and the peer's in each run, and if it was cut off."""
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name in names:
        rows = json.loads(Path(name).read_text())
        ours = {(r["shape"], r["n"], r["step"]): r for r in rows if r["engine"] == "stoker"}
        for row in rows:
            own = ours.get((row["shape"], row["n"], row["step"]))
            if own and own is not row:
                times = own["wall_s"], row["wall_s"], "over_limit" in row
                found[row["engine"]][row["n"], row["shape"]][row["step"]].append(times)
    return found


def cell(peer, runs):
    if not runs:
        return ""
    ours, theirs, cut_off = zip(*runs, strict=True)
    slower, faster = (ours, theirs) if peer == "floor" else (theirs, ours)
    ratio = statistics.median(map(operator.truediv, slower, faster))
    over, digits = "over " * any(cut_off), 0 if ratio >= 10 else 1
    return f"{over}{statistics.median(slower):.2f} s ({ratio:.{digits}f})"


if __name__ == "__main__":
    for peer, cases in gather(sys.argv[1:]).items():
        print(f"\n| {peer} | {' | '.join(STEPS.values())} |\n|{' --- |' * 5}")
        for (count, shape), steps in cases.items():
            print(f"| {shape}, {count:,} | {' | '.join(cell(peer, steps[s]) for s in STEPS)} |")
