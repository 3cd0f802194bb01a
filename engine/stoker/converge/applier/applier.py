"""The walk that carries decisions out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import cast

from stoker.converge.applier import breakpoints
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.applier.leaves import converge_leaf
from stoker.converge.plan import Op
from stoker.converge.planner.planner import Planner
from stoker.converge.resource import actions
from stoker.converge.runtime.context import RunContext, action_of, storable
from stoker.converge.runtime.scheduler import RunStopped
from stoker.converge.walk import imports, row_fields
from stoker.converge.walk.decide import Choice, Desired
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.guard import Guard, restriction
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.row_fields import policies, record
from stoker.converge.walk.stacks import MemberStack, StackContext
from stoker.converge.walk.values import NestedStackValue, ResourceValue
from stoker.converge.walk.walker import Walk
from stoker.ledger.records import ActionState, Row, new_id
from stoker.plugin import Action, Before, Child, Nested, Refused, ResourceError
from stoker.plugin.struct import build
from stoker.template import Report

_LAID_OUT_PER_STEP = 32


class Applier(Walk):
    def __init__(
        self,
        run: RunContext,
        goal: Goal,
        imports: Mapping[str, str],
        guard: Guard,
        cleanup: Cleanup,
    ) -> None:
        super().__init__(run, goal, LookupCache(run, online=True), imports)
        self.guard, self.cleanup = guard, cleanup
        self._revision = run.stack.goal
        self._announced: set[Row] = set()
        self.steady: Mapping[str, ResourceValue] = {}
        """By path, what this run's plan found nothing to do for."""

    # Faults

    def report_faults(self, node: Node) -> None:
        if node.report.errors:
            raise Refused("; ".join(str(fault) for fault in node.faults() if not fault.warning))

    def fail(self, node: Node, error: Exception) -> None:
        run, row = self.run, self._row_of(node)
        self.mark_parents_in_progress(node.stack)
        run.secrets[row] = node.secrets
        run.fail(row, action_of(row), error)

    async def settle_doubt(self, row: Row) -> None:
        await actions.recover(self.run, row)

    # Stacks

    async def converge(self, stack: StackContext) -> bool:
        await self.lay_out(stack)
        self.remove_undefined(stack)
        return await self.visit_all(stack)

    async def lay_out(self, stack: StackContext) -> None:
        """Show what is yet to be made, and give each row its policies."""
        stack_id = stack.address.stack_id
        for number, (name, spec) in enumerate(stack.specs.items(), 1):
            if not number % _LAID_OUT_PER_STEP:
                await self.run.share.step()
            rows = self.state.named(stack_id, name)
            if not rows and stack.requires(name):  # the others begin at once
                self._placeholder(stack, name)
            for row in rows:
                policy = row_fields.policy_of(self.state, row, spec.deletion_policy)
                record(self.state, row, policies(stack, name, policy))

    def remove_undefined(self, stack: StackContext) -> None:
        members = self.state.members(stack.address.stack_id)
        for name in [name for name in members if name not in stack.specs]:
            for row in members[name]:
                if not row.retired:
                    policy = stack.dormant.get(name, row.deletion_policy)
                    record(self.state, row, policies(stack, name, policy))
                    if not row.has_no_object:
                        self.mark_parents_in_progress(stack)
                self.cleanup.schedule_delete(row)

    def _row_of(self, node: Node) -> Row:
        stack, name = node.stack, node.name
        return self.state.visible_row(stack.address.stack_id, name) or self._placeholder(
            stack, name
        )

    def _placeholder(self, stack: StackContext, name: str) -> Row:
        stack_id, spec = stack.address.stack_id, stack.specs[name]
        row = Row(id=new_id(), stack_id=stack_id, name=name, type=spec.type, created=self.run.now())
        return self.state.add(row)

    def mark_parents_in_progress(self, stack: StackContext) -> None:
        """Something in a stack is about to change, so the stacks around it are in progress."""
        entry = stack.entry
        if entry and entry not in self._announced:
            assert stack.parent
            self.mark_parents_in_progress(stack.parent)
            self._announced.add(entry)
            entry.begin(Action(entry.pending or Action.UPDATE))
            entry.started = self.run.now()
            self.run.mark(entry, entry.pending, ActionState.IN_PROGRESS)

    # Resources

    async def visit(self, stack: StackContext, name: str) -> bool:
        value = self.steady.get(stack.address.prefix + name) if self.steady else None
        if value is None:
            return await super().visit(stack, name)
        stack.resources[name] = value
        if isinstance(value, NestedStackValue):
            self._note_revision(value)
        return True

    def _note_revision(self, nested: NestedStackValue) -> None:
        entry = self.state.entry(nested.identity.stack_id)
        if entry and entry.stack_info["revision"] != self._revision:
            record(
                self.state, entry, {"stack_info": {**entry.stack_info, "revision": self._revision}}
            )
            for member in nested.members.values():
                if isinstance(member, NestedStackValue):
                    self._note_revision(member)

    async def act(self, node: Node, desired: Desired, choice: Choice) -> ResourceValue | None:
        run, op = self.run, choice.decision.op
        if op is not Op.KEEP and not (desired.type.nested and op is Op.UPDATE):
            await self._check_allowed(node, op, choice)
        elif (
            choice.current
            and "pre-update" in choice.current.hooks
            and self._is_update(choice.current)
        ):
            await breakpoints.hold(run, choice.current, "pre-update")  # a breakpoint, as in Heat
        row = await self._take_row(node, desired, choice)
        run.secrets[row] = node.secrets
        value: ResourceValue | None
        try:
            if desired.type.nested:
                value = await self._nested(node, desired, choice, row)
            else:
                value = await converge_leaf(run, self.cleanup, node, desired, choice.decision, row)
        finally:
            del run.secrets[row]
        if value is None:
            return None
        if (
            row.action_state != ActionState.COMPLETE and row.action != Action.CHECK
        ):  # an earlier run's word
            run.mark(row, Action.UPDATE, ActionState.COMPLETE)
        if row.hooks:
            await self._after(node, row, choice)
        for other in self.state.named(row.stack_id, row.name):
            if other is not row:
                self.cleanup.schedule_delete(other)
        return value

    def _is_update(self, row: Row) -> bool:
        stack = self.run.stack
        return stack.status == "UPDATE_IN_PROGRESS" and row.run != self.run.id

    async def _check_allowed(self, node: Node, op: Op, choice: Choice) -> None:
        """Restrictions, protections and hooks: all that may stand in the way of a change."""
        registry, current = node.stack.address.registry, choice.current
        if reason := restriction(node, op):
            raise Refused(reason)
        if current and op is Op.REPLACE:
            self.guard.check(current, Op.REPLACE)
        self.mark_parents_in_progress(node.stack)
        declared = registry.hooks(node.name)
        if declared:
            row = self._row_of(node)
            if "pre-update" in declared and op in (Op.UPDATE, Op.REPLACE):
                await breakpoints.hold(self.run, row, "pre-update")
            if "pre-create" in declared and choice.is_new:
                await breakpoints.hold(self.run, row, "pre-create")

    async def _after(self, node: Node, row: Row, choice: Choice) -> None:
        op = choice.decision.op
        if op in (Op.CREATE, Op.REPLACE):
            hook = "post-create"
        elif op is Op.UPDATE or row in self._announced:
            hook = "post-update"
        else:
            hook = self.run.stack.waiting.get(node.path, "")
        if hook in breakpoints.AFTERWARDS and hook in row.hooks:
            await breakpoints.hold(self.run, row, hook)

    async def _take_row(self, node: Node, desired: Desired, choice: Choice) -> Row:
        """The row to work on, which from here on is the current one."""
        run, current, op = self.run, choice.current, choice.decision.op
        row = await imports.new_row(run, node, desired) if choice.is_new else choice.row
        assert row
        if row is not current:
            seeded = current is not None and current.adopted is not None
            if op is Op.IMPORT or (choice.is_new and desired.external_id is not None):
                await imports.read_existing(run, row, desired, seeded)
            elif choice.is_new:
                row.begin(Action.CREATE)
                row.started = run.now()
                if desired.type.nested:
                    row.nested, row.physical_id = True, new_id()
            elif current:
                self.guard.check(current, Op.REPLACE)
            self._make_current(node, row, current, seeded)
        record(self.state, row, policies(node.stack, node.name, node.spec.deletion_policy))
        return row

    def _make_current(self, node: Node, row: Row, current: Row | None, seeded: bool) -> None:
        state = self.state
        if current:
            row.protected |= current.protected
            is_placeholder = current.action == Action.INIT and current.has_no_object
            if is_placeholder and not (current.requires or row.retired or state.is_used(current)):
                state.replace_placeholder(current, row)
                return
            if current.has_no_object or seeded:
                state.forget(current)
            else:
                self.cleanup.retire(current)
        if row.retired:
            row.retired = False
            state.put(row)
            self.mark_parents_in_progress(node.stack)
            self.run.note(row, "restored")
        else:
            state.add(row)

    # Nested stacks

    async def _nested(
        self, node: Node, desired: Desired, choice: Choice, entry: Row
    ) -> NestedStackValue | None:
        run, resolved = self.run, desired.type
        if not entry.plugin:  # made to take in a resource that moved
            entry.plugin, entry.provider = resolved.identity, resolved.provider
            entry.schema_version = resolved.cls.traits.schema_version
        if entry.pending == Action.DELETE:  # whatever it has lost is made again
            entry.begin(Action.UPDATE)
        row_fields.repoint(self.state, entry, row_fields.edges_of(node), effect_free=True)
        resource = cast(Nested, build(resolved.cls, desired.values))
        run.converging.add(entry)
        try:
            before = self.before(node, desired, entry)
            child = Child() if resolved.template else resource.child(before)
            stack = await self.open_child(node, desired, child, entry)
            self.report_faults(node)
            await self._enter(node, desired, choice, stack, child)
            limit = (
                resource.time_limit(before.action)
                if resolved.cls.implements("time_limit")
                else None
            )
            if limit is None:
                done = await self._roll_out(stack, resource, before, child)
            else:
                with run.deadline(limit):
                    done = await self._roll_out(stack, resource, before, child)
            if not done:
                self._give_up(entry)
                return None
            return await self._leave(node, resource, stack, entry)
        finally:
            run.converging.discard(entry)
            run.on_settled()

    async def _enter(
        self, node: Node, desired: Desired, choice: Choice, stack: StackContext, child: Child
    ) -> None:
        entry, registry = stack.entry, node.stack.address.registry
        assert entry
        changing = choice.decision.op is not Op.KEEP
        guarded = registry.restricted(node.name)
        if entry.pending != Action.CREATE and (changing or (guarded and await self.dry_run(stack))):
            await self._check_allowed(node, Op.UPDATE, choice)
        if changing:
            self.mark_parents_in_progress(stack)
        data = entry.data if child.data is None else storable(child.data, "child")
        if (
            entry.was_entered
            and entry.earlier_data is None
            and not self.run.stack.reached
            and data != entry.data
        ):
            entry.earlier_data = entry.data
        fields = {"properties": desired.values, "metadata": desired.metadata, "data": data}
        fields["stack_info"] = {
            **entry.stack_info,
            **row_fields.shown_stack(stack),
            "revision": self._revision,
        }
        record(self.state, entry, fields | row_fields.labels(node, desired))
        if not entry.was_entered:
            entry.enter()
            self.state.put(entry)

    async def dry_run(self, stack: StackContext) -> dict[str, bool]:
        planner = Planner(self.run, self.goal, LookupCache(self.run, online=True), self.imports)
        return await planner.converge(stack.fork())

    async def _roll_out(
        self, stack: StackContext, resource: Nested, before: Before, child: Child
    ) -> bool:
        entry = stack.entry
        if entry and isinstance(stack, MemberStack) and resource.wants_batches(before):
            existing = before.members.keys() & child.members.keys()
            outdated = (await self.dry_run(stack)).keys() & existing if existing else set()
            spares: list[str] = []
            for batch in resource.batches(before, child, outdated):
                if batch.pause:
                    await self.run.sleep(batch.pause)
                spares += (name for name in batch.spares if name not in stack.specs)
                stack.add(batch.spares)
                if not await self.visit_all(
                    stack, _with_requirements(stack, [*batch.members, *batch.spares])
                ):
                    return False
                await self.cleanup.after_batch(entry)
            if not await self.visit_all(stack):
                return False
            stack.remove(spares)
        return await self.converge(stack)

    def _give_up(self, entry: Row) -> None:
        """The members that failed are the root causes; their holder only shows it."""
        run, cause = self.run, self.run.causes.get(entry)
        if cause is None:
            raise RunStopped
        run.mark(entry, entry.pending or Action.UPDATE, ActionState.FAILED, str(cause))

    async def _leave(
        self, node: Node, resource: Nested, stack: StackContext, entry: Row
    ) -> NestedStackValue:
        outputs = await self.outputs(stack, Report())
        members = {name: stack.resources[name] for name in stack.specs}
        nested = NestedStackValue(resource, stack.address.identity, members, outputs, entry.data)
        shown = {**entry.stack_info, "outputs": row_fields.stored_outputs(outputs)}
        record(self.state, entry, {"stack_info": shown})
        if (reference := row_fields.reference_of(entry, nested)) != entry.reference:
            self.state.amend(entry, reference=reference)

        exit_row = self.state.rows.get(entry.exit)
        if exit_row is None:
            exit_row = self.state.add(
                Row(id=new_id(), stack_id=entry.stack_id, name=entry.name, hidden=True)
            )
        row_fields.repoint(
            self.state, exit_row, row_fields.exit_edges(entry, nested), effect_free=True
        )
        record(self.state, entry, {"exit": exit_row.id})
        nested.anchor = exit_row.id
        if entry.pending:
            action = entry.pending
            entry.complete()
            self.run.mark(entry, action, ActionState.COMPLETE)
        return nested


def _with_requirements(stack: StackContext, names: list[str]) -> Iterable[str]:
    found = dict.fromkeys(names)
    for name in names:
        if name not in stack.specs:
            raise ResourceError(f'a batch names "{name}", which is no member')
        for each in stack.requires(name):
            if each not in found and each not in stack.resources:
                found[each] = None
                names.append(each)
    return found
