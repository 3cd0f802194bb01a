"""Domains, projects and roles."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated

from stoker.plugin import Attribute, Context, Normalize, NotFound, Refused, prop
from stoker_openstack.apis.keystone import DOMAINS, PROJECTS, ROLES, USERS, DomainId, ProjectId
from stoker_openstack.apis.neutron import SECURITY_GROUPS, Neutron
from stoker_openstack.client import Cloud, Rejected
from stoker_openstack.keystone.base import Unique
from stoker_openstack.neutron.base import as_set


class Domain(Unique):
    """A namespace for projects, users and groups."""

    description: str | None = prop("What it is for.", default=None, update_allowed=True)
    enabled: bool = prop("Whether its users may log in.", default=True, update_allowed=True)

    collection = DOMAINS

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

    async def handle_delete(self, ctx: Context) -> None:
        await _delete_default_security_group(ctx)
        await super().handle_delete(ctx)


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
