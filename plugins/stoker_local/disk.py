"""What the types share about paths, owners and the system's errors."""

# Paths here are IDs, so they stay text.
# ruff: noqa: PTH100, PTH118, PTH120

import os
import pwd
import re
from collections.abc import Callable
from typing import Annotated, TypeVar

import anyio.to_thread

from stoker.plugin import (
    Invalid,
    Length,
    Normalize,
    NotFound,
    Resolve,
    ResourceError,
    Session,
)

T = TypeVar("T")


async def on_thread(function: Callable[..., T], *arguments: object) -> T:
    """Make a blocking call, and put an error of the system into plain words."""
    try:
        return await anyio.to_thread.run_sync(function, *arguments)
    except OSError as error:
        raise ResourceError(explain(error)) from error


def explain(error: OSError) -> str:
    reason = (error.strerror or str(error)).lower()
    path = error.filename2 or error.filename
    return f"{path}: {reason}" if isinstance(path, str) else reason


async def _absolute(session: Session, path: str) -> str:
    return os.path.abspath(path)  # noqa: ASYNC240 - it does not touch the disk


async def _find_uid(session: Session, owner: str) -> str:
    if re.fullmatch("[0-9]+", owner):
        if len(owner) > 10 or int(owner) >= 2**32 - 1:
            raise Invalid("is too large for a uid")
        return str(int(owner))
    try:
        return str((await on_thread(pwd.getpwnam, owner)).pw_uid)
    except (KeyError, ValueError):
        raise NotFound(f'this machine has no user "{owner}"') from None


def refuse_null(text: str) -> str:
    """Reject text that no system call takes. `AllowedPattern` would slow start-up by an import."""
    if "\0" in text:
        raise Invalid("must hold no null character")
    return text


# A look-up's answer is stored, so a later command finds the object from any directory.
LocalPath = Annotated[
    str,
    Length(min=1, description="must be a path, with no null character"),
    Normalize(refuse_null),
    Resolve(_absolute, lasting=True),
]
Owner = Annotated[str, Resolve(_find_uid)]


def key_of(path: str) -> str:
    """For `holds`, `provides` and `needs`."""
    return f"path:{os.path.abspath(path)}"


def resolved(path: str) -> str:
    """Return the one spelling of an entry's path. A link is followed in any step but the last."""
    parent, name = os.path.split(path)
    return os.path.join(os.path.realpath(parent), name)


def parent_key(path: str) -> str:
    return key_of(os.path.dirname(os.path.abspath(path)))


def status_of(path: str) -> os.stat_result | None:
    """Of the path itself, even if it is a symbolic link. None where nothing is there."""
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def sync_parent(path: str) -> None:
    """Make it durable that the name came or went."""
    descriptor = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
