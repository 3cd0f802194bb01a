"""The class that a plugin's connection to a service extends."""

from __future__ import annotations

from typing import Self

from stoker.plugin.context import Session


class Client:
    """Made once for each run that asks for it, unless the host gives an instance of its own."""

    @classmethod
    def create(cls, session: Session) -> Self:
        """Build one from `session.settings(...)` or other clients. Connect later, on first use.

        Raise `Refused`, naming the setting, where one is missing.
        """
        return cls()

    async def aclose(self) -> None:
        """Let go of connections. Called when the run ends, on clients that `create` made."""
