"""The functions of conditions. Each gives true, false or `UNKNOWN`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.expressions import Function
from stoker.template.functions.shapes import compare, list_of

if TYPE_CHECKING:
    from stoker.template.evaluation import Evaluation


def _equals(run: Evaluation, args: Json) -> Json:
    compare(run, args[0], args[1:])
    return args[0] == args[1] if is_known(args) else UNKNOWN


def _not(run: Evaluation, condition: Json) -> Json:
    truth = run.truth(condition)
    return UNKNOWN if truth is UNKNOWN else not truth


def _settled_by(decisive: bool) -> Function:
    def apply(run: Evaluation, conditions: Json) -> Json:
        result: Json = not decisive
        for condition in conditions:
            if (truth := run.truth(condition)) is decisive:
                return decisive
            if truth is UNKNOWN:
                result = UNKNOWN
        return result

    return Function(apply, "a list of two or more conditions", list_of(2, math.inf))


EQUALS = Function(_equals, "[value, value]", list_of(2))
NOT = Function(_not, "a condition", lambda args: args is not None)
FN_NOT = Function(lambda run, args: _not(run, args[0]), "[condition]", list_of(1))
AND = _settled_by(False)
OR = _settled_by(True)

# These compile to a `Choice`, and are never applied.
IF = Function(_not, "[condition, value if true, value if false]", list_of(3))
IF_OR_NOTHING = IF._replace(fits=list_of(2, 3))
