"""Domains, projects and roles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Self

from stoker.plugin import (
    Attribute,
    Context,
    Json,
    Normalize,
    NotFound,
    Peer,
    Proposal,
    Refused,
    Session,
    Verdict,
    prop,
)
from stoker_openstack import entries
from stoker_openstack.apis.keystone import DOMAINS, PROJECTS, ROLES, USERS, DomainId, ProjectId
from stoker_openstack.apis.neutron import SECURITY_GROUPS, Neutron
from stoker_openstack.client import Cloud, Rejected
from stoker_openstack.collection import Collection
from stoker_openstack.keystone.base import Unique
from stoker_openstack.neutron.base import as_set
from stoker_openstack.verdicts import dependant, only_unmanaged


class Domain(Unique):
    """A namespace for projects, users and groups."""

    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    enabled: bool = prop("Whether its users may log in.", default=True, update_allowed=True)

    collection = DOMAINS

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        if not (await DOMAINS.show(ctx, current.id))["enabled"]:
            return Verdict(dependants=())
        return await _others(ctx, proposal, (PROJECTS, USERS), domain_id=current.id)

    async def handle_delete(self, ctx: Context) -> None:
        """Keystone deletes only a disabled domain, since all that is in it goes too."""
        if (await self.read(ctx))["enabled"]:
            for kind in (PROJECTS, USERS):
                for each in await kind.list(ctx, domain_id=ctx.id):
                    raise Refused(
                        f'the domain still has the {kind.noun} "{each["name"]}"; '
                        "to delete it with all that it has, disable it first"
                    )
            await DOMAINS.update(ctx, ctx.id, {"enabled": False})
        await super().handle_delete(ctx)


class Project(Unique):
    """The owner of servers, networks and the like."""

    domain: DomainId = prop(
        "Its domain, which Keystone cannot change.", default="default", immutable=True
    )
    parent: ProjectId | None = prop("The project above it.", default=None)
    description: str = prop("What it is for.", default="", update_allowed=True)
    enabled: bool = prop("Whether anyone may log in to it.", default=True, update_allowed=True)
    tags: Annotated[list[str], Normalize(as_set)] = prop(
        "Labels to find it by.", default=[], update_allowed=True
    )

    attributes = {
        "name": Attribute("Its name."),
        "parent_id": Attribute("The ID of the project above it, or else of its domain."),
        "domain_id": Attribute("The ID of its domain."),
        "enabled": Attribute("Whether anyone may log in to it."),
        "is_domain": Attribute("Whether it acts as a domain."),
    }

    collection = PROJECTS

    async def has_already(self, ctx: Session, name: str, live: Json, proposal: Proposal) -> bool:
        if name == "parent":
            return bool((self.parent or self.domain) == live["parent_id"])
        return await super().has_already(ctx, name, live, proposal)

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return await _others(ctx, proposal, (PROJECTS,), parent_id=current.id)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        changes = await self.changes(ctx, old)
        if "tags" in changes:
            await entries.record(ctx, "tags", old.tags, self.tags)
            others = entries.added_by_others(ctx, "tags", (await self.read(ctx))["tags"])
            changes["tags"] = sorted(others.union(self.tags))
        await self.send_changes(ctx, changes)

    async def handle_delete(self, ctx: Context) -> None:
        await _delete_default_security_group(ctx)
        await super().handle_delete(ctx)


async def _others(
    session: Session, proposal: Proposal, kinds: Sequence[Collection], **place: str
) -> Verdict:
    """Name, as dependants, the objects in a place that are not the stack's own."""
    names = [
        dependant(proposal, each["id"], called=f'the {kind.noun} "{each["name"]}"')
        for kind in kinds
        for each in await kind.list(session, **place)
        if place.items() <= each.items()
    ]
    return Verdict(dependants=only_unmanaged(proposal, names))


async def _delete_default_security_group(ctx: Context) -> None:
    """Neutron makes one unasked, and does not hear of the project's end."""
    catalog = (await ctx.client(Cloud).token()).catalog
    if not any(each["type"] in Neutron.types for each in catalog):
        return
    try:
        for group in await SECURITY_GROUPS.named(ctx, "default", project_id=ctx.id):
            if group["project_id"] == ctx.id:
                with suppress(NotFound):
                    await SECURITY_GROUPS.delete(ctx, group["id"])
    except Rejected as error:
        if error.fault.status == 409:  # the project still has ports
            raise
        ctx.warn(f"its default security group may remain: {error}")


class Role(Unique):
    """A name for permissions, which users and groups are granted in a project or a domain."""

    domain: DomainId | None = prop("The one domain that has it; by default all.", default=None)

    collection = ROLES
