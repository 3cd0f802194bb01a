"""The life cycle of a server, whichever type describes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

from stoker.plugin import (
    Action,
    Busy,
    Context,
    Json,
    NotFound,
    ResourceError,
    Session,
    prop,
)
from stoker_openstack import steps
from stoker_openstack.api_values import Zone
from stoker_openstack.apis.glance import IMAGES, ImageId
from stoker_openstack.apis.nova import SERVERS, FlavorId, KeyPairName, Nova, act
from stoker_openstack.cinder import attaching
from stoker_openstack.client import Rejected
from stoker_openstack.neutron import edges
from stoker_openstack.neutron.port import require_free
from stoker_openstack.nova.disks import Disk, delete_recorded_volumes, record_volumes_to_delete
from stoker_openstack.nova.nics import Nic
from stoker_openstack.nova.ports import PortManager
from stoker_openstack.rest import RestResource

_STABLE_STATES: Final = (
    *("ACTIVE", "SHUTOFF", "SUSPENDED", "PAUSED", "RESCUE"),
    *("VERIFY_RESIZE", "SHELVED", "SHELVED_OFFLOADED"),
)
_SUBNET_WAIT_SECONDS: Final = 60.0
_BUILD_WAIT_SECONDS: Final = 300.0
"""Seconds that a delete gives a build to end. One that is stuck is deleted even so."""
_LONGEST_NAME: Final = 53
"""With `.novalocal`, a host name's 63 characters."""


def _task(live: Json) -> str | None:
    task: str | None = live.get("OS-EXT-STS:task_state")
    return task


def _failure(live: Json) -> ResourceError:
    reason = (live.get("fault") or {}).get("message") or "Nova gives no reason"
    return ResourceError(f"the server {live['id']} is in state ERROR: {reason}")


