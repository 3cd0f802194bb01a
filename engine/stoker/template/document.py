"""Text to plain data: JSON if it parses as JSON, or else YAML 1.1.

The YAML library is imported on first use, since most verbs parse no template.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Mapping

from stoker.errors import Fault, Location
from stoker.plugin.values import Json
from stoker.template.data import (
    checked_scalar,
    depth_of,
    is_lossy,
    kind_of,
    one_of,
    quote,
)
from stoker.template.limits import Limits
from stoker.template.origin import Origin
from stoker.template.paths import Path, path_text
from stoker.template.pattern_budget import PatternBudget
from stoker.template.report import EvaluationError, Mistake, Report

_NOT_FINITE = "a number must be finite"


class Document:
    """A file, parsed."""

    __slots__ = ("data", "origin", "text")

    def __init__(self, name: str, text: str, limits: Limits, *, more_depth: int = 0) -> None:
        """Raises `EvaluationError` for text that cannot be read.

        JSON that holds templates and values within its own lists and maps may have `more_depth`.
        """
        self.text = text
        if len(text) > limits.file_size:
            raise EvaluationError(f"the file is {limits.past('file_size')} bytes", Location(name))
        text = text.removeprefix("\ufeff")
        self.origin = Origin(name, text)
        try:
            self.data = _read(checked_scalar(text), self.origin, limits, more_depth)
        except ValueError as error:
            raise EvaluationError(f"the file {error}", Location(name)) from None


class Checker:
    """Reports the faults of one file by their paths."""

    def __init__(self, origin: Origin, report: Report) -> None:
        self.origin = origin
        self.report = report
        self.pattern_budget = PatternBudget()

    def error(self, path: Path, message: str, hint: str = "") -> None:
        self.report.error(message, self.origin.locate(path), hint)

    def warn(self, path: Path, message: str, hint: str = "") -> None:
        self.report.warn(message, self.origin.locate(path), hint)

    def mistake(self, path: Path, message: str, hint: str, value: Json = ...) -> None:
        fault = Fault(message, self.origin.locate(path), hint)
        self.report.mistake(Mistake(fault, path, value))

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

    def keys(self) -> None:
        """Report the keys that are duplicates or are lossy scalars."""
        if not self.origin.has_suspect_keys:
            return
        positions = self.origin.positions
        for path, line, column, earlier, is_mistake in positions.duplicate_keys:
            fault = Fault(
                f"the key {quote(path[-1])} is repeated, so the one on line {earlier} is lost",
                Location(self.origin.name, line, column, path_text(path)),
                "join them, or remove or rename one of them",
                warning=True,
            )
            if is_mistake:
                self.report.mistake(Mistake(fault, path, is_repeat=True))
            else:
                self.report.add(fault)
        for path in positions.lossy_keys:
            self.mistake(path, f"this key is read as {quote(path[-1])}", "put it in quotes")


def _read(text: str, origin: Origin, limits: Limits, more_depth: int) -> Json:
    not_json = None
    if re.match(r"\s*\{", text):
        try:
            return _read_json(text, origin, limits, more_depth)
        except json.JSONDecodeError as error:
            where = Location(origin.name, error.lineno, error.colno)
            if error.msg == _NOT_FINITE:  # which YAML would go on to read as text
                raise EvaluationError(_NOT_FINITE, where, "put it in quotes") from None
            not_json = EvaluationError(f"this is not valid JSON: {error.msg.lower()}", where)
    from stoker.template.yaml_reader import read_yaml

    return read_yaml(text, origin, limits, not_json)


def _read_json(text: str, origin: Origin, limits: Limits, more_depth: int) -> Json:
    def build(pairs: list[tuple[str, Json]]) -> Json:
        entries = dict(pairs)
        if len(entries) < len(pairs):
            origin.has_suspect_keys = True
        return entries

    def number(written: str) -> Json:
        if not math.isfinite(value := float(written)):
            found = re.search(rf"[:,\[]\s*({re.escape(written)})", text)
            where = found.start(1) if found else 0
            raise json.JSONDecodeError(_NOT_FINITE, text, where)
        if is_lossy(written, value):
            origin.lossy_values.add(repr(value))
        return value

    try:
        data = json.loads(text, object_pairs_hook=build, parse_float=number, parse_constant=number)
        too_deep = depth_of(data) > limits.depth + more_depth
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"is nested {limits.past('depth')}")
    if re.search(r"\\u[dD][89a-fA-F]", text):
        checked_scalar(json.dumps(data, ensure_ascii=False))
    origin.is_json = True
    return data
