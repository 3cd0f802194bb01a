"""The exceptions that plugins raise.

The class tells the engine whether the call may have had an effect, and so whether to retry it.
"""

from __future__ import annotations

from collections.abc import Iterable


class ResourceError(Exception):
    """The action failed, and may have had an effect. Users see the message as the reason."""


class OutcomeUnknown(ResourceError):
    """A request got no answer, so it may or may not have had an effect.

    After a create, the engine calls `find_created`. It repeats any other call.
    """


class Busy(ResourceError):
    """The call had no effect, and may succeed later. The engine retries it with back-off."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unhealthy(ResourceError):
    """The object exists but is broken. Raise it in `observe`.

    It makes a check fail. A refresh only gives a warning.
    """


class Refused(ResourceError):
    """The call had no effect, and would fail again if it were repeated."""


class NotFound(Refused):
    """The object or the name does not exist. During a delete, the engine treats this as success."""


class Ambiguous(Refused):
    """A name matches several objects."""

    def __init__(self, kind: str, name: str, matches: Iterable[str]) -> None:
        self.matches = tuple(matches)
        """The IDs of the objects that match."""
        super().__init__(
            f'more than one {kind} is named "{name}"; give one of their IDs: '
            + ", ".join(self.matches)
        )


class Invalid(Refused):
    """A value is not valid. Raise it in `validate`, `child`, a constraint or a function."""

    def __init__(self, message: str, *path: str | int, hint: str = "") -> None:
        super().__init__(message)
        self.path = path
        """The path to the value within the resource's properties, to find its line and column."""
        self.hint = hint
