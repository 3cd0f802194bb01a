"""Policies that route HTTP requests by their content, and their rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Final, Literal, Self

from stoker.plugin import Action, Attribute, Context, Invalid, Json, NotFound, Range, Session, prop
from stoker_openstack.apis.octavia import (
    L7_POLICIES,
    L7_RULES,
    LISTENERS,
    L7PolicyId,
    ListenerId,
    PoolId,
)
from stoker_openstack.collection import Collection
from stoker_openstack.octavia import order
from stoker_openstack.octavia.base import OctaviaResource, balancer_of
from stoker_openstack.resource import is_import

_KEYED: Final = ("HEADER", "COOKIE")


class L7Policy(OctaviaResource):
    """What a listener does with the requests that match all the policy's rules."""

    listener: ListenerId = prop("Its listener.")
    action: Literal["REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL"] = prop(
        "What to do with them.", update_allowed=True
    )
    redirect_pool: PoolId | None = prop("For REDIRECT_TO_POOL.", default=None, update_allowed=True)
    redirect_url: str | None = prop("For REDIRECT_TO_URL.", default=None, update_allowed=True)
    position: Annotated[int, Range(min=1)] | None = prop(
        "Its place among the listener's policies; by default last.",
        default=None,
        update_allowed=True,
    )
    name: str | None = prop("Its name; by default a unique one.", default=None, update_allowed=True)
    description: str | None = prop("What it is for.", default=None, update_allowed=True)

    attributes = {"rules": Attribute("Its rules, as maps with an id.", live=True)}

    collection = L7_POLICIES
    api_names = {"listener": "listener_id", "redirect_pool": "redirect_pool_id"}
    cleared = {"description": ""}
    watched = frozenset({"description"})

    def validate(self) -> None:
        for name, action in (
            ("redirect_url", "REDIRECT_TO_URL"),
            ("redirect_pool", "REDIRECT_TO_POOL"),
        ):
            if self.action == action and not getattr(self, name):
                raise Invalid(f'{action} needs "{name}"', "action")
            if self.action != action and getattr(self, name):
                raise Invalid(f"is only for the action {action}", name)

    async def balancer(self, session: Session, id: str) -> str:
        return await balancer_of(session, LISTENERS, self.listener)

    async def parts(self, session: Session, live: Json) -> Mapping[str, Sequence[Json]]:
        return {"L7 rule": live["rules"]}

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        # Octavia clears the target of the former action by itself.
        changes = (await super().changes(ctx, old)).items()
        return {key: each for key, each in changes if each is not None and key != "position"}

    async def handle_update(self, ctx: Context, old: Self) -> None:
        await ctx.save(position=self.position or 0)  # for the policies that are updated beside it
        await super().handle_update(ctx, old)

    async def check_complete(self, ctx: Context) -> bool:
        """Octavia shifts the others whenever a policy comes, goes or moves, so put them back."""
        try:
            if not await super().check_complete(ctx):
                return False
        except NotFound:
            if ctx.action is not Action.DELETE:
                raise
        if ctx.action is Action.UPDATE and "position" not in ctx.changed:
            return True
        async with self.lock_balancer(ctx):
            listed = await self._siblings(ctx)
            if any(each["provisioning_status"] == "PENDING_UPDATE" for each in listed):
                return False
            if move := order.next_move([each["id"] for each in listed], self._stated(ctx, listed)):
                await L7_POLICIES.update(ctx, move.id, {"position": move.position})
        return move is None

    async def _siblings(self, ctx: Context) -> list[Json]:
        listed = await L7_POLICIES.list(ctx, listener_id=self.listener)
        return sorted(listed, key=lambda each: each["position"])

    def _stated(self, ctx: Context, listed: Sequence[Json]) -> dict[str, int | None]:
        """Return the position that the stack states for each policy that is to stay, if any."""
        stated: dict[str, int | None] = {}
        for id in (each["id"] for each in listed):
            if not (peer := ctx.peer(id)):
                stated[id] = None
            elif not peer.leaving:
                written = getattr(peer.resource, "position", None)
                stated[id] = peer.data.get("position", written) or None
        return stated

    async def properties_of(self, ctx: Context, live: Json) -> dict[str, Json]:
        seen = await super().properties_of(ctx, {**live, "position": self.position})
        if not self.position or is_import(ctx):
            return seen
        listed = await self._siblings(ctx)
        stated = self._stated(ctx, listed)
        present = [each["id"] for each in listed if each["id"] in stated]
        if ctx.id in present and order.wanted(present, stated).index(ctx.id) != present.index(
            ctx.id
        ):
            return {**seen, "position": present.index(ctx.id) + 1}
        return seen


class L7Rule(OctaviaResource):
    """One condition of an L7 policy."""

    l7policy: L7PolicyId = prop("Its policy.")
    type: Literal["HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE"] = prop(
        "The part of the request to look at.", update_allowed=True
    )
    compare_type: Literal["REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO"] = prop(
        "How to compare it.", update_allowed=True
    )
    value: str = prop("What to compare it with.", update_allowed=True)
    key: str | None = prop(
        "The header's or cookie's name. No other type uses it.", default=None, update_allowed=True
    )
    invert: bool = prop("Match when the comparison fails.", default=False, update_allowed=True)

    collection = L7_RULES
    api_names = {"l7policy": None}

    def validate(self) -> None:
        if self.type in _KEYED and not self.key:
            raise Invalid(f'{self.type} needs "key"', "type")

    def fields(self) -> dict[str, Json]:
        # Octavia drops the key of any other type at the rule's next change, which is no drift.
        fields = super().fields()
        return fields if self.type in _KEYED else {k: v for k, v in fields.items() if k != "key"}

    def body(self, ctx: Context) -> dict[str, Json]:
        if self.key and self.type not in _KEYED:
            ctx.warn(f"key has no effect on a rule of the type {self.type}")
        return super().body(ctx)

    async def changes(self, ctx: Context, old: Self) -> dict[str, Json]:
        changes = {
            name: each for name, each in (await super().changes(ctx, old)).items() if name != "key"
        }
        if self.type in _KEYED and ctx.changed & {"type", "key"}:
            changes["key"] = self.key
        return changes

    def own_collection(self) -> Collection:
        return L7_RULES.under(self.l7policy)

    async def balancer(self, session: Session, id: str) -> str:
        policy = await L7_POLICIES.known(session, self.l7policy)
        return await balancer_of(session, LISTENERS, policy["listener_id"])
