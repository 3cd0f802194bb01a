"""How faults travel: gathered in a report while checking, raised while evaluating."""

from __future__ import annotations

from stoker.errors import Fault, Location

NOWHERE = Location()


class Report:
    """The faults of one request, in order. One that is met again is listed once."""

    __slots__ = ("_seen", "errors", "faults")

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.errors = 0
        """How many errors were reported, repeats included."""
        self._seen: dict[tuple[str, Location], int] = {}

    def error(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        self.add(Fault(message, location, hint))

    def warn(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        self.add(Fault(message, location, hint, warning=True))

    def add(self, fault: Fault) -> None:
        self.errors += not fault.warning
        index = self._seen.setdefault((fault.message, fault.location), len(self.faults))
        if index == len(self.faults):
            self.faults.append(fault)
        elif self.faults[index].warning and not fault.warning:
            self.faults[index] = fault


class EvaluationError(Exception):
    """A value could not be worked out."""

    def __init__(self, message: str, location: Location = NOWHERE, hint: str = "") -> None:
        super().__init__(message)
        self.fault = Fault(message, location, hint)

    def __str__(self) -> str:
        return str(self.fault)
