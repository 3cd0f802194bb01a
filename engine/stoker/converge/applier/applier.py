"""The walk that carries decisions out: it creates, updates or keeps each resource."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Collection, Mapping, Sequence
from typing import TypeVar

from stoker.converge.applier import breakpoints
from stoker.converge.applier.cleanup import Cleanup
from stoker.converge.applier.nested import NestedApplier
from stoker.converge.applier.take_down import take_down
from stoker.converge.plan import Edits, Op
from stoker.converge.planner.planner import rows_to_replace
from stoker.converge.resource import actions, maintenance
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk import conflicts, evaluation, imports, row_fields
from stoker.converge.walk.conflicts import Means, Prospect, TakeDown
from stoker.converge.walk.decide import Choice, Decision, Desired
from stoker.converge.walk.defaults import record_defaults
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.guard import Guard
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.progress import DecideAgain
from stoker.converge.walk.row_fields import policies, record
from stoker.converge.walk.row_index import keys_of
from stoker.converge.walk.stacks import StackContext, identity_of
from stoker.converge.walk.values import NestedStackValue, ObjectValue, ResourceValue
from stoker.converge.walk.walker import Walk
from stoker.errors import InvalidInput
from stoker.ledger.records import ActionState, Row, new_id
from stoker.plugin import Action, NotFound, Refused, ResourceError
from stoker.template import Report

T = TypeVar("T")

_PREPARED_PER_STEP = 32
_SECRETS_KEPT = 100


class Applier(Walk):
    """Makes the world fit the goal. Whatever the goal has no use for, it leaves to `Cleanup`."""

    def __init__(
        self,
        run: RunContext,
        goal: Goal,
        cleanup: Cleanup,
        *,
        guard: Guard,
        edits: Edits = Edits(),  # noqa: B008
        unchanged: Mapping[str, ResourceValue] = {},
    ) -> None:
        """`unchanged` has, by path, the resources for which the run's plan found nothing to do."""
        super().__init__(run, goal, LookupCache(run, online=True), edits)
        self._guard, self._cleanup = guard, cleanup
        self._unchanged = {} if run.has_taken_down else unchanged
        self._status, self._revision = run.status, run.stack.goal
        self._is_first_walk = not self.state.rows
        self.must_walk_again = False
        """True once a row that has had its visit has been taken down."""
        self.has_deleted_older_object = False
        """True if such a row, which an earlier run made, has been deleted."""

    # Stacks

    async def converge_root(self) -> bool:
        """Converge the root stack and store its outputs. Returns whether the goal is reached."""
        run, stack, report = self.run, self.run.stack, Report()
        try:
            root = await self.open_root(identity_of(stack.namespace, stack.name, stack.id), report)
        except Unreadable:
            raise InvalidInput(self.goal.report.faults) from None
        if report.errors:
            raise InvalidInput(report.faults)
        if run.stopper.is_stopping:
            return False
        stack.description = root.template.description
        stack.parameters = row_fields.shown_parameters(root)
        earlier = (each for each in stack.secrets if each not in root.secrets)
        stack.secrets = [*root.secrets, *earlier][:_SECRETS_KEPT]
        self.state.put_stack()
        reached = await self.converge(root)
        record_defaults(self.state, self.goal)
        if not run.stopper.is_stopping:
            self._add_failure_reports(root)
            outputs = await self.outputs(root, report)
            # An output of a resource that was not reached keeps its last value.
            failed = () if reached else (name for name, each in outputs.items() if each.error)
            kept = {name: stack.outputs[name] for name in failed if name in stack.outputs}
            stack.outputs = row_fields.stored_outputs(outputs) | kept
            self.state.put_stack()
        return reached

    def _add_failure_reports(self, root: StackContext) -> None:
        """Let the outputs read what a signal reported of a failure, such as a script's errors."""
        for name in root.failed:
            row = self.state.current(root.address.stack_id, name)
            if row and row.failed and row.signal_key and row.attributes and not row.nested:
                inputs = row.attempted or row.properties, row.secrecy
                cls = class_of(self.run, row)
                if any(each.reported for each in cls.attributes.values()):
                    root.resources[name] = ObjectValue(
                        cls, row.physical_id, row.attributes, inputs, row
                    )

    def remove_all(self) -> None:
        """Converge to the goal of having nothing."""
        for rows in list(self.state.members(self.run.stack.id).values()):
            for row in rows:
                self._cleanup.schedule_delete(row)
        self.run.stack.outputs = {}

    async def read_outputs_again(self) -> None:
        """A live attribute may have listed an object that the clean-up has since deleted."""
        if (root := self.progress.root) is None or self.run.stopper.is_stopping:
            return
        evaluation.expire(root.resources.values())
        outputs = await self.outputs(root, Report())
        readable = {name: each for name, each in outputs.items() if not each.error}
        self.run.stack.outputs = {**self.run.stack.outputs, **row_fields.stored_outputs(readable)}
        self.state.put_stack()

    async def converge(self, stack: StackContext) -> bool:
        """Converge one root or nested stack. Returns whether every resource in it succeeded."""
        await self._prepare_rows(stack)
        self.remove_undefined(stack)
        return await self.visit_all(stack)

    async def _prepare_rows(self, stack: StackContext) -> None:
        """Show what is yet to be made. Record each policy, which holds even if the run fails."""
        for number, (name, spec) in enumerate(stack.specs.items(), 1):
            if not number % _PREPARED_PER_STEP:
                await self.run.share.step()
            if stack.address.prefix + name in self._unchanged:
                continue
            rows = self.state.named(stack.address.stack_id, name)
            if not rows and stack.requires(name):  # the others begin at once
                row_fields.add_placeholder(self.run, stack, name)
            for row in rows:
                policy = row_fields.policy_of(self.state, row, spec.deletion_policy)
                record(self.state, row, policies(stack, name, policy))

    def remove_undefined(self, stack: StackContext) -> None:
        """Hand the rows whose names the goal does not have to the clean-up."""
        members = self.state.members(stack.address.stack_id)
        for name in [name for name in members if name not in stack.specs]:
            for row in members[name]:
                if not row.retired:
                    policy = stack.disabled.get(name, row.deletion_policy)
                    record(self.state, row, policies(stack, name, policy))
                    if not row.has_no_object:
                        self._status.mark_parents_in_progress(stack.entry)
                self._cleanup.schedule_delete(row)

    # Resources

    async def visit(self, stack: StackContext, name: str) -> bool:
        value = self._unchanged.get(stack.address.prefix + name) if self._unchanged else None
        if value is None:
            return await super().visit(stack, name)
        self.end_visit(stack, name, value)
        self._note_revision(value)
        return True

    def _note_revision(self, value: ResourceValue) -> None:
        """A nested stack that is skipped still belongs to the new revision."""
        if not isinstance(value, NestedStackValue):
            return
        entry = self.state.entry(value.identity.stack_id)
        if entry and entry.stack_info["revision"] != self._revision:
            shown = {**entry.stack_info, "revision": self._revision}
            record(self.state, entry, {"stack_info": shown})
            for member in value.members.values():
                self._note_revision(member)

    async def consider(self, node: Node) -> tuple[Desired, Choice]:
        self.progress.check()
        node.deletes_before, node.updates_before = self.run.deletes, self.run.updates
        return await self._checked(node, super().consider(node))

    async def _checked(self, node: Node, check: Awaitable[T]) -> T:
        """Await a check. Discard its result, or its refusal, if it may rest on what is now gone."""
        try:
            return await check
        except Refused:
            if node.deletes_before != self.run.deletes:
                raise DecideAgain from None
            raise
        finally:
            self.progress.check()

    async def act(self, node: Node, desired: Desired, choice: Choice) -> ResourceValue | None:
        run, op = self.run, choice.decision.op
        self._guard.check_choice(choice)
        # Whether a nested stack's update is allowed is asked once its members are known.
        if op is not Op.KEEP and not (desired.type.nested and op is Op.UPDATE):
            await breakpoints.check_allowed(run, node, op, choice)
            await self._make_room(node, desired, choice)
        else:
            if choice.current and choice.current.hooks:
                await breakpoints.before_keep(run, choice.current)
            if choice.verdict.outdates:
                await self._make_room(node, desired, choice)
        row = await self._take_row(node, desired, choice)
        self._status.secrets[row], run.write_only[row] = node.secrets, desired.write_only
        value: ResourceValue | None
        try:
            if desired.type.nested:
                nested = NestedApplier(self, self.converge, self._cleanup)
                value = await nested.converge(node, desired, choice, row)
            else:
                value = await self._converge_object(node, desired, choice.decision, row)
        finally:
            del self._status.secrets[row], run.write_only[row]
        if value is None:
            return None
        if row.action_state != ActionState.COMPLETE and row.action != Action.CHECK:
            self._status.mark(row, Action.UPDATE, ActionState.COMPLETE)  # an earlier run left that
        if row.hooks:
            await breakpoints.after_change(run, node, row, op)
        # Only now that this row is complete may the rows that it replaces be deleted.
        for other in self.state.named(row.stack_id, row.name):
            if other is not row:
                self._cleanup.schedule_delete(other)
        return value

    async def _make_room(self, node: Node, desired: Desired, choice: Choice) -> None:
        """Take down what is in the way of an action that has passed all its checks."""
        if steps := await self._checked(node, conflicts.before_action(self, node, desired, choice)):
            await self.take_down(steps)
            self.progress.check()
            if not choice.is_new and any(step.row is choice.row for step in steps):
                raise DecideAgain

    async def take_down(self, steps: Sequence[TakeDown]) -> None:
        self._unchanged, self.run.has_taken_down = {}, True
        record_defaults(self.state, self.goal)  # or what lets go could pass for an earlier default
        for step in steps:
            if step.prospect is Prospect.STAYS:
                self.must_walk_again = True
                if step.means is Means.DELETE:  # later visits must not be given its ID
                    self.progress.cut_short()
                    self.has_deleted_older_object |= step.row.run != self.run.id
        await take_down(self.run, self._guard, self._cleanup, steps)

    async def remove_blocked(self) -> None:
        """Take down what still stands on the rows that are to go, once the walk has ended."""

        async def search(row: Row) -> list[TakeDown]:
            while True:
                deletes_before = self.run.deletes
                try:
                    return await conflicts.before_removal(self, row)
                except Refused:
                    if deletes_before == self.run.deletes:
                        raise

        async def free(row: Row) -> bool:
            try:
                await self.take_down(await search(row))
                self._cleanup.unblock(row)
            except RunStopped:
                pass
            except Exception as error:
                self._status.fail(row, Action.DELETE, error)
            return True

        while self._cleanup.blocked and not self.run.stopper.is_stopping:
            rows, self._cleanup.blocked = self._cleanup.blocked, []
            await run_graph(dict.fromkeys(filter(self.state.has, rows), ()), free, self.run)
            await self._cleanup.finish()

    async def _take_row(self, node: Node, desired: Desired, choice: Choice) -> Row:
        """The row to work on: the current one, a retired one to restore, or a new one."""
        run, op = self.run, choice.decision.op
        current = choice.current if choice.current and self.state.has(choice.current) else None
        row = await imports.new_row(run, node, desired) if choice.is_new else choice.row
        assert row
        if row is not current:
            is_adopted = current is not None and current.adopted is not None
            if op is Op.IMPORT or (choice.is_new and desired.external_id is not None):
                await imports.read_existing(run, row, desired, is_adopted)
            elif choice.is_new:
                row.begin(Action.CREATE)
                row.started = run.now()
                if desired.type.nested:
                    row.nested, row.physical_id = True, new_id()
            self._make_current(node, row, current, is_adopted)
        record(self.state, row, policies(node.stack, node.name, node.spec.deletion_policy))
        return row

    def _make_current(self, node: Node, row: Row, current: Row | None, is_adopted: bool) -> None:
        """The row that was current is retired. Its object stays until the clean-up."""
        state = self.state
        if current:
            row.protected |= current.protected
            is_placeholder = current.action == Action.INIT and current.has_no_object
            if is_placeholder and not (current.requires or row.retired or state.is_used(current)):
                state.replace_placeholder(current, row)
                return
            if current.has_no_object or is_adopted:
                state.forget(current)
            else:
                self._cleanup.retire(current)
        if row.retired:
            row.retired = False
            state.put(row)
            self._status.mark_parents_in_progress(node.stack.entry)
            self._status.note(row, "restored")
        else:
            state.add(row)

    async def _converge_object(
        self, node: Node, desired: Desired, decision: Decision, row: Row
    ) -> ObjectValue:
        """Carry out the decision for a resource that is not a nested stack."""
        state, cls, edges = self.state, desired.type.cls, row_fields.edges_of(node)
        effect_free = cls.traits.effect_free
        if row.action == Action.INIT and not row.pending:
            action = Action.CHECK if row.external else Action.ADOPT
            self._status.mark(row, action, ActionState.COMPLETE)
        if decision.respelt and decision.op is not Op.REPLACE:
            row_fields.respell(state, row, desired, decision.respelt)
        if row.suspended:
            await maintenance.resume_row(self.run, row)
        if desired.external_id is not None:
            self._make_external(desired, row)
        elif decision.op is not Op.KEEP:
            # Until the action ends, the object may use what it did or what it is to use.
            both = edges if effect_free else [*row.requires, *edges]
            row_fields.repoint(state, row, both, effect_free)
            row_fields.add_secrets_and_lookups(row, desired)
            await self._create_or_update(desired, decision, row)
        row_fields.repoint(state, row, edges, effect_free)
        inputs, fresh = (desired.values, desired.secret), decision.op is not Op.KEEP
        value = ObjectValue(cls, row.physical_id, row.attributes, inputs, row, fresh)
        value.anchor = row.id
        record(
            state, row, row_fields.labels(node, desired) | {"secret_attributes": [*value.secret]}
        )
        return value

    def _make_external(self, desired: Desired, row: Row) -> None:
        if not row.external or row.pending:
            row.external, row.attempted, row.unsure = True, None, {}
            if row.physical_id != desired.external_id:  # it `keeps_state`
                self.state.amend(row, physical_id=desired.external_id)
            if row.pending:
                row.complete()
            self._status.mark(row, Action.UPDATE, ActionState.COMPLETE, "it is now external")
        record(self.state, row, {"properties": desired.values, "metadata": desired.metadata})

    async def _create_or_update(self, desired: Desired, decision: Decision, row: Row) -> None:
        run, cls, is_create = self.run, desired.type.cls, row.pending == Action.CREATE
        holds = keys_of(cls, desired.values)
        if is_create:
            row.metadata = desired.metadata
            self._status.mark(row, Action.CREATE, ActionState.IN_PROGRESS, decision.reason)
        elif row.reclaimable and row.holds:  # a release that has begun must end before it is undone
            with contextlib.suppress(Refused):
                await actions.release(run, row)
        if holds:
            record(self.state, row, {"holds": sorted({*row.holds, *holds})})
        if is_create:
            await self._create(row)
        elif decision.op is Op.UPDATE or decision.changed:
            await self._update(desired, decision, row)
        record(self.state, row, {"holds": holds})

    async def _update(self, desired: Desired, decision: Decision, row: Row) -> None:
        run = self.run
        try:
            if row.reclaimable:
                await actions.reclaim(run, row, decision.reason)
            row.metadata = desired.metadata
            await actions.update(run, row, desired.values, decision.changed, decision.reason)
        except NotFound as error:
            if not await actions.has_vanished(run, row):
                raise
            row.vanished = True
            advice = "the next apply makes it again, and with --refresh also finds any others"
            raise ResourceError(f"it has vanished; {advice}") from error

    async def _create(self, row: Row) -> None:
        try:
            await actions.create(self.run, row)
        except Refused as error:
            keys, rows = {*row.holds}, self.state.rows.values() if row.holds else ()
            for rival in (each for each in rows if each is not row and keys & {*each.holds}):
                message = f"{self.state.path(rival)} has what it needs, and keeps that ({error})"
                raise Refused(message) from error
            raise

    # Faults

    async def settle_doubt(self, row: Row) -> None:
        async with self.run.config.locks.enter(row):  # a search for take-downs may ask too
            if row.in_doubt:
                await actions.recover(self.run, row)

    async def read_again(self, row: Row) -> None:
        await maintenance.refresh_row(self.run, row)

    async def find_replaced(self) -> Collection[Row]:
        return await rows_to_replace(self)

    def may_restore(self, row: Row) -> bool:
        return not self._cleanup.is_scheduled(row)  # as an earlier walk of this run may have

    def asks(self, node: Node, action: Action) -> bool:
        # A new stack has nothing to take down or lose, and its plan has just asked.
        return action is not Action.CREATE or not self._is_first_walk

    def report_faults(self, node: Node) -> None:
        if node.report.errors:
            raise Refused("; ".join(str(fault) for fault in node.faults() if not fault.warning))

    def fail(self, node: Node, error: Exception) -> None:
        row = row_fields.row_of(self.run, node)
        self._status.mark_parents_in_progress(node.stack.entry)
        self._status.secrets[row] = node.secrets
        action = row.pending or (Action.CREATE if row.has_no_object else Action.UPDATE)
        self._status.fail(row, action, error)
