"""Finds lossy scalars: those that YAML or JSON reads as a number or boolean with another spelling.

For example, `0755` is read as 493. That is right for a file's mode and wrong for a password, so a
lossy scalar is a mistake only where its value is converted to text.

Values do not record where they were written. Instead, the code that converts a value to text knows
which spans of files the value may have come from, and searches them for a lossy scalar with that
value.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from stoker.errors import Fault
from stoker.plugin.values import Json
from stoker.template.data import kind_of
from stoker.template.origin import Origin
from stoker.template.paths import Path
from stoker.template.report import Mistake, Report


class Span(NamedTuple):
    """A part of a file that a value may have been taken from."""

    origin: Origin
    path: Path
    """The span is the deepest part of this path that is written."""
    key: str | None = None
    """If set, only what lies under this key counts, at any depth."""

    def under(self, key: str | None) -> Span:
        return self._replace(key=self.key or key)


def check_text(
    value: Json, spans: Iterable[Span], report: Report, *, quote: bool = False, secret: bool = False
) -> None:
    """Report the lossy scalars that a value, or a list's items, came from when it becomes text.

    With `quote`, the message shows the spelling. With `secret`, not even the line is shown.
    """
    items = value if isinstance(value, list) else [value]
    scalars = {repr(each): each for each in items if isinstance(each, int | float)}
    for span in dict.fromkeys(spans) if scalars else ():
        origin = span.origin
        if scalars.keys().isdisjoint(origin.lossy_values):
            continue
        lossy_scalars = origin.positions.lossy_scalars(span.path, span.key)
        for name in sorted(lossy_scalars.keys() & scalars.keys()):
            for path, text in lossy_scalars[name] if report.is_new((span, name)) else ():
                where = origin.locate(path)
                # The command prints the line of a fault that has a path.
                where = where._replace(path="") if secret else where
                message, hint = _explained(text, scalars[name], quote and not secret)
                report.mistake(Mistake(Fault(message, where, hint), path, scalars[name]))


def _explained(text: str, value: Json, quote: bool) -> tuple[str, str]:
    kind = kind_of(value)
    if quote:
        read = json.dumps(value)
        message = f"{text} is read as the {kind.removeprefix('a ')} {read}, and then made text"
        return message, f'write "{text}", or {read} if that is what you mean'
    hint = "put it in quotes" + (", or write true or false" if isinstance(value, bool) else "")
    return f"this is read as {kind}, which changes its text", hint
