"""Prints faults in the input as a compiler does, with the file, the line and a caret."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from stoker.errors import Fault, Location
from stoker.render.folding import alike_faults
from stoker.render.text import bold, cell_width, clean, dim, indented, labelled

if TYPE_CHECKING:
    from stoker.template.source import Source

_LONGEST_EXCERPT = 160
_YAML_BREAK = "\r\n|[\r\n\x85\u2028\u2029]"
# A faulty file cannot be trusted to say which of its values are secret, so any line that might hold
# one is left out.
_MAY_BE_SECRET = r"(?i)default|hidden|noecho|pas+w|pass|pwd|secret|token|key|credential|private"


def located(fault: Fault, source: Source | None) -> Fault:
    """Return the fault with its file's path made relative to the current directory."""
    name = fault.location.file
    if source is None or "://" in name or not (name in source.files or name in source.missing):
        return fault
    absolute = os.path.abspath(os.path.join(source.folder, name))  # noqa: PTH100, PTH118
    shortest = min(os.path.relpath(absolute), absolute, key=len)
    return fault._replace(location=fault.location._replace(file=shortest))


def lines(faults: Iterable[Fault], source: Source | None) -> Iterator[str]:
    @functools.cache
    def lines_of(name: str) -> list[str]:
        if source is None or name in source.environments:
            return []
        return re.split(_YAML_BREAK, source.files.get(name, "").removeprefix("\ufeff"))

    for fault, others in alike_faults(faults):
        where = located(fault, source).location
        message = f"{where.path}: {fault.message}" if where.path else fault.message
        first, *rest = labelled("warning" if fault.warning else "error", message)
        yield f"{bold(clean(str(where)))}: {first}" if where.file else first
        yield from rest
        yield from indented(_excerpt(where, lines_of(fault.location.file)))
        yield from (f"  {clean(each)}" for each in (fault.hint, others) if each)


def _excerpt(where: Location, text: list[str]) -> list[str]:
    # A fault with no path, such as a syntax error, might be inside a secret default.
    if not where.path or not 0 < where.line <= len(text):
        return []
    line = text[where.line - 1].replace("\t", " ")
    if not 0 < len(line) <= _LONGEST_EXCERPT or re.search(_MAY_BE_SECRET, f"{where.path} {line}"):
        return []
    number = str(where.line)
    before = clean(line[: max(where.column - 1, 0)])
    return [
        f"{dim(f'{number} |')} {clean(line)}",
        f"{dim(' ' * len(number) + ' |')} {' ' * cell_width(before)}{bold('^')}",
    ]
