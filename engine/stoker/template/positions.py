"""Where each part of a file is written. Worked out only when a fault needs to say."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from yaml import (
    AliasEvent,
    CollectionEndEvent,
    CSafeLoader,
    MappingStartEvent,
    ScalarEvent,
    YAMLError,
)

from stoker.template.data import key_text
from stoker.template.paths import Path
from stoker.template.scalars import read_plain

Spot = tuple[int, int, "dict[str | int, Spot] | str | None"]
"""A line, a column, and what is there: the parts of a collection, or a plain scalar's text."""


class Positions:
    """An index of a text that is known to parse. An entry of a map is where its key is."""

    def __init__(self, text: str, *, is_json: bool) -> None:
        if is_json:
            # What JSON allows and libyaml does not, swapped for something of the same width.
            text = re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text)
            text = re.sub("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)
        self._next: Any = CSafeLoader(text).get_event
        self._anchors: dict[str, Any] = {}
        self.repeats: list[tuple[Path, int, int, int]] = []
        """Each key that a map has twice: its path, line and column, and its earlier line."""
        self._root: Spot = (1, 1, None)
        with suppress(YAMLError):  # JSON that is not YAML, such as a key of over 1,024 characters
            self._next(), self._next()
            if (event := self._next()) is not None:
                self._root = (*_start(event), self._content(event, ()))
        del self._next, self._anchors

    def find(self, path: Path) -> tuple[Spot, Path]:
        """The deepest part of a path that is written."""
        spot = self._root
        for depth, step in enumerate(path):
            parts = spot[2]
            if not isinstance(parts, dict) or step not in parts:
                return spot, path[:depth]
            spot = parts[step]
        return spot, path

    def _content(self, event: Any, path: Path) -> Any:
        content: Any
        if isinstance(event, AliasEvent):
            return self._anchors.get(event.anchor or "")
        if isinstance(event, ScalarEvent):
            content = event.value if event.implicit[0] else None
        elif isinstance(event, MappingStartEvent):
            content = self._entries(path)
        else:
            content = {}
            while not isinstance(item := self._next(), CollectionEndEvent):
                index = len(content)
                content[index] = (*_start(item), self._content(item, (*path, index)))
        if event.anchor:
            self._anchors[event.anchor] = content
        return content

    def _entries(self, path: Path) -> dict[str | int, Spot]:
        own: dict[str | int, Spot] = {}
        merged: dict[str | int, Spot] = {}
        while not isinstance(event := self._next(), CollectionEndEvent):
            plain = self._content(event, path)
            key = getattr(event, "value", "") if plain is None else key_text(read_plain(plain))
            content = self._content(self._next(), (*path, key))
            if plain == "<<":
                sources = [spot[2] for spot in content.values()] if 0 in content else [content]
                for source in reversed(sources):
                    merged.update(source)
                continue
            line, column = _start(event)
            if key in own:
                self.repeats.append(((*path, key), line, column, own[key][0]))
            own[key] = (line, column, content)
        return merged | own if merged else own


def _start(event: Any) -> tuple[int, int]:
    return event.start_mark.line + 1, event.start_mark.column + 1
