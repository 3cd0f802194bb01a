"""What the engine lends to a plugin for the length of one call."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

C = TypeVar("C")


class Session(Protocol):
    """One run's access to the outside. Look-ups and constraints get this; handlers get more."""

    def client(self, kind: type[C]) -> C:
        """The run's one client of this class: the host's, or else one that is made on first use."""

    def settings(self, section: str) -> Mapping[str, str]:
        """What the command's user, or the host, has set for one plugin."""

    @property
    def may_use_host_credentials(self) -> bool:
        """Whether this run may log in with what the process has, such as variables and files.

        It is false for a tenant, unless the host has shared its credentials with that tenant.
        """

    def lock(self, key: Hashable) -> AbstractAsyncContextManager[object]:
        """Let one caller in this engine at a time work on the key, such as a parent object."""

    def limit(self, key: Hashable, calls: int) -> AbstractAsyncContextManager[object]:
        """Let at most so many callers in this engine work on the key, such as one API."""

    def now(self) -> float:
        """Seconds since the epoch, on the engine's clock, which tests replace."""
