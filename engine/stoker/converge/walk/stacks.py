"""Holds one root or nested stack during a walk: its definitions and its finished resources."""

import copy
import graphlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, Self
from urllib.parse import quote

from stoker.converge.runtime.secrets import IndexedSecrets, reveals
from stoker.converge.walk.budget import ValueBudget
from stoker.converge.walk.values import Ordered, Reader, ResourceValue
from stoker.errors import Location
from stoker.ledger.records import Row
from stoker.plugin import UNKNOWN, Invalid, Json, Member, NotYetKnown, dig
from stoker.plugin.values import same
from stoker.secrecy import Secrecy, Secrets, Sources, at, converted, mask, secret_parts
from stoker.template import EvaluationError, Identity, Instance, Registry, Report, Template, Values
from stoker.template.lossy_scalars import Span
from stoker.template.source import is_remote


class Spec(Protocol):
    """One resource's definition, whether a template wrote it or a group made it."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def certain(self) -> bool: ...
    @property
    def heavy(self) -> bool: ...
    @property
    def requires(self) -> Sequence[str]: ...
    @property
    def deletion_policy(self) -> Json: ...
    @property
    def external_id(self) -> Json: ...

    def locate(self, *path: str | int) -> Location: ...

    def span(self, *path: str | int) -> Span: ...


class EvaluatedSpec(NamedTuple):
    """A definition's values, after its functions have been evaluated."""

    properties: Json
    secret: Secrets = {}
    metadata: Json = {}
    secret_metadata: Secrecy = False
    update_policy: Json = None
    spans: Mapping[str, Sequence[Span]] = {}
    """For each property, the places in the source that its functions have read."""
    secret_policy: Secrecy = False

    def __repr__(self) -> str:
        return "EvaluatedSpec(...)"


class StackAddress(NamedTuple):
    """Where a stack is within its root stack."""

    prefix: str
    """The path of its parent resource and a slash. It is empty for the root stack."""
    stack_id: str
    """The ID that its rows have, or would have."""
    identity: Identity
    registry: Registry
    file: str
    """The file against which relative file names are resolved."""
    depth: int = 0
    certain: bool = True
    """False if a plan cannot tell whether the stack will exist."""


def identity_of(namespace: str, name: Json, stack_id: Json) -> Identity:
    """Build a stack's pseudo-parameters. In a plan, its name and ID may be `UNKNOWN`."""
    if stack_id is UNKNOWN:
        return Identity(name, UNKNOWN, namespace, UNKNOWN)
    project, quoted = quote(namespace, safe=""), quote(name, safe="")
    arn = f"arn:openstack:heat::{project}:stacks/{quoted}/{stack_id}"
    return Identity(name, stack_id, namespace, arn)


class StackContext(Ordered):
    """One stack during a walk. A subclass supplies the definitions and evaluates them."""

    def __init__(
        self, address: StackAddress, specs: Mapping[str, Spec], secrets: Json = None
    ) -> None:
        super().__init__()
        self.address, self.specs, self.secrets = address, specs, secrets
        self.disabled: Mapping[str, str] = {}
        """The deletion policies of the resources whose condition is false."""
        self.resources: dict[str, ResourceValue] = {}
        self.failed: set[str] = set()
        """The names whose visit has failed."""
        self.children: dict[str, StackContext] = {}
        """By name, the nested stacks whose members are being visited."""
        self.batch: Collection[str] = ()
        """The names that a rolling update visits now, before all the others."""
        self.is_rolling = False
        """In a plan, this says that the run will visit the members in an order yet unknown."""
        self.implied: Mapping[str, Sequence[str]] = {}
        """The edges that types add, by `provides` and `needs`."""
        self.parent: StackContext | None = None
        self.entry: Row | None = None
        self.after: Sequence[ResourceValue] = ()
        self.is_unchanged = True
        """In a plan, this is true if nothing that the stack is made from changes."""

    def requires(self, name: str) -> Sequence[str]:
        written = self.specs[name].requires
        return (*written, *self.implied[name]) if name in self.implied else written

    def is_within_template(self, file: str) -> bool:
        """Whether this stack, or a stack around it, is made from the given template."""
        return self.address.file == file or (
            self.parent is not None and self.parent.is_within_template(file)
        )

    def fetched_template(self) -> str | None:
        """The URL of the template, if any, that this stack or one around it was fetched from."""
        if is_remote(self.address.file):
            return self.address.file
        return self.parent.fetched_template() if self.parent else None

    def reader(self) -> Reader:
        return Reader(self.resources, self.specs)

    def evaluate(self, spec: Spec, reader: Reader, report: Report, lenient: bool) -> EvaluatedSpec:
        """Evaluate one definition. `lenient` turns faults in its properties into warnings."""
        raise NotImplementedError

    def fork(self) -> Self:
        """Copy the stack with no resource done, for a dry run."""
        fork = copy.copy(self)
        fork.resources, fork.failed, fork.children = {}, set(), {}
        return fork


