"""The walk that carries decisions out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import anyio

from stoker.converge import hooks, lifecycle, newcomers
from stoker.converge.cleanup import Cleanup
from stoker.converge.decide import Choice, Wanted, same
from stoker.converge.goal import Goal
from stoker.converge.guard import Guard, restriction
from stoker.converge.level import Level, MemberLevel, TemplateLevel
from stoker.converge.lookups import Oracle
from stoker.converge.plan import Op
from stoker.converge.planner import Planner
from stoker.converge.scheduler import Halt
from stoker.converge.site import Site, action_of, storable
from stoker.converge.subject import Branch, Leaf, Outcome, Subject, Trace
from stoker.converge.tour import resume_row
from stoker.converge.walk import Walk
from stoker.converge.wanting import Node
from stoker.ledger.records import Row, State, new_id
from stoker.plugin import Action, Before, Child, Json, Nested, Refused, ResourceError
from stoker.plugin.struct import build
from stoker.plugin.values import MASK
from stoker.template import EvaluationError, Report

_UPDATE_HOOKS = frozenset(("pre-update", "post-update"))


class Applier(Walk):
    def __init__(
        self, site: Site, goal: Goal, imports: Mapping[str, str], guard: Guard, cleanup: Cleanup
    ) -> None:
        super().__init__(site, goal, Oracle(site, online=True), imports)
        self.guard, self.cleanup = guard, cleanup
        self._revision = site.stack.goal
        self._announced: set[Row] = set()

    # Faults

    def vet(self, node: Node) -> None:
        if node.report.errors:
            raise Refused("; ".join(str(fault) for fault in node.faults() if not fault.warning))

    def fail(self, node: Node, error: Exception) -> None:
        site, stack_id = self.site, node.level.place.stack_id
        row = self.book.foremost(stack_id, node.name) or self._placeholder(node.level, node.name)
        self.touch(node.level)
        site.secrets[row] = node.secrets
        site.fail(row, action_of(row), error)

    async def settle_doubt(self, row: Row) -> None:
        await lifecycle.recover(self.site, row)

    # Stacks

    async def converge(self, level: Level) -> bool:
        self.lay_out(level)
        self.part_with_the_rest(level)
        return await self.run(level)

    def lay_out(self, level: Level) -> None:
        """Give each name a row, and each row the policies that hold even with no turn."""
        stack_id, registry = level.place.stack_id, level.place.registry
        for name, spec in level.specs.items():
            rows = self.book.named(stack_id, name)
            if not rows:
                self._placeholder(level, name)
            for row in rows:
                if not row.retired:
                    declared = sorted(registry.hooks(name))
                    self._set(row, deletion_policy=spec.deletion_policy, hooks=declared)

    def part_with_the_rest(self, level: Level) -> None:
        members = self.book.members(level.place.stack_id)
        for name in [name for name in members if name not in level.specs]:
            for row in members[name]:
                if not row.retired:
                    policy = level.dormant.get(name, row.deletion_policy)
                    declared = sorted(level.place.registry.hooks(name))
                    self._set(row, deletion_policy=policy, hooks=declared)
                    if not row.blank:
                        self.touch(level)
                self.cleanup.condemn(row)

    def _placeholder(self, level: Level, name: str) -> Row:
        stack_id, spec = level.place.stack_id, level.specs[name]
        row = Row(
            id=new_id(), stack_id=stack_id, name=name, type=spec.type, created=self.site.now()
        )
        return self.book.add(row)

    def touch(self, level: Level) -> None:
        """Something in a stack is about to change, so the stacks around it are in progress."""
        entry = level.entry
        if entry and entry not in self._announced:
            assert level.parent
            self.touch(level.parent)
            self._announced.add(entry)
            entry.pending, entry.started = entry.pending or Action.UPDATE, self.site.now()
            self.site.mark(entry, entry.pending, State.IN_PROGRESS)

    # Resources

    async def act(self, node: Node, wanted: Wanted, choice: Choice) -> Subject | None:
        site, level, op = self.site, node.level, choice.decision.op
        edges = [level.subjects[name].anchor for name in level.requires(node.name)]
        if level.entry:
            edges.append(level.entry.id)
        if op is not Op.KEEP and not (wanted.kind.nested and op is Op.UPDATE):
            await self._ask_leave(node, op, choice)
        row = await self._take_row(node, wanted, choice)
        site.secrets[row] = node.secrets
        subject: Subject | None
        try:
            if wanted.kind.nested:
                subject = await self._nested(node, wanted, choice, row, edges)
            else:
                subject = await self._leaf(node, wanted, choice, row, edges)
        finally:
            del site.secrets[row]
        if subject is None:
            return None
        if row.state != State.COMPLETE and row.action != Action.CHECK:  # an earlier run's word
            site.mark(row, Action.UPDATE, State.COMPLETE)
        if row.hooks:
            await self._after(node, row, choice)
        for other in self.book.named(row.stack_id, row.name):
            if other is not row:
                self.cleanup.condemn(other)
        return subject

    async def _ask_leave(self, node: Node, op: Op, choice: Choice) -> None:
        """Restrictions, protections and hooks: all that may stand in the way of a change."""
        registry, current = node.level.place.registry, choice.current
        if reason := restriction(node, op):
            raise Refused(reason)
        if current and op is Op.REPLACE:
            self.guard.check(current, Op.REPLACE, destroys=not current.vanished)
        self.touch(node.level)
        declared = registry.hooks(node.name)
        if declared and (row := self.book.foremost(node.level.place.stack_id, node.name)):
            if "pre-update" in declared and op in (Op.UPDATE, Op.REPLACE):
                await hooks.hold(self.site, row, "pre-update")
            if "pre-create" in declared and choice.is_new:
                await hooks.hold(self.site, row, "pre-create")

    async def _after(self, node: Node, row: Row, choice: Choice) -> None:
        op = choice.decision.op
        if op in (Op.CREATE, Op.REPLACE):
            hook = "post-create"
        elif op is Op.UPDATE or row in self._announced:
            hook = "post-update"
        else:
            hook = self.site.stack.waiting.get(node.path, "")
        if hook in hooks.AFTERWARDS and hook in row.hooks:
            await hooks.hold(self.site, row, hook)

    async def _take_row(self, node: Node, wanted: Wanted, choice: Choice) -> Row:
        """The row to work on, which from here on is the current one."""
        site, current, op = self.site, choice.current, choice.decision.op
        row = await newcomers.new_row(site, node, wanted) if choice.is_new else choice.row
        assert row
        if row is not current:
            seeded = current is not None and current.adopted is not None
            if op is Op.IMPORT or (choice.is_new and wanted.external_id is not None):
                await newcomers.welcome(site, row, wanted, seeded)
            elif choice.is_new:
                row.pending, row.started = Action.CREATE, site.now()
                if wanted.kind.nested:
                    row.nested, row.physical_id = True, new_id()
            elif current:
                self.guard.check(current, Op.REPLACE)
            if current:
                row.protected |= current.protected
                if current.blank or seeded:
                    self.book.forget(current)
                else:
                    self.cleanup.retire(current)
            if row.retired:
                row.retired = False
                self.book.put(row)
                site.note(row, "restored")
            else:
                self.book.add(row)
        declared = sorted(node.level.place.registry.hooks(node.name))
        policy = node.spec.deletion_policy
        self._set(row, type=node.spec.type, deletion_policy=policy, hooks=declared)
        return row

    async def _leaf(
        self, node: Node, wanted: Wanted, choice: Choice, row: Row, edges: Sequence[str]
    ) -> Leaf:
        site, cls, decision = self.site, wanted.kind.cls, choice.decision
        op, secret = decision.op, sorted(wanted.secret)
        if row.action == Action.INIT and not row.pending:
            site.mark(row, Action.CHECK if row.external else Action.ADOPT, State.COMPLETE)
        if row.suspended:
            await resume_row(site, row)
        if wanted.external_id is not None:
            if not row.external or row.pending:
                row.external, row.pending, row.attempted, row.unsure = True, "", None, {}
                site.mark(row, Action.UPDATE, State.COMPLETE, "it is now external")
            self._set(row, properties=wanted.values, metadata=wanted.metadata)
        elif op is not Op.KEEP:
            # Until the action ends, the object may be using what it used, or what it is to use.
            self.repoint(
                row,
                edges if cls.traits.effect_free else [*row.requires, *edges],
                cls.traits.effect_free,
            )
            row.secret = sorted({*row.secret, *secret})
            row.metadata = wanted.metadata
            row.secret_metadata |= wanted.secret_metadata
            if wanted.lookups:
                row.lookups = {**row.lookups, **wanted.lookups}
            holds = (
                [str(key) for key in build(cls, wanted.values).holds()]
                if cls.implements("holds")
                else []
            )
            if row.pending == Action.CREATE:
                site.mark(row, Action.CREATE, State.IN_PROGRESS, decision.reason)
            if holds:
                await self.cleanup.make_way(row, holds)
                self.book.amend(row, holds=sorted({*row.holds, *holds}))
            if row.pending == Action.CREATE:
                await lifecycle.create(site, row)
            elif op is Op.UPDATE or decision.changed:
                await lifecycle.update(site, row, wanted.values, decision.changed, decision.reason)
            if list(row.holds) != sorted(holds):
                self.book.amend(row, holds=sorted(set(holds)))
        self.repoint(row, edges, cls.traits.effect_free)
        self._set(
            row, secret=secret, secret_metadata=wanted.secret_metadata, lookups=wanted.lookups
        )
        inputs = wanted.values, wanted.secret
        leaf = Leaf(cls, row.physical_id, row.attributes, inputs, row, fresh=op is not Op.KEEP)
        self._set(row, secret_attributes=leaf.secret)
        leaf.anchor = row.id
        return leaf

    def repoint(self, row: Row, edges: Sequence[str], effect_free: bool) -> None:
        if not edges and not row.requires:
            return
        new = dict.fromkeys(edges)
        if new.keys() != set(row.requires):
            # What it handed on is still in use by those that have yet to follow it.
            if effect_free and not new.keys() >= set(row.requires):
                self.book.leave_shadow(row)
            self.book.require(row, list(new))

    def _set(self, row: Row, **fields: Json) -> None:
        """Write a row only if it changes, so that a run with nothing to do writes nothing."""
        for name, value in fields.items():
            old = getattr(row, name)
            if (old or value) and not same(old, value):
                setattr(row, name, value)
                self.book.put(row)

    # Nested stacks

    async def _nested(
        self, node: Node, wanted: Wanted, choice: Choice, entry: Row, edges: Sequence[str]
    ) -> Branch | None:
        site, kind = self.site, wanted.kind
        if not entry.plugin:  # made to take in a resource that moved
            entry.plugin, entry.provider = kind.identity, kind.provider
            entry.schema_version = kind.cls.traits.schema_version
        self.repoint(entry, edges, effect_free=True)
        resource = cast(Nested, build(kind.cls, wanted.values))
        site.converging.add(entry)
        try:
            before = self.before(wanted, entry)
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
                with anyio.move_on_after(limit) as scope:
                    done = await self._roll_out(level, resource, before, child)
                if scope.cancelled_caught:
                    raise ResourceError(f"timed out after {limit:g} s")
            if not done:
                self._give_up(entry)
                return None
            return await self._leave(node, resource, level, entry)
        finally:
            site.converging.discard(entry)
            site.on_settled()

    async def _enter(
        self, node: Node, wanted: Wanted, choice: Choice, level: Level, child: Child
    ) -> None:
        entry, registry = level.entry, node.level.place.registry
        assert entry
        changing = choice.decision.op is not Op.KEEP
        guarded = registry.hooks(node.name) & _UPDATE_HOOKS or registry.restricted(node.name)
        if entry.pending != Action.CREATE and (changing or (guarded and await self.dry_run(level))):
            await self._ask_leave(node, Op.UPDATE, choice)
        if changing:
            self.touch(level)
        data = entry.data if child.data is None else storable(child.data, "child")
        self._set(
            entry,
            properties=wanted.values,
            secret=sorted(wanted.secret),
            metadata=wanted.metadata,
            secret_metadata=wanted.secret_metadata,
            data=data,
            called=True,
        )
        if isinstance(level, TemplateLevel):
            template, values = self.goal.templates[level.place.file], level.values
            assert template
            shown = {
                "revision": self._revision,
                "file": template.file,
                "description": template.description,
                "parameters": shown_parameters(level, self.goal),
                "given": {k: v for k, v in values.values.items() if k not in values.defaulted},
            }
            self._set(entry, stack={**entry.stack, **shown})

    async def dry_run(self, level: Level) -> dict[str, bool]:
        planner = Planner(self.site, self.goal, Oracle(self.site, online=True), self.imports)
        return await planner.converge(level.fork())

    async def _roll_out(self, level: Level, resource: Nested, before: Before, child: Child) -> bool:
        entry = level.entry
        if entry and isinstance(level, MemberLevel) and resource.wants_batches(before):
            existing = before.members.keys() & child.members.keys()
            outdated = (await self.dry_run(level)).keys() & existing if existing else set()
            spares: list[str] = []
            for batch in resource.batches(before, child, outdated):
                if batch.pause:
                    await self.site.sleep(batch.pause)
                spares += (name for name in batch.spares if name not in level.specs)
                level.add(batch.spares)
                if not await self.run(
                    level, _with_requirements(level, [*batch.members, *batch.spares])
                ):
                    return False
                await self.cleanup.after_batch(entry)
            if not await self.run(level):
                return False
            level.remove(spares)
        return await self.converge(level)

    def _give_up(self, entry: Row) -> None:
        """The members that failed are the root causes; their holder only shows it."""
        site, prefix = self.site, f"{self.book.path(entry)}/"
        cause = next((each for each in site.failures if each.path.startswith(prefix)), None)
        if cause is None:
            raise Halt
        site.mark(entry, entry.pending or Action.UPDATE, State.FAILED, str(cause))

    async def _leave(self, node: Node, resource: Nested, level: Level, entry: Row) -> Branch:
        outputs = await self.outputs(level, Report())
        members = {name: level.subjects[name] for name in level.specs}
        branch = Branch(resource, level.place.identity, members, outputs, entry.data)
        if outputs or "outputs" in entry.stack:
            self._set(entry, stack={**entry.stack, "outputs": stored_outputs(outputs)})
        try:
            reference = branch.reference(Trace())
        except EvaluationError:
            reference = None  # whoever reads it is told why
        if isinstance(reference, str) and reference not in (entry.reference, entry.physical_id):
            self.book.amend(entry, reference=reference)

        exit_row = self.book.rows.get(entry.exit)
        if exit_row is None:
            exit_row = self.book.add(
                Row(id=new_id(), stack_id=entry.stack_id, name=entry.name, hidden=True)
            )
        self.repoint(exit_row, [entry.id, *(each.anchor for each in members.values())], True)
        self._set(entry, exit=exit_row.id)
        branch.anchor = exit_row.id
        if entry.pending:
            action, entry.pending = entry.pending, ""
            self.site.mark(entry, action, State.COMPLETE)
        return branch


def shown_parameters(level: TemplateLevel, goal: Goal) -> dict[str, str]:
    template, values = goal.templates[level.place.file], level.values
    assert template
    return {
        name: MASK if name in values.secret else template.parameters[name].show(value)
        for name, value in values.values.items()
    }


def stored_outputs(outputs: Mapping[str, Outcome]) -> dict[str, Json]:
    return {name: outcome._asdict() for name, outcome in outputs.items()}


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
