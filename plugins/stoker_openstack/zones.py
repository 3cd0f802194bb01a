"""Checks an availability zone against those that Nova or Cinder lists."""

from __future__ import annotations

from functools import partial

from stoker.plugin import NotFound, Session
from stoker_openstack.client import Rejected, Service
from stoker_openstack.collection import once


async def require_zone(session: Session, service: type[Service], zone: str | None) -> None:
    """Refuse a zone that the service does not offer. A cloud that hides its list allows any."""
    if not zone:
        return
    fetch = partial(_list_zones, session, service)
    try:
        # The run may have made the zone since the list was fetched.
        if zone in await once(session, f"zones of {service.__name__}", fetch) or zone in (
            names := await fetch()
        ):
            return
    except Rejected:
        return
    raise NotFound(f'{service.__name__} has no zone "{zone}"; it has {", ".join(names) or "none"}')


async def _list_zones(session: Session, service: type[Service]) -> list[str]:
    listed = (await session.client(service).get("/os-availability-zone"))["availabilityZoneInfo"]
    return sorted(each["zoneName"] for each in listed if each["zoneState"]["available"])
