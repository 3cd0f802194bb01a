"""Converges one nested stack: enters it, rolls its members out, and leaves it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import cast

from stoker.converge.applier import breakpoints
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.plan import Op
from stoker.converge.planner.planner import Planner
from stoker.converge.runtime.context import storable
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk import row_fields
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.row_fields import record
from stoker.converge.walk.stacks import MemberStack, StackContext
from stoker.converge.walk.values import NestedStackValue
from stoker.converge.walk.walker import Walk
from stoker.ledger.records import ActionState, Row, new_id
from stoker.plugin import Action, Before, Child, Nested, ResourceError
from stoker.plugin.struct import build
from stoker.template import Report


class NestedApplier:
    """Works on a nested stack's own two rows. Its members are visited by the applier's walk."""

    def __init__(
        self,
        walk: Walk,
        converge_members: Callable[[StackContext], Awaitable[bool]],
        cleanup: Cleanup,
    ) -> None:
        self._walk, self._converge_members = walk, converge_members
        self._run, self._state, self._cleanup = walk.run, walk.state, cleanup
        self._revision = walk.run.stack.goal

    async def converge(
        self, node: Node, desired: Desired, choice: Choice, entry: Row
    ) -> NestedStackValue | None:
        """Returns None if a member failed."""
        run, walk, resolved = self._run, self._walk, desired.type
        if not entry.plugin:  # it was made to take in a resource that moved
            entry.plugin, entry.provider = resolved.identity, resolved.provider
            entry.schema_version = resolved.cls.traits.schema_version
        if entry.pending == Action.DELETE:  # whatever it has lost is made again
            entry.begin(Action.UPDATE)
        row_fields.repoint(self._state, entry, row_fields.edges_of(node), effect_free=True)
        resource = cast(Nested, build(resolved.cls, desired.values))
        run.converging.add(entry)
        try:
            before = walk.before(node, desired, entry)
            child = Child() if resolved.template else resource.child(before)
            stack = await walk.open_child(node, desired, child, entry)
            walk.report_faults(node)
            await self._enter(node, desired, choice, stack, child)
            has_limit = resolved.cls.implements("time_limit")
            if (limit := resource.time_limit(before.action) if has_limit else None) is None:
                done = await self._roll_out(stack, resource, before, child)
            else:
                with run.deadline(limit):
                    done = await self._roll_out(stack, resource, before, child)
            if done:
                return await self._leave(resource, stack, entry)
            # The members that failed are the root causes. Their holder only shows the first.
            if (cause := run.status.causes.get(entry)) is None:
                raise RunStopped
            run.status.mark(entry, entry.pending or Action.UPDATE, ActionState.FAILED, str(cause))
            return None
        finally:
            run.converging.discard(entry)
            run.on_settled()

    async def _enter(
        self, node: Node, desired: Desired, choice: Choice, stack: StackContext, child: Child
    ) -> None:
        run, entry = self._run, stack.entry
        assert entry
        is_changing = choice.decision.op is not Op.KEEP
        is_restricted = node.stack.address.registry.restricted(node.name)
        if entry.pending != Action.CREATE and (
            is_changing or (is_restricted and await self._dry_run(stack))
        ):
            await breakpoints.check_allowed(run, node, Op.UPDATE, choice)
        if is_changing:
            run.status.mark_parents_in_progress(entry)
        data = entry.data if child.data is None else storable(child.data, "child")
        may_roll_back = entry.was_entered and not run.stack.reached
        if may_roll_back and entry.earlier_data is None and data != entry.data:
            entry.earlier_data = entry.data
        shown = {**entry.stack_info, **row_fields.shown_stack(stack), "revision": self._revision}
        if child.template_text is not None and shown["file"] not in self._walk.goal.revision.files:
            shown["files"] = {shown["file"]: child.template_text}
        fields = {"properties": desired.values, "metadata": desired.metadata, "data": data}
        record(
            self._state, entry, fields | {"stack_info": shown} | row_fields.labels(node, desired)
        )
        if not entry.was_entered:
            entry.enter()
            self._state.put(entry)

    async def _dry_run(self, stack: StackContext) -> dict[str, bool]:
        """The members that would change, even if only in a file that they use."""
        run, walk = self._run, self._walk
        lookups = LookupCache(run, online=True)
        planner = Planner(run, walk.goal, lookups, walk.edits, dry_run=True, predict_creates=False)
        changes = await planner.converge(stack.fork())
        walk.goal.budget.check()
        return changes

    async def _roll_out(
        self, stack: StackContext, resource: Nested, before: Before, child: Child
    ) -> bool:
        """Converge the members: batch by batch if the type asks for that, or else all at once."""
        entry, walk = stack.entry, self._walk
        if entry and isinstance(stack, MemberStack) and resource.wants_batches(before):
            existing = before.members.keys() & child.members.keys()
            outdated = (await self._dry_run(stack)).keys() & existing if existing else set()
            spares: list[str] = []
            for batch in resource.batches(before, child, outdated):
                if batch.pause:
                    await self._run.stopper.sleep(batch.pause)
                spares += (name for name in batch.spares if name not in stack.specs)
                stack.add(batch.spares)
                names = _with_requirements(stack, [*batch.members, *batch.spares])
                if not await walk.visit_all(stack, names):
                    return False
                await self._cleanup.after_batch(entry)
            if not await walk.visit_all(stack):
                return False
            stack.remove(spares)
        return await self._converge_members(stack)

    async def _leave(self, resource: Nested, stack: StackContext, entry: Row) -> NestedStackValue:
        """Store the outputs, and point the exit row at the members."""
        state = self._state
        outputs = await self._walk.outputs(stack, Report())
        members = {name: stack.resources[name] for name in stack.specs}
        value = NestedStackValue(resource, stack.address.identity, members, outputs, entry.data)
        shown = {**entry.stack_info, "outputs": row_fields.stored_outputs(outputs)}
        record(state, entry, {"stack_info": shown})
        if (reference := row_fields.reference_of(entry, value)) != entry.reference:
            state.amend(entry, reference=reference)
        exit_row = state.rows.get(entry.exit) or state.add(
            Row(id=new_id(), stack_id=entry.stack_id, name=entry.name, hidden=True)
        )
        row_fields.repoint(state, exit_row, row_fields.exit_edges(entry, value), effect_free=True)
        record(state, entry, {"exit": exit_row.id})
        value.anchor = exit_row.id
        if action := entry.pending:
            entry.complete()
            if action == Action.CREATE and self._run.stack.action != Action.ADOPT:
                entry.ready = self._run.now()
            self._run.status.mark(entry, action, ActionState.COMPLETE)
        return value


def _with_requirements(stack: StackContext, names: list[str]) -> Iterable[str]:
    """The names, and those of the members that they require and that are not done yet."""
    found = dict.fromkeys(names)
    for name in names:
        if name not in stack.specs:
            raise ResourceError(f'a batch names "{name}", which is no member')
        for each in stack.requires(name):
            if each not in found and each not in stack.resources:
                found[each] = None
                names.append(each)
    return found
