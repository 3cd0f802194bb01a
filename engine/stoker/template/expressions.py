"""The nodes that a template's values compile to. A part with no call in it stays plain data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from stoker.plugin.values import Json
from stoker.template.paths import Path
from stoker.template.scope import FunctionContext

Expr: TypeAlias = Any
"""Plain data, or one of the nodes below."""


class Function(NamedTuple):
    """A template function, as one version of the format defines it.

    As in Heat, a call is checked in three stages: `has_valid_shape`, `verify` and `apply`.
    """

    apply: Callable[[FunctionContext, Json], Json]
    """Takes the evaluated arguments, which may hold `UNKNOWN`."""
    usage: str = ""
    has_valid_shape: Callable[[Expr], bool] | None = None
    """Whether the arguments as written have the right shape. If not, the template is refused."""
    verify: Callable[[FunctionContext, Expr], None] | None = None
    """A further check of the written arguments. It is skipped for `OS::Heat::None`."""
    positional: bool = False
    """Whether an argument that a two-argument `if` drops becomes null, to keep the positions."""
    reads: str = ""
    """For a function that names a resource: "reference" or "attribute"."""
    removed: bool = False
    """It is known only so that it can be refused."""
    heavy: bool = False
    rearranges: bool = False
    """Whether its result is parts of its arguments as they are, so that each keeps its secrecy."""


class Call:
    """A call of a function."""

    __slots__ = ("args", "function", "path")

    def __init__(self, function: Function, args: Expr, path: Path) -> None:
        self.function = function
        self.args = args
        self.path = path
        """Ends in the function's name."""

    @property
    def resource(self) -> Expr:
        """The name of the resource that it reads, if it reads one."""
        return self.args[0] if self.function.reads == "attribute" else self.args


class Conditional:
    """An `if`. The branch that is not taken is neither checked nor depended on."""

    __slots__ = ("condition", "otherwise", "path", "then")

    def __init__(self, condition: Expr, then: Expr, otherwise: Expr, path: Path) -> None:
        self.condition = condition
        self.then = then
        self.otherwise = otherwise
        self.path = path


class MalformedCall:
    """A call with arguments of the wrong shape. It is an error unless a condition disables it."""

    __slots__ = ("hint", "message", "path")

    def __init__(self, path: Path, message: str, hint: str) -> None:
        self.path = path
        self.message = message
        self.hint = hint


class ListExpr(list[Expr]):
    """A list with a call somewhere inside."""

    __slots__ = ()


class MapExpr(dict[str, Expr]):
    """A map with a call somewhere inside."""

    __slots__ = ()


DROPPED: Any = ...
"""What a two-argument `if` gives when it is false. It never leaves an evaluation."""


def is_call(expr: Expr) -> bool:
    return type(expr) in (Call, Conditional, MalformedCall)
