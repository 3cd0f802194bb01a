"""Detaches a port or a volume from a server, which Nova does only in some states."""

from __future__ import annotations

import re
from typing import Final

from stoker.plugin import Busy, Context
from stoker_openstack import server_states, steps
from stoker_openstack.apis.nova import SERVERS, Nova, act, one_request_at_a_time
from stoker_openstack.client import Rejected

_WRONG_STATE: Final = re.compile(r"while it is in vm_state (\w+)")


async def request_detach(ctx: Context, server: str, kind: str, id: str) -> None:
    """`kind` is the step of the path beneath the server, such as `os-interface`."""
    try:
        # Before 2.20, Nova detaches no volume from a shelved server.
        async with one_request_at_a_time(ctx, server):
            await ctx.client(Nova).delete(SERVERS.url(server, kind, id), version=SERVERS.version)
    except Rejected as error:
        if error.fault.status != 409 or not (state := _WRONG_STATE.search(error.fault.message)):
            raise
        if state[1] == "suspended" and await _resume_if_suspended(ctx, server):
            raise Busy(f"the server {server} is being resumed", retry_after=1) from None
        advice = "get that server running or delete it, then run this again"
        raise Rejected(error.fault, advice) from None


async def _resume_if_suspended(ctx: Context, server: str) -> bool:
    """Whether the server is on its way to running. Only one that its stack suspended is resumed."""
    if not (peer := ctx.peer(server)) or "suspended" not in peer.data:
        return False
    live = await SERVERS.show(ctx, server)
    if live["status"] != "SUSPENDED" or server_states.task(live):
        return True
    if steps.was_requested(ctx, step := f"resume {server}"):
        return False
    await act(ctx, server, "resume")
    await steps.record_requested(ctx, step)
    return True
