"""Evaluates compiled expressions."""

from collections.abc import Iterable, Sequence

from stoker.plugin.values import UNKNOWN, Json
from stoker.secrecy import Secrecy, Sources
from stoker.template.data import kind_of, measure, quote, text_size
from stoker.template.expressions import (
    DROPPED,
    Call,
    Conditional,
    Expr,
    ListExpr,
    MalformedCall,
    MapExpr,
)
from stoker.template.lossy_scalars import Span, check_text
from stoker.template.paths import Path
from stoker.template.report import EvaluationError, FunctionError
from stoker.template.scope import Evaluated, FunctionContext, Resources, Scope


class NoResources:
    """Refuses every read of a resource, for values that are needed before any resource exists."""

    def reference(self, name: str) -> tuple[Json, bool]:
        raise FunctionError("this value is needed before any resource exists", "use a parameter")

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> tuple[Json, bool]:
        return self.reference(name)

    def attributes(self, name: str) -> tuple[Json, bool]:
        return self.reference(name)


NO_RESOURCES = NoResources()


class Evaluation(FunctionContext):
    """The evaluation of one property, output or condition."""

    __slots__ = ("_open_conditions",)

    def __init__(self, scope: Scope, resources: Resources = NO_RESOURCES) -> None:
        super().__init__(scope, resources)
        self._open_conditions: tuple[str, ...] = ()

    def result(self, expr: Expr) -> Json:
        value = self.value(expr)
        return None if value is DROPPED else value

    def value(self, expr: Expr) -> Json:
        """As `result`, but a two-argument `if` may give `DROPPED`. Both set `secrecy`."""
        kind = type(expr)
        if kind is Call:
            return self._call(expr)
        if kind is ListExpr:
            return list(self._items(enumerate(expr), renumber=True).values())
        if kind is MapExpr:
            return self._items(expr.items(), renumber=False)
        if kind is Conditional:
            truth = self.decide(expr.condition, (*expr.path, 0))
            is_secret, branch = bool(self.secrecy), expr.then if truth else expr.otherwise
            value = UNKNOWN if truth is UNKNOWN else self.value(branch)
            self.secrecy = is_secret or self.secrecy
            return value
        self.secrecy = False
        return UNKNOWN if kind is MalformedCall else expr

    def _items(self, items: Iterable[tuple[Json, Expr]], *, renumber: bool) -> dict[Json, Json]:
        values: dict[Json, Json] = {}
        secret: dict[str, Secrecy] = {}
        shows_secret = False
        for key, item in items:
            if (value := self.value(item)) is DROPPED:
                shows_secret |= bool(self.secrecy)  # by the absence of the item
                continue
            if self.secrecy:
                secret[str(len(values) if renumber else key)] = self.secrecy
            values[key] = value
        self.secrecy = shows_secret or secret or False
        return values

    def _arguments(self, call: Call) -> Json:
        args = call.args
        if not call.function.positional or type(args) not in (ListExpr, MapExpr):
            return self.result(args)
        values, is_secret = [], False
        for each in args if type(args) is ListExpr else args.values():
            values.append(self.result(each))
            is_secret |= bool(self.secrecy)
        self.secrecy = is_secret
        return values if type(args) is ListExpr else dict(zip(args, values, strict=True))

    def _call(self, call: Call) -> Json:
        function, args, earlier = call.function, call.args, len(self.spans)
        try:
            if function.verify:
                function.verify(self, args)
            args = self._arguments(call)
            given, self.secrecy = self.secrecy, False
            result = UNKNOWN if args is UNKNOWN else self._count_size(function.apply(self, args))
            if given:
                keeps_parts = function.rearranges and given is not True
                self.secrecy = Sources([(args, given)]).secrecy_of(result) if keeps_parts else True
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
        while self.warnings:
            message, hint = self.warnings.pop()
            where = self.scope.origin.locate_call(call.path)
            self.scope.report.warn(f"{call.path[-1]}: {message}", where, hint)
        if self._texts:
            spans = [Span(self.scope.origin, call.path), *self.spans[earlier:]]
            check_text(self._texts, spans, self.scope.report, secret=self.secret)
            self._texts = []
        return result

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

    def decide(self, condition: Expr, path: Path) -> Json:
        """Evaluate a condition, and report any error at `path`, where the condition is used."""
        try:
            return self.truth(self.result(condition))
        except FunctionError as error:
            where = self.scope.origin.locate(path)
            raise EvaluationError(error.message, where, error.hint) from None
        except RecursionError:
            where = self.scope.origin.locate(path)
            raise EvaluationError("this condition is nested too deeply", where) from None

    def truth(self, condition: Json) -> Json:
        """Return true, false or `UNKNOWN` for a boolean or for the name of a condition."""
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
