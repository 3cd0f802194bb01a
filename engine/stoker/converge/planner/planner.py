"""The walk that changes nothing, and lists the steps that the applier would take."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

from stoker.converge.plan import Op, Step
from stoker.converge.planner import cache
from stoker.converge.planner.diff import MoveCandidate, difference, property_differences
from stoker.converge.resource import actions
from stoker.converge.resource.plugins import class_of
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.status import explain
from stoker.converge.walk.decide import Choice, Desired, Fate, WillFail, decide_removal
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.guard import has_nothing_to_lose, protection, restriction
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.row_fields import policy_of
from stoker.converge.walk.stacks import MemberStack, StackContext, TemplateStack
from stoker.converge.walk.values import NestedStackValue, ObjectValue, ResourceValue
from stoker.converge.walk.walker import TooMany, Walk
from stoker.errors import Location
from stoker.ledger.records import TEMPLATE, Row
from stoker.plugin import (
    UNKNOWN,
    Action,
    Before,
    Child,
    Invalid,
    Json,
    Nested,
    NotYetKnown,
    Peer,
    Refused,
)
from stoker.plugin.struct import build
from stoker.template import EvaluationError, Report, Template, Values


class Planner(Walk):
    """Turns each decision into a step.

    Args:
        predict: Use the attributes that types work out from their properties.
        watch: The paths that get a step even if they stay as they are.
        record_graph: Fill `graph` and `bindings`.
    """

    def __init__(
        self,
        run: RunContext,
        goal: Goal,
        lookup_cache: LookupCache,
        imports: Mapping[str, str] = {},
        *,
        action: str = Action.UPDATE,
        predict: bool = True,
        watch: frozenset[str] = frozenset(),
        record_graph: bool = False,
    ) -> None:
        super().__init__(run, goal, lookup_cache, imports)
        self.report = Report()
        self.steps: list[Step] = []
        self.watch, self._record_graph = watch, record_graph
        self.graph: dict[str, tuple[str, ...]] = {}
        """For each path, the paths that it requires."""
        self.bindings: dict[str, tuple[Template, Values]] = {}
        """Each stack's template and parameters, by path."""
        self.unchanged: dict[str, ResourceValue] = {}
        self.created: list[MoveCandidate] = []
        self.deleted: list[MoveCandidate] = []
        self._action, self._predict = action, predict
        self._updated_ids: set[str] = set()
        """The IDs of the objects that would change in place."""
        self._changed_members: dict[StackContext, dict[str, bool]] = {}
        """For each open stack, the members that would change and whether that is certain."""
        self._leaving: set[Row] = set()
        """The rows that would be removed or replaced."""
        self._deferred_removals: list[Callable[[], None]] = []
        """The removals that wait for the end of the walk, because another row has the object."""
        self._seen_faults: set[tuple[str, Location]] = set()

    # Faults

    def report_faults(self, node: Node) -> None:
        if not node.report.faults:
            return
        for fault in node.faults():
            # A fault that many members share is reported once, for the first of them.
            if (key := (fault.message, fault.location)) not in self._seen_faults:
                self._seen_faults.add(key)
                where = f" (in {node.path})" if node.stack.address.prefix else ""
                warning = fault.warning or not node.certain
                self.report.add(fault._replace(message=fault.message + where, warning=warning))
        node.report = Report()

    def fail(self, node: Node, error: Exception) -> ResourceValue:
        if isinstance(error, TooMany):
            self.run.stopper.stop()
        if isinstance(error, EvaluationError):
            location = error.fault.location
            node.report.add(
                error.fault._replace(location=location if location.file else node.spec.locate())
            )
        elif isinstance(error, WillFail):
            node.report.warn(f"this will fail: {error}", node.spec.locate(), error.hint)
        elif isinstance(error, Invalid):
            path = ("properties", *error.path) if error.path else ()
            node.report.error(str(error), node.spec.locate(*path), error.hint)
        elif not isinstance(error, Unreadable):
            node.report.error(explain(error), node.spec.locate())
        self.report_faults(node)
        return ResourceValue()

    def allows_missing(self, node: Node) -> bool:
        return node.after_create

    async def settle_doubt(self, row: Row) -> None:
        if not class_of(self.run, row).implements("find_created"):
            self.report.warn(
                f"{self.state.path(row)} will fail: {actions.doubt_advice(self.run, row)}"
            )

    def peer(self, node: Node, reference: str) -> Peer | None:
        if reference in self._updated_ids:
            raise NotYetKnown
        return super().peer(node, reference)

    # Resources

    async def act(self, node: Node, desired: Desired, choice: Choice) -> ResourceValue:
        if self._record_graph:
            prefix = node.stack.address.prefix
            self.graph[node.path] = tuple(prefix + name for name in node.stack.requires(node.name))
        is_new = choice.is_new
        node.after_create |= is_new
        is_unchanged = cache.is_unchanged(self.state, node, desired, choice)
        if desired.type.nested:
            value, step = await self._plan_nested(node, desired, choice, is_unchanged)
        else:
            value = await self._plan_object(node, desired, choice, is_new)
            if is_unchanged and choice.row and node.path not in self.watch:
                value.anchor, self.unchanged[node.path] = choice.row.id, value
                return value
            step = self._step(node, desired, choice)
        self._check_restrictions(node, step)
        if self._action == Action.ADOPT and is_new and not desired.type.cls.traits.effect_free:
            node.report.error("the adopted data has no object for it", node.spec.locate())
        if step.op is not Op.KEEP or step.differences or node.path in self.watch:
            self.steps.append(step)
        if is_new and step.op is Op.CREATE:
            plugin = desired.type.target.name if desired.type.template else desired.type.identity
            self.created.append(MoveCandidate(node.path, plugin, desired.values))
        if step.op is not Op.KEEP:
            self._changed_members[node.stack][node.name] = step.certain
        self._plan_removal_of_others(node, choice, step)
        self.report_faults(node)
        return value

    def _step(self, node: Node, desired: Desired, choice: Choice) -> Step:
        decision, row = choice.decision, choice.row
        op, reason = decision.op, decision.reason
        if choice.restores and op is not Op.IMPORT:
            op, reason = Op.RESTORE, "an earlier object is still there, and fits"
        if op is Op.CREATE and desired.external_id is not None:
            op, reason = Op.IMPORT, "it is external, so it will not be changed or deleted"
        differences = property_differences(row, desired, choice)
        policy = node.spec.deletion_policy
        if row and not row.has_no_object and op is not Op.IMPORT and policy != row.deletion_policy:
            differences += (difference("(deletion_policy)", row.deletion_policy, policy),)
        certain, reason = decision.certain and node.certain, reason and redact(reason, node.secrets)
        nothing_lost = (
            op is Op.REPLACE and choice.current is not None and has_nothing_to_lose(choice.current)
        )
        return Step(
            node.path,
            node.spec.type,
            op,
            certain,
            reason,
            differences,
            nested=desired.type.nested,
            nothing_lost=nothing_lost,
        )

    async def _plan_object(
        self, node: Node, desired: Desired, choice: Choice, is_new: bool
    ) -> ResourceValue:
        """Return the value that dependants would read of a resource that is not a nested stack."""
        cls, row, op = desired.type.cls, choice.row, choice.decision.op
        inputs = desired.values, desired.secret
        is_noop = op is Op.UPDATE and not (
            choice.decision.changed or cls.implements("handle_update")
        )
        if row and (op is Op.KEEP or (is_noop and not row.reclaimable)):
            return ObjectValue(cls, row.physical_id, row.attributes, inputs, row, fresh=False)
        attributes = dict.fromkeys(cls.attributes, UNKNOWN)
        if self._predict and desired.external_id is None and cls.implements("predict"):
            with contextlib.suppress(NotYetKnown):
                attributes.update(build(cls, desired.values).predict())
        if desired.external_id is not None:
            return ObjectValue(cls, desired.external_id, attributes, inputs)
        if is_new:
            if not self._warn_of_releases(node, desired):
                await self._preflight(node, desired)
        elif row:
            self._updated_ids.add(row.physical_id)
        physical_id = UNKNOWN if is_new or not row else row.physical_id or UNKNOWN
        return ObjectValue(cls, physical_id, attributes, inputs)

    def _warn_of_releases(self, node: Node, desired: Desired) -> bool:
        """Warn of old objects that must be deleted first. Return whether any is in conflict."""
        cls, state, keys = desired.type.cls, self.state, []
        if cls.implements("holds"):
            with contextlib.suppress(NotYetKnown):
                keys = list(build(cls, desired.values).holds())
        own = state.named(node.stack.address.stack_id, node.name)
        conflicts = {
            row: None
            for key in keys
            for row in state.holding(key)
            if row in own
            or row.physical_id in self.lookup_cache.leaving_ids
            or state.is_leaving(row)
        }
        for row in conflicts:
            if not row.vanished and not actions.can_release(self.run, row):
                message = f"the present {state.path(row)} is in its way, and is deleted first"
                hint = "what uses it is not removed before that"
                node.report.warn(message, node.spec.locate(), hint)
        return bool(conflicts)

    async def _preflight(self, node: Node, desired: Desired) -> None:
        """Ask the type whether a create would succeed, and warn if it would not."""
        cls = desired.type.cls
        if not self.lookup_cache.online or not cls.implements("preflight") or node.report.errors:
            return
        try:
            async with self.run.slots:
                with self.run.deadline():
                    await build(cls, desired.values).preflight(self.run.session)
        except NotYetKnown:
            pass
        except Exception as error:
            verdict = "will fail" if isinstance(error, Refused) else "could not be checked"
            node.report.warn(f"its create {verdict}: {explain(error)}", node.spec.locate())

    def _check_restrictions(self, node: Node, step: Step) -> None:
        if step.certain and (reason := restriction(node, step.op)):
            node.report.error(reason, node.spec.locate())

    # Nested stacks

    async def _plan_nested(
        self, node: Node, desired: Desired, choice: Choice, is_unchanged: bool
    ) -> tuple[ResourceValue, Step]:
        """Plan a nested stack and its members. Its step is `open` if they are not known yet."""
        step = self._step(node, desired, choice)
        entry = None if choice.is_new else choice.row
        resource = cast(Nested, build(desired.type.cls, desired.values))
        before = self.before(node, desired, entry)
        try:
            if step.op is not Op.UPDATE and not choice.decision.certain:
                raise NotYetKnown  # its members may be converged, or made anew
            child = Child() if desired.type.template else resource.child(before)
            stack = await self.open_child(node, desired, child, entry)
        except NotYetKnown:
            self._plan_removal_of_members(choice.row)
            node.after_create = True
            unsure = step._replace(op=Op.UPDATE, certain=False) if step.op is Op.KEEP else step
            return ResourceValue(), unsure._replace(open=True)
        self.report_faults(node)

        stack.is_unchanged = is_unchanged
        changes = await self.converge(stack)
        if stack.after_create or any(each.after_create for each in stack.resources.values()):
            node.after_create = True
        if self.run.stopper.is_stopping:
            return ResourceValue(), step
        if changes:
            self._plan_spares(stack, resource, before, child, changes.keys() & child.members.keys())
            if step.op is Op.KEEP:
                certain = node.certain and any(changes.values())
                step = step._replace(op=Op.UPDATE, certain=certain, reason="its members change")
        outputs = await self.outputs(stack, node.report)
        members = {name: stack.resources[name] for name in stack.specs}
        data = before.data if child.data is None else child.data
        nested = NestedStackValue(resource, stack.address.identity, members, outputs, data)
        if entry and cache.are_members_unchanged(self.state, stack, nested):
            nested.anchor, self.unchanged[node.path] = entry.exit, nested
        return nested, step

    async def converge(self, stack: StackContext) -> dict[str, bool]:
        """Plan one stack. Return the members that would change, and whether that is certain."""
        changes = self._changed_members[stack] = {}
        if self._record_graph and isinstance(stack, TemplateStack):
            self.bindings[stack.address.prefix.rstrip("/")] = stack.template, stack.values
        for name, rows in self.state.members(stack.address.stack_id).items():
            if name not in stack.specs:
                for row in rows:
                    policy = None if row.retired else stack.disabled.get(name)
                    # A group's members have the names that it gives them, so they cannot move.
                    may_move = not isinstance(stack, MemberStack)
                    self.plan_removal(row, stack.address.certain, policy, may_move=may_move)
                    if not row.retired and not row.has_no_object:
                        changes[name] = stack.address.certain
        await self.visit_all(stack)
        return self._changed_members.pop(stack)

    def _plan_spares(
        self,
        stack: StackContext,
        resource: Nested,
        before: Before,
        child: Child,
        outdated: set[str],
    ) -> None:
        """List the spare members that a rolling update may create."""
        prefix = stack.address.prefix
        try:
            if not resource.wants_batches(before):
                return
            batches = list(resource.batches(before, child, outdated & before.members.keys()))
        except NotYetKnown:
            return
        for name, member in {n: m for batch in batches for n, m in batch.spares.items()}.items():
            reason = "a spare, for the length of the rollout"
            self.steps.append(Step(prefix + name, member.type, Op.CREATE, False, reason, open=True))
            for earlier in self.state.named(stack.address.stack_id, name):
                self._plan_removal_of_members(earlier)

    # Removals

    def _plan_removal_of_others(self, node: Node, choice: Choice, step: Step) -> None:
        """Plan the removal of the rows under the node's name that the choice does not keep."""
        replaced = step.op in (Op.REPLACE, Op.RESTORE)
        for row in self.state.named(node.stack.address.stack_id, node.name):
            if row is choice.current and replaced:
                self._leaving.add(row)
                self.lookup_cache.leaving_ids.add(row.physical_id)
                self._check_protection(row, "replaced", step.certain)
                if row.nested and not step.open and node.spec.deletion_policy != "Retain":
                    self._plan_removal_of_members(row, step.certain)
            elif row is not choice.row and row is not choice.current:
                self.plan_removal(
                    row, step.certain, policy_of(self.state, row, node.spec.deletion_policy)
                )
            elif not node.certain and row is choice.current:  # its condition may be false
                self.steps.append(Step(node.path, row.type, Op.DELETE, False, nested=row.nested))

    def _plan_removal_of_members(self, entry: Row | None, certain: bool = False) -> None:
        if entry and entry.nested:
            for rows in self.state.members(entry.physical_id).values():
                for row in rows:
                    self.plan_removal(row, certain, may_move=False)

    def plan_removal(
        self, row: Row, certain: bool = True, policy: Json = None, *, may_move: bool = True
    ) -> None:
        """List the removal of a row that the goal does not want, and of its members."""
        if row.has_no_object:
            return
        self._leaving.add(row)
        self.lookup_cache.leaving_ids.add(row.physical_id)
        if len(self.state.known_as(row.physical_id)) > 1:
            self._deferred_removals.append(
                partial(self._list_removal, row, certain, policy, may_move)
            )
        else:
            self._list_removal(row, certain, policy, may_move)

    def finish(self) -> None:
        """List the removals that depend on which other rows leave."""
        while self._deferred_removals:
            self._deferred_removals.pop()()

    def _list_removal(self, row: Row, certain: bool, policy: Json, may_move: bool) -> None:
        path, catalog = self.state.path(row), self.run.config.catalog
        if self._action == Action.ADOPT and certain:
            self.report.error(f"the adopted data has {path}, which the template does not")
        removal = decide_removal(self.state, row, catalog, self._action, policy, self._leaving)
        reason = "after a snapshot" if removal.fate is Fate.SNAPSHOT else removal.reason
        reason = reason or ("an earlier run left it" if row.retired else "")
        op = Op.DELETE if removal.destroys or not certain else Op.RETAIN
        nothing_lost = has_nothing_to_lose(row)
        self.steps.append(
            Step(path, row.type, op, certain, reason, nested=row.nested, nothing_lost=nothing_lost)
        )
        self._check_protection(row, "deleted" if removal.destroys else "removed", certain)
        if may_move and not row.retired:
            identity = catalog.identity(row.plugin)
            plugin = row.stack_info.get("file", "") if identity == TEMPLATE else identity
            self.deleted.append(MoveCandidate(path, plugin, row.properties))
        if row.nested and op is Op.DELETE:
            for rows in self.state.members(row.physical_id).values():
                for member in rows:
                    self.plan_removal(member, certain, may_move=may_move)

    def _check_protection(self, row: Row, verb: str, certain: bool) -> None:
        if reason := protection(self.state, row):
            add = self.report.error if certain else self.report.warn
            add(f"{self.state.path(row)} {'would' if certain else 'may'} be {verb}, but {reason}")
