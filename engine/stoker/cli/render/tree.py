"""A run's resources as a tree, folded to fit a number of lines.

Adding an event takes one look-up, and drawing visits only the nodes that are shown, so neither
slows down on a large stack.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from stoker.ledger.records import Event

_GROUP_LINES = 8


class NodeState(enum.Enum):
    """How far a resource has come. If lines are scarce, resources are shown in this order."""

    FAILED = "failed"
    BUSY = "in progress"
    PENDING = "pending"
    DONE = "complete"


_STATES = {"FAILED": NodeState.FAILED, "PROGRESS": NodeState.BUSY, "COMPLETE": NodeState.DONE}


class Node:
    """The resource or stack at one path."""

    __slots__ = (
        *("began", "ended", "members", "name", "note", "number"),
        *("parent", "physical_id", "size", "state", "status", "type"),
    )

    def __init__(self, name: str, parent: Node | None, number: int) -> None:
        self.name, self.parent, self.number = name, parent, number
        self.type = self.status = self.note = self.physical_id = ""
        self.began = self.ended = 0.0
        self.state = NodeState.PENDING
        self.members: dict[NodeState, dict[str, Node]] = {}
        self.size = 0
        """How many nodes are under it, at every depth."""

    def enter(self, state: NodeState) -> None:
        if self.parent:
            self.parent.members.get(self.state, {}).pop(self.name, None)
            self.parent.members.setdefault(state, {})[self.name] = self
        self.state = state


class Line(NamedTuple):
    """One line of the tree: a node, or a summary of the members that were folded away."""

    guide: str
    node: Node | None
    folded: str = ""


class Tree:
    """The state of each resource, according to the events so far."""

    def __init__(self, stack: str) -> None:
        self.root = Node(stack, None, 0)
        self._nodes = {"": self.root}

    def at(self, path: str) -> Node:
        if (node := self._nodes.get(path)) is None:
            parent, _, name = path.rpartition("/")
            node = self._nodes[path] = Node(name, self.at(parent), len(self._nodes))
            node.enter(NodeState.PENDING)
            above = node.parent
            while above:
                above.size += 1
                above = above.parent
        return node

    def add(self, event: Event) -> None:
        node = self.at(event.resource)
        if event.kind != "status":
            node.note = event.reason
            return
        state = _STATES.get(event.status.rpartition("_")[2], NodeState.BUSY)
        if state is not NodeState.FAILED and _is_of_predecessor(event, node):
            if node.state is not NodeState.FAILED:
                node.note = "replaced" if state is NodeState.DONE else "deleting the old one"
            return
        node.type, node.status, node.physical_id = event.type, event.status, event.physical_id
        node.note = "" if state is NodeState.DONE else event.reason
        node.began = node.began or event.time
        node.ended = 0.0 if state is NodeState.BUSY else event.time
        node.enter(state)

    def lines(self, height: int) -> list[Line]:
        """Return at most `height` lines. The root's line is always among them."""
        return [Line("", self.root), *_members(self.root, height - 1, "")]


def _is_of_predecessor(event: Event, node: Node) -> bool:
    """Return whether the event is about deleting an old object that this node has replaced."""
    return (
        event.status.startswith("DELETE_")
        and node.status.startswith(("CREATE_", "UPDATE_"))
        and event.physical_id != node.physical_id
        and node.parent is not None
    )


def _members(parent: Node, lines_left: int, guide: str) -> Iterator[Line]:
    total = sum(map(len, parent.members.values()))
    if not total or lines_left <= 0:
        return
    fits = lines_left if parent.parent is None else min(lines_left, _GROUP_LINES)
    if total > fits and parent.size > total:
        fits = min(fits, max(lines_left // 2, 1))  # leaves lines for what is inside the members
    chosen = list(islice(_by_urgency(parent), total if total <= fits else fits - 1))
    spare = lines_left - len(chosen) - (len(chosen) < total)

    order = sorted(chosen, key=lambda node: node.number)
    last = order[-1] if len(chosen) == total else None
    inside = {}
    nested = [node for node in chosen if node.size]
    for served, node in enumerate(nested):
        # Each nested stack gets an even share of the spare lines, but never just one line that says
        # its members are folded.
        share = min(spare, max(spare // (len(nested) - served), 3))
        if share >= min(node.size, 2):
            inside[node] = list(_members(node, share, guide + ("   " if node is last else "│  ")))
            spare -= len(inside[node])

    for node in order:
        yield Line(guide + ("└─ " if node is last else "├─ "), node)
        yield from inside.get(node, ())
    if last is None:
        yield Line(guide + "└─ ", None, _folded(parent, chosen))


def _by_urgency(parent: Node) -> Iterator[Node]:
    return chain.from_iterable(parent.members.get(state, {}).values() for state in NodeState)


def _folded(parent: Node, shown: list[Node]) -> str:
    left = {state: len(parent.members.get(state, ())) for state in NodeState}
    for node in shown:
        left[node.state] -= 1
    total = sum(left.values())
    parts = [f"{'all' if n == total else f'{n:,}'} {state.value}" for state, n in left.items() if n]
    return f"{total:,} more: {', '.join(parts)}"
