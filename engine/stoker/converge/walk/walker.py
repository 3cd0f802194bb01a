"""The one walk over a goal. A plan and its apply differ only in what they do with a decision."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import cast

from stoker.converge.plan import Op
from stoker.converge.resource.context import as_peer, peer_row
from stoker.converge.runtime.context import RunContext, storable
from stoker.converge.runtime.fairness import off_loop
from stoker.converge.runtime.scheduler import RunStopped, run_graph
from stoker.converge.runtime.secrets import redact, secrets_of
from stoker.converge.walk import evaluation, imports
from stoker.converge.walk.decide import Choice, Wanted, choose
from stoker.converge.walk.desired import (
    Node,
    bind,
    check_custom,
    check_definition,
    check_host_access,
    first_questions,
    want,
)
from stoker.converge.walk.goal import Goal, Kind, Unreadable
from stoker.converge.walk.implicit_edges import implied_edges, takes_part
from stoker.converge.walk.lookups import Oracle, Questions
from stoker.converge.walk.stacks import (
    Level,
    MemberLevel,
    Place,
    TemplateLevel,
    Written,
    identity_of,
)
from stoker.converge.walk.values import NoSuchAttribute, Outcome, Reader, Subject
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
    Resource,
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
from stoker.template.misreads import Span


class Walk(ABC):
    """Visits each definition once those that it requires are done, and decides what it needs."""

    def __init__(
        self, run: RunContext, goal: Goal, oracle: Oracle, imports: Mapping[str, str]
    ) -> None:
        self.run, self.state, self.goal, self.oracle = run, run.state, goal, oracle
        self.imports = imports
        self.room = run.config.limits.resources
        """How many more resources the root stack may hold."""
        self._linked: dict[tuple[Template, Registry], Mapping[str, type[Resource]]] = {}

    @abstractmethod
    async def act(self, node: Node, wanted: Wanted, choice: Choice) -> Subject | None:
        """Do what was decided. Returns the resource as others will read it; None if it failed."""

    @abstractmethod
    def fail(self, node: Node, error: Exception) -> Subject | None:
        """Deal with an error in a visit."""

    @abstractmethod
    def vet(self, node: Node) -> None:
        """Deal with the faults that a visit has found so far."""

    async def settle_doubt(self, row: Row) -> None:  # noqa: B027
        """Called before a row in doubt is decided on."""

    def is_patient(self, node: Node) -> bool:
        """Whether a name that is missing now may be there when the resource's turn comes."""
        return False

    # Stacks

    async def open_root(self, identity: Identity, report: Report) -> TemplateLevel:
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
            template, given, defaults, report, locate=locate, nested=False, spans=spans
        )
        await check_custom(values, Questions(self.oracle, {}, patient=False), report)
        place = Place(
            "", self.state.stack.id, identity, environment.registry(goal.is_type), template.file
        )
        return await self._instantiate(place, template, values, None, report)

    def root_parameters(self, template: Template) -> Mapping[str, Json]:
        return self.goal.given

    async def open_child(
        self, node: Node, wanted: Wanted, child: Child, entry: Row | None
    ) -> Level:
        """The level of a nested stack. With no entry, it is one that a plan would create."""
        outer, limits = node.level.place, self.run.config.limits
        if not node.certain and node.level.lies_in(wanted.kind.target.name):
            raise NotYetKnown  # only values that are yet to come can end this descent
        if outer.depth >= limits.nesting:
            raise TooMany(
                f"{node.spec.type} is nested {limits.past('nesting')}",
                node.spec.locate("type"),
                "a template that uses itself needs a condition to end the descent",
            )
        name, stack_id = (entry.physical_name, entry.physical_id) if entry else (UNKNOWN, UNKNOWN)
        place = Place(
            f"{node.path}/",
            entry.physical_id if entry else new_id(),
            identity_of(self.state.stack.namespace, name, stack_id),
            outer.registry.descend(node.name, wanted.kind.target),
            outer.file,
            outer.depth + 1,
            node.certain,
        )
        level = await self._fill(node, wanted, child, place)
        level.parent, level.entry, level.marked = node.level, entry, node.marked
        return level

    async def _fill(self, node: Node, wanted: Wanted, child: Child, place: Place) -> Level:
        template, values = wanted.kind.template, wanted.parameters
        if child.template is not None:
            template = await self.goal.template(self.goal.files.locate(child.template, place.file))
            given, locate = child.parameters, partial(node.spec.locate, "properties")
            written = Written(given, frozenset(given if wanted.secret else ()))
            questions = Questions(self.oracle, {}, self.is_patient(node))
            values = await bind(
                self.goal, template, given, locate, node, questions, written, as_properties=False
            )
        if template is None or values is None:
            self.make_room(len(child.members), node.level, node.name)
            if any(member.type is UNKNOWN for member in child.members.values()):  # type: ignore[comparison-overlap]
                raise NotYetKnown
            secret = None if node.borrows else wanted.secret
            return MemberLevel(place, child.members, node.spec, secret, node.secrets, node.spans)
        policy = node.spec.deletion_policy
        facade = Facade(wanted.metadata, policy, wanted.raw_update_policy, wanted.secret_metadata)
        place = place._replace(file=template.file)
        return await self._instantiate(place, template, values, facade, node.report)

    async def _instantiate(
        self,
        place: Place,
        template: Template,
        values: Values,
        facade: Facade | None,
        report: Report,
    ) -> TemplateLevel:
        files, limits = self.goal.files, self.run.config.limits
        work = partial(instantiate, template, values, place.identity, facade, files, limits, report)
        instance = await off_loop(self.goal.is_slow(template.file), work)
        level = TemplateLevel(place, template, instance, values)
        self.make_room(len(level.specs), level)
        # The members of a group share their definitions, and so the answer.
        key = template, place.registry
        is_shared = instance.resources is template.definitions
        if not is_shared or (classes := self._linked.get(key)) is None:
            classes = await self._linked_types(level)
            if is_shared:
                self._linked[key] = classes
        if classes:
            level.implied = await implied_edges(level, classes, self.run.share.step)
        return level

    async def _linked_types(self, level: Level) -> Mapping[str, type[Resource]]:
        """The resources among which types may add edges."""
        classes = {}
        for name, spec in level.specs.items():
            try:
                cls = (await self.goal.kind(self._target(level, name, spec.type))).cls
            except (EvaluationError, Unreadable):
                continue  # its own visit reports it
            if takes_part(cls):
                classes[name] = cls
        may_link = len(classes) > 1 and not all(issubclass(c, Nested) for c in classes.values())
        return classes if may_link else {}

    def make_room(self, count: int, level: Level, holder: str | None = None) -> None:
        self.room -= count
        if self.room < 0:
            where = level.specs[holder].locate() if holder else Location(level.place.file)
            past = self.run.config.limits.past("resources")
            raise TooMany(f"the stack's resources go {past}", where)

    def before(self, node: Node, wanted: Wanted, entry: Row | None) -> Before:
        """A nested stack as its type's `child` is shown it."""
        members, old = {}, None
        if entry:
            if entry.adopted is not None:
                self._adopt_members(wanted, entry)
            # A template is not asked for its members, so it need not be shown them.
            for name in () if wanted.kind.template else self.state.members(entry.physical_id):
                if (row := self.state.current(entry.physical_id, name)) and not row.has_no_object:
                    healthy = not (row.pending or row.unhealthy or row.vanished)
                    reference = row.reference or row.physical_id
                    members[name] = Existing(row.physical_id, reference, healthy, row.created)
            old = build(wanted.kind.cls, entry.properties) if entry.called else None
        action = Action.UPDATE if entry and entry.pending != Action.CREATE else Action.CREATE
        data = storable(entry.data, "child") if entry and entry.data else {}
        peer = partial(self.peer, node)
        return Before(action, members, data, old, wanted.update_policy, peer, self.room)

    def _adopt_members(self, wanted: Wanted, entry: Row) -> None:
        carried, entry.adopted = entry.adopted, None
        if not carried:  # another stoker's data says all that there is to say
            members = dict(self.state.members(entry.physical_id))
            found = cast(Nested, build(wanted.kind.cls, wanted.values)).adopt(list(members))
            entry.data = storable(found.data, "adopt")
            for name, new_name in found.names.items():
                self.state.amend(members[name][0], name=new_name)
        self.state.put(entry)

    def peer(self, node: Node, reference: str) -> Peer | None:
        row = peer_row(self.run, reference)
        if row and (secrets := secrets_of(row)):
            node.borrows = True
            node.secrets.append(secrets)
        return as_peer(self.run, row) if row else None

    async def visit_all(self, level: Level, names: Iterable[str] | None = None) -> bool:
        """Visit those of the names that are not done yet. Returns whether all succeeded."""
        todo = level.specs if names is None else names
        graph = {name: level.requires(name) for name in todo if name not in level.subjects}
        visit = partial(self.visit, level)
        return await run_graph(graph, visit, self.run.share, waits=self.oracle.online)

    async def outputs(self, level: Level, report: Report) -> dict[str, Outcome]:
        if not isinstance(level, TemplateLevel):
            return {}
        outcomes = {}
        for name, output in level.instance.outputs.items():
            evaluate, secrets = partial(level.instance.evaluate, output.value), [level.secrets]
            try:
                value, secret = await evaluation.evaluate(
                    self.run, level, output.heavy, evaluate, secrets
                )
                outcomes[name] = Outcome(value, output.description, "", secret)
            except EvaluationError as error:
                fault = error.fault._replace(message=redact(error.fault.message, secrets))
                report.add(fault._replace(warning=not isinstance(error, NoSuchAttribute)))
                outcomes[name] = Outcome(None, output.description, str(fault))
        return outcomes

    # Resources

    async def visit(self, level: Level, name: str) -> bool:
        node = Node(level, name)
        try:
            subject = await self.act(node, *await self.consider(node))
        except RunStopped:
            return False
        except Exception as error:
            subject = self.fail(node, error)
        if subject is None:
            return False
        subject.marked |= node.marked
        level.subjects[name] = subject
        return True

    def _target(self, level: Level, name: str, type_name: str) -> Target:
        return level.place.registry.resolve(type_name, name, level.place.file, self.goal.files)

    async def kind(self, node: Node) -> Kind:
        try:
            return await self.goal.kind(self._target(node.level, node.name, node.spec.type))
        except EvaluationError as error:
            message, _, hint, _ = error.fault
            raise EvaluationError(message, node.spec.locate("type"), hint) from None

    async def consider(self, node: Node) -> tuple[Wanted, Choice]:
        kind = await self.kind(node)
        check_definition(node, kind)
        written = await self._written(node, kind)
        current, retired = await self._rows(node, kind)
        if current is None:
            check_host_access(node, kind)
        questions = first_questions(self.oracle, node, self.is_patient(node))
        wanted = await want(self.goal, node, kind, written, questions)
        self.vet(node)
        choice = choose(current, retired, wanted)
        if questions.recalled and choice.is_new:
            wanted = await want(self.goal, node, kind, written, questions.afresh())
            self.vet(node)
        imported = self.imports.get(node.path)
        if current and current.adopted is not None and not current.nested:
            choice = await imports.adopt(self.run, node, wanted, current)
        elif wanted.external_id is None and (imported or (current and current.external)):
            choice = await imports.take_over(self.run, node, wanted, choice, imported)
        if choice.decision.op is not Op.KEEP:  # what a stack has already may stay as it is
            check_host_access(node, kind)
        return wanted, choice

    async def _written(self, node: Node, kind: Kind) -> Written:
        level, lenient = node.level, kind.cls.traits.ignores_properties

        def evaluate(reader: Reader) -> tuple[Written, Report]:
            report = Report()
            return level.evaluate(node.spec, reader, report, lenient), report

        written, report = await evaluation.evaluate(
            self.run, level, node.spec.heavy, evaluate, node.secrets
        )
        for fault in report.faults:
            node.report.add(fault)
        return written

    async def _rows(self, node: Node, kind: Kind) -> tuple[Row | None, list[Row]]:
        """The current row of the node's name, and the retired ones of its plugin."""
        current: Row | None = None
        retired: list[Row] = []
        for row in self.state.named(node.level.place.stack_id, node.name):
            is_kin = row.plugin == kind.identity
            if not is_kin or row.schema_version != kind.cls.traits.schema_version:
                is_kin = self.run.config.catalog.identity(row.plugin) == kind.identity
                if is_kin and kind.identity != TEMPLATE:
                    self.run.class_of(row)  # which brings it up to date
            if not row.retired:
                current = row
            elif is_kin:
                retired.insert(0, row)
        if current:
            if current.scope and current.plugin == kind.identity and self.oracle.online:
                await self.run.check_scope(current)
            if current.doubt:
                await self.settle_doubt(current)
        return current, retired


class TooMany(EvaluationError):
    """The stack is past a limit on its size, so the walk cannot go on."""
