"""Barbican's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Service
from stoker_openstack.collection import Collection


class Barbican(Service):
    """The key manager service."""

    types = ("key-manager",)
    major = 1


class _ByReference(Collection):
    """Objects whose ID is a URL. Only its last step is used, so no request goes to its host."""

    def url(self, id: str, *steps: str) -> str:
        return super().url(id.rstrip("/").rpartition("/")[2], *steps)

    async def create(self, session: Session, body: Json, *, version: str | None = None) -> Json:
        # Barbican records a project at its first create, and answers 500 to a second at that time.
        async with session.lock("Barbican:create"):
            return await session.client(Barbican).post(self.path, body)

    async def find(self, session: Session, value: str, **filters: Json) -> str:
        if f"{self.path}/" in value:
            return str((await self.known(session, value))[self.id_key])
        return await super().find(session, value, **filters)


SECRETS: Final = _ByReference(Barbican, "secret", "/secrets", None, id_key="secret_ref").listing(
    sort="created:desc"
)
CONTAINERS: Final = _ByReference(Barbican, "container", "/containers", None, id_key="container_ref")
ORDERS: Final = _ByReference(Barbican, "order", "/orders", None, id_key="order_ref")

SecretRef = Annotated[str, Resolve(SECRETS.find)]
ContainerRef = Annotated[str, Resolve(CONTAINERS.find)]


async def payload(session: Session, secret: Json) -> bytes | None:
    """Return what a secret holds, or None if it has been given nothing yet."""
    if not (kind := secret.get("content_types", {}).get("default")):
        return None
    path = SECRETS.url(secret["secret_ref"], "payload")
    return (await session.client(Barbican).request("GET", path, headers={"Accept": kind})).content


def secrets_in(container: Json) -> dict[str, str]:
    """Return the URL of each of a container's secrets, by name."""
    return {each.get("name") or "": each["secret_ref"] for each in container["secret_refs"]}
