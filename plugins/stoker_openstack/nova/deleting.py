"""Deletes a server, and then the ports and volumes that were made for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from stoker.plugin import Busy, Context, NotFound
from stoker_openstack import server_states, steps
from stoker_openstack.apis.nova import SERVERS, act
from stoker_openstack.cinder import attaching
from stoker_openstack.nova.disks import (
    ATTACHED,
    Disk,
    delete_recorded_volumes,
    record_volumes_to_delete,
)
from stoker_openstack.nova.ports import PortManager

_BUILD_WAIT_SECONDS: Final = 300.0
"""Seconds that a delete gives a build to end. One that is stuck is deleted even so."""


async def begin(ctx: Context, ports: PortManager, disks: Sequence[Disk]) -> None:
    """Keep what is to outlive the server, and ask Nova to delete it."""
    await steps.begin(ctx)
    if not ctx.id:
        return
    with suppress(NotFound):  # its ports and volumes may be left even so
        live = await SERVERS.watch(ctx, ctx.id)
        if live["status"] in ("BUILD", "ERROR"):
            await ctx.save(cut_short=True)
        # A build that is cut short goes on making and binding ports, which Nova then forgets.
        is_building = live["status"] == "BUILD" and server_states.task(live) != "deleting"
        if is_building and ctx.now() - ctx.started < _BUILD_WAIT_SECONDS:
            raise Busy("Nova is still building it", retry_after=1)
        if any(disk.creates_volume for disk in disks):
            await record_volumes_to_delete(ctx, live, disks)
        # A volume that is a resource is deleted by that resource's own policy, if at all.
        for each in live[ATTACHED]:
            if each["delete_on_termination"] and ctx.peer(each["id"]):
                await attaching.set_fate(ctx, ctx.id, each["id"], False)
        await ports.unbind_given_ports()
        await SERVERS.delete(ctx, ctx.id)


async def is_complete(ctx: Context, ports: PortManager) -> bool:
    """Take the next step, and say whether the server and what was made for it are gone."""
    if not await _is_gone(ctx):
        return False
    if "cut_short" in ctx.data:
        await ports.clean_up_orphans()
        await ctx.save(cut_short=None)
    await ports.delete_own()
    return await delete_recorded_volumes(ctx)


async def _is_gone(ctx: Context) -> bool:
    if not ctx.id or steps.was_requested(ctx, "sweep"):
        return True
    if not steps.was_requested(ctx, "wait"):  # no server goes in an instant
        await steps.record_requested(ctx, "wait")
        return False
    with suppress(NotFound):
        live = await SERVERS.watch(ctx, ctx.id)
        if server_states.task(live):
            return False
        if live["status"] == "SOFT_DELETED":  # it would keep its ports
            await act(ctx, ctx.id, "forceDelete")
        elif live["status"] == "ERROR":
            # The error may be that of a build which the delete cut short.
            if steps.was_requested(ctx, "delete again"):
                raise server_states.failure(live)
            await SERVERS.delete(ctx, ctx.id)
            await steps.record_requested(ctx, "delete again")
        return False
    await steps.record_requested(ctx, "sweep")
    return True
