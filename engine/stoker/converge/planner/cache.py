"""Resources for which a plan found nothing at all to do or to write.

A run that starts from the very ledger that its plan saw takes them as the plan left them, so an
update costs one walk of the stack and not two.
"""

from __future__ import annotations

from stoker.converge.plan import Op
from stoker.converge.walk import row_fields
from stoker.converge.walk.decide import Choice, Wanted
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import Level
from stoker.converge.walk.values import Branch, Subject
from stoker.ledger.records import State
from stoker.ledger.state import Book


class Steady:
    def __init__(self, book: Book, subjects: dict[str, Subject]) -> None:
        self._book: Book | None = book
        self.cursor = book.stack.last_event
        """The stack's last event, when they were found."""
        self.subjects = subjects
        """By path. In a plan only these have anchors, so whatever follows another is not steady."""

    def hand_over(self) -> Book | None:
        """The plan's book, to the first run that asks, which then need not read the ledger."""
        book, self._book = self._book, None
        return book


def stands(book: Book, node: Node, wanted: Wanted, choice: Choice) -> bool:
    """Whether a row, and all that it was made from, stay exactly as they are."""
    row = choice.current
    return (
        choice.decision.op is Op.KEEP
        and row is not None
        and node.level.steady
        and node.certain
        and len(book.named(row.stack_id, row.name)) == 1
        and row.state == State.COMPLETE
        and not (row.suspended or row.external or row.hooks)
        and row_fields.has_edges(row, row_fields.edges_of(node))
        and row_fields.has(row, row_fields.labels(node, wanted))
        and row_fields.has(
            row, row_fields.policies(node.level, node.name, node.spec.deletion_policy)
        )
    )


def members_stand(book: Book, level: Level, branch: Branch) -> bool:
    entry = level.entry
    if entry is None or not level.steady or (exit_row := book.rows.get(entry.exit)) is None:
        return False
    shown = {**entry.stack, **row_fields.shown_stack(level)}
    shown["outputs"] = row_fields.stored_outputs(branch.outputs)
    fields = {
        "stack": shown,
        "data": branch.data,
        "reference": row_fields.reference_of(entry, branch),
    }
    return (
        len(book.members(entry.physical_id)) == len(level.specs)
        and row_fields.has_edges(exit_row, row_fields.exit_edges(entry, branch))
        and row_fields.has(entry, fields)
    )
