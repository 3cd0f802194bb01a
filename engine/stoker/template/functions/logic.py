"""The functions of conditions. Each gives true, false or `UNKNOWN`."""

from __future__ import annotations

import math

from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.expressions import Function
from stoker.template.functions.arguments import compare, list_of
from stoker.template.scope import FunctionContext


def _equals(context: FunctionContext, args: Json) -> Json:
    compare(context, args[0], args[1:])
    return args[0] == args[1] if is_known(args) else UNKNOWN


def _not(context: FunctionContext, condition: Json) -> Json:
    truth = context.truth(condition)
    return UNKNOWN if truth is UNKNOWN else not truth


def _short_circuit(decisive: bool) -> Function:
    def apply(context: FunctionContext, conditions: Json) -> Json:
        result: Json = not decisive
        for condition in conditions:
            if (truth := context.truth(condition)) is decisive:
                return decisive
            if truth is UNKNOWN:
                result = UNKNOWN
        return result

    return Function(apply, "a list of two or more conditions", list_of(2, math.inf))


EQUALS = Function(_equals, "[value, value]", list_of(2))
NOT = Function(_not, "a condition", lambda args: args is not None)
FN_NOT = Function(lambda context, args: _not(context, args[0]), "[condition]", list_of(1))
AND = _short_circuit(False)
OR = _short_circuit(True)

# These compile to a `Conditional`, and are never applied.
IF = Function(_not, "[condition, value if true, value if false]", list_of(3))
IF_OR_NOTHING = IF._replace(has_valid_shape=list_of(2, 3))
