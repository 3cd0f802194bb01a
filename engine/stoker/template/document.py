"""Text to plain data: JSON if it parses as JSON, or else YAML 1.1."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from yaml import (
    AliasEvent,
    CSafeLoader,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
    StreamEndEvent,
)
from yaml.reader import ReaderError

from stoker.errors import Location
from stoker.plugin.values import Json
from stoker.template.data import (
    checked_scalar,
    depth_of,
    key_text,
    kind_of,
    measure,
    one_of,
    quote,
    suggest,
)
from stoker.template.limits import Limits
from stoker.template.positions import Path, Positions, path_text
from stoker.template.report import EvaluationError, Report
from stoker.template.scalars import TAG, is_trap, read_plain, read_tagged, trap_warning

_NOT_FINITE = "a number must be finite"
_PLAIN_COLLECTIONS = (None, "!", TAG + "map", TAG + "seq")


class Origin:
    """The file that data came from, which turns a path into a line and a column."""

    __slots__ = ("_misspelt", "_positions", "_text", "has_repeats", "has_traps", "is_json", "name")

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.is_json = self.has_repeats = self.has_traps = False
        self._text = text
        self._misspelt: set[str] = set()
        self._positions: Positions | None = None

    @property
    def positions(self) -> Positions:
        if self._positions is None:
            self._positions = Positions(self._text, is_json=self.is_json)
        return self._positions

    def locate(self, path: Path) -> Location:
        """The deepest part of a path that is written."""
        (line, column, _), found = self.positions.find(path)
        return Location(self.name, line, column, path_text(found))

    def locate_call(self, path: Path) -> Location:
        """Where a function's name is. The path stops short of it, since the message names it."""
        return self.locate(path)._replace(path=path_text(path[:-1]))

    def suggest(self, word: Json, choices: Iterable[str]) -> str:
        """A "did you mean", for the first fifty words only, since each costs a search."""
        if isinstance(word, str) and len(self._misspelt) < 50:
            self._misspelt.add(word)
        return suggest(word, choices) if isinstance(word, str) and word in self._misspelt else ""

    def trap(self, path: Path, *, secret: bool = False) -> str | None:
        """A warning, if the scalar at a path would not turn back into the text that is written."""
        if not self.has_traps:
            return None
        (_, _, text), found = self.positions.find(path)
        if found != path or not isinstance(text, str):
            return None
        value = read_plain(text)
        # Nobody who writes `true` is surprised to get a boolean.
        if not is_trap(text, value) or text in ("true", "false"):
            return None
        return trap_warning(text, value, secret=secret)


class Document:
    """A file, parsed."""

    __slots__ = ("data", "origin", "text")

    def __init__(self, name: str, text: str, limits: Limits) -> None:
        """Raises `EvaluationError` for text that cannot be read."""
        self.text = text
        if len(text) > limits.file_size:
            raise EvaluationError(f"the file is {limits.past('file_size')} bytes", Location(name))
        text = text.removeprefix("\ufeff")
        self.origin = Origin(name, text)
        try:
            self.data = _read(checked_scalar(text), self.origin, limits)
        except ValueError as error:
            raise EvaluationError(f"the file {error}", Location(name)) from None


class Checker:
    """Reports the faults of one file by their paths."""

    def __init__(self, origin: Origin, report: Report) -> None:
        self.origin = origin
        self.report = report

    def error(self, path: Path, message: str, hint: str = "") -> None:
        self.report.error(message, self.origin.locate(path), hint)

    def warn(self, path: Path, message: str, hint: str = "") -> None:
        self.report.warn(message, self.origin.locate(path), hint)

    def is_map(self, path: Path, value: Json, what: str) -> bool:
        if not isinstance(value, dict):
            spaced = isinstance(value, str) and ":\xa0" in value
            hint = 'a no-break space follows the ":"; use an ordinary one' if spaced else ""
            self.error(path, f"{what} must be a map, not {kind_of(value)}", hint)
        return isinstance(value, dict)

    def known_keys(
        self, path: Path, given: Mapping[str, Json], known: Collection[str], what: str
    ) -> bool:
        unknown = [key for key in given if key not in known]
        for key in unknown:
            self.error((*path, key), f"{quote(key)} is not {what}", one_of(key, known))
        return not unknown

    def warn_of_repeats(self) -> None:
        if self.origin.has_repeats:
            for path, line, column, earlier in self.origin.positions.repeats:
                self.report.warn(
                    f"the key {quote(path[-1])} is repeated, so the one on line {earlier} is lost",
                    Location(self.origin.name, line, column, path_text(path)),
                    "remove or rename one of them",
                )


