"""Plans one nested stack: opens it, has its members planned, and works out what is read of it."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable
from typing import cast

from stoker.converge.plan import Op, Step
from stoker.converge.planner import cache
from stoker.converge.planner.diff import step_for
from stoker.converge.planner.draft import Draft
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.stacks import MemberStack, StackContext
from stoker.converge.walk.values import NestedStackValue, ResourceValue
from stoker.converge.walk.walker import Walk
from stoker.plugin import Before, Child, Nested, NotYetKnown
from stoker.plugin.struct import build


class NestedPlanner:
    """Plans a nested stack's own step. Its members are visited by the planner's walk."""

    def __init__(
        self,
        walk: Walk,
        plan_members: Callable[[StackContext], Awaitable[dict[str, bool]]],
        draft: Draft,
    ) -> None:
        self._walk, self._plan_members, self._draft = walk, plan_members, draft

    async def plan(
        self, node: Node, desired: Desired, choice: Choice, is_unchanged: bool
    ) -> tuple[ResourceValue, Step]:
        """Return a nested stack's value and step. The step is `open` if its members are unknown."""
        walk, step = self._walk, step_for(node, desired, choice)
        entry = None if choice.is_new else choice.row
        resource = cast(Nested, build(desired.type.cls, desired.values))
        before = walk.before(node, desired, entry)
        try:
            if step.op is not Op.UPDATE and not choice.decision.certain:
                raise NotYetKnown  # its members may be converged, or made anew
            child = Child() if desired.type.template else resource.child(before)
            stack = await walk.open_child(node, desired, child, entry)
        except NotYetKnown:
            self._draft.remove_members(choice.row)
            node.after_create = node.after_change = True
            unsure = step._replace(op=Op.UPDATE, certain=False) if step.op is Op.KEEP else step
            return ResourceValue(), unsure._replace(open=True)
        walk.report_faults(node)

        stack.is_unchanged = is_unchanged
        with contextlib.suppress(NotYetKnown):
            stack.is_rolling = isinstance(stack, MemberStack) and resource.wants_batches(before)
        changes = await self._plan_members(stack)
        node.follow(stack.resources.values())
        if walk.run.stopper.is_stopping:
            return ResourceValue(), step
        if changes:
            self._add_spares(stack, resource, before, child, changes.keys() & child.members.keys())
            if step.op is Op.KEEP:
                certain = node.certain and any(changes.values())
                step = step._replace(op=Op.UPDATE, certain=certain, reason="its members change")
        outputs = await walk.outputs(stack, node.report)
        members = {name: stack.resources[name] for name in stack.specs}
        data = before.data if child.data is None else child.data
        nested = NestedStackValue(resource, stack.address.identity, members, outputs, data)
        if entry and cache.are_members_unchanged(walk.state, stack, nested):
            nested.anchor, self._draft.unchanged[node.path] = entry.exit, nested
        return nested, step

    def _add_spares(
        self,
        stack: StackContext,
        resource: Nested,
        before: Before,
        child: Child,
        outdated: set[str],
    ) -> None:
        """List the spare members that a rolling update may create."""
        draft, prefix = self._draft, stack.address.prefix
        try:
            if not resource.wants_batches(before):
                return
            batches = list(resource.batches(before, child, outdated & before.members.keys()))
        except NotYetKnown:
            return
        for name, member in {n: m for batch in batches for n, m in batch.spares.items()}.items():
            why = "a spare, for the length of the rollout"
            draft.steps.append(Step(prefix + name, member.type, Op.CREATE, False, why, open=True))
            for earlier in draft.state.named(stack.address.stack_id, name):
                draft.remove_members(earlier)
