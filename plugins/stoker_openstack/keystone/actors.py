"""Users and groups, and the roles that they are granted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self

from stoker.plugin import (
    Action,
    Attribute,
    Context,
    Json,
    NotFound,
    Peer,
    Proposal,
    Session,
    Verdict,
    dump,
    prop,
)
from stoker_openstack.apis.keystone import GROUPS, USERS, DomainId, GroupId, ProjectId, UserId
from stoker_openstack.collection import Collection
from stoker_openstack.keystone import links
from stoker_openstack.keystone.base import Unique
from stoker_openstack.keystone.links import Grant
from stoker_openstack.listed import of_type
from stoker_openstack.resource import CloudResource, CustomResource
from stoker_openstack.verdicts import Claims, are_known


class _Grantee(CloudResource):
    """The base class of what is granted roles. It ignores roles that were granted in other ways."""

    roles: list[Grant] | None = prop("The roles to grant.", default=None, update_allowed=True)

    collection: ClassVar[Collection]

    def actor(self, ctx: Context) -> str:
        """The ID of the user or the group."""
        return ctx.id

    def wanted_links(self, ctx: Context) -> set[str]:
        return {each.path(self.collection, self.actor(ctx)) for each in self.roles or ()}

    async def present_links(self, ctx: Context) -> set[str]:
        return await links.grants_of(ctx, self.collection, self.actor(ctx)) if self.roles else set()

    def linked(self, ctx: Context, present: set[str]) -> dict[str, Json]:
        """The properties that ask for links, without the links that are missing."""
        return {"roles": self.held_roles(self.actor(ctx), present)} if self.roles else {}

    def held_roles(self, actor: str, present: set[str]) -> list[Json]:
        kind = self.collection
        return [dump(each) for each in self.roles or () if each.path(kind, actor) in present]

    def grant_keys(self, actor: str) -> set[str]:
        return {_key(each, self.collection, actor) for each in self.roles or ()}

    async def link(self, ctx: Context) -> None:
        present = await self.present_links(ctx)
        await links.relink(ctx, self.actor(ctx), self.wanted_links(ctx), present)


class _Actor(Unique, _Grantee):
    """The base class of users and groups."""

    domain: DomainId = prop(
        "Its domain, which Keystone cannot change.", default="default", immutable=True
    )
    description: str = prop("Who it is.", default="", update_allowed=True)

    async def review_update(self, ctx: Session, proposal: Proposal, live: Json) -> Verdict:
        """An assignment may have a role that it gains, or rely on one that it loses."""
        old = self.stored(proposal)
        verdict, before = (
            await super().review_update(ctx, proposal, live),
            old.grant_keys(live["id"]),
        )
        if "roles" not in proposal.changed:
            return verdict
        after = self.grant_keys(live["id"]) if are_known(proposal, "roles") else set()
        gained = [key for key in sorted(after - before) if proposal.managed(key)]
        lost = {key: ["roles"] for key in before - after}
        return verdict._replace(conflicts=[*verdict.conflicts, *gained], outdates=lost)

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await links.claim(ctx, old.wanted_links(ctx))
        await super().handle_update(ctx, old)

    async def finish(self, ctx: Context, live: Json) -> Json:
        if ctx.action is Action.CREATE or ctx.changed & {"roles", "groups"}:
            await self.link(ctx)
        return live

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        return {
            **await super().properties_of(ctx, live),
            **self.linked(ctx, await self.present_links(ctx)),
        }


class Group(_Actor):
    """Users who have the same roles."""

    collection = GROUPS


class User(_Actor):
    """A person or a program that can log in."""

    enabled: bool = prop("Whether it may log in.", default=True, update_allowed=True)
    email: str | None = prop("Its address.", default=None, update_allowed=True)
    password: str | None = prop("Its password.", default=None, update_allowed=True, secret=True)
    default_project: ProjectId | None = prop(
        "The project of a login that names none.", default=None, update_allowed=True
    )
    groups: list[GroupId] | None = prop("The groups to join.", default=None, update_allowed=True)

    attributes = {
        "name": Attribute("Its name."),
        "default_project_id": Attribute("The ID of its default project."),
        "domain_id": Attribute("The ID of its domain."),
        "enabled": Attribute("Whether it may log in."),
        "password_expires_at": Attribute("When its password expires, if ever."),
    }

    collection = USERS

    def _joined(self) -> Sequence[str]:
        """An empty parameter gives a list with one empty name."""
        return [each for each in self.groups or () if each]

    def wanted_links(self, ctx: Context) -> set[str]:
        places = {links.membership(each, ctx.id) for each in self._joined()}
        return super().wanted_links(ctx) | places

    async def present_links(self, ctx: Context) -> set[str]:
        places = await links.memberships_of(ctx, ctx.id) if self._joined() else set()
        return await super().present_links(ctx) | places

    def linked(self, ctx: Context, present: set[str]) -> dict[str, Json]:
        held = [each for each in self._joined() if links.membership(each, ctx.id) in present]
        return super().linked(ctx, present) | ({} if held == self._joined() else {"groups": held})


class _Assignment(_Grantee, CustomResource, create_grace=0.0):
    """The base class of role assignments. Keystone has no object for one, only its links."""

    def actor_id(self) -> str:
        raise NotImplementedError

    def actor(self, ctx: Context) -> str:
        return self.actor_id()

    def holds(self) -> Iterable[str]:
        # Or else the clean-up of one assignment would take away what its successor relies on.
        return self.grant_keys(self.actor_id())

    def without(self, other: Peer, own: Peer) -> Mapping[str, Json]:
        """It gives up the roles that the other grants."""
        actor, wanted = self.actor_id(), Claims.of(other)
        if isinstance(other.resource, _Actor):
            wanted = Claims(frozenset(other.resource.grant_keys(actor)), True)
        roles = self.roles or []
        kept = [
            each for each in roles if not wanted.may_include([_key(each, self.collection, actor)])
        ]
        return {} if kept == roles else {"roles": [*map(dump, kept)]}

    async def review_update(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        before, after = {*current.resource.holds()}, Claims.of(Peer("", self, {}, {})).known
        return Verdict(dependants=_shared(proposal, current, before - after))

    async def review_delete(self, ctx: Session, proposal: Proposal, current: Peer) -> Verdict:
        return Verdict(dependants=_shared(proposal, current, self.holds()))

    async def handle_create(self, ctx: Context) -> str:
        await links.claim(ctx, ())
        return ctx.token

    async def find_created(self, ctx: Context) -> str | None:
        return ctx.token if "links" in ctx.data else None

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await links.claim(ctx, old.wanted_links(ctx))

    async def handle_delete(self, ctx: Context) -> None:
        await links.claim(ctx, self.wanted_links(ctx))
        await links.relink(ctx, self.actor_id(), (), ())

    async def check_complete(self, ctx: Context) -> bool:
        if ctx.action is not Action.DELETE:
            await self.link(ctx)
        return True

    async def read(self, ctx: Context) -> Json:
        live = self.linked(ctx, await self.present_links(ctx))
        if self.roles and not live["roles"]:
            raise NotFound(f"the {self.collection.noun} {self.actor_id()} has none of the roles")
        return live

    @classmethod
    async def read_many(cls, ctx: Session, peers: Sequence[Peer]) -> Mapping[str, Json]:
        own = of_type(cls, peers)
        wanted = [(each.actor_id(), grant) for each in own.values() for grant in each.roles or ()]
        present = await links.grants_around(ctx, cls.collection, wanted)
        held = {id: each.held_roles(each.actor_id(), present) for id, each in own.items()}
        whole = (id for id, each in own.items() if each.roles and len(held[id]) == len(each.roles))
        return {id: {"roles": held[id]} for id in whole}


def _key(grant: Grant, kind: Collection, actor: str) -> str:
    return f"Keystone:{grant.path(kind, actor)}"


def _shared(proposal: Proposal, own: Peer, keys: Iterable[str]) -> list[str]:
    """Name the other assignments that rely on these grants, and must then make them anew."""
    others = (peer for key in keys for peer in proposal.managed(key))
    return [peer.id for peer in others if peer.id != own.id and not peer.leaving]


class UserRoleAssignment(_Assignment):
    """Grants roles to a user who exists. One that the user had before outlives it."""

    user: UserId = prop("The user.", update_allowed=True)

    collection = USERS

    def actor_id(self) -> str:
        return self.user


class GroupRoleAssignment(_Assignment):
    """Grants roles to a group that exists. One that the group had before outlives it."""

    group: GroupId = prop("The group.", update_allowed=True)

    collection = GROUPS

    def actor_id(self) -> str:
        return self.group