class BaseServer(RestResource):
    """The base class of servers. A subclass describes its NICs, disks and metadata.

    The create token goes in the metadata, because every version of Nova accepts that.
    """

    flavor: FlavorId = prop("Its flavor. A change resizes it.", update_allowed=True)
    image: ImageId | None = prop("The image to boot from.", default=None, update_allowed=True)
    key_name: KeyPairName | None = prop("A key pair to log in with.", default=None)
    availability_zone: Zone | None = prop("The zone to make it in.", default=None)

    collection = SERVERS

    # What a type says

    def nics(self) -> Sequence[Nic]:
        raise NotImplementedError

    def groups(self) -> Sequence[str]:
        """The IDs of its security groups."""
        raise NotImplementedError

    def disks(self) -> Sequence[Disk]:
        raise NotImplementedError

    def server_metadata(self) -> dict[str, str]:
        """Its metadata in Nova."""
        raise NotImplementedError

    def hints(self) -> Mapping[str, Json]:
        """For Nova's scheduler."""
        raise NotImplementedError

    async def extra_create_fields(self, ctx: Context) -> dict[str, Json]:
        """The rest of the body of its create."""
        raise NotImplementedError

    def server_name(self, ctx: Context) -> str:
        name = ctx.physical_name
        if len(name) <= _LONGEST_NAME:
            return name
        return f"{name[:2]}-{name[3 - _LONGEST_NAME :]}"  # its end is what is unique

    # Pure

    def needs(self) -> Iterator[str]:
        yield from super().needs()
        for nic in self.nics():
            if nic.network:
                yield edges.subnets_of(nic.network)
            if nic.floating_ip:
                yield edges.ROUTING

    def holds(self) -> Iterator[str]:
        for nic in self.nics():
            yield from nic.holds()
        for disk in self.disks():
            if disk.volume:
                yield attaching.attachment_key(disk.volume)

    def can_release(self) -> bool:
        """Only a delete frees a boot volume, and it must not take along what is wanted next."""
        given = [disk for disk in self.disks() if disk.volume]
        return not any(disk.boots for disk in given) or any(
            disk.is_deleted_with_server for disk in given
        )

    def unmark(self, live: Json) -> Json:
        return steps.without_token(live)

    def port_manager(self, ctx: Context) -> PortManager:
        return PortManager(ctx, self.nics(), self.groups())

    # Create

    async def preflight(self, ctx: Session) -> None:
        for nic in self.nics():
            if nic.network and nic.address:
                await require_free(ctx, nic.network, nic.address)

    async def handle_create(self, ctx: Context) -> str:
        nics = self.nics()
        server = {
            "name": self.server_name(ctx),
            "flavorRef": self.flavor,
            "imageRef": self.image,
            "key_name": self.key_name,
            "availability_zone": self.availability_zone,
            "metadata": self.server_metadata() | {steps.TOKEN_KEY: ctx.token},
            **await self.extra_create_fields(ctx),
        }
        if not all(nic.port or nic.needs_own_port for nic in nics):
            server["security_groups"] = [{"name": each} for each in self.groups()]
        if nics and not nics[0].is_unspecified:
            server["networks"] = await self.port_manager(ctx).for_boot()
        elif not nics or nics[0].allocates:
            server["networks"] = "auto" if nics else "none"
        server = {key: each for key, each in server.items() if each not in (None, "", [], {})}
        version = await _choose_microversion(ctx, server)

        if any(disk.creates_volume for disk in self.disks()):
            await ctx.save(unborn=True)
        hints = {"os:scheduler_hints": self.hints()} if self.hints() else {}
        body = {"server": {"imageRef": ""} | server, **hints}
        try:
            reply = await ctx.client(Nova).post(SERVERS.path, body, version=version)
        except Rejected as error:
            # The subnet may be on its way, in a stack that this one has no edge to.
            if (
                "requires a subnet" in error.fault.message
                and ctx.now() - ctx.started < _SUBNET_WAIT_SECONDS
            ):
                raise Busy(error.fault.message, retry_after=1) from None
            raise
        id = str(reply["server"]["id"])
        self.remember(ctx, {"id": id, "status": "BUILD"})
        return id

    async def find_created(self, ctx: Context) -> str | None:
        for live in await SERVERS.named(ctx, self.server_name(ctx)):
            if live["metadata"].get(steps.TOKEN_KEY) == ctx.token:
                return str(live["id"])
        return None

    async def handle_import(self, ctx: Context) -> None:
        await self.port_manager(ctx).adopt()

    # Waiting

    async def read(self, ctx: Context) -> Json:
        return _present(await super().read(ctx))

    async def check_complete(self, ctx: Context) -> bool:
        steps.align_next_poll(ctx)
        if ctx.action is Action.DELETE:
            return await self._is_gone(ctx) and await self._delete_leftovers(ctx)
        if ctx.action is Action.SNAPSHOT:
            return not _task(await self.poll(ctx)) and await self._has_image(ctx)
        return await super().check_complete(ctx)

    def is_ready(self, ctx: Context, live: Json) -> bool:
        if _task(_present(live)):
            return False
        if live["status"] == "ERROR":
            raise _failure(live)
        return live["status"] in _STABLE_STATES

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE:
            if "unborn" in ctx.data:
                await ctx.save(unborn=None)
            await self.port_manager(ctx).bind_floating_ips()
        elif ctx.action is Action.UPDATE:
            if not await self._is_resized(ctx, live):
                return None
            if "layouts" in ctx.data:
                if await self.port_manager(ctx).reconcile(_layouts(ctx)):
                    await ctx.save(layouts=None)
                return None
        elif ctx.action is Action.SUSPEND and live["status"] == "ACTIVE":
            raise ResourceError(f"Nova could not suspend the server {ctx.id}")
        elif ctx.action is Action.RESUME and live["status"] == "SUSPENDED":
            raise ResourceError(f"Nova could not resume the server {ctx.id}")
        return live

    # Update

    async def handle_update(self, ctx: Context, old: Any) -> None:
        await steps.begin(ctx, resize=old.flavor != self.flavor or None)
        if old.nics() != self.nics():
            # The new layout is listed too, for the action that follows if this one fails.
            layouts = [*_layouts(ctx)]
            layouts += [each for each in (old.nics(), self.nics()) if each not in layouts]
            await ctx.save(layouts=[[nic._asdict() for nic in each] for each in layouts])
        if old.server_metadata() != self.server_metadata():
            path = SERVERS.url(ctx.id, "metadata")
            await ctx.client(Nova).put(path, {"metadata": self.server_metadata()})

    async def _is_resized(self, ctx: Context, live: Json) -> bool:
        if "resize" not in ctx.data:
            return True
        if live["status"] == "VERIFY_RESIZE":
            # It may be left from an earlier update, and then another resize follows.
            if not steps.was_requested(ctx, step := f"confirm {live['flavor']['id']}"):
                await _confirm_resize(ctx)
                await steps.record_requested(ctx, step)
            return False
        if live["flavor"]["id"] == self.flavor:
            return True
        if steps.was_requested(ctx, "resize"):
            raise ResourceError(
                f"Nova could not resize the server {ctx.id}; perhaps no host has room for it"
            )
        await act(ctx, ctx.id, "resize", {"flavorRef": self.flavor})
        await steps.record_requested(ctx, "resize")
        return False

    # Other actions

    async def handle_suspend(self, ctx: Context) -> None:
        await self._switch(ctx, "ACTIVE", "suspend")

    async def handle_resume(self, ctx: Context) -> None:
        await self._switch(ctx, "SUSPENDED", "resume")

    async def _switch(self, ctx: Context, status: str, action: str) -> None:
        live = _present(await self.poll(ctx))
        if task := _task(live):
            raise Busy(f"the server is {task}")
        if live["status"] == status:
            await ctx.save(suspended=action == "suspend" or None)  # which lets a delete resume it
            await act(ctx, ctx.id, action)

    async def handle_snapshot(self, ctx: Context) -> None:
        if not await _own_images(ctx):
            await act(ctx, ctx.id, "createImage", {"name": ctx.physical_name})

    async def _has_image(self, ctx: Context) -> bool:
        """Once Nova has finished, an image that has no data will get none."""
        images = await _own_images(ctx)
        if images and images[0]["status"] not in ("queued", "killed"):
            return bool(images[0]["status"] == "active")
        for each in images:
            with suppress(NotFound):
                await IMAGES.delete(ctx, each["id"])
        raise ResourceError("the server is kept, since Nova could not make an image of it")

    async def handle_release(self, ctx: Context) -> None:
        if "releasing" not in ctx.data:
            await steps.begin(ctx, releasing=True)
        done = await self.port_manager(ctx).release(
            [*self.nics(), *(nic for each in _layouts(ctx) for nic in each)]
        )
        for disk in self.disks():
            if disk.volume and not disk.boots:
                done &= await attaching.detach(ctx, ctx.id, disk.volume)
        if not done:
            raise Busy("Nova is detaching its ports and volumes")

    async def handle_reclaim(self, ctx: Context) -> None:
        if "releasing" in ctx.data:
            await steps.begin(ctx, releasing=None)
        await self.port_manager(ctx).reconcile([])
        given = [disk for disk in self.disks() if disk.volume and not disk.boots]
        for disk in given:  # one at a time, since the order of the calls is the guest's
            # A create takes a bare `vdb`, and an attachment does not.
            device = disk.device and f"/dev/{disk.device.removeprefix('/dev/')}"
            if not await attaching.attach(ctx, ctx.id, disk.volume, device):
                raise Busy("Nova is attaching its volumes")
        if any(disk.is_deleted_with_server for disk in given):
            ctx.warn("the volumes that it took back will outlast it, despite delete_on_termination")

    # Delete

    async def handle_delete(self, ctx: Context) -> None:
        await steps.begin(ctx)
        if not ctx.id:
            return
        with suppress(NotFound):  # its ports and volumes may be left even so
            live = await self.poll(ctx)
            if live["status"] in ("BUILD", "ERROR"):
                await ctx.save(cut_short=True)
            # A build that is cut short goes on making and binding ports, which Nova then forgets.
            is_building = live["status"] == "BUILD" and _task(live) != "deleting"
            if is_building and ctx.now() - ctx.started < _BUILD_WAIT_SECONDS:
                raise Busy("Nova is still building it", retry_after=1)
            if any(disk.creates_volume for disk in self.disks()):
                await record_volumes_to_delete(ctx, live, self.disks())
            await self.port_manager(ctx).unbind_given_ports()
            await SERVERS.delete(ctx, ctx.id)

    async def _is_gone(self, ctx: Context) -> bool:
        if not ctx.id or steps.was_requested(ctx, "sweep"):
            return True
        if not steps.was_requested(ctx, "wait"):  # no server goes in an instant
            await steps.record_requested(ctx, "wait")
            return False
        with suppress(NotFound):
            live = await self.poll(ctx)
            if live["status"] == "SOFT_DELETED" and not _task(live):  # it would keep its ports
                await act(ctx, ctx.id, "forceDelete")
            elif live["status"] == "ERROR" and not _task(live):
                # The error may be that of a build which the delete cut short.
                if steps.was_requested(ctx, "delete again"):
                    raise _failure(live)
                await SERVERS.delete(ctx, ctx.id)
                await steps.record_requested(ctx, "delete again")
            return False
        await steps.record_requested(ctx, "sweep")
        return True

    async def _delete_leftovers(self, ctx: Context) -> bool:
        if "cut_short" in ctx.data:
            await self.port_manager(ctx).clean_up_orphans()
            await ctx.save(cut_short=None)
        await self.port_manager(ctx).delete_own()
        return await delete_recorded_volumes(ctx)


