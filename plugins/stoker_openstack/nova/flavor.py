"""Flavors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Final, Self

from stoker.plugin import (
    Attribute,
    Context,
    Json,
    Normalize,
    NotFound,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries, steps
from stoker_openstack.apis.keystone import ProjectId
from stoker_openstack.apis.nova import FLAVORS, Nova
from stoker_openstack.client import Cloud
from stoker_openstack.namesakes import NameAsId
from stoker_openstack.neutron.base import as_set, must_apply
from stoker_openstack.resource import is_import
from stoker_openstack.verdicts import conflict

_WITH_SPECS: Final = "2.61"
_SPECS: Final = "os-extra_specs"
_IS_PUBLIC: Final = "os-flavor-access:is_public"


class Flavor(NameAsId):
    """A size of server. Only an admin may make one."""

    ram: int = prop("Its memory, in MiB.")
    vcpus: int = prop("Its number of processors.")
    disk: int = prop("Its root disk, in GiB; 0 takes the image's size.", default=0)
    swap: int = prop("Its swap space, in MiB.", default=0)
    ephemeral: int = prop("Its second disk, in GiB.", default=0)
    rxtx_factor: float = prop("Its share of a network's bandwidth.", default=1.0)
    name: str | None = prop("Its name; by default a unique one.", default=None)
    flavorid: str | None = prop("Its ID; by default a unique one.", default=None)
    is_public: bool = prop("Whether every project may use it.", default=True)
    tenants: Annotated[list[ProjectId], Normalize(as_set)] = prop(
        "If it is not public, the projects that may use it; by default the stack's.",
        default=[],
        update_allowed=True,
    )
    extra_specs: dict[str, Json] | None = prop(
        "Settings for the scheduler and the hypervisor.",
        default=None,
        update_allowed=True,
        as_text=True,
    )

    attributes = {
        "is_public": Attribute("Whether every project may use it.", key=_IS_PUBLIC),
        "extra_specs": Attribute("Its settings."),
    }

    collection = replace(FLAVORS, version=_WITH_SPECS)
    api_names = {
        "flavorid": "id",
        "ephemeral": "OS-FLV-EXT-DATA:ephemeral",
        "is_public": _IS_PUBLIC,
        "tenants": None,
        "extra_specs": None,
    }
    chosen = frozenset({"name", "flavorid"})
    deletes_at_once = True

    def holds(self) -> Iterator[str]:
        if self.name:
            yield f"nova:flavor-name:{self.name}"
        if self.flavorid:
            yield f"nova:flavor:{self.flavorid}"

    def fingerprint(self, live: Json) -> str:
        """One with a `flavorid` has no token, but Nova changes none of these."""
        return "/".join(str(live[key]) for key in ("name", "ram", "vcpus", "disk"))

    async def _namesakes(self, session: Session) -> list[Json]:
        listed = await FLAVORS.list(session, is_public="None") if self.name or self.flavorid else ()
        return [each for each in listed if each["name"] == self.name or each["id"] == self.flavorid]

    async def review_create(self, ctx: Session, proposal: Proposal) -> Verdict:
        others = await self._namesakes(ctx)
        return Verdict(conflicts=[conflict(proposal, o["id"], problem=_exists(o)) for o in others])

    async def handle_create(self, ctx: Context) -> str:
        if self.flavorid:  # then it carries no token, and is ours only if its ID was free
            for other in await self._namesakes(ctx):
                raise Refused(_exists(other))
            await ctx.save(id_was_free=True)
        own = {"id": self.flavorid or ctx.token, "name": self.name or ctx.physical_name}
        return await self.send_create(ctx, self.body(ctx) | own)

    async def find_created(self, ctx: Context) -> str | None:
        if not self.flavorid or "id_was_free" in ctx.data:
            with suppress(NotFound):
                return str((await self.collection.show(ctx, self.flavorid or ctx.token))["id"])
        return None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        """`finish` makes the changes, as after a create."""
        projects = [await each._desired_projects(ctx) for each in (old, self)]
        await entries.record(ctx, "tenants", *projects)
        await entries.record(ctx, "extra_specs", old.extra_specs, self.extra_specs)

    async def finish(self, ctx: Context, live: Json) -> Json:
        nova = ctx.client(Nova)
        if must_apply(ctx, "tenants") and self.is_public and self.tenants:
            ctx.warn("tenants has no effect on a public flavor")
        elif must_apply(ctx, "tenants") and not self.is_public:
            wanted, present = (
                await self._desired_projects(ctx),
                await self._projects_with_access(ctx),
            )
            wanted |= entries.added_by_others(ctx, "tenants", present)
            for verb, projects in ("add", wanted - present), ("remove", present - wanted):
                for each in sorted(projects):
                    body = {f"{verb}TenantAccess": {"tenant": each}}
                    await nova.post(FLAVORS.url(ctx.id, "action"), body)
        specs = steps.as_metadata(self.extra_specs or {})
        others = entries.added_by_others(ctx, "extra_specs", live["extra_specs"])
        specs |= {key: live["extra_specs"][key] for key in others}
        if not must_apply(ctx, "extra_specs") or specs == live["extra_specs"]:
            return live
        for key in sorted(live["extra_specs"].keys() - specs.keys()):
            await nova.delete(FLAVORS.url(ctx.id, _SPECS, key))
        if specs:
            await nova.post(FLAVORS.url(ctx.id, _SPECS), {"extra_specs": specs})
        return live | {"extra_specs": specs}

    async def _desired_projects(self, ctx: Context) -> set[str]:
        return set(self.tenants or [(await ctx.client(Cloud).token()).project_id])

    async def _projects_with_access(self, ctx: Context) -> set[str]:
        reply = await ctx.client(Nova).get(FLAVORS.url(ctx.id, "os-flavor-access"))
        return {each["tenant_id"] for each in reply["flavor_access"]}

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, live)
        if self.extra_specs is not None:
            seen["extra_specs"] = steps.metadata_seen(self.extra_specs, live["extra_specs"])
        if not live[_IS_PUBLIC] and (self.tenants or not is_import(ctx)):
            present = await self._projects_with_access(ctx)
            if present != await self._desired_projects(ctx):
                seen["tenants"] = sorted(present)
        return seen


def _exists(flavor: Json) -> str:
    return f'the flavor "{flavor["name"]}" ({flavor["id"]}) exists already'
