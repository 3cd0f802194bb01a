"""Gives template functions what they read of a resource: its reference and its attributes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from stoker.converge.runtime.secrets import reveals, secret_attributes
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
from stoker.template import EvaluationError, Identity

_RESULTS_KEPT = 32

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

    def __repr__(self) -> str:
        return masked_repr(self, "value") if self.secret else masked_repr(self)


class Trace:
    """The secrets and the stale attributes that one evaluation has read."""

    __slots__ = ("secrets", "stale")

    def __init__(self) -> None:
        self.secrets: list[Json] = []
        self.stale: dict[tuple[ObjectValue, bool], None] = {}
        """The resources to read again, each with whether it is `show` that is needed."""


class ResourceValue:
    """A resource as its dependants read it. This base class gives `UNKNOWN` for everything.

    A plan uses the base class for a faulty definition, or a nested stack whose members are unknown.
    """

    __slots__ = ("after_create", "after_resize", "anchor")

    def __init__(self) -> None:
        self.anchor = ""
        """The ID of the row that its dependants require."""
        self.after_create = self.after_resize = False
        """These are copied from its `Node`, and passed on to its dependants."""

    def reference(self, trace: Trace) -> Json:
        return UNKNOWN

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Json:
        return UNKNOWN

    def attributes(self, trace: Trace) -> Json:
        return UNKNOWN


class ObjectValue(ResourceValue):
    """The value of a resource that is not a nested stack."""

    __slots__ = ("cls", "fresh", "id", "inputs", "row", "secret", "shown", "values")

    def __init__(
        self,
        cls: type[Resource],
        physical_id: Json,
        values: Mapping[str, Json],
        inputs: tuple[Mapping[str, Json], frozenset[str]],
        row: Row | None = None,
        fresh: bool = True,
    ) -> None:
        """`inputs` holds the resource's properties, and the names of the secret ones."""
        super().__init__()
        self.cls, self.id, self.inputs, self.row = cls, physical_id, inputs, row
        self.shown: list[Json] = [] if row else [UNKNOWN]
        self.update(values, fresh)

    def update(self, values: Mapping[str, Json], fresh: bool = True) -> None:
        self.values, self.fresh = values, fresh
        borrowed = self.row.borrowed if self.row else ()
        self.secret = secret_attributes(self.cls, values, *self.inputs, borrowed)

    def reference(self, trace: Trace) -> Json:
        if (name := self.cls.traits.reference) and not (self.row and self.row.external):
            return self.attribute(name, (), trace)
        properties, secret = self.inputs
        if secret and reveals(self.id, [properties.get(name) for name in secret]):
            trace.secrets.append(self.id)
        return self.id

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Json:
        if declared := self.cls.attributes.get(name):
            # A stored row lacks the attributes that its plugin has gained since.
            if (declared.live and not self.fresh) or name not in self.values:
                trace.stale[self, False] = None
                return UNKNOWN
            value, secret = self.values.get(name), name in self.secret
        elif self.cls.traits.open_attributes and name != SHOW:
            if self.row and name not in self.values:
                known = ", ".join(self.values)
                raise EvaluationError(f'has no attribute "{name}"', hint=f"it has: {known}")
            value, secret = self.values.get(name, UNKNOWN), name in self.secret
        elif self.cls.traits.ignores_properties:
            return None
        elif name == SHOW:
            if not self.shown:
                trace.stale[self, True] = None
                return UNKNOWN
            borrowed = self.row and self.row.borrowed
            value, secret = self.shown[0], bool(self.secret or self.inputs[1] or borrowed)
        else:
            hint = did_you_mean(name, self.cls.attributes)
            known = f"it has: {', '.join([*self.cls.attributes, SHOW])}"
            raise NoSuchAttribute(f'has no attribute "{name}"', hint=hint or known)
        value = dig(value, path) if path else value
        if secret:
            trace.secrets.append(value)
        return value

    def attributes(self, trace: Trace) -> Json:
        if self.cls.traits.open_attributes and not self.row:
            return UNKNOWN
        names = {**self.cls.attributes, **self.values}
        return {name: self.attribute(name, (), trace) for name in names}


