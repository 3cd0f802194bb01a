"""What a run may reuse from its own plan, and every condition on that.

Without it, an update would parse the templates, load the rows and walk the stack twice, and a
refresh would read each object twice. A run must do the same with it as without it, so each part is
given out only while it is known to hold.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping

from stoker.converge.plan import Edits, Op, Plan
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.session import EngineConfig
from stoker.converge.walk import row_fields
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.stacks import StackContext
from stoker.converge.walk.values import NestedStackValue, ResourceValue
from stoker.ledger.records import ActionState, Stack
from stoker.ledger.state import StackState
from stoker.ledger.store import Store
from stoker.plugin import Json

_READINGS_SECONDS = 10.0
"""How long after a plan's refresh its run may still go by what that read."""

_BY_PLAN: dict[int, PlanCache] = {}
"""A cache lives as long as its plan. It is kept beside the plan so that a plan is plain data."""


class PlanCache:
    """A plan's parsed goal and, if they can be reused, its rows, readings and unchanged values."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.secret_imports: Mapping[str, str] = {}
        """The imported values that the plan itself masks."""
        self.has_read_other_stack = False
        """If so, the plan may be stale although its own stack has not changed."""
        self.other_outputs: Mapping[str, Json] = {}
        self._state: StackState | None = None
        self._cursor = -1
        self._unchanged: Mapping[str, ResourceValue] = {}
        self._readings: dict[str, Json] = {}
        self._refreshed = 0.0

    def keep_walk(
        self, run: RunContext, edits: Edits, unchanged: Mapping[str, ResourceValue]
    ) -> None:
        """Keep what a plan found, if it rests on nothing but the ledger of a stack at rest."""
        stack, is_at_rest = run.stack, _is_at_rest(run.stack)
        has_read_more = run.has_read_live or run.has_read_other_stack
        if is_at_rest and edits == Edits() and run.state.is_untouched and not has_read_more:
            self._state, self._cursor, self._unchanged = run.state, stack.last_event, unchanged

    def keep_readings(self, run: RunContext, cursor: int) -> None:
        """Keep what a plan's refresh has read, unless another run may be changing the objects."""
        if run.readings and _is_at_rest(run.stack):
            self._readings, self._refreshed, self._cursor = run.readings, run.refreshed, cursor

    def drop_readings(self) -> None:
        """For a plan that is saved or put to a person. Its run reads the world again."""
        self._readings = {}

    def take_readings(self, run: RunContext) -> dict[str, Json]:
        """The readings, for the first run that asks, if it follows the plan at once."""
        readings, self._readings = self._readings, {}
        is_fresh = 0 <= run.now() - self._refreshed <= _READINGS_SECONDS
        return readings if is_fresh and self._has_only_started(run.stack) else {}

    def attach(self, plan: Plan) -> None:
        _BY_PLAN[id(plan)] = self
        weakref.finalize(plan, _BY_PLAN.pop, id(plan)).atexit = False

    @staticmethod
    def of(plan: Plan) -> PlanCache | None:
        """There is none for a copy of a plan, or for one that was read from JSON."""
        return _BY_PLAN.get(id(plan))

    def fits(self, config: EngineConfig) -> bool:
        """Whether a run has the plan's plugins and limits. If not, it must plan again."""
        return self.goal.config is config

    def goal_for(self, revision_id: str, stack: Stack) -> Goal | None:
        """The parsed goal, unless a rollback has since given the stack another."""
        return self.goal if revision_id == stack.goal else None

    async def take_state(self, store: Store) -> StackState | None:
        """The rows that the plan read, if the request's posting is all that has happened since.

        Rows change only for an open request, and the store counts each request that is posted or
        changes. Only the first run that asks gets them.
        """
        state, self._state = self._state, None
        if state is None or state.counters is None or not state.is_untouched:
            return None
        expected = {state.stack.id: state.counters._replace(requests=state.counters.requests + 1)}
        return state if await store.counters(expected) == expected else None

    def unchanged_values(self, stack: Stack) -> Mapping[str, ResourceValue]:
        """By path, the resources that the run can skip, if its own start is the only new event."""
        return self._unchanged if self._has_only_started(stack) else {}

    def _has_only_started(self, stack: Stack) -> bool:
        return self._cursor + 1 == stack.last_event


def _is_at_rest(stack: Stack) -> bool:
    return stack.action_state != ActionState.IN_PROGRESS and not stack.signals


def is_unchanged(state: StackState, node: Node, desired: Desired, choice: Choice) -> bool:
    """Whether a run would neither do nor record anything for a resource.

    In a plan only unchanged resources have anchors, so one that comes after a changed resource
    fails the comparison of its edges.
    """
    row = choice.current
    return (
        choice.decision.op is Op.KEEP
        and not choice.decision.respelt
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


def are_members_unchanged(state: StackState, stack: StackContext, value: NestedStackValue) -> bool:
    """The same for a whole nested stack."""
    entry = stack.entry
    if entry is None or not stack.is_unchanged or (exit_row := state.rows.get(entry.exit)) is None:
        return False
    shown = {**entry.stack_info, **row_fields.shown_stack(stack)}
    shown["outputs"] = row_fields.stored_outputs(value.outputs)
    reference = row_fields.reference_of(entry, value)
    return (
        len(state.members(entry.physical_id)) == len(stack.specs)
        and row_fields.has_edges(exit_row, row_fields.exit_edges(entry, value))
        and row_fields.has(entry, {"stack_info": shown, "data": value.data, "reference": reference})
    )
