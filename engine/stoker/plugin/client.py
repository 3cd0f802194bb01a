"""The class that a plugin's connection to a service extends."""

from __future__ import annotations

from typing import ClassVar, Self

from stoker.plugin.session import Session
from stoker.plugin.values import Json


class Client:
    """Made once for each run that asks for it, unless the host gives an instance of its own."""

    needs_credentials: ClassVar[bool] = True
    """A tenant gets such a client only if `create` made it from the tenant's settings or clients.

    Set it to False in a class that logs in nowhere, such as a cache.
    """

    @classmethod
    def create(cls, session: Session) -> Self:
        """Build one from `session.settings(...)` or other clients. Connect later, on first use.

        Raise `Refused`, naming the setting, where one is missing. Look in the process's variables
        and files only if `session.may_use_host_credentials`.
        """
        return cls()

    async def aclose(self) -> None:
        """Let go of connections. Called when the run ends, on clients that `create` made."""


class SoftwareConfigs(Client):
    """The configs that belong to no stack. Heat's API lends its own; elsewhere there are none."""

    needs_credentials = False

    async def get(self, config_id: str) -> dict[str, Json] | None:
        """Its `group`, `config`, `options`, `inputs` and `outputs`; None for any other text."""
        return None
