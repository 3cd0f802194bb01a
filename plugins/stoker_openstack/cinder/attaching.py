"""Attaches and detaches volumes. Requests go to Nova, and Cinder shows the result."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Final

from stoker.plugin import Busy, Context, Json, NotFound, Proposal, Refused, ResourceError, Session
from stoker_openstack.apis.cinder import VOLUMES, is_failed, is_stable
from stoker_openstack.apis.nova import SERVERS, VOLUME_ATTACHMENTS, Nova, one_request_at_a_time
from stoker_openstack.client import Rejected
from stoker_openstack.detaching import request_detach
from stoker_openstack.steps import record_requested, was_requested

_ATTACHMENTS: Final = "os-volume_attachments"
_MULTIATTACH: Final = "2.60"
CHANGEABLE_FATE: Final = "2.85"
"""From this version of Nova's API, `delete_on_termination` can be changed."""
_USUAL_WAIT: Final = 10.0
"""Seconds after which it is worth a request to see why a volume is still only reserved."""


def attachment_key(volume: str) -> str:
    """For `holds`: most volumes can be attached to only one server."""
    return f"cinder:attached:{volume}"


def require_free(proposal: Proposal, volume: Json, server: str = "") -> None:
    """Refuse a volume that is attached, unless it is to `server` or the stack can free it."""
    id, others = volume["id"], {each["server_id"] for each in volume["attachments"]} - {server}
    if volume.get("multiattach") or not others:
        return
    if not (holders := proposal.managed(attachment_key(id))):
        raise Refused(f"the volume {id} is attached to the server {min(others)}; detach it first")
    disks = (disk for each in holders for disk in getattr(each.resource, "disks", tuple)())
    goes_along = (
        d.volume == id and d.is_deleted_with_server and not d.is_detachable for d in disks
    )
    if any(goes_along) and not proposal.managed(id):
        raise Refused(
            f"only deleting the server {min(others)} frees the volume {id}, and its "
            "delete_on_termination would delete the volume too; import the volume into the stack"
        )


@asynccontextmanager
async def unless_overtaken(ctx: Context, live: Json) -> AsyncIterator[None]:
    """Have a refused request tried again if the volume's state has changed since it was read.

    A volume and its attachment are two resources, which may be changed at the same time.
    """
    try:
        yield
    except Rejected:
        if (status := (await VOLUMES.show(ctx, live["id"]))["status"]) != live["status"]:
            raise Busy(f"the volume {live['id']} is {status}", retry_after=1) from None
        raise


async def set_fate(ctx: Context, server: str, volume: str, is_deleted: bool) -> None:
    """Say whether Nova is to delete an attached volume along with its server."""
    nova = ctx.client(Nova)
    if await nova.supports(CHANGEABLE_FATE):
        body = {"volumeAttachment": {"volumeId": volume, "delete_on_termination": is_deleted}}
        await nova.put(SERVERS.url(server, _ATTACHMENTS, volume), body, version=CHANGEABLE_FATE)
    else:
        ctx.warn(f"this Nova is too old to change delete_on_termination for the volume {volume}")


async def attachment(session: Session, server: str, volume: str) -> Json:
    """Nova's record, which is the first to come and the last to go; or None."""
    with suppress(NotFound):
        return await VOLUME_ATTACHMENTS.under(server).show(session, volume)
    return None


async def request_attach(ctx: Context, server: str, volume: str, device: str | None) -> None:
    """Make the request. `attach` waits for the result."""
    nova = ctx.client(Nova)
    body = {"volumeId": volume} | ({"device": device} if device else {})
    version = _MULTIATTACH if await nova.supports(_MULTIATTACH) else None
    async with one_request_at_a_time(ctx, server):
        url = SERVERS.url(server, _ATTACHMENTS)
        await nova.post(url, {"volumeAttachment": body}, version=version)
    VOLUMES.forget(ctx, volume)


async def attach(
    ctx: Context, server: str, volume: str, device: str | None, *, requested: bool = False
) -> bool:
    """Take the next step, and say whether the volume is attached."""
    live, step = await VOLUMES.watch(ctx, volume), f"attach {server} {volume}"
    if is_failed(live):
        raise ResourceError(f"the volume {volume} is in state {live['status']}")
    if not is_stable(live):
        is_slow = ctx.now() - ctx.started > _USUAL_WAIT
        return is_slow and await _is_reserved_for(ctx, live, server)
    if _is_on(live, server):
        return True
    if not requested and not was_requested(ctx, step):
        async with unless_overtaken(ctx, live):
            await request_attach(ctx, server, volume, device)
        await record_requested(ctx, step)
    elif not await attachment(ctx, server, volume):
        raise ResourceError(f"Nova could not attach the volume {volume} to the server {server}")
    return False


async def detach(ctx: Context, server: str, volume: str) -> bool:
    """Take the next step, and say whether the volume is free of the server."""
    step = f"detach {server} {volume}"
    try:
        live = await VOLUMES.watch(ctx, volume)
        if not _is_on(live, server):
            if not was_requested(ctx, step) and await _is_reserved_for(ctx, live, server):
                await request_detach(ctx, server, _ATTACHMENTS, volume)
                await record_requested(ctx, step)
                return False
            return not await attachment(ctx, server, volume)
        if is_stable(live) or is_failed(live):
            if not was_requested(ctx, step):
                async with unless_overtaken(ctx, live):
                    await request_detach(ctx, server, _ATTACHMENTS, volume)
                await record_requested(ctx, step)
            elif not live.get("multiattach"):  # whose state follows its other servers too
                raise ResourceError(
                    f"the server {server} did not let go of the volume {volume}; is it mounted?"
                )
    except NotFound:
        return True
    return False


async def _is_reserved_for(session: Session, volume: Json, server: str) -> bool:
    """A shelved server has no host, so that is as far as its volumes are attached."""
    if volume["status"] != "reserved" or not await attachment(session, server, volume["id"]):
        return False
    return bool((await SERVERS.show(session, server))["status"] == "SHELVED_OFFLOADED")


def _is_on(volume: Json, server: str) -> bool:
    return any(each["server_id"] == server for each in volume["attachments"])
