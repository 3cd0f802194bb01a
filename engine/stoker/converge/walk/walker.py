"""Visits a goal's definitions in dependency order, and decides what each resource needs.

The `Planner` and the `Applier` are both walks. They differ only in what they do with a decision.
Start with `Walk.visit` and `Walk.consider`.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import cast

from stoker.converge.plan import Edits, Op
from stoker.converge.resource.context import as_peer, peer_row
from stoker.converge.resource.plugins import check_scope, class_of
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.isolation import only_exceptions
from stoker.converge.runtime.scheduler import run_graph
from stoker.converge.runtime.secrets import redact, secrets_of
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
from stoker.converge.walk.desired import (
    Accepted,
    Node,
    bind,
    check_custom,
    check_definition,
    check_host_access,
    desired_state,
    resource_lookups,
)
from stoker.converge.walk.goal import Goal, ResolvedType, Unreadable
from stoker.converge.walk.implicit_edges import implied_edges, may_add_edges
from stoker.converge.walk.lookups import LookupCache, ResourceLookups
from stoker.converge.walk.progress import DecideAgain, Progress
from stoker.converge.walk.review import Review
from stoker.converge.walk.row_index import RowIndex
from stoker.converge.walk.stacks import (
    Evaluated,
    MemberStack,
    StackAddress,
    StackContext,
    TemplateStack,
    identity_of,
)
from stoker.converge.walk.values import NoSuchAttribute, OutputValue, Reader, ResourceValue
from stoker.errors import Location
from stoker.ledger.records import TEMPLATE, Row, new_id
from stoker.plugin import (
    UNKNOWN,
    Action,
    Before,
    Child,
    Existing,
    Json,
    Nested,
    NotYetKnown,
    Peer,
    Refused,
    Resource,
    Verdict,
)
from stoker.plugin.struct import build
from stoker.template import (
    EvaluationError,
    Facade,
    Identity,
    Registry,
    Report,
    Target,
    Template,
    Values,
    bind_parameters,
    instantiate,
)
from stoker.template.lossy_scalars import Span


class Walk(ABC):
    """The visit that a plan and its apply share. A subclass says what to do with each decision."""

    def __init__(
        self, run: RunContext, goal: Goal, lookup_cache: LookupCache, edits: Edits
    ) -> None:
        self.run, self.state, self.goal, self.lookup_cache = run, run.state, goal, lookup_cache
        self.edits, self.progress, self.index = edits, Progress(run), RowIndex(run)
        self.resources_left = run.config.limits.resources
        """The number of resources that the root stack may still gain."""
        self._edge_types: dict[tuple[Template, Registry], Mapping[str, type[Resource]]] = {}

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
                with contextlib.suppress(DecideAgain), only_exceptions():
                    value = await self.act(node, *await self.consider(node))
                    break
        except RunStopped:
            pass
        except Exception as error:
            value = self.fail(node, error)
        finally:
            self.end_visit(stack, name, value)
        if value:
            value.after_create, value.after_resize = node.after_create, node.after_resize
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
        if current is None:
            check_host_access(node, resolved)
        lookups = resource_lookups(self.lookup_cache, node, self.allows_missing(node))
        desired = await desired_state(self.goal, node, resolved, evaluated, lookups)
        self.report_faults(node)
        review = Review(self, node, desired)
        choice = await review.choose(current, retired)
        if lookups.recalled and choice.is_new:
            # A new object uses what its names mean now, and not the IDs that a row remembers.
            desired = await desired_state(self.goal, node, resolved, evaluated, lookups.afresh())
            self.report_faults(node)
            review = Review(self, node, desired)
        imported = self.edits.imports.get(node.path)
        if current and current.adopted is not None and not current.nested:
            choice = await imports.adopt(self.run, node, desired, current, review)
        elif desired.external_id is None and (imported or (current and current.external)):
            choice = await imports.take_over(self.run, node, desired, choice, imported, review)
        if choice.decision.op is not Op.KEEP:  # an unchanged resource is allowed to stay
            check_host_access(node, resolved)
        if choice.is_new:
            choice = await review.create(choice)
        return desired, choice

    async def resolve_type(self, node: Node) -> ResolvedType:
        try:
            target = self._target_of(node.stack, node.name, node.spec.type)
            return await self.goal.resolve_type(target)
        except EvaluationError as error:
            message, _, hint, _ = error.fault
            raise EvaluationError(message, node.spec.locate("type"), hint) from None

    def _target_of(self, stack: StackContext, name: str, type_name: str) -> Target:
        return stack.address.registry.resolve(type_name, name, stack.address.file, self.goal.files)

    async def _evaluate(self, node: Node, resolved: ResolvedType) -> Evaluated:
        """Evaluate the functions in a definition, and add any faults to the node's report."""
        stack, lenient = node.stack, resolved.cls.traits.ignores_properties

        def evaluate(reader: Reader) -> tuple[Evaluated, Report]:
            report = Report()
            return stack.evaluate(node.spec, reader, report, lenient), report

        evaluated, report = await evaluation.evaluate(
            self.run, stack, node.spec.heavy, evaluate, node.secrets
        )
        for fault in report.faults:
            node.report.add(fault)
        values = evaluated.properties, evaluated.metadata, evaluated.update_policy
        self._count_values(node.path, node.spec.type, *values)
        return evaluated

    def _count_values(self, path: str, *values: Json, earlier: int = 0) -> int:
        try:
            return self.goal.budget.count(path, *values, earlier=earlier)
        except TooMany:
            self.run.stopper.stop()
            raise

    async def _find_rows(self, node: Node, resolved: ResolvedType) -> tuple[Row | None, list[Row]]:
        """Return the node's current row, and the retired rows of the same plugin, last first.

        The current row is first checked for its scope and, if it is in doubt, given to
        `settle_doubt`.
        """
        current: Row | None = None
        retired: list[Row] = []
        for row in self.state.named(node.stack.address.stack_id, node.name):
            same_plugin = row.plugin == resolved.identity
            if not same_plugin or row.schema_version != resolved.cls.traits.schema_version:
                same_plugin = self.run.config.catalog.identity(row.plugin) == resolved.identity
                if same_plugin and resolved.identity != TEMPLATE:
                    class_of(self.run, row)  # this upgrades the row to the plugin's schema
            if not row.retired:
                current = row
            elif same_plugin and self.may_restore(row):
                retired.insert(0, row)
        if current:
            if current.scope and current.plugin == resolved.identity and self.lookup_cache.online:
                await check_scope(self.run, current)
            if current.in_doubt:
                await self.settle_doubt(current)
            elif current.stale:
                await self.read_again(current)
        return current, retired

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
                outputs[name] = OutputValue(value, output.description, "", secret)
            except EvaluationError as error:
                fault = error.fault._replace(message=redact(error.fault.message, secrets))
                report.add(fault._replace(warning=not isinstance(error, NoSuchAttribute)))
                outputs[name] = OutputValue(None, output.description, str(fault))
            size = self._count_values(stack.address.prefix, name, outputs[name], earlier=size)
        return outputs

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

    async def settle_doubt(self, row: Row) -> None:  # noqa: B027
        """Handle a row that is in doubt, before a decision is made for it."""

    async def read_again(self, row: Row) -> None:  # noqa: B027
        """Handle a stale row, before a decision is made for it."""

    def allows_missing(self, node: Node) -> bool:
        """Whether a name that is not found may be created before this resource is."""
        return False

    def is_rollback(self) -> bool:
        return self.state.stack.action == Action.ROLLBACK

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

    def refuse(self, node: Node, message: str, certain: bool) -> None:
        """Handle an action that is bound to fail or, if that is not `certain`, may."""
        raise Refused(message)

    def warn(self, message: str) -> None:  # noqa: B027
        """Add a warning to a plan."""

    def is_leaving(self, row: Row) -> bool:
        """Whether a visit has found that a row is to be removed or replaced."""
        return self.state.is_leaving(row)

    def managed(self, id_or_key: str) -> list[Peer]:
        """Return the stack's own objects that have an ID or hold a key."""
        return self.index.managed(self.is_leaving, id_or_key)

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

    # Opening stacks

    async def open_root(self, identity: Identity, report: Report) -> TemplateStack:
        """Parse the root template, bind its parameters, and return the stack to visit."""
        goal, environment = self.goal, self.goal.environment
        template = await goal.template(goal.revision.template)

        def locate(name: str) -> Location:
            if name in goal.revision.parameters:
                return Location()
            section = "parameters" if name in environment.parameters else "parameter_defaults"
            return environment.locate(section, name)

        def spans(name: str, is_given: bool) -> Sequence[Span]:
            if goal.revision.parameters.get(name) is not None:
                return ()
            section = "parameters" if is_given else "parameter_defaults"
            return environment.spans.get((section, name), ())

        defaults = environment.parameter_defaults
        given = self.root_parameters(template)
        values = bind_parameters(
            template,
            given,
            defaults,
            report,
            locate=locate,
            nested=False,
            secret=goal.revision.secret,
            spans=spans,
        )
        stack, lookups = (
            self.state.stack,
            ResourceLookups(self.lookup_cache, {}, allow_missing=False),
        )
        accepted = Accepted(stack.parameters, stack.secrets, self.is_rollback())
        await check_custom(values, lookups, report, accepted)
        address = StackAddress(
            "", self.state.stack.id, identity, environment.registry(goal.is_type), template.file
        )
        self.progress.root = root = await self._instantiate(address, template, values, None, report)
        return root

    def root_parameters(self, template: Template) -> Mapping[str, Json]:
        return self.goal.given

    async def open_child(
        self, node: Node, desired: Desired, child: Child, entry: Row | None
    ) -> StackContext:
        """Return a nested stack to visit. `entry` is None for one that a plan would create."""
        outer, limits = node.stack.address, self.run.config.limits
        if not node.certain and node.stack.is_within_template(desired.type.target.name):
            raise NotYetKnown  # whether the recursion ends depends on an unknown value
        if outer.depth >= limits.nesting:
            raise TooMany(
                f"{node.spec.type} is nested {limits.past('nesting')}",
                node.spec.locate("type"),
                "a template that uses itself needs a condition to end the descent",
            )
        name, stack_id = (entry.physical_name, entry.physical_id) if entry else (UNKNOWN, UNKNOWN)
        address = StackAddress(
            f"{node.path}/",
            entry.physical_id if entry else new_id(),
            identity_of(self.state.stack.namespace, name, stack_id),
            outer.registry.descend(node.name, desired.type.target),
            outer.file,
            outer.depth + 1,
            node.certain,
        )
        stack = await self._build_child(node, desired, child, address, entry)
        stack.parent, stack.entry = node.stack, entry
        stack.after_create, stack.after_resize = node.after_create, node.after_resize
        node.stack.children[node.name] = stack
        self.progress.note(node.stack, node.name)
        return stack

    async def _build_child(
        self, node: Node, desired: Desired, child: Child, address: StackAddress, entry: Row | None
    ) -> StackContext:
        """Build a nested stack from its template, or else from the members that its type gave."""
        template, values = desired.type.template, desired.parameters
        if child.template is not None:
            template = await self.goal.template(
                self.goal.files.locate(child.template, address.file)
            )
            given, locate = child.parameters, partial(node.spec.locate, "properties")
            evaluated = Evaluated(given, frozenset(given if desired.secret else ()))
            lookups = ResourceLookups(self.lookup_cache, {}, self.allows_missing(node))
            info = entry.stack_info if entry else {}
            secrets = [*info.get("given", {}).values()]
            accepted = Accepted(info.get("parameters", {}), secrets, self.is_rollback())
            values = await bind(
                self.goal,
                template,
                given,
                locate,
                node,
                lookups,
                evaluated,
                as_properties=False,
                accepted=accepted,
            )
        if template is None or values is None:
            self.count_resources(len(child.members), node.stack, node.name)
            secret = None if node.borrows else desired.secret
            return MemberStack(
                address,
                child.members,
                node.spec,
                secret,
                node.secrets,
                node.spans,
                self.goal.budget,
            )
        policy = node.spec.deletion_policy
        facade = Facade(
            desired.metadata, policy, desired.raw_update_policy, desired.secret_metadata
        )
        address = address._replace(file=template.file)
        return await self._instantiate(address, template, values, facade, node.report)

    async def _instantiate(
        self,
        address: StackAddress,
        template: Template,
        values: Values,
        facade: Facade | None,
        report: Report,
    ) -> TemplateStack:
        """Apply a template's conditions, count its resources, and add their implicit edges."""
        files, limits = self.goal.files, self.run.config.limits
        work = partial(
            instantiate, template, values, address.identity, facade, files, limits, report
        )
        instance = await off_loop(self.goal.is_slow(template.file), work)
        stack = TemplateStack(address, template, instance, values)
        self.count_resources(len(stack.specs), stack)
        # The members of a group share their definitions, so their types are resolved only once.
        key = template, address.registry
        is_shared = instance.resources is template.definitions
        if not is_shared or (classes := self._edge_types.get(key)) is None:
            classes = await self._find_edge_types(stack)
            if is_shared:
                self._edge_types[key] = classes
        if classes:
            stack.implied = await implied_edges(stack, classes, self.run.share.step)
        return stack

    async def _find_edge_types(self, stack: StackContext) -> Mapping[str, type[Resource]]:
        """Return, by name, the types of the resources that implicit edges may connect."""
        classes = {}
        for name, spec in stack.specs.items():
            try:
                cls = (await self.goal.resolve_type(self._target_of(stack, name, spec.type))).cls
            except (EvaluationError, Unreadable):
                continue  # its own visit reports it
            if may_add_edges(cls):
                classes[name] = cls
        may_have_edges = len(classes) > 1 and not all(
            issubclass(c, Nested) for c in classes.values()
        )
        return classes if may_have_edges else {}

    def count_resources(self, count: int, stack: StackContext, parent: str | None = None) -> None:
        """Count resources against the root stack's limit, and raise `TooMany` past it."""
        self.resources_left -= count
        if self.resources_left < 0:
            where = stack.specs[parent].locate() if parent else Location(stack.address.file)
            past = self.run.config.limits.past("resources")
            raise TooMany(f"the stack's resources go {past}", where)

    # What a nested stack's type is shown

    def before(self, node: Node, desired: Desired, entry: Row | None) -> Before:
        """Describe a nested stack's present state, for its type's `child` method."""
        members, old = {}, None
        if entry:
            if entry.adopted is not None:
                self._adopt_members(desired, entry)
            # `child` is never called for a template, so its members need not be listed.
            for name in () if desired.type.template else self.state.members(entry.physical_id):
                if (row := self.state.current(entry.physical_id, name)) and not row.has_no_object:
                    healthy = not (row.pending or row.unhealthy or row.vanished)
                    reference = row.reference or row.physical_id
                    members[name] = Existing(row.physical_id, reference, healthy, row.created)
            old = build(desired.type.cls, entry.properties) if entry.was_entered else None
        action = Action.UPDATE if entry and entry.pending != Action.CREATE else Action.CREATE
        data = storable(entry.data, "child") if entry and entry.data else {}
        peer = partial(self.peer, node)
        return Before(action, members, data, old, desired.update_policy, peer, self.resources_left)

    def _adopt_members(self, desired: Desired, entry: Row) -> None:
        """Let an adopted nested stack's type rebuild its data and rename its members."""
        exported, entry.adopted = entry.adopted, None
        if not exported:  # an export from stoker already has the right data and names
            members = dict(self.state.members(entry.physical_id))
            found = cast(Nested, build(desired.type.cls, desired.values)).adopt(list(members))
            entry.data = storable(found.data, "adopt")
            for name, new_name in found.names.items():
                self.state.amend(members[name][0], name=new_name)
        self.state.put(entry)

    def peer(self, node: Node, reference: str) -> Peer | None:
        """Find another resource by ID or reference. The node takes on that resource's secrets."""
        row = peer_row(self.run, reference)
        if row and (secrets := secrets_of(row)):
            node.borrows = True
            node.secrets.append(secrets)
        return as_peer(self.run, row) if row else None
