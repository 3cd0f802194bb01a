"""The walk that changes nothing, and lists the steps that the applier would take."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence

from stoker.advice import pair, words
from stoker.converge.plan import Edits, Op
from stoker.converge.planner import cache, making_way
from stoker.converge.planner.diff import MoveCandidate, step_for
from stoker.converge.planner.draft import Draft
from stoker.converge.planner.feeds import distant_feed, new_feed_scope
from stoker.converge.planner.nested import NestedPlanner
from stoker.converge.planner.signals import may_get_mailbox, may_get_url, missing_url
from stoker.converge.planner.take_downs import PlannedTakeDowns
from stoker.converge.resource import actions
from stoker.converge.resource.plugins import class_of
from stoker.converge.resource.scopes import check_scope
from stoker.converge.resource.signal_urls import takes_url
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.status import explain
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.conflicts import TakeDown
from stoker.converge.walk.decide import (
    Choice,
    Decision,
    Desired,
    Removal,
    WillFail,
    decide_removal,
)
from stoker.converge.walk.desired import Node
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.guard import restriction
from stoker.converge.walk.imports import is_imported_by_secret
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.review import Review
from stoker.converge.walk.row_fields import policy_of
from stoker.converge.walk.stacks import MemberStack, Spec, StackContext, TemplateStack
from stoker.converge.walk.values import ObjectValue, ResourceValue
from stoker.converge.walk.walker import Walk
from stoker.errors import Fault, Location
from stoker.ledger.records import Row
from stoker.plugin import (
    UNKNOWN,
    Action,
    Invalid,
    Json,
    NotYetKnown,
    Peer,
    Refused,
    Resource,
    Verdict,
)
from stoker.plugin.schema import Path
from stoker.plugin.struct import build
from stoker.template import EvaluationError, Report, Template, Values


class Planner(Walk):
    """Turns each decision into a step.

    Args:
        predict: Use the attributes that types work out from their properties.
        record_graph: Fill `graph` and `bindings`.
        late: The take-downs that an earlier walk found for rows that it had already visited.
        dry_run: Only find out which resources of one stack would change.
        predict_creates: Ask each type about a create too, which tells more of its attributes.
    """

    def __init__(
        self,
        run: RunContext,
        goal: Goal,
        lookup_cache: LookupCache,
        edits: Edits,
        *,
        action: str = Action.UPDATE,
        predict: bool = True,
        record_graph: bool = False,
        late: Sequence[TakeDown] = (),
        dry_run: bool = False,
        predict_creates: bool = True,
    ) -> None:
        super().__init__(run, goal, lookup_cache, edits)
        self.take_downs = PlannedTakeDowns(late)
        self.draft = Draft(run, action, lookup_cache, self.progress, self.take_downs)
        self.report, self.steps = self.draft.report, self.draft.steps
        self.watch = frozenset((*edits.moves.values(), *edits.imports, *edits.restore))
        """The paths that get a step even if they stay as they are."""
        self._record_graph, self._dry_run = record_graph, dry_run
        self.graph: dict[str, tuple[str, ...]] = {}
        """For each path, the paths that it requires."""
        self.bindings: dict[str, tuple[Template, Values]] = {}
        """Each stack's template and parameters, by path."""
        self.specs: dict[str, Spec] = {}
        """The definition of each resource that has a step, by path."""
        self.created: list[MoveCandidate] = []
        self.replaced: set[Row] = set()
        """The rows that would be replaced, or would be if an unknown value turns out to be new."""
        self.secret_imports: set[str] = set()
        """The paths at which what is imported is a secret value, and not an ID."""
        self._action, self._predict, self._predict_creates = action, predict, predict_creates
        self._checks_signals = lookup_cache.online and action in (Action.CREATE, Action.UPDATE)
        self._updated: dict[Row, Mapping[str, Json]] = {}
        """The rows that would change in place, with their new properties."""
        self._updated_ids: set[str] = set()
        self._external_ids: dict[tuple[str, str], Node] = {}
        """The resources that would become external, by plugin and ID."""
        self._changed_members: dict[StackContext, dict[str, bool]] = {}
        """For each open stack, the members that would change and whether that is certain."""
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
        elif isinstance(error, WillFail) and not self.goal.strict:
            node.report.warn(f"this will fail: {error}", node.spec.locate(), error.hint)
        elif isinstance(error, Invalid):
            path = ("properties", *error.path) if error.path else ()
            node.report.error(str(error), node.spec.locate(*path), error.hint)
        elif not isinstance(error, Unreadable):
            node.report.error(explain(error), node.spec.locate())
        self.report_faults(node)
        return ResourceValue()

    def refuse(self, node: Node, message: str, certain: bool, at: Path = ()) -> None:
        where = f" (in {node.path})" if node.stack.address.prefix else ""
        fault = Fault(redact(message, node.secrets) + where, node.spec.locate(*at))
        self.draft.refuse(fault, certain and node.certain)

    def warn(self, message: str) -> None:
        self.report.warn(self.draft.redact(message))

    @contextlib.contextmanager
    def tolerating_outage(self, path: str, secrets: Json = None) -> Iterator[None]:
        try:
            yield
        except (Refused, RunStopped):
            raise
        except Exception as error:
            self.warn(redact(f"{path} could not be checked: {explain(error)}", secrets))

    # What the run would find

    def is_rollback(self) -> bool:
        return self._action == Action.ROLLBACK

    def allows_missing(self, node: Node) -> bool:
        return node.after_create

    def asks(self, node: Node, action: Action) -> bool:
        return self.lookup_cache.online and (self._predict_creates or action is not Action.CREATE)

    async def find_replaced(self) -> Collection[Row]:
        return () if self._dry_run else await rows_to_replace(self)

    def decide(self, row: Row | None, desired: Desired, verdict: Verdict) -> Decision:
        decision = super().decide(row, desired, verdict)
        if row and (row.stale or self.take_downs.of(row)):
            return self.take_downs.adjust(row, desired, decision)
        return decision

    def is_leaving(self, row: Row) -> bool:
        return any(each in self.draft.leaving for each in (row, *self.state.ancestors(row)))

    def is_deleted(self, row: Row) -> bool:
        return self.take_downs.is_deleted(row)

    def planned_values(self, row: Row) -> Mapping[str, Json] | None:
        return self._updated.get(row)

    def removal_of(self, row: Row) -> Removal:
        policy, visit = self.draft.leaving.get(row), self.progress.visit_of(row)
        if visit and visit.stack.address.stack_id == row.stack_id:
            policy = policy_of(self.state, row, visit.stack.specs[row.name].deletion_policy)
        catalog = self.run.config.catalog
        return decide_removal(self.state, row, catalog, self._action, policy, self.draft.leaving)

    async def settle_doubt(self, row: Row) -> None:
        if not actions.can_recover(class_of(self.run, row), row):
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
        is_new, is_changing = choice.is_new, choice.decision.op is not Op.KEEP
        for check in (distant_feed, missing_url) if self._checks_signals and is_changing else ():
            if reason := await check(self.run, node, desired, choice):
                self.refuse(node, reason, True)
        if (is_changing or choice.verdict.outdates) and not self._dry_run:
            await making_way.for_action(self, self.draft, node, desired, choice)
        if choice.current and desired.type.nested and (is_new or choice.restores):
            # It may be in the way of the new members, which are planned first.
            self.draft.leaving[choice.current] = node.spec.deletion_policy
        if choice.current and is_new and (choice.decision.certain or choice.decision.forcing):
            self.replaced.add(choice.current)
        node.after_create |= is_new
        if is_changing and not desired.type.nested:
            node.after_change |= not desired.type.cls.traits.effect_free
        is_unchanged = cache.is_unchanged(self.state, node, desired, choice)
        is_named = is_new and isinstance(desired.external_id, str)
        if is_named and desired.type.cls.traits.keeps_state:
            own = await Review(self, node, desired).canonical_id(desired.external_id)
            self._external_ids[desired.type.identity, own] = node
        if desired.type.nested:
            nested = NestedPlanner(self, self.converge, self.draft)
            value, step = await nested.plan(node, desired, choice, is_unchanged)
        else:
            value = self._plan_object(node, desired, choice)
            if self._checks_signals and is_new and desired.type.cls.traits.polls:
                value.feed_scope = await new_feed_scope(self.run, node, desired)
            if takes_url(desired.type.cls):
                value.lacks_url = not await self._has_url(node, desired, choice)
            if is_unchanged and value.row and choice.row and node.path not in self.watch:
                value.anchor, self.draft.unchanged[node.path] = choice.row.id, value
                return value
            step = step_for(node, desired, choice)
        if step.certain and (
            reason := restriction(node.stack.address.registry, [node.name], step.op)
        ):
            self.refuse(node, reason, True)
        if choice.row and choice.erases:
            step = step._replace(certain=step.certain and choice.verdict.certain)
            self.draft.check_protection(choice.row, "erased", step.certain)
        if self._action == Action.ADOPT and is_new and not desired.type.cls.traits.effect_free:
            node.report.error("the adopted data has no object for it", node.spec.locate())
        if step.op is not Op.KEEP or step.differences or node.path in self.watch:
            for row in filter(None, (choice.row, choice.current)):
                self.draft.step_of[row] = len(self.steps)
            self.draft.add(step, choice.current, desired)
            self.specs[node.path] = node.spec
        if node.path in self.edits.imports and is_imported_by_secret(desired.type.cls):
            self.secret_imports.add(node.path)
        if is_new and step.op is Op.CREATE:
            plugin = self.steps[-1].resolved_type
            self.created.append(MoveCandidate(node.path, plugin, desired.values))
        if step.op is not Op.KEEP:
            self._changed_members[node.stack][node.name] = step.certain
        self.draft.remove_others(node, choice, step)
        self.report_faults(node)
        return value

    async def _has_url(self, node: Node, desired: Desired, choice: Choice) -> bool:
        if choice.row and not choice.is_new:  # one that was adopted may have Heat's
            return bool(choice.row.signal_url or choice.row.index_keys)
        if await may_get_url(self.run):
            return True
        # Only a plan that may ask the cloud reads this, and only of a type that shows its URL.
        cls = desired.type.cls
        is_read = any(each.signal_url for each in cls.attributes.values())
        return (
            is_read
            and self.lookup_cache.online
            and await may_get_mailbox(self.run, node, cls, desired.values)
        )

    def _plan_object(self, node: Node, desired: Desired, choice: Choice) -> ObjectValue:
        """Return the value that dependants would read of a resource that is not a nested stack."""
        cls, row, op = desired.type.cls, choice.row, choice.decision.op
        inputs = desired.values, desired.secret
        is_noop = op is Op.UPDATE and not (
            choice.decision.changed or cls.implements("handle_update")
        )
        if row and op is Op.KEEP and node.after_change and _only_reads(cls):
            return ObjectValue(cls, row.physical_id, dict.fromkeys(cls.attributes, UNKNOWN), inputs)
        if row and (
            op is Op.KEEP or (is_noop and not (row.reclaimable or self.take_downs.of(row)))
        ):
            return ObjectValue(cls, row.physical_id, row.attributes, inputs, row, fresh=False)
        attributes = dict.fromkeys(cls.attributes, UNKNOWN)
        if self._predict and desired.external_id is None and cls.implements("predict"):
            with contextlib.suppress(NotYetKnown):
                attributes.update(build(cls, desired.values).predict())
        if self._predict:
            attributes.update(choice.verdict.attributes)
        if desired.external_id is not None:
            self._external_ids[desired.type.identity, str(desired.external_id)] = node
            return ObjectValue(cls, desired.external_id, attributes, inputs)
        if choice.is_new or not row:
            return ObjectValue(cls, UNKNOWN, attributes, inputs)
        self._updated[row] = desired.values
        self._updated_ids.add(row.physical_id)
        return ObjectValue(cls, row.physical_id or UNKNOWN, attributes, inputs)

    async def check_kept_scopes(self) -> None:
        """Check the scope of each row that stays, unless the ledger alone shows nothing to do.

        Otherwise a new object could be made in another place than the rest of its stack.
        """

        async def check(row: Row) -> bool:
            try:
                with only_exceptions():
                    await check_scope(self.run, row)
            except Exception as error:
                self.fail(self.unchecked[row], error)
            return True

        if self.unchecked and (self.steps or self.report.errors or self.run.has_read_live):
            await run_graph(dict.fromkeys(self.unchecked, ()), check, self.run)

    def finish(self) -> None:
        """List the last removals, and refuse one whose object is to become external."""
        self.draft.finish()
        for row in self.draft.leaving if self._external_ids else ():
            plugin, path = self.run.config.catalog.identity(row.plugin), self.state.path(row)
            node = self._external_ids.get((plugin, row.physical_id))
            if node and self.removal_of(row).destroys:
                message = f"its external_id is the object of {path}, which would be deleted"
                self.refuse(node, f"{message}; use {words('--move', pair(path, node.path))}", True)

    # Stacks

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
                    self.draft.remove(row, stack.address.certain, policy, may_move=may_move)
                    if not row.retired and not row.has_no_object:
                        changes[name] = stack.address.certain
        await self.visit_all(stack)
        return self._changed_members.pop(stack)


def _only_reads(cls: type[Resource]) -> bool:
    """Whether a type is a view of the world, so that what the plan changes may change it."""
    is_live = all(each.live for each in cls.attributes.values())
    return cls.traits.effect_free and cls.implements("read") and is_live


async def rows_to_replace(walk: Walk) -> Collection[Row]:
    """Return the rows that the rest of a walk would replace, as a dry run of it finds them."""
    run, root = walk.run, walk.progress.root
    if root is None:
        return ()
    planner = Planner(run, walk.goal, LookupCache(run, online=True), walk.edits, dry_run=True)
    planner.progress.root = root.fork()
    await planner.converge(planner.progress.root)
    return planner.replaced
