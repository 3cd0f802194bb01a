"""Draws a timeline on a terminal. Symbols carry the meaning, and colour only repeats it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from stoker.engine.timeline.model import Lane, Span, Timeline
from stoker.render.text import bold, clean, count, dim, duration, status_text

_ALL_FIT = 50
"""With more resources than this, the chart is folded."""
_OUTERMOST, _INNER = 24, 6
"""How many members of one stack a folded chart shows."""
_NARROWEST, _WIDTH_FOR_AFTER = 40, 72
_TOOK = 7


class _Row(NamedTuple):
    label: str
    spans: Sequence[Span]
    lane: Lane | None = None
    """The row's lane, or None if the row stands for several lanes."""


def lines(timeline: Timeline, width: int) -> Iterator[str]:
    width = max(width, _NARROWEST)
    outcome = f": {timeline.status}, {_took(timeline.seconds)}"
    title = _fit(f"{timeline.stack} {timeline.path}".strip(), width - len(outcome)).rstrip()
    yield f"{bold(title)}: {status_text(timeline.status)}, {_took(timeline.seconds)}"
    busy = sum(bool(lane.spans) for lane in timeline.lanes)
    if not busy:
        yield from _wrapped("no resource had anything to do, or its events are pruned", width)
        return
    rows = list(_rows(timeline.top, 0, folded=busy > _ALL_FIT, shown=_OUTERMOST))
    yield ""
    yield from _table(timeline, rows, width)
    yield ""
    for note in _notes(timeline):
        yield from _wrapped(note, width)
    yield from map(dim, _wrapped("* █ critical  ▒ other  ─ nested stack  ! failed", width))
    if busy > sum(row.lane is not None for row in rows):
        yield from map(dim, _wrapped("give a PATH, or --html, to see what is folded", width))


def _notes(timeline: Timeline) -> Iterator[str]:
    if steps := timeline.critical_path:
        working = sum(span.seconds for span in steps)
        yield (
            f"critical path: {count(len(steps), 'step')}, {_took(working)} at work "
            f"and {_took(timeline.seconds - working)} before, between and after them"
        )
    yield from timeline.caveats()


def _took(seconds: float) -> str:
    return f"{max(seconds, 0) * 1000:.0f}ms" if seconds < 0.9995 else duration(seconds)


def _rows(lanes: Sequence[Lane], depth: int, *, folded: bool, shown: int) -> Iterator[_Row]:
    inside = {lane: [span for each in lane.walk() for span in each.spans] for lane in lanes}
    lanes = [lane for lane in lanes if inside[lane]]

    def interest(lane: Lane) -> tuple[bool, bool, float]:
        return _has_failed(inside[lane]), lane.critical, _extent(inside[lane])

    kept = set(lanes)
    if folded and len(lanes) > shown + 1:
        kept = set(sorted(lanes, key=interest, reverse=True)[:shown])
    indent, unopened = "  " * depth, _INNER // 2
    for lane in (each for each in lanes if each in kept):
        within = sum(bool(each.spans) for each in lane.walk()) - bool(lane.spans)
        matters = lane.critical or (unopened > 0 and _has_failed(inside[lane]))
        if within and folded and not matters:
            yield _Row(f"{indent}{lane.name} (+{within:,})", lane.spans or inside[lane], lane)
            continue
        unopened -= bool(within)
        yield _Row(indent + lane.name, lane.spans or inside[lane], lane)
        inner = shown if len(lanes) == 1 else _INNER
        yield from _rows(lane.members, depth + 1, folded=folded, shown=inner)
    if rest := [lane for lane in lanes if lane not in kept]:
        yield _Row(f"{indent}… {len(rest):,} more", [s for lane in rest for s in inside[lane]])


def _table(timeline: Timeline, rows: Sequence[_Row], width: int) -> Iterator[str]:
    critical = set(timeline.critical_path)
    afters = [_after(row.lane) for row in rows]
    names = _column(["RESOURCE", *(row.label for row in rows)], width // 3)
    beside = width >= _WIDTH_FOR_AFTER and any(afters)
    after = _column(["AFTER", *afters], width // 5) if beside else 0
    cells = width - 2 - names - 1 - _TOOK - 1 - (after and after + 2)

    def line(mark: str, label: str, time: str, bar: str, last: str) -> str:
        return f"{mark} {_fit(label, names)} {time:>{_TOOK}} {bar}  {_fit(last, after)}".rstrip()

    yield bold(
        line(" ", "RESOURCE", "TOOK", "0" + _took(timeline.seconds).rjust(cells - 1), "AFTER")
    )
    for row, last in zip(rows, afters, strict=True):
        on_path = row.lane.critical if row.lane else not critical.isdisjoint(row.spans)
        mark = click.style("*", fg="yellow") if on_path else " "
        if _has_failed(row.spans):
            mark = click.style("!", fg="red")
        own = row.lane and row.lane.spans and not row.lane.members
        seconds = sum(span.seconds for span in row.spans) if own else _extent(row.spans)
        yield line(mark, row.label, _took(seconds), _bar(timeline, row, cells, critical), last)


def _bar(timeline: Timeline, row: _Row, cells: int, critical: set[Span]) -> str:
    scale = cells / (timeline.seconds or 1)
    bar = [" "] * cells
    for span in sorted(row.spans, key=critical.__contains__):
        first = min(int((span.start - timeline.start) * scale), cells - 1)
        length = max(min(round((span.end - timeline.start) * scale), cells) - first, 1)
        glyph = "█" if span in critical else "─" if row.lane and row.lane.members else "▒"
        bar[first : first + length] = glyph * length
    colour = "red" if _has_failed(row.spans) else "yellow" if "█" in bar else "cyan"
    return click.style("".join(bar), fg=colour)


def _after(lane: Lane | None) -> str:
    if not (lane and lane.after):
        return ""
    return "~" * lane.inferred + ", ".join(path.rpartition("/")[2] for path in lane.after)


def _has_failed(spans: Sequence[Span]) -> bool:
    return any(span.status.endswith("_FAILED") for span in spans)


def _extent(spans: Sequence[Span]) -> float:
    return max(span.end for span in spans) - min(span.start for span in spans)


def _column(texts: Sequence[str], most: int) -> int:
    return min(max(cell_len(clean(text)) for text in texts), most)


def _fit(text: str, width: int) -> str:
    """Clean a text, and cut or pad it to exactly `width` terminal cells."""
    text = clean(text)
    if cell_len(text) > width > 0:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)


def _wrapped(text: str, width: int) -> list[str]:
    return click.wrap_text(text, width).split("\n")
