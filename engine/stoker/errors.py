"""Everything that stoker raises to its caller."""

from collections.abc import Iterable
from typing import NamedTuple


class Location(NamedTuple):
    """A place in a template or environment. Lines and columns count from 1; 0 is "not known"."""

    file: str = ""
    line: int = 0
    column: int = 0
    path: str = ""
    """Within the file, such as `resources.web.properties.flavor`."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Fault(NamedTuple):
    """One thing that is wrong with the input, or that deserves a warning."""

    message: str
    location: Location = Location()
    hint: str = ""
    """The likely fix."""
    warning: bool = False

    def __str__(self) -> str:
        parts = (str(self.location), self.location.path, self.message)
        text = ": ".join(part for part in parts if part)
        return f"{text} ({self.hint})" if self.hint else text


class Failure(NamedTuple):
    """A root cause of a failed run. An empty path stands for the stack itself."""

    path: str
    action: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


class StokerError(Exception):
    """The base of stoker's exceptions."""


class Rejected(StokerError):
    """The request was refused, and nothing changed."""


class InvalidInput(Rejected):
    """The template, its environment or its parameters are at fault."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        """Every fault that was found, warnings included."""
        super().__init__("\n".join(str(fault) for fault in self.faults if not fault.warning))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.faults,), vars(self)


class Missing(Rejected):
    """There is no such stack, resource, revision or run."""


class Conflict(Rejected):
    """The stack's state forbids the request."""


class StalePlan(Conflict):
    """The stack has changed since the plan was made, or since the revision that was named."""


class StackFailed(StokerError):
    """A run ended without reaching its goal."""

    def __init__(self, status: str, failures: Iterable[Failure]) -> None:
        self.status = status
        self.failures = tuple(failures)
        super().__init__("\n".join([status, *map(str, self.failures)]))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.status, self.failures), vars(self)


class Superseded(StokerError):
    """A newer goal took the place of this run's."""


class Interrupted(StokerError):
    """The engine closed before the run ended. The ledger holds all that is needed to resume it."""


class StoreError(StokerError):
    """The ledger could not be read or written."""
