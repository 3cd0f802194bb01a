"""Keeps a login for a moment after its run, so that a plan and its apply need only one."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

import anyio

from stoker.plugin import LastingClient
from stoker_openstack.client.config import Config
from stoker_openstack.client.connections import ConnectionPool
from stoker_openstack.client.discovery import Api
from stoker_openstack.client.login import Token

_IDLE_SECONDS: Final = 5.0
"""Its connections expire by then, and a server with many tenants must not hoard sockets."""
_OLDEST_SECONDS: Final = 60.0
"""A busy engine must still learn of a new catalog, new roles and new versions."""


@dataclass(frozen=True, eq=False, repr=False)
class IdleLogin:
    """What a `Cloud` had found out and opened by the end of its run."""

    config: Config
    given: Token | None
    """The token that the caller brought, if any."""
    token: Token
    renew_at: float
    apis: Mapping[str, Api]
    pool: ConnectionPool
    since: float
    """When the first of its runs began."""


class IdleLogins(LastingClient):
    """One namespace's logins that no run is using. Each goes to one run at a time."""

    def __init__(self) -> None:
        self._idle: dict[IdleLogin, asyncio.Event] = {}
        """Each with the event that ends its wait."""
        self._closers: set[asyncio.Task[None]] = set()
        self._is_closed = False

    def take(self, config: Config, given: Token | None) -> IdleLogin | None:
        """Return one that was made from the very same credentials and settings."""
        for each in self._idle:
            is_recent = anyio.current_time() - each.since < _OLDEST_SECONDS
            if is_recent and (each.config, each.given) == (config, given):
                self._idle.pop(each).set()
                return each
        return None

    async def put(self, login: IdleLogin) -> None:
        if self._is_closed:
            await login.pool.aclose()
            return
        self._idle[login] = ended = asyncio.Event()
        # No task group outlives the run, so `aclose` waits for this task.
        self._closers.add(closer := asyncio.create_task(self._close_unless_taken(login, ended)))
        closer.add_done_callback(self._closers.discard)

    async def _close_unless_taken(self, login: IdleLogin, ended: asyncio.Event) -> None:
        with anyio.move_on_after(_IDLE_SECONDS):
            await ended.wait()
        if self._idle.pop(login, None):
            await login.pool.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        for ended in self._idle.values():
            ended.set()
        await asyncio.gather(*self._closers)
