"""Gives template functions what they read of a resource: its reference and its attributes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from stoker.converge.runtime.secrets import attribute_secrecy, reveals, secret_attributes
from stoker.ledger.records import Row
from stoker.plugin import (
    UNKNOWN,
    Json,
    MemberView,
    Nested,
    NotYetKnown,
    Resource,
    ResourceError,
    did_you_mean,
    dig,
    is_known,
)
from stoker.plugin.values import masked_repr
from stoker.secrecy import Secrecy, Secrets, Sources, at, secret_parts
from stoker.template import EvaluationError, Identity

_RESULTS_KEPT = 32

Read = tuple[Json, Secrecy]
"""A value that has been read, with its secrecy."""

SHOW = "show"
"""The attribute that every type has. Its value is the whole result of `read`."""


class NoSuchAttribute(EvaluationError):
    """Unlike other faults in an output, this one refuses the template, as it does in Heat."""


class OutputValue(NamedTuple):
    """An evaluated output."""

    value: Json = None
    description: str = ""
    error: str = ""
    secret: bool = False
    secret_parts: Secrets = {}
    """If it is not secret as a whole, the parts that are."""

    @classmethod
    def of(cls, value: Json, description: str, secrecy: Secrecy) -> Self:
        parts = {} if isinstance(secrecy, bool) else secrecy
        return cls(value, description, "", bool(secrecy), parts)

    @property
    def secrecy(self) -> Secrecy:
        return self.secret_parts or self.secret

    def fields(self) -> dict[str, Json]:
        return {k: v for k, v in self._asdict().items() if v or k != "secret_parts"}

    def __repr__(self) -> str:
        return masked_repr(self, "value") if self.secret else masked_repr(self)


class Trace:
    """The secrets and the stale attributes that one evaluation has read."""

    __slots__ = ("missing_urls", "secrets", "stale")

    def __init__(self) -> None:
        self.secrets: list[Json] = []
        self.missing_urls: list[tuple[ObjectValue, str]] = []
        """The attributes that would hold a signal URL, if their resources had one."""
        self.stale: dict[tuple[ObjectValue, bool], None] = {}
        """The resources to read again, each with whether it is `show` that is needed."""


class Ordered:
    """A resource or a stack in a walk's order, which knows what happens to it and before it."""

    __slots__ = ("after_change", "after_create", "after_resize")

    def __init__(self) -> None:
        self.after_create = False
        """In a plan, this says that it or something before it would be created."""
        self.after_change = False
        """In a plan, this says that an object before it, or its own, would be made or changed."""
        self.after_resize = False
        """In a rescale, this says that it or something before it has been resized."""

    def follow(self, earlier: Iterable["Ordered"]) -> None:
        """Take on what is known of those that come before it."""
        for each in earlier:
            self.after_create |= each.after_create
            self.after_change |= each.after_change
            self.after_resize |= each.after_resize


class ResourceValue(Ordered):
    """A resource as its dependants read it. This base class gives `UNKNOWN` for everything.

    A plan uses the base class for a faulty definition, or a nested stack whose members are unknown.
    """

    __slots__ = ("anchor",)

    def __init__(self) -> None:
        super().__init__()
        self.anchor = ""
        """The ID of the row that its dependants require."""

    def reference(self, trace: Trace) -> Read:
        return UNKNOWN, False

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Read:
        return UNKNOWN, False

    def attributes(self, trace: Trace) -> Read:
        return UNKNOWN, False

    def _all(self, names: Iterable[str], trace: Trace) -> Read:
        found = {name: self.attribute(name, (), trace) for name in names}
        secret = {name: secrecy for name, (_, secrecy) in found.items() if secrecy}
        return {name: value for name, (value, _) in found.items()}, secret


