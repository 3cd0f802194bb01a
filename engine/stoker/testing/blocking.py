"""Detects blocking calls by their names. Timing them would blame a plugin for a busy machine."""

from __future__ import annotations

import contextlib
import inspect
import socket
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from stoker.testing.interceptor import Interceptor

_PACKAGES = {
    "sleep": "time",
    "system": "posix",
    "select": "select",
    "getaddrinfo": socket.gethostbyname.__module__,
    "gethostbyname": socket.gethostbyname.__module__,
    "Popen.wait": "subprocess",
    "Popen.communicate": "subprocess",
    "Thread.join": "threading",
    "Client.send": "httpx",
    "Session.send": "requests",
    "OpenerDirector.open": "urllib",
    "Connection.connect": "psycopg",
    "Connection.wait": "psycopg",
}
"""For each function that waits, the top-level package or module that it is in."""
_SOCKET_WAITS = frozenset(("connect", "connect_ex", "accept", "recv", "recv_into", "sendall"))


@contextlib.contextmanager
def watch_blocking(interceptor: Interceptor) -> Iterator[list[tuple[str, str]]]:
    """Collect the blocking calls on this thread, which is the loop's, and where each was made."""
    found: list[tuple[str, str]] = []

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            name = frame.f_code.co_qualname
            if name in _PACKAGES and _PACKAGES[name] == _package_of(frame):
                note(f"{_PACKAGES[name]}.{name}", frame)
        elif event == "c_call":
            name = function.__name__
            if name in _PACKAGES and _PACKAGES[name] == function.__module__:
                note(f"{_PACKAGES[name]}.{name}", frame)
            elif name in _SOCKET_WAITS and _may_wait(function.__self__):
                note(f"socket.{name}", frame)

    def note(what: str, frame: FrameType) -> None:
        frames = [each for each, _ in traceback.walk_stack(frame)]
        # A plugin cannot change what a library does while it is being imported.
        importing = any(_package_of(each) == "importlib" for each in frames)
        if (interceptor.active.get() or interceptor.in_direct_call.get()) and not importing:
            found.append((f"it called {what} on the loop", _innermost_coroutine(frames)))

    earlier = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield found
    finally:
        sys.setprofile(earlier if callable(earlier) else None)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _may_wait(owner: object) -> bool:
    return isinstance(owner, socket.socket) and owner.getblocking()


def _innermost_coroutine(frames: list[FrameType]) -> str:
    frame = next((f for f in frames if f.f_code.co_flags & inspect.CO_COROUTINE), frames[0])
    return f"{frame.f_code.co_qualname}, at {frame.f_code.co_filename}:{frame.f_lineno}"