async def _own_images(ctx: Context) -> list[Json]:
    return await steps.new_copies(ctx, await IMAGES.named(ctx, ctx.physical_name))


async def _confirm_resize(ctx: Context) -> None:
    """The state stays for a moment after a confirmation, which may be the cloud's own."""
    try:
        await act(ctx, ctx.id, "confirmResize")
    except Rejected as error:
        if error.fault.status not in (400, 409):
            raise


def first_address(live: Json) -> str | None:
    """The first address on the network whose name sorts last, as in Heat."""
    by_name = sorted(live["addresses"].items(), reverse=True)
    return next((str(each[0]["addr"]) for _, each in by_name if each), None)


def _present(live: Json) -> Json:
    if live["status"] in ("DELETED", "SOFT_DELETED"):
        raise NotFound(f"the server {live['id']} has been deleted")
    return live


def _layouts(ctx: Context) -> list[Sequence[Nic]]:
    return [[Nic(**nic) for nic in each] for each in ctx.data.get("layouts", ())]


async def _choose_microversion(ctx: Context, server: dict[str, Json]) -> str | None:
    """The oldest microversion that takes the body, which is adjusted to suit it."""
    networks, version = server.get("networks"), None
    if any("volume_type" in each for each in server.get("block_device_mapping_v2", ())):
        version = "2.67"
    elif networks and "tags" in server and await ctx.client(Nova).supports("2.52"):
        version = "2.52"
    else:
        server.pop("tags", None)  # they follow when it is built
        if isinstance(networks, str):
            version = "2.37"
        elif any("tag" in each for each in networks or ()):
            version = "2.42"
    if version:
        server.setdefault("networks", "auto")
    return version
