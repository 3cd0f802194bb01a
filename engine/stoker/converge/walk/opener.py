"""Opens the stacks of a walk: binds their parameters, applies their conditions, adds edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import cast

from stoker.converge.resource.context import as_peer, peer_row
from stoker.converge.resource.scopes import session_of, session_within
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.secrets import secrets_of
from stoker.converge.walk.budget import TooMany
from stoker.converge.walk.decide import (
    Desired,
)
from stoker.converge.walk.desired import (
    Accepted,
    Node,
    bind,
    check_custom,
)
from stoker.converge.walk.goal import Goal, Unreadable
from stoker.converge.walk.implicit_edges import implied_edges, may_add_edges
from stoker.converge.walk.lookups import LookupCache, ResourceLookups
from stoker.converge.walk.progress import Progress
from stoker.converge.walk.stacks import (
    EvaluatedSpec,
    MemberStack,
    StackAddress,
    StackContext,
    TemplateStack,
    identity_of,
)
from stoker.errors import Location
from stoker.ledger.records import Row, new_id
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
    Resource,
)
from stoker.plugin.struct import build
from stoker.secrecy import Sources, by_name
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


class StackOpener:
    """The part of a `Walk` that turns the goal, or a nested resource, into a stack to visit."""

    def __init__(self, run: RunContext, goal: Goal, lookup_cache: LookupCache) -> None:
        self.run, self.state, self.goal, self.lookup_cache = run, run.state, goal, lookup_cache
        self.progress = Progress(run)
        self.resources_left = run.config.limits.resources
        """The number of resources that the root stack may still gain."""
        self._edge_types: dict[tuple[Template, Registry], Mapping[str, type[Resource]]] = {}

    def allows_missing(self, node: Node) -> bool:
        """Whether a name that is not found may be created before this resource is."""
        return False

    def is_rollback(self) -> bool:
        return self.state.stack.action == Action.ROLLBACK

    def _target_of(self, stack: StackContext, name: str, type_name: str) -> Target:
        return stack.address.registry.resolve(type_name, name, stack.address.file, self.goal.files)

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
            secret=dict.fromkeys(goal.revision.secret, True),
            spans=spans,
        )
        stack, lookups = (
            self.state.stack,
            ResourceLookups(self.lookup_cache, self.state.stack.id, {}, allow_missing=False),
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
        session = session_of(self.run, outer.stack_id)
        if not desired.type.template:
            session = session_within(session, build(desired.type.cls, desired.values))
        self.run.sessions[address.stack_id] = session
        stack = await self._build_child(node, desired, child, address, entry)
        stack.parent, stack.entry, stack.after = node.stack, entry, node.after
        stack.follow([node])
        node.stack.children[node.name] = stack
        self.progress.note(node.stack, node.name)
        return stack

    async def _build_child(
        self, node: Node, desired: Desired, child: Child, address: StackAddress, entry: Row | None
    ) -> StackContext:
        """Build a nested stack from its template, or else from the members that its type gave."""
        template, values = desired.type.template, desired.parameters
        sources = [(desired.values, desired.secret), *node.borrows]
        if (file := self._file_of(node, desired, child)) is not None:
            template = await self.goal.template(file)
            given, locate = child.parameters, partial(node.spec.locate, "properties")
            evaluated = EvaluatedSpec(given, by_name(Sources(sources).secrecy_of(given), given))
            lookups = ResourceLookups(
                self.lookup_cache, address.stack_id, {}, self.allows_missing(node)
            )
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
            return MemberStack(
                address,
                child.members,
                node.spec,
                sources,
                node.secrets,
                node.spans,
                self.goal.budget,
            )
        policy = node.spec.deletion_policy
        secrecy = desired.secret_metadata, desired.secret_policy
        facade = Facade(desired.metadata, policy, desired.raw_update_policy, *secrecy)
        address = address._replace(file=template.file)
        return await self._instantiate(address, template, values, facade, node.report)

    def _file_of(self, node: Node, desired: Desired, child: Child) -> str | None:
        """Return the name of the template, if any, that a nested stack's type has asked for."""
        outer, text = node.stack.address.file, child.template_text
        if text is None:
            return None if child.template is None else self.goal.files.locate(child.template, outer)
        if Sources([(desired.values, desired.secret)]).secrecy_of(text):
            raise EvaluationError(
                "its template holds a secret, which its resources would show",
                node.spec.locate("properties"),
                "pass the secret as one of its parameters",
            )
        return self.goal.file_with(text, outer, node.name)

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
            classes = await self.find_edge_types(stack)
            if is_shared:
                self._edge_types[key] = classes
        if classes:
            stack.implied = await implied_edges(stack, classes, self.run.share.step)
        return stack

    async def find_edge_types(self, stack: StackContext) -> Mapping[str, type[Resource]]:
        """Return, by name, the types of the resources that implicit edges may connect."""
        classes: dict[str, type[Resource]] = {}
        by_target: dict[Target, type[Resource] | None] = {}
        for name, spec in stack.specs.items():
            try:
                if (target := self._target_of(stack, name, spec.type)) not in by_target:
                    found = (await self.goal.resolve_type(target)).cls
                    by_target[target] = found if may_add_edges(found) else None
            except (EvaluationError, Unreadable):
                continue  # its own visit reports it
            if cls := by_target[target]:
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
        if not entry.adopted:  # an export from stoker already has the right data and names
            members = dict(self.state.members(entry.physical_id))
            found = cast(Nested, build(desired.type.cls, desired.values)).adopt(list(members))
            entry.data = storable(found.data, "adopt")
            for name, new_name in found.names.items():
                self.state.amend(members[name][0], name=new_name)
        entry.adopted = None
        self.state.put(entry)

    def peer(self, node: Node, reference: str) -> Peer | None:
        """Find another resource by ID or reference. The node takes on that resource's secrets."""
        row = peer_row(self.run, node.stack.address.stack_id, reference)
        if row and (secrets := secrets_of(row)):
            node.borrows += [(row.properties, row.secrecy), (secrets, True)]
            node.secrets.append(secrets)
        return as_peer(self.run, row) if row else None
