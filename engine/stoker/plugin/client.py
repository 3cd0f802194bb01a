"""The base class of a plugin's connection to a service."""

from __future__ import annotations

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
