"""Visits a goal's definitions in dependency order, and decides what each resource needs.

The `Planner` and the `Applier` are both walks. They differ only in what they do with a decision.
Start with `Walk.visit` and `Walk.consider`.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import partial

from stoker.converge.plan import Edits, Op
from stoker.converge.resource.plugins import is_made_by
from stoker.converge.resource.preflight import NO_VERDICT
from stoker.converge.resource.scopes import WrongScope, check_scope
from stoker.converge.resource.signal_urls import record_url
from stoker.converge.runtime.context import RunContext
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.secrets import redact
from stoker.converge.runtime.stopping import RunStopped
from stoker.converge.walk import evaluation, imports
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.decide import (
    Choice,
    Decision,
    Desired,
    Removal,
    decide,
    decide_removal,
)
from stoker.converge.walk.defaults import explicit_paths, keep_defaults
from stoker.converge.walk.desired import (
    Node,
    check_definition,
    check_host_access,
    desired_state,
    resource_lookups,
)
from stoker.converge.walk.goal import Goal, ResolvedType
from stoker.converge.walk.lookups import LookupCache
from stoker.converge.walk.opener import StackOpener
from stoker.converge.walk.other_stacks import check_not_made_again
from stoker.converge.walk.progress import DecideAgain
from stoker.converge.walk.restoring import with_copy
from stoker.converge.walk.review import Review
from stoker.converge.walk.row_index import RowIndex
from stoker.converge.walk.stacks import (
    EvaluatedSpec,
    StackContext,
    TemplateStack,
)
from stoker.converge.walk.values import NoSuchAttribute, OutputValue, Reader, ResourceValue
from stoker.ledger.records import Row
from stoker.plugin import (
    Action,
    Json,
    Peer,
    Refused,
    Verdict,
)
from stoker.plugin.schema import Path
from stoker.template import (
    EvaluationError,
    Report,
)


class Walk(StackOpener, ABC):
    """The visit that a plan and its apply share. A subclass says what to do with each decision."""

    def __init__(
        self, run: RunContext, goal: Goal, lookup_cache: LookupCache, edits: Edits
    ) -> None:
        super().__init__(run, goal, lookup_cache)
        self.edits, self.index = edits, RowIndex(run)
        lookup_cache.awaits_visit = self.progress.awaits_visit
        self._to_replace: Collection[Row] | None = None
        self.unchecked: dict[Row, Node] = {}
        """The rows whose scope a plan has put off checking, since that may take a login."""

    # Visiting resources

    async def visit_all(self, stack: StackContext, names: Iterable[str] | None = None) -> bool:
        """Visit the named definitions, or all, that are not done. Return whether all succeeded."""
        todo = stack.specs if names is None else names
        graph = {name: stack.requires(name) for name in todo if name not in stack.resources}
        stack.batch = () if names is None else graph
        visit = partial(self.visit, stack)
        return await run_graph(graph, visit, self.run, waits=self.lookup_cache.online)

    async def visit(self, stack: StackContext, name: str) -> bool:
        """Decide for one resource, act on that, and keep its value. Return whether it succeeded."""
        node, value = Node(stack, name), None
        try:
            while True:
                try:
                    with only_exceptions():
                        value = await self.act(node, *await self.consider(node))
                    break
                except DecideAgain:
                    pass
        except RunStopped:
            pass
        except Exception as error:
            value = self.fail(node, error)
        finally:
            self.end_visit(stack, name, value)
        if value:
            value.follow([node])
        return value is not None

    def end_visit(self, stack: StackContext, name: str, value: ResourceValue | None) -> None:
        if value is None:
            stack.failed.add(name)
        else:
            stack.resources[name] = value
        stack.children.pop(name, None)
        self.progress.note(stack, name)

    async def consider(self, node: Node) -> tuple[Desired, Choice]:
        """Turn a definition into what is desired, and choose what to do about it.

        The properties are evaluated and checked, the names in them are resolved to IDs, and
        `choose` compares the result with the resource's rows. The `Review` asks the type about it.
        """
        resolved = await self.resolve_type(node)
        check_definition(node, resolved)
        evaluated = await self._evaluate(node, resolved)
        current, retired = await self._find_rows(node, resolved)
        no_login = await self._check_current(node, current, resolved) if current else None
        if current is None:
            check_host_access(node, resolved)
        if node.path in self.state.stack.moved_out and (not current or current.has_no_object):
            check_not_made_again(self.state.stack, node.path, self.goal.id)
        lookups = resource_lookups(self.lookup_cache, node, self.allows_missing(node))
        desired = await desired_state(self.goal, node, resolved, evaluated, lookups)
        wanted = desired
        node.explicit = explicit_paths(self.state.stack, self.goal, evaluated.properties, desired)
        if current:
            desired = keep_defaults(
                self.state, self.goal, node, evaluated.properties, desired, current
            )
        self.report_faults(node)
        copy = self.edits.restore.get(node.path)
        if current and current in self.unchecked:
            await self._check_scope_if_changed(current, with_copy(desired, current, copy))
        choice = await Review(self, node, desired).choose(current, retired)
        desired = with_copy(desired, choice.row, copy)
        if choice.is_new and (lookups.recalled or desired is not wanted):
            # A new object gets today's defaults, and what its names mean now.
            desired = await desired_state(self.goal, node, resolved, evaluated, lookups.afresh())
            desired = with_copy(desired, None, copy)._replace(restoring=frozenset())
            self.report_faults(node)
        review = Review(self, node, desired)
        imported = self.edits.imports.get(node.path)
        if current and current.adopted is not None and not current.nested:
            choice = await imports.adopt(self.run, node, desired, current, review)
        elif desired.external_id is None and (imported or (current and current.external)):
            choice = await imports.take_over(self.run, node, desired, choice, imported, review)
        if choice.decision.op is not Op.KEEP:  # an unchanged resource is allowed to stay
            check_host_access(node, resolved)
            if no_login:
                raise no_login
        if choice.is_new:
            choice = await review.create(choice)
        elif choice.row and choice.decision.op is not Op.IMPORT:
            if choice.row.signal_key:
                is_changing = choice.decision.op is not Op.KEEP
                await record_url(self.run, choice.row, is_changing=is_changing)
            if current and choice.restores:
                choice = await review.restore(choice)
        if choice.row and choice.decision.changed and choice.row.plugin == resolved.identity:
            self.lookup_cache.note_update(choice.row, resolved.cls, desired.values)
        return desired, choice

    async def resolve_type(self, node: Node) -> ResolvedType:
        try:
            target = self._target_of(node.stack, node.name, node.spec.type)
            row = self.state.visible_row(node.stack.address.stack_id, node.name)
            stays = row and not (row.has_no_object or row.unhealthy or row.vanished)
            return await self.goal.resolve_type(target, row.provider if row and stays else "")
        except EvaluationError as error:
            message, _, hint, _ = error.fault
            raise EvaluationError(message, node.spec.locate("type"), hint) from None

    async def _evaluate(self, node: Node, resolved: ResolvedType) -> EvaluatedSpec:
        """Evaluate the functions in a definition, and add any faults to the node's report."""
        stack, lenient = node.stack, resolved.cls.traits.ignores_properties

        def evaluate(reader: Reader) -> tuple[EvaluatedSpec, Report]:
            report, node.missing_urls = Report(), reader.trace.missing_urls
            return stack.evaluate(node.spec, reader, report, lenient), report

        evaluated, report = await evaluation.evaluate(
            self.run, stack, node.spec.heavy, evaluate, node.secrets
        )
        for fault in report.faults:
            node.report.add(fault)
        values = evaluated.properties, evaluated.metadata, evaluated.update_policy
        self._count_values(node.path, node.spec.type, *filter(None, values))
        return evaluated

    def _count_values(self, path: str, *values: Json, earlier: int = 0) -> int:
        try:
            return self.goal.budget.count(path, *values, earlier=earlier)
        except TooMany:
            self.run.stopper.stop()
            raise

    async def _find_rows(self, node: Node, resolved: ResolvedType) -> tuple[Row | None, list[Row]]:
        """Return the node's current row, and the retired rows of the same plugin, last first."""
        current: Row | None = None
        retired: list[Row] = []
        for row in self.state.named(node.stack.address.stack_id, node.name):
            same_plugin = is_made_by(self.run, row, resolved.identity, resolved.provider)
            if not row.retired:
                current = row
            elif same_plugin and self.may_restore(row):
                retired.insert(0, row)
        return current, retired

    async def _check_current(self, node: Node, row: Row, resolved: ResolvedType) -> Refused | None:
        """Check a row's scope, and settle any doubt about it, before it is decided on.

        A run that cannot log in, as after a restart, still needs nothing of a row that it keeps. So
        that refusal is returned, for the caller to raise if the row is to change.
        """
        has_scope = row.scope and row.plugin == resolved.identity and self.lookup_cache.online
        needs_check = has_scope and row.token not in self.state.stack.arrived  # it is only kept
        if needs_check and not (self.run.id or row.pending or row.stale):
            self.unchecked[row] = node
        elif needs_check:
            try:
                await check_scope(self.run, row)
            except Refused as error:
                if isinstance(error, WrongScope) or row.pending or row.stale:
                    raise
                return error
        if row.in_doubt:
            await self.settle_doubt(row)
        elif row.stale:
            await self.read_again(row)
        return None

    async def _check_scope_if_changed(self, row: Row, desired: Desired) -> None:
        """A type is asked about a change only in the right scope."""
        if self.decide(row, desired, NO_VERDICT).op is not Op.KEEP:
            del self.unchecked[row]
            await check_scope(self.run, row)

    async def outputs(self, stack: StackContext, report: Report) -> dict[str, OutputValue]:
        """Evaluate a stack's outputs. One that fails holds its error, which is also reported."""
        if not isinstance(stack, TemplateStack):
            return {}
        outputs, size = {}, 0
        for name, output in stack.instance.outputs.items():
            evaluate, secrets = partial(stack.instance.evaluate, output.value), [stack.secrets]
            try:
                value, secret = await evaluation.evaluate(
                    self.run, stack, output.heavy, evaluate, secrets
                )
                outputs[name] = OutputValue.of(value, output.description, secret)
            except EvaluationError as error:
                fault = error.fault._replace(message=redact(error.fault.message, secrets))
                report.add(fault._replace(warning=not isinstance(error, NoSuchAttribute)))
                outputs[name] = OutputValue(None, output.description, str(fault))
            size = self._count_values(stack.address.prefix, name, outputs[name], earlier=size)
        return outputs

    async def will_replace(self, row: Row) -> bool:
        """Whether a visit that is yet to come is going to replace a row, or its nested stack."""
        async with self.run.config.locks.enter((self, "dry run")):
            if self._to_replace is None:
                self._to_replace = await self.find_replaced()
        return any(each in self._to_replace for each in (row, *self.state.ancestors(row)))

    # What a plan and an apply do differently

    @abstractmethod
    async def act(self, node: Node, desired: Desired, choice: Choice) -> ResourceValue | None:
        """Act on a decision. Return the value that dependants read, or None on failure."""

    @abstractmethod
    def fail(self, node: Node, error: Exception) -> ResourceValue | None:
        """Handle an error in a visit. Return a value if dependants are still to be visited."""

    @abstractmethod
    def report_faults(self, node: Node) -> None:
        """Report the faults in the node's report. A subclass may raise to end the visit."""

    async def settle_doubt(self, row: Row) -> None:
        """Handle a row that is in doubt, before a decision is made for it."""

    async def read_again(self, row: Row) -> None:
        """Handle a stale row, before a decision is made for it."""

    async def find_replaced(self) -> Collection[Row]:
        """Return the rows that the rest of the walk would replace."""
        return ()

    def may_restore(self, row: Row) -> bool:
        """Whether a retired row may become current again."""
        return True

    def decide(self, row: Row | None, desired: Desired, verdict: Verdict) -> Decision:
        """Decide for one row. A plan adds the effect of the take-downs that it has listed."""
        return decide(row, desired, verdict)

    def asks(self, node: Node, action: Action) -> bool:
        """Whether a node's type is to be asked about an action."""
        return self.lookup_cache.online

    def tolerating_outage(
        self, path: str, secrets: Json = None
    ) -> contextlib.AbstractContextManager[None]:
        """Return a context for asking a type. In a plan, it turns an outage into a warning."""
        return contextlib.nullcontext()

    def refuse(self, node: Node, message: str, certain: bool, at: Path = ()) -> None:
        """Handle an action that is bound to fail or, if that is not `certain`, may.

        `at` is the part of the definition that is to blame.
        """
        raise Refused(message)

    def warn(self, message: str) -> None:
        """Add a warning to a plan."""

    def is_leaving(self, row: Row) -> bool:
        """Whether a visit has found that a row is to be removed or replaced."""
        return self.state.is_leaving(row)

    def managed(self, stack_id: str, id_or_key: str) -> list[Peer]:
        """Return the stack's own objects that have an ID or hold a key."""
        return self.index.managed(self.is_leaving, stack_id, id_or_key)

    def is_deleted(self, row: Row) -> bool:
        """Whether a row has been deleted, or in a plan would have been by now."""
        return not self.state.has(row)

    def planned_values(self, row: Row) -> Mapping[str, Json] | None:
        """In a plan, return the properties to which a row would have been updated by now."""
        return None

    def note_vanished(self, row: Row) -> None:
        """Record that an update has found its object gone, so that it is made again."""
        row.vanished = True
        self.state.put(row)
        message = "has vanished; use --refresh to find out whether others have too"
        self.run.status.note(row, f"it {message}", "warning")
        self.warn(f"{self.state.path(row)} {message}")

    def removal_of(self, row: Row) -> Removal:
        """Return the fate that a row would have if it were removed now."""
        return decide_removal(self.state, row, self.run.config.catalog, self.run.stack.action)