def _read(text: str, origin: Origin, limits: Limits) -> Json:
    not_json = None
    if re.match(r"\s*\{", text):
        try:
            return _read_json(text, origin, limits)
        except json.JSONDecodeError as error:
            where = Location(origin.name, error.lineno, error.colno)
            if error.msg == _NOT_FINITE:  # which YAML would go on to read as text
                raise EvaluationError(_NOT_FINITE, where, "put it in quotes") from None
            not_json = EvaluationError(f"this is not valid JSON: {error.msg.lower()}", where)
    try:
        return _YamlReader(text, origin, limits).document()
    except MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and may get there first
            raise ValueError(f"is nested {limits.past('depth')}") from None
        looks_like_json = re.match(r'\s*\{\s*"', text)
        raise (looks_like_json and not_json) or _syntax_error(error, text, origin.name) from None
    except ReaderError as error:
        before = text.encode()[: error.position].decode(errors="ignore")
        where = Location(origin.name, before.count("\n") + 1, len(before) - before.rfind("\n"))
        message = f"YAML does not allow the character U+{error.character:04X}"
        raise EvaluationError(message, where, "remove it, and save the file as UTF-8") from None


def _read_json(text: str, origin: Origin, limits: Limits) -> Json:
    def build(pairs: list[tuple[str, Json]]) -> Json:
        entries = dict(pairs)
        if len(entries) < len(pairs):
            origin.has_repeats = True
        return entries

    def number(written: str) -> Json:
        if not math.isfinite(value := float(written)):
            found = re.search(rf"[:,\[]\s*({re.escape(written)})", text)
            where = found.start(1) if found else 0
            raise json.JSONDecodeError(_NOT_FINITE, text, where)
        origin.has_traps |= is_trap(written, value)
        return value

    try:
        data = json.loads(text, object_pairs_hook=build, parse_float=number, parse_constant=number)
        too_deep = depth_of(data) > limits.depth
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"is nested {limits.past('depth')}")
    if re.search(r"\\u[dD][89a-fA-F]", text):
        checked_scalar(json.dumps(data, ensure_ascii=False))
    origin.is_json = True
    return data


def _syntax_error(error: MarkedYAMLError, text: str, name: str) -> EvaluationError:
    mark = error.problem_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    lines = text.split("\n", line + 1)[: line + 1]
    written = lines[-1]
    if tab := re.match(r"[ -]*\t", written):
        where = Location(name, line + 1, tab.end())
        return EvaluationError("a tab is used to indent this line", where, "indent with spaces")
    problem, hint = error.problem or "", ""
    if error.context and error.context_mark:
        problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if written[column : column + 1] == "\t":
        hint = "replace the tab with spaces"
    elif written.startswith("```"):
        hint = "remove the Markdown fence"
    elif spaced := [n for n, each in enumerate(lines, 1) if re.search("^ *\xa0|[:-]\xa0", each)]:
        hint = f"line {spaced[-1]} has a no-break space; use an ordinary one"
    elif any(each.lstrip().startswith("//") for each in lines):
        hint = 'neither JSON nor YAML has "//" comments'
    elif "cannot start any token" in problem:
        hint = "put the value in quotes"
    elif "mapping values" in problem:
        hint = 'check the indentation, and put text that holds ": " in quotes'
    elif "block" in problem:
        hint = "check the indentation"
    where = Location(name, line + 1, column + 1)
    return EvaluationError(f"this is not valid YAML: {problem}", where, hint)


