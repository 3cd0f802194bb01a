"""Deals with quotas, which matter in a replacement because both objects exist for a while."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Final

from stoker.plugin import Busy, Context, Session
from stoker_openstack.apis.neutron import Neutron
from stoker_openstack.client import Cloud, Rejected, Service, segment
from stoker_openstack.collection import Collection

_WAIT_SECONDS: Final = 300.0
_LIMITS: Final[Mapping[str, Mapping[str, tuple[str, str]]]] = {
    "Nova": {
        "instances": ("maxTotalInstances", "totalInstancesUsed"),
        "cores": ("maxTotalCores", "totalCoresUsed"),
        "ram": ("maxTotalRAMSize", "totalRAMUsed"),
    },
    "Manila": {
        "shares": ("maxTotalShares", "totalSharesUsed"),
        "gigabytes": ("maxTotalShareGigabytes", "totalShareGigabytesUsed"),
    },
    "Cinder": {
        "volumes": ("maxTotalVolumes", "totalVolumesUsed"),
        "gigabytes": ("maxTotalVolumeGigabytes", "totalGigabytesUsed"),
    },
}


async def shortage(session: Session, service: type[Service], needs: Mapping[str, int]) -> str:
    """Say which quota has less room than is needed. A cloud that does not tell has no shortage."""
    if needs := {name: need for name, need in needs.items() if need > 0}:
        with suppress(Rejected):
            usage = await _usage(session, service)
            for name, need in needs.items():
                limit, used = usage.get(name, (math.inf, 0))
                if 0 <= limit < used + need:
                    return f"the quota of {name} is {limit}, with {used} in use and {need} needed"
    return ""


async def _usage(session: Session, service: type[Service]) -> Mapping[str, tuple[int, int]]:
    api = session.client(service)
    if service is Neutron:
        project = (await session.client(Cloud).token()).project_id
        quotas = (await api.get(f"/quotas/{segment(project)}/details"))["quota"]
        return {name: (each["limit"], each["used"]) for name, each in quotas.items()}
    found = (await api.get("/limits"))["limits"]["absolute"]
    names = _LIMITS[api.name].items()
    return {name: (found.get(limit, -1), found.get(used, 0)) for name, (limit, used) in names}


@asynccontextmanager
async def waiting_for_room(ctx: Context, collection: Collection) -> AsyncIterator[None]:
    """Raise `Busy` for a create that is over quota, while the stack deletes others of its kind."""
    try:
        yield
    except Rejected as error:
        fault = error.fault
        is_full = fault.status in (403, 409, 413) and "quota" in fault.message.lower()
        if is_full and ctx.now() - ctx.started < _WAIT_SECONDS:
            peers = [ctx.peer(str(each[collection.id_key])) for each in await collection.list(ctx)]
            if any(peer and peer.leaving for peer in peers):
                raise Busy(fault.message, retry_after=2) from None
        raise
