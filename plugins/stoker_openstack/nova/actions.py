"""A server's actions that take several requests, or that must not be repeated."""

from __future__ import annotations

from contextlib import suppress

from stoker.plugin import Busy, Context, Json, NotFound, ResourceError
from stoker_openstack import steps
from stoker_openstack.apis.glance import IMAGES
from stoker_openstack.apis.nova import SERVERS, Nova, act
from stoker_openstack.client import Rejected
from stoker_openstack.resource import GRACE


async def act_once(ctx: Context, action: str, body: Json, *, version: str | None = None) -> None:
    """Ask a server for an action that must not be repeated, and note it as a step of that name.

    After a lost reply or a crash, the server's own log of actions says whether Nova took it.
    """
    log = await ctx.client(Nova).get(SERVERS.url(ctx.id, "os-instance-actions"))
    alike = {
        each["request_id"]: each for each in log["instanceActions"] if each["action"] == action
    }
    if (sent := ctx.data.get("sent")) and sent["action"] == action:
        if new := [each for id, each in alike.items() if id not in sent["earlier"]]:
            if all(each["message"] for each in new):  # only one that failed has a message
                raise ResourceError(f"Nova's {action} of the server {ctx.id} failed")
            await steps.record_requested(ctx, action)
            return
        if ctx.now() - sent["at"] < GRACE:
            raise Busy(f"Nova may yet begin the {action}", retry_after=2)
    await ctx.save(sent={"action": action, "at": ctx.now(), "earlier": [*alike]})
    await act(ctx, ctx.id, action, body, version=version)
    await steps.record_requested(ctx, action)


async def resize(ctx: Context, live: Json, flavor: str) -> bool:
    """Take the next step, and say whether the server has the flavor."""
    if live["status"] == "VERIFY_RESIZE":
        # It may be left from an earlier update, and then another resize follows.
        if not steps.was_requested(ctx, step := f"confirm {live['flavor']['id']}"):
            await _confirm_resize(ctx)
            await steps.record_requested(ctx, step)
        return False
    if live["flavor"]["id"] == flavor:
        return True
    if steps.was_requested(ctx, "resize"):
        raise ResourceError(
            f"Nova could not resize the server {ctx.id}; perhaps no host has room for it"
        )
    await act(ctx, ctx.id, "resize", {"flavorRef": flavor})
    await steps.record_requested(ctx, "resize")
    return False


async def _confirm_resize(ctx: Context) -> None:
    """The state stays for a moment after a confirmation, which may be the cloud's own."""
    try:
        await act(ctx, ctx.id, "confirmResize")
    except Rejected as error:
        if error.fault.status not in (400, 409):
            raise


async def request_image(ctx: Context) -> None:
    """Ask for an image of the server, unless this action has made one."""
    if not await _own_images(ctx):
        await act(ctx, ctx.id, "createImage", {"name": ctx.physical_name})


async def has_image(ctx: Context) -> bool:
    """Say whether its image is ready. Nova has finished, so one with no data will get none."""
    images = await _own_images(ctx)
    if images and images[0]["status"] not in ("queued", "killed"):
        return bool(images[0]["status"] == "active")
    for each in images:
        with suppress(NotFound):
            await IMAGES.delete(ctx, each["id"])
    raise ResourceError("the server is kept, since Nova could not make an image of it")


async def _own_images(ctx: Context) -> list[Json]:
    return await steps.new_copies(ctx, await IMAGES.named(ctx, ctx.physical_name))
