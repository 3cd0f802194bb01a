"""Finds the line and column of each part of a file. It runs only when a fault must be located."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from yaml import (
    AliasEvent,
    CollectionEndEvent,
    CSafeLoader,
    MappingStartEvent,
    ScalarEvent,
    YAMLError,
)

from stoker.plugin.values import Json
from stoker.template.data import is_lossy, key_text
from stoker.template.paths import Path
from stoker.template.scalars import read_plain

Position = tuple[int, int, "dict[str | int, Position] | str | tuple[str] | None"]
"""A line, a column, and what is there.

That is the parts of a collection, a plain scalar's text, or any other scalar's text in a tuple.
"""

LossyScalars = dict[str, list[tuple[Path, str]]]
"""The paths and spellings of lossy scalars, by the `repr` of their value."""


class DuplicateKey(NamedTuple):
    """A key that a map has twice."""

    path: Path
    line: int
    column: int
    earlier_line: int
    is_mistake: bool
    """Whether the key names a section or a resource, or its earlier value has data that is lost."""


class Positions:
    """An index of the positions in a valid file. A map's entry has the position of its key."""

    def __init__(self, text: str, *, is_json: bool) -> None:
        if is_json:
            # What JSON allows and libyaml does not, swapped for something of the same width.
            text = re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text)
            text = re.sub("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]", " ", text)
        self._next: Any = CSafeLoader(text).get_event
        self._anchors: dict[str, Any] = {}
        self._read = json.loads if is_json else read_plain
        self._lossy_scalars: dict[Path, dict[str | int | None, LossyScalars]] = {}
        self.duplicate_keys: list[DuplicateKey] = []
        self.lossy_keys: list[Path] = []
        self._root: Position = (1, 1, None)
        with suppress(YAMLError):  # JSON that is not YAML, such as a key of over 1,024 characters
            self._next(), self._next()
            if (event := self._next()) is not None:
                self._root = (*_start(event), self._content(event, ()))
        del self._next, self._anchors

    def find(self, path: Path) -> tuple[Position, Path]:
        """The deepest part of a path that is written."""
        position = self._root
        for depth, step in enumerate(path):
            parts = position[2]
            if not isinstance(parts, dict) or step not in parts:
                return position, path[:depth]
            position = parts[step]
        return position, path

    def lossy_scalars(self, path: Path, key: str | None) -> LossyScalars:
        """Return the lossy scalars at a path: all of them, or only those under a key."""
        position, path = self.find(path)
        if path not in self._lossy_scalars:
            by_key: dict[str | int | None, LossyScalars] = defaultdict(lambda: defaultdict(list))
            for inner, text in _plain_scalars(position, ()):
                if is_lossy(text, read := self._read(text)):
                    for step in {None, *inner}:
                        by_key[step][repr(read)].append(((*path, *inner), text))
            self._lossy_scalars[path] = by_key
        return self._lossy_scalars[path].get(key, {})

    def _content(self, event: Any, path: Path) -> Any:
        content: Any
        if isinstance(event, AliasEvent):
            return self._anchors.get(event.anchor or "")
        if isinstance(event, ScalarEvent):
            content = event.value if event.implicit[0] else (event.value,)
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

    def _entries(self, path: Path) -> dict[str | int, Position]:
        own: dict[str | int, Position] = {}
        merged: dict[str | int, Position] = {}
        while not isinstance(event := self._next(), CollectionEndEvent):
            plain = self._content(event, path)
            read = self._value(plain)
            key = key_text(read)
            if isinstance(plain, str) and is_lossy(plain, read):
                self.lossy_keys.append((*path, key))
            content = self._content(self._next(), (*path, key))
            if plain == "<<":
                sources = (
                    [position[2] for position in content.values()] if 0 in content else [content]
                )
                for source in reversed(sources):
                    merged.update(source)
                continue
            line, column = _start(event)
            if key in own:
                at = (*path, key)
                loses = _names_section_or_resource(at) or self._differs(own[key][2], content, at)
                self.duplicate_keys.append(DuplicateKey(at, line, column, own[key][0], loses))
            own[key] = (line, column, content)
        return merged | own if merged else own

    def _value(self, scalar: Any) -> Json:
        return self._read(scalar) if isinstance(scalar, str) else scalar[0]

    def _differs(self, earlier: Any, later: Any, path: Path) -> bool:
        if _is_description(path):
            return False
        if not isinstance(earlier, dict):
            if isinstance(later, dict):
                return self._value(earlier) is not None
            return repr(self._value(earlier)) != repr(self._value(later))
        return not isinstance(later, dict) or any(
            self._differs(position[2], later[step][2], (*path, step))
            if step in later
            else not _is_description((*path, step))
            for step, position in earlier.items()
        )


def _names_section_or_resource(path: Path) -> bool:
    """Whether a key names a resource, or a section that holds others."""
    section = str(path[0]).lower()
    if len(path) == 1:
        return section != "description" and not section.endswith("version")
    return len(path) == 2 and section == "resources"


def _is_description(path: Path) -> bool:
    """Whether a value only describes a template, or a parameter, resource or output of it."""
    words = [str(step).lower() for step in path]
    in_part = len(words) == 3 and words[0] in ("parameters", "resources", "outputs")
    return (len(words) == 1 or in_part) and words[-1] in ("description", "label")


def _plain_scalars(position: Position, path: Path) -> Iterator[tuple[Path, str]]:
    content = position[2]
    if isinstance(content, str):
        yield path, content
    elif isinstance(content, dict):
        for step, inner in content.items():
            yield from _plain_scalars(inner, (*path, step))


def _start(event: Any) -> tuple[int, int]:
    return event.start_mark.line + 1, event.start_mark.column + 1
