"""Functions that are implemented outside stoker: yaql, and those that plugins add."""

from __future__ import annotations

from collections.abc import Callable

from stoker.plugin.errors import Invalid
from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.data import to_plain
from stoker.template.expressions import Expr, Function, is_call
from stoker.template.functions.arguments import expect
from stoker.template.report import FunctionError
from stoker.template.scope import FunctionContext

_REDACTED_FAILURE = "it failed; the reason is not shown, since it may quote a secret"


def _storable(context: FunctionContext, result: object) -> Json:
    try:
        return to_plain(result, context.scope.limits)
    except ValueError as error:
        raise FunctionError(f"the result {error}") from None


def _query(context: FunctionContext, expression: Json, data: Json) -> Json:
    from stoker.template.functions import sandbox  # yaql takes longer to import than stoker

    expect(expression, str, "the expression")
    if expression is UNKNOWN:
        return UNKNOWN
    limits = context.scope.limits
    try:
        statement = sandbox.parse(expression, limits)
        if not is_known(data):
            return UNKNOWN
        result = sandbox.evaluate(statement, {"data": data}, limits)
    except FunctionError:
        raise
    except Exception as error:  # yaql lets through whatever Python raises
        raise FunctionError(
            _REDACTED_FAILURE if context.secret else sandbox.explain(error)
        ) from None
    return _storable(context, result)


def _verify_yaql(context: FunctionContext, args: Expr) -> None:
    if not is_call(args["expression"]):
        _query(context, args["expression"], UNKNOWN)


def from_plugin(function: Callable[[Json], Json]) -> Function:
    def apply(context: FunctionContext, args: Json) -> Json:
        if not is_known(args):
            return UNKNOWN
        try:
            result = function(args)
        except Exception as error:
            if context.secret:
                raise FunctionError(_REDACTED_FAILURE) from None
            if isinstance(error, Invalid):
                raise FunctionError(str(error), error.hint) from None
            raise FunctionError(f"its plugin raised {type(error).__name__}: {error}") from error
        return _storable(context, result)

    return Function(apply)


YAQL = Function(
    lambda context, args: _query(context, args["expression"], args.get("data", {})),
    "{expression: text, data: value}",
    lambda args: isinstance(args, dict) and args.keys() - {"data"} == {"expression"},
    _verify_yaql,
    positional=True,
    heavy=True,
)
