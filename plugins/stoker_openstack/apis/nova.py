"""Nova's API, and the property types that name its objects."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Final

from stoker.plugin import Json, NotFound, Resolve, Session
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection

_TRANSIENT: Final = re.compile(r"while it is in (task_state|vm_state building)|is not ready")


class Nova(Service):
    """The compute service. A read asks for the one microversion whose reply stoker knows."""

    types = ("compute",)
    major = 2
    microversion_name = "compute"

    def is_busy(self, fault: Fault) -> bool:
        return fault.status == 409 and _TRANSIENT.search(fault.message) is not None

    def is_missing(self, fault: Fault) -> bool:
        # The quota of a project that has been deleted gives 400.
        return super().is_missing(fault) or "is not a valid project" in fault.message


class _Servers(Collection):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        # The filter is a regular expression, in the dialect of the cloud's database.
        pattern = re.sub(r"[^A-Za-z0-9_-]+", ".+", name)
        listed = await self.list(session, name=f"^{pattern}$", **filters)
        return [each for each in listed if each.get("name") == name]


class _Flavors(Collection):
    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        """An ID may be any text, and the brief list answers for IDs and names."""
        listed = await session.client(Nova).list(self.path, "flavors", {"is_public": "None"})
        by_id = [each for each in listed if each["id"] == name]
        return by_id or [each for each in listed if each["name"] == name]

    def _seen(self, session: Session, found: Json) -> Json:
        if "ram" not in found:
            return found
        # Nova writes no swap as empty text.
        return super()._seen(session, found | {"swap": found["swap"] or 0})


class _KeyPairs(Collection):
    async def list(self, session: Session, **filters: Json) -> Sequence[Json]:
        return [each["keypair"] for each in await super().list(session, **filters)]

    async def named(self, session: Session, name: str, **filters: Json) -> Sequence[Json]:
        return []  # its name is its ID, which `find` has tried


# From 2.26 a server has tags, and until 2.47 its flavor's ID.
SERVERS: Final = _Servers(Nova, "server", "/servers", "server", detail="/detail", version="2.26")
FLAVORS: Final = _Flavors(Nova, "flavor", "/flavors", "flavor", detail="/detail").listing(
    is_public="None"
)
KEY_PAIRS: Final = _KeyPairs(
    Nova,
    "key pair",
    "/os-keypairs",
    "keypair",
    "keypairs",
    id_key="name",
    version="2.10",
    free_ids=True,
)
SERVER_GROUPS: Final = Collection(
    Nova, "server group", "/os-server-groups", "server_group", "server_groups", version="2.15"
)
VOLUME_ATTACHMENTS: Final = Collection(
    Nova,
    "volume attachment",
    "/servers/{}/os-volume_attachments",
    "volumeAttachment",
    "volumeAttachments",
    id_key="volumeId",
)
AGGREGATES: Final = Collection(
    Nova, "host aggregate", "/os-aggregates", "aggregate", "aggregates", name_filter=False
)
QUOTAS: Final = Collection(Nova, "quota", "/os-quota-sets", "quota_set")

ServerId = Annotated[str, Resolve(SERVERS.find)]
FlavorId = Annotated[str, Resolve(FLAVORS.find)]
KeyPairName = Annotated[str, Resolve(KEY_PAIRS.find)]


def one_request_at_a_time(session: Session, server: str) -> AbstractAsyncContextManager[object]:
    """Nova accepts a rebuild and a detach that come together, and then never frees the volume."""
    return session.limit(("nova server", server), 1)


async def act(
    session: Session, server: str, action: str, body: Json = None, *, version: str | None = None
) -> Json:
    """Ask a server for an action, such as `resize`."""
    SERVERS.forget(session, server)
    path = SERVERS.url(server, "action")
    async with one_request_at_a_time(session, server):
        return await session.client(Nova).post(path, {action: body}, version=version)


async def find_host(session: Session, name: str) -> str:
    """The name, if it is a part of some hypervisor's. Only an admin may ask."""
    query = {"hypervisor_hostname_pattern": name}
    nova = session.client(Nova)
    if not await nova.list("/os-hypervisors", "hypervisors", query, version="2.53"):
        raise NotFound(f'no hypervisor is named "{name}"')
    return name


HostName = Annotated[str, Resolve(find_host)]
