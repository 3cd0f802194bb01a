"""Volume types, and their encryption."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Final, Literal, Self

from stoker.plugin import (
    Action,
    Context,
    Invalid,
    Json,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.apis.cinder import (
    VOLUME_TYPES,
    VOLUMES,
    Cinder,
    VolumeTypeId,
    encryption_of,
    settings_of,
)
from stoker_openstack.apis.keystone import ProjectId
from stoker_openstack.marks import InDescription
from stoker_openstack.resource import CustomResource
from stoker_openstack.unique import Renamable
from stoker_openstack.verdicts import conflict, foreign, is_leaving

_PUBLIC: Final = "os-volume-type-access:is_public"


class VolumeType(Renamable):
    """A kind of volume, which says what its back end must offer. Only an admin can make one."""

    name: str = prop("Its name.", update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    metadata: dict[str, Json] = prop(
        "Its extra specifications.", default={}, update_allowed=True, as_text=True
    )
    is_public: bool = prop("Whether every project may use it.", default=True, update_allowed=True)
    projects: list[ProjectId] = prop(
        "The projects that may use it, if it is not public.", default=[], update_allowed=True
    )

    collection = VOLUME_TYPES
    mark = InDescription(filters=())
    api_names = {"metadata": "extra_specs", "projects": None}
    cleared = {"description": ""}
    whole_replies = False
    deletes_at_once = True

    def validate(self) -> None:
        if self.is_public and self.projects:
            raise Invalid(
                "only a private type takes this", "projects", hint='set "is_public: false"'
            )

    def fields(self) -> dict[str, Json]:
        return super().fields() | {"extra_specs": steps.as_metadata(self.metadata)}

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=foreign(proposal, "volume", await _volumes_of(ctx, current.id)))

    async def handle_create(self, ctx: Context) -> str:
        body = self.body(ctx)
        body[_PUBLIC] = body.pop("is_public")
        return await self.send_create(ctx, body)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await entries.record(ctx, "metadata", old.metadata, self.metadata)
        await entries.record(ctx, "projects", old.projects, self.projects)
        cinder, live, changes = (
            ctx.client(Cinder),
            await self.read(ctx),
            await self.changes(ctx, old),
        )
        if specs := changes.pop("extra_specs", None):
            await cinder.post(VOLUME_TYPES.url(ctx.id, "extra_specs"), {"extra_specs": specs})
        for key in entries.dropped(ctx, "metadata", live["extra_specs"], self.metadata):
            await cinder.delete(VOLUME_TYPES.url(ctx.id, "extra_specs", key))
        if self.is_public and not live["is_public"]:
            await self._set_projects(ctx)  # a public type would keep its list, out of sight
        await self.send_changes(ctx, changes)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if not self.is_public and (
            ctx.action is Action.CREATE or ctx.changed & {"projects", "is_public"}
        ):
            await self._set_projects(ctx)
        return live

    async def _projects(self, ctx: Context) -> set[str]:
        reply = await ctx.client(Cinder).get(VOLUME_TYPES.url(ctx.id, "os-volume-type-access"))
        return {each["project_id"] for each in reply["volume_type_access"]}

    async def _set_projects(self, ctx: Context) -> None:
        cinder, held = ctx.client(Cinder), await self._projects(ctx)
        for action, projects in (
            ("addProjectAccess", sorted({*self.projects} - held)),
            ("removeProjectAccess", entries.dropped(ctx, "projects", held, self.projects)),
        ):
            for id in projects:
                await cinder.post(VOLUME_TYPES.url(ctx.id, "action"), {action: {"project": id}})

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        held = set() if live["is_public"] else await self._projects(ctx)
        return await super().properties_of(ctx, live) | {
            "metadata": steps.metadata_seen(self.metadata, live["extra_specs"]),
            "projects": self.projects if held == {*self.projects} else sorted(held),
        }


class EncryptedVolumeType(CustomResource):
    """The encryption of a volume type. It cannot be added, changed or removed under a volume."""

    volume_type: VolumeTypeId = prop("The type.")
    provider: str = prop("The format, such as luks.", update_allowed=True)
    control_location: Literal["front-end", "back-end"] = prop(
        "Whether Nova encrypts, or Cinder's back end.", default="front-end", update_allowed=True
    )
    cipher: Literal["aes-xts-plain64", "aes-cbc-essiv"] | None = prop(
        "The algorithm.", default=None, update_allowed=True
    )
    key_size: int | None = prop("The key's length in bits.", default=None, update_allowed=True)

    def provides(self) -> Iterable[str]:
        return [settings_of(self.volume_type)]

    def holds(self) -> Iterable[str]:
        return [encryption_of(self.volume_type)]

    def _settings(self) -> dict[str, Json]:
        return {name: each for name, each in dump(self).items() if name != "volume_type"}

    async def _show(self, ctx: Session, volume_type: str) -> Json:
        """Return the encryption of a type, which is an empty map if it has none."""
        return await ctx.client(Cinder).get(VOLUME_TYPES.url(volume_type, "encryption"))

    async def _require_unused(self, ctx: Session, proposal: Proposal) -> None:
        for id in await _volumes_of(ctx, self.volume_type):
            if proposal.action is not Action.DELETE or not is_leaving(proposal, id):
                raise Refused(
                    f"Cinder cannot change the encryption of a type that the volume {id} has; "
                    "make another volume type"
                )

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        await self._require_unused(ctx, proposal)
        if not await self._show(ctx, self.volume_type):
            return None
        problem = "the volume type is encrypted already; import its ID"
        return Verdict(conflicts=[conflict(proposal, *self.holds(), problem=problem)])

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> None:
        if not proposal.forcing:
            await self._require_unused(ctx, proposal)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        await self._require_unused(ctx, proposal)
        return Verdict(dependants=())

    async def handle_create(self, ctx: Context) -> str:
        await ctx.save(was_plain=not await self._show(ctx, self.volume_type))
        body = {name: each for name, each in self._settings().items() if each is not None}
        path = VOLUME_TYPES.url(self.volume_type, "encryption")
        await ctx.client(Cinder).post(path, {"encryption": body})
        return self.volume_type

    async def find_created(self, ctx: Context) -> str | None:
        try:
            live = await self._show(ctx, self.volume_type)
        except NotFound:
            return None
        is_alike = all(live.get(name) == each for name, each in self._settings().items())
        return self.volume_type if is_alike and ctx.data.get("was_plain") else None

    async def read(self, ctx: Context) -> Json:
        if not (live := await self._show(ctx, ctx.id)):
            raise NotFound(f"the volume type {ctx.id} is not encrypted")
        return live

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        live = await self.read(ctx)
        return {name: live.get(name) for name in self._settings()} | {"volume_type": ctx.id}

    async def handle_update(self, ctx: Context, old: Self) -> None:
        if ctx.changed:
            await ctx.client(Cinder).put(await self._path(ctx), {"encryption": self._settings()})

    async def handle_delete(self, ctx: Context) -> None:
        await ctx.client(Cinder).delete(await self._path(ctx))

    async def _path(self, ctx: Context) -> str:
        return VOLUME_TYPES.url(ctx.id, "encryption", (await self.read(ctx))["encryption_id"])


async def _volumes_of(session: Session, volume_type: str) -> list[str]:
    """Return the volumes of a type in all projects. Each shows its type's name, or else its ID."""
    known_as = volume_type, (await VOLUME_TYPES.show(session, volume_type))["name"]
    listed = await VOLUMES.list(session, all_tenants=1, volume_type_id=volume_type)
    return [each["id"] for each in listed if each["volume_type"] in known_as]
