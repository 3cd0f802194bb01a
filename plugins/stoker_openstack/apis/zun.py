"""Zun's API."""

from __future__ import annotations

import re
from typing import Final

from stoker.plugin import Json, Session
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection

_TRANSIENT: Final = re.compile(r" in (Creating|Deleting|Restarting|Rebuilding) state")


class Zun(Service):
    """The container service. From version 1.20, a command is a list."""

    types = ("container", "application-container")
    major = 1
    microversion_name = "container"
    microversion = "1.20"

    def is_busy(self, fault: Fault) -> bool:
        return fault.status == 409 and _TRANSIENT.search(fault.message) is not None


class _Containers(Collection):
    async def create(self, session: Session, body: Json, *, version: str | None = None) -> Json:
        """Create a container, and start it."""
        return await session.client(Zun).call(
            "POST", self.path, body, query={"run": "true"}, version=version or self.version
        )


CONTAINERS: Final = _Containers(
    Zun, "container", "/containers", None, id_key="uuid", update_method="PATCH"
)
