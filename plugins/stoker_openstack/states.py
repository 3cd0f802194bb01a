"""Reads from an object's status whether its service has finished with it."""

from __future__ import annotations

from dataclasses import dataclass

from stoker.plugin import Json, NotFound, Refused, ResourceError


@dataclass(frozen=True)
class States:
    """What the values of a status mean. With none listed, an object is ready when it exists."""

    key: str = "status"
    ready: tuple[str, ...] = ()
    """The only values at which it is ready. Give this or `busy`."""
    busy: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()
    """The values of an object that has been deleted, and that the service still shows."""
    reason: str = ""
    """The field that says why it has failed."""
    advice: str = ""
    lag: float = 0.0
    """The seconds for which an object that is being deleted may still show an earlier failure."""

    def is_ready(self, live: Json, subject: str) -> bool:
        """Return whether the service has finished, and raise if it has failed or deleted it."""
        status = live.get(self.key)
        if status in self.gone:
            raise NotFound(f"{subject} has been deleted")
        if status in self.failed:
            parts = f"{subject} is in state {status}", live.get(self.reason), self.advice
            raise ResourceError("; ".join(map(str, filter(None, parts))))
        return status in self.ready if self.ready else status not in self.busy

    def refuse_if_failed(self, live: Json) -> None:
        """Refuse an update of an object that has failed."""
        if (status := live.get(self.key)) in self.failed:
            raise Refused(f"it is in state {status}; repair it, or use --replace")
