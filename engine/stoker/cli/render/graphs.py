"""A stack's dependencies as a drawing. Nodes get numbers, so a name is only ever a label."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from stoker.cli.render.text import clean, indented

if TYPE_CHECKING:
    from stoker.engine.views import ResourceInfo


class Graph:
    """Current resources, boxed by nested stack."""

    def __init__(self, resources: Iterable[ResourceInfo]) -> None:
        self._nodes = {each.path: each for each in resources if not each.retired}
        self._ids = {path: f"n{number}" for number, path in enumerate(self._nodes)}
        self._members: dict[str, list[ResourceInfo]] = {}
        for path, each in self._nodes.items():
            holder = path.rpartition("/")[0]
            self._members.setdefault(holder if holder in self._nodes else "", []).append(each)
        # That a member comes after its own stack's start is already said by the box.
        self._edges = [
            (required, path)
            for path, each in self._nodes.items()
            for required in each.requires
            if required in self._nodes and not _related(required, path)
        ]

    def data(self) -> dict[str, object]:
        return {
            "nodes": [
                {"path": each.path, "type": each.type, "nested": each.nested}
                for each in self._nodes.values()
            ],
            "edges": [{"from": before, "to": after} for before, after in self._edges],
        }

    def mermaid(self) -> Iterator[str]:
        yield "flowchart LR"
        yield from indented(self._mermaid_nodes(""))
        yield from (
            f"  {self._ids[before]} --> {self._ids[after]}" for before, after in self._edges
        )

    def _mermaid_nodes(self, holder: str) -> Iterator[str]:
        for each in self._members.get(holder, ()):
            node, name, kind = self._ids[each.path], _mermaid(each.name), _mermaid(each.type)
            if each.path in self._members:
                yield f'subgraph {node} ["{name} ({kind})"]'
                yield from indented(self._mermaid_nodes(each.path))
                yield "end"
            else:
                yield f'{node}["{name}<br>{kind}"]'

    def dot(self) -> Iterator[str]:
        yield from ("digraph stack {", "  rankdir=LR;", "  node [shape=box];")
        yield from indented(self._dot_nodes(""))
        yield from (
            f"  {self._ids[before]} -> {self._ids[after]};" for before, after in self._edges
        )
        yield "}"

    def _dot_nodes(self, holder: str) -> Iterator[str]:
        for each in self._members.get(holder, ()):
            node, label = self._ids[each.path], f'label="{_dot(each.name)}\\n{_dot(each.type)}"'
            if each.path in self._members:
                yield f"subgraph cluster_{node} {{"
                yield f"  {node} [{label}, shape=folder];"
                yield from indented(self._dot_nodes(each.path))
                yield "}"
            else:
                yield f"{node} [{label}];"


def _related(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")


def _mermaid(text: str) -> str:
    # Quotes do not stop Mermaid from reading HTML, Markdown, icons or directives in a label.
    special = r"[^\w .:/-]|(?<![^\W_])_|_(?![^\W_])|(?<!:):(?!:)"
    return re.sub(special, lambda found: f"#{ord(found[0])};", clean(text))


def _dot(text: str) -> str:
    return clean(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
