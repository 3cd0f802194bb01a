"""Trove's API, and the property types that name its objects."""

from __future__ import annotations

from typing import Annotated, Final

from stoker.plugin import Ambiguous, NotFound, Refused, Resolve, Session
from stoker_openstack.client import Fault, Service
from stoker_openstack.collection import Collection, once


class Trove(Service):
    """The database service."""

    types = ("database",)
    major = 1

    def is_busy(self, fault: Fault) -> bool:
        passing = ("BUILD", "RESIZ", "REBOOT", "BACKUP")
        return fault.status == 422 and any(word in fault.message for word in passing)


INSTANCES: Final = Collection(Trove, "database instance", "/instances", "instance")
CLUSTERS: Final = Collection(Trove, "database cluster", "/clusters", "cluster")


async def find_flavor(session: Session, value: str) -> str:
    """Return the ID for a flavor's name or ID. Trove has it as text under `str_id`."""
    flavors = await once(
        session, "Trove:flavors", lambda: session.client(Trove).list("/flavors", "flavors", {})
    )
    names = {str(each.get("str_id") or each["id"]): each["name"] for each in flavors}
    ids = [value] if value in names else sorted(id for id, name in names.items() if name == value)
    if not ids:
        raise NotFound(f'no database flavor has the name or ID "{value}"')
    if len(ids) > 1:
        raise Ambiguous("database flavor", value, ids)
    return ids[0]


async def check_datastore(session: Session, name: str, version: str | None) -> None:
    """Refuse a datastore, or a version of it, that the cloud does not offer."""
    offered = await session.client(Trove).list("/datastores", "datastores", {})
    found = next((each for each in offered if name in (each["name"], each["id"])), None)
    if found is None:
        names = ", ".join(sorted(each["name"] for each in offered)) or "none"
        raise Refused(f'the cloud has no datastore "{name}"; it has {names}')
    if version and not any(version in (each["name"], each["id"]) for each in found["versions"]):
        names = ", ".join(sorted(each["name"] for each in found["versions"])) or "none"
        raise Refused(f'the datastore "{name}" has no version "{version}"; it has {names}')


FlavorId = Annotated[str, Resolve(find_flavor)]
