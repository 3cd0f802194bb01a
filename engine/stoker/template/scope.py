"""What expressions can read, and the context that each template function is given."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.secrecy import Secrecy, Secrets, at
from stoker.template.data import kind_of, quote
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span
from stoker.template.origin import Origin
from stoker.template.report import FunctionError, Report
from stoker.template.source import Files


class Resources(Protocol):
    """Gives the values of one stack's resources. Each method returns a value and its secrecy.

    A method may raise `EvaluationError` with no location. The evaluator then adds the location.
    """

    def reference(self, name: str) -> tuple[Json, Secrecy]: ...

    def attribute(
        self, name: str, attribute: str, path: Sequence[Json]
    ) -> tuple[Json, Secrecy]: ...

    def attributes(self, name: str) -> tuple[Json, Secrecy]: ...


class Declared(Protocol):
    """The part of a resource's `Definition` that functions use."""

    def span(self, *path: str | int) -> Span: ...


class Facade(NamedTuple):
    """What a nested stack can see of the resource that holds it."""

    metadata: Json
    deletion_policy: Json
    update_policy: Json
    secret: Secrecy
    """That of the metadata."""
    secret_policy: Secrecy = False

    def __repr__(self) -> str:
        return "Facade(...)"


class Evaluated(NamedTuple):
    """The result of evaluating an expression."""

    value: Json
    secret: Secrecy

    def __repr__(self) -> str:
        return f"Evaluated(..., secret={bool(self.secret)})"


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """Everything that one stack's expressions can read, except the values of its resources."""

    origin: Origin
    limits: Limits
    files: Files
    facade: Facade | None
    parameters: Mapping[str, Json]
    secret: Secrets
    mappings: Json
    conditions: Mapping[str, Any]
    """The compiled expression of each named condition."""
    conditions_key: str
    declared: Mapping[str, Declared]
    """Every resource in the template."""
    present: Collection[str]
    """Those whose condition is not false."""
    spans: Mapping[str, Sequence[Span]]
    """Where each JSON parameter's value was written."""
    report: Report
    """Receives the mistakes that are found during evaluation."""
    unreadable: Collection[str] = ()
    """Those that read as `UNKNOWN`, because of a fault that was reported."""
    condition_results: dict[str, Evaluated] = field(default_factory=dict)


class FunctionContext:
    """What a template function may use while it is applied. `Evaluation` extends it."""

    __slots__ = (
        "_texts",
        "bytes_left",
        "resources",
        "scope",
        "secrecy",
        "secret",
        "spans",
        "warnings",
    )

    def __init__(self, scope: Scope, resources: Resources) -> None:
        self.scope = scope
        self.resources = resources
        self.secret = False
        """Whether a secret has been read so far."""
        self.secrecy: Secrecy = False
        """That of the last value evaluated or, while a function is applied, of what it has read."""
        self.bytes_left = scope.limits.value_size
        self.spans: list[Span] = []
        """The parts of files that have been read, if they may hold a lossy scalar."""
        self.warnings: list[tuple[str, str]] = []
        """The messages and hints that the function which is being applied has to give."""
        self._texts: list[Json] = []

    def truth(self, condition: Json) -> Json:
        """Return true, false or `UNKNOWN` for a boolean or for the name of a condition."""
        raise NotImplementedError

    def as_text(self, *values: Json) -> None:
        """Record that the function which is being applied treats these values as text."""
        self._texts += (each for each in values if isinstance(each, int | float))

    def read_from(self, span: Span) -> None:
        if span.origin.lossy_values:
            self.spans.append(span)

    def require_space(self, size: int) -> None:
        """Raise an error if building a value of this size would pass the limit."""
        if size > self.bytes_left:
            raise FunctionError(f"the value grows {self.scope.limits.past('value_size')} bytes")

    def unwrap(self, answer: tuple[Json, Secrecy]) -> Json:
        value, secrecy = answer
        if secrecy:
            self.secret, self.secrecy = True, True if self.secrecy else secrecy
        return value

    def parameter(self, name: str, path: Sequence[Json] = ()) -> Json:
        """A parameter's whole value, of which the caller wants the part at `path`."""
        value = self.scope.parameters[name]
        if secrecy := self.scope.secret.get(name):
            self.unwrap((value, at(secrecy, value, path)))
        for span in self.scope.spans.get(name, ()):
            keys = [key for key in path if isinstance(key, str) and not key.lstrip("-").isdigit()]
            self.read_from(span.under(keys[-1] if keys else None))
        return value

    def can_read(self, name: Json) -> bool:
        """Whether a resource can be asked for its values. Refuses a name that is not there."""
        if name is UNKNOWN:
            return False
        if not isinstance(name, str):
            raise FunctionError(f"the resource's name must be text, not {kind_of(name)}")
        scope = self.scope
        if name in scope.unreadable:
            return False
        if name in scope.present:
            return True
        if name in scope.declared:
            message = (
                f"the resource {self.quote(name)} does not exist, since its condition is false"
            )
            raise FunctionError(message, "put this under the same condition")
        hint = self.suggest(name, scope.declared)
        if name in scope.parameters and not self.secret:
            hint = "a parameter has that name"
        raise FunctionError(f"there is no resource {self.quote(name)}", hint)

    def quote(self, value: Json) -> str:
        return MASK if self.secret else quote(value)

    def suggest(self, word: Json, choices: Iterable[str]) -> str:
        return "" if self.secret else self.scope.origin.suggest(word, choices)
