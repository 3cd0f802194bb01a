"""Functions that others implement: yaql, and those that plugins add."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from stoker.plugin.errors import Invalid
from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.data import to_plain
from stoker.template.expressions import Expr, Function, Misuse, is_call
from stoker.template.functions.shapes import expect

if TYPE_CHECKING:
    from stoker.template.evaluation import Evaluation

_WITHHELD = "it failed; the reason is not shown, since it may quote a secret"


def _storable(run: Evaluation, result: object) -> Json:
    try:
        return to_plain(result, run.scope.limits)
    except ValueError as error:
        raise Misuse(f"the result {error}") from None


def _query(run: Evaluation, expression: Json, data: Json) -> Json:
    from stoker.template.functions import sandbox  # yaql takes longer to import than stoker

    expect(expression, str, "the expression")
    if expression is UNKNOWN:
        return UNKNOWN
    limits = run.scope.limits
    try:
        statement = sandbox.parse(expression, limits)
        if not is_known(data):
            return UNKNOWN
        result = sandbox.evaluate(statement, {"data": data}, limits)
    except Misuse:
        raise
    except Exception as error:  # yaql lets through whatever Python raises
        raise Misuse(_WITHHELD if run.secret else sandbox.explain(error)) from None
    return _storable(run, result)


def _verify_yaql(run: Evaluation, args: Expr) -> None:
    if not is_call(args["expression"]):
        _query(run, args["expression"], UNKNOWN)


def from_plugin(function: Callable[[Json], Json]) -> Function:
    def apply(run: Evaluation, args: Json) -> Json:
        if not is_known(args):
            return UNKNOWN
        try:
            result = function(args)
        except Exception as error:
            if run.secret:
                raise Misuse(_WITHHELD) from None
            if isinstance(error, Invalid):
                raise Misuse(str(error), error.hint) from None
            raise Misuse(f"its plugin raised {type(error).__name__}: {error}") from error
        return _storable(run, result)

    return Function(apply)


YAQL = Function(
    lambda run, args: _query(run, args["expression"], args.get("data", {})),
    "{expression: text, data: value}",
    lambda args: isinstance(args, dict) and args.keys() - {"data"} == {"expression"},
    _verify_yaql,
    positional=True,
    heavy=True,
)
