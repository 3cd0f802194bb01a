"""Draws a stack's dependencies. Nodes are numbered, so that a name is only ever a label."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.engine.views import ResourceInfo
    from stoker.plugin.values import Json

_LONGEST_LABEL = 255
"""Graphviz cannot read a text of 16 KiB, and Mermaid gives up at 50,000 characters in all."""

# Quotes do not stop Mermaid from reading HTML, Markdown or directives in a label, nor from taking
# a whole line for a statement because "direction ", "style" or "classDef" stands somewhere in it.
_MERMAID_SYNTAX = (
    r"[^\w .:/-]|(?<![^\W_])_|_(?![^\W_])|(?<!:):(?!:)|(?<=direction) |s(?=tyle)|c(?=lassDef)"
)
# Icons, formulas, line breaks and its own stand-ins for entities are found even when escaped.
_MERMAID_PAIRS = r":(?=fa-)|\$(?=\$)|\\(?=n)|\ufb02(?=°)|¶(?=ß)"


class Graph:
    """The dependencies among `Engine.resources`, or a `Validation`'s, boxed by nested stack."""

    nodes: dict[str, ResourceInfo]
    """The resources by path. Retired ones are left out."""
    edges: list[tuple[str, str]]
    """Each edge leads from a path to one that comes after it."""

    def __init__(self, resources: Iterable[ResourceInfo]) -> None:
        self.nodes = {each.path: each for each in resources if not each.retired}
        self._ids = {path: f"n{number}" for number, path in enumerate(self.nodes)}
        self._members: dict[str, list[ResourceInfo]] = {}
        for path, each in self.nodes.items():
            parent = path.rpartition("/")[0]
            self._members.setdefault(parent if parent in self.nodes else "", []).append(each)
        # The box already shows that a member comes after the start of its own stack.
        self.edges = [
            (required, path)
            for path, each in self.nodes.items()
            for required in each.requires
            if required in self.nodes and not _related(required, path)
        ]

    def to_json(self) -> dict[str, Json]:
        return {
            "nodes": [
                {"path": each.path, "type": each.type, "nested": each.nested}
                for each in self.nodes.values()
            ],
            "edges": [{"from": before, "to": after} for before, after in self.edges],
        }

    def mermaid(self) -> str:
        edges = (f"{self._ids[before]} --> {self._ids[after]}" for before, after in self.edges)
        return "\n".join(["flowchart LR", *_indented(self._mermaid_nodes(""), edges), ""])

    def _mermaid_nodes(self, parent: str) -> Iterator[str]:
        for each in self._members.get(parent, ()):
            node, name, kind = self._ids[each.path], _mermaid(each.name), _mermaid(each.type)
            if each.path in self._members:
                yield f'subgraph {node} ["{name} ({kind})"]'
                yield from _indented(self._mermaid_nodes(each.path))
                yield "end"
            else:
                yield f'{node}["{name}<br>{kind}"]'

    def dot(self) -> str:
        edges = (f"{self._ids[before]} -> {self._ids[after]};" for before, after in self.edges)
        body = _indented(["rankdir=LR;", "node [shape=box];"], self._dot_nodes(""), edges)
        return "\n".join(["digraph stack {", *body, "}", ""])

    def _dot_nodes(self, parent: str) -> Iterator[str]:
        for each in self._members.get(parent, ()):
            node, label = self._ids[each.path], f'label="{_dot(each.name)}\\n{_dot(each.type)}"'
            if each.path in self._members:
                yield f"subgraph cluster_{node} {{"
                yield f"  {node} [{label}, shape=folder];"
                yield from _indented(self._dot_nodes(each.path))
                yield "}"
            else:
                yield f"{node} [{label}];"


def _related(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")


def _indented(*parts: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for part in parts for line in part)


def _visible(text: str) -> str:
    if len(text) > _LONGEST_LABEL:
        text = f"{text[:_LONGEST_LABEL]}…"
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def _mermaid(text: str) -> str:
    parted = re.sub(_MERMAID_PAIRS, "\\g<0>\N{ZERO WIDTH SPACE}", _visible(text))
    return re.sub(_MERMAID_SYNTAX, lambda found: f"#{ord(found[0])};", parted)


def _dot(text: str) -> str:
    return _visible(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
