"""Resources for which a plan found nothing at all to do or to write.

A run that starts from the very ledger that its plan saw takes them as the plan left them, so an
update costs one walk of the stack and not two.
"""

from __future__ import annotations

from stoker.converge.plan import Op
from stoker.converge.walk import row_fields
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import NestedStackValue, ResourceValue
from stoker.ledger.records import ActionState
from stoker.ledger.state import StackState


class PlanCache:
    def __init__(self, state: StackState, resources: dict[str, ResourceValue]) -> None:
        self._state: StackState | None = state
        self.cursor = state.stack.last_event
        """The stack's last event, when they were found."""
        self.resources = resources
        """By path. In a plan only these have anchors, so whatever follows another is not steady."""

    def hand_over(self) -> StackState | None:
        """The plan's book, to the first run that asks, which then need not read the ledger."""
        state, self._state = self._state, None
        return state


def is_unchanged(state: StackState, node: Node, desired: Desired, choice: Choice) -> bool:
    """Whether a row, and all that it was made from, stay exactly as they are."""
    row = choice.current
    return (
        choice.decision.op is Op.KEEP
        and row is not None
        and node.stack.is_unchanged
        and node.certain
        and len(state.named(row.stack_id, row.name)) == 1
        and row.action_state == ActionState.COMPLETE
        and not (row.suspended or row.external or row.hooks)
        and row_fields.has_edges(row, row_fields.edges_of(node))
        and row_fields.has(row, row_fields.labels(node, desired))
        and row_fields.has(
            row, row_fields.policies(node.stack, node.name, node.spec.deletion_policy)
        )
    )


def are_members_unchanged(state: StackState, stack: StackContext, nested: NestedStackValue) -> bool:
    entry = stack.entry
    if entry is None or not stack.is_unchanged or (exit_row := state.rows.get(entry.exit)) is None:
        return False
    shown = {**entry.stack_info, **row_fields.shown_stack(stack)}
    shown["outputs"] = row_fields.stored_outputs(nested.outputs)
    fields = {
        "stack_info": shown,
        "data": nested.data,
        "reference": row_fields.reference_of(entry, nested),
    }
    return (
        len(state.members(entry.physical_id)) == len(stack.specs)
        and row_fields.has_edges(exit_row, row_fields.exit_edges(entry, nested))
        and row_fields.has(entry, fields)
    )
