"""Manila's API, and the property types that name its objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Final

from stoker.plugin import Json, Resolve, Session
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection


class Manila(Service):
    """The shared file system service."""

    types = ("shared-file-system", "sharev2")
    major = 2
    microversion_name = "shared-file-system"
    microversion_header = "X-OpenStack-Manila-API-Version"
    microversion = "2.28"  # from which an access rule's state says if it is coming or going

    def is_missing(self, fault: Fault) -> bool:
        # A missing share gets the words of a wrong path, but only the share's error has a kind.
        return fault.status == 404 and fault.kind == "itemNotFound"

    async def list(
        self,
        path: str,
        key: str | None,
        query: Mapping[str, Json],
        *,
        version: str | None = None,
        one_page: bool = False,
    ) -> list[Json]:
        """Manila's links have a marker, which it ignores. It pages by offset."""
        items: dict[str, Json] = {}
        while True:
            offset = len(items)
            page = await self.call(
                "GET", path, query={**query, "offset": offset or None}, version=version
            )
            items |= {each["id"]: each for each in page[key]}
            if one_page or len(items) == offset or not page.get(f"{key}_links"):
                return [*items.values()]


class _ShareTypes(Collection):
    async def list(self, session: Session, **filters: Json) -> Sequence[Json]:
        return await super().list(session, **dict(self.page_query))  # and no other filter


class _SecurityServices(Collection):
    def _seen(self, session: Session, found: Json) -> Json:
        found.pop("share_networks", None)  # a list has them, and a single read does not
        return super()._seen(session, found)


SHARES: Final = Collection(Manila, "share", "/shares", "share", detail="/detail")
SNAPSHOTS: Final = Collection(Manila, "share snapshot", "/snapshots", "snapshot", detail="/detail")
SHARE_NETWORKS: Final = Collection(
    Manila, "share network", "/share-networks", "share_network", detail="/detail"
)
SECURITY_SERVICES: Final = _SecurityServices(
    Manila, "security service", "/security-services", "security_service", detail="/detail"
)
SHARE_TYPES: Final = _ShareTypes(
    Manila, "share type", "/types", "share_type", "share_types", version="2.41"
).listing(is_public="all")

SnapshotId = Annotated[str, Resolve(SNAPSHOTS.find)]
ShareNetworkId = Annotated[str, Resolve(SHARE_NETWORKS.find)]
SecurityServiceId = Annotated[str, Resolve(SECURITY_SERVICES.find)]
ShareTypeId = Annotated[str, Resolve(SHARE_TYPES.find)]


async def act(
    session: Session,
    collection: Collection,
    id: str,
    action: str,
    body: Json = None,
    *,
    version: str | None = None,
) -> Json:
    """Ask a share or a share network for an action, such as `extend`."""
    collection.forget(session, id)
    path = collection.url(id, "action")
    return await session.client(Manila).post(path, {action: body}, version=version)
