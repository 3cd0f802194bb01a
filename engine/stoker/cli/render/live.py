"""Shows a run's progress on a terminal, with rich."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from stoker.cli.render.tree import Line, Node, NodeState, Tree
from stoker.render.text import clean, count, duration, status_colour

if TYPE_CHECKING:
    from stoker.converge.plan import Plan
    from stoker.ledger.records import Event

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {NodeState.FAILED: "✗", NodeState.PENDING: "·", NodeState.DONE: "✓"}
_STATUS_WIDTH = len("ROLLBACK_IN_PROGRESS")
_TIME_WIDTH = len("59m59s")


class LiveTree:
    """Draws each resource with its status and its time, and redraws them in place."""

    def __init__(self, stack: str, plan: Plan | None, console: Console | None = None) -> None:
        self._tree = Tree(stack)
        for step in plan.steps if plan else ():
            self._tree.at(step.path).type = step.type
        self._console = console or Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
        self._closed = False

    def add(self, event: Event) -> None:
        self._tree.add(event)
        if event.kind == "warning":  # printed above the tree, where no fold can hide it
            message = clean(f"{event.resource or self._tree.root.name}: {event.reason}")
            self._console.print(Text.assemble(("warning: ", "bold yellow"), message))

    def draw(self) -> None:
        width, height = self._console.size
        lines, now = self._tree.lines(height - 2), time.time()
        names = [cell_len(line.guide + clean(line.node.name)) + 2 for line in lines if line.node]
        column = min(max(names), max(width - _STATUS_WIDTH - _TIME_WIDTH - 4, width // 3))
        with contextlib.suppress(OSError):  # a closed terminal must not stop a run
            self._live.update(Group(*(self._text(line, column, now) for line in lines)))
            self._live.start()
            self._live.refresh()

    def close(self) -> None:
        self._closed = True
        self.draw()
        with contextlib.suppress(OSError):
            self._live.stop()

    def _text(self, line: Line, column: int, now: float) -> Text:
        text = Text(no_wrap=True, overflow="ellipsis")
        text.append(line.guide, "dim")
        if (node := line.node) is None:
            return text.append(f"… {line.folded}", "dim")
        colour = status_colour(node.status) if node.status else "dim"
        mark = _MARKS.get(node.state) or _SPINNER[int(now * 8) % len(_SPINNER)]
        text.append(f"{mark} ", colour).append(clean(node.name), None if node.parent else "bold")
        text.truncate(column, pad=True)
        took = duration((node.ended or now) - node.began) if node.began else ""
        text.append(f"  {node.status or self._untouched():{_STATUS_WIDTH}}", colour)
        text.append(f" {took:>{_TIME_WIDTH}}  ")
        return text.append(
            clean(node.note or _about(node)), "red" if node.state is NodeState.FAILED else "dim"
        )

    def _untouched(self) -> str:
        if not self._closed:
            return "pending"
        return "unchanged" if self._tree.root.state is NodeState.DONE else "not started"


def _about(node: Node) -> str:
    size = count(node.size, "resource") if node.size else ""
    return ", ".join(filter(None, [node.type if node.parent else "", size]))