class ObjectValue(ResourceValue):
    """The value of a resource that is not a nested stack."""

    __slots__ = (
        "cls",
        "feed_scope",
        "fresh",
        "id",
        "inputs",
        "lacks_url",
        "row",
        "secret",
        "shown",
        "values",
    )

    def __init__(
        self,
        cls: type[Resource],
        physical_id: Json,
        values: Mapping[str, Json],
        inputs: tuple[Mapping[str, Json], Secrets],
        row: Row | None = None,
        fresh: bool = True,
    ) -> None:
        """`inputs` holds the resource's properties, and their secrecy."""
        super().__init__()
        self.cls, self.id, self.inputs, self.row = cls, physical_id, inputs, row
        self.shown: list[Json] = [] if row else [UNKNOWN]
        self.lacks_url = False
        """In a plan, this says that it takes signals and will have no URL for them."""
        self.feed_scope = ""
        """In a plan, this says where a new machine's feed would be, if it would have one."""
        self.update(values, fresh)

    def update(self, values: Mapping[str, Json], fresh: bool = True) -> None:
        self.values, self.fresh = values, fresh
        borrowed = self.row.borrowed if self.row else ()
        names = secret_attributes(self.cls, values, *self.inputs, borrowed)
        self.secret = attribute_secrecy(names, values, *self.inputs) if names else {}

    def reference(self, trace: Trace) -> Read:
        if (name := self.cls.traits.reference) and not (self.row and self.row.external):
            return self.attribute(name, (), trace)
        return self.id, bool(self.inputs[1]) and reveals(self.id, secret_parts(*self.inputs))

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Read:
        secrecy = self.secret.get(name, False)
        if self.cls.traits.reads_stack:
            value, secrecy = self._output(name)
        elif declared := self.cls.attributes.get(name):
            if declared.signal_url and self.lacks_url:
                trace.missing_urls.append((self, name))
            # A stored row lacks the attributes that its plugin has gained since.
            if (declared.live and not self.fresh) or name not in self.values:
                trace.stale[self, False] = None
                return UNKNOWN, False
            value = self.values.get(name)
        elif self.cls.traits.open_attributes and name != SHOW:
            if self.row and name not in self.values:
                known = ", ".join(self.values)
                raise EvaluationError(f'has no attribute "{name}"', hint=f"it has: {known}")
            value = self.values.get(name, UNKNOWN)
        elif self.cls.traits.ignores_properties:
            return None, False
        elif name == SHOW:
            if not self.shown:
                trace.stale[self, True] = None
                return UNKNOWN, False
            borrowed = self.row and self.row.borrowed
            value, secrecy = self.shown[0], bool(self.secret or self.inputs[1] or borrowed)
        else:
            hint = did_you_mean(name, self.cls.attributes)
            known = f"it has: {', '.join([*self.cls.attributes, SHOW])}"
            raise NoSuchAttribute(f'has no attribute "{name}"', hint=hint or known)
        return (dig(value, path), at(secrecy, value, path)) if path else (value, secrecy)

    def _output(self, name: str) -> Read:
        """Return an output of the stack that the resource reads."""
        outputs, secrecy = self.inputs[0]["outputs"], self.inputs[1].get("outputs", False)
        if outputs is UNKNOWN:
            return UNKNOWN, False
        if name not in outputs:
            hint = did_you_mean(name, outputs) or f"it has: {', '.join(outputs) or 'none'}"
            stack = self.inputs[0]["stack"]
            raise NoSuchAttribute(f'reads "{stack}", which gives no output "{name}"', hint=hint)
        return outputs[name], at(secrecy, outputs, [name])

    def attributes(self, trace: Trace) -> Read:
        if self.cls.traits.reads_stack:
            return self.inputs[0]["outputs"], self.inputs[1].get("outputs", False)
        if self.cls.traits.open_attributes and not self.row:
            return UNKNOWN, False
        return self._all({**self.cls.attributes, **self.values}, trace)


class NestedStackValue(ResourceValue):
    """The value of a nested stack. Its type says how its members and outputs are read."""

    __slots__ = (
        "_results",
        "_sources",
        "data",
        "identity",
        "members",
        "names",
        "outputs",
        "resource",
    )

    def __init__(
        self,
        resource: Nested,
        identity: Identity,
        members: Mapping[str, ResourceValue],
        outputs: Mapping[str, OutputValue],
        data: Mapping[str, Json],
    ) -> None:
        super().__init__()
        self.resource, self.identity, self.data = resource, identity, data
        self.members, self.names, self.outputs = members, tuple(members), outputs
        # Results are cached, since a thousand resources may each read a list of all members.
        self._results: dict[tuple[str, str], Read] = {}
        self._sources: dict[str, Sources] = {}
        """For each output that has been read alone, which of its parts are secret."""

    def reference(self, trace: Trace) -> Read:
        return self._call_type("get_reference", (), trace)

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Read:
        if not is_known([*path]):
            return UNKNOWN, False
        return self._call_type("get_attribute", (name, *path), trace)

    def attributes(self, trace: Trace) -> Read:
        return self._all(self.resource.attribute_names(_After(self, trace)), trace)

    def _call_type(self, method: str, args: tuple[Json, ...], trace: Trace) -> Read:
        key = method, repr(args)
        if (result := self._results.pop(key, None)) is None:
            after = _After(self, own := Trace())
            try:
                value = getattr(self.resource, method)(after, *args)
            except NotYetKnown:
                value = UNKNOWN
            except ResourceError as error:
                if args[:1] == (SHOW,):  # a type that does not pass it on to its members
                    return None, False
                raise EvaluationError(f"cannot be read: {error}") from None
            except EvaluationError as error:
                # A member's attribute is checked as any other is, but no other fault refuses.
                kind = NoSuchAttribute if isinstance(error, NoSuchAttribute) else EvaluationError
                raise kind(error.fault.message, hint=error.fault.hint) from None
            result = value, self._sources_of(after).secrecy_of(value)
            trace.stale.update(own.stale)
            trace.missing_urls += own.missing_urls
            if own.stale or own.missing_urls:
                return result
            for oldest in list(self._results)[:-_RESULTS_KEPT]:
                self._results.pop(oldest, None)
        self._results[key] = result  # at the end, so that one in constant use is not dropped
        return result

    def _sources_of(self, after: "_After") -> Sources:
        """Each of many readers may pick one item of an output, which is then gone through once."""
        if len(after.reads) != 1 or not (name := after.outputs.last_read):
            return Sources(after.reads)
        if name not in self._sources:
            self._sources[name] = Sources(after.reads)
        return self._sources[name]


