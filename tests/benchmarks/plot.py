"""Draws the plot of docs/performance.md from what `bench --json` wrote.

python -m tests.benchmarks.plot RESULTS.json... > docs/performance.svg
"""

import json
import math
import sys
from pathlib import Path

COLOURS = {"heat": "#b5533c", "terraform": "#7b5ea7", "stoker": "#1f7a6d", "floor": "#8a8a8a"}
LEFT, DECADE, BAR = 110, 140, 15


def x_of(seconds):
    return LEFT + DECADE * (math.log10(seconds) + 1)


def draw(rows):
    cases = {}
    for row in rows:
        if row["step"] == "create" and row["shape"] != "latency" and "wall_s" in row:
            cases.setdefault((row["n"], row["shape"]), {})[row["engine"]] = row
    marks, y = [], 50
    for (count, shape), engines in sorted(cases.items()):
        if not engines.keys() - {"stoker", "floor"}:
            continue
        marks.append(f'<text x="8" y="{y + 11}">{shape}, {count:,}</text>')
        for engine, colour in COLOURS.items():
            if row := engines.get(engine):
                end, over = x_of(row["wall_s"]), "over " * ("over_limit" in row)
                box = f'x="{LEFT}" y="{y}" width="{end - LEFT:.0f}" height="{BAR - 2}"'
                label = f"{engine} {over}{float(format(row['wall_s'], '.2g')):g} s"
                marks.append(f'<rect {box} fill="{colour}"/>')
                marks.append(f'<text x="{end + 5:.0f}" y="{y + 11}">{label}</text>')
                y += BAR
        y += 10
    grid = [
        f'<path d="M{x_of(tick):.0f} 44V{y}" stroke="#ddd"/>'
        f'<text x="{x_of(tick):.0f}" y="38" text-anchor="middle">{tick:g} s</text>'
        for tick in (0.1, 1, 10, 100)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y + 6}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="8" y="18" font-weight="bold">Time to create a stack (log scale)</text>',
            *grid,
            *marks,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(draw([row for name in sys.argv[1:] for row in json.loads(Path(name).read_text())]))
