"""Works out the value of an expression."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from stoker.plugin.values import MASK, UNKNOWN, Json
from stoker.template.data import kind_of, measure, quote, text_size
from stoker.template.definitions import Definition
from stoker.template.document import Origin
from stoker.template.expressions import (
    DROPPED,
    Call,
    Conditional,
    Expr,
    FunctionError,
    ListExpr,
    MalformedCall,
    MapExpr,
)
from stoker.template.limits import Limits
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.paths import Path
from stoker.template.report import EvaluationError, Report
from stoker.template.source import Files


class Resources(Protocol):
    """The resources of one stack. Each answer is a value, and whether it is secret.

    They may raise `EvaluationError` with no location; the same exception goes on, with one.
    """

    def reference(self, name: str) -> tuple[Json, bool]: ...

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> tuple[Json, bool]: ...

    def attributes(self, name: str) -> tuple[Json, bool]: ...


class Facade(NamedTuple):
    """What a nested stack can see of the resource that holds it."""

    metadata: Json
    deletion_policy: Json
    update_policy: Json
    secret: bool

    def __repr__(self) -> str:
        return "Facade(...)"


class Evaluated(NamedTuple):
    value: Json
    secret: bool
    """Whether anything secret was read on the way."""

    def __repr__(self) -> str:
        return f"Evaluated(..., secret={self.secret})"


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    """All that the expressions of one stack can read, but for its resources' values."""

    origin: Origin
    limits: Limits
    files: Files
    facade: Facade | None
    parameters: Mapping[str, Json]
    secret: Collection[str]
    mappings: Json
    conditions: Mapping[str, Expr]
    conditions_key: str
    declared: Mapping[str, Definition]
    """Every resource in the template."""
    present: Collection[str]
    """Those whose condition is not false."""
    spans: Mapping[str, Sequence[Span]]
    """Where each JSON parameter's value was written."""
    report: Report
    """Takes the mistakes that evaluating brings to light."""
    unreadable: Collection[str] = ()
    """Those that read as `UNKNOWN`, because of a fault that was reported."""
    condition_results: dict[str, Evaluated] = field(default_factory=dict)


class NoResources:
    """For what must be settled before any resource exists."""

    def reference(self, name: str) -> tuple[Json, bool]:
        raise FunctionError("this value is needed before any resource exists", "use a parameter")

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> tuple[Json, bool]:
        return self.reference(name)

    def attributes(self, name: str) -> tuple[Json, bool]:
        return self.reference(name)


NO_RESOURCES = NoResources()