class _After:
    """The `After` that a nested type's methods receive."""

    def __init__(self, nested: NestedStackValue, trace: Trace) -> None:
        self.id, self.arn, self.data = nested.identity.stack_id, nested.identity.arn, nested.data
        self.names = nested.names
        self.reads: list[Read] = []
        self.members = _Members(nested.members, trace, self.reads)
        self.outputs = _Outputs(nested.outputs, self.reads)


class _Member(NamedTuple):
    """The `MemberView` of one member."""

    name: str
    value: ResourceValue
    trace: Trace
    reads: list[Read]

    @property
    def reference(self) -> Json:
        self.reads.append(self.value.reference(self.trace))
        return self.reads[-1][0]

    def attribute(self, name: str, *path: Json) -> Json:
        try:
            if not isinstance(name, str):
                raise EvaluationError("has attributes only by name")
            self.reads.append(self.value.attribute(name, path, self.trace))
        except EvaluationError as error:
            message = f'has a member "{self.name}" that {error.fault.message}'
            raise type(error)(message, hint=error.fault.hint) from None
        return self.reads[-1][0]


class _Members(Mapping[str, MemberView]):
    """A nested stack's members. What is read of them is added to `reads`."""

    def __init__(
        self, resources: Mapping[str, ResourceValue], trace: Trace, reads: list[Read]
    ) -> None:
        self._resources, self._trace, self._reads = resources, trace, reads

    def __getitem__(self, name: str) -> MemberView:
        return _Member(name, self._resources[name], self._trace, self._reads)

    def __iter__(self) -> Iterator[str]:
        return iter(self._resources)

    def __len__(self) -> int:
        return len(self._resources)


class _Outputs(Mapping[str, Json]):
    """A nested stack's output values. Each that is read is added to `reads`."""

    def __init__(self, outputs: Mapping[str, OutputValue], reads: list[Read]) -> None:
        self._outputs, self._reads = outputs, reads
        self.last_read = ""

    def __getitem__(self, name: str) -> Json:
        output = self._outputs[name]
        if output.error:
            raise EvaluationError(f'has an error in its output "{name}": {output.error}')
        self._reads.append((output.value, output.secrecy))
        self.last_read = name
        return output.value

    def __contains__(self, name: object) -> bool:
        return name in self._outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)


class Reader:
    """The `Resources` of one evaluation."""

    __slots__ = ("_declared", "_resources", "trace")

    def __init__(self, resources: Mapping[str, ResourceValue], declared: Iterable[str]) -> None:
        self._resources, self._declared, self.trace = resources, declared, Trace()

    def reference(self, name: str) -> Read:
        return self._read(name, "reference")

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Read:
        return self._read(name, "attribute", attribute, path)

    def attributes(self, name: str) -> Read:
        return self._read(name, "attributes")

    def _read(self, name: str, method: str, *args: object) -> Read:
        if (value := self._resources.get(name)) is None:
            if name in self._declared:
                raise EvaluationError(f'the resource "{name}" is not complete')
            hint = did_you_mean(name, self._declared)
            raise EvaluationError(f'there is no resource "{name}"', hint=hint)
        try:
            read: Read = getattr(value, method)(*args, self.trace)
        except EvaluationError as error:
            message = f'the resource "{name}" {error.fault.message}'
            raise type(error)(message, hint=error.fault.hint) from None
        if read[1]:
            self.trace.secrets += secret_parts(*read)
        return read