class TemplateStack(StackContext):
    """A stack whose definitions come from a template."""

    def __init__(
        self, address: StackAddress, template: Template, instance: Instance, values: Values
    ) -> None:
        secrets = IndexedSecrets(secret_parts(values.values, values.secret))
        super().__init__(address, instance.resources, secrets)
        self.template, self.instance, self.values = template, instance, values
        self.disabled = instance.disabled

    def evaluate(self, spec: Spec, reader: Reader, report: Report, lenient: bool) -> EvaluatedSpec:
        instance, definition = self.instance, self.instance.resources[spec.name]
        own = Report() if lenient else report
        properties, secret, spans = instance.properties(definition, reader, own)
        if lenient:
            for fault in own.faults:
                report.add(fault._replace(warning=True))
        if definition.metadata is None and definition.update_policy is None:
            return EvaluatedSpec(properties, secret, spans=spans)
        found: list[tuple[Json, Secrecy]] = []
        for key in ("metadata", "update_policy"):
            try:
                value, hidden = instance.evaluate(getattr(definition, key), reader)
            except EvaluationError as error:
                report.add(error.fault)
                value, hidden = UNKNOWN, False
            if not (value is None or value is UNKNOWN or isinstance(value, dict)):
                report.error(f"{key} must be a map", spec.locate(key))
                value = UNKNOWN
            found.append((value, hidden))
        (metadata, in_metadata), (policy, in_policy) = found
        return EvaluatedSpec(
            properties, secret, metadata or {}, in_metadata, policy, spans, in_policy
        )


class MemberSpec:
    """The definition of a generated member. Its faults point into its parent's definition."""

    __slots__ = ("member", "name", "parent_spec", "requires", "type")
    certain, heavy, deletion_policy, external_id = True, False, "Delete", None

    def __init__(self, name: str, member: Member, parent_spec: Spec) -> None:
        self.name, self.member, self.parent_spec = name, member, parent_spec
        self.type, self.requires = member.type, member.depends_on

    def _path_in_parent(self, path: tuple[str | int, ...]) -> tuple[str | int, ...]:
        origin = self.member.origin
        if path[:1] == ("properties",):
            return ("properties", *origin, *path[1:])
        return ("properties", *origin[:-1], *path)

    def locate(self, *path: str | int) -> Location:
        return self.parent_spec.locate(*self._path_in_parent(path))

    def span(self, *path: str | int) -> Span:
        return self.parent_spec.span(*self._path_in_parent(path))


class MemberStack(StackContext):
    """A nested stack whose members a type has generated, such as a group.

    `sources` has what the members were made from, each with its secrecy. The parent's properties
    come first.
    """

    def __init__(
        self,
        address: StackAddress,
        members: Mapping[str, Member],
        parent_spec: Spec,
        sources: Sequence[tuple[Json, Secrecy]],
        secrets: Json,
        spans: Mapping[str, Sequence[Span]],
        budget: ValueBudget,
    ) -> None:
        self._budget = budget
        self._members: dict[str, MemberSpec] = {}
        super().__init__(address, self._members, secrets)
        self._parent_spec = parent_spec
        self._parent, self._has_peers = sources[0], len(sources) > 1
        self._sources = Sources(sources)
        self._source_secrets = IndexedSecrets(self._sources.secrets)
        self._spans = list(dict.fromkeys(span for each in spans.values() for span in each))
        self.add(members)

    def add(self, members: Mapping[str, Member]) -> None:
        edges = {}
        for name, member in members.items():
            if not isinstance(name, str) or not name or "/" in name:
                raise Invalid(f"{name!r} cannot be the name of a member")
            if member.type is UNKNOWN:  # type: ignore[comparison-overlap]
                raise NotYetKnown
            if not isinstance(member.type, str):
                raise Invalid(f'the type of the member "{name}" is not text')
            self._budget.count(self.address.prefix + name, member.properties, member.metadata)
            self._members[name] = MemberSpec(name, member, self._parent_spec)
            if member.depends_on:
                edges[name] = member.depends_on
        if edges:
            _check_edges(edges, self._members)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            del self._members[name]

    def evaluate(self, spec: Spec, reader: Reader, report: Report, lenient: bool) -> EvaluatedSpec:
        member = self._members[spec.name].member
        if (properties := member.properties) is UNKNOWN:  # type: ignore[comparison-overlap]
            return EvaluatedSpec(UNKNOWN)
        metadata = member.metadata or {}
        spans = dict.fromkeys(properties, self._spans) if self._spans else {}
        if not self._sources.secrets:
            return EvaluatedSpec(properties, {}, metadata, spans=spans)
        hidden = bool(metadata) and self._sources.secrecy_of(metadata)
        return EvaluatedSpec(properties, self._secrecy_of(member), metadata, hidden, spans=spans)

    def _secrecy_of(self, member: Member) -> Secrets:
        """A property is as secret as the one at its origin, or else as what it was made of."""
        values, secrecy = self._parent
        origin, secrecy = dig(values, member.origin), at(secrecy, values, member.origin)
        if secrecy is True:
            return dict.fromkeys(member.properties, True)
        origin = origin if isinstance(origin, dict) else {}
        has_origin, found = bool(member.origin) and not self._has_peers, {}
        for name, value in member.properties.items():
            own = at(secrecy, origin, [name])
            if name in origin and same(value, origin[name]):
                found[name] = own
            elif name in origin and has_origin:  # as when a group has put its index in
                own = converted(own, origin[name], value)
                found[name] = reveals(mask(value, own), self._source_secrets) or own
            else:
                found[name] = self._sources.secrecy_of(value)
        return {name: each for name, each in found.items() if each}


def _check_edges(edges: Mapping[str, Sequence[str]], names: Mapping[str, object]) -> None:
    for name, needed in edges.items():
        for each in needed:
            if each not in names:
                raise Invalid(f'the member "{name}" depends on "{each}", which is no member')
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        raise Invalid(f"its members form a cycle: {' -> '.join(error.args[1])}") from None
