"""Remembers the take-downs that a plan has listed, and what they mean for later decisions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from stoker.converge.plan import Op, Step
from stoker.converge.walk.conflicts import Means, Prospect, TakeDown
from stoker.converge.walk.decide import Decision, Desired
from stoker.ledger.records import Row


class PlannedTakeDowns:
    """The planner's stand-in for the changes that take-downs make to rows."""

    def __init__(self, earlier: Iterable[TakeDown] = ()) -> None:
        self._by_row: dict[Row, list[TakeDown]] = {}
        self.add(earlier)
        self.late = list(earlier)
        """Those of rows that had had their visit. The run visits them again, and so must a plan."""

    def add(self, steps: Iterable[TakeDown]) -> None:
        for step in steps:
            self._by_row.setdefault(step.row, []).append(step)

    def add_found(self, steps: Sequence[TakeDown]) -> None:
        for step in steps:
            may_be_visited = step.prospect in (Prospect.STAYS, Prospect.UNORDERED)
            if may_be_visited and not self._find(step.row, step.means):
                self.late.append(step)
            self.add([step])

    def of(self, row: Row | None) -> Sequence[TakeDown]:
        return self._by_row.get(row, ()) if row else ()

    def _find(self, row: Row | None, *means: Means) -> TakeDown | None:
        steps = (step for step in self.of(row) if step.means in means)
        return max(steps, key=lambda step: step.certain, default=None)

    def release_of(self, row: Row) -> TakeDown | None:
        return self._find(row, Means.LET_GO, Means.RELEASE)

    def is_deleted(self, row: Row) -> bool:
        step = self._find(row, Means.DELETE)
        return step is not None and step.certain

    def adjust(self, row: Row, desired: Desired, decision: Decision) -> Decision:
        """Return the decision for a row as its take-downs would have left it."""
        if decision.op is Op.REPLACE and decision.certain:
            return decision
        release = self._find(row, Means.RELEASE)
        can_reclaim = desired.type.cls.implements("handle_reclaim") and not decision.changed
        if step := self._find(row, Means.DELETE) or (None if can_reclaim else release):
            reason = f"it is in the way of {step.cause}"
            return decision._replace(op=Op.REPLACE, reason=reason, certain=step.certain)
        if decision.op is Op.REPLACE:
            return decision
        if row.stale or self._find(row, Means.READ_AGAIN):
            reason = "it is read again, and made anew if it went with an object that it requires"
            return decision._replace(op=Op.REPLACE, reason=reason, certain=False)
        if decision.op is Op.KEEP and (step := release or self._find(row, Means.LET_GO)):
            reason = "it takes back what it lets go of"
            decision = decision._replace(op=Op.UPDATE, reason=reason, certain=step.certain)
        elif decision.op is Op.KEEP and (step := self._find(row, Means.UPDATE_AGAIN)):
            reason = f"it follows the change of {step.cause}"
            decision = decision._replace(op=Op.UPDATE, reason=reason, certain=step.certain)
        again = (step.changed for step in self.of(row))
        return decision._replace(changed=decision.changed.union(*again))

    def mark(self, step: Step, row: Row) -> Step:
        """Add to a step what is done to its object first."""
        if found := self._find(row, Means.DELETE):
            return step._replace(deleted_for=found.cause)
        if found := self.release_of(row):
            is_certain = step.certain if step.destroys else found.certain
            return step._replace(released_for=found.cause, certain=is_certain)
        return step