class Evaluation:
    """The working out of one property, output or condition."""

    __slots__ = (
        "_open_conditions",
        "_texts",
        "bytes_left",
        "resources",
        "scope",
        "secret",
        "spans",
    )

    def __init__(self, scope: Scope, resources: Resources = NO_RESOURCES) -> None:
        self.scope = scope
        self.resources = resources
        self.secret = False
        self.bytes_left = scope.limits.value_size
        self.spans: list[Span] = []
        """The parts of files that it has read, where they may hold a misread scalar."""
        self._open_conditions: tuple[str, ...] = ()
        self._texts: list[Json] = []

    def result(self, expr: Expr) -> Json:
        value = self.value(expr)
        return None if value is DROPPED else value

    def value(self, expr: Expr) -> Json:
        """As `result`, but a two-argument `if` may give `DROPPED`."""
        kind = type(expr)
        if kind is Call:
            return self._call(expr)
        if kind is ListExpr:
            return [value for item in expr if (value := self.value(item)) is not DROPPED]
        if kind is MapExpr:
            return {
                k: value for k, item in expr.items() if (value := self.value(item)) is not DROPPED
            }
        if kind is Conditional:
            truth = self.decide(expr.condition, (*expr.path, 0))
            return (
                UNKNOWN if truth is UNKNOWN else self.value(expr.then if truth else expr.otherwise)
            )
        return UNKNOWN if kind is MalformedCall else expr

    def _call(self, call: Call) -> Json:
        function, args, earlier = call.function, call.args, len(self.spans)
        try:
            if function.verify:
                function.verify(self, args)
            if function.positional and type(args) is ListExpr:
                args = list(map(self.result, args))
            elif function.positional and type(args) is MapExpr:
                args = dict(zip(args, map(self.result, args.values()), strict=True))
            else:
                args = self.result(args)
            result = UNKNOWN if args is UNKNOWN else self._count_size(function.apply(self, args))
        except FunctionError as error:
            raise self.error_at(call, error) from error.__cause__
        except EvaluationError as error:
            if not error.fault.location.file:
                message = f"{call.path[-1]}: {error.fault.message}"
                where = self.scope.origin.locate_call(call.path)
                error.fault = error.fault._replace(message=message, location=where)
                if self.secret and isinstance(args, list) and args[:2] != call.args[:2]:
                    message = f"{call.path[-1]}: cannot read an attribute whose name is secret"
                    error.fault = error.fault._replace(message=message, hint="")
                error.args = (message,)
            raise
        if self._texts:
            spans = [Span(self.scope.origin, call.path), *self.spans[earlier:]]
            check_text(self._texts, spans, self.scope.report, secret=self.secret)
            self._texts = []
        return result

    def as_text(self, *values: Json) -> None:
        """Note that the function which is being applied takes these values for text."""
        self._texts += (each for each in values if isinstance(each, int | float))

    def read_from(self, span: Span) -> None:
        if span.origin.lossy_values:
            self.spans.append(span)

    def error_at(self, call: Call, error: FunctionError) -> EvaluationError:
        message = f"{call.path[-1]}: {error.message}"
        return EvaluationError(message, self.scope.origin.locate_call(call.path), error.hint)

    def _count_size(self, value: Json) -> Json:
        if isinstance(value, str):
            size = text_size(value)
        elif isinstance(value, list | dict):
            size, depth = measure(value, self.bytes_left)
            if depth > self.scope.limits.depth:
                raise FunctionError(f"the value is nested {self.scope.limits.past('depth')}")
        else:
            return value
        self.require_space(size)
        self.bytes_left -= size
        return value

    def require_space(self, size: int) -> None:
        """Refuse, before it is made, a value for which there is no room."""
        if size > self.bytes_left:
            raise FunctionError(f"the value grows {self.scope.limits.past('value_size')} bytes")

    def unwrap(self, answer: tuple[Json, bool]) -> Json:
        self.secret |= answer[1]
        return answer[0]

    def parameter(self, name: str, path: Sequence[Json] = ()) -> Json:
        """A parameter's whole value, of which the caller wants the part at `path`."""
        self.secret |= name in self.scope.secret
        for span in self.scope.spans.get(name, ()):
            keys = [key for key in path if isinstance(key, str) and not key.lstrip("-").isdigit()]
            self.read_from(span.under(keys[-1] if keys else None))
        return self.scope.parameters[name]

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

    def decide(self, condition: Expr, path: Path) -> Json:
        """The truth of a condition where it is used."""
        try:
            return self.truth(self.result(condition))
        except FunctionError as error:
            where = self.scope.origin.locate(path)
            raise EvaluationError(error.message, where, error.hint) from None
        except RecursionError:
            where = self.scope.origin.locate(path)
            raise EvaluationError("this condition is nested too deeply", where) from None

    def truth(self, condition: Json) -> Json:
        """What a boolean, or the name of a condition, comes to."""
        if condition is None:
            return True
        if condition is UNKNOWN or isinstance(condition, bool):
            return condition
        scope = self.scope
        if not isinstance(condition, str):
            raise FunctionError(
                f"a condition must be a boolean or a name, not {kind_of(condition)}"
            )
        if condition not in scope.conditions:
            hint = self.suggest(condition, scope.conditions)
            raise FunctionError(f"there is no condition {self.quote(condition)}", hint)
        if condition not in scope.condition_results:
            scope.condition_results[condition] = self._named(condition)
        return self.unwrap(scope.condition_results[condition])

    def _named(self, name: str) -> Evaluated:
        scope = self.scope
        if name in self._open_conditions:
            circle = " -> ".join(
                [*self._open_conditions[self._open_conditions.index(name) :], name]
            )
            raise FunctionError(f"the conditions depend on each other in a circle: {circle}")
        if len(self._open_conditions) >= scope.limits.depth:
            raise FunctionError(f"the chain of conditions is {scope.limits.past('depth')}")
        inner = Evaluation(scope)
        inner._open_conditions = (*self._open_conditions, name)
        truth = inner.result(scope.conditions[name])
        if truth is not UNKNOWN and not isinstance(truth, bool):
            raise EvaluationError(
                f"the condition {quote(name)} comes to {kind_of(truth)}, not to true or false",
                scope.origin.locate((scope.conditions_key, name)),
                "compare it with something, or use a boolean parameter",
            )
        return Evaluated(truth, inner.secret)
