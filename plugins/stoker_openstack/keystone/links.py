"""Role grants and group memberships, together called links. Each is a path that a PUT creates.

A PUT succeeds whether or not the link existed, and a link cannot carry a token. So a resource
records each link before it creates it, and later removes only the links that it created.
"""

from __future__ import annotations

from collections.abc import Collection as Paths
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from stoker.plugin import Context, Invalid, NotFound, Session, Struct, prop
from stoker_openstack.apis.keystone import (
    DOMAINS,
    GROUPS,
    PROJECTS,
    USERS,
    DomainId,
    Keystone,
    ProjectId,
    RoleId,
)
from stoker_openstack.client import segment
from stoker_openstack.collection import Collection
from stoker_openstack.listed import read_each


class Grant(Struct):
    """A role in one project or one domain."""

    role: RoleId = prop("The role.")
    project: ProjectId | None = prop("The project in which it holds.", default=None)
    domain: DomainId | None = prop("The domain in which it holds.", default=None)

    def validate(self) -> None:
        if bool(self.project) == bool(self.domain):
            raise Invalid('give one of "project" and "domain"')

    def path(self, kind: Collection, actor: str) -> str:
        """Where Keystone has it, for a user or a group."""
        place = PROJECTS.url(self.project) if self.project else DOMAINS.url(self.domain or "")
        return f"{place}{kind.url(actor)}/roles/{segment(self.role)}"

    def scope_filter(self) -> tuple[str, str]:
        """The filter for the grants in its project or its domain."""
        place = "project" if self.project else "domain"
        return f"scope.{place}.id", self.project or self.domain or ""


def membership(group: str, user: str) -> str:
    """The path of a user's place in a group."""
    return GROUPS.url(group, "users", user)


async def grants_of(session: Session, kind: Collection, actor: str) -> set[str]:
    """The paths of the roles that a user or a group was granted directly."""
    return await _list_grants(session, kind, (f"{kind.noun}.id", actor))


async def grants_around(
    session: Session, kind: Collection, wanted: Sequence[tuple[str, Grant]]
) -> set[str]:
    """The paths of those of these grants that exist, and of others.

    There is one list for each actor, or for each project and domain if that takes fewer.
    """
    by_actor = {(f"{kind.noun}.id", actor) for actor, _ in wanted}
    by_scope = {grant.scope_filter() for _, grant in wanted}
    filters = min(by_actor, by_scope, key=len)
    listed = await read_each(sorted(filters), partial(_list_grants, session, kind))
    return {path for paths in listed.values() for path in paths}


async def _list_grants(session: Session, kind: Collection, where: tuple[str, str]) -> set[str]:
    """Return the paths of the grants to users, or else to groups, that match one filter."""
    api, paths = session.client(Keystone), set()
    for each in await api.list("/role_assignments", "role_assignments", dict([where])):
        for place in ("project", "domain"):
            # A scope with a second key is that of a grant only for what lies below.
            if kind.noun in each and each["scope"].keys() == {place}:
                grant = Grant(role=each["role"]["id"], **{place: each["scope"][place]["id"]})
                paths.add(grant.path(kind, each[kind.noun]["id"]))
    return paths


async def memberships_of(session: Session, user: str) -> set[str]:
    """The paths of a user's places in groups."""
    groups = await session.client(Keystone).list(USERS.url(user, "groups"), "groups", {})
    return {membership(each["id"], user) for each in groups}


async def claim(ctx: Context, paths: Paths[str]) -> None:
    """Take the links as made by this resource, if it has no notes, as after an import."""
    if "links" not in ctx.data:
        await ctx.save(links=dict.fromkeys(sorted(paths), True))


async def relink(ctx: Context, actor: str, wanted: Paths[str], present: Paths[str]) -> None:
    """Make the wanted links, then remove those that this resource made and no longer wants.

    A user or a group owns each link that it lists, even one that was there before.
    """
    api, noted, is_actor = ctx.client(Keystone), ctx.data.get("links", {}), ctx.id == actor
    ours = {path: is_actor or noted.get(path) or path not in present for path in sorted(wanted)}
    if noted | ours != noted:
        await ctx.save(links=noted | ours)
    for path in ours:
        if path not in present:
            await api.put(path)
    for path in noted:
        if noted[path] and path not in ours:
            with suppress(NotFound):
                await api.delete(path)
    if noted.keys() - ours.keys():
        await ctx.save(links=ours)
