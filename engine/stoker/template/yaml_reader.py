"""YAML 1.1 to plain data, within the limits."""

from __future__ import annotations

import re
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
from stoker.template.data import is_lossy, key_text, kind_of, measure
from stoker.template.limits import Limits
from stoker.template.origin import Origin
from stoker.template.report import EvaluationError
from stoker.template.scalars import TAG, UNKNOWN_TAG, read_plain, read_tagged

_PLAIN_COLLECTIONS = (None, "!", TAG + "map", TAG + "seq")


def read_yaml(text: str, origin: Origin, limits: Limits, not_json: EvaluationError | None) -> Json:
    """`not_json` is the better error, if the text was meant as JSON and is not YAML either."""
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
    """Builds values from libyaml's events, since libyaml's own composer recurses without limit."""

    def __init__(self, text: str, origin: Origin, limits: Limits) -> None:
        self._next: Any = CSafeLoader(text).get_event
        self._origin = origin
        self._limits = limits
        self._plain: dict[str, Json] = {}  # also makes equal keys one object
        self._anchors: dict[str, Json] = {}
        self._measures: dict[str, tuple[int, int]] = {}
        self._alias_bytes_left = limits.alias_size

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
            raise self._bad_value(event, UNKNOWN_TAG)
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
        if value is not text and is_lossy(text, value):
            self._origin.lossy_values.add(repr(value))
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
                self._origin.has_suspect_keys |= repr(key) in self._origin.lossy_values
                key = key_text(key)
            value = self._node(self._next(), depth)
            if key == "<<" and type(event) is ScalarEvent and event.implicit[0]:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._fault(event, f'"<<" merges maps, not {kind_of(source)}')
                    merged.update(source)
                continue
            if key in own:
                self._origin.has_suspect_keys = True
            own[key] = value
        return merged | own if merged else own

    def _alias(self, event: Any, depth: int) -> Json:
        name = event.anchor
        if name not in self._anchors:
            hint = 'put text that starts with "*" in quotes'
            raise self._fault(event, "this alias has no anchor that ends before it", hint)
        if name not in self._measures:
            self._measures[name] = measure(self._anchors[name], self._alias_bytes_left)
        size, height = self._measures[name]
        self._alias_bytes_left -= size
        if self._alias_bytes_left < 0:
            raise self._fault(event, f"the aliases expand {self._limits.past('alias_size')} bytes")
        if depth + height > self._limits.depth:
            raise self._fault(event, f"this is nested {self._limits.past('depth')}")
        return self._anchors[name]

    def _bad_value(self, event: Any, problem: str) -> EvaluationError:
        tag = event.tag or ""
        if tag == "!Ref" or tag[1:] in ("GetAtt", "Join", "Select", "FindInMap", "Base64", "If"):
            hint = f"write {{{'Ref' if tag == '!Ref' else 'Fn::' + tag[1:]}: ...}}"
            return self._fault(event, f"the short form {tag} is not supported", hint)
        return self._fault(event, f"this value {problem}", "put it in quotes if it is text")

    def _fault(self, event: Any, message: str, hint: str = "") -> EvaluationError:
        mark = event.start_mark
        where = Location(self._origin.name, mark.line + 1, mark.column + 1)
        return EvaluationError(message, where, hint)