class NestedStackValue(ResourceValue):
    """The value of a nested stack. Its type says how its members and outputs are read."""

    __slots__ = ("_results", "data", "identity", "members", "outputs", "resource")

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
        self.members, self.outputs = members, outputs
        # Results are cached, since a thousand resources may each read a list of all members.
        self._results: dict[tuple[str, str], tuple[Json, list[Json]]] = {}

    def reference(self, trace: Trace) -> Json:
        return self._call_type("get_reference", (), trace)

    def attribute(self, name: str, path: Sequence[Json], trace: Trace) -> Json:
        if name == SHOW and SHOW not in self.outputs:
            return None
        return (
            self._call_type("get_attribute", (name, *path), trace) if is_known([*path]) else UNKNOWN
        )

    def attributes(self, trace: Trace) -> Json:
        names = self.resource.attribute_names(_After(self, trace))
        return {name: self.attribute(name, (), trace) for name in names}

    def _call_type(self, method: str, args: tuple[Json, ...], trace: Trace) -> Json:
        key = method, repr(args)
        if (result := self._results.get(key)) is None:
            own = Trace()
            try:
                value = getattr(self.resource, method)(_After(self, own), *args)
            except NotYetKnown:
                value = UNKNOWN
            except ResourceError as error:
                raise EvaluationError(f"cannot be read: {error}") from None
            except EvaluationError as error:  # a member's fault must not refuse the template
                fault = error.fault
                raise EvaluationError(fault.message, hint=fault.hint) from None
            result = value, own.secrets
            trace.stale.update(own.stale)
            if not own.stale:
                if len(self._results) == _RESULTS_KEPT:
                    del self._results[next(iter(self._results))]
                self._results[key] = result
        if result[1]:
            trace.secrets.append(result[1])
        return result[0]


class _After:
    """The `After` that a nested type's methods receive."""

    def __init__(self, nested: NestedStackValue, trace: Trace) -> None:
        self.id, self.arn, self.data = nested.identity.stack_id, nested.identity.arn, nested.data
        self.members = _Members(nested.members, trace)
        self.outputs = _Outputs(nested.outputs, trace)


class _Member(NamedTuple):
    """The `MemberView` of one member."""

    name: str
    value: ResourceValue
    trace: Trace

    @property
    def reference(self) -> Json:
        return self.value.reference(self.trace)

    def attribute(self, name: str, *path: Json) -> Json:
        try:
            if not isinstance(name, str):
                raise EvaluationError("has attributes only by name")
            return self.value.attribute(name, path, self.trace)
        except EvaluationError as error:
            message = f'has a member "{self.name}" that {error.fault.message}'
            raise EvaluationError(message, hint=error.fault.hint) from None


class _Members(Mapping[str, MemberView]):
    """A nested stack's members, whose reads are recorded in a trace."""

    def __init__(self, resources: Mapping[str, ResourceValue], trace: Trace) -> None:
        self._resources, self._trace = resources, trace

    def __getitem__(self, name: str) -> MemberView:
        return _Member(name, self._resources[name], self._trace)

    def __iter__(self) -> Iterator[str]:
        return iter(self._resources)

    def __len__(self) -> int:
        return len(self._resources)


class _Outputs(Mapping[str, Json]):
    """A nested stack's output values. Reading a secret one records it in a trace."""

    def __init__(self, outputs: Mapping[str, OutputValue], trace: Trace) -> None:
        self._outputs, self._trace = outputs, trace

    def __getitem__(self, name: str) -> Json:
        output = self._outputs[name]
        if output.error:
            raise EvaluationError(f'has an error in its output "{name}": {output.error}')
        if output.secret:
            self._trace.secrets.append(output.value)
        return output.value

    def __contains__(self, name: object) -> bool:
        return name in self._outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)


class Reader:
    """The `Resources` of one evaluation. Each read gives a value and whether it is secret."""

    __slots__ = ("_declared", "_resources", "trace")

    def __init__(self, resources: Mapping[str, ResourceValue], declared: Iterable[str]) -> None:
        self._resources, self._declared, self.trace = resources, declared, Trace()

    def reference(self, name: str) -> tuple[Json, bool]:
        return self._read(name, "reference")

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> tuple[Json, bool]:
        return self._read(name, "attribute", attribute, path)

    def attributes(self, name: str) -> tuple[Json, bool]:
        return self._read(name, "attributes")

    def _read(self, name: str, method: str, *args: object) -> tuple[Json, bool]:
        if (value := self._resources.get(name)) is None:
            if name in self._declared:
                raise EvaluationError(f'the resource "{name}" is not complete')
            hint = did_you_mean(name, self._declared)
            raise EvaluationError(f'there is no resource "{name}"', hint=hint)
        before = len(self.trace.secrets)
        try:
            value = getattr(value, method)(*args, self.trace)
        except EvaluationError as error:
            message = f'the resource "{name}" {error.fault.message}'
            raise type(error)(message, hint=error.fault.hint) from None
        return value, len(self.trace.secrets) > before
