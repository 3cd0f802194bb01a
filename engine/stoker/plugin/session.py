"""`Session`, through which a plugin reaches clients, settings, locks and the clock."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

C = TypeVar("C")


class Session(Protocol):
    """The services of one run. Look-ups, constraints and clients are given a session.

    Handlers are given a `Context`, which extends it.
    """

    def client(self, kind: type[C]) -> C:
        """Return the run's client of this class: the host's, or else one created on first use."""

    def settings(self, section: str) -> Mapping[str, str]:
        """Return the settings that the command's user, or the host, gave for one plugin."""

    @property
    def may_use_host_credentials(self) -> bool:
        """Whether this run may log in with the process's environment variables and files.

        It is false for a tenant, unless the host has shared its credentials with that tenant.
        """

    def lock(self, key: Hashable) -> AbstractAsyncContextManager[object]:
        """Return a lock that one caller in this engine holds at a time, as for a parent object."""

    def limit(self, key: Hashable, calls: int) -> AbstractAsyncContextManager[object]:
        """Return a semaphore that admits `calls` callers in this engine at once, as for one API."""

    def now(self) -> float:
        """Return the seconds since the epoch on the engine's clock, which tests can replace."""
