"""The reporting of faults. Checks collect them in a `Report`, and evaluation raises them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from stoker.errors import Fault, Location
from stoker.plugin.values import Json
from stoker.template.paths import Path

NOWHERE = Location()


class Mistake(NamedTuple):
    """Input that Heat accepts, though it silently changes or drops something that was written.

    It is a warning until a plan finds that it is new to the stack, and then an error.
    """

    fault: Fault
    path: Path
    """Where it is in its file. It is empty for one that leaves no trace in a stored goal."""
    value: Json = ...
    """The value at that path, or `...` where the mistake is the key itself."""
    is_repeat: bool = False


class Report:
    """The faults of one request, in order, with duplicates removed."""

    __slots__ = ("_checked", "_seen", "errors", "faults", "mistakes")

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.errors = 0
        """How many errors were reported, repeats included."""
        self.mistakes: list[Mistake] = []
        """Each is also among the faults, as a warning."""
        self._seen: dict[tuple[str, Location], int] = {}
        self._checked: set[Hashable] = set()

    def error(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        self.add(Fault(message, location, hint))

    def warn(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        self.add(Fault(message, location, hint, warning=True))

    def mistake(self, mistake: Mistake) -> None:
        self.mistakes.append(mistake)
        self.add(mistake.fault._replace(warning=True))

    def is_new(self, check: Hashable) -> bool:
        """True once for each check, so that a thousand members of a group do not repeat it."""
        is_new = check not in self._checked
        self._checked.add(check)
        return is_new

    def add(self, fault: Fault) -> None:
        self.errors += not fault.warning
        index = self._seen.setdefault((fault.message, fault.location), len(self.faults))
        if index == len(self.faults):
            self.faults.append(fault)
        elif self.faults[index].warning and not fault.warning:
            self.faults[index] = fault


class EvaluationError(Exception):
    """A value could not be evaluated."""

    def __init__(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        super().__init__(message)
        self.fault = Fault(message, location, hint)

    def __str__(self) -> str:
        return str(self.fault)


class FunctionError(Exception):
    """Raised by a template function. The evaluator adds the function's name and location."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
