"""The narrow walk that follows a signal. It makes only the changes that the signal causes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from stoker.converge.applier.applier import Applier
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.plan import Op
from stoker.converge.runtime.context import RunContext
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.conflicts import Means, Prospect, TakeDown
from stoker.converge.walk.decide import Choice, Decision, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.row_fields import row_of
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import ObjectValue, ResourceValue
from stoker.ledger.records import Row
from stoker.plugin import Action, Invalid, Refused
from stoker.plugin.values import same


class Rescaler(Applier):
    """Converges the nested stacks whose data changed, and updates in place what reads them.

    `focus` holds the IDs of those stacks. Nothing outside them is replaced or retried, since an
    alarm must not rebuild a server that someone has marked unhealthy.
    """

    def __init__(
        self, run: RunContext, goal: Goal, cleanup: Cleanup, *, guard: Guard, focus: Collection[str]
    ) -> None:
        super().__init__(run, goal, cleanup, guard=guard)
        self.focus = focus

    def _is_in_focus(self, stack: StackContext | None) -> bool:
        while stack and stack.entry:
            if stack.entry.physical_id in self.focus:
                return True
            stack = stack.parent
        return False

    async def act(self, node: Node, desired: Desired, choice: Choice) -> ResourceValue | None:
        if self._is_in_focus(node.stack):
            return await super().act(node, desired, choice)
        decision, current = choice.decision, choice.current
        if current is None or current.has_no_object:
            return None
        if current.nested and decision.op is Op.UPDATE and node.after_resize and decision.changed:
            self.focus = {*self.focus, current.physical_id}  # it is given what the signal changed
        elif not _is_allowed(node, choice, current):
            if node.after_resize:
                self.run.status.note(current, "it is out of date until the next apply", "warning")
            if not same(desired.values, current.properties):
                return self._stored_value(desired, current)
            choice = Choice(Decision(Op.KEEP), current, current)
        value = await super().act(node, desired, choice)
        if value and current.nested:
            node.after_resize |= current.physical_id in self.focus or self._holds_focus(current)
        return value

    def asks(self, node: Node, action: Action) -> bool:
        return self._is_in_focus(node.stack) or (node.after_resize and action is Action.UPDATE)

    async def take_down(self, steps: Sequence[TakeDown]) -> None:
        for step in steps:
            if step.prospect is not Prospect.LEAVES and step.means is not Means.READ_AGAIN:
                path = self.state.path(step.row)
                raise Refused(f"{path} is in its way, and only an apply may take that down")
        await super().take_down(steps)

    def fail(self, node: Node, error: Exception) -> None:
        """Record a failure. Undo signals that ask for too much, or later plans would be refused."""
        super().fail(node, error)
        earlier = self.run.stack.rescale
        refused = isinstance(error, Invalid) and row_of(self.run, node).physical_id in earlier
        if refused or isinstance(error, TooMany):
            for entry in filter(None, map(self.state.entry, earlier)):
                self.state.amend(entry, data=earlier[entry.physical_id])

    def _stored_value(self, desired: Desired, row: Row) -> ResourceValue | None:
        """Return a row's value unchanged. It keeps its edges, so the members it uses stay."""
        if row.nested:
            return None
        inputs = row.properties, row.secrecy
        value = ObjectValue(
            desired.type.cls, row.physical_id, row.attributes, inputs, row, fresh=False
        )
        value.anchor = row.id
        return value

    def _holds_focus(self, entry: Row) -> bool:
        targets = filter(None, map(self.state.entry, self.focus))
        return any(entry in self.state.ancestors(target) for target in targets)

    def remove_undefined(self, stack: StackContext) -> None:
        if self._is_in_focus(stack):
            super().remove_undefined(stack)


def _is_allowed(node: Node, choice: Choice, current: Row) -> bool:
    """Whether a choice outside the focus keeps, or updates a dependant or a nested stack."""
    if choice.restores or choice.erases or choice.verdict.dependants:
        return False
    op = choice.decision.op
    return op is Op.KEEP or (op is Op.UPDATE and (node.after_resize or current.nested))
