"""The file that takes a process's output. Every call here blocks."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH108, PTH118, PTH123

import os
import stat
import tempfile
from typing import NamedTuple

from stoker_local.disk import status_of
from stoker_local.marks import Fingerprint, mark_of, set_mark

_TAIL_BYTES, _TAIL_LINES = 2000, 10


class Log(NamedTuple):
    """A process's log file."""

    path: str
    start: int
    """Where this process's output begins."""
    own: bool
    """The file was not there before, so it goes when the process does."""

    @classmethod
    def choose(cls, path: str | None, token: str) -> "Log":
        path = path or os.path.join(tempfile.gettempdir(), f"stoker-{token}.log")
        found = status_of(path)
        return cls(path, found.st_size if found else 0, found is None)

    def tail(self) -> str:
        """The last lines, as the end of a sentence."""
        found, lines = status_of(self.path), []
        if found is not None and stat.S_ISREG(found.st_mode):
            with open(os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                file.seek(max(self.start, found.st_size - _TAIL_BYTES))
                lines = file.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()
        if not lines:
            return f"its log, {self.path}, is empty"
        shown = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
        return "\n  ".join([f"its log, {self.path}, ends:", *list(shown)[-_TAIL_LINES:]])

    def claim(self, token: str) -> Fingerprint:
        """Mark the file that the process has just made."""
        set_mark(self.path, token)
        return Fingerprint.of(self.path)

    def discard(self, token: str, fingerprint: Fingerprint | None) -> bool:
        """Remove a log of its own. Returns False if another file has taken its place."""
        if not self.own or (found := status_of(self.path)) is None:
            return True
        is_own = (
            fingerprint.is_at(self.path) if fingerprint else mark_of(self.path) in (None, token)
        )
        if not (is_own and stat.S_ISREG(found.st_mode)):
            return False
        os.unlink(self.path)
        return True
