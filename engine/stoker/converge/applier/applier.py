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
from stoker.converge.walk.decide import Choice, Wanted
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal
from stoker.converge.walk.guard import Guard, restriction
from stoker.converge.walk.lookups import Oracle
from stoker.converge.walk.row_fields import policies, record
from stoker.converge.walk.stacks import Level, MemberLevel
from stoker.converge.walk.values import Branch, Subject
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
        super().__init__(run, goal, Oracle(run, online=True), imports)
        self.guard, self.cleanup = guard, cleanup
        self._revision = run.stack.goal
        self._announced: set[Row] = set()
        self.steady: Mapping[str, Subject] = {}
        """By path, what this run's plan found nothing to do for."""

    # Faults

    def vet(self, node: Node) -> None:
        if node.report.errors:
            raise Refused("; ".join(str(fault) for fault in node.faults() if not fault.warning))

    def fail(self, node: Node, error: Exception) -> None:
        run, row = self.run, self._row_of(node)
        self.touch(node.level)
        run.secrets[row] = node.secrets
        run.fail(row, action_of(row), error)

    async def settle_doubt(self, row: Row) -> None:
        await actions.recover(self.run, row)

    # Stacks

    async def converge(self, level: Level) -> bool:
        await self.lay_out(level)
        self.part_with_the_rest(level)
        return await self.visit_all(level)

    async def lay_out(self, level: Level) -> None:
        """Show what is yet to be made, and give each row its policies."""
        stack_id = level.place.stack_id
        for number, (name, spec) in enumerate(level.specs.items(), 1):
            if not number % _LAID_OUT_PER_STEP:
                await self.run.share.step()
            rows = self.state.named(stack_id, name)
            if not rows and level.requires(name):  # the others begin at once
                self._placeholder(level, name)
            for row in rows:
                policy = row_fields.policy_of(self.state, row, spec.deletion_policy)
                record(self.state, row, policies(level, name, policy))

    def part_with_the_rest(self, level: Level) -> None:
        members = self.state.members(level.place.stack_id)
        for name in [name for name in members if name not in level.specs]:
            for row in members[name]:
                if not row.retired:
                    policy = level.dormant.get(name, row.deletion_policy)
                    record(self.state, row, policies(level, name, policy))
                    if not row.has_no_object:
                        self.touch(level)
                self.cleanup.condemn(row)

    def _row_of(self, node: Node) -> Row:
        level, name = node.level, node.name
        return self.state.visible_row(level.place.stack_id, name) or self._placeholder(level, name)

    def _placeholder(self, level: Level, name: str) -> Row:
        stack_id, spec = level.place.stack_id, level.specs[name]
        row = Row(id=new_id(), stack_id=stack_id, name=name, type=spec.type, created=self.run.now())
        return self.state.add(row)

    def touch(self, level: Level) -> None:
        """Something in a stack is about to change, so the stacks around it are in progress."""
        entry = level.entry
        if entry and entry not in self._announced:
            assert level.parent
            self.touch(level.parent)
            self._announced.add(entry)
            entry.pending, entry.started = entry.pending or Action.UPDATE, self.run.now()
            self.run.mark(entry, entry.pending, ActionState.IN_PROGRESS)

    # Resources

    async def visit(self, level: Level, name: str) -> bool:
        subject = self.steady.get(level.place.prefix + name) if self.steady else None
        if subject is None:
            return await super().visit(level, name)
        level.subjects[name] = subject
        if isinstance(subject, Branch):
            self._note_revision(subject)
        return True

    def _note_revision(self, branch: Branch) -> None:
        entry = self.state.entry(branch.identity.stack_id)
        if entry and entry.stack_info["revision"] != self._revision:
            record(
                self.state, entry, {"stack_info": {**entry.stack_info, "revision": self._revision}}
            )
            for member in branch.members.values():
                if isinstance(member, Branch):
                    self._note_revision(member)

    async def act(self, node: Node, wanted: Wanted, choice: Choice) -> Subject | None:
        run, op = self.run, choice.decision.op
        if op is not Op.KEEP and not (wanted.kind.nested and op is Op.UPDATE):
            await self._ask_leave(node, op, choice)
        elif (
            choice.current
            and "pre-update" in choice.current.hooks
            and self._is_update(choice.current)
        ):
            await breakpoints.hold(run, choice.current, "pre-update")  # a breakpoint, as in Heat
        row = await self._take_row(node, wanted, choice)
        run.secrets[row] = node.secrets
        subject: Subject | None
        try:
            if wanted.kind.nested:
                subject = await self._nested(node, wanted, choice, row)
            else:
                subject = await converge_leaf(run, self.cleanup, node, wanted, choice.decision, row)
        finally:
            del run.secrets[row]
        if subject is None:
            return None
        if (
            row.action_state != ActionState.COMPLETE and row.action != Action.CHECK
        ):  # an earlier run's word
            run.mark(row, Action.UPDATE, ActionState.COMPLETE)
        if row.hooks:
            await self._after(node, row, choice)
        for other in self.state.named(row.stack_id, row.name):
            if other is not row:
                self.cleanup.condemn(other)
        return subject

    def _is_update(self, row: Row) -> bool:
        stack = self.run.stack
        return stack.status == "UPDATE_IN_PROGRESS" and row.run != self.run.id

    async def _ask_leave(self, node: Node, op: Op, choice: Choice) -> None:
        """Restrictions, protections and hooks: all that may stand in the way of a change."""
        registry, current = node.level.place.registry, choice.current
        if reason := restriction(node, op):
            raise Refused(reason)
        if current and op is Op.REPLACE:
            self.guard.check(current, Op.REPLACE)
        self.touch(node.level)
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

    async def _take_row(self, node: Node, wanted: Wanted, choice: Choice) -> Row:
        """The row to work on, which from here on is the current one."""
        run, current, op = self.run, choice.current, choice.decision.op
        row = await imports.new_row(run, node, wanted) if choice.is_new else choice.row
        assert row
        if row is not current:
            seeded = current is not None and current.adopted is not None
            if op is Op.IMPORT or (choice.is_new and wanted.external_id is not None):
                await imports.welcome(run, row, wanted, seeded)
            elif choice.is_new:
                row.pending, row.started = Action.CREATE, run.now()
                if wanted.kind.nested:
                    row.nested, row.physical_id = True, new_id()
            elif current:
                self.guard.check(current, Op.REPLACE)
            self._make_current(node, row, current, seeded)
        record(self.state, row, policies(node.level, node.name, node.spec.deletion_policy))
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
            self.touch(node.level)
            self.run.note(row, "restored")
        else:
            state.add(row)

    # Nested stacks

    async def _nested(
        self, node: Node, wanted: Wanted, choice: Choice, entry: Row
    ) -> Branch | None:
        run, kind = self.run, wanted.kind
        if not entry.plugin:  # made to take in a resource that moved
            entry.plugin, entry.provider = kind.identity, kind.provider
            entry.schema_version = kind.cls.traits.schema_version
        if entry.pending == Action.DELETE:  # whatever it has lost is made again
            entry.pending = Action.UPDATE
        row_fields.repoint(self.state, entry, row_fields.edges_of(node), effect_free=True)
        resource = cast(Nested, build(kind.cls, wanted.values))
        run.converging.add(entry)
        try:
            before = self.before(node, wanted, entry)
            child = Child() if kind.template else resource.child(before)
            level = await self.open_child(node, wanted, child, entry)
            self.vet(node)
            await self._enter(node, wanted, choice, level, child)
            limit = (
                resource.time_limit(before.action) if kind.cls.implements("time_limit") else None
            )
            if limit is None:
                done = await self._roll_out(level, resource, before, child)
            else:
                with run.deadline(limit):
                    done = await self._roll_out(level, resource, before, child)
            if not done:
                self._give_up(entry)
                return None
            return await self._leave(node, resource, level, entry)
        finally:
            run.converging.discard(entry)
            run.on_settled()

    async def _enter(
        self, node: Node, wanted: Wanted, choice: Choice, level: Level, child: Child
    ) -> None:
        entry, registry = level.entry, node.level.place.registry
        assert entry
        changing = choice.decision.op is not Op.KEEP
        guarded = registry.restricted(node.name)
        if entry.pending != Action.CREATE and (changing or (guarded and await self.dry_run(level))):
            await self._ask_leave(node, Op.UPDATE, choice)
        if changing:
            self.touch(level)
        data = entry.data if child.data is None else storable(child.data, "child")
        if (
            entry.called
            and entry.earlier_data is None
            and not self.run.stack.reached
            and data != entry.data
        ):
            entry.earlier_data = entry.data
        fields = {"properties": wanted.values, "metadata": wanted.metadata, "data": data}
        fields["stack_info"] = {
            **entry.stack_info,
            **row_fields.shown_stack(level),
            "revision": self._revision,
        }
        record(self.state, entry, fields | row_fields.labels(node, wanted) | {"called": True})

    async def dry_run(self, level: Level) -> dict[str, bool]:
        planner = Planner(self.run, self.goal, Oracle(self.run, online=True), self.imports)
        return await planner.converge(level.fork())

    async def _roll_out(self, level: Level, resource: Nested, before: Before, child: Child) -> bool:
        entry = level.entry
        if entry and isinstance(level, MemberLevel) and resource.wants_batches(before):
            existing = before.members.keys() & child.members.keys()
            outdated = (await self.dry_run(level)).keys() & existing if existing else set()
            spares: list[str] = []
            for batch in resource.batches(before, child, outdated):
                if batch.pause:
                    await self.run.sleep(batch.pause)
                spares += (name for name in batch.spares if name not in level.specs)
                level.add(batch.spares)
                if not await self.visit_all(
                    level, _with_requirements(level, [*batch.members, *batch.spares])
                ):
                    return False
                await self.cleanup.after_batch(entry)
            if not await self.visit_all(level):
                return False
            level.remove(spares)
        return await self.converge(level)

    def _give_up(self, entry: Row) -> None:
        """The members that failed are the root causes; their holder only shows it."""
        run, cause = self.run, self.run.causes.get(entry)
        if cause is None:
            raise RunStopped
        run.mark(entry, entry.pending or Action.UPDATE, ActionState.FAILED, str(cause))

    async def _leave(self, node: Node, resource: Nested, level: Level, entry: Row) -> Branch:
        outputs = await self.outputs(level, Report())
        members = {name: level.subjects[name] for name in level.specs}
        branch = Branch(resource, level.place.identity, members, outputs, entry.data)
        shown = {**entry.stack_info, "outputs": row_fields.stored_outputs(outputs)}
        record(self.state, entry, {"stack_info": shown})
        if (reference := row_fields.reference_of(entry, branch)) != entry.reference:
            self.state.amend(entry, reference=reference)

        exit_row = self.state.rows.get(entry.exit)
        if exit_row is None:
            exit_row = self.state.add(
                Row(id=new_id(), stack_id=entry.stack_id, name=entry.name, hidden=True)
            )
        row_fields.repoint(
            self.state, exit_row, row_fields.exit_edges(entry, branch), effect_free=True
        )
        record(self.state, entry, {"exit": exit_row.id})
        branch.anchor = exit_row.id
        if entry.pending:
            action, entry.pending = entry.pending, ""
            self.run.mark(entry, action, ActionState.COMPLETE)
        return branch


def _with_requirements(level: Level, names: list[str]) -> Iterable[str]:
    found = dict.fromkeys(names)
    for name in names:
        if name not in level.specs:
            raise ResourceError(f'a batch names "{name}", which is no member')
        for each in level.requires(name):
            if each not in found and each not in level.subjects:
                found[each] = None
                names.append(each)
    return found
