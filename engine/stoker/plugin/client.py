"""The base class of a plugin's connection to a service."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar, Self

from stoker.plugin.session import Session
from stoker.plugin.values import Json


class Client:
    """A connection to a service, which a handler gets from `ctx.client`.

    The engine creates one for each run that needs it, unless the host supplies an instance.
    """

    needs_credentials: ClassVar[bool] = True
    """Whether this client logs in anywhere. Set it to False in one that does not, such as a cache.

    If it is True, a tenant gets the client only when `create` built it from that tenant's own
    settings or clients.
    """

    @classmethod
    def create(cls, session: Session) -> Self:
        """Build a client from `session.settings(...)` or from other clients, without connecting.

        If a setting is missing, raise `Refused` and name it. Read the process's environment
        variables and files only if `session.may_use_host_credentials` is true.
        """
        return cls()

    async def aclose(self) -> None:
        """Close any connections. At the end of a run, this is called on clients from `create`."""


class SoftwareConfigs(Client):
    """Gives access to the software configs that were created through Heat's API.

    The API server supplies its own instance. Anywhere else, this class finds no config.
    """

    needs_credentials = False

    async def get(self, config_id: str) -> dict[str, Json] | None:
        """Return a config's `group`, `config`, `options`, `inputs` and `outputs`, or None."""
        return None


class HeatStacks(Client):
    """Reaches the stacks of a running Heat. The OpenStack plugin supplies it."""

    async def export(self, name: str) -> dict[str, Json]:
        """Return a stack in Heat's export format, with a mask for each value that stays hidden."""
        raise NotImplementedError

    async def let_go(self, stack_id: str, is_adopted: Callable[[str], bool]) -> str:
        """Make Heat give up a stack, if each of its objects' IDs `is_adopted`. Say what is left."""
        raise NotImplementedError


class Trustee(Client):
    """Lets a server act for users who are no longer there. The OpenStack plugin supplies it.

    `caller` has the `connection` settings and, if a user is there, a `token` and its `token_info`.
    """

    async def accept(self, caller: Mapping[str, Json], earlier: Json) -> Json:
        """Return a record of the user's trust, which is the earlier one if that still serves."""
        raise NotImplementedError

    async def client(self, caller: Mapping[str, Json], trust: Json) -> Client | None:
        """Return a client that uses the token while it lasts and then the trust, if it may."""
        raise NotImplementedError

    async def release(self, caller: Mapping[str, Json], trust: Json) -> None:
        """Give a trust up."""
        raise NotImplementedError
