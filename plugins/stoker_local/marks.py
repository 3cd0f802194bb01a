"""Tells a file that a resource created from another that has since taken its path.

A mark is the creator's token, stored in an extended attribute. The inode number is not enough,
because a new file often gets the number of the last one deleted. Every call here blocks.
"""

import os
import sys
from contextlib import suppress
from typing import NamedTuple

from stoker_local.disk import status_of

_ATTRIBUTE = "user.stoker.token"


def set_mark(path: str, token: str) -> None:
    """Mark a file or a directory, where the system and the file system can."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, token.encode(), follow_symlinks=False)


def mark_of(path: str) -> str | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE, follow_symlinks=False).decode(errors="replace")
    return None


class Fingerprint(NamedTuple):
    """Identifies one file or directory, whatever its content."""

    inode: int | None = None
    mark: str | None = None

    @classmethod
    def of(cls, path: str) -> "Fingerprint":
        status = status_of(path)
        return cls(status.st_ino if status else None, mark_of(path))

    def is_at(self, path: str) -> bool:
        found = self.of(path)
        if self.mark or found.mark:
            return self.mark == found.mark
        return self.inode in (None, found.inode)
