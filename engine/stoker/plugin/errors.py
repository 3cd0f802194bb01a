"""What plugins raise. The type tells the engine what may have happened, and so what to do next."""

from __future__ import annotations

from collections.abc import Iterable


class ResourceError(Exception):
    """The action failed, and may have had an effect. The message is shown as the reason."""


class OutcomeUnknown(ResourceError):
    """A request got no answer. A create is looked for by `find_created`; others are repeated."""


class Busy(ResourceError):
    """Nothing happened, and the call is worth making again. The engine does, backing off."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unhealthy(ResourceError):
    """From `observe`: the object is there, but broken. A check fails, and a refresh only warns."""


class Refused(ResourceError):
    """Nothing happened, and the same call would be refused again."""


class NotFound(Refused):
    """The object, or the name that was looked up, does not exist. A delete takes this as done."""


class Ambiguous(Refused):
    """A name matches several objects."""

    def __init__(self, kind: str, name: str, matches: Iterable[str]) -> None:
        self.matches = tuple(matches)
        """Their IDs."""
        super().__init__(
            f'more than one {kind} is named "{name}"; give one of their IDs: '
            + ", ".join(self.matches)
        )


class Invalid(Refused):
    """A value is unacceptable. Raised by `validate`, `child`, constraints and functions."""

    def __init__(self, message: str, *path: str | int, hint: str = "") -> None:
        super().__init__(message)
        self.path = path
        """Leads from the resource's properties to the value, for the error's line and column."""
        self.hint = hint
