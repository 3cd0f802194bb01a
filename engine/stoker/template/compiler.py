"""Compiles a template's values into expressions, by finding the function calls in them."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from operator import is_

from stoker.plugin.values import Json
from stoker.template.dialects import INTRODUCED, Dialect
from stoker.template.document import Checker
from stoker.template.expressions import (
    DROPPED,
    Call,
    Conditional,
    Expr,
    Function,
    ListExpr,
    MalformedCall,
    MapExpr,
)
from stoker.template.functions import external, logic, references
from stoker.template.paths import Path


class Compiler:
    """Compiles the values of one template, and records what each resource or output refers to."""

    def __init__(
        self,
        dialect: Dialect,
        resources: Container[str],
        plugins: Mapping[str, Callable[[Json], Json]],
        check: Checker,
    ) -> None:
        self._dialect = dialect
        self._resources = resources
        self._plugins = plugins
        self._check = check
        self._names = {*dialect.functions, *dialect.condition_functions, *INTRODUCED}
        self._in_condition = False
        self.begin()

    def begin(self, *, guarded: bool = False) -> None:
        """Start a resource or output. With `guarded`, errors count only if its condition holds."""
        self._guarded = guarded
        self.reads: list[str] = []
        """The resources whose names are written literally."""
        self.depends_on_parameters = False
        """Whether what it refers to depends on the parameters."""
        self.heavy = False

    def value(self, data: Json, path: Path) -> Expr:
        """Data that holds no call comes back as the same object."""
        if type(data) is dict:
            if len(data) == 1:
                [(name, args)] = data.items()
                may_be_call = name in self._names or name in self._plugins
                if may_be_call and (call := self._call(name, args, (*path, name))) is not None:
                    return call
            entries = data
            for key, item in data.items():
                if (
                    type(item) in (dict, list)
                    and (expr := self.value(item, (*path, key))) is not item
                ):
                    if entries is data:
                        entries = MapExpr(data)
                    entries[key] = expr
            return entries
        if type(data) is list:
            items = [
                self.value(item, (*path, index)) if type(item) in (dict, list) else item
                for index, item in enumerate(data)
            ]
            return data if all(map(is_, items, data)) else ListExpr(items)
        return data

    def condition(self, data: Json, path: Path) -> Expr:
        """Compile with the functions of conditions."""
        self._in_condition = True
        expr = self.value(data, path)
        self._in_condition = False
        return expr

    def _call(self, name: str, args: Json, path: Path) -> Expr:
        dialect = self._dialect
        function = (dialect.condition_functions if self._in_condition else dialect.functions).get(
            name
        )
        if function is None and name in dialect.functions:
            hint = f"a condition may use {', '.join(dialect.condition_functions)}"
            return self._malformed(path, f"{name} cannot be used in a condition", hint)
        if (function is None or function is references.GET_AZS) and name in self._plugins:
            function = external.from_plugin(self._plugins[name])
        if function is None:
            if dialect.is_hot and name in INTRODUCED and isinstance(args, list | dict):
                message = f"{name} is not a function in this version, so this is plain data"
                self._check.warn(path, message, f"it needs version {INTRODUCED[name]} or later")
            return None
        is_conditional = function is logic.IF or function is logic.IF_OR_NOTHING
        if not is_conditional:
            args = self.value(args, path)
        if function.has_valid_shape and not function.has_valid_shape(args):
            message = f"{name}: the arguments are not of the right form"
            return self._malformed(path, message, f"write {function.usage}")
        return (
            self._conditional(args, path)
            if is_conditional
            else self._record_call(function, args, path)
        )

    def _record_call(self, function: Function, args: Expr, path: Path) -> Call:
        if function is references.REF and args in self._resources:
            function = references.GET_RESOURCE
        call = Call(function, args, path)
        self.heavy |= function.heavy
        if function.reads:
            if isinstance(name := call.resource, str):
                self.reads.append(name)
            else:
                self.depends_on_parameters = True
        return call

    def _conditional(self, args: Json, path: Path) -> Conditional:
        condition = self.condition(args[0], (*path, 0))
        guarded, self._guarded = self._guarded, True
        then = self.value(args[1], (*path, 1))
        otherwise = self.value(args[2], (*path, 2)) if len(args) > 2 else DROPPED
        self._guarded, self.depends_on_parameters = guarded, True
        return Conditional(condition, then, otherwise, path)

    def _malformed(self, path: Path, message: str, hint: str) -> MalformedCall:
        if not self._guarded:
            self._check.report.error(message, self._check.origin.locate_call(path), hint)
        return MalformedCall(path, message, hint)
