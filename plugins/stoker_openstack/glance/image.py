"""Images."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Annotated, Final, Literal, Self

from stoker.plugin import (
    Action,
    AllowedPattern,
    Context,
    Invalid,
    Json,
    Normalize,
    NotFound,
    Peer,
    Proposal,
    Range,
    Refused,
    ResourceError,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, replies
from stoker_openstack.apis.glance import IMAGES, MEMBERS, Glance
from stoker_openstack.client import Cloud
from stoker_openstack.collection import once
from stoker_openstack.listed import Listed
from stoker_openstack.marks import AsId
from stoker_openstack.neutron.base import as_set
from stoker_openstack.resource import is_import

_TOKEN: Final = "stoker_token"
_OPTIONAL: Final = ("architecture", "kernel_id", "ramdisk_id", "os_distro", "os_version")

Uuid = Annotated[str, AllowedPattern(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")]


class WebImage(Listed):
    """An image that Glance downloads from a URL."""

    location: str = prop("The URL of its data.")
    disk_format: Literal[
        "ami", "ari", "aki", "vhd", "vhdx", "vmdk", "raw", "qcow2", "vdi", "iso", "ploop"
    ] = prop("The format of the disk.")
    container_format: Literal["ami", "ari", "aki", "bare", "ovf", "ova", "docker"] = prop(
        "What the disk is packed in."
    )
    name: str | None = prop("Its name; by default a unique one.", default=None)
    id: str | None = prop("A UUID for it. Glance takes none twice, ever.", default=None)
    min_disk: Annotated[int, Range(min=0)] = prop("The disk that it needs, in GiB.", default=0)
    min_ram: Annotated[int, Range(min=0)] = prop("The memory that it needs, in MiB.", default=0)
    protected: bool = prop("Whether a delete is refused.", default=False, update_allowed=True)
    active: bool = prop("Whether its data can be read.", default=True, update_allowed=True)
    visibility: Literal["public", "private", "community", "shared"] = prop(
        "Who may use it.", default="private", update_allowed=True
    )
    members: Annotated[list[str], Normalize(as_set)] | None = prop(
        "The IDs of the projects that it is shared with.", default=None, update_allowed=True
    )
    owner: str | None = prop("The ID of its project.", default=None, update_allowed=True)
    tags: Annotated[list[str], Normalize(as_set)] | None = prop(
        "Labels to find it by.", default=None, update_allowed=True
    )
    architecture: str | None = prop("The CPU that it runs on.", default=None, update_allowed=True)
    os_distro: str | None = prop("Its operating system.", default=None, update_allowed=True)
    os_version: str | None = prop("That system's version.", default=None, update_allowed=True)
    kernel_id: Uuid | None = prop(
        "The image of an AMI's kernel.", default=None, update_allowed=True
    )
    ramdisk_id: Uuid | None = prop("The image of its RAM disk.", default=None, update_allowed=True)
    extra_properties: dict[str, Json] = prop(
        "More fields, such as `hw_disk_bus`.", default={}, update_allowed=True, as_text=True
    )

    collection = IMAGES
    api_names = dict.fromkeys(("location", "active", "members", "extra_properties"))
    cleared = {"tags": []}
    chosen = frozenset({"id", "name"})
    deletes_at_once = True

    def validate(self) -> None:
        packing = self.container_format
        if packing in ("ami", "ari", "aki") and self.disk_format != packing:
            raise Invalid(f"a container of format {packing} holds only such a disk", "disk_format")
        if self.members and self.visibility != "shared":
            raise Invalid('only an image whose visibility is "shared" has members', "members")
        for name in sorted(self.extra_properties.keys() & super().fields().keys()):
            raise Invalid(f'give "{name}" as a property of its own', "extra_properties", name)

    def fields(self) -> dict[str, Json]:
        extra = {name: value for name, value in self.extra_properties.items() if value is not None}
        return super().fields() | extra

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        if (await IMAGES.show(ctx, current.id))["protected"]:
            raise Refused("the image is protected; set protected to false in an earlier apply")
        return Verdict(dependants=())

    async def review_create(self, ctx: Session, proposal: Proposal) -> None:
        info = await once(ctx, "import methods", partial(ctx.client(Glance).get, "/info/import"))
        if "web-download" not in info["import-methods"]["value"]:
            raise Refused("this cloud's Glance does not offer the import method web-download")
        if self.id:
            with suppress(NotFound):
                await IMAGES.show(ctx, self.id)
                raise Refused(f"an image has the ID {self.id} already, and Glance takes none twice")

    async def handle_create(self, ctx: Context) -> str:
        # Protection comes last, or an image whose download failed could not be deleted.
        body = self.body(ctx) | {"id": self._planned_id(ctx), "protected": False}
        return await self.send_create(ctx, body | {_TOKEN: ctx.token} if self.id else body)

    def _planned_id(self, ctx: Context) -> str:
        return self.id or AsId().id(ctx)

    async def find_created(self, ctx: Context) -> str | None:
        with suppress(NotFound):
            live = await IMAGES.show(ctx, self._planned_id(ctx))
            if not self.id or live.get(_TOKEN) == ctx.token:
                return str(live["id"])
        return None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        live = await self.read(ctx)
        for name in sorted(ctx.changed & {"members", "tags", "extra_properties"}):
            await entries.record(ctx, name, getattr(old, name), getattr(self, name))
        if live["visibility"] == "shared" and "members" in ctx.changed and not self.members:
            await self._share(ctx)  # now, since the members of a private image are out of reach
        changes = await self.changes(ctx, old)
        if "extra_properties" in ctx.changed:
            wanted = self.fields()
            changes |= {
                name: wanted.get(name) for name in entries.recorded(ctx, "extra_properties")
            }
        if "tags" in changes:
            others = entries.added_by_others(ctx, "tags", live["tags"])
            changes["tags"] = sorted(others.union(self.tags or ()))
        if "owner" in changes and not self.owner:
            changes["owner"] = (await ctx.client(Cloud).token()).project_id
        replies.remember(ctx, live)
        await self.send_changes(
            ctx, {name: value for name, value in changes.items() if live.get(name) != value}
        )

    async def finish(self, ctx: Context, live: Json) -> Json:
        if live["status"] not in ("active", "deactivated"):
            await self._download(ctx, live)
            return None
        if self.members and (ctx.action is Action.CREATE or "members" in ctx.changed):
            await self._share(ctx)
        if self.active != (live["status"] == "active"):
            action = "reactivate" if self.active else "deactivate"
            await ctx.client(Glance).post(IMAGES.url(ctx.id, "actions", action), None)
        if self.protected and not live["protected"]:
            return await IMAGES.update(ctx, ctx.id, {"protected": True})
        return live

    async def _download(self, ctx: Context, live: Json) -> None:
        # After a failure the image is "queued" again, as if nothing had been asked.
        idle = live["status"] == "queued" and not live.get("os_glance_import_task")
        tried = ctx.data.get("download_asked") or live.get("os_glance_failed_import")
        if live["status"] == "killed" or (idle and tried):
            raise ResourceError(f"Glance could not import the image {ctx.id} from its location")
        if idle:
            method = {"name": "web-download", "uri": self.location}
            await ctx.client(Glance).post(IMAGES.url(ctx.id, "import"), {"method": method})
            await ctx.save(download_asked=True)
        ctx.progress("Glance is downloading the image")

    async def _share(self, ctx: Context) -> None:
        members, wanted = MEMBERS.under(ctx.id), set(self.members or ())
        present = set(await _members(ctx))
        if self.visibility == "shared":
            wanted |= entries.added_by_others(ctx, "members", present)
        for each in sorted(present - wanted):
            await members.delete(ctx, each)
        for each in sorted(wanted - present):
            await members.create(ctx, {"member": each})

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        extra = {name: live.get(name) for name in self.extra_properties}
        seen = await super().properties_of(ctx, dict.fromkeys(_OPTIONAL) | live)
        seen |= {"active": live["status"] == "active", "extra_properties": extra}
        members = await _members(ctx) if live["visibility"] == "shared" else []
        if self.members is not None or (members and not is_import(ctx)):
            seen["members"] = members
        return seen


async def _members(ctx: Context) -> list[str]:
    return sorted(each["member_id"] for each in await MEMBERS.under(ctx.id).list(ctx))
