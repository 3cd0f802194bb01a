"""A resource and an output as a template defines them."""

from dataclasses import dataclass
from typing import NamedTuple

from stoker.errors import Location
from stoker.plugin.values import Json
from stoker.template.data import one_of, quote
from stoker.template.dialects import CONDITIONS_SINCE, Dialect
from stoker.template.expressions import Expr
from stoker.template.lossy_scalars import Span
from stoker.template.origin import Origin
from stoker.template.paths import Path
from stoker.template.report import FunctionError

POLICIES = ("Delete", "Retain", "Snapshot")


class DeferredParts(NamedTuple):
    """The parts of a resource that need a stack's parameters. None means that one is absent."""

    condition: Expr = None
    deletion_policy: Expr = None
    external_id: Expr = None


@dataclass(slots=True, eq=False, repr=False)
class Definition:
    """A resource's definition. If it does not depend on parameters, stacks share the instance."""

    name: str
    type: str
    origin: Origin
    dialect: Dialect
    properties: Expr = None
    metadata: Expr | None = None
    update_policy: Expr | None = None
    depends_on: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    """What `depends_on` names, and then what its functions read."""
    deletion_policy: Json = "Delete"
    external_id: Json = None
    description: str = ""
    certain: bool = True
    """False while its condition is `UNKNOWN`."""
    heavy: bool = False
    """It uses yaql, and is best evaluated off the event loop."""
    deferred: DeferredParts | None = None

    @property
    def location(self) -> Location:
        return self.locate()

    def locate(self, *path: str | int) -> Location:
        """Locate the deepest part of a path that is written. Its first step has HOT's spelling.

        The first call for a file parses the whole file again, so use this only to report a fault.
        """
        return self.origin.locate(self.path(*path))

    def span(self, *path: str | int) -> Span:
        return Span(self.origin, self.path(*path))

    def path(self, *path: str | int) -> Path:
        keywords = self.dialect.keywords
        head = [keywords.get(key, key) if isinstance(key, str) else key for key in path[:1]]
        return (keywords["resources"], self.name, *head, *path[1:])


@dataclass(slots=True, eq=False, repr=False)
class Output:
    """An output. Its value is null where its condition is false."""

    name: str
    origin: Origin
    path: Path
    value: Expr = None
    description: str = ""
    heavy: bool = False
    condition: Expr = None

    @property
    def location(self) -> Location:
        return self.origin.locate(self.path)


def deletion_policy(written: Json, dialect: Dialect, shown: str = "") -> str:
    """A policy's usual spelling. Raises `FunctionError`."""
    if written is None:
        return "Delete"
    lower_case = dialect.is_hot and dialect.date >= CONDITIONS_SINCE
    for policy in POLICIES:
        if written == policy or (lower_case and written == policy.lower()):
            return policy
    message = f"{shown or quote(written)} is not a deletion policy"
    raise FunctionError(message, one_of(None if shown else written, POLICIES))
