"""Keeps the last value of a template as it was, whichever way the file came in.

Heat's client strips a template's text, so a block that ends the file loses its last newline. An
editor may add or drop that newline too. Neither is a change that the author made, and a new script
would replace a server. So where the stack already has the value with another ending, the new
revision takes that ending.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache

from stoker.plugin import Json, dig
from stoker.template import EvaluationError, Limits
from stoker.template.document import Document

_BLOCK = re.compile(r"(?:^|\s)[|>][1-9]?\+?[1-9]?[ \t]*(?:#.*)?$")
"""The end of a line that opens a block whose last newline counts. With `|-` it does not."""
_TEMPLATE = re.compile("heat_template_version|AWSTemplateFormatVersion|HeatTemplateFormatVersion")


def with_kept_endings(
    files: Mapping[str, str], stored: Mapping[str, str], limits: Limits, *, is_stripped: bool
) -> dict[str, str]:
    """Return the files that must be rewritten. `is_stripped` says that Heat's client sent them."""

    @cache
    def parse(text: str) -> Json:
        try:
            return Document("", text, limits).data
        except EvaluationError:
            return None

    @cache
    def templates() -> dict[str, str]:
        return {name: each for name, each in stored.items() if _TEMPLATE.search(each)}

    def candidates(name: str) -> list[str]:
        """A file's earlier versions, if their last value may have lost its ending, or may yet."""
        base = name.rpartition("/")[2]
        named = [each for key, each in templates().items() if key.rpartition("/")[2] == base]
        texts = [stored[name]] if name in stored else named or templates().values()
        return [each for each in texts if _is_json(each) or _ends_in_block(each)]

    rewritten = {}
    for name, text in files.items():
        if text == stored.get(name) or not _TEMPLATE.search(text):
            continue
        if not (is_stripped if _is_json(text) else _ends_in_block(text)) or not candidates(name):
            continue
        path, value = _last_value(parse(text))
        if not isinstance(value, str):
            continue
        others = (dig(parse(each), path) for each in candidates(name))
        endings = _endings(value, others, is_stripped=_is_json(text))
        if len(endings) == 1 and (ending := endings.pop()) != value[len(value.rstrip()) :]:
            wanted = value.rstrip() + ending
            new = _as_json(text, path, wanted) if _is_json(text) else text.rstrip() + ending
            if dig(parse(new), path) == wanted and _last_value(parse(new))[0] == path:
                rewritten[name] = new
    return rewritten


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _ends_in_block(text: str) -> bool:
    """Tell from the indentation alone, since parsing every file twice would be slow."""
    least = None
    for line in reversed(text.splitlines()):
        if line.strip():
            indent = len(line) - len(line.lstrip())
            may_open = least is not None and indent < least + (line.strip()[0] in "|>")
            if may_open and _BLOCK.search(line):
                return True
            if not (least := min(indent, indent if least is None else least)):
                break
    return False


def _last_value(data: Json) -> tuple[list[str | int], Json]:
    path: list[str | int] = []
    while isinstance(data, dict | list) and data:
        path.append(next(reversed(data)) if isinstance(data, dict) else len(data) - 1)
        data = data[path[-1]]  # type: ignore[index]
    return path, data


def _endings(value: str, others: Iterable[Json], is_stripped: bool) -> set[str]:
    """Return the endings of those others that differ only as a client or an editor makes them."""

    def is_same(other: str) -> bool:
        if is_stripped:
            return value in (other, other.rstrip())
        return other == value.rstrip() or other.rstrip("\n") == value.rstrip("\n")

    return {e[len(value.rstrip()) :] for e in others if isinstance(e, str) and is_same(e)}


def _as_json(text: str, path: list[str | int], value: str) -> str:
    try:
        data = json.loads(text)
    except ValueError:  # it is YAML in braces
        return text
    dig(data, path[:-1])[path[-1]] = value
    return json.dumps(data)
