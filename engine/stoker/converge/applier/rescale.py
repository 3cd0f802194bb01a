"""The walk that follows a signal. It does what the signal asked for, and is not an apply."""

from __future__ import annotations

from collections.abc import Collection

from stoker.converge.applier.applier import Applier
from stoker.converge.plan import Op
from stoker.converge.walk.decide import Choice, Decision, Wanted
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import Level
from stoker.converge.walk.values import Leaf, Subject
from stoker.converge.walk.walker import TooMany
from stoker.ledger.records import Row
from stoker.plugin import Invalid
from stoker.plugin.values import same


class Rescaler(Applier):
    """Converges the nested stacks whose data changed, and updates in place what reads them.

    A subject is marked if it comes after such a stack. Nothing else is replaced or retried: an
    alarm at night must not rebuild a server that someone marked unhealthy that afternoon.
    """

    focus: Collection[str] = ()
    """The IDs of those stacks."""

    def _is_free(self, level: Level | None) -> bool:
        while level and level.entry:
            if level.entry.physical_id in self.focus:
                return True
            level = level.parent
        return False

    async def act(self, node: Node, wanted: Wanted, choice: Choice) -> Subject | None:
        if self._is_free(node.level):
            return await super().act(node, wanted, choice)
        decision, current = choice.decision, choice.current
        if current is None or current.has_no_object:
            return None
        if current.nested and decision.op is Op.UPDATE and node.marked and decision.changed:
            self.focus = {*self.focus, current.physical_id}  # it is given what the signal changed
        elif not _is_allowed(node, choice, current):
            if node.marked:
                self.run.note(current, "it is out of date until the next apply", "warning")
            if not same(wanted.values, current.properties):
                return self._as_it_is(wanted, current)
            choice = Choice(Decision(Op.KEEP), current, current)
        subject = await super().act(node, wanted, choice)
        if subject and current.nested:
            node.marked |= current.physical_id in self.focus or self._holds_focus(current)
        return subject

    def fail(self, node: Node, error: Exception) -> None:
        """Signals that ask for too much are taken back, or every later plan would be refused."""
        super().fail(node, error)
        earlier = self.run.stack.rescale
        refused = isinstance(error, Invalid) and self._row_of(node).physical_id in earlier
        if refused or isinstance(error, TooMany):
            for entry in filter(None, map(self.state.entry, earlier)):
                self.state.amend(entry, data=earlier[entry.physical_id])

    def _as_it_is(self, wanted: Wanted, row: Row) -> Subject | None:
        """It keeps its edges, so a member that it still uses outlasts the scaling."""
        if row.nested:
            return None
        inputs = row.properties, frozenset(row.secret)
        leaf = Leaf(wanted.kind.cls, row.physical_id, row.attributes, inputs, row, fresh=False)
        leaf.anchor = row.id
        return leaf

    def _holds_focus(self, entry: Row) -> bool:
        targets = filter(None, map(self.state.entry, self.focus))
        return any(entry in self.state.ancestors(target) for target in targets)

    def part_with_the_rest(self, level: Level) -> None:
        if self._is_free(level):
            super().part_with_the_rest(level)


def _is_allowed(node: Node, choice: Choice, current: Row) -> bool:
    """Outside the focus: an update of what follows it, or of a stack that may hold it."""
    if choice.restores:
        return False
    op = choice.decision.op
    return op is Op.KEEP or (op is Op.UPDATE and (node.marked or current.nested))