class _YamlReader:
    """Builds values from libyaml's events. Its own composer would recurse in C, with no bound."""

    def __init__(self, text: str, origin: Origin, limits: Limits) -> None:
        self._next: Any = CSafeLoader(text).get_event
        self._origin = origin
        self._limits = limits
        self._plain: dict[str, Json] = {}  # also makes equal keys one object
        self._anchors: dict[str, Json] = {}
        self._measures: dict[str, tuple[int, int]] = {}
        self._alias_room = limits.alias_size

    def document(self) -> Json:
        self._next()
        if isinstance(self._next(), StreamEndEvent):
            return None
        data = self._node(self._next(), 0)
        self._next()
        if not isinstance(event := self._next(), StreamEndEvent):
            raise self._fault(event, "a second YAML document starts here", 'remove the "---"')
        return data

    def _node(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is ScalarEvent:
            if not event.implicit[0] or (value := self._plain.get(event.value)) is None:
                value = self._scalar(event)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth >= self._limits.depth:
            raise self._fault(event, f"this is nested {self._limits.past('depth')}")
        elif event.tag not in _PLAIN_COLLECTIONS:
            raise self._bad_value(event, f"has the tag {event.tag.replace(TAG, '!!')}")
        elif kind is MappingStartEvent:
            value = self._map(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._node(item, depth + 1))
        if event.anchor is not None:
            if event.anchor in self._anchors:
                raise self._fault(event, "an anchor of this name is already defined", "rename it")
            self._anchors[event.anchor] = value
        return value

    def _scalar(self, event: Any) -> Json:
        text = event.value
        try:
            if not event.implicit[0]:
                return text if event.tag in (None, "!") else read_tagged(event.tag, text)
            value = self._plain[text] = read_plain(text)
        except ValueError as error:
            raise self._bad_value(event, str(error)) from None
        if value is not text and is_trap(text, value) and text not in ("true", "false"):
            self._origin.has_traps = True
        return value

    def _map(self, depth: int) -> Json:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key = self._node(event, depth)
            if type(key) is not str:
                if isinstance(key, list | dict):
                    hint = 'put text that starts with "{" or "[" in quotes'
                    raise self._fault(event, f"a key cannot be {kind_of(key)}", hint)
                key = key_text(key)
            value = self._node(self._next(), depth)
            if key == "<<" and type(event) is ScalarEvent and event.implicit[0]:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._fault(event, f'"<<" merges maps, not {kind_of(source)}')
                    merged.update(source)
                continue
            if key in own:
                self._origin.has_repeats = True
            own[key] = value
        return merged | own if merged else own

    def _alias(self, event: Any, depth: int) -> Json:
        name = event.anchor
        if name not in self._anchors:
            hint = 'put text that starts with "*" in quotes'
            raise self._fault(event, "this alias has no anchor that ends before it", hint)
        if name not in self._measures:
            self._measures[name] = measure(self._anchors[name], self._alias_room)
        size, height = self._measures[name]
        self._alias_room -= size
        if self._alias_room < 0:
            raise self._fault(event, f"the aliases expand {self._limits.past('alias_size')} bytes")
        if depth + height > self._limits.depth:
            raise self._fault(event, f"this is nested {self._limits.past('depth')}")
        return self._anchors[name]

    def _bad_value(self, event: Any, problem: str) -> EvaluationError:
        tag = event.tag or ""
        if tag == "!Ref" or tag[1:] in ("GetAtt", "Join", "Select", "FindInMap", "Base64", "If"):
            hint = f"write {{{'Ref' if tag == '!Ref' else 'Fn::' + tag[1:]}: ...}}"
            return self._fault(event, f"the short form {tag} is not supported", hint)
        if tag.startswith("!"):  # which may be the start of a password
            problem = 'starts with "!", so it is read as a YAML tag'
        return self._fault(event, f"this value {problem}", "put it in quotes if it is text")

    def _fault(self, event: Any, message: str, hint: str = "") -> EvaluationError:
        mark = event.start_mark
        where = Location(self._origin.name, mark.line + 1, mark.column + 1)
        return EvaluationError(message, where, hint)
