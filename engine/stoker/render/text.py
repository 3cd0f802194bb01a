"""Small pieces of text that are safe to print."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence

import click

# Controls, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_WIDEST_COLUMN = 60

DATE_AND_TIME = "%Y-%m-%d %H:%M:%S"


def clean(text: str) -> str:
    """Return the text as one line, with every character that could control a terminal escaped."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: json.dumps(found[0])[1:-1], text)


def block(text: str) -> list[str]:
    """Split a text into lines, and clean each one."""
    return [clean(line.expandtabs()) for line in text.removesuffix("\n").split("\n")]


def value_text(value: object) -> str:
    """A value as JSON on one line, so that 1 and "1" differ."""
    return clean(json.dumps(value, ensure_ascii=False))


def bold(text: str) -> str:
    return click.style(text, bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def status_colour(status: str) -> str:
    if status.endswith("_FAILED"):
        return "red"
    return "green" if status.endswith("_COMPLETE") else "yellow"


def status_text(status: str) -> str:
    return click.style(clean(status), fg=status_colour(status))


def labelled(label: str, message: str) -> list[str]:
    """Return the lines of a message, after the label `error` or `warning`."""
    first, *rest = block(message)
    prefix = click.style(f"{label}:", fg="red" if label == "error" else "yellow", bold=True)
    return [f"{prefix} {first}", *indented(rest)]


def indented(lines: Iterable[str], by: int = 2) -> Iterator[str]:
    return (" " * by + line if line else "" for line in lines)


def section(title: str, body: Iterable[str]) -> list[str]:
    """Return a blank line, a title and its body, or nothing at all if the body is empty."""
    body = list(indented(body))
    return ["", bold(f"{title}:"), *body] if body else []


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def timestamp(seconds: float, layout: str = DATE_AND_TIME) -> str:
    return time.strftime(layout, time.localtime(seconds)) if seconds else ""


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the rows in aligned columns. One very long cell does not widen every line."""
    cells = [[clean(cell) for cell in row] for row in rows]
    if not cells:
        return
    columns = zip(header, *cells, strict=True)
    widths = [min(max(map(cell_width, column)), _WIDEST_COLUMN) for column in columns]
    yield bold("  ".join(map(_padded, header, widths)).rstrip())
    status = header.index("STATUS") if "STATUS" in header else None
    for row in cells:
        padded = list(map(_padded, row, widths))
        if status is not None:
            padded[status] = status_text(row[status]) + padded[status][len(row[status]) :]
        yield "  ".join(padded).rstrip()


def cell_width(text: str) -> int:
    """Return the number of terminal cells that clean text fills. A character may fill 0, 1 or 2."""
    if text.isascii():  # most commands then never wait for the import below
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_width(text))
